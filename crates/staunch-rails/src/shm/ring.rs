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

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use crossbeam::utils::CachePadded;
use staunch_core::memory::{Sink, Source};
use staunch_core::rail::{Header, Steps};

use super::memory::{AtomicU64, Memory, fence};

const LINE: usize = 64;
const INLINE_START: usize = 24;
/// The length in the marker that ends a lap.
const WRAP: usize = u32::MAX as usize;
/// Added to the bytes so far, in place of the length of a payload that is being written.
const UNFINISHED: usize = 1 << 31;
/// How many lines the producer takes beyond the next, on which the consumer may be spinning.
const LINES_AHEAD: usize = 8;
/// After a longer frame neither end prefetches: that slows the copy of another like it.
const SHORT_FRAME: usize = 16 * LINE;
/// The consumer returns room this many times in a lap.
const BATCHES: usize = 8;
/// A ring that has carried about a page is worth all its pages. A recovery sends less.
const TRIAL_BYTES: usize = 3 << 10;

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

/// The writing end.
pub(super) struct Producer {
    pub memory: Memory,
    /// Where the next frame goes: a line within the capacity.
    at: usize,
    /// Frames may end here without a look at the consumer: a line within the capacity.
    limit: usize,
    lap: u32,
    /// The bytes in all earlier laps.
    lap_start: u64,
    populated: bool,
}

impl Producer {
    pub fn new(memory: Memory) -> Self {
        let limit = TRIAL_BYTES.min(memory.capacity() - LINE);
        Self { memory, at: 0, limit, lap: 1, lap_start: 0, populated: false }
    }

    /// Commits a frame if there is known to be room. Otherwise try [`Self::make_room`].
    #[inline(always)]
    pub fn push(&mut self, header: Header, payload: Source<'_>) -> bool {
        // SAFETY: `push_by` gives room for the payload.
        self.push_by(header, payload.len(), |ring, at| unsafe { ring.memory.write(at, payload) })
    }

    /// As [`Self::push`], for a payload that `fill` writes a step at a time.
    #[inline]
    pub fn push_in_steps(
        &mut self,
        header: Header,
        Steps { len, step }: Steps,
        mut fill: impl FnMut(usize, Sink<'_>),
    ) -> bool {
        let step = step.max(LINE);
        self.push_by(header, len, |ring, at| {
            let mut done = 0;
            while done < len {
                if done > 0 {
                    ring.show_front(header, len, done);
                }
                // SAFETY: `push_by` gives room for `len` bytes, and `fill` cannot keep the view.
                fill(done, unsafe { ring.memory.room(at + done, step.min(len - done)) });
                done += step;
            }
        })
    }

    /// For a payload that is too long to share the first line.
    #[inline]
    fn show_front(&self, header: Header, len: usize, done: usize) {
        // SAFETY: `at` is a line within the capacity.
        let word = |offset| unsafe { self.memory.word(self.at + offset) };
        word(8).store(header.0[0], Relaxed);
        word(16).store(header.0[1], Relaxed);
        word(INLINE_START).store(len as u64, Relaxed);
        // Pairs with the acquire in `peek`.
        word(0).store(u64::from(self.lap) << 32 | (UNFINISHED + done) as u64, Release);
    }

    /// `write` is told where the payload belongs, which is within the capacity.
    #[inline(always)]
    fn push_by(&mut self, header: Header, len: usize, write: impl FnOnce(&Self, usize)) -> bool {
        let (at, lap, memory) = (self.at, self.lap, &self.memory);
        let (start, size) = layout(len);
        let end = at + size;
        if end > self.limit {
            return false;
        }
        // SAFETY: `at` and `end` are lines, `end` is within the capacity, and `layout` puts the
        // header and the payload between them.
        unsafe {
            if size > SHORT_FRAME {
                // A long copy would wait for this line, and can hide its journey instead.
                memory.prefetch_to_read(end);
            }
            write(self, at + start);
            // The consumer looks here next, where old payload may resemble a commit word. Only this
            // end writes the line, so looking costs less than always clearing it would.
            let next = memory.word(end);
            if (next.load(Relaxed) >> 32) as u32 == lap {
                std::hint::cold_path();
                next.store(u64::from(!lap) << 32, Relaxed);
            }
            memory.word(at + 8).store(header.0[0], Relaxed);
            memory.word(at + 16).store(header.0[1], Relaxed);
            // Pairs with the acquire in `pop`.
            memory.word(at).store(u64::from(lap) << 32 | len as u64, Release);
        }
        // Frames can follow each other faster than a line crosses, so take later lines now: those
        // that this frame has brought within reach.
        if size <= SHORT_FRAME {
            let reach = end + LINES_AHEAD * LINE;
            for line in (0..LINES_AHEAD.min(size / LINE)).rev() {
                memory.prefetch_to_write(reach - line * LINE);
            }
        }
        self.at = end;
        true
    }

    /// Whether a payload of `len` bytes can now be pushed. If not, the consumer will give
    /// [`Notice::Room`] when it is worth asking again.
    pub fn make_room(&mut self, len: usize) -> bool {
        if !std::mem::replace(&mut self.populated, true) {
            self.memory.populate();
        }
        let (_, size) = layout(len);
        if self.claim(size) {
            return true;
        }
        let wanted = &self.memory.control().room.wanted;
        if wanted.load(Relaxed) == 0 {
            wanted.store(1, Relaxed);
        }
        // Pairs with the fence in `release`: this end sees the room, or that end sees the wish.
        fence(SeqCst);
        self.claim(size)
    }

    fn claim(&mut self, size: usize) -> bool {
        let capacity = self.memory.capacity();
        // Pairs with the release in `release`.
        let released = self.memory.control().room.released.load(Acquire);
        if self.at + size > capacity - LINE {
            if released < self.lap_start + size as u64 {
                return false;
            }
            // SAFETY: `at` is a line within the capacity.
            let marker = unsafe { self.memory.word(self.at) };
            marker.store(u64::from(self.lap) << 32 | WRAP as u64, Release);
            self.at = 0;
            self.lap = self.lap.wrapping_add(1);
            self.lap_start += capacity as u64;
        }
        let free_to = released.saturating_add(capacity as u64).saturating_sub(self.lap_start);
        self.limit = free_to.min((capacity - LINE) as u64) as usize & !(LINE - 1);
        self.at + size <= self.limit
    }
}

/// What the consumer's owner must act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Notice {
    /// Room has been returned to a producer that wanted it.
    Room,
    /// The next frame has a [`Consumer::front`].
    Front,
    /// A frame overruns the ring. Nothing more is read from it.
    Corrupt,
}

