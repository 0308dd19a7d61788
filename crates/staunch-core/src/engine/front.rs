//! Copies the front of a long eager message to its receive while the rest is on its way.
//!
//! Only a receive that names its source is served, since no other message can then come between.
//! It stays in the posted queue, and the whole frame matches it as usual, by whatever way that comes.
//! A channel severs a path that it leaves, so no front lingers until its sequence number comes round.

use super::Engine;
use super::request::State;
use crate::matching::Pattern;
use crate::rail::{Front, Rail};

impl<R: Rail> Engine<R> {
    /// For a turn that has found no event.
    #[inline(always)]
    pub(super) fn use_idle_turn(&mut self) {
        if self.rail.may_have_front() {
            self.land_front();
        }
    }

    #[inline(never)]
    fn land_front(&mut self) -> Option<()> {
        let Front { peer, header, len, bytes } = self.rail.front()?;
        // SAFETY: it lasts as a payload does, and nothing here calls the rail again.
        let bytes = unsafe { bytes.detach() };
        let label = self.links.get(peer as usize)?.as_ref()?.channel.as_next_message(header)?;
        let (_, &id) = self.posted.find(Pattern::of_message(label.subject, peer, label.tag))?;
        let (ticket, into, done) = match self.request(id).state {
            State::Posted { ticket, source: Some(_), into, .. } => (ticket, into, 0),
            State::Landing { ticket, into, done, .. } => (ticket, into, done),
            _ => return None,
        };
        let rest = into.part(done, usize::MAX);
        if len > done + self.room_of(id, rest) || self.is_fail_atomic(self.comm_of(id)) {
            return None;
        }
        // After a break the frame starts again.
        let fresh = bytes.part(done, usize::MAX);
        self.fill(id, rest, fresh);
        self.request_mut(id).state =
            State::Landing { ticket, peer, into, done: done + fresh.len() };
        Some(())
    }
}
