//! The atomics and futex calls under the sleep handshake, which the loom test replaces.

pub(super) use std::sync::atomic::{AtomicU32, fence};
use std::time::Duration;

use rustix::io::Errno;
use rustix::thread::futex::{self, Flags, Timespec};

/// Sleeps while `word` holds `value`, and says whether the whole timeout passed.
pub(super) fn wait(word: &AtomicU32, value: u32, timeout: Option<Duration>) -> bool {
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    futex::wait(word, Flags::empty(), value, timeout.as_ref()) == Err(Errno::TIMEDOUT)
}

/// Wakes the threads of any process that sleep on `word`, and says whether there were any.
pub(super) fn wake_all(word: &AtomicU32) -> bool {
    futex::wake(word, Flags::empty(), i32::MAX as u32).is_ok_and(|woken| woken > 0)
}
