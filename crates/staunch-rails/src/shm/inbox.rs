//! The rings that this rank reads, of which it polls only those in use.
//!
//! A sender whose ring is not marked as watched knocks after each frame, and a knock brings the
//! ring into the active set. A ring leaves the set in two steps: the mark goes, and later, if no
//! frame has slipped in from a sender that still saw the mark, so does the ring.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::fence;
use std::time::Instant;

use staunch_core::memory::Source;
use staunch_core::rail::{Event, Front, Header};
use staunch_core::{Peer, RankSet};

use super::Rings;
use super::memory::Memory;
use super::ring::{Consumer, Notice};
use crate::host::{SETTLE, Shared, Slot};

/// This many rings are cheaper to poll than to be knocked for.
const ALWAYS_POLLED: usize = 8;
/// The fruitless looks at rings between two reviews of a larger set.
const REVIEW_AFTER: usize = 1024;

pub(super) struct Inbox {
    active: Vec<Inbound>,
    /// Where in `active` the next poll starts.
    next: usize,
    /// The slot whose ring last had the front of a frame, until it is seen to have none.
    unfinished: Cell<Option<usize>>,
    own: Shared<Slot>,
    pub frames_received: u64,
    /// By slot.
    senders: Vec<Sender>,
    /// Those whose rings must not be opened, since nothing would close them before their slots are
    /// used again. One that has been voted out may still send.
    shunned: RankSet,
    fruitless: usize,
    reviewed: Instant,
    rings: Rings,
}

enum Sender {
    /// The board says who it is, which may be a newcomer that this rank has not read of yet.
    Unheard,
    Active,
    Dormant(Inbound),
    Closed,
}

struct Inbound {
    ring: Consumer,
    peer: Peer,
    slot: usize,
    watched: bool,
    /// The ring's position at the last review.
    reviewed_at: Option<u64>,
}

impl Inbox {
    pub fn new(rings: Rings) -> Self {
        let host = &rings.host;
        Self {
            active: Vec::with_capacity(ALWAYS_POLLED),
            next: 0,
            unfinished: Cell::new(None),
            own: host.board().share_slot(host.own_slot()),
            frames_received: 0,
            senders: Vec::new(),
            shunned: RankSet::default(),
            fruitless: 0,
            reviewed: Instant::now(),
            rings,
        }
    }

