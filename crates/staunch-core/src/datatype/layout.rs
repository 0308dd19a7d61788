//! Where the bytes lie, as a tree of strided blocks, and the walk that moves them.

mod blocks;
mod runs;

use std::sync::Arc;

use self::blocks::{Blocks, move_block};
pub(super) use self::blocks::{Direction, Pack, Unpack};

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
    /// As many blocks as make up the size. Its clones, one for each message, count no reference.
    Spaced(Blocks),
    /// As many copies of `item`, which is no block, as make up the size.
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

    /// The length of one of its runs, which stands for the rest.
    #[inline]
    pub fn some_run(&self) -> usize {
        match &self.shape {
            Shape::Block => self.size,
            Shape::Spaced(blocks) => blocks.size,
            Shape::Strided { item, .. } => item.some_run(),
            Shape::List(list) => list.parts[list.parts.len() / 2].some_run(),
        }
    }

    pub fn shifted(self, by: isize) -> Self {
        Self { offset: self.offset.wrapping_add(by), ..self }
    }

    pub fn repeated(&self, count: usize, stride: isize) -> Self {
        let size = count * self.size;
        let span = |stride: isize, item| stride.checked_mul((self.size / item) as isize);
        let continues = match &self.shape {
            Shape::Block => stride == self.size as isize,
            Shape::Spaced(blocks) => span(blocks.stride, blocks.size) == Some(stride),
            Shape::Strided { stride: inner, item } => span(*inner, item.size) == Some(stride),
            Shape::List(_) => false,
        };
        if size == 0 {
            Self::default()
        } else if count == 1 || continues {
            Self { size, ..self.clone() }
        } else if self.is_block() {
            Self { size, shape: Shape::Spaced(Blocks { size: self.size, stride }), ..*self }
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
    #[inline]
    pub unsafe fn move_array<D: Direction>(
        &self,
        mut origin: *mut u8,
        stride: isize,
        mut skip: usize,
        mut packed: *mut u8,
        mut len: usize,
    ) {
        if len == 0 || self.size == 0 {
            return;
        }
        // SAFETY: each call covers its own share of the `len` bytes.
        unsafe {
            if self.is_block() {
                let (blocks, first) = (Blocks { size: self.size, stride }, self.offset);
                let first = origin.wrapping_offset(first);
                return blocks.move_bytes::<D>(first, skip, packed, len, skip + len);
            }
            if skip >= self.size {
                origin = origin.wrapping_offset(stride.wrapping_mul((skip / self.size) as isize));
                skip %= self.size;
            }
            while len > 0 {
                let part = len.min(self.size - skip);
                self.move_part::<D>(origin, skip, packed, part);
                (origin, packed) = (origin.wrapping_offset(stride), packed.add(part));
                (skip, len) = (0, len - part);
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
                Shape::Block => move_block::<D>(origin.wrapping_add(skip), packed, len),
                Shape::Spaced(it) => it.move_bytes::<D>(origin, skip, packed, len, self.size),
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
                            move_block::<D>(spread, packed, len);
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
            Shape::Spaced(_) => 1,
            Shape::Strided { item, .. } => item.nodes(),
            Shape::List(list) => list.parts.iter().map(Self::nodes).sum(),
        }
    }
}
