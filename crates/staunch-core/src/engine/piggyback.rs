//! A few bytes of the program's that travel with each message.
//!
//! They wrap the message's first frame in a kind of its own, so other frames carry nothing for
//! them, and they stay out of the way in side tables, so other requests and messages do not grow.

use zerocopy::{IntoBytes, TryFromBytes};

use super::dispatch::Frame;
use super::stored::{Arrival, Stored};
use super::{CommId, Engine, MessageId, RequestId};
use crate::rail::Rail;
use crate::wire::{Kind, Malformed, PiggybackBody, Reader};
use crate::{Rank, Tag};

/// Up to [`Piggyback::CAPACITY`] bytes. A message that was sent without any has an empty one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Piggyback {
    len: u8,
    /// Zero beyond `len`.
    bytes: [u8; Self::CAPACITY],
}

impl Piggyback {
    /// The most bytes that a message carries.
    pub const CAPACITY: usize = 16;

    /// `None` if there are too many.
    pub fn new(bytes: &[u8]) -> Option<Self> {
        let mut piggyback = Self { len: bytes.len() as u8, ..Self::default() };
        piggyback.bytes.get_mut(..bytes.len())?.copy_from_slice(bytes);
        Some(piggyback)
    }

    /// The bytes.
    #[inline(always)]
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }

    /// Puts it at the front of a frame's `body`, which was of `kind`, and gives the frame's kind.
    pub(super) fn wrap(self, kind: Kind, body: &mut [u8]) -> Kind {
        let front = PiggybackBody { kind: kind as u8, len: self.len, bytes: self.bytes };
        body[..size_of::<PiggybackBody>()].copy_from_slice(front.as_bytes());
        Kind::Piggybacked
    }
}

impl<R: Rail> Engine<R> {
    /// Sets what this process's later sends carry, while the communicator's policy has piggybacks.
    pub fn set_piggyback(&mut self, comm: CommId, piggyback: Piggyback) {
        let state = self.comm_mut(comm);
        state.piggyback = piggyback;
        state.update_gate();
    }

    /// What came with the message of a receive that is done and has not been taken.
    #[inline(always)]
    pub fn piggyback(&self, id: RequestId) -> Piggyback {
        self.requests.extra(id).map(|extra| extra.piggyback).unwrap_or_default()
    }

    /// What came with the message that [`Self::probe`] has just found, given the same arguments.
    pub fn probed_piggyback(
        &mut self,
        comm: CommId,
        from: Option<Rank>,
        tag: Option<Tag>,
    ) -> Piggyback {
        let position = self.unexpected.find(self.pattern(comm, from, tag));
        position.map(|it| self.unexpected.get(it).1.piggyback()).unwrap_or_default()
    }

    /// What came with a claimed message.
    pub fn claimed_piggyback(&self, message: &MessageId) -> Piggyback {
        self.claimed[message.0].arrival.piggyback()
    }

    pub(super) fn on_piggybacked(&mut self, frame: Frame<'_>) -> Result<(), Malformed> {
        let mut reader = Reader(frame.payload);
        let PiggybackBody { kind, len, bytes } = reader.read()?;
        let piggyback = bytes.get(..len.into()).and_then(Piggyback::new).ok_or(Malformed)?;
        let arrival = match Kind::try_read_from_bytes(&[kind]).map_err(|_| Malformed)? {
            Kind::Eager => match self.take_posted(frame.envelope()) {
                Some((id, into)) => {
                    self.extra_mut(id).piggyback = piggyback;
                    self.land(id, frame.envelope(), reader.0, into);
                    return Ok(());
                }
                None => Arrival::Eager(Stored::new(reader.0)),
            },
            kind => Arrival::offered(kind, reader.0)?,
        };
        self.arrive(frame, Arrival::Piggybacked(Box::new((piggyback, arrival))));
        Ok(())
    }
}
