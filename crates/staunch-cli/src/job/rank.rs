//! The processes that make up one rank.

use rustix::process::{Pid, Signal, kill_process_group};

use super::connection::Connection;
use crate::os::process::Watched;

pub struct Rank {
    /// The id that messages name: the process that speaks PMI, or else the child.
    pub pid: Pid,
    /// The process that we started, which leads a process group, until it is reaped.
    pub child: Option<Pid>,
    /// The process that speaks PMI, while it lives, if the child is only its wrapper.
    pub wrapped: Option<Watched>,
    pub connection: Option<Connection>,
    pub has_spoken: bool,
}

impl Rank {
    pub fn new(child: Pid, connection: Connection) -> Self {
        Self {
            pid: child,
            child: Some(child),
            wrapped: None,
            connection: Some(connection),
            has_spoken: false,
        }
    }

    /// One whose program could not be started.
    pub fn unborn() -> Self {
        Self { pid: Pid::INIT, child: None, wrapped: None, connection: None, has_spoken: false }
    }

    pub fn is_running(&self) -> bool {
        self.child.is_some() || self.wrapped.is_some()
    }

    /// Passes a wrapper by: the signal might kill it, or be forwarded and so arrive twice.
    pub fn signal(&self, signal: Signal) {
        match &self.wrapped {
            Some(wrapped) => wrapped.signal(signal),
            None => self.signal_group(signal),
        }
    }

    pub fn kill(&self) {
        self.signal_group(Signal::KILL);
        if let Some(wrapped) = &self.wrapped {
            wrapped.signal(Signal::KILL);
        }
    }

    /// Until the child is reaped, its id cannot come to mean another group.
    fn signal_group(&self, signal: Signal) {
        if let Some(leader) = self.child {
            // It fails only if no member is left that we may signal.
            let _ = kill_process_group(leader, signal);
        }
    }
}
