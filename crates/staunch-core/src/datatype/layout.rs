//! Where the bytes lie, as a tree of strided blocks, and the loops that move them.

mod runs;

use std::ptr;
use std::sync::Arc;

use crate::memory::{Sink, Source};

/// Offsets wrap, as addresses do. The type map has checked that every byte's own fits.
#[derive(Clone, Debug, Default)]
pub(super) struct Layout {
    offset: isize,
    size: usize,
    shape: Shape,
}

/// No part of a shape is empty.
#[derive(Clone, Debug, Default)]
enum Shape {
    #[default]
    Block,
    /// As many copies of `item` as make up the size.
    Strided {
        stride: isize,
        item: Arc<Layout>,
    },
    List(Arc<List>),
}

#[derive(Debug)]
struct List {
    parts: Vec<Layout>,
    /// The size of all the parts before each, so that a move can start anywhere without a walk.
    starts: Vec<usize>,
}

impl Layout {
    pub fn block(size: usize) -> Self {
        Self { offset: 0, size, shape: Shape::Block }
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    #[inline]
    pub fn is_block(&self) -> bool {
        matches!(self.shape, Shape::Block)
    }

    pub fn shifted(self, by: isize) -> Self {
        Self { offset: self.offset.wrapping_add(by), ..self }
    }

    pub fn repeated(&self, count: usize, stride: isize) -> Self {
        let size = count * self.size;
        let continues = match &self.shape {
            Shape::Block => stride == self.size as isize,
            Shape::Strided { stride: inner, item } => {
                inner.checked_mul((self.size / item.size) as isize) == Some(stride)
            }
            Shape::List(_) => false,
        };
        if size == 0 {
            Self::default()
        } else if count == 1 || continues {
            Self { size, ..self.clone() }
        } else {
            Self { offset: 0, size, shape: Shape::Strided { stride, item: Arc::new(self.clone()) } }
        }
    }

    pub fn append_to(self, list: &mut Vec<Self>) {
        match list.last_mut() {
            _ if self.size == 0 => {}
            Some(last) if last.stride_to(&self) == Some(last.size as isize) => {
                last.size += self.size
            }
            _ => list.push(self),
        }
    }

    pub fn joined(mut list: Vec<Self>) -> Self {
        let [first, second, ..] = &list[..] else { return list.pop().unwrap_or_default() };
        let is_regular = |&stride: &isize| {
            list.windows(2)
                .all(|w| w[1].size == first.size && w[0].stride_to(&w[1]) == Some(stride))
        };
        if let Some(stride) = first.stride_to(second).filter(is_regular) {
            return first.repeated(list.len(), stride);
        }
        let (mut starts, mut size) = (Vec::with_capacity(list.len()), 0);
        for part in &list {
            starts.push(size);
            size += part.size;
        }
        Self { offset: 0, size, shape: Shape::List(List { parts: list, starts }.into()) }
    }

    /// The distance between two plain blocks.
    fn stride_to(&self, next: &Self) -> Option<isize> {
        (self.is_block() && next.is_block()).then(|| next.offset.wrapping_sub(self.offset))
    }

    /// Moves `len` bytes of an array of these, after the first `skip`.
    ///
    /// # Safety
    /// Those bytes of the array at `origin`, and `len` at `packed`, are valid for the direction and
    /// do not overlap.
    pub unsafe fn move_array<D: Direction>(
        &self,
        mut origin: *mut u8,
        stride: isize,
        skip: usize,
        mut packed: *mut u8,
        mut len: usize,
    ) {
        if len == 0 || self.size == 0 {
            return;
        }
        let ahead = |origin: *mut u8, by| origin.wrapping_offset(stride.wrapping_mul(by as isize));
        // SAFETY: each call covers its own share of the `len` bytes.
        unsafe {
            if skip > 0 {
                origin = ahead(origin, skip / self.size);
                if let within @ 1.. = skip % self.size {
                    let rest = len.min(self.size - within);
                    self.move_part::<D>(origin, within, packed, rest);
                    (origin, packed, len) = (ahead(origin, 1), packed.add(rest), len - rest);
                }
            }
            let whole = len / self.size;
            if self.is_block() {
                blocks::<D>(origin.wrapping_offset(self.offset), stride, packed, self.size, whole);
            } else {
                for index in 0..whole {
                    let packed = packed.add(index * self.size);
                    self.move_part::<D>(ahead(origin, index), 0, packed, self.size);
                }
            }
            let done = whole * self.size;
            if done < len {
                self.move_part::<D>(ahead(origin, whole), 0, packed.add(done), len - done);
            }
        }
    }

    /// # Safety
    /// As for [`Self::move_array`]. `len` is not zero, and `skip + len` is at most the size.
    #[inline]
    unsafe fn move_part<D: Direction>(
        &self,
        origin: *mut u8,
        mut skip: usize,
        mut packed: *mut u8,
        len: usize,
    ) {
        let origin = origin.wrapping_offset(self.offset);
        // SAFETY: each call covers its own share of the `len` bytes.
        unsafe {
            match &self.shape {
                Shape::Block => block::<D>(origin.wrapping_add(skip), packed, len),
                Shape::Strided { stride, item } => {
                    item.move_array::<D>(origin, *stride, skip, packed, len)
                }
                Shape::List(list) => {
                    let mut first = 0;
                    if skip > 0 {
                        first = list.starts.partition_point(|&start| start <= skip) - 1;
                        skip -= list.starts[first];
                    }
                    let mut left = len;
                    for part in &list.parts[first..] {
                        let len = left.min(part.size - skip);
                        if part.is_block() {
                            let spread = origin.wrapping_offset(part.offset).wrapping_add(skip);
                            block::<D>(spread, packed, len);
                        } else {
                            part.move_part::<D>(origin, skip, packed, len);
                        }
                        (skip, packed, left) = (0, packed.add(len), left - len);
                        if left == 0 {
                            break;
                        }
                    }
                }
            }
        }
    }

    /// The nodes in the tree.
    #[cfg(test)]
    pub fn nodes(&self) -> usize {
        1 + match &self.shape {
            Shape::Block => 0,
            Shape::Strided { item, .. } => item.nodes(),
            Shape::List(list) => list.parts.iter().map(Self::nodes).sum(),
        }
    }
}

pub(super) trait Direction {
    /// The two addresses, as where to copy from and where to.
    fn order(spread: *mut u8, packed: *mut u8) -> (*mut u8, *mut u8);
}

pub(super) struct Pack;
pub(super) struct Unpack;

impl Direction for Pack {
    #[inline(always)]
    fn order(spread: *mut u8, packed: *mut u8) -> (*mut u8, *mut u8) {
        (spread, packed)
    }
}

impl Direction for Unpack {
    #[inline(always)]
    fn order(spread: *mut u8, packed: *mut u8) -> (*mut u8, *mut u8) {
        (packed, spread)
    }
}

/// # Safety
/// `len` bytes at each address are valid for the direction.
#[inline(always)]
unsafe fn block<D: Direction>(spread: *mut u8, packed: *mut u8, len: usize) {
    let (from, to) = D::order(spread, packed);
    // SAFETY: the caller's promise.
    unsafe { Sink::from_raw(to, len).fill_from(Source::from_raw(from, len)) }
}

/// Moves `count` blocks. Each common size has its own loop, in which a copy is a load and a store.
///
/// # Safety
/// The blocks, and `count * size` bytes at `packed`, are valid for the direction and do not overlap.
unsafe fn blocks<D: Direction>(
    mut spread: *mut u8,
    stride: isize,
    mut packed: *mut u8,
    size: usize,
    count: usize,
) {
    macro_rules! by_size {
        ($($size:literal)*) => {
            match size {
                // SAFETY: the blocks are one run.
                _ if stride == size as isize => unsafe { block::<D>(spread, packed, count * size) },
                $($size => by_size!(@each {
                    let (from, to) = D::order(spread, packed);
                    // SAFETY: the caller's promise.
                    unsafe { ptr::copy_nonoverlapping(from, to, $size) }
                }),)*
                // SAFETY: the caller's promise.
                _ => by_size!(@each { unsafe { block::<D>(spread, packed, size) } }),
            }
        };
        (@each $copy:block) => {
            for _ in 0..count {
                $copy
                (spread, packed) = (spread.wrapping_offset(stride), packed.wrapping_add(size));
            }
        };
    }
    by_size!(1 2 4 8 12 16 24 32 40 48 64);
}
