//! What has happened to processes and communicators, for the runtime's events.

use super::{CommId, Condition, Engine};
use crate::rail::Rail;
use crate::{Evidence, Peer, Way};

/// Something that has just taken effect in this process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notice {
    /// Another process has stopped for good, or been given up.
    Failed {
        /// Which.
        peer: Peer,
        /// How that is known.
        evidence: Evidence,
    },
    /// This process has been given up.
    Excluded,
    /// The network has a fault, or has lost one, and the communicator's notices ask for it.
    Network {
        /// Which communicator.
        comm: CommId,
        /// Which fault.
        condition: Condition,
        /// It has been repaired.
        is_over: bool,
    },
    /// Something for an operator's account of the job, which the program is not told.
    Trace(Trace),
    /// A communicator was revoked.
    Revoked {
        /// Which.
        comm: CommId,
        /// The death that did it, by the communicator's error range.
        victim: Option<Peer>,
    },
    /// A death emptied a RESET communicator.
    Reset {
        /// Which.
        comm: CommId,
        /// The first death of the epoch that was learnt here.
        victim: Peer,
    },
}

/// What has become of this process's ways to others, and of its repairs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trace {
    /// A connection broke.
    Broken(Peer),
    /// A channel has moved.
    Rerouted {
        /// Its other end.
        peer: Peer,
        /// Where it goes now.
        way: Way,
    },
    /// A search has found no way to a peer.
    Unreachable(Peer),
    /// There is one again.
    Reachable(Peer),
    /// A fault that touches this process has been classified, or repaired.
    Condition {
        /// Which.
        condition: Condition,
        /// It has been repaired.
        is_over: bool,
    },
    /// A shrink has ended.
    Shrunk {
        /// The old communicator's [name](Engine::name).
        name: u64,
        /// The new one's.
        successor: u64,
        /// How many members that has.
        survivors: u32,
    },
    /// A rebuild has given a communicator.
    Rebuilt {
        /// The old communicator's [name](Engine::name).
        name: u64,
        /// The new one's.
        successor: u64,
        /// How many of its members are new.
        replaced: u32,
    },
    /// A recover has ended.
    Recovered {
        /// The communicator's [name](Engine::name).
        name: u64,
        /// The epoch that it opened.
        epoch: u64,
        /// How many members are not blanks.
        survivors: u32,
    },
}

impl Notice {
    fn comm(self) -> Option<CommId> {
        match self {
            Self::Network { comm, .. } | Self::Revoked { comm, .. } | Self::Reset { comm, .. } => {
                Some(comm)
            }
            Self::Failed { .. } | Self::Excluded | Self::Trace(_) => None,
        }
    }
}

impl<R: Rail> Engine<R> {
    /// Whether [`Self::next_notice`] has one.
    #[inline]
    pub fn has_notice(&self) -> bool {
        !self.notices.is_empty()
    }

    /// The oldest notice, where [`Config::notices`](super::Config::notices) is on. It never names
    /// a communicator that the program has finished with.
    pub fn next_notice(&mut self) -> Option<Notice> {
        self.notices.pop_front()
    }

    pub(super) fn record_notice(&mut self, notice: Notice) {
        if self.config.notices && notice.comm().is_none_or(|comm| self.comm(comm).uses > 0) {
            self.notices.push_back(notice);
        }
    }

    pub(super) fn trace(&mut self, trace: Trace) {
        self.record_notice(Notice::Trace(trace));
    }

    pub(super) fn drop_notices(&mut self, comm: CommId) {
        self.notices.retain(|notice| notice.comm() != Some(comm));
    }
}