    /// Calls `idle` if there is not even a front to copy.
    #[inline(always)]
    pub fn poll(&mut self, idle: impl FnOnce()) -> Option<Event<'_>> {
        if self.own.knocks.any() {
            self.answer_knocks();
        }
        let count = self.active.len();
        let mut index = self.next;
        for _ in 0..count {
            if index >= count {
                index = 0;
            }
            if let Some(event) = self.active[index].pop(&self.rings, &self.unfinished) {
                self.next = index + 1;
                self.frames_received += 1;
                return Some(event);
            }
            index += 1;
        }
        if count > ALWAYS_POLLED {
            self.review();
        }
        if !self.may_have_front() {
            idle();
        }
        None
    }

    /// Goes on with the ring that was polled last, if that is `peer`'s.
    #[inline(always)]
    pub fn take_while(
        &mut self,
        peer: Peer,
        most: usize,
        take: impl FnMut(Header, Source<'_>) -> bool,
    ) -> usize {
        let last = self.active.get_mut(self.next.wrapping_sub(1)).filter(|it| it.peer == peer);
        let Some(inbound) = last else { return 0 };
        let taken = inbound.ring.take_while(most, take);
        self.frames_received += taken as u64;
        taken
    }

    #[inline(always)]
    pub fn may_have_front(&self) -> bool {
        self.unfinished.get().is_some()
    }

    pub fn front(&self) -> Option<Front<'_>> {
        let slot = self.unfinished.take()?;
        let inbound = self.active.iter().find(|inbound| inbound.slot == slot)?;
        let (header, len, bytes) = inbound.ring.front()?;
        self.unfinished.set(Some(slot));
        Some(Front { peer: inbound.peer, header, len, bytes })
    }

    /// Looks at the ring itself, since a sender may have died before it knocked.
    pub fn drain(&mut self, slot: usize) -> Option<Event<'_>> {
        let index = self.activate(slot)?;
        let event = self.active[index].pop(&self.rings, &self.unfinished)?;
        self.frames_received += 1;
        Some(event)
    }

    /// Whether the rank in `slot` lives and has not withdrawn keys of `generation`. If so, that
    /// also held for everything read from it before this call.
    pub fn is_good(&mut self, slot: usize, generation: u64) -> bool {
        let Some(index) = self.activate(slot) else { return false };
        fence(Acquire);
        let current = self.active[index].ring.memory.control().signs.generation.load(Acquire);
        current == generation && current != 0 && self.rings.host.board().slot(slot).life.is_held()
    }

    /// Maps the ring from `slot` without polling it, and says whether it is open.
    pub fn prepare(&mut self, slot: usize) -> bool {
        if let Some(Sender::Unheard) = self.sender(slot)
            && let Ok(memory) = self.rings.try_map(slot, self.rings.host.own_slot())
        {
            // It is zero already, but this takes the page fault.
            memory.control().signs.watched.store(0, Relaxed);
            self.senders[slot] = Sender::Dormant(Inbound::new(memory, &self.rings, slot));
        }
        matches!(self.senders.get(slot), Some(Sender::Active | Sender::Dormant(_)))
    }

    /// Stops reading the ring from `slot`, and gives its mapping.
    pub fn close(&mut self, slot: usize) -> Option<Memory> {
        let inbound = match std::mem::replace(self.sender(slot)?, Sender::Closed) {
            Sender::Dormant(inbound) => inbound,
            _ => self.active.extract_if(.., |inbound| inbound.slot == slot).next()?,
        };
        Some(inbound.ring.memory)
    }

    /// Makes a closed slot ready for its next holder.
    pub fn reopen(&mut self, slot: usize) {
        self.own.knocks.remove(slot);
        self.sender(slot).into_iter().for_each(|sender| *sender = Sender::Unheard);
    }

    /// Never opens a ring from `peer` again.
    pub fn shun(&mut self, peer: Peer) {
        self.shunned.insert(peer);
    }

    /// `None` for a slot that no one has ever had.
    fn sender(&mut self, slot: usize) -> Option<&mut Sender> {
        if slot >= self.senders.len() {
            // Any rank can write the board's count, so it may even fall.
            let count = self.rings.host.board().slots().len().max(self.senders.len());
            self.senders.resize_with(count, || Sender::Unheard);
        }
        self.senders.get_mut(slot)
    }

    /// Frees the pages of a ring that has been closed.
    pub fn discard(&self, slot: usize) {
        self.rings.discard(slot, self.rings.host.own_slot());
    }

    pub fn polled(&self) -> usize {
        self.active.len()
    }

    #[cold]
    #[inline(never)]
    fn answer_knocks(&mut self) {
        let own = self.rings.host.board().share_slot(self.rings.host.own_slot());
        for slot in own.knocks.take() {
            self.activate(slot);
        }
    }

    /// Watches the ring from `slot`, and returns its place in the active set.
    fn activate(&mut self, slot: usize) -> Option<usize> {
        match std::mem::replace(self.sender(slot)?, Sender::Active) {
            Sender::Active => {}
            Sender::Dormant(inbound) => self.active.push(inbound),
            Sender::Unheard => {
                if self.shunned.contains(self.rings.host.board().slot(slot).peer.load(Relaxed)) {
                    self.senders[slot] = Sender::Unheard;
                    return None;
                }
                let Some(memory) = self.rings.map(slot, self.rings.host.own_slot()) else {
                    // Try again at the next poll.
                    self.senders[slot] = Sender::Unheard;
                    self.own.knocks.add(slot);
                    return None;
                };
                self.active.push(Inbound::new(memory, &self.rings, slot));
            }
            Sender::Closed => {
                self.senders[slot] = Sender::Closed;
                return None;
            }
        }
        let index = self.active.iter().rposition(|inbound| inbound.slot == slot)?;
        self.active[index].set_watched(true);
        self.active[index].reviewed_at = None;
        Some(index)
    }

    /// Now and then, moves each ring that has been idle since the last time one step out of the set.
    #[cold]
    #[inline(never)]
    fn review(&mut self) {
        self.fruitless += self.active.len();
        if self.fruitless < REVIEW_AFTER {
            return;
        }
        self.fruitless = 0;
        if self.reviewed.elapsed() < SETTLE {
            return;
        }
        let leaving = |inbound: &mut Inbound| {
            let position = Some(inbound.ring.position());
            let idle = std::mem::replace(&mut inbound.reviewed_at, position) == position
                && inbound.ring.peek().is_none();
            let leaves = idle && !inbound.watched;
            inbound.set_watched(!idle);
            leaves
        };
        for inbound in self.active.extract_if(.., leaving) {
            let slot = inbound.slot;
            self.senders[slot] = Sender::Dormant(inbound);
        }
        // Pairs with the fence in `Outbound::show`, where there is one.
        fence(SeqCst);
        self.reviewed = Instant::now();
    }
}

impl Inbound {
    fn new(memory: Memory, rings: &Rings, slot: usize) -> Self {
        let peer = rings.host.board().slot(slot).peer.load(Relaxed);
        Self { ring: Consumer::new(memory), peer, slot, watched: false, reviewed_at: None }
    }

    #[inline(always)]
    fn pop<'a>(&mut self, rings: &Rings, unfinished: &Cell<Option<usize>>) -> Option<Event<'a>> {
        let slot = self.slot;
        let tell = move |notice| {
            let sender = || rings.host.board().slot(slot);
            match notice {
                Notice::Room => _ = sender().sleep.wake(),
                Notice::Front => unfinished.set(Some(slot)),
                Notice::Corrupt => rings.host.condemn(sender()),
            }
        };
        // SAFETY: the inbox binds the event to a borrow of itself, and no ring is unmapped before `close`.
        let (header, payload) = unsafe { self.ring.pop(tell) }?;
        Some(Event::Frame { peer: self.peer, header, payload })
    }

    fn set_watched(&mut self, watched: bool) {
        if std::mem::replace(&mut self.watched, watched) != watched {
            self.ring.memory.control().signs.watched.store(watched.into(), Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;
    use std::sync::Arc;

    use crate::{Host, Shm};

    #[test]
    fn a_count_of_slots_that_falls_does_no_harm() {
        const COUNT_AT: u64 = 8;
        let job = fastrand::u64(..);
        let joining = [0, 1, 2].map(|me| Host::join(job, me, 3).unwrap());
        let hosts = joining.map(|it| Arc::new(it.finish().unwrap()));
        let mut shm = Shm::open(hosts[0].clone()).unwrap();
        assert!(shm.inbox.prepare(2));
        hosts[0].board().file.0.write_all_at(&1_u32.to_ne_bytes(), COUNT_AT).unwrap();
        assert!(!shm.inbox.prepare(3));
        shm.inbox.reopen(3);
        assert!(shm.inbox.close(2).is_some());
    }
}
