//! The end that reads frames.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use staunch_core::memory::Source;
use staunch_core::rail::Header;

use super::{INLINE_START, LINE, Memory, UNFINISHED, WRAP, fence, layout};

/// After a longer frame it does not prefetch: that slows the producer's copy of another like it.
const SHORT_FRAME: usize = 16 * LINE;
/// It returns room this many times in a lap.
const BATCHES: usize = 8;

/// What the consumer's owner must act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notice {
    /// Room has been returned to a producer that wanted it.
    Room,
    /// The next frame has a [`Consumer::front`].
    Front,
    /// A frame overruns the ring. Nothing more is read from it.
    Corrupt,
}

pub struct Consumer {
    pub memory: Memory,
    /// Where the next frame is: a line within the capacity.
    at: usize,
    /// A frame that ends past this needs `attend`. It is within the capacity.
    limit: usize,
    /// The lap, or a value that no commit word holds once the ring is corrupt.
    pub(super) lap: u64,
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
