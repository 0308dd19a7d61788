//! The one judgement of a rank, whether by a peer on its host, by the launcher or by its guard.

use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rustix::process::{Pid, Signal, getpid, kill_process};
use staunch_core::Peer;

use super::board::{Board, Roster, Slot};
use super::error::failed_to;
use super::life::State;
use super::memfd::Memfd;
use super::process::Process;
use super::record::{Cause, Testimony};
use super::{Host, HostError};

/// A pulse that is older than the deadline divided by this has missed a beat.
const MISSED_BEAT: u64 = 8;
/// And one that is older than the deadline divided by this has stopped.
const NO_PULSE: u64 = 2;

/// A rank, as a process on its host sees it.
pub struct Subject {
    roster: Roster,
    index: usize,
    /// `None` if it had been reaped before its witness could look.
    process: Option<Process>,
}

impl Subject {
    /// Becomes the witness of the rank that gave [`Host::place`], and had the id `pid` then.
    pub fn adopt(board: OwnedFd, index: u32, pid: Pid) -> Result<Self, HostError> {
        let (roster, index) = (Board::open(Memfd(board.into()))?.roster(), index as usize);
        let slot = roster.slots().get(index).ok_or(HostError::Incomplete)?;
        let process = slot.holder_at(pid).and_then(|it| it.map(Process::watched).transpose());
        let process = process.map_err(failed_to("watch its process"))?;
        if process.is_none() && slot.life.is_held() {
            return Err(failed_to("watch its process")(io::ErrorKind::NotFound));
        }
        slot.record.set_witnessed();
        Ok(Self { roster, index, process })
    }

    /// Readable when it is worth examining, as [`Process::descriptor`] is.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.process.as_ref()?.descriptor()
    }

    fn end(&self) {
        self.process.iter().for_each(|process| _ = process.signal(Signal::KILL));
    }

    fn slot(&self) -> &Slot {
        self.roster.slot(self.index)
    }

    /// What can be said of it. If it is `overdue` and has no pulse it is killed, and proof follows.
    /// One that runs is never killed, since it may only be cut off, and must live to be excluded.
    pub fn examine(&self, overdue: bool) -> Option<Testimony> {
        // First, because a rank can finalize until it has gone.
        let has_exited = self.process.as_ref().is_none_or(Process::has_exited);
        let Slot { life, record, peer, .. } = self.slot();
        let is_held = life.is_held();
        if life.state() == State::Finalized {
            return Some(record.farewell());
        }
        if has_exited {
            return Some(record.death());
        }
        if !is_held {
            // An `exec` would leave the process running. One that failed to start must say why.
            if life.state() != State::Abandoned {
                self.end();
            }
        } else if record.is_stale(MISSED_BEAT) != Some(false)
            && self.process.as_ref().is_some_and(Process::is_traced)
        {
            return Some(Testimony::Held);
        } else if overdue && record.is_stale(NO_PULSE) == Some(true) {
            if record.set_cause(Cause::Silent) && !record.is_witnessed() {
                let line = format!("staunch: rank {} {}\n", peer.load(Relaxed), Cause::Silent);
                _ = io::stderr().write_all(line.as_bytes());
            }
            self.end();
        }
        None
    }

    /// Kills it at the request of `by`, unless it has left the job.
    pub fn kill(&self, code: i32, by: Peer) {
        if sentence(self.slot(), Cause::Aborted { code, by }) {
            self.end();
        }
    }

    /// What lay behind its death, if Staunch had a hand in it.
    pub fn cause(&self) -> Option<Cause> {
        self.slot().record.cause()
    }

    /// Its process id here, unless it had gone already.
    pub fn pid(&self) -> Option<Pid> {
        self.process.as_ref().map(Process::pid)
    }

    /// Whether another rank on its board lives, or has finalized.
    pub fn has_survivor(&self) -> bool {
        let survives = |slot: &Slot| slot.life.is_held() || slot.life.state() == State::Finalized;
        self.roster.slots().iter().enumerate().any(|(at, slot)| at != self.index && survives(slot))
    }
}

/// Records why a rank is about to be killed, and says whether it is still there to be.
fn sentence(slot: &Slot, cause: Cause) -> bool {
    let is_present = slot.life.is_held() && !slot.life.has_departed();
    if is_present {
        slot.record.set_cause(cause);
    }
    is_present
}

fn die() -> ! {
    _ = kill_process(getpid(), Signal::KILL);
    // The first process of a PID namespace cannot signal itself.
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(128 + libc::SIGKILL) }
}

/// What a rank says of itself, and asks about the others.
impl Host {
    /// The board's file and this rank's slot in it, for [`Subject::adopt`].
    pub fn place(&self) -> (BorrowedFd<'_>, u32) {
        (self.board().file.0.as_fd(), self.own_slot() as u32)
    }

    /// Sets the time against which this rank's pulse is measured.
    pub fn set_deadline(&self, deadline: Option<Duration>) {
        self.own.record.set_deadline(deadline);
    }

    /// Shows that this rank runs.
    pub fn pulse(&self) {
        self.own.record.pulse();
    }

    /// Whether `peer` is local, is still in the job, and has shown so lately that it runs.
    pub fn has_pulse(&self, peer: Peer, within: Duration) -> bool {
        let has_pulse = |slot| self.board().slot(slot).record.has_pulse(within);
        !self.own.record.is_dismissed() && self.slot_of(peer).is_some_and(has_pulse)
    }

    /// Keeps a local rank that has been given up from taking others' pulses for answers.
    pub fn dismiss(&self, peer: Peer) {
        self.slot_of(peer).inspect(|&slot| self.board().slot(slot).record.dismiss());
    }

    /// Leaves the `count` of ranks that it has voted against for whoever proves this rank's death.
    pub fn record_vote(&self, count: u32) {
        self.own.record.set_vote(count);
        // A thread can outlive its rank's death by a moment, and the record may have been read.
        match (self.own.life.is_held(), self.own.life.state()) {
            (true, State::Present) | (_, State::Finalized) => {}
            _ => die(),
        }
    }

    /// Notes that the job has given this rank up.
    pub fn record_excluded(&self) {
        self.own.record.set_cause(Cause::Excluded);
    }

    /// Kills this process, with a code and at some rank's request if those are given.
    pub fn kill_self(&self, request: Option<(i32, Peer)>) -> ! {
        if let Some((code, by)) = request {
            sentence(&self.own, Cause::Aborted { code, by });
        }
        die()
    }

    /// How a local rank has departed, if it has. Its process may not have wholly gone.
    pub fn testimony(&self, peer: Peer) -> Option<Testimony> {
        let slot = self.board().slot(self.slot_of(peer)?);
        match slot.life.state() {
            State::Vacant | State::Present => None,
            State::Finalized => Some(slot.record.farewell()),
            State::Abandoned | State::Died => Some(slot.record.death()),
        }
    }

    /// A local rank, unless it has been reaped or is in another PID namespace.
    pub fn subject(&self, peer: Peer) -> Option<Subject> {
        let index = self.slot_of(peer)?;
        let process = self.seat.process(self.board().slot(index))?;
        Some(Subject { roster: self.board().roster(), index, process: Some(process) })
    }

    /// Whether `peer` is local, and has a witness that will report its death.
    pub fn is_witnessed(&self, peer: Peer) -> bool {
        self.slot_of(peer).is_some_and(|slot| self.board().slot(slot).record.is_witnessed())
    }

    /// True for the first local rank to ask, which then says why the job ends.
    pub fn claim_last_word(&self) -> bool {
        self.board().claim_last_word()
    }
}
