//! What windows' memory really holds, and who really has their locks.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use staunch_core::Peer;
use staunch_core::memory::Sink;
use staunch_core::window::{LockKind, Portal};

use super::Phase;
use crate::coverage::Path;
use crate::world::World;

/// One window, across its members.
#[derive(Default)]
pub struct WindowRecord {
    /// Whether each member's creation succeeded.
    pub made: BTreeMap<Peer, bool>,
    pub is_revoked: bool,
    /// The steps in which each member has posted.
    pub posts: BTreeSet<(Peer, u32)>,
    /// The same for the start of a complete, or of a closing fence.
    pub closings: BTreeSet<(Peer, u32)>,
    pub parts: BTreeMap<Peer, Part>,
}

/// One member's part of a window.
#[derive(Default)]
pub struct Part {
    /// Absent once its owner has it back.
    pub memory: Option<Sink<'static>>,
    /// Keeps memory that was allocated.
    pub portal: Option<Arc<Portal>>,
    /// By the one origin that writes each.
    pub slots: BTreeMap<Peer, Slot>,
    pub counters: [Counter; 3],
    holders: BTreeMap<Peer, LockKind>,
    /// What the last exclusive holder wrote, and one that has begun to write since.
    pub record: Vec<u8>,
    pub writer: Option<Peer>,
    /// Those that have been warned since it began.
    pub warned: BTreeSet<Peer>,
}

pub struct Slot {
    pub place: Range<usize>,
    /// What it holds once the last put is complete, unless a call has failed.
    pub contents: Option<Vec<u8>>,
    /// The step of that put.
    pub step: u32,
}

/// A word that is only ever raised by one.
#[derive(Default)]
pub struct Counter {
    pub started: u64,
    pub completed: u64,
    fetched: BTreeSet<u64>,
}

impl Counter {
    /// It was `value` at some time after `floor` raises had been completed.
    pub fn check(&self, value: u64, floor: u64) {
        let Self { started, .. } = self;
        assert!(value >= floor, "a counter is {value} after {floor} raises");
        assert!(value <= *started, "a counter is {value}, and only {started} raises have started");
    }

    /// One raise has found it to be `value`.
    pub fn check_raise(&mut self, value: u64, floor: u64) {
        self.check(value + 1, floor + 1);
        assert!(self.fetched.insert(value), "two raises both found a counter to be {value}");
        self.completed += 1;
    }
}

/// Whether a rank has died, or has entered finalize.
pub fn has_gone(world: &World, peer: Peer) -> bool {
    !world.is_running(peer) || world.ledger.borrow().phase(peer) == Phase::Finalizing
}

impl WindowRecord {
    pub fn check_creation(&mut self, world: &World, me: Peer, is_made: bool) {
        let differs =
            |&(&peer, &other): &(&Peer, &bool)| other != is_made && world.is_running(peer);
        let other = self.made.iter().find(differs);
        assert_eq!(other, None, "rank {me} differs from another on whether a window was made");
        self.made.insert(me, is_made);
    }
}

impl Part {
    pub fn read(&self, place: Range<usize>) -> Option<Vec<u8>> {
        Some(self.memory?.part(place.start, place.len()).as_source().to_vec())
    }

    /// The origin's last put is complete, so the memory has it, and nothing older on top.
    pub fn check_slot(&self, origin: Peer) {
        if let Some(Slot { place, contents: Some(contents), .. }) = self.slots.get(&origin)
            && let Some(found) = self.read(place.clone())
        {
            assert!(
                found == *contents,
                "rank {origin} has put {contents:?}, and there is {found:?}"
            );
        }
    }

    /// `me` has been given the lock, with or without a `warning`.
    pub fn check_grant(&mut self, world: &World, me: Peer, kind: LockKind, warning: Option<Peer>) {
        self.holders.retain(|&holder, _| !has_gone(world, holder));
        let is_rival = |other: &&LockKind| [kind, **other].contains(&LockKind::Exclusive);
        let holders = &self.holders;
        assert!(!holders.values().any(|it| is_rival(&it)), "rank {me} has a lock with {holders:?}");
        if let Some(peer) = warning {
            assert!(has_gone(world, peer), "rank {me} was warned of rank {peer}, which goes on");
            world.cover(Path::OrphanedLock);
            self.warned.insert(me);
        }
        let knows = warning.is_some() || kind == LockKind::Shared && self.warned.contains(&me);
        let writer = self.writer;
        assert!(knows || writer.is_none(), "rank {me} was not warned that {writer:?} was writing");
        self.holders.insert(me, kind);
    }

    pub fn begin_unlock(&mut self, me: Peer) {
        self.holders.remove(&me);
    }
}
