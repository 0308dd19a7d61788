//! Has the keeper carry on a read between the calls of a program that makes them seldom.
//!
//! Data does not wake the keeper of such a program, so it would move a piece on each of its ticks.
//! A turn that moves one therefore asks for another soon, until a caller is seen to poll.

use std::cell::Cell;

#[derive(Default)]
pub struct StandIn {
    /// The bytes of reads that had moved when the turn began.
    copied: u64,
    /// The count of polls at the end of a turn that asked for another.
    asked_at: Cell<Option<u64>>,
    is_relieved: bool,
}

impl StandIn {
    pub fn begin_turn(&mut self, polls: u64, copied: u64) {
        self.is_relieved = self.asked_at.take().is_some_and(|then| then != polls);
        self.copied = copied;
    }

    /// At the end of a turn.
    pub fn wants_another(&self, polls: u64, copied: u64) -> bool {
        let wanted = copied != self.copied && !self.is_relieved;
        self.asked_at.set(wanted.then_some(polls));
        wanted
    }
}
