//! A non-blocking TCP socket that reads and writes the engine's views of memory.

use std::net::{Shutdown, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::Duration;
use std::{io, mem};

use socket2::{Domain, Socket, Type};
use staunch_core::memory::{Sink, Source};

use super::tuning::PROMPT_ACK_BYTES;

/// Dropping it only closes the descriptor, which is all that a forked child may do.
pub struct Stream(Socket);

/// Non-blocking, and closed on exec.
pub fn socket_for(address: SocketAddr) -> io::Result<Socket> {
    Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)
}

impl Stream {
    /// Starts to connect. Writes take nothing until that is done, and then give any error.
    pub fn connect(socket: Socket, address: SocketAddr) -> io::Result<Self> {
        let stream = Self::new(socket, Some(address))?;
        match stream.0.connect(&address.into()) {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
            _ => Ok(stream),
        }
    }

    pub fn accept(listener: &Socket) -> io::Result<Self> {
        let (socket, peer) = listener.accept4(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK)?;
        Self::new(socket, peer.as_socket())
    }

    fn new(socket: Socket, peer: Option<SocketAddr>) -> io::Result<Self> {
        socket.set_tcp_nodelay(true)?;
        if peer.is_some_and(|it| it.ip().is_loopback()) {
            // There is no link to share, so pacing would only cost. Every kernel has Reno, and
            // where it is forbidden the system's choice works too.
            _ = socket.set_tcp_congestion(b"reno");
        }
        Ok(Self(socket))
    }

    /// Writes at most `MOST` records, each in two parts. Gives how many bytes the kernel took,
    /// which is 0 if it has no room.
    #[inline]
    pub fn write<const MOST: usize>(&self, records: &[[Source<'_>; 2]]) -> io::Result<usize> {
        let mut parts = [[vector(Source::EMPTY); 2]; MOST];
        parts.iter_mut().zip(records).for_each(|(parts, record)| *parts = record.map(vector));
        let parts = parts[..records.len()].as_flattened_mut();
        let flags = libc::MSG_NOSIGNAL;
        // SAFETY: the kernel only reads the parts, which are readable.
        let written = unsafe { libc::sendmsg(self.0.as_raw_fd(), &message(parts), flags) };
        usize::try_from(written).or_else(|_| nothing_or_error())
    }

    /// Fills `first` and then `second`, which is not empty. Gives 0 if nothing has arrived, and an
    /// error at the end of the stream.
    #[inline]
    pub fn read(&self, first: Sink<'_>, second: Sink<'_>) -> io::Result<usize> {
        let socket = self.0.as_raw_fd();
        // SAFETY: the kernel writes only within the sinks, which are writable.
        let read = unsafe {
            if first.is_empty() {
                libc::recv(socket, second.as_ptr().cast(), second.len(), 0)
            } else {
                let mut parts = [first, second].map(|sink| vector(sink.as_source()));
                libc::recvmsg(socket, &mut message(&mut parts), 0)
            }
        };
        match usize::try_from(read) {
            Ok(0) => Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(read) => {
                // Our answers make the kernel delay its own, which holds back a sender that paces.
                if (PROMPT_ACK_BYTES..first.len()).contains(&read) {
                    self.acknowledge();
                }
                Ok(read)
            }
            Err(_) => nothing_or_error(),
        }
    }

    pub fn local_address(&self) -> io::Result<SocketAddr> {
        Ok(self.0.local_addr()?.as_socket().ok_or(io::ErrorKind::InvalidData)?)
    }

    /// Has the kernel hold back segments that are not full, or send them now.
    pub fn set_corked(&self, corked: bool) {
        // It cannot fail on a TCP socket.
        _ = self.0.set_tcp_cork(corked);
    }

    /// Has the kernel acknowledge what has arrived, rather than wait for a reply to carry that.
    pub fn acknowledge(&self) {
        _ = self.0.set_tcp_quickack(true);
    }

    /// The bytes that have arrived and were not read.
    pub fn unread(&self) -> usize {
        rustix::io::ioctl_fionread(self).unwrap_or(0) as usize
    }

    /// Whether the other kernel has acknowledged all that was written, or never will.
    pub fn is_settled(&self) -> bool {
        // The other end is likely to be asking the same, and need not wait for a delayed answer.
        self.acknowledge();
        let mut unacknowledged: libc::c_int = 0;
        // SAFETY: this request writes one `int`.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::TIOCOUTQ, &mut unacknowledged) };
        unacknowledged == 0 || self.0.peer_addr().is_err()
    }

    /// Ends both directions, even if a forked child holds the socket too. What has arrived can
    /// still be read.
    pub fn shut(&self) {
        _ = self.0.shutdown(Shutdown::Both);
    }

    /// Makes the close discard what is unsent, and leave nothing behind in the kernel.
    pub fn reset_on_close(&self) {
        _ = self.0.set_linger(Some(Duration::ZERO));
    }
}

impl AsFd for Stream {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

#[inline]
fn vector(bytes: Source<'_>) -> libc::iovec {
    libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() }
}

#[inline]
fn message(parts: &mut [libc::iovec]) -> libc::msghdr {
    // SAFETY: all zeros is a message with no address, parts or control data.
    let mut message: libc::msghdr = unsafe { mem::zeroed() };
    (message.msg_iov, message.msg_iovlen) = (parts.as_mut_ptr(), parts.len() as _);
    message
}

#[inline]
fn nothing_or_error() -> io::Result<usize> {
    let error = io::Error::last_os_error();
    match error.raw_os_error() {
        Some(libc::EAGAIN | libc::EINTR) => Ok(0),
        _ => Err(error),
    }
}

#[test]
fn both_ends_of_a_connection_on_loopback_go_unpaced() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let dialled = Stream::connect(socket_for(address).unwrap(), address).unwrap();
    for stream in [Stream::accept(&listener.into()).unwrap(), dialled] {
        assert!(stream.0.tcp_congestion().unwrap().starts_with(b"reno"));
    }
}
