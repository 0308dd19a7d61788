//! How `staunch status` asks a rank what it waits for: a datagram each way, which the keeper answers.

use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;

use rustix::net::sockopt::set_socket_passcred;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendFlags, recvmsg, sendto,
};
use rustix::process::getuid;
use staunch_core::Peer;

use crate::Runtime;

const PREFIX: &str = "staunch/status/";
/// With the lines that are left out counted, an answer stays far below the size of a datagram.
const MOST_LINES: usize = 20;
const ANSWER_BYTES: usize = 64 << 10;

/// A rank on this host that can be asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    /// The same for the ranks of one job on one host.
    pub board: u64,
    /// Its number in the job.
    pub rank: Peer,
    /// Its process.
    pub pid: u32,
}

impl Address {
    /// Those of all users, job by job and in order of rank.
    pub fn all() -> io::Result<Vec<Self>> {
        let sockets = std::fs::read("/proc/net/unix")?;
        let mut all: Vec<_> =
            String::from_utf8_lossy(&sockets).lines().filter_map(Self::in_line).collect();
        all.sort_unstable();
        all.dedup();
        Ok(all)
    }

    fn in_line(line: &str) -> Option<Self> {
        let mut numbers = line.split_once(PREFIX)?.1.split('/');
        let board = numbers.next()?.parse().ok()?;
        Some(Self {
            board,
            rank: numbers.next()?.parse().ok()?,
            pid: numbers.next()?.parse().ok()?,
        })
    }

    fn name(self) -> io::Result<SocketAddr> {
        SocketAddr::from_abstract_name(format!("{PREFIX}{}/{}/{}", self.board, self.rank, self.pid))
    }

    /// What the rank is doing, and then a line for each thing that it has under way.
    pub fn ask(self, patience: Duration) -> io::Result<String> {
        let socket = UnixDatagram::unbound()?;
        // This also gives the socket a name, to which the answer can come.
        set_socket_passcred(&socket, true)?;
        socket.set_write_timeout(Some(patience))?;
        socket.set_read_timeout(Some(patience))?;
        socket.connect_addr(&self.name()?)?;
        socket.send(&[0])?;
        let mut answer = vec![0; ANSWER_BYTES];
        let len = socket.recv(&mut answer)?;
        Ok(String::from_utf8_lossy(&answer[..len]).into())
    }
}

/// A rank's end.
pub(crate) struct Desk(UnixDatagram);

impl Desk {
    pub fn open(board: u64, rank: Peer) -> io::Result<Self> {
        let socket =
            UnixDatagram::bind_addr(&Address { board, rank, pid: std::process::id() }.name()?)?;
        set_socket_passcred(&socket, true)?;
        socket.set_nonblocking(true)?;
        Ok(Self(socket))
    }

    /// Takes one question, and answers it if it comes from this user or from root.
    pub fn answer(&self, runtime: &Runtime) {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmCredentials(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::CMSG_CLOEXEC;
        let question = recvmsg(&self.0, &mut [IoSliceMut::new(&mut [0])], &mut control, flags);
        let may_know = control.drain().any(|message| {
            matches!(message, RecvAncillaryMessage::ScmCredentials(asker)
                if asker.uid == getuid() || asker.uid.is_root())
        });
        if let Some(asker) = question.ok().and_then(|it| it.address).filter(|_| may_know) {
            // An asker that has gone has lost interest.
            _ = sendto(&self.0, describe(runtime).as_bytes(), SendFlags::NOSIGNAL, &asker);
        }
    }
}

impl AsFd for Desk {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn describe(runtime: &Runtime) -> String {
    let state = runtime.state.lock();
    let activity = match (state.sleepers, state.was_called) {
        (1.., _) => "waits in a call",
        (0, true) => "is making calls",
        (0, false) => "is outside the library",
    };
    let mut lines = state.engine.account();
    if let more @ 1.. = lines.len().saturating_sub(MOST_LINES) {
        lines.splice(MOST_LINES.., [format!("and {more} more")]);
    }
    lines.insert(0, activity.into());
    lines.join("\n")
}
