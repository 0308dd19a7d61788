//! How a job's ranks on one host come to share a file: the first to bind a socket hands it out.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, Shutdown, recvmsg, sendmsg, shutdown,
};
use rustix::process::geteuid;

use super::board::Board;
use super::error::{HostError, failed_to};
use super::memfd::Memfd;
use super::thread;

/// The first rank refuses connections between its `bind` and its `listen`.
const ATTEMPTS: u32 = 30_000;
const RETRY_AFTER: Duration = Duration::from_millis(1);

/// Returns the board's file and, to the first rank, the server that hands it to the rest.
pub(super) fn meet(job: u64) -> Result<(Memfd, Option<Server>), HostError> {
    let cannot_meet = failed_to::<io::Error>("meet the other ranks on this host");
    let name = format!("staunch/{job:016x}/board");
    let address = SocketAddr::from_abstract_name(name).map_err(&cannot_meet)?;
    for _ in 0..ATTEMPTS {
        match UnixListener::bind_addr(&address) {
            Ok(listener) => {
                let file =
                    Board::create().map_err(failed_to("make shared memory with memfd_create"))?;
                let server = Server::start(listener, &file).map_err(&cannot_meet)?;
                return Ok((file, Some(server)));
            }
            Err(cause) if cause.kind() == ErrorKind::AddrInUse => {}
            Err(cause) => return Err(cannot_meet(cause)),
        }
        match UnixStream::connect_addr(&address) {
            Ok(stream) => {
                return match owner(&stream).map_err(&cannot_meet)? {
                    uid if uid != geteuid().as_raw() => Err(HostError::OtherUser(uid)),
                    _ => Ok((receive(&stream).map_err(&cannot_meet)?, None)),
                };
            }
            Err(cause) => match cause.kind() {
                ErrorKind::ConnectionRefused | ErrorKind::Interrupted => {
                    std::thread::sleep(RETRY_AFTER);
                }
                _ => return Err(cannot_meet(cause)),
            },
        }
    }
    Err(cannot_meet(ErrorKind::TimedOut.into()))
}

/// Hands the file to this user's processes until it is dropped.
pub(super) struct Server {
    running: Option<(Arc<UnixListener>, JoinHandle<()>)>,
}

impl Server {
    fn start(listener: UnixListener, file: &Memfd) -> io::Result<Self> {
        let listener = Arc::new(listener);
        let (serving, file) = (listener.clone(), Memfd(file.0.try_clone()?));
        let thread = thread::spawn("staunch-meeting", move || serve(&serving, &file))?;
        Ok(Self { running: Some((listener, thread)) })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let Some((listener, thread)) = self.running.take() else { return };
        // This makes `accept` fail.
        let _ = shutdown(&*listener, Shutdown::Both);
        drop(listener);
        let _ = thread.join();
    }
}

fn serve(listener: &Arc<UnixListener>, file: &Memfd) {
    // The server holds the other reference.
    while Arc::strong_count(listener) > 1 {
        match listener.accept() {
            Ok((stream, _)) if owner(&stream).is_ok_and(|uid| uid == geteuid().as_raw()) => {
                // A rank that gets no file reports that itself.
                let _ = send(&stream, file);
            }
            Ok(_) => {}
            // Shut down, or out of descriptors: if that lasts, this rank's own start fails too.
            Err(_) => std::thread::yield_now(),
        }
    }
}

fn send(stream: &UnixStream, file: &Memfd) -> io::Result<usize> {
    let files = [file.0.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&files));
    Ok(sendmsg(stream, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL)?)
}

fn receive(stream: &UnixStream) -> io::Result<Memfd> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    retry_on_intr(|| {
        recvmsg(stream, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)
    })?;
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    let file = file.ok_or_else(|| io::Error::other("the first rank sent no shared memory"))?;
    Ok(Memfd(file.into()))
}

/// The user at the other end. rustix's call cannot express a process in another pid namespace.
fn owner(stream: &UnixStream) -> io::Result<u32> {
    let mut peer = libc::ucred { pid: 0, uid: u32::MAX, gid: u32::MAX };
    let mut len = size_of_val(&peer) as libc::socklen_t;
    let (socket, into) = (stream.as_raw_fd(), (&raw mut peer).cast());
    // SAFETY: `into` points to `len` writable bytes.
    match unsafe { libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, into, &mut len) } {
        0 => Ok(peer.uid),
        _ => Err(io::Error::last_os_error()),
    }
}
