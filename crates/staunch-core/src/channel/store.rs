//! Copies of payloads, end to end. Bytes are numbered from the channel's first.

use std::mem::MaybeUninit;

use crate::memory::Sink;

/// New bytes go in the second part, which becomes the first when that is spent, so that forgetting
/// moves none.
#[derive(Default)]
pub struct Store {
    parts: [Vec<MaybeUninit<u8>>; 2],
    start: usize,
}

impl Store {
    /// The number of the next byte.
    pub fn end(&self) -> usize {
        self.start + self.parts[0].len() + self.parts[1].len()
    }

    /// Where the next `len` bytes will be.
    pub fn room(&mut self, len: usize) -> Sink<'_> {
        self.parts[1].reserve(len);
        as_sink(&mut self.parts[1].spare_capacity_mut()[..len])
    }

    /// Adds `len` bytes, which hold what was written to their room.
    pub fn grow(&mut self, len: usize) -> Sink<'_> {
        let part = &mut self.parts[1];
        let start = part.len();
        part.reserve(len);
        // SAFETY: `reserve` made the room, and its elements need no value.
        unsafe { part.set_len(start + len) };
        as_sink(&mut part[start..])
    }

    /// Bytes that one call of [`Self::grow`] added.
    pub fn get(&mut self, start: usize, len: usize) -> Sink<'_> {
        let ([first, second], at) = (&mut self.parts, start - self.start);
        let rest = match at.checked_sub(first.len()) {
            Some(at) => &mut second[at..],
            None => &mut first[at..],
        };
        as_sink(&mut rest[..len])
    }

    /// May forget the bytes before number `needed`.
    pub fn forget_before(&mut self, needed: usize) {
        for _ in 0..self.parts.len() {
            if self.start + self.parts[0].len() <= needed {
                self.start += self.parts[0].len();
                self.parts[0].clear();
                self.parts.swap(0, 1);
            }
        }
    }
}

fn as_sink<T>(bytes: &mut [MaybeUninit<T>]) -> Sink<'_> {
    // SAFETY: the view has the slice's borrow, and its elements may hold any bytes.
    unsafe { Sink::from_raw(bytes.as_mut_ptr().cast(), size_of_val(bytes)) }
}
