//! Which signals the launcher takes, and how they reach the supervisor.

use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::os::signal::{SignalQueue, is_ignored};

const TERMINATING: [Signal; 4] = [Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT];

/// A terminating signal that repeats within this time is one request: `timeout` signals its child and
/// then its whole group, and a batch system may signal both of the launcher's processes.
const ECHO: Duration = Duration::from_millis(100);

/// Takes over every signal that concerns the job.
pub fn intercept() -> io::Result<SignalQueue> {
    let mut signals =
        vec![Signal::CHILD, Signal::USR1, Signal::USR2, Signal::TSTP, Signal::CONT, Signal::TTIN];
    signals.extend(TERMINATING);
    // Under `nohup` it stays ignored, for the ranks too.
    signals.retain(|&signal| signal != Signal::HUP || !is_ignored(signal));
    SignalQueue::new(&signals)
}

/// What a signal asks of the supervisor.
#[derive(Clone, Copy)]
pub enum Request {
    Reap,
    Terminate(Signal),
    Forward(Signal),
    Suspend,
    Resume,
    /// The front has been killed.
    Abandon,
}

/// The supervisor's own signals, and those that the front passes on, a byte each.
pub struct Inbox {
    own: SignalQueue,
    front: UnixStream,
    last_terminating: Option<(Signal, Instant)>,
}

impl Inbox {
    pub fn new(own: SignalQueue, front: UnixStream) -> io::Result<Self> {
        front.set_nonblocking(true)?;
        Ok(Self { own, front, last_terminating: None })
    }

    pub fn descriptors(&self) -> [BorrowedFd<'_>; 2] {
        [self.own.as_fd(), self.front.as_fd()]
    }

    /// Takes a request, without waiting.
    pub fn take(&mut self) -> Option<Request> {
        while let Some(signal) = self.own.take() {
            match signal {
                Signal::CHILD => return Some(Request::Reap),
                _ if self.is_new_terminating(signal) => return Some(Request::Terminate(signal)),
                _ => {}
            }
        }
        loop {
            let mut number = [0];
            match self.front.read(&mut number) {
                Ok(1..) => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return None,
                _ => return Some(Request::Abandon),
            }
            match Signal::from_named_raw(number[0].into())? {
                Signal::TSTP => return Some(Request::Suspend),
                Signal::CONT => return Some(Request::Resume),
                signal @ (Signal::USR1 | Signal::USR2) => return Some(Request::Forward(signal)),
                signal if self.is_new_terminating(signal) => {
                    return Some(Request::Terminate(signal));
                }
                _ => {}
            }
        }
    }

    fn is_new_terminating(&mut self, signal: Signal) -> bool {
        let is_echo =
            self.last_terminating.is_some_and(|(last, at)| last == signal && at.elapsed() < ECHO);
        let is_new = TERMINATING.contains(&signal) && !is_echo;
        if is_new {
            self.last_terminating = Some((signal, Instant::now()));
        }
        is_new
    }
}
