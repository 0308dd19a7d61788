//! The bytes of a window that a one-sided operation touches.

use std::ops::{ControlFlow, Range};

use super::layout::{Direction, Layout, Pack, Unpack};
use super::scattered::MAX_DEPTH;
use super::{Result, TypeMap, total};
use crate::memory::{Sink, Source};

/// Runs of bytes at offsets from an origin, which are used up from the first.
#[derive(Clone, Debug)]
pub struct Footprint {
    layout: Layout,
    stride: isize,
    origin: isize,
    /// From the lowest byte to the end of the highest, without the origin.
    reach: Range<isize>,
    done: usize,
    left: usize,
}

impl Footprint {
    /// One run, at the origin.
    #[inline]
    pub fn bytes(len: usize) -> Self {
        let end = isize::try_from(len).unwrap_or(isize::MAX);
        let (layout, left) = (Layout::block(end as usize), end as usize);
        Self { layout, stride: end, origin: 0, reach: 0..end, done: 0, left }
    }

    /// An array of `count`.
    pub fn of(map: &TypeMap, count: usize) -> Result<Self> {
        let (left, reach) = (total(count, map.size())?, map.reach(count)?);
        let (layout, stride) = if map.is_contiguous(count) {
            (Layout::block(left).shifted(reach.start), left as isize)
        } else if map.depth > MAX_DEPTH {
            (map.layout.flattened(), map.extent())
        } else {
            (map.layout.clone(), map.extent())
        };
        Ok(Self { layout, stride, origin: 0, reach, done: 0, left })
    }

    /// The bytes that have yet to be used.
    #[inline]
    pub fn left(&self) -> usize {
        self.left
    }

    /// Moves the origin to `origin`, keeps the first `len` bytes, and says whether even those that
    /// it drops lay within `0..end`.
    #[inline]
    pub(crate) fn place(&mut self, origin: u64, len: usize, end: usize) -> bool {
        (self.origin, self.left) = (origin as isize, self.left.min(len));
        let at = |offset: isize| i128::from(origin) + offset as i128;
        at(self.reach.start) >= 0 && at(self.reach.end) <= end as i128
    }

    /// The offset of the next byte, if the rest follow it.
    #[inline]
    pub(crate) fn as_run(&self) -> Option<usize> {
        let is_run = self.layout.is_block() && self.stride == self.layout.size() as isize;
        is_run.then(|| self.origin.wrapping_add(self.reach.start) as usize + self.done)
    }

    /// Drops the next `len` bytes.
    #[inline]
    pub(crate) fn skip(&mut self, len: usize) {
        (self.done, self.left) = (self.done + len, self.left - len);
    }

    /// Offers `take` each next run, by offset and length, until it takes less than all of one.
    pub(crate) fn take_runs(&mut self, mut take: impl FnMut(usize, usize) -> usize) {
        let (array, mut total) = ((self.origin, self.stride), 0);
        _ = self.layout.visit_array(array, self.done, self.left, &mut |offset, len| {
            let taken = take(offset as usize, len);
            total += taken;
            if taken < len { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        self.skip(total);
    }

    /// Spreads `packed`, which lies elsewhere, over the next bytes.
    pub(crate) fn unpack_next(&mut self, window: Sink<'_>, packed: Source<'_>) {
        self.advance::<Unpack>(window, packed);
    }

    /// Fills `packed`, which lies elsewhere, from the next bytes.
    pub(crate) fn pack_next(&mut self, window: Sink<'_>, packed: Sink<'_>) {
        self.advance::<Pack>(window, packed.as_source());
    }

    fn advance<D: Direction>(&mut self, window: Sink<'_>, packed: Source<'_>) {
        let len = packed.len().min(self.left);
        assert!(self.place(self.origin as u64, self.left, window.len()), "it was placed there");
        let (origin, packed) = (window.as_ptr().wrapping_offset(self.origin), packed.as_ptr());
        // SAFETY: every byte lies within the window, and only a sink is given to be written.
        unsafe {
            self.layout.move_array::<D>(origin, self.stride, self.done, packed.cast_mut(), len)
        };
        self.skip(len);
    }
}

impl TypeMap {
    /// The same map, with its bytes listed rather than nested.
    pub fn flattened(&self) -> Self {
        Self { layout: self.layout.flattened(), depth: self.depth.min(MAX_DEPTH), ..self.clone() }
    }
}
