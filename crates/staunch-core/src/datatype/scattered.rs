//! Arrays that are not one run of bytes, as the engine moves them: a piece at a time, in order.

use super::TypeMap;
use super::layout::{Direction, Layout, Pack, Unpack};
use crate::memory::{Sink, Source};

/// The keeper may be the one to walk the tree, and its stack is small.
pub(super) const MAX_DEPTH: usize = 32;

/// The bytes of an array that have yet to be moved.
#[derive(Clone, Debug)]
struct Cursor {
    layout: Layout,
    stride: isize,
    origin: *mut u8,
    done: usize,
    left: usize,
}

// SAFETY: whoever makes one vouches for the array on every thread.
unsafe impl Send for Cursor {}

impl Cursor {
    #[inline(always)]
    fn new(map: &TypeMap, origin: *mut u8, len: usize) -> Option<Self> {
        let (stride, is_shallow) = (map.extent(), map.depth <= MAX_DEPTH);
        is_shallow.then(|| Self { layout: map.layout.clone(), stride, origin, done: 0, left: len })
    }

    /// Moves up to `len` bytes, and says how many.
    ///
    /// # Safety
    /// The array, and `len` bytes at `packed`, are valid for the direction.
    #[inline]
    unsafe fn advance<D: Direction>(&mut self, packed: *mut u8, len: usize) -> usize {
        let len = len.min(self.left);
        // SAFETY: the caller's promise, and `done + left` never grows.
        unsafe { self.layout.move_array::<D>(self.origin, self.stride, self.done, packed, len) };
        (self.done, self.left) = (self.done + len, self.left - len);
        len
    }
}

/// Data to send, which is packed as it goes.
#[derive(Clone, Debug)]
pub struct ScatteredSource(Cursor);

/// Room to receive into, over which a message is spread as it comes.
#[derive(Clone, Debug)]
pub struct ScatteredSink(Cursor);

impl ScatteredSource {
    /// The first `len` bytes of data in the array at `origin`, unless the map is nested too deeply.
    ///
    /// # Safety
    /// They stay readable for as long as this, or a clone of it, is used.
    #[inline]
    pub unsafe fn new(map: &TypeMap, origin: *const u8, len: usize) -> Option<Self> {
        Cursor::new(map, origin.cast_mut(), len).map(Self)
    }

    /// The bytes that have yet to be packed.
    #[inline]
    pub(crate) fn left(&self) -> usize {
        self.0.left
    }

    /// About how many of them lie together.
    #[inline]
    pub(crate) fn some_run(&self) -> usize {
        self.0.layout.some_run()
    }

    /// Drops all but the next `len` bytes.
    pub(crate) fn truncate(&mut self, len: usize) {
        self.0.left = self.0.left.min(len);
    }

    /// Packs the next bytes in the engine's or a rail's memory, and gives the part of `room` that they fill.
    pub(crate) fn pack_next<'a>(&mut self, room: Sink<'a>) -> Source<'a> {
        // SAFETY: the promises of `new` and of the sink. This direction only reads the array.
        let len = unsafe { self.0.advance::<Pack>(room.as_ptr(), room.len()) };
        room.part(0, len).as_source()
    }

    /// The last `len` bytes that were packed, to be packed again.
    pub(crate) fn last(&self, len: usize) -> Self {
        let left = len.min(self.0.done);
        Self(Cursor { done: self.0.done - left, left, ..self.0.clone() })
    }

    /// Moves on by `len` bytes that have been packed ahead.
    pub(crate) fn skip(&mut self, len: usize) {
        let len = len.min(self.0.left);
        (self.0.done, self.0.left) = (self.0.done + len, self.0.left - len);
    }

    /// As [`Self::pack_next`] for the bytes after the next `skip`, but it does not move on.
    #[inline]
    pub(crate) fn pack_ahead<'a>(&self, skip: usize, room: Sink<'a>) -> Source<'a> {
        let Cursor { ref layout, stride, origin, done, left } = self.0;
        let skip = skip.min(left);
        let (done, room) = (done + skip, room.part(0, left - skip));
        // SAFETY: as above.
        unsafe { layout.move_array::<Pack>(origin, stride, done, room.as_ptr(), room.len()) };
        room.as_source()
    }

    /// Packs all that is left at the end of `bytes`, and does not move on.
    pub(crate) fn append_to(&self, bytes: &mut Vec<u8>) {
        bytes.reserve(self.left());
        // SAFETY: `reserve` made the room, which is filled before the length covers it.
        unsafe {
            self.pack_ahead(0, Sink::from_raw(bytes.as_mut_ptr().add(bytes.len()), self.left()));
            bytes.set_len(bytes.len() + self.left());
        }
    }
}

impl ScatteredSink {
    /// The first `len` bytes of data in the array at `origin`, unless the map is nested too deeply.
    ///
    /// # Safety
    /// They stay writable, and no reference to them is used, for as long as this, or a clone of
    /// it, is used.
    #[inline(always)]
    pub unsafe fn new(map: &TypeMap, origin: *mut u8, len: usize) -> Option<Self> {
        Cursor::new(map, origin, len).map(Self)
    }

    /// The bytes that have yet to be filled.
    #[inline]
    pub fn left(&self) -> usize {
        self.0.left
    }

    /// Drops all but the next `len` bytes.
    pub(crate) fn truncate(&mut self, len: usize) {
        self.0.left = self.0.left.min(len);
    }

    /// Fills the next bytes with as much as fits of `packed`, which is the engine's or a rail's.
    #[inline]
    pub(crate) fn unpack_next(&mut self, packed: Source<'_>) {
        // SAFETY: the promises of `new` and of the source. This direction only reads the source.
        unsafe { self.0.advance::<Unpack>(packed.as_ptr().cast_mut(), packed.len()) };
    }
}
