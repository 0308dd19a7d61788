//! Linux's process and signal calls, behind safe types.

pub mod process;
pub mod signal;
pub mod tree;

use std::io;
use std::time::Duration;

use rustix::event::{PollFd, Timespec};

/// Waits until a descriptor is ready or the time is up, and counts the ready ones.
pub fn poll(fds: &mut [PollFd], timeout: Option<Duration>) -> io::Result<usize> {
    let timeout = timespec(timeout);
    Ok(rustix::io::retry_on_intr(|| rustix::event::poll(fds, timeout.as_ref()))?)
}

/// A timeout as the kernel takes it. One too long to express is no timeout.
pub fn timespec(timeout: Option<Duration>) -> Option<Timespec> {
    timeout?.try_into().ok()
}
