//! Views of bytes that a peer or an adapter may also touch, and that therefore never become slices.

pub mod prefetch;
mod uncached;

use std::marker::PhantomData;
use std::ptr::{self, NonNull};

use zerocopy::FromBytes;

/// Bytes that may be read for `'a`.
#[derive(Clone, Copy, Debug)]
pub struct Source<'a> {
    start: *const u8,
    len: usize,
    borrow: PhantomData<&'a [u8]>,
}

/// Bytes that may be read and written for `'a`. Copies of it alias, as `&[Cell<u8>]` does.
#[derive(Clone, Copy, Debug)]
pub struct Sink<'a> {
    start: *mut u8,
    len: usize,
    borrow: PhantomData<&'a mut [u8]>,
}

// SAFETY: the engine uses a view under its lock, or lends it to one thread. The types do not enforce
// that, since copies of a sink alias, so no view may reach the safe API of the `staunch` crate.
unsafe impl Send for Source<'_> {}
// SAFETY: as for `Source`.
unsafe impl Send for Sink<'_> {}

impl<'a> Source<'a> {
    /// No bytes.
    pub const EMPTY: Self =
        Self { start: NonNull::dangling().as_ptr(), len: 0, borrow: PhantomData };

    /// # Safety
    /// `len` bytes at `start` stay readable for as long as this view, or a copy of it, is used.
    #[inline]
    pub const unsafe fn from_raw(start: *const u8, len: usize) -> Self {
        Self { start, len, borrow: PhantomData }
    }

    /// Forgets the borrow.
    ///
    /// # Safety
    /// As for [`Self::from_raw`].
    #[inline]
    pub const unsafe fn detach(self) -> Source<'static> {
        Source { start: self.start, len: self.len, borrow: PhantomData }
    }

    /// The first byte's address.
    #[inline]
    pub const fn as_ptr(self) -> *const u8 {
        self.start
    }

    /// The number of bytes.
    #[inline]
    pub const fn len(self) -> usize {
        self.len
    }

    /// Whether there are no bytes.
    #[inline]
    pub const fn is_empty(self) -> bool {
        self.len == 0
    }

    /// Up to `len` bytes from `offset`: fewer where the view ends first.
    #[inline]
    pub fn part(self, offset: usize, len: usize) -> Self {
        let offset = offset.min(self.len);
        Self { start: self.start.wrapping_add(offset), len: len.min(self.len - offset), ..self }
    }

    /// Whether all of `part` lies in these bytes.
    pub fn contains(self, part: Source<'_>) -> bool {
        let offset = part.start.addr().wrapping_sub(self.start.addr());
        offset <= self.len && part.len <= self.len - offset
    }

    /// Copies a value from the front, and returns it with the rest.
    #[inline]
    pub fn split_value<T: FromBytes>(self) -> Option<(T, Self)> {
        (self.len >= size_of::<T>()).then(|| {
            // SAFETY: the bytes are readable and enough, and any bytes are a valid `T`.
            let value = unsafe { self.start.cast::<T>().read_unaligned() };
            (value, self.part(size_of::<T>(), usize::MAX))
        })
    }

    /// Copies the bytes to the end of `bytes`.
    #[inline]
    pub fn append_to(self, bytes: &mut Vec<u8>) {
        bytes.reserve(self.len);
        // SAFETY: `reserve` made the room, and the copy fills it before the length covers it.
        unsafe {
            copy(self.start, bytes.as_mut_ptr().add(bytes.len()), self.len);
            bytes.set_len(bytes.len() + self.len);
        }
    }

    /// Copies the bytes into a new vector.
    pub fn to_vec(self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.append_to(&mut bytes);
        bytes
    }
}

impl<'a> Sink<'a> {
    /// No bytes.
    pub const EMPTY: Self =
        Self { start: NonNull::dangling().as_ptr(), len: 0, borrow: PhantomData };

