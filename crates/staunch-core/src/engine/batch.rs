//! Hands a burst of short messages to the rail in one call.
//!
//! Where a call costs far more than a short frame, nonblocking sends that follow each other closely
//! wait in the backlog. A send still ends only when the rail has its frame.

use super::link::Outgoing;
use super::request::{Owner, State};
use super::send::Outbound;
use super::{CommId, Engine, RequestId, SendMode};
use crate::memory::Source;
use crate::rail::{BATCH_FRAMES, Full, Rail};
use crate::wire::{Kind, Label};
use crate::{Outcome, Peer, Rank, Tag};

impl<R: Rail> Engine<R> {
    /// As [`Self::try_send`], for a caller that would not wait for the request. It also declines a
    /// message that is better sent in a batch, or copied late.
    #[inline(always)]
    pub fn try_start_send(&mut self, comm: CommId, to: Rank, tag: Tag, data: Source<'_>) -> bool {
        let peer = self.comm(comm).peers.peer(to);
        if self.can_batch(peer) {
            self.try_unless_in_burst(comm, to, tag, data)
        } else {
            self.try_send(comm, to, tag, data)
        }
    }

    /// Out of line, so that shared memory's path makes no call.
    #[inline(never)]
    fn try_unless_in_burst(&mut self, comm: CommId, to: Rank, tag: Tag, data: Source<'_>) -> bool {
        let peer = self.comm(comm).peers.peer(to);
        !self.is_bulky(data.len())
            && !self.rail.prefers_batch(peer, data.len())
            && self.try_send(comm, to, tag, data)
    }

    /// Leaves a new send in the backlog, and says so, if it is part of a burst.
    #[inline(always)]
    pub(super) fn hold_for_batch(&mut self, id: RequestId, message: &Outbound) -> bool {
        let is_held = self.can_batch(message.peer)
            && self.rail.prefers_batch(message.peer, message.data.len());
        if is_held {
            self.hold(message.peer, id);
        }
        is_held
    }

    #[inline(never)]
    fn hold(&mut self, peer: Peer, id: RequestId) {
        self.enqueue(peer, Outgoing::Message(id));
        // A whole batch has nothing to wait for.
        if self.link(peer).is_some_and(|link| link.backlog.len().is_multiple_of(BATCH_FRAMES)) {
            _ = self.send_batches(peer, &mut false);
        }
    }

    #[inline(always)]
    fn can_batch(&self, peer: Peer) -> bool {
        self.links[peer as usize].as_ref().is_some_and(|link| link.channel.can_batch())
    }

    /// Sends the program's plain messages that lead the backlog. To end those starts nothing else,
    /// so any handler may call it.
    #[inline]
    pub(super) fn send_batches(&mut self, peer: Peer, progressed: &mut bool) -> Result<(), Full> {
        while let Some(link) = &self.links[peer as usize]
            && link.channel.can_batch()
            && link.backlog.front().and_then(|first| self.as_plain(first)).is_some()
            && self.send_batch(peer, progressed)?
        {}
        Ok(())
    }

    /// Says whether it sent any.
    #[inline(never)]
    fn send_batch(&mut self, peer: Peer, progressed: &mut bool) -> Result<bool, Full> {
        let mut messages = [(Label::new(Kind::Eager, 0), Source::EMPTY); BATCH_FRAMES];
        let backlog = self.links[peer as usize].iter().flat_map(|link| &link.backlog);
        let plain = backlog.map_while(|outgoing| self.as_plain(outgoing));
        let count = messages.iter_mut().zip(plain).map(|(place, it)| *place = it).count();
        let link = self.links[peer as usize].as_mut().ok_or(Full)?;
        let (sent, room) = link.channel.send_batch(&mut self.rail, &messages[..count]);
        for _ in 0..sent {
            let first = self.link(peer).and_then(|link| link.backlog.pop_front());
            if let Some(Outgoing::Message(id)) = first {
                self.finish(id, Outcome::DONE);
            }
        }
        *progressed |= sent > 0;
        room.map(|()| sent > 0)
    }

    /// The frame of a message that needs no answer, if it proves short enough.
    #[inline]
    fn as_plain(&self, outgoing: &Outgoing) -> Option<(Label, Source<'static>)> {
        let &Outgoing::Message(id) = outgoing else { return None };
        let State::Queued { message, key: None } = self.state_of(id)? else { return None };
        let is_step = matches!(self.request(id).owner, Owner::Run(_));
        let label = Label { kind: Kind::Eager, tag: message.tag, subject: message.context.0 };
        let is_scattered = self.scattered_source(id).is_some();
        let is_simple = message.mode == SendMode::Standard && !message.laden;
        (is_simple && !is_step && !is_scattered && !self.is_bulky(message.data.len()))
            .then_some((label, message.data))
    }
}
