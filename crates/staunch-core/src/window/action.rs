//! What a one-sided operation does, and with which local memory.

use super::Update;
use crate::Rank;
use crate::datatype::{Footprint, ScatteredSink, ScatteredSource};
use crate::memory::{Sink, Source};

/// One operation on a window.
#[derive(Debug)]
pub struct Transfer {
    /// Whose memory.
    pub target: Rank,
    /// Where the footprint's origin is, in the target's units.
    pub displacement: u64,
    /// Which bytes.
    pub footprint: Footprint,
    /// What is done to them.
    pub action: Action,
}

/// What an operation does.
#[derive(Debug)]
pub enum Action {
    /// Writes the front of the footprint.
    Put(Data),
    /// Reads all of it.
    Get(Room),
    /// Changes each element atomically, in the order of this origin's other updates.
    Update {
        /// How.
        update: Update,
        /// The bytes of data in an element.
        element: usize,
        /// With what. [`Update::Keep`] ignores it. Elements beyond its end stay as they are.
        operand: Data,
        /// For all of the footprint's elements, as they were.
        result: Option<Room>,
    },
}

/// Local bytes to send.
#[derive(Debug)]
pub enum Data {
    /// One run of the caller's.
    Plain(Source<'static>),
    /// Several.
    Scattered(ScatteredSource),
    /// The engine's own, and how many of them have been used.
    Owned(Vec<u8>, usize),
}

/// Local bytes to fill.
#[derive(Debug)]
pub enum Room {
    /// One run.
    Plain(Sink<'static>),
    /// Several.
    Scattered(ScatteredSink),
}

impl Data {
    /// No bytes.
    pub const NONE: Self = Self::Plain(Source::EMPTY);

    /// Leaves the caller its buffer.
    pub fn copy_of(bytes: Source<'_>) -> Self {
        Self::Owned(bytes.to_vec(), 0)
    }

    #[inline]
    pub(crate) fn left(&self) -> usize {
        match self {
            Self::Plain(rest) => rest.len(),
            Self::Scattered(source) => source.left(),
            Self::Owned(bytes, used) => bytes.len() - used,
        }
    }

    /// What is left, if it is one run.
    #[inline]
    pub(crate) fn as_run(&self) -> Option<Source<'_>> {
        match self {
            Self::Plain(rest) => Some(*rest),
            Self::Scattered(_) => None,
            Self::Owned(bytes, used) => Some(bytes[*used..].into()),
        }
    }

    /// Uses the next `len` bytes, which are packed in `spare` if they have to be.
    #[inline]
    pub(crate) fn next<'a>(&'a mut self, len: usize, spare: &'a mut Vec<u8>) -> Source<'a> {
        match self {
            Self::Plain(rest) => std::mem::replace(rest, rest.part(len, usize::MAX)).part(0, len),
            Self::Scattered(source) => source.pack_next(room_in(spare, len)),
            Self::Owned(bytes, used) => {
                let next = Source::from(&bytes[*used..]).part(0, len);
                *used += next.len();
                next
            }
        }
    }
}

impl Room {
    #[inline]
    pub(crate) fn left(&self) -> usize {
        match self {
            Self::Plain(rest) => rest.len(),
            Self::Scattered(sink) => sink.left(),
        }
    }

    /// Fills the next bytes with as much of `packed` as fits.
    #[inline]
    pub(crate) fn fill_next(&mut self, packed: Source<'_>) {
        match self {
            Self::Plain(rest) => {
                rest.fill_from(packed);
                *rest = rest.part(packed.len(), usize::MAX);
            }
            Self::Scattered(sink) => sink.unpack_next(packed),
        }
    }
}

/// `len` bytes of `spare`, which hold anything.
pub(crate) fn room_in(spare: &mut Vec<u8>, len: usize) -> Sink<'_> {
    if spare.len() < len {
        spare.resize(len, 0);
    }
    Sink::from(&mut spare[..len])
}
