//! Bytes that the engine holds: early messages and collectives' scratch memory.

use std::mem::MaybeUninit;

use super::Piggyback;
use crate::memory::{Sink, Source};
use crate::rail::RemoteKey;
use crate::wire::{Kind, Malformed, OfferBody, Reader};

const SHORT: usize = 46;

/// A message's payload. A short one costs no allocation.
pub(super) enum Stored {
    Short { len: u8, bytes: [u8; SHORT] },
    Long(Box<[u8]>),
}

impl Stored {
    pub fn new(payload: Source<'_>) -> Self {
        if payload.len() > SHORT {
            return Self::Long(payload.to_vec().into());
        }
        let mut bytes = [0; SHORT];
        Sink::from(&mut bytes[..]).fill_from(payload);
        Self::Short { len: payload.len() as u8, bytes }
    }

    #[inline]
    pub fn as_source(&self) -> Source<'_> {
        match self {
            Self::Short { len, bytes } => bytes[..usize::from(*len)].into(),
            Self::Long(bytes) => bytes[..].into(),
        }
    }
}

/// A message that has arrived, or whose envelope has.
pub(super) enum Arrival {
    Eager(Stored),
    Offer { send: u64, len: usize, access: Access },
    Piggybacked(Box<(Piggyback, Arrival)>),
}

/// How to get an offered message's data.
pub(super) enum Access {
    Pull,
    Read(RemoteKey),
    Inline(Stored),
}

impl Arrival {
    /// Reads the payload of an offer of any kind.
    pub fn offered(kind: Kind, payload: Source<'_>) -> Result<Self, Malformed> {
        let mut reader = Reader(payload);
        let OfferBody { send, len } = reader.read()?;
        let access = match kind {
            Kind::Offer => Access::Pull,
            Kind::OfferExposed => Access::Read(reader.read()?),
            Kind::OfferInline if reader.0.len() as u64 == len => {
                Access::Inline(Stored::new(reader.0))
            }
            _ => return Err(Malformed),
        };
        Ok(Self::Offer { send, len: len as usize, access })
    }

    /// The message without its piggyback.
    pub fn bare(&self) -> &Self {
        match self {
            Self::Piggybacked(wrapped) => &wrapped.1,
            _ => self,
        }
    }

    pub fn piggyback(&self) -> Piggyback {
        match self {
            Self::Piggybacked(wrapped) => wrapped.0,
            _ => Piggyback::default(),
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Eager(payload) => payload.as_source().len(),
            Self::Offer { len, .. } => *len,
            Self::Piggybacked(wrapped) => wrapped.1.len(),
        }
    }

    /// The sender's name for the transfer, if it waits for an answer.
    pub fn offer(&self) -> Option<u64> {
        match self.bare() {
            Self::Offer { send, .. } => Some(*send),
            _ => None,
        }
    }

    /// Whether its sender spent credit on it.
    pub fn holds_payload(&self) -> bool {
        matches!(self.bare(), Self::Eager(_) | Self::Offer { access: Access::Inline(_), .. })
    }
}

/// Scratch memory starts at a multiple of this.
pub(super) const SCRATCH_ALIGN: usize = align_of::<CacheLine>();

#[repr(align(64))]
struct CacheLine(#[expect(dead_code, reason = "reached through sinks")] MaybeUninit<[u8; 64]>);

/// Memory that stays where it is when its owner moves.
#[derive(Default)]
pub(super) struct Scratch(Vec<CacheLine>);

impl Scratch {
    #[inline]
    pub fn capacity(&self) -> usize {
        self.0.capacity() * size_of::<CacheLine>()
    }

    /// Says whether it can now lend `len` bytes without allocating.
    #[inline(always)]
    pub fn try_reserve(&mut self, len: usize) -> bool {
        len <= self.capacity() || self.try_replace(len)
    }

    #[cold]
    fn try_replace(&mut self, len: usize) -> bool {
        self.0 = Vec::new();
        self.0.try_reserve_exact(len.div_ceil(size_of::<CacheLine>())).is_ok()
    }

    /// `len` bytes. They hold what was last written to them, unless they are more than ever before.
    ///
    /// # Safety
    /// The sink is not used after this is dropped or asked again.
    #[inline]
    pub unsafe fn lend(&mut self, len: usize) -> Sink<'static> {
        if len > self.capacity() {
            self.0 = Vec::with_capacity(len.div_ceil(size_of::<CacheLine>()));
        }
        // SAFETY: the capacity covers `len`, no reference to it is ever made, and the caller keeps
        // the allocation alive.
        unsafe { Sink::from_raw(self.0.as_mut_ptr().cast(), len) }
    }
}
