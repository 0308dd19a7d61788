//! Sends the data that a receiver has pulled, in chunks.

use super::request::State;
use super::{Engine, RequestId};
use crate::channel::Loan;
use crate::datatype::ScatteredSource;
use crate::memory::Source;
use crate::rail::{Full, Limits, Rail, Steps, Urgency};
use crate::tuning::NETWORK_PIECE_BYTES;
use crate::wire::{Kind, Label};
use crate::{Outcome, Peer};

impl<R: Rail> Engine<R> {
    /// Whether a stream of `len` bytes is replayed from its own buffer rather than from a copy, so
    /// that its receiver must say when it has them all.
    pub(super) fn is_lent(&self, peer: Peer, len: usize) -> bool {
        let link = self.links[peer as usize].as_ref();
        len > self.config.tuning.replay_bytes / 4
            && link.is_some_and(|it| !it.channel.limits.lossless)
    }

    /// Sends about one slice of the link's streams.
    pub(super) fn send_chunks(&mut self, peer: Peer, progressed: &mut bool) -> Result<(), Full> {
        let mut sent = 0;
        while sent < self.config.tuning.slice_bytes {
            let Some(&id) = self.link(peer).and_then(|link| link.streams.front()) else { break };
            let Some(State::Streaming { receive, rest, is_lent, .. }) = self.state_of(id) else {
                self.link(peer).and_then(|link| link.streams.pop_front());
                continue;
            };
            // A full socket would refuse a chunk only once it is packed.
            let is_in_place = self.carrier(peer).is_none() && self.scattered_source(id).is_some();
            let (len, rest) = if is_in_place {
                (self.send_packed_chunk(peer, id, receive)?, rest)
            } else {
                self.send_chunk(peer, id, receive, rest, is_lent)?
            };
            *progressed = true;
            sent += len;
            let unpacked = self.scattered_source(id).map_or(0, ScatteredSource::left);
            let is_last = rest.is_empty() && unpacked == 0;
            if is_last {
                self.link(peer).and_then(|link| link.streams.pop_front());
            }
            if is_last && !is_lent {
                self.finish(id, Outcome::DONE);
            } else {
                self.request_mut(id).state = State::Streaming { peer, receive, rest, is_lent };
            }
        }
        Ok(())
    }

    /// Sends the front of `rest`, or else of what it packs. Gives its length, and what is left.
    fn send_chunk(
        &mut self,
        peer: Peer,
        id: RequestId,
        receive: u64,
        mut rest: Source<'static>,
        is_lent: bool,
    ) -> Result<(usize, Source<'static>), Full> {
        if rest.is_empty()
            && let Some(packed) = self.pack_chunk(peer, id)
        {
            rest = packed;
            self.request_mut(id).state = State::Streaming { peer, receive, rest, is_lent };
        }
        let source = self.requests.extra(id).and_then(|extra| extra.source.as_ref());
        let chunk = rest.part(0, self.chunk_bytes(peer, source.is_some()).ok_or(Full)?);
        let channel = &mut self.links[peer as usize].as_mut().ok_or(Full)?.channel;
        if is_lent {
            // A packed chunk is about to be overwritten, so a replay packs it again.
            let repack = |it: &ScatteredSource| Loan::Scattered(it.last(chunk.len()).into());
            let loan = || source.map_or(Loan::Bytes(chunk), repack);
            channel.lend(&mut self.rail, receive, chunk, (id.0, loan))?;
        } else {
            channel.send(
                &mut self.rail,
                Label::new(Kind::Chunk, receive),
                chunk,
                Urgency::Normal,
            )?;
        }
        Ok((chunk.len(), rest.part(chunk.len(), usize::MAX)))
    }

    /// The longest chunk of a stream to `peer`.
    fn chunk_bytes(&self, peer: Peer, is_scattered: bool) -> Option<usize> {
        let limits = self.links[peer as usize].as_ref()?.channel.limits;
        let wanted = match (limits.lossless, is_scattered) {
            (true, true) => self.config.tuning.piece_bytes,
            (true, false) => 2 * self.config.tuning.piece_bytes,
            (false, true) => NETWORK_PIECE_BYTES,
            (false, false) => usize::MAX,
        };
        // A fail-atomic receive does not stage what any rail can carry in one frame.
        Some(wanted.max(Limits::MIN_PAYLOAD).min(limits.max_payload))
    }

    /// Sends the next chunk of a scattered stream, packed in the rail. Gives its length.
    fn send_packed_chunk(
        &mut self,
        peer: Peer,
        id: RequestId,
        receive: u64,
    ) -> Result<usize, Full> {
        let most = self.chunk_bytes(peer, true).ok_or(Full)?;
        let source = self.requests.extra_mut(id).and_then(|it| it.source.as_mut()).ok_or(Full)?;
        let (label, len) = (Label::new(Kind::Chunk, receive), most.min(source.left()));
        let channel = &mut self.links[peer as usize].as_mut().ok_or(Full)?.channel;
        channel.send_packed(&mut self.rail, label, source, Steps::one(len))?;
        source.skip(len);
        Ok(len)
    }

    /// Packs the next chunk of the stream at the front of the link, which holds it until it has gone.
    fn pack_chunk(&mut self, peer: Peer, id: RequestId) -> Option<Source<'static>> {
        let most = self.chunk_bytes(peer, true)?;
        let source = self.requests.extra_mut(id)?.source.as_mut()?;
        let link = self.links[peer as usize].as_mut()?;
        // SAFETY: only the front stream is sent, and it lets go of one chunk before it asks for the
        // next. It stays at the front until its request has ended or has no bytes left, and no
        // chunk is sent once the link has gone. `most` never changes, so an early chunk stays put.
        let room = unsafe { link.packed.lend(most) };
        if link.packed_early.take() != Some(id) {
            return Some(source.pack_next(room));
        }
        let chunk = room.part(0, source.left());
        source.skip(chunk.len());
        Some(chunk.as_source())
    }

    /// Packs the first chunk of a send that has just been offered, in the time that its pull takes
    /// to come over a network.
    pub(super) fn pack_early(&mut self, peer: Peer, id: RequestId) -> Option<()> {
        let most = self.chunk_bytes(peer, true)?;
        let earlier = self.link(peer)?.packed_early.filter(|&it| it != id);
        if let Some(State::Offered { .. }) = earlier.and_then(|it| self.state_of(it)) {
            return None;
        }
        let source = self.requests.extra(id)?.source.as_ref()?;
        let link = self.links[peer as usize].as_mut()?;
        link.packed_early = link.streams.is_empty().then(|| {
            // SAFETY: with no stream, no chunk is in use.
            source.pack_ahead(0, unsafe { link.packed.lend(most) });
            id
        });
        Some(())
    }
}
