//! Keeps changes of the address space out of a recovery, by making them before it or after it.
//!
//! Each takes a lock on the board's file, for which the victim's teardown and every survivor would
//! contend at once.

use std::time::{Duration, Instant};

use super::Shm;
use super::memory::Memory;

/// A job that ends sooner never pays for rings that it has not used.
const PREPARE_AFTER: Duration = Duration::from_millis(50);
/// Up to this many ranks on a host, the rings of every pair are prepared.
const ALL_PAIRS: usize = 16;
/// How long the rings of a closed peer are kept.
const RECOVERY: Duration = Duration::from_millis(20);

pub(super) struct Upkeep {
    /// When the rail was opened, until its rings have been prepared.
    unprepared_since: Option<Instant>,
    closed: Vec<Closed>,
}

pub(super) struct Closed {
    pub slot: usize,
    at: Instant,
    _mappings: [Option<Memory>; 2],
}

impl Upkeep {
    pub fn new() -> Self {
        Self { unprepared_since: Some(Instant::now()), closed: Vec::new() }
    }

    /// Takes the rings to and from `slot`, to be given back later.
    pub fn retire(&mut self, slot: usize, mappings: [Option<Memory>; 2]) {
        self.closed.push(Closed { slot, at: Instant::now(), _mappings: mappings });
    }
}

impl Shm {
    pub(super) fn keep_up(&mut self) {
        let is_in_use = self.outbox.frames_sent + self.inbox.frames_received > 0;
        let is_due = |since: &mut Instant| is_in_use && since.elapsed() >= PREPARE_AFTER;
        if self.upkeep.unprepared_since.take_if(is_due).is_some() {
            self.prepare_rings();
        }
        self.discard_rings(|closed| closed.at.elapsed() >= RECOVERY);
    }

    pub(super) fn discard_rings(&mut self, is_due: impl FnMut(&mut Closed) -> bool) {
        for closed in self.upkeep.closed.extract_if(.., is_due) {
            self.inbox.discard(closed.slot);
            self.outbox.discard(closed.slot);
        }
    }

    /// Maps the rings that the floods of a recovery are likely to use, and touches their first page.
    fn prepare_rings(&mut self) {
        let locals = self.host.locals();
        let me = locals.iter().take_while(|&&(_, slot)| slot != self.host.own_slot()).count();
        let count = locals.len();
        for distance in 1..count {
            let (peer, slot) = locals[(me + distance) % count];
            let is_neighbour = distance.is_power_of_two() || (count - distance).is_power_of_two();
            if (count <= ALL_PAIRS || is_neighbour) && self.inbox.prepare(slot) {
                self.outbox.prepare(peer);
            }
        }
    }
}
