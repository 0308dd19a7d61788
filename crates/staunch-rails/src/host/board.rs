//! The layout of the memory that a job's ranks on one host share.
//!
//! ```text
//! | head | slot 0 | slot 1 | ... | slot 4095 | ring | ring | ...
//! ```
//!
//! Every field is atomic and starts as zero, so any contents are safe to look at.

use std::io;
use std::ops::Deref;
use std::os::unix::fs::FileExt;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

use crossbeam::utils::CachePadded;
use memmap2::MmapRaw;

use super::cores::Cores;
use super::cover::Cover;
use super::error::{HostError, failed_to};
use super::identity::Identity;
use super::life::Life;
use super::memfd::Memfd;
use super::record::Record;
use super::sleep::SleepWord;

/// The most ranks that one host can hold: a bit for each in `Knocks`.
pub const MAX_SLOTS: usize = 64 * 64;

/// Where the rings start in the file: a multiple of every page size.
pub(crate) const RINGS_OFFSET: u64 = size_of::<Layout>().next_multiple_of(1 << 20) as u64;

/// Changes with the layout of the board or of a ring.
const VERSION: u64 = u64::from_le_bytes(*b"staunch4");

#[repr(C)]
struct Layout {
    version: AtomicU64,
    claimed: AtomicU32,
    /// A rank has undertaken to say why the job ends.
    last_word: AtomicU32,
    charter: Charter,
    departures: CachePadded<AtomicU32>,
    slots: [Slot; MAX_SLOTS],
}

/// What the job's first ranks on this host found, and later ones keep to.
#[repr(C)]
pub(crate) struct Charter {
    /// What [`super::Host::key`] gave them.
    pub key: AtomicU64,
    pub founders: AtomicU32,
    pub is_crowded: AtomicU32,
    pub is_rationed: AtomicU32,
    pub is_only_host: AtomicU32,
    /// Slots have been given out since, so they may be in use for a second time.
    pub has_grown: AtomicU32,
}

/// What one rank shows to the others.
#[repr(C)]
pub(crate) struct Slot {
    pub sleep: CachePadded<SleepWord>,
    pub knocks: CachePadded<Knocks>,
    pub cover: CachePadded<Cover>,
    /// Its keeper's doorbell has been rung and not yet answered.
    pub(super) rung: CachePadded<AtomicU32>,
    pub peer: AtomicU32,
    pub(crate) life: Life,
    pub(crate) process: Identity,
    /// The descriptor and inode of the file behind its allocations.
    pub heap: [AtomicU64; 2],
    pub(super) cores: Cores,
    pub(super) record: CachePadded<Record>,
}

/// The set of slots that have sent to a rank which may not be watching their rings.
#[repr(C)]
pub(crate) struct Knocks {
    /// A bit for each word of `slots` that may be nonzero.
    summary: AtomicU64,
    slots: [AtomicU64; 64],
}

impl Knocks {
    /// Adds a slot. A process that dies halfway affects no knock but its own.
    pub fn add(&self, slot: usize) {
        self.slots[slot / 64].fetch_or(1 << (slot % 64), SeqCst);
        self.summary.fetch_or(1 << (slot / 64), SeqCst);
    }

    pub fn remove(&self, slot: usize) {
        self.slots[slot / 64].fetch_and(!(1 << (slot % 64)), SeqCst);
    }

    #[inline]
    pub fn any(&self) -> bool {
        self.summary.load(Relaxed) != 0
    }

    /// Empties the set, as the iterator advances.
    pub fn take(&self) -> impl Iterator<Item = usize> {
        bits(self.summary.swap(0, SeqCst))
            .flat_map(|word| bits(self.slots[word].swap(0, SeqCst)).map(move |bit| word * 64 + bit))
    }
}

fn bits(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (word != 0).then(|| word.trailing_zeros() as usize)?;
        word &= word - 1;
        Some(lowest)
    })
}

/// A part of the board, which keeps the board mapped and is one load away.
pub(crate) struct Shared<T> {
    part: NonNull<T>,
    mapping: Arc<MmapRaw>,
}

