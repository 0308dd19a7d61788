//! Copies the front of a long eager message to its receive while the rest is on its way.
//!
//! Only a receive that names its source is served, since no other message can then come between.
//! It stays in the posted queue, and the whole frame matches it as usual, by whatever way that comes.
//! A channel severs a path that it leaves, so no front lingers until its sequence number comes round.

use super::request::State;
use super::{CommId, Engine};
use crate::matching::Pattern;
use crate::memory::{Sink, Source};
use crate::rail::{Front, Rail};
use crate::{Rank, Status};

impl<R: Rail> Engine<R> {
    /// For a turn that has found no event. A front wakes no one, so this is not progress.
    #[inline(always)]
    pub(super) fn use_idle_turn(&mut self) {
        if self.rail.may_have_front() {
            self.land_front();
        }
    }

    /// The envelope, the length and the first bytes of a message that is next on its channel.
    fn next_front(&self) -> Option<(Pattern, usize, Source<'_>)> {
        let Front { peer, header, len, bytes } = self.rail.front()?;
        let label = self.links.get(peer as usize)?.as_ref()?.channel.as_next_message(header)?;
        Some((Pattern::of_message(label.subject, peer, label.tag), len, bytes))
    }

    #[inline(never)]
    fn land_front(&mut self) -> Option<()> {
        let (envelope, len, bytes) = self.next_front()?;
        // SAFETY: it lasts as a payload does, and nothing here calls the rail again.
        let bytes = unsafe { bytes.detach() };
        let (_, &id) = self.posted.find(envelope)?;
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
        let (fresh, (peer, _)) = (bytes.part(done, usize::MAX), envelope.address());
        self.fill(id, rest, fresh);
        self.request_mut(id).state =
            State::Landing { ticket, peer, into, done: done + fresh.len() };
        Some(())
    }

    /// Goes on with [`Self::try_receive`] once the rail has shown a front. If this gives up, the
    /// request that follows gets the same message, and copies it from the start.
    #[inline(never)]
    pub(super) fn receive_in_steps(
        &mut self,
        (comm, from): (CommId, Rank),
        pattern: Pattern,
        into: Sink<'_>,
        keep_polling: impl Fn(u32) -> bool,
    ) -> Option<Status> {
        if self.is_fail_atomic(comm) || !keep_polling(0) {
            return None;
        }
        let (mut done, mut polls) = (0, 0);
        loop {
            if let Some((envelope, len, bytes)) = self.next_front()
                && pattern.accepts(envelope)
                && len <= into.len()
                && bytes.len() > done
            {
                into.part(done, usize::MAX).fill_from(bytes.part(done, usize::MAX));
                (done, polls) = (bytes.len(), 0);
            } else if keep_polling(polls) {
                polls += 1;
            } else {
                return None;
            }
            // SAFETY: it is handled at once.
            if let Some(event) = unsafe { self.next_event() } {
                return self.receive_from(event, (comm, Some(from)), pattern, (into, done));
            }
        }
    }
}