/// The reading end.
pub(super) struct Consumer {
    pub memory: Memory,
    /// Where the next frame is: a line within the capacity.
    at: usize,
    /// A frame that ends past this needs `attend`. It is within the capacity.
    limit: usize,
    /// The lap, or a value that no commit word holds once the ring is corrupt.
    lap: u64,
    lap_start: u64,
    was_short: bool,
}

impl Consumer {
    pub fn new(memory: Memory) -> Self {
        let limit = memory.capacity() / BATCHES;
        Self { memory, at: 0, limit, lap: 1, lap_start: 0, was_short: true }
    }

    /// Takes the next frame. Its payload stays in the ring, unchanged until the next call.
    ///
    /// # Safety
    /// The payload is not used after `self` is dropped.
    #[inline(always)]
    pub unsafe fn pop(
        &mut self,
        tell: impl Fn(Notice) + Copy,
    ) -> Option<(Header, Source<'static>)> {
        loop {
            let Some(len) = self.peek() else {
                // The next line of a payload then crosses together with its commit word.
                self.memory.prefetch_to_read(self.at + usize::from(self.was_short) * LINE);
                return None;
            };
            let end = self.at + layout(len).1;
            if end > self.limit {
                if self.shown(len).is_some() {
                    tell(Notice::Front);
                    return None;
                }
                if !self.attend(len, tell) {
                    continue;
                }
            }
            // SAFETY: the frame ends within the capacity, by `limit` or by `attend`.
            let frame = unsafe { self.frame(len) };
            (self.at, self.was_short) = (end, end - self.at <= SHORT_FRAME);
            return Some(frame);
        }
    }

    /// The header, the length and the first bytes of a payload that is being written.
    pub fn front(&self) -> Option<(Header, usize, Source<'_>)> {
        let done = self.shown(self.peek()?)?;
        // SAFETY: `at` is a line within the capacity.
        let [first, second, len] =
            [8, 16, INLINE_START].map(|at| unsafe { self.memory.word(self.at + at) }.load(Relaxed));
        // SAFETY: `shown` puts the bytes within the capacity, and the view borrows `self`.
        let bytes = unsafe { self.memory.view(self.at + LINE, done) };
        (done as u64 <= len).then_some((Header([first, second]), len as usize, bytes))
    }

    /// The bytes so far, if what `peek` gave stands for a front that lies within the capacity.
    #[inline(always)]
    fn shown(&self, peeked: usize) -> Option<usize> {
        let done = peeked.checked_sub(UNFINISHED)?;
        (self.at + LINE + done <= self.memory.capacity()).then_some(done)
    }

