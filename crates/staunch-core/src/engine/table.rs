//! Requests by id. Unlike a slab it never moves one, since most use little of their room.

use std::num::NonZeroU32;
use std::ops::{Index, IndexMut};

use super::CommId;
use super::request::{Extra, Owner, Request, State};

/// An operation that has started and has not been taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(pub(super) u64);

impl RequestId {
    /// What a slot's id grows by with each use, so that a late frame cannot reach the next request.
    const REUSE: u64 = 1 << 32;
    /// The count of uses starts near its end, so that every job sees it wrap.
    const FIRST_USE: u64 = Self::REUSE.wrapping_mul(2).wrapping_neg();

    #[inline(always)]
    pub(super) fn slot(self) -> usize {
        self.0 as u32 as usize
    }
}

#[derive(Default)]
pub(super) struct Table {
    slots: Vec<Request>,
    /// The first of a list of vacant slots, which ends one past the last slot.
    vacant: usize,
    len: usize,
    /// A request names its own by one more than its index.
    extras: Vec<Extra>,
    spare_extras: Vec<NonZeroU32>,
}

impl Table {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether an insert has nothing to do but write the request.
    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.vacant < self.slots.len()
    }

    /// Adds a request in the state that `start` gives for its id.
    #[inline(always)]
    pub fn insert(
        &mut self,
        comm: CommId,
        owner: Owner,
        start: impl FnOnce(RequestId) -> State,
    ) -> RequestId {
        if !self.has_room() {
            self.grow();
        }
        let request = &mut self.slots[self.vacant];
        let State::Vacant { next } = request.state else { unreachable!("it is on the list") };
        let id = request.id;
        (request.comm, request.owner, request.extra) = (comm, owner, None);
        request.state = start(id);
        (self.vacant, self.len) = (next, self.len + 1);
        id
    }

    #[cold]
    fn grow(&mut self) {
        let slot = self.slots.len();
        self.slots.push(Request {
            id: RequestId(slot as u64 + RequestId::FIRST_USE),
            comm: CommId::WORLD,
            owner: Owner::Caller,
            extra: None,
            state: State::Vacant { next: slot + 1 },
        });
    }

    /// Frees a request that has ended and has no extra, and gives its communicator.
    #[inline(always)]
    pub fn remove(&mut self, id: RequestId) -> CommId {
        let request = &mut self.slots[id.slot()];
        debug_assert!(request.id == id && matches!(request.state, State::Done(_)));
        debug_assert!(request.extra.is_none());
        request.id.0 = id.0.wrapping_add(RequestId::REUSE);
        request.state = State::Vacant { next: self.vacant };
        (self.vacant, self.len) = (id.slot(), self.len - 1);
        request.comm
    }

    /// The request that a frame or a queue names, unless it has been freed since.
    #[inline]
    pub fn get(&self, id: RequestId) -> Option<&Request> {
        self.slots.get(id.slot()).filter(|request| request.id == id && !request.is_vacant())
    }

    #[inline]
    pub fn extra(&self, id: RequestId) -> Option<&Extra> {
        Some(&self.extras[self[id].extra?.get() as usize - 1])
    }

    #[inline]
    pub fn extra_mut(&mut self, id: RequestId) -> Option<&mut Extra> {
        let number = self[id].extra?;
        Some(&mut self.extras[number.get() as usize - 1])
    }

    /// The request's extra, which is made if it has none.
    #[inline(always)]
    pub fn ensure_extra(&mut self, id: RequestId) -> &mut Extra {
        let number = self[id].extra.or_else(|| self.spare_extras.pop());
        let number = number.unwrap_or_else(|| self.add_extra());
        self[id].extra = Some(number);
        &mut self.extras[number.get() as usize - 1]
    }

    #[cold]
    fn add_extra(&mut self) -> NonZeroU32 {
        self.extras.push(Extra::default());
        NonZeroU32::MIN.saturating_add(self.extras.len() as u32 - 1)
    }

    #[inline]
    pub fn drop_extra(&mut self, id: RequestId) {
        if let Some(number) = self[id].extra.take() {
            self.extras[number.get() as usize - 1].clear();
            self.spare_extras.push(number);
        }
    }

    /// Every slot, vacant or not, outwards from the next to be used. The newest requests tend to
    /// lie near it.
    pub fn slots_from_newest(&self) -> impl Iterator<Item = Option<&Request>> {
        let (below, above) = self.slots.split_at(self.vacant);
        let pair = move |step: usize| {
            [below.len().checked_sub(step + 1).map(|at| &below[at]), above.get(step)]
        };
        let slots = (0..below.len().max(above.len())).flat_map(pair).flatten();
        slots.map(|request| Some(request).filter(|it| !it.is_vacant()))
    }

    pub fn capacity(&self) -> usize {
        self.slots.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Request> {
        self.slots.iter().filter(|request| !request.is_vacant())
    }
}

impl Index<RequestId> for Table {
    type Output = Request;

    #[inline(always)]
    fn index(&self, id: RequestId) -> &Request {
        debug_assert!(self.get(id).is_some(), "a request is not used after it is taken");
        &self.slots[id.slot()]
    }
}

impl IndexMut<RequestId> for Table {
    #[inline(always)]
    fn index_mut(&mut self, id: RequestId) -> &mut Request {
        debug_assert!(self.get(id).is_some(), "a request is not used after it is taken");
        &mut self.slots[id.slot()]
    }
}

impl Request {
    #[inline]
    fn is_vacant(&self) -> bool {
        matches!(self.state, State::Vacant { .. })
    }
}
