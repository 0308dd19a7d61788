//! The end that writes frames.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use staunch_core::memory::{Sink, Source};
use staunch_core::rail::{Header, Steps};

use super::{INLINE_START, LINE, LONGEST_FETCHING_COPY, Memory, UNFINISHED, WRAP, fence, layout};

/// How many lines, at least, it takes beyond the next, on which the consumer may be spinning.
const LINES_AHEAD: usize = 8;
/// After a longer frame it prefetches none: that slows the copy of another like it.
const FETCHED_FRAME: usize = LINE + LONGEST_FETCHING_COPY;
/// A ring that has carried about a page is worth all its pages. A recovery sends less.
const TRIAL_BYTES: usize = 3 << 10;

/// Enough for a copy that replaces whole lines, and too few to keep an arriving frame waiting long.
#[repr(align(64))]
struct Blanks([u8; 4 << 10]);

pub struct Producer {
    pub memory: Memory,
    /// Where the next frame goes: a line within the capacity.
    at: usize,
    /// Frames may end here without a look at the consumer: a line within the capacity.
    limit: usize,
    pub(super) lap: u32,
    /// The bytes in all earlier laps.
    lap_start: u64,
    populated: bool,
    /// What is left to blank of where the next payload is expected to go.
    expected: Range<usize>,
}

impl Producer {
    pub fn new(memory: Memory) -> Self {
        let limit = TRIAL_BYTES.min(memory.capacity() - LINE);
        Self { memory, at: 0, limit, lap: 1, lap_start: 0, populated: false, expected: 0..0 }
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
        Steps { len, step, .. }: Steps,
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
    pub(super) fn show_front(&self, header: Header, len: usize, done: usize) {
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
            if size > FETCHED_FRAME {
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
        self.at = end;
        self.take_later_lines(size);
        true
    }

    /// Frames can follow each other faster than a line crosses, so this asks for the lines that one
    /// of `size` has brought within reach.
    #[inline(always)]
    fn take_later_lines(&self, size: usize) {
        let take_up_to = |reach| {
            for line in (0..size / LINE).rev() {
                self.memory.prefetch_to_write(self.at + reach - line * LINE);
            }
        };
        if size > LINE && size <= LINES_AHEAD * LINE {
            // A consumer that keeps up has fetched some of the next frame's lines back.
            take_up_to(size);
        }
        if size <= FETCHED_FRAME {
            take_up_to((LINES_AHEAD * LINE).max(2 * size));
        }
    }

    /// Takes it that the next payload will have `len` bytes.
    #[inline]
    pub fn expect(&mut self, len: usize) {
        self.expected = self.at + LINE..self.at + LINE + len;
    }

    /// Overwrites some of that payload's room, and says whether any was left. That takes the lines
    /// from the consumer's cache, which the payload's copy would otherwise have to do.
    pub fn blank_ahead(&mut self) -> bool {
        static BLANKS: Blanks = Blanks([0; _]);
        // The consumer polls the first line, and `push_by` has made sure of what that holds.
        let start = self.expected.start.max(self.at + LINE);
        let len = self.expected.end.min(self.limit).saturating_sub(start).min(BLANKS.0.len());
        if len == 0 {
            return false;
        }
        // SAFETY: the bytes end within the limit.
        unsafe { self.memory.write(start, BLANKS.0[..len].into()) };
        self.expected.start = start + len;
        true
    }

    /// Whether a payload of `len` bytes can now be pushed. If not, the consumer will give
    /// [`super::Notice::Room`] when it is worth asking again.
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
