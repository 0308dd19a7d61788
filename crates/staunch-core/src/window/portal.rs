//! The way to a window's mapped memory that needs no engine, and so no lock.

use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicU8, fence};

use super::Flavour;
use crate::Rank;
use crate::memory::Sink;
use crate::rail::Mapping;

/// What may be done without the engine. Each allows all that the one before it does.
#[derive(Clone, Copy)]
pub(crate) enum Passage {
    Shut,
    /// Loads and stores: there is an epoch, and no fault.
    Open,
    /// Flushes: the epoch is a lock's, and the engine has no operation under way.
    Clear,
}

/// One rank's part of a window.
#[derive(Debug)]
pub(crate) struct Door {
    /// Empty where it is not mapped.
    bytes: Sink<'static>,
    is_mapped: bool,
    len: usize,
    unit: usize,
    passage: AtomicU8,
}

impl Door {
    pub fn new(bytes: Option<Sink<'static>>, len: usize, unit: usize) -> Self {
        let (is_mapped, passage) = (bytes.is_some(), AtomicU8::new(Passage::Shut as u8));
        Self { bytes: bytes.unwrap_or(Sink::EMPTY), is_mapped, len, unit, passage }
    }
}

/// What every member gave to a window. Memory that was allocated lasts as long as this does.
#[derive(Debug)]
pub struct Portal {
    flavour: Flavour,
    doors: Box<[Door]>,
    _mappings: Vec<Mapping>,
}

// SAFETY: only the atomics change, and the views that it gives out never become references.
unsafe impl Sync for Portal {}

impl Portal {
    pub(crate) fn new(flavour: Flavour, doors: Vec<Door>, mappings: Vec<Mapping>) -> Self {
        Self { flavour, doors: doors.into(), _mappings: mappings }
    }

    /// Where the memory came from.
    pub fn flavour(&self) -> Flavour {
        self.flavour
    }

    /// The bytes that `rank` gave.
    #[inline]
    pub fn len(&self, rank: Rank) -> usize {
        self.doors[rank as usize].len
    }

    /// The bytes in one of its displacements.
    #[inline]
    pub fn unit(&self, rank: Rank) -> usize {
        self.doors[rank as usize].unit
    }

    /// Its memory, if that is mapped here. This process's own is, unless the window is dynamic.
    #[inline]
    pub fn memory(&self, rank: Rank) -> Option<Sink<'_>> {
        let door = &self.doors[rank as usize];
        door.is_mapped.then_some(door.bytes)
    }

    /// The bytes for a put or a get, if all that it needs is a copy.
    #[inline(always)]
    pub fn reach(&self, rank: Rank, displacement: u64, len: usize) -> Option<Sink<'_>> {
        let door = self.doors.get(rank as usize)?;
        let offset = usize::try_from(displacement).ok()?.checked_mul(door.unit)?;
        let fits = len <= door.bytes.len().checked_sub(offset)?;
        (fits && door.passage.load(Acquire) != Passage::Shut as u8)
            .then(|| door.bytes.part(offset, len))
    }

    /// Does a flush, if all that it needs is to make this thread's stores visible.
    #[inline(always)]
    pub fn flush(&self, rank: Rank) -> bool {
        fence(SeqCst);
        self.flush_local(rank)
    }

    /// Whether a local flush has nothing to do.
    #[inline(always)]
    pub fn flush_local(&self, rank: Rank) -> bool {
        // It completes a get, so later loads must not pass the ones that copied it.
        fence(Acquire);
        let is_clear = |door: &Door| door.passage.load(Acquire) == Passage::Clear as u8;
        self.doors.get(rank as usize).is_some_and(is_clear)
    }

    pub(crate) fn set(&self, rank: Rank, passage: Passage) {
        let door = &self.doors[rank as usize];
        if door.is_mapped {
            door.passage.store(passage as u8, Release);
        }
    }
}