// SAFETY: it acts as a `&T` that owns what it points into.
unsafe impl<T: Sync> Send for Shared<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Sync> Sync for Shared<T> {}

impl<T> Shared<T> {
    fn project<U>(&self, field: impl FnOnce(&T) -> &U) -> Shared<U> {
        Shared { part: field(self).into(), mapping: self.mapping.clone() }
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: `part` lies in `mapping`, and is made of atomics, for which any bytes are valid.
        unsafe { self.part.as_ref() }
    }
}

impl Layout {
    fn claimed_slots(&self) -> &[Slot] {
        &self.slots[..MAX_SLOTS.min(self.claimed.load(Acquire) as usize)]
    }
}

/// The slots alone, which takes no descriptor.
pub(super) struct Roster(Shared<Layout>);

impl Roster {
    /// The slots that have been claimed.
    pub fn slots(&self) -> &[Slot] {
        self.0.claimed_slots()
    }

    pub fn slot(&self, index: usize) -> &Slot {
        &self.0.slots[index]
    }
}

/// One process's view of the board.
pub(crate) struct Board {
    layout: Shared<Layout>,
    pub file: Memfd,
}

impl Board {
    /// Makes the file of an empty board.
    pub(super) fn create() -> io::Result<Memfd> {
        let file = Memfd::create("staunch-board")?;
        file.grow(RINGS_OFFSET)?;
        file.0.write_all_at(&VERSION.to_ne_bytes(), 0)?;
        Ok(file)
    }

    pub(super) fn open(file: Memfd) -> Result<Self, HostError> {
        if !file.never_shrinks() {
            return Err(HostError::OtherVersion);
        }
        let mapping = file.map(0, size_of::<Layout>()).map_err(failed_to("map shared memory"))?;
        let part = NonNull::new(mapping.as_mut_ptr().cast()).expect("mappings are never at zero");
        let layout: Shared<Layout> = Shared { part, mapping: Arc::new(mapping) };
        if layout.version.load(Relaxed) != VERSION {
            return Err(HostError::OtherVersion);
        }
        Ok(Self { layout, file })
    }

    /// Takes the next free slot.
    pub(super) fn claim(&self) -> Result<usize, HostError> {
        let index = self.layout.claimed.fetch_add(1, SeqCst) as usize;
        if index < MAX_SLOTS { Ok(index) } else { Err(HostError::TooManyRanks(MAX_SLOTS)) }
    }

    /// Makes a slot that no one uses as it was at first.
    pub(super) fn wipe(&self, index: usize) -> io::Result<()> {
        let offset = std::mem::offset_of!(Layout, slots) + index * size_of::<Slot>();
        self.file.0.write_all_at(&[0; size_of::<Slot>()], offset as u64)
    }

    pub fn charter(&self) -> &Charter {
        &self.layout.charter
    }

    /// The slots that have been claimed.
    pub fn slots(&self) -> &[Slot] {
        self.layout.claimed_slots()
    }

    pub(super) fn roster(&self) -> Roster {
        Roster(self.layout.project(|layout| layout))
    }

    pub(super) fn claim_last_word(&self) -> bool {
        self.layout.last_word.swap(1, SeqCst) == 0
    }

    pub fn slot(&self, index: usize) -> &Slot {
        &self.layout.slots[index]
    }

    /// Whatever the count says, which any rank can write.
    pub(super) fn try_slot(&self, index: usize) -> Option<&Slot> {
        self.layout.slots.get(index)
    }

    pub fn share_slot(&self, index: usize) -> Shared<Slot> {
        self.layout.project(|layout| &layout.slots[index])
    }

    /// How many ranks have been announced as departed.
    pub(super) fn departures(&self) -> Shared<AtomicU32> {
        self.layout.project(|layout| &*layout.departures)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_could_shrink_is_no_board() {
        let file = tempfile::tempfile().unwrap();
        file.set_len(RINGS_OFFSET).unwrap();
        file.write_all_at(&VERSION.to_ne_bytes(), 0).unwrap();
        assert!(Board::open(Memfd(file)).is_err());
        assert!(Board::open(Board::create().unwrap()).is_ok());
    }
}
