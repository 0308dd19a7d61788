//! Bytes that the engine holds: early messages and collectives' scratch memory.

use std::mem::MaybeUninit;

use crate::memory::{Sink, Source};
use crate::rail::RemoteKey;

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
}

/// How to get an offered message's data.
pub(super) enum Access {
    Pull,
    Read(RemoteKey),
    Inline(Stored),
}

impl Arrival {
    pub fn len(&self) -> usize {
        match self {
            Self::Eager(payload) => payload.as_source().len(),
            Self::Offer { len, .. } => *len,
        }
    }

    /// The sender's name for the transfer, if it waits for an answer.
    pub fn offer(&self) -> Option<u64> {
        match self {
            Self::Eager(_) => None,
            Self::Offer { send, .. } => Some(*send),
        }
    }

    /// Whether its sender spent credit on it.
    pub fn holds_payload(&self) -> bool {
        matches!(self, Self::Eager(_) | Self::Offer { access: Access::Inline(_), .. })
    }
}

#[repr(align(64))]
struct CacheLine(#[expect(dead_code, reason = "reached through sinks")] MaybeUninit<[u8; 64]>);

/// Memory that stays where it is when its owner moves.
#[derive(Default)]
pub(super) struct Scratch(Vec<CacheLine>);

impl Scratch {
    pub fn capacity(&self) -> usize {
        self.0.capacity() * size_of::<CacheLine>()
    }

    /// `len` bytes that hold anything, to be written before they are read.
    ///
    /// # Safety
    /// The sink is not used after this is dropped or asked again.
    pub unsafe fn lend(&mut self, len: usize) -> Sink<'static> {
        if len > self.capacity() {
            self.0 = Vec::with_capacity(len.div_ceil(size_of::<CacheLine>()));
        }
        // SAFETY: the capacity covers `len`, no reference to it is ever made, and the caller keeps
        // the allocation alive.
        unsafe { Sink::from_raw(self.0.as_mut_ptr().cast(), len) }
    }
}
