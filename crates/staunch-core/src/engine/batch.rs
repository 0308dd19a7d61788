//! Hands a burst of messages to the rail in one call.
//!
//! Where a call costs more than the bytes of a frame, nonblocking sends that follow each other closely
//! wait in the backlog. A send still ends only when the rail has its frame.

use super::link::Outgoing;
use super::request::{Owner, State};
use super::table::Table;
use super::{CommId, Engine, RequestId};
use crate::channel::Cargo;
use crate::datatype::ScatteredSource;
use crate::memory::Source;
use crate::rail::{BATCH_FRAMES, Full, Rail};
use crate::wire::{Kind, Label};
use crate::{Outcome, Peer, Rank, Tag, Tuning};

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
        !self.config.tuning.is_bulky(data.len())
            && !self.joins_burst(peer, data.len())
            && self.try_send(comm, to, tag, data)
    }

    /// As [`Self::try_start_send`].
    #[inline]
    pub fn try_start_send_scattered(
        &mut self,
        comm: CommId,
        to: Rank,
        tag: Tag,
        data: &ScatteredSource,
    ) -> bool {
        let peer = self.comm(comm).peers.peer(to);
        !(self.can_batch(peer) && self.joins_burst(peer, data.left()))
            && self.try_send_scattered(comm, to, tag, data)
    }

    fn joins_burst(&mut self, peer: Peer, len: usize) -> bool {
        self.links[peer as usize].as_ref().is_some_and(|link| link.channel.may_send_eagerly(len))
            && self.rail.prefers_batch(peer)
    }

    /// Leaves a new send in the backlog, and says so, if it is part of a burst.
    #[inline(always)]
    pub(super) fn hold_for_batch(&mut self, id: RequestId, peer: Peer, len: usize) -> bool {
        self.can_batch(peer) && self.hold_if_in_burst(id, peer, len)
    }

    #[inline(never)]
    fn hold_if_in_burst(&mut self, id: RequestId, peer: Peer, len: usize) -> bool {
        let len = self.scattered_source(id).map_or(len, ScatteredSource::left);
        if !self.joins_burst(peer, len) {
            return false;
        }
        self.enqueue(peer, Outgoing::Message(id));
        let Some(link) = &mut self.links[peer as usize] else { return true };
        link.held += len;
        // A whole batch has nothing to wait for.
        if link.held >= self.config.tuning.batch_bytes
            || link.backlog.len().is_multiple_of(BATCH_FRAMES)
        {
            link.held = 0;
            _ = self.send_batches(peer, &mut false);
        }
        true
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
            && link
                .backlog
                .front()
                .is_some_and(|it| as_plain(&self.requests, &self.config.tuning, it).is_some())
            && self.send_batch(peer, progressed)?
        {}
        Ok(())
    }

    /// Says whether it sent any.
    #[inline(never)]
    fn send_batch(&mut self, peer: Peer, progressed: &mut bool) -> Result<bool, Full> {
        let Self { links, requests, config, rail, .. } = self;
        let link = links[peer as usize].as_mut().ok_or(Full)?;
        let mut messages =
            [(Label::new(Kind::Eager, 0), Cargo::Copied(Source::EMPTY)); BATCH_FRAMES];
        let plain = link.backlog.iter().map_while(|it| as_plain(requests, &config.tuning, it));
        let count = messages.iter_mut().zip(plain).map(|(place, it)| *place = it).count();
        let (sent, room) =
            link.channel.send_batch(rail, &messages[..count], config.tuning.batch_bytes);
        let uncopied = messages.map(|(_, cargo)| matches!(cargo, Cargo::Uncopied(_)));
        for &is_uncopied in &uncopied[..sent] {
            match self.link(peer).and_then(|link| link.backlog.pop_front()) {
                Some(Outgoing::Message(id)) if is_uncopied => self.await_late_copy(id, peer),
                Some(Outgoing::Message(id)) => self.finish(id, Outcome::DONE),
                _ => {}
            }
        }
        *progressed |= sent > 0;
        room.map(|()| sent > 0)
    }
}

/// The frame of a message that needs no answer, if it proves short enough.
#[inline]
fn as_plain<'a>(
    requests: &'a Table,
    tuning: &Tuning,
    outgoing: &Outgoing,
) -> Option<(Label, Cargo<'a>)> {
    let &Outgoing::Message(id) = outgoing else { return None };
    let request = requests.get(id)?;
    let State::Queued { message, key: None } = request.state else { return None };
    let cargo = match (request.owner, requests.extra(id).and_then(|it| it.source.as_ref())) {
        (Owner::Run(_), _) => return None,
        (_, Some(array)) => Cargo::Scattered(array),
        (Owner::Caller, _) if tuning.is_bulky(message.data.len()) => Cargo::Uncopied(message.data),
        _ => Cargo::Copied(message.data),
    };
    message.is_simple().then(|| (message.label(Kind::Eager), cargo))
}
