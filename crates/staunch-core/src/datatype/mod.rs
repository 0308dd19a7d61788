//! MPI's type maps: where a datatype's bytes lie, and how to gather them into a message.
//!
//! A map is two small trees. The layout knows only bytes, so neighbouring blocks merge whatever
//! they hold. The signature knows only the order of the primitives.

mod arrays;
mod external;
mod footprint;
mod layout;
mod scattered;
mod signature;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use self::arrays::{Distribution, Selection};
pub use self::footprint::Footprint;
use self::layout::{Layout, Pack, Unpack};
pub use self::scattered::{ScatteredSink, ScatteredSource};
use self::signature::Signature;
pub use self::signature::{Encoding, Primitive};
use crate::memory::{Sink, Source};

/// The trees are walked by recursion, so their depth must suit a thread's stack.
const MAX_DEPTH: usize = 2048;

/// Why a type map cannot be made or used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message explains its variant")]
pub enum TooLarge {
    #[error("the data's size or extent does not fit in an address")]
    Overflow,
    #[error("the datatype is nested more than {MAX_DEPTH} levels deep")]
    Depth,
}

type Result<T> = std::result::Result<T, TooLarge>;

/// Two displacements whose difference fits an `isize`. Only markers can be in reverse order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Bounds {
    lower: isize,
    upper: isize,
}

impl Bounds {
    fn new(lower: i128, upper: i128) -> Result<Self> {
        narrow(upper.checked_sub(lower).ok_or(TooLarge::Overflow)?)?;
        Ok(Self { lower: narrow(lower)?, upper: narrow(upper)? })
    }

    /// Around `count` copies, of which there is at least one.
    fn repeated(self, count: usize, stride: isize) -> Result<Self> {
        let last = narrow((count - 1) as i128 * stride as i128)? as i128;
        Self::new(self.lower as i128 + last.min(0), self.upper as i128 + last.max(0))
    }

    fn shifted(self, by: isize) -> Result<Self> {
        Self::new(self.lower as i128 + by as i128, self.upper as i128 + by as i128)
    }

    fn around(one: Option<Self>, other: Option<Self>) -> Result<Option<Self>> {
        let (Some(one), Some(other)) = (one, other) else { return Ok(one.or(other)) };
        Self::new(one.lower.min(other.lower) as i128, one.upper.max(other.upper) as i128).map(Some)
    }
}

fn narrow(value: i128) -> Result<isize> {
    isize::try_from(value).map_err(|_| TooLarge::Overflow)
}

/// The bytes in `count` things of `size` bytes.
#[inline]
pub fn total(count: usize, size: usize) -> Result<usize> {
    count.checked_mul(size).filter(|&it| it <= isize::MAX as usize).ok_or(TooLarge::Overflow)
}

/// `count` strides, in bytes.
#[inline]
pub fn scaled(count: i64, stride: isize) -> Result<isize> {
    narrow(count as i128 * stride as i128)
}

/// A sequence of primitives, each at a displacement from an origin. A clone shares its trees.
#[derive(Clone, Debug, Default)]
pub struct TypeMap {
    layout: Layout,
    signature: Signature,
    /// The first byte and the end of the last, unless there are none.
    data: Option<Bounds>,
    /// MPI's bounds, unless there is neither data nor a marker.
    bounds: Option<Bounds>,
    /// The bounds come from a resize, so they are not padded, and they override any that do not.
    is_marked: bool,
    alignment: usize,
    depth: usize,
}

impl TypeMap {
    /// One primitive, at the origin.
    pub fn primitive(primitive: Primitive, alignment: usize) -> Self {
        let bounds = Some(Bounds { lower: 0, upper: primitive.size() as isize });
        let (layout, signature) = (Layout::block(primitive.size()), primitive.into());
        Self { layout, signature, data: bounds, bounds, is_marked: false, alignment, depth: 0 }
    }

    /// `count` copies, each `stride` bytes after the one before.
    pub fn repeated(&self, count: usize, stride: isize) -> Result<Self> {
        if count == 0 {
            return Ok(Self::default());
        }
        total(count, self.size())?;
        let repeat = |bounds: Option<Bounds>| bounds.map(|it| it.repeated(count, stride));
        Self {
            data: repeat(self.data).transpose()?,
            bounds: repeat(self.bounds).transpose()?,
            layout: self.layout.repeated(count, stride),
            signature: self.signature.repeated(count),
            ..*self
        }
        .completed()
    }

    /// `count` copies, as in an array.
    pub fn contiguous(&self, count: usize) -> Result<Self> {
        self.repeated(count, self.extent())
    }

    /// The same, `by` bytes further from the origin.
    pub fn shifted(mut self, by: isize) -> Result<Self> {
        self.data = self.data.map(|it| it.shifted(by)).transpose()?;
        self.bounds = self.bounds.map(|it| it.shifted(by)).transpose()?;
        self.layout = self.layout.shifted(by);
        Ok(self)
    }

