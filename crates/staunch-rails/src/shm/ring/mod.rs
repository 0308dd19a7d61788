//! A queue of frames from one process to another.
//!
//! ```text
//! 0        8        24                    64
//! | commit | header | payload to 40 bytes | or a longer payload, in whole lines ...
//!
//! commit = lap << 32 | payload length
//! ```
//!
//! One store of the commit word publishes a frame, so a producer that dies leaves whole frames and
//! at most one front. The consumer never writes among the frames: it knows a new commit word by its lap.
//! Frames do not wrap. A marker sends the consumer back to the start, and the last line is kept
//! for it.
//!
//! While a payload is written in steps, the commit word says how much of it is there, and the word after
//! the header holds its length. So the consumer can copy the front while the producer copies the rest.

mod consumer;
mod producer;
#[cfg(all(test, not(loom)))]
mod tests;

use crossbeam::utils::CachePadded;

pub(super) use self::consumer::{Consumer, Notice};
pub(super) use self::producer::Producer;
use super::memory::{AtomicU64, Memory, fence};

/// Past this length, glibc's copy on x86-64 replaces whole lines without fetching them from a core
/// that has them. A shorter one waits for each, as any loop of stores does.
pub(super) const LONGEST_FETCHING_COPY: usize = 2112;

const LINE: usize = 64;
const INLINE_START: usize = 24;
/// The length in the marker that ends a lap.
const WRAP: usize = u32::MAX as usize;
/// Added to the bytes so far, in place of the length of a payload that is being written.
const UNFINISHED: usize = 1 << 31;

/// The words beside the frames.
#[derive(Default)]
#[repr(C)]
pub(super) struct Control {
    room: CachePadded<Room>,
    /// Rarely written, so it stays in both caches.
    pub signs: CachePadded<Signs>,
}

#[derive(Default)]
#[repr(C)]
struct Room {
    /// How many bytes, over all laps, the consumer has finished with.
    released: AtomicU64,
    /// The producer found the ring full.
    wanted: AtomicU64,
}

/// What the rail keeps for each direction of each pair.
#[derive(Default)]
#[repr(C)]
pub(super) struct Signs {
    /// The consumer polls this ring, so the producer need not knock.
    pub watched: AtomicU64,
    /// Only keys that bear this number may be read by the consumer.
    pub generation: AtomicU64,
}

/// Where a frame's payload starts, and the frame's size.
#[inline(always)]
fn layout(len: usize) -> (usize, usize) {
    if len <= LINE - INLINE_START {
        (INLINE_START, LINE)
    } else {
        (LINE, (len + 2 * LINE - 1) & !(LINE - 1))
    }
}
