//! The virtual clock, and what is due to happen.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use staunch_core::Peer;

/// Ticks of the virtual clock. A frame's latency is about a thousand.
pub type Time = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Due {
    /// The program runs, unless a later turn has replaced this one.
    Turn {
        peer: Peer,
        serial: u64,
    },
    /// The keeper of a rank that computes takes a turn.
    Keeper {
        peer: Peer,
    },
    Death {
        victim: Peer,
    },
    DeathNotice {
        peer: Peer,
        victim: Peer,
    },
    /// New processes have started up, or one of them has died in trying.
    Admission {
        first: Peer,
        count: u32,
    },
    /// The launcher learns of a process's end.
    Reaping {
        peer: Peer,
    },
    /// A process hears that its roster has news.
    Ring {
        peer: Peer,
    },
    /// The last thread of a dead rank stops.
    Exit {
        victim: Peer,
    },
    Network(Happening),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Happening {
    Arrival { from: Peer, to: Peer },
    Connection { from: Peer, to: Peer },
    Break { from: Peer, to: Peer },
    BreakNotice { from: Peer, to: Peer },
    ReadPiece { serial: u64 },
    AccessPiece { serial: u64 },
    Stray { serial: u64 },
}

#[derive(Default)]
pub struct Agenda {
    now: Time,
    /// Keeps entries of one time in the order of their making.
    added: u64,
    entries: BinaryHeap<Reverse<(Time, u64, Due)>>,
}

impl Agenda {
    pub fn now(&self) -> Time {
        self.now
    }

    pub fn add(&mut self, delay: Time, due: Due) {
        self.added += 1;
        self.entries.push(Reverse((self.now + delay, self.added, due)));
    }

    /// Moves the clock to the next entry.
    pub fn advance(&mut self) -> Option<Due> {
        let Reverse((time, _, due)) = self.entries.pop()?;
        self.now = time;
        Some(due)
    }
}
