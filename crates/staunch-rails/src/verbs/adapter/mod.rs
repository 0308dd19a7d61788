//! Owned libibverbs objects. Each keeps alive what it was made from.

mod completions;
mod device;
mod memory;
mod queue_pair;
mod shared_queue;

use std::ffi::c_int;
use std::io;
use std::ptr::NonNull;

pub use completions::{CompletionQueue, status_name};
pub use device::{Device, Notice, survey};
pub use memory::{Buffer, Pool, Region};
pub use queue_pair::{AddressHandle, QueuePair, QueuePairEnd};
pub use shared_queue::SharedQueue;

use super::VerbsError;

/// A pointer to an object of libibverbs.
struct Handle<T>(NonNull<T>);

// SAFETY: every call of libibverbs is thread-safe.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as for `Send`.
unsafe impl<T> Sync for Handle<T> {}

impl<T> Handle<T> {
    /// Takes the result of a call that gives null and sets `errno` when it fails.
    fn new(call: &'static str, object: *mut T) -> Result<Self, VerbsError> {
        let failure = || VerbsError::Call { call, source: io::Error::last_os_error() };
        NonNull::new(object).map(Self).ok_or_else(failure)
    }

    #[inline]
    fn get(&self) -> *mut T {
        self.0.as_ptr()
    }
}

/// Takes the result of a call that returns an `errno`, or in some providers sets it and returns -1.
#[inline]
fn check(call: &'static str, result: c_int) -> Result<(), VerbsError> {
    match result {
        0 => Ok(()),
        -1 => Err(VerbsError::Call { call, source: io::Error::last_os_error() }),
        errno => Err(VerbsError::Call { call, source: io::Error::from_raw_os_error(errno.abs()) }),
    }
}

fn set_nonblocking(descriptor: std::os::fd::BorrowedFd<'_>) -> Result<(), VerbsError> {
    rustix::io::ioctl_fionbio(descriptor, true)
        .map_err(|errno| VerbsError::Call { call: "ioctl(FIONBIO)", source: errno.into() })
}
