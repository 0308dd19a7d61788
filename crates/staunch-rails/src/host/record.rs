//! What a rank leaves in its slot for whoever judges its silence or proves its death.

use std::fmt;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use staunch_core::Peer;

/// What a witness says of a rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Testimony {
    /// It has gone without finalizing.
    Died {
        /// What it last gave to `record_vote`.
        last_vote: Option<u32>,
        /// The code, if it was killed on request.
        abort: Option<i32>,
    },
    /// It has left in good order.
    Finalized {
        /// What it last gave to `record_vote`.
        last_vote: Option<u32>,
    },
    /// It is in a debugger.
    Held,
}

/// What lies behind a death, where Staunch had a hand in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// It was killed on request.
    Aborted {
        /// The code that was given.
        code: i32,
        /// Who asked.
        by: Peer,
    },
    /// It was killed because it was overdue and had no pulse.
    Silent,
    /// The job had given it up.
    Excluded,
}

impl fmt::Display for Cause {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Aborted { code, by } => write!(out, "was aborted with code {code} by rank {by}"),
            Self::Silent => write!(out, "was killed: it was stopped or hung for STAUNCH_DEADLINE"),
            Self::Excluded => write!(out, "was excluded from the job"),
        }
    }
}

/// The sentence of a silent rank. That of an aborted one is `(by + 1) << 32 | code`.
const SILENT: u64 = u64::MAX;

/// See the module. Zero means "none" in every word, and times are in nanoseconds.
#[repr(C)]
pub(crate) struct Record {
    pulse: AtomicU64,
    deadline: AtomicU64,
    /// One more than the last vote.
    vote: AtomicU64,
    /// Why it is being killed. The first reason stays.
    sentence: AtomicU64,
    excluded: AtomicU32,
    /// A rank on its host has given it up, which it may not know.
    dismissed: AtomicU32,
    /// A process that outlives it will print a line for its death.
    witnessed: AtomicU32,
}

fn now() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

impl Record {
    pub(super) fn pulse(&self) {
        self.pulse.store(now(), Relaxed);
    }

    pub(super) fn set_deadline(&self, deadline: Option<Duration>) {
        self.pulse();
        self.deadline.store(deadline.map_or(0, |time| time.as_nanos() as u64), SeqCst);
    }

    /// Whether the pulse is older than the deadline divided by `parts`, if there is a deadline.
    pub(super) fn is_stale(&self, parts: u64) -> Option<bool> {
        let deadline = self.deadline.load(SeqCst);
        // The clock is read first, so that a reader that is itself held up sees too small an age.
        (deadline != 0).then(|| now().saturating_sub(self.pulse.load(SeqCst)) > deadline / parts)
    }

    /// An excluded rank has none, so that it is pinged, and answers that it has given up.
    pub(super) fn has_pulse(&self, within: Duration) -> bool {
        // The clock is read last, so that a reader that is itself held up sees too great an age.
        let pulse = self.pulse.load(SeqCst);
        let age = now().checked_sub(pulse).map(Duration::from_nanos);
        age.is_some_and(|age| age < within) && self.cause().is_none()
    }

    pub(super) fn dismiss(&self) {
        self.dismissed.store(1, SeqCst);
    }

    pub(super) fn is_dismissed(&self) -> bool {
        self.dismissed.load(SeqCst) != 0
    }

    pub(super) fn set_vote(&self, count: u32) {
        self.vote.store(u64::from(count) + 1, SeqCst);
    }

    /// Says whether this was the first cause.
    pub(super) fn set_cause(&self, cause: Cause) -> bool {
        let sentence = match cause {
            Cause::Aborted { code, by } => (u64::from(by) + 1) << 32 | u64::from(code as u32),
            Cause::Silent => SILENT,
            Cause::Excluded => return self.excluded.swap(1, SeqCst) == 0,
        };
        self.sentence.compare_exchange(0, sentence, SeqCst, SeqCst).is_ok()
    }

    pub(super) fn cause(&self) -> Option<Cause> {
        match self.sentence.load(SeqCst) {
            0 => (self.excluded.load(SeqCst) != 0).then_some(Cause::Excluded),
            SILENT => Some(Cause::Silent),
            word => Some(Cause::Aborted {
                code: word as i32,
                by: ((word >> 32) as u32).wrapping_sub(1),
            }),
        }
    }

    /// The testimony for its death.
    pub(super) fn death(&self) -> Testimony {
        let abort = match self.cause() {
            Some(Cause::Aborted { code, .. }) => Some(code),
            _ => None,
        };
        Testimony::Died { last_vote: self.last_vote(), abort }
    }

    /// The testimony for its leaving in good order.
    pub(super) fn farewell(&self) -> Testimony {
        Testimony::Finalized { last_vote: self.last_vote() }
    }

    fn last_vote(&self) -> Option<u32> {
        self.vote.load(SeqCst).checked_sub(1).map(|count| count as u32)
    }

    pub(super) fn set_witnessed(&self) {
        self.witnessed.store(1, SeqCst);
    }

    pub(super) fn is_witnessed(&self) -> bool {
        self.witnessed.load(SeqCst) != 0
    }
}
