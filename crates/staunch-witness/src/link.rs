//! The socket between a rank and its own witness, and how the rank inherits it.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, FdFlags, fcntl_setfd};
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType, recvmsg, send, sendmsg, socketpair,
};
use rustix::process::Pid;
use staunch_rails::Secret;
use zerocopy::{FromBytes, IntoBytes};

use crate::guards::MAX_ADDRESSES;
use crate::message::{Message, NoSeat, Packet, Stage};

/// Holds `KIND:DESCRIPTOR:INODE`. The inode shows when a wrapper has closed the descriptor.
const VARIABLE: &str = "STAUNCH_WITNESS";

/// The board and the guard's sockets.
const MAX_FILES: usize = 1 + MAX_ADDRESSES;

/// Whom a witness answers for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Job,
    Rank,
}

impl Kind {
    fn word(self) -> &'static str {
        match self {
            Self::Job => "run",
            Self::Rank => "guard",
        }
    }
}

/// The rank's end of a new link, for the process that is about to become it.
pub struct Bequest {
    /// To be left open across `exec`.
    pub socket: OwnedFd,
    kind: Kind,
    inode: u64,
}

impl Bequest {
    /// The environment variable that says that the socket has this number.
    pub fn variable(&self, number: RawFd) -> (&'static str, String) {
        (VARIABLE, format!("{}:{number}:{}", self.kind.word(), self.inode))
    }
}

/// What one read found.
pub(crate) enum Arrival {
    Message(Message),
    Registration { slot: u32, pid: Pid, secret: Secret, files: Vec<OwnedFd> },
    Seat { slot: u32, board: OwnedFd },
    Garbage,
    Nothing,
    Closed,
}

/// One end of the socket between a rank and its witness.
pub struct Link {
    socket: OwnedFd,
    pub(crate) kind: Kind,
}

impl Link {
    pub(crate) fn pair(kind: Kind) -> io::Result<(Self, Bequest)> {
        let (socket, theirs) =
            socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        rustix::net::sockopt::set_socket_passcred(&socket, true)?;
        let inode = rustix::fs::fstat(&theirs)?.st_ino;
        Ok((Self { socket, kind }, Bequest { socket: theirs, kind, inode }))
    }

    /// Whether a witness has left this process a link.
    pub fn is_offered() -> bool {
        offer().is_some()
    }

    /// Takes the link that a witness left, if one did, and says that start-up has begun.
    pub fn inherit() -> Option<Self> {
        static TAKEN: AtomicBool = AtomicBool::new(false);
        let (kind, number) = offer().filter(|_| !TAKEN.swap(true, Ordering::Relaxed))?;
        // SAFETY: the witness left this very socket open for its rank, and `TAKEN` admits one owner.
        let link = Self { socket: unsafe { OwnedFd::from_raw_fd(number) }, kind };
        fcntl_setfd(&link, FdFlags::CLOEXEC).ok()?;
        link.send(Message::Reached(Stage::Starting));
        Some(link)
    }

    /// Never waits. A message that finds no room is lost, as a datagram can be.
    pub(crate) fn send(&self, message: Message) {
        _ = self.try_send(message);
    }

    /// `false` if there was no room.
    pub(crate) fn try_send(&self, message: Message) -> bool {
        send(self, message.pack().as_bytes(), SendFlags::DONTWAIT | SendFlags::NOSIGNAL)
            != Err(Errno::AGAIN)
    }

    /// Has the launcher give a newcomer a slot on the host that has this `key`, and that host's board.
    pub fn ask_seat(&self, key: u64) -> Result<(OwnedFd, u32), NoSeat> {
        self.send(Message::AskSeat(key));
        loop {
            match self.receive() {
                Arrival::Seat { slot, board } => return Ok((board, slot)),
                Arrival::Message(Message::Seat(Err(refusal))) => return Err(refusal),
                Arrival::Nothing => _ = poll(&mut [PollFd::new(self, PollFlags::IN)], None),
                _ => return Err(NoSeat::Unlinked),
            }
        }
    }

