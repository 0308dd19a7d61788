//! The processes under a guard: its child, and the rank if the child is only a wrapper.

use std::io::{self, IsTerminal};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Pid, Resource, Signal, getrlimit, kill_process, kill_process_group};
use staunch_witness::Bequest;

use crate::job::{Error, LOWEST_WITNESS_FD};
use crate::os::process::{ChildSetup, Exit, Watched, reap};

pub struct Ward {
    child: Pid,
    leads_group: bool,
    child_exit: Option<Exit>,
    /// The process that registered, or else the child.
    rank: Pid,
    /// The same while it lives, if it is not the child.
    wrapped: Option<Watched>,
    wrapped_exit: Option<Exit>,
}

impl Ward {
    pub fn start(mut command: Command, bequest: Bequest) -> Result<Self, Error> {
        let reserve = |lowest| rustix::io::fcntl_dupfd_cloexec(&bequest.socket, lowest);
        // A low limit on descriptors may not allow the usual number.
        let slot = reserve(LOWEST_WITNESS_FD).or_else(|_| reserve(0))?;
        command.envs([bequest.variable(slot.as_raw_fd())]);
        // Hydra signals a task's whole group. A terminal, though, would stop a group of another's.
        let leads_group = !io::stdin().is_terminal();
        if leads_group {
            command.process_group(0);
        }
        let passed = vec![(bequest.socket, slot.as_raw_fd())];
        ChildSetup { passed, descriptor_limit: getrlimit(Resource::Nofile), cpus: None }
            .apply_to(&mut command);
        let child = command.spawn();
        let path = command.get_program().into();
        let child = Pid::from_child(&child.map_err(|source| Error::Program { path, source })?);
        let rank = child;
        Ok(Self { child, leads_group, child_exit: None, rank, wrapped: None, wrapped_exit: None })
    }

    pub fn pid(&self) -> Pid {
        self.rank
    }

    /// Readable when a wrapped rank may have ended. SIGCHLD tells of the child.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.wrapped.as_ref()?.descriptor()
    }

    /// Notes which process has registered as the rank, if one has.
    pub fn identify(&mut self, rank: Option<Pid>) {
        let Some(rank) = rank.or(Some(self.child)).filter(|&rank| rank != self.rank) else {
            return;
        };
        self.rank = rank;
        self.wrapped = Some(rank).filter(|&rank| rank != self.child).and_then(Watched::descendant);
        self.wrapped_exit = self.wrapped.is_none().then_some(Exit::Unknown);
    }

    /// Takes the status of whatever has ended.
    pub fn collect(&mut self) {
        let mut wrapped_exit = self.wrapped.as_ref().and_then(Watched::exit);
        while let Some((pid, exit)) = reap() {
            if pid == self.child {
                self.child_exit = Some(exit);
            } else if pid == self.rank {
                wrapped_exit = Some(exit);
            }
        }
        if wrapped_exit.is_some() {
            (self.wrapped, self.wrapped_exit) = (None, wrapped_exit);
        }
    }

    /// How the rank ended, once it has.
    pub fn exit(&self) -> Option<Exit> {
        if self.rank == self.child { self.child_exit } else { self.wrapped_exit }
    }

    /// Once both have ended, the status of the rank or else of its wrapper.
    pub fn status(&self) -> Option<u8> {
        let (rank, child) = (self.exit()?.status(), self.child_exit?.status());
        Some(if rank == 0 { child } else { rank })
    }

    /// Passes a wrapper by: the signal might kill it, or be forwarded and so arrive twice.
    pub fn signal(&self, signal: Signal) {
        match &self.wrapped {
            Some(wrapped) => wrapped.signal(signal),
            // Once it is reaped, its id can come to mean another process.
            None if self.child_exit.is_some() => {}
            None if self.leads_group => _ = kill_process_group(self.child, signal),
            None => _ = kill_process(self.child, signal),
        }
    }
}
