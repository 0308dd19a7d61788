//! Bounds the payload that a peer can leave unreceived here.
//!
//! Both ends count from the channel's start, so a return that is lost or repeated does no harm.

use crate::tuning::ENVELOPE_COST;

#[derive(Clone, Debug)]
pub struct Credit {
    window: u64,
    spent: u64,
    /// `spent` may reach this.
    allowed: u64,
    released: u64,
    /// The peer is told when `released` reaches this.
    next_return: u64,
}

#[inline]
fn cost(len: usize) -> u64 {
    (len + ENVELOPE_COST) as u64
}

impl Credit {
    pub fn new(window: usize) -> Self {
        let window = window as u64;
        Self { window, spent: 0, allowed: window, released: 0, next_return: window / 4 }
    }

    #[inline]
    pub fn covers(&self, len: usize) -> bool {
        self.spent + cost(len) <= self.allowed
    }

    #[inline]
    pub fn spend(&mut self, len: usize) {
        self.spent += cost(len);
    }

    pub fn on_returned(&mut self, total: u64) {
        self.allowed = self.allowed.max(total.min(self.spent) + self.window);
    }

    /// Says whether enough has been released to tell the peer.
    #[inline]
    pub fn release(&mut self, len: usize) -> bool {
        self.released += cost(len);
        let due = self.released >= self.next_return;
        if due {
            self.next_return = self.released + self.window / 4;
        }
        due
    }

    pub fn released(&self) -> u64 {
        self.released
    }
}
