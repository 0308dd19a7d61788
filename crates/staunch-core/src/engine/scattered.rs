//! Messages whose data is not one run of bytes. They use the same frames as any other, so each end
//! is free to be scattered or not.
//!
//! A long one is never read by the rail, nor packed whole: it is packed and unpacked a chunk at a
//! time, so that both ends work at once and in their caches. Its request has an empty view where
//! another has its buffer, and the array is among its extras.

use super::communicator::Gate;
use super::request::{Owner, State};
use super::{CommId, Engine, RequestId, SendMode};
use crate::datatype::{ScatteredSink, ScatteredSource};
use crate::memory::{Sink, Source};
use crate::rail::{Rail, Steps};
use crate::wire::{Kind, Label};
use crate::{Rank, Tag};

impl<R: Rail> Engine<R> {
    /// As [`Self::try_send`].
    #[inline]
    pub fn try_send_scattered(
        &mut self,
        comm: CommId,
        to: Rank,
        tag: Tag,
        data: &ScatteredSource,
    ) -> bool {
        let state = self.comm(comm);
        let (peer, len) = (state.peers.peer(to), data.left());
        if state.gate != Gate::Open {
            return false;
        }
        let label = Label { kind: Kind::Eager, tag, subject: state.messages.0 };
        let link = self.links[peer as usize].as_mut().filter(|link| link.backlog.is_empty());
        let Some(link) = link.filter(|link| link.channel.may_send_eagerly(len)) else {
            return false;
        };
        let is_sent =
            link.channel.send_packed(&mut self.rail, label, data, Steps::packing(len)).is_ok();
        if is_sent {
            link.channel.credit.spend(len);
        }
        is_sent
    }

    /// As [`Self::start_send`].
    pub fn start_send_scattered(
        &mut self,
        comm: CommId,
        to: Rank,
        tag: Tag,
        data: ScatteredSource,
        mode: SendMode,
    ) -> RequestId {
        self.admit_send(comm, (to, tag), Source::EMPTY, mode, |engine, message| {
            let id = engine.add_request(comm, Owner::Caller, State::Queued { message, key: None });
            engine.extra_mut(id).source = Some(data);
            engine.dispatch_send(id, message);
            id
        })
    }

    /// As [`Self::try_post`].
    #[inline(always)]
    pub fn try_post_scattered(
        &mut self,
        comm: CommId,
        from: Option<Rank>,
        tag: Option<Tag>,
        into: ScatteredSink,
    ) -> Option<RequestId> {
        let id = self.try_post(comm, from, tag, Sink::EMPTY)?;
        self.extra_mut(id).sink = Some(into);
        Some(id)
    }

    /// As [`Self::start_receive`].
    pub fn start_receive_scattered(
        &mut self,
        comm: CommId,
        from: Option<Rank>,
        tag: Option<Tag>,
        into: ScatteredSink,
    ) -> RequestId {
        self.admit_receive(comm, from, tag, |engine, pattern| {
            let found = engine.unexpected.find(pattern);
            let id = match found {
                Some(_) => engine.add_request(comm, Owner::Caller, State::Starting),
                None => engine.post(comm, Owner::Caller, pattern, Sink::EMPTY),
            };
            engine.extra_mut(id).sink = Some(into);
            if let Some(position) = found {
                engine.take_unexpected(id, position, Sink::EMPTY);
            }
            id
        })
    }

    #[inline]
    pub(super) fn scattered_source(&self, id: RequestId) -> Option<&ScatteredSource> {
        self.requests.extra(id)?.source.as_ref()
    }

    #[inline]
    fn scattered_sink(&self, id: RequestId) -> Option<&ScatteredSink> {
        self.requests.extra(id)?.sink.as_ref()
    }

    #[inline]
    pub(super) fn scattered_sink_mut(&mut self, id: RequestId) -> Option<&mut ScatteredSink> {
        self.requests.extra_mut(id)?.sink.as_mut()
    }

    /// The bytes that a receive whose view is `into` can still take.
    #[inline]
    pub(super) fn room_of(&self, id: RequestId, into: Sink<'_>) -> usize {
        self.scattered_sink(id).map_or(into.len(), ScatteredSink::left)
    }

    /// Gives such a receive its next bytes, or as many as fit.
    #[inline]
    pub(super) fn fill(&mut self, id: RequestId, into: Sink<'_>, bytes: Source<'_>) {
        match self.scattered_sink_mut(id) {
            Some(sink) => sink.unpack_next(bytes),
            None => into.fill_from(bytes),
        }
    }
}