    pub(crate) fn give_seat(&self, slot: u32, board: BorrowedFd) -> io::Result<()> {
        self.send_files(Message::Seat(Ok(slot)), &[], &[board])
    }

    pub(crate) fn register(
        &self,
        slot: u32,
        secret: &Secret,
        files: &[BorrowedFd],
    ) -> io::Result<()> {
        self.send_files(Message::Register { slot }, secret.reveal(), files)
    }

    fn send_files(&self, message: Message, rest: &[u8], files: &[BorrowedFd]) -> io::Result<()> {
        const ATTEMPTS: u32 = 10_000;
        let packet = message.pack();
        let parts = [IoSlice::new(packet.as_bytes()), IoSlice::new(rest)];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FILES))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(files));
        for _ in 0..ATTEMPTS {
            match sendmsg(self, &parts, &mut control, SendFlags::NOSIGNAL) {
                // A user's descriptors in flight are limited, and a host's ranks all send at once.
                Err(Errno::TOOMANYREFS | Errno::INTR) => {
                    std::thread::sleep(Duration::from_millis(1));
                }
                sent => return Ok(sent.map(drop)?),
            }
        }
        Err(Errno::TOOMANYREFS.into())
    }

    /// Reads once, without waiting.
    pub(crate) fn receive(&self) -> Arrival {
        let mut bytes = [0; size_of::<Packet>() + Secret::LEN];
        let mut space =
            [MaybeUninit::uninit(); rustix::cmsg_space!(ScmCredentials(1), ScmRights(MAX_FILES))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
        let len = match recvmsg(self, &mut [IoSliceMut::new(&mut bytes)], &mut control, flags) {
            Ok(received) if received.bytes > 0 => received.bytes,
            Err(Errno::AGAIN) => return Arrival::Nothing,
            // The other end left messages unread. Its own are still to come.
            Err(Errno::CONNRESET) => return Arrival::Garbage,
            _ => return Arrival::Closed,
        };
        let Ok((packet, rest)) = Packet::read_from_prefix(&bytes[..len]) else {
            return Arrival::Garbage;
        };
        let (mut sender, mut files) = (None, Vec::new());
        for message in control.drain() {
            match message {
                RecvAncillaryMessage::ScmCredentials(credentials) => sender = Some(credentials.pid),
                RecvAncillaryMessage::ScmRights(rights) => files.extend(rights),
                _ => {}
            }
        }
        match (packet.unpack(), rest.try_into()) {
            (Some(Message::Register { slot }), Ok(secret)) => {
                let secret = Secret::from_bytes(secret);
                sender.map_or(Arrival::Garbage, |pid| Arrival::Registration {
                    slot,
                    pid,
                    secret,
                    files,
                })
            }
            (Some(Message::Seat(Ok(slot))), _) => {
                files.pop().map_or(Arrival::Garbage, |board| Arrival::Seat { slot, board })
            }
            (message, _) => message.map_or(Arrival::Garbage, Arrival::Message),
        }
    }
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

fn offer() -> Option<(Kind, RawFd)> {
    let value = std::env::var(VARIABLE).ok()?;
    let [word, number, inode] = value.split(':').collect::<Vec<_>>()[..] else { return None };
    let kind = [Kind::Job, Kind::Rank].into_iter().find(|kind| kind.word() == word)?;
    let number = number.parse().ok().filter(|&number: &RawFd| number >= 0)?;
    // SAFETY: the number is not negative, and is only queried: if it is not open, the call fails.
    let stat = rustix::fs::fstat(unsafe { BorrowedFd::borrow_raw(number) }).ok()?;
    let is_socket = rustix::fs::FileType::from_raw_mode(stat.st_mode).is_socket();
    (is_socket && inode.parse() == Ok(stat.st_ino)).then_some((kind, number))
}
