//! What a status keeps in its five hidden words.
//!
//! | Message | Words 0 to 3 | Word 4, above the cancelled bit |
//! |---|---|---|
//! | Plain | the count of bytes in 0 and 1 | 0 |
//! | With a piggyback | the piggyback | its length in 5 bits, then the count in 26 |
//! | The same, of 64 MiB or more | the count, then the piggyback's place in [`SPILLED`] | [`IS_SPILLED`] |
//!
//! So a status can be copied and kept for any time.

use staunch_core::Piggyback;

use crate::abi::*;
use crate::locked::Locked;

const MARKS: usize = 4;
const CANCELLED: u32 = 1;
const LENGTH_SHIFT: u32 = 1;
const COUNT_SHIFT: u32 = 6;
/// In place of a length.
const IS_SPILLED: u32 = 31;

/// Nothing says when a status is done with, so these stay: 17 bytes for each 64 MiB received, at most.
static SPILLED: Locked<Vec<Piggyback>> = Locked::new(Vec::new());

/// How far back a piggyback is looked for, so that probing again and again spills nothing new.
const RECENT_SPILLS: usize = 1024;

/// Fills in all but `MPI_ERROR`, which only the calls that complete several requests may change.
///
/// # Safety
/// `status` is `MPI_STATUS_IGNORE`, or writable.
#[inline(always)]
pub unsafe fn set(
    status: *mut MPI_Status,
    source: c_int,
    tag: c_int,
    bytes: usize,
    cancelled: bool,
) {
    if !status.is_null() {
        // SAFETY: the caller's promise.
        unsafe {
            (*status).MPI_SOURCE = source;
            (*status).MPI_TAG = tag;
            set_plain(status, bytes, cancelled);
        }
    }
}

/// Makes it the standard's empty status, whose `MPI_ERROR` is `MPI_SUCCESS`.
///
/// # Safety
/// As for [`set`].
#[inline]
pub unsafe fn set_empty(status: *mut MPI_Status) {
    if !status.is_null() {
        // SAFETY: the caller's promise.
        unsafe {
            set(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0, false);
            (*status).MPI_ERROR = MPI_SUCCESS;
        }
    }
}

#[inline(always)]
unsafe fn set_plain(status: *mut MPI_Status, bytes: usize, cancelled: bool) {
    // SAFETY: the caller's promise.
    unsafe {
        (&raw mut (*status).MPI_internal).cast::<u64>().write_unaligned(bytes as u64);
        (*status).MPI_internal[MARKS] = cancelled.into();
    }
}

/// The status then describes another message, which has no piggyback.
///
/// # Safety
/// `status` is writable.
pub unsafe fn set_bytes(status: *mut MPI_Status, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe { set_plain(status, bytes, is_cancelled(status)) }
}

/// # Safety
/// `status` is writable.
pub unsafe fn set_cancelled(status: *mut MPI_Status, cancelled: bool) {
    // SAFETY: the caller's promise.
    unsafe {
        (*status).MPI_internal[MARKS] = (marks(status) & !CANCELLED | cancelled as u32) as c_int;
    }
}

/// Adds a piggyback to the status of a message.
///
/// # Safety
/// `status` is `MPI_STATUS_IGNORE`, or has just been [`set`].
#[inline(always)]
pub unsafe fn attach(status: *mut MPI_Status, piggyback: Piggyback) {
    if !piggyback.as_bytes().is_empty() && !status.is_null() {
        // SAFETY: the caller's promise.
        unsafe { load(status, piggyback) }
    }
}

#[cold]
unsafe fn load(status: *mut MPI_Status, piggyback: Piggyback) {
    let data = piggyback.as_bytes();
    // SAFETY: the caller's promise, and a piggyback fits in the first four words.
    unsafe {
        let (count, words) = (bytes(status), &raw mut (*status).MPI_internal);
        let marks = if count >> (u32::BITS - COUNT_SHIFT) == 0 {
            words.cast::<u8>().copy_from_nonoverlapping(data.as_ptr(), data.len());
            (count as u32) << COUNT_SHIFT | (data.len() as u32) << LENGTH_SHIFT
        } else {
            words.cast::<u64>().add(1).write_unaligned(spill(piggyback) as u64);
            IS_SPILLED << LENGTH_SHIFT
        };
        (*words)[MARKS] = marks as c_int;
    }
}

fn spill(piggyback: Piggyback) -> usize {
    let mut spilled = SPILLED.lock();
    let known = (0..spilled.len()).rev().take(RECENT_SPILLS).find(|&it| spilled[it] == piggyback);
    known.unwrap_or_else(|| {
        spilled.push(piggyback);
        spilled.len() - 1
    })
}

unsafe fn marks(status: *const MPI_Status) -> u32 {
    // SAFETY: the caller's promise.
    unsafe { (*status).MPI_internal[MARKS] as u32 }
}

fn length(marks: u32) -> u32 {
    (marks % (1 << COUNT_SHIFT)) >> LENGTH_SHIFT
}

/// # Safety
/// `status` is readable.
pub unsafe fn bytes(status: *const MPI_Status) -> usize {
    // SAFETY: the caller's promise.
    unsafe {
        match length(marks(status)) {
            0 | IS_SPILLED => {
                (&raw const (*status).MPI_internal).cast::<u64>().read_unaligned() as usize
            }
            _ => (marks(status) >> COUNT_SHIFT) as usize,
        }
    }
}

/// # Safety
/// `status` is readable.
pub unsafe fn is_cancelled(status: *const MPI_Status) -> bool {
    // SAFETY: the caller's promise.
    unsafe { marks(status) & CANCELLED != 0 }
}

/// # Safety
/// `status` is readable.
pub unsafe fn piggyback(status: *const MPI_Status) -> Piggyback {
    // SAFETY: the caller's promise, and only the words that the marks name are read.
    let found = unsafe {
        let words = &raw const (*status).MPI_internal;
        match length(marks(status)) {
            IS_SPILLED => {
                SPILLED.lock().get(words.cast::<u64>().add(1).read_unaligned() as usize).copied()
            }
            len if len as usize > Piggyback::CAPACITY => None,
            len => Piggyback::new(std::slice::from_raw_parts(words.cast(), len as usize)),
        }
    };
    found.unwrap_or_default()
}
