//! A rank's death, as the launcher and the guard report it.

use std::fmt;

use rustix::process::Pid;
use staunch_witness::Cause;

use crate::os::process::Exit;

/// Displays as the line that reports it.
#[derive(Clone, Copy)]
pub struct Death {
    pub rank: u32,
    pub pid: Pid,
    pub exit: Exit,
    pub cause: Option<Cause>,
}

impl Death {
    /// The status of a job that it ends.
    pub fn status(&self) -> u8 {
        match self.cause {
            Some(Cause::Aborted { code, .. }) => status_of_abort(code),
            _ => self.exit.status().max(1),
        }
    }
}

/// A code that is not zero never becomes status 0.
pub fn status_of_abort(code: i32) -> u8 {
    (code as u8).max(u8::from(code != 0))
}

impl fmt::Display for Death {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { rank, pid, exit, cause } = *self;
        write!(out, "rank {rank} (pid {pid}) ")?;
        match (cause, exit) {
            (Some(cause @ Cause::Excluded), _) => write!(out, "{cause}, and {exit}"),
            (Some(cause), _) => write!(out, "{cause}"),
            (None, Exit::Signal(_)) => write!(out, "{exit}"),
            (None, _) => write!(out, "{exit} without finalizing"),
        }
    }
}
