//! What a status keeps in its hidden fields: a count of bytes in the first two, then whether the
//! operation was cancelled.

use crate::abi::*;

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
            set_bytes(status, bytes);
            set_cancelled(status, cancelled);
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

/// # Safety
/// `status` is writable.
#[inline(always)]
pub unsafe fn set_bytes(status: *mut MPI_Status, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe { (&raw mut (*status).MPI_internal).cast::<u64>().write_unaligned(bytes as u64) }
}

/// # Safety
/// `status` is writable.
#[inline(always)]
pub unsafe fn set_cancelled(status: *mut MPI_Status, cancelled: bool) {
    // SAFETY: the caller's promise.
    unsafe { (*status).MPI_internal[2] = cancelled.into() }
}

/// # Safety
/// `status` is readable.
pub unsafe fn bytes(status: *const MPI_Status) -> usize {
    // SAFETY: the caller's promise.
    unsafe { (&raw const (*status).MPI_internal).cast::<u64>().read_unaligned() as usize }
}

/// # Safety
/// `status` is readable.
pub unsafe fn is_cancelled(status: *const MPI_Status) -> bool {
    // SAFETY: the caller's promise.
    unsafe { (*status).MPI_internal[2] != 0 }
}
