//! Owned libibverbs objects. Each keeps alive what it was made from.

mod completions;
mod device;
mod memory;
mod queue_pair;
mod shared_queue;

use std::ffi::c_int;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::ptr::NonNull;

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};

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

fn set_nonblocking(descriptor: BorrowedFd<'_>) -> Result<(), VerbsError> {
    rustix::io::ioctl_fionbio(descriptor, true)
        .map_err(|errno| VerbsError::Call { call: "ioctl(FIONBIO)", source: errno.into() })
}

/// If `descriptor` has ended, which would wake every sleeper at once for ever, puts one in its place
/// that is never readable.
///
/// # Safety
/// Its owner does nothing but wait for it, read it and close it.
unsafe fn mute_if_ended(descriptor: BorrowedFd<'_>) {
    let mut watched = [PollFd::from_borrowed_fd(descriptor, PollFlags::empty())];
    if poll(&mut watched, Some(&Timespec::default())) == Ok(1)
        && let Ok(mute) = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)
    {
        // SAFETY: the number stays open, and the caller vouches for its uses.
        unsafe { libc::dup3(mute.as_raw_fd(), descriptor.as_raw_fd(), libc::O_CLOEXEC) };
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::net::Shutdown;
    use std::os::fd::AsFd;
    use std::os::unix::net::UnixStream;

    use super::*;

    #[test]
    fn only_a_descriptor_that_has_ended_is_muted() {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        let still_wakes = || {
            // SAFETY: the test only waits for it and closes it.
            unsafe { mute_if_ended(ours.as_fd()) };
            poll(&mut [PollFd::new(&ours, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
        };
        theirs.write_all(b"news").unwrap();
        assert!(still_wakes());
        theirs.shutdown(Shutdown::Both).unwrap();
        assert!(!still_wakes());
    }
}
