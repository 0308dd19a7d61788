//! The one loop behind every kernel, compiled for each instruction set.

use std::mem::MaybeUninit;

use super::operations::{Complex, Located, Operation};
use crate::memory::{Sink, Source};

/// The bytes that the loop takes at a time: two AVX2 registers.
const STRIDE: usize = 64;

/// A type that can be read from, and written over, plain bytes.
///
/// # Safety
/// Any bytes are a valid value, and every byte of a value belongs to a field.
pub(super) unsafe trait Element: Copy {}

macro_rules! numbers {
    ($($number:ty)*) => {$(
        // SAFETY: a primitive number has no invalid value and no padding.
        unsafe impl Element for $number {}
    )*};
}
numbers!(i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64);

// SAFETY: two elements of one type, with nothing between them.
unsafe impl<T: Element> Element for Complex<T> {}
// SAFETY: it is packed, and its fields are elements.
unsafe impl<V: Element, I: Element> Element for Located<V, I> {}

/// Instructions that this processor is known to have.
#[derive(Clone, Copy, Debug)]
pub(super) struct Instructions {
    #[cfg(target_arch = "x86_64")]
    avx2: bool,
}

impl Instructions {
    #[cfg(test)]
    pub const BASELINE: Self = Self {
        #[cfg(target_arch = "x86_64")]
        avx2: false,
    };

    #[inline]
    pub fn best() -> Self {
        Self {
            #[cfg(target_arch = "x86_64")]
            avx2: is_x86_feature_detected!("avx2"),
        }
    }
}

/// A loop that this processor can run.
#[derive(Clone, Copy, Debug)]
pub(super) struct Loop(pub super::Function);

impl Loop {
    pub fn new<T: Element, O: Operation<T>>(instructions: Instructions) -> Self {
        match instructions {
            #[cfg(target_arch = "x86_64")]
            Instructions { avx2: true } => Self(combine_avx2::<T, O>),
            _ => Self(combine::<T, O>),
        }
    }

    #[inline]
    pub fn apply(self, left: Source<'_>, right: Source<'_>, into: Sink<'_>) {
        let len = into.len().min(left.len()).min(right.len());
        // SAFETY: each view covers `len`, and `new` chose instructions that the processor has.
        unsafe { self.0(left.as_ptr(), right.as_ptr(), into.as_ptr(), len) }
    }
}

/// # Safety
/// As for [`combine`], and the processor has AVX2.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe extern "C" fn combine_avx2<T: Element, O: Operation<T>>(
    left: *const u8,
    right: *const u8,
    into: *mut u8,
    len: usize,
) {
    // SAFETY: the caller's promise.
    unsafe { combine::<T, O>(left, right, into, len) }
}

/// Reads a whole stride before it writes any of it. An element-by-element loop would vectorise
/// only behind a test for overlap, which fails when `into` is an operand.
///
/// # Safety
/// `len` bytes are readable at `left` and `right`, and writable at `into`.
#[inline(always)]
unsafe extern "C" fn combine<T: Element, O: Operation<T>>(
    left: *const u8,
    right: *const u8,
    into: *mut u8,
    len: usize,
) {
    let (left, right, into) = (left.cast::<T>(), right.cast::<T>(), into.cast::<T>());
    let (count, lanes) = (len / size_of::<T>(), STRIDE / size_of::<T>());
    let mut done = 0;
    // SAFETY: every index is below `count`, every access is unaligned, any bytes are a `T`, and
    // the lanes that are copied out of `stride` were all written first.
    unsafe {
        while count - done >= lanes {
            let mut stride = MaybeUninit::<[u8; STRIDE]>::uninit();
            let results = stride.as_mut_ptr().cast::<T>();
            let mut lane = 0;
            while lane < lanes {
                let (left, right) = (left.add(done + lane), right.add(done + lane));
                let result = O::apply(left.read_unaligned(), right.read_unaligned());
                results.add(lane).write_unaligned(result);
                lane += 1;
            }
            let bytes = lanes * size_of::<T>();
            into.add(done).cast::<u8>().copy_from_nonoverlapping(results.cast(), bytes);
            done += lanes;
        }
        while done < count {
            let (left, right) = (left.add(done), right.add(done));
            into.add(done).write_unaligned(O::apply(left.read_unaligned(), right.read_unaligned()));
            done += 1;
        }
    }
}
