//! The loops that move evenly spaced blocks to and from packed bytes.

use std::ptr;

use crate::memory::{Sink, Source, prefetch};

const LINE: usize = 64;
/// An array of this much data is unlikely to be in the nearest caches. For one that is,
/// prefetches cost a tenth more time.
const COLD_BYTES: usize = 256 << 10;
/// How many lines are asked for before they are needed, and how many at a time.
const LINES_AHEAD: usize = 128;
const LINES_AT_ONCE: usize = 8;
/// Within a longer block, the processor's own guesses are good.
const LONGEST_COLD: usize = 2 << 10;

pub trait Direction {
    /// The two addresses, as where to copy from and where to.
    fn order(spread: *mut u8, packed: *mut u8) -> (*mut u8, *mut u8);
}

pub struct Pack;
pub struct Unpack;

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
pub unsafe fn move_block<D: Direction>(spread: *mut u8, packed: *mut u8, len: usize) {
    let (from, to) = D::order(spread, packed);
    // SAFETY: the caller's promise.
    unsafe { Sink::from_raw(to, len).fill_from(Source::from_raw(from, len)) }
}

/// Blocks of `size` bytes, which is not zero, each `stride` after the one before.
#[derive(Clone, Copy, Debug)]
pub struct Blocks {
    pub size: usize,
    pub stride: isize,
}

impl Blocks {
    /// Moves `len` bytes after the first `skip`, of at least `known` that the blocks hold.
    ///
    /// # Safety
    /// Those bytes of the blocks at `first`, and `len` at `packed`, are valid for the direction and
    /// do not overlap.
    pub unsafe fn move_bytes<D: Direction>(
        self,
        mut first: *mut u8,
        skip: usize,
        mut packed: *mut u8,
        mut len: usize,
        known: usize,
    ) {
        // SAFETY: each call covers its own share of the `len` bytes.
        unsafe {
            if self.stride == self.size as isize {
                return move_block::<D>(first.wrapping_add(skip), packed, len);
            }
            if skip > 0 {
                first = self.after(first, skip / self.size);
                if let within @ 1.. = skip % self.size {
                    let rest = len.min(self.size - within);
                    move_block::<D>(first.wrapping_add(within), packed, rest);
                    (first, packed, len) = (self.after(first, 1), packed.add(rest), len - rest);
                }
            }
            let (whole, rest) = (len / self.size, len % self.size);
            if known >= COLD_BYTES && self.stride.unsigned_abs() > LINE && self.size <= LONGEST_COLD
            {
                self.move_cold::<D>(first, packed, whole);
            } else {
                self.move_whole::<D>(first, packed, whole);
            }
            if rest > 0 {
                move_block::<D>(self.after(first, whole), packed.add(len - rest), rest);
            }
        }
    }

    #[inline(always)]
    fn after(self, block: *mut u8, count: usize) -> *mut u8 {
        block.wrapping_offset(self.stride.wrapping_mul(count as isize))
    }

    /// As [`Self::move_whole`], but asks for lines early: gaps defeat the processor's own guesses.
    ///
    /// # Safety
    /// As for [`Self::move_whole`].
    #[inline(never)]
    unsafe fn move_cold<D: Direction>(self, first: *mut u8, packed: *mut u8, count: usize) {
        let lines_in_block = self.size.div_ceil(LINE);
        let [ahead, at_once] = [LINES_AHEAD, LINES_AT_ONCE].map(|it| it.div_ceil(lines_in_block));
        for done in (0..count).step_by(at_once) {
            for block in done + ahead..done + ahead + at_once {
                let block = self.after(first, block);
                (0..lines_in_block)
                    .for_each(|line| prefetch::to_read(block.wrapping_add(line * LINE)));
            }
            // SAFETY: these are some of the blocks, and their share of the packed bytes.
            unsafe {
                let (spread, packed) = (self.after(first, done), packed.add(done * self.size));
                self.move_whole::<D>(spread, packed, at_once.min(count - done));
            }
        }
    }

    /// Each common size has its own loop, in which a copy is a few loads and stores.
    ///
    /// # Safety
    /// `count` blocks, and as many bytes at `packed`, are valid for the direction and do not overlap.
    #[inline(always)]
    unsafe fn move_whole<D: Direction>(
        self,
        mut spread: *mut u8,
        mut packed: *mut u8,
        count: usize,
    ) {
        let Self { size, stride } = self;
        macro_rules! by_size {
            ($($size:literal)*) => {
                match size {
                    $($size => by_size!(@each {
                        let (from, to) = D::order(spread, packed);
                        // SAFETY: the caller's promise.
                        unsafe { ptr::copy_nonoverlapping(from, to, $size) }
                    }),)*
                    // SAFETY: the caller's promise.
                    _ => by_size!(@each { unsafe { move_block::<D>(spread, packed, size) } }),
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
}
