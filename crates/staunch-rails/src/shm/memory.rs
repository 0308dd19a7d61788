//! The mapped bytes of one ring. The loom test puts a model in their place.

use std::io;
pub(super) use std::sync::atomic::{AtomicU64, fence};

use memmap2::{Advice, MmapRaw};
use staunch_core::memory::{Sink, Source, prefetch};

use super::ring::Control;
use crate::host::Memfd;

/// The control words come first, and the frames after them.
pub(super) const CONTROL_BYTES: usize = size_of::<Control>();

/// Offsets count from the first frame.
pub(super) struct Memory(MmapRaw);

impl Memory {
    pub fn map(file: &Memfd, offset: u64, len: usize) -> io::Result<Self> {
        assert!(len > CONTROL_BYTES);
        file.map(offset, len).map(Self)
    }

    pub fn capacity(&self) -> usize {
        self.0.len() - CONTROL_BYTES
    }

    #[inline(always)]
    pub fn control(&self) -> &Control {
        // SAFETY: the mapping starts on a page and covers it, and any bytes are valid atomics.
        unsafe { &*self.0.as_ptr().cast() }
    }

    /// # Safety
    /// `at` is a multiple of eight and below the capacity.
    #[inline(always)]
    pub unsafe fn word(&self, at: usize) -> &AtomicU64 {
        // SAFETY: the caller's promise.
        unsafe { AtomicU64::from_ptr(self.address(at).cast()) }
    }

    /// # Safety
    /// The bytes fit within the capacity.
    #[inline(always)]
    pub unsafe fn write(&self, at: usize, bytes: Source<'_>) {
        // SAFETY: the caller's promise.
        unsafe { self.room(at, bytes.len()) }.fill_from(bytes);
    }

    /// # Safety
    /// As for [`Self::view`].
    #[inline(always)]
    pub unsafe fn room(&self, at: usize, len: usize) -> Sink<'static> {
        // SAFETY: the caller's promise.
        unsafe { Sink::from_raw(self.address(at), len) }
    }

    /// # Safety
    /// The bytes lie within the capacity, and the view is not used after `self` is dropped.
    #[inline(always)]
    pub unsafe fn view(&self, at: usize, len: usize) -> Source<'static> {
        // SAFETY: the caller's promise.
        unsafe { Source::from_raw(self.address(at), len) }
    }

    #[inline(always)]
    pub fn prefetch_to_read(&self, at: usize) {
        prefetch::to_read(self.address(at));
    }

    #[inline(always)]
    pub fn prefetch_to_write(&self, at: usize) {
        prefetch::to_write(self.address(at));
    }

    /// Takes all the page faults at once.
    pub fn populate(&self) {
        // Before Linux 5.14 they come one by one.
        let _ = self.0.advise(Advice::PopulateWrite);
    }

    #[inline(always)]
    fn address(&self, at: usize) -> *mut u8 {
        self.0.as_mut_ptr().wrapping_add(CONTROL_BYTES + at)
    }
}