    /// Each part in turn, with one origin.
    pub fn joined(parts: impl IntoIterator<Item = Result<Self>>) -> Result<Self> {
        let (mut whole, mut size) = (Self::default(), 0);
        let (mut layouts, mut signatures) = (Vec::new(), Vec::new());
        for part in parts {
            let part = part?;
            size = total(size + part.size(), 1)?;
            whole.data = Bounds::around(whole.data, part.data)?;
            if part.is_marked == whole.is_marked {
                whole.bounds = Bounds::around(whole.bounds, part.bounds)?;
            } else if part.is_marked {
                (whole.bounds, whole.is_marked) = (part.bounds, true);
            }
            whole.alignment = whole.alignment.max(part.alignment);
            whole.depth = whole.depth.max(part.depth);
            part.layout.append_to(&mut layouts);
            part.signature.append_to(&mut signatures);
        }
        let (layout, signature) = (Layout::joined(layouts), Signature::joined(signatures));
        Self { layout, signature, ..whole }.completed()
    }

    /// The same data, with these bounds.
    pub fn resized(&self, lower: isize, extent: isize) -> Result<Self> {
        let bounds = Some(Bounds::new(lower as i128, lower as i128 + extent as i128)?);
        Self { bounds, is_marked: true, ..self.clone() }.completed()
    }

    /// Pads the extent as a C struct's size is padded. The parts keep their own padding, which the
    /// standard's formula would drop, because programs have come to rely on it.
    fn completed(mut self) -> Result<Self> {
        if let Some(Bounds { lower, upper }) = self.bounds.filter(|_| !self.is_marked) {
            let padded = upper.abs_diff(lower).next_multiple_of(self.alignment());
            self.bounds = Some(Bounds::new(lower as i128, lower as i128 + padded as i128)?);
        }
        self.depth += 1;
        if self.depth > MAX_DEPTH { Err(TooLarge::Depth) } else { Ok(self) }
    }

    /// The bytes of data.
    #[inline]
    pub fn size(&self) -> usize {
        self.layout.size()
    }

    /// MPI's lower bound.
    pub fn lower_bound(&self) -> isize {
        self.bounds.map_or(0, |it| it.lower)
    }

    /// The bytes from one element of an array to the next.
    #[inline]
    pub fn extent(&self) -> isize {
        self.bounds.map_or(0, |it| it.upper - it.lower)
    }

    /// The strictest alignment among the primitives.
    pub fn alignment(&self) -> usize {
        self.alignment.max(1)
    }

    /// From the lowest byte of data to the end of the highest.
    #[inline]
    pub fn true_bounds(&self) -> Range<isize> {
        self.data.map_or(0..0, |data| data.lower..data.upper)
    }

    /// As [`Self::true_bounds`], for an array of `count`.
    #[inline]
    pub fn reach(&self, count: usize) -> Result<Range<isize>> {
        if count == 1 {
            return Ok(self.true_bounds());
        }
        let data = self.data.filter(|_| count > 0);
        let data = data.map_or(Ok(Bounds::default()), |it| it.repeated(count, self.extent()))?;
        Ok(data.lower..data.upper)
    }

    /// Whether an array of `count` is one run of bytes in message order, and so needs no packing.
    #[inline]
    pub fn is_contiguous(&self, count: usize) -> bool {
        let is_seamless = count == 1 || self.extent() == self.size() as isize;
        count == 0 || self.size() == 0 || (self.layout.is_block() && is_seamless)
    }

    /// The primitives in the first `bytes` of a packed array, unless that ends inside one.
    pub fn primitives_in(&self, bytes: usize) -> Option<usize> {
        self.signature.primitives_in(bytes)
    }

    /// The bytes in the first `primitives` of a packed array, unless there cannot be so many.
    pub fn bytes_in(&self, primitives: usize) -> Option<usize> {
        self.signature.bytes_in(primitives)
    }

    /// Fills `packed` from the array at `origin`. It may end anywhere in an element.
    ///
    /// # Safety
    /// The array's first `packed.len()` bytes of data are readable, and lie outside `packed`.
    pub unsafe fn pack(&self, origin: *const u8, packed: Sink<'_>) {
        let (stride, bytes) = (self.extent(), packed.as_ptr());
        // SAFETY: the caller's promise. This direction only reads the array.
        unsafe { self.layout.move_array::<Pack>(origin.cast_mut(), stride, 0, bytes, packed.len()) }
    }

    /// Spreads `packed` over the array at `origin`. It may end anywhere in an element.
    ///
    /// # Safety
    /// The array's first `packed.len()` bytes of data are writable, and lie outside `packed`.
    pub unsafe fn unpack(&self, packed: Source<'_>, origin: *mut u8) {
        let (stride, bytes) = (self.extent(), packed.as_ptr().cast_mut());
        // SAFETY: the caller's promise. This direction only reads `packed`.
        unsafe { self.layout.move_array::<Unpack>(origin, stride, 0, bytes, packed.len()) }
    }
}