    /// Takes up to `most` frames of one line while `take` accepts them, and gives how many. It leaves
    /// all that is rare to [`Self::pop`].
    #[inline(always)]
    pub fn take_while(
        &mut self,
        most: usize,
        mut take: impl FnMut(Header, Source<'_>) -> bool,
    ) -> usize {
        let mut taken = 0;
        while taken < most
            && let Some(len) = self.peek()
            // With a fixed step, the loads of the next lines need not wait for this one's.
            && len <= LINE - INLINE_START
            && self.at + LINE <= self.limit
            // SAFETY: the frame ends within the limit, and `take` cannot keep the view.
            && let (header, payload) = unsafe { self.frame(len) }
            && take(header, payload)
        {
            (self.at, taken) = (self.at + LINE, taken + 1);
        }
        taken
    }

    /// The frame at `at`, whose payload has `len` bytes.
    ///
    /// # Safety
    /// It ends within the capacity, and the payload is not used after `self` is dropped.
    #[inline(always)]
    unsafe fn frame(&self, len: usize) -> (Header, Source<'static>) {
        let (at, memory) = (self.at, &self.memory);
        // SAFETY: the caller's promise.
        unsafe {
            let header = [at + 8, at + 16].map(|at| memory.word(at).load(Relaxed));
            (Header(header), memory.view(at + layout(len).0, len))
        }
    }

    /// The length in the next commit word, or what stands in its place, if that has been written.
    #[inline(always)]
    pub fn peek(&self) -> Option<usize> {
        // SAFETY: `at` is a line within the capacity.
        let commit = unsafe { self.memory.word(self.at) }.load(Acquire);
        (commit >> 32 == self.lap).then_some(commit as u32 as usize)
    }

    /// How many bytes have been taken, over all laps.
    pub fn position(&self) -> u64 {
        self.lap_start + self.at as u64
    }

    /// Handles everything rare, and says whether a sound frame of `len` bytes is at `at`.
    #[cold]
    #[inline(never)]
    fn attend(&mut self, len: usize, tell: impl Fn(Notice)) -> bool {
        let capacity = self.memory.capacity();
        // An empty lap is corrupt, or a producer could keep this end going round for ever.
        if len == WRAP && self.at > 0 {
            (self.at, self.limit) = (0, 0);
            self.lap = u64::from((self.lap as u32).wrapping_add(1));
            self.lap_start += capacity as u64;
            return false;
        }
        if self.at + layout(len).1 > capacity - LINE {
            self.lap = u64::MAX;
            tell(Notice::Corrupt);
            return false;
        }
        self.limit = (self.at + capacity / BATCHES).min(capacity - LINE);
        if self.release() {
            tell(Notice::Room);
        }
        true
    }

    /// Returns the room before `at`, and says whether the producer wanted it.
    fn release(&self) -> bool {
        let room = &self.memory.control().room;
        room.released.store(self.position(), Release);
        fence(SeqCst);
        let wanted = room.wanted.load(Relaxed) != 0 && room.wanted.swap(0, SeqCst) != 0;
        if wanted {
            // A producer that saw its wish still standing has armed its sleep word by now.
            fence(SeqCst);
        }
        wanted
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::host::Memfd;

    /// Lap 0 is what the words that have never been written hold.
    #[test]
    fn the_lap_wraps() {
        let (file, len) = (Memfd::create("ring").unwrap(), 4096);
        file.grow(len as u64).unwrap();
        let map = || Memory::map(&file, 0, len).unwrap();
        let mut producer = Producer { lap: u32::MAX, ..Producer::new(map()) };
        let mut consumer = Consumer { lap: u32::MAX.into(), ..Consumer::new(map()) };
        for number in 0..400 {
            let (header, payload) = (Header([number, !number]), vec![0; number as usize % 7 * 50]);
            while !producer.push(header, payload[..].into()) {
                assert!(producer.make_room(payload.len()));
            }
            // SAFETY: only the payload's length is used.
            let mut pop = || unsafe { consumer.pop(|_| {}) }.map(|(it, data)| (it.0, data.len()));
            assert_eq!((pop(), pop()), (Some((header.0, payload.len())), None));
        }
        assert!((2..100).contains(&producer.lap));
    }

    #[test]
    fn a_front_that_overruns_its_payload_or_the_ring_is_not_shown() {
        let file = Memfd::create("ring").unwrap();
        file.grow(4096).unwrap();
        let map = || Memory::map(&file, 0, 4096).unwrap();
        let (producer, consumer) = (Producer::new(map()), Consumer::new(map()));
        for (len, done, shown) in [(200, 100, Some(100)), (99, 100, None), (9000, 4000, None)] {
            producer.show_front(Header::default(), len, done);
            assert_eq!(consumer.front().map(|(.., bytes)| bytes.len()), shown);
        }
    }
}