    /// # Safety
    /// `len` bytes at `start` stay readable and writable, and no reference to them is used, for as
    /// long as this view, or a copy of it, is used.
    #[inline]
    pub const unsafe fn from_raw(start: *mut u8, len: usize) -> Self {
        Self { start, len, borrow: PhantomData }
    }

    /// Forgets the borrow.
    ///
    /// # Safety
    /// As for [`Self::from_raw`].
    #[inline]
    pub const unsafe fn detach(self) -> Sink<'static> {
        Sink { start: self.start, len: self.len, borrow: PhantomData }
    }

    /// The first byte's address.
    #[inline]
    pub const fn as_ptr(self) -> *mut u8 {
        self.start
    }

    /// The number of bytes.
    #[inline]
    pub const fn len(self) -> usize {
        self.len
    }

    /// Whether there are no bytes.
    #[inline]
    pub const fn is_empty(self) -> bool {
        self.len == 0
    }

    /// The same bytes, to read.
    #[inline]
    pub const fn as_source(self) -> Source<'a> {
        Source { start: self.start, len: self.len, borrow: PhantomData }
    }

    /// Up to `len` bytes from `offset`: fewer where the view ends first.
    #[inline]
    pub fn part(self, offset: usize, len: usize) -> Self {
        let offset = offset.min(self.len);
        Self { start: self.start.wrapping_add(offset), len: len.min(self.len - offset), ..self }
    }

    /// Copies as much of `source` as fits. The two may overlap.
    #[inline(always)]
    pub fn fill_from(self, source: Source<'_>) {
        // SAFETY: both views cover the shorter length.
        unsafe { copy(source.start, self.start, self.len.min(source.len)) }
    }
}

impl<'a> From<&'a [u8]> for Source<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Self { start: bytes.as_ptr(), len: bytes.len(), borrow: PhantomData }
    }
}

impl<'a> From<&'a mut [u8]> for Sink<'a> {
    #[inline]
    fn from(bytes: &'a mut [u8]) -> Self {
        Self { start: bytes.as_mut_ptr(), len: bytes.len(), borrow: PhantomData }
    }
}

/// `memmove`, without the call for the sizes of one or two scalars.
///
/// # Safety
/// `len` bytes are readable at `from` and writable at `to`.
#[inline(always)]
unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    /// # Safety
    /// As for `copy`, and `len` is between one and two `T`s.
    #[inline(always)]
    unsafe fn both_ends<T>(from: *const u8, to: *mut u8, len: usize) {
        let last = len - size_of::<T>();
        // SAFETY: both words lie within `len`. They may hold padding, so they stay uninterpreted.
        unsafe {
            let head = from.cast::<std::mem::MaybeUninit<T>>().read_unaligned();
            let tail = from.add(last).cast::<std::mem::MaybeUninit<T>>().read_unaligned();
            to.cast::<std::mem::MaybeUninit<T>>().write_unaligned(head);
            to.add(last).cast::<std::mem::MaybeUninit<T>>().write_unaligned(tail);
        }
    }
    // SAFETY: the caller's promise, with each arm's range as `both_ends` needs it.
    unsafe {
        match len {
            8..=16 => both_ends::<u64>(from, to, len),
            4..8 => both_ends::<u32>(from, to, len),
            0 => {}
            _ => ptr::copy(from, to, len),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_exactly_the_shorter_length() {
        let pattern: Vec<u8> = (1..=40).collect();
        for len in 0..=32 {
            let mut bytes = [0; 34];
            Sink::from(&mut bytes[..]).part(1, len).fill_from(pattern[..].into());
            assert_eq!(bytes[1..=len], pattern[..len]);
            assert_eq!((bytes[0], bytes[len + 1]), (0, 0));
        }
    }

    #[test]
    fn parts_stop_at_the_end() {
        let source = Source::from(&[1, 2, 3][..]);
        assert_eq!(source.part(1, 9).to_vec(), [2, 3]);
        assert!(source.part(9, 9).is_empty());
        assert!(source.split_value::<u32>().is_none());
    }
}
