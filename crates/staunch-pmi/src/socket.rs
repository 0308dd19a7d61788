//! How a client's bytes get to its launcher and back.

use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, read, retry_on_intr};
use rustix::net::{SendFlags, send};

use crate::Error;

/// A wait counts its time in this many slices, so that a suspension costs it one at most.
const SLICES: u32 = 16;

/// A descriptor, or the fuzzer's stand-in for one.
pub trait Socket {
    fn send(&self, line: &[u8]) -> Result<(), Error>;

    /// Waits for some bytes. It gives 0 once the launcher has hung up.
    fn receive(&self, into: &mut [u8], timeout: Option<Duration>) -> Result<usize, Error>;
}

impl Socket for OwnedFd {
    /// With one request outstanding the socket has room, so the line goes in one piece and needs no lock.
    fn send(&self, line: &[u8]) -> Result<(), Error> {
        let sent = retry_on_intr(|| send(self, line, SendFlags::NOSIGNAL))?;
        if sent < line.len() {
            return Err(Error::Io(std::io::ErrorKind::WriteZero.into()));
        }
        Ok(())
    }

    fn receive(&self, into: &mut [u8], timeout: Option<Duration>) -> Result<usize, Error> {
        if let Some(timeout) = timeout {
            await_bytes(self, timeout)?;
        }
        Ok(retry_on_intr(|| read(self, &mut *into))?)
    }
}

fn await_bytes(socket: &OwnedFd, mut left: Duration) -> Result<(), Error> {
    let slice = (left / SLICES).max(Duration::from_millis(1));
    while !left.is_zero() {
        let (wait, began) = (slice.min(left), Instant::now());
        let mut socket = [PollFd::new(socket, PollFlags::IN)];
        match poll(&mut socket, Timespec::try_from(wait).ok().as_ref()) {
            Ok(0) | Err(Errno::INTR) => left -= began.elapsed().min(wait),
            Ok(_) => return Ok(()),
            Err(other) => return Err(other.into()),
        }
    }
    Err(Error::TimedOut)
}
