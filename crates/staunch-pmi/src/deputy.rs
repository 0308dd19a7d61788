//! A wrapper's share in a rank's connection, for speaking once the rank has died.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::{RecvFlags, SendFlags, recv, send};

use crate::wire::{LineBuffer, Message};
use crate::{Error, environment};

/// How long a launcher may take to answer, or to act on an abort.
const PATIENCE: Duration = Duration::from_secs(5);

/// Holds the socket that a child will use as its rank's. Nothing here fails: whatever the launcher
/// does, the wrapper can only exit.
#[derive(Debug)]
pub struct Deputy {
    socket: OwnedFd,
    rank: u32,
}

impl Deputy {
    /// As [`Client::from_env`](crate::Client::from_env), but it says nothing, and children inherit
    /// the descriptor.
    pub fn from_env() -> Result<Option<Self>, Error> {
        let Some(job) = environment::inherit()? else { return Ok(None) };
        fcntl_setfd(&job.socket, FdFlags::empty())?;
        Ok(Some(Self { socket: job.socket, rank: job.rank }))
    }

    /// The rank that it stands for.
    pub fn rank(&self) -> u32 {
        self.rank
    }

    /// Whether the launcher has hung up.
    pub fn is_closed(&self) -> bool {
        self.is_ready(PollFlags::RDHUP, Duration::ZERO)
    }

    /// Opens the session, for a rank that never did. Slurm takes no other request first.
    pub fn init(&self) {
        self.request("cmd=init pmi_version=1 pmi_subversion=1\n", "response_to_init");
    }

    /// Closes the session in good order, so that the launcher sees no failure.
    pub fn finalize(&self) {
        self.request("cmd=finalize\n", "finalize_ack");
    }

    /// Asks the launcher to end the whole job with this code, and gives it time to.
    pub fn abort(&self, code: i32) {
        if self.send(&format!("cmd=abort exitcode={code}\n")) {
            self.is_ready(PollFlags::RDHUP, PATIENCE);
        }
    }

    /// Passes over any reply, or part of one, that the rank left unread.
    fn request(&self, line: &str, answer: &str) {
        if !self.send(line) {
            return;
        }
        let (began, mut replies, mut bytes) = (Instant::now(), LineBuffer::default(), [0; 1024]);
        while began.elapsed() < PATIENCE
            && self.is_ready(PollFlags::IN, PATIENCE)
            && let Ok((count @ 1.., _)) = recv(&self.socket, &mut bytes, RecvFlags::DONTWAIT)
        {
            replies.extend(&bytes[..count]);
            while let Ok(Some(reply)) = replies.next_line() {
                if Message(&reply).field("cmd") == Some(answer) {
                    return;
                }
            }
        }
    }

    fn send(&self, line: &str) -> bool {
        send(&self.socket, line.as_bytes(), SendFlags::NOSIGNAL | SendFlags::DONTWAIT).is_ok()
    }

    fn is_ready(&self, events: PollFlags, wait: Duration) -> bool {
        let (mut socket, wait) =
            ([PollFd::new(&self.socket, events)], Timespec::try_from(wait).ok());
        retry_on_intr(|| poll(&mut socket, wait.as_ref())) == Ok(1)
    }
}

impl AsFd for Deputy {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
