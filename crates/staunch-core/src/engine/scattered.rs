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
use crate::rail::{Limits, Rail};
use crate::tuning::NETWORK_PIECE_BYTES;
use crate::{Peer, Rank, Tag};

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
        let peer = self.comm(comm).peers.peer(to);
        if self.comm(comm).gate != Gate::Open || !self.may_pack_whole(peer, data.left()) {
            return false;
        }
        let link = self.links[peer as usize].as_mut().filter(|link| link.backlog.is_empty());
        let Some(link) = link.filter(|link| link.channel.has_room()) else { return false };
        if let Some(room) = link.channel.frame_room(&mut self.rail, data.left()) {
            return self.try_send(comm, to, tag, data.pack_ahead(room));
        }
        let mut packed = std::mem::take(&mut self.frame_buffer);
        packed.clear();
        data.append_to(&mut packed);
        let is_sent = self.try_send(comm, to, tag, packed[..].into());
        self.frame_buffer = packed;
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

    /// Whether a scattered message should travel with its envelope. Where an offer's round trip is
    /// cheap, it pays for itself once there are more than two chunks to overlap.
    #[inline]
    pub(super) fn may_pack_whole(&self, peer: Peer, len: usize) -> bool {
        self.links[peer as usize].as_ref().is_some_and(|link| {
            link.channel.may_send_eagerly(len)
                && (len <= 2 * self.config.tuning.piece_bytes || !link.channel.limits.lossless)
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

    /// Packs the next chunk of the stream at the front of the link, for a send that follows at
    /// once. If the rail has no room for it, the link holds it until it has gone.
    pub(super) fn pack_chunk(&mut self, peer: Peer, id: RequestId) -> Option<Source<'static>> {
        let source = self.requests.extra_mut(id)?.source.as_mut()?;
        let link = self.links[peer as usize].as_mut()?;
        let limits = link.channel.limits;
        let piece =
            if limits.lossless { self.config.tuning.piece_bytes } else { NETWORK_PIECE_BYTES };
        // A fail-atomic receive does not stage what any rail can carry in one frame.
        let piece = piece.max(Limits::MIN_PAYLOAD).min(limits.max_payload);
        if let Some(room) = self.rail.frame_room(peer, piece.min(source.left())) {
            return Some(source.pack_next(room));
        }
        // SAFETY: only the front stream is sent, and it lets go of one chunk before it asks for the
        // next. It stays at the front until its request has ended or has no bytes left, and no
        // chunk is sent once the link has gone.
        Some(source.pack_next(unsafe { link.packed.lend(piece) }))
    }
}
