//! What comes in on one connection: records are parsed in a buffer, and pieces go to their sinks.

use std::collections::VecDeque;
use std::io;

use staunch_core::memory::{Sink, Source};
use staunch_core::rail::{Header, ReadId};
use zerocopy::FromBytes;

use super::counters::Counters;
use super::record::Prefix;
use super::tuning::{BUFFER_BYTES, LOOKAHEAD_BYTES, MAX_PAYLOAD, MAX_READS, SPARE_BUFFERS};

/// The buffers that no connection is using.
#[derive(Default)]
pub struct Buffers(Vec<Vec<u8>>);

pub enum Arrival<'a> {
    Frame(Header, Source<'a>),
    Read { id: ReadId, whole: bool },
    Request { exposure: u64, len: u64 },
}

/// The stream holds something that no rail writes.
pub struct Garbled;

struct Read {
    /// Absent once it is cancelled. Its data still comes, and is dropped.
    wanted: Option<(ReadId, Sink<'static>)>,
    len: usize,
    filled: usize,
}

#[derive(Default)]
pub struct Inbox {
    /// Empty, or borrowed from `Buffers`.
    buffer: Vec<u8>,
    /// What is not parsed yet.
    start: usize,
    end: usize,
    /// The length of the frame at `start`, if its prefix has arrived and its payload has not.
    awaited: usize,
    /// In the order of their requests, which is that of the answers.
    reads: VecDeque<Read>,
    /// What is to come of the current piece.
    piece_left: usize,
}

impl Inbox {
    pub fn can_read(&self) -> bool {
        self.reads.len() < MAX_READS
    }

    pub fn expect(&mut self, id: ReadId, into: Sink<'static>) {
        self.reads.push_back(Read { wanted: Some((id, into)), len: into.len(), filled: 0 });
    }

    pub fn cancel(&mut self, id: ReadId) {
        for read in &mut self.reads {
            read.wanted.take_if(|(other, _)| *other == id);
        }
    }

    /// Forgets all that is unparsed, and gives the next read that will therefore never end.
    pub fn abandon(&mut self) -> Option<ReadId> {
        (self.start, self.end, self.piece_left) = (0, 0, 0);
        std::iter::from_fn(|| self.reads.pop_front()).find_map(|read| Some(read.wanted?.0))
    }

    /// Receives once, after `next` has found nothing more. Gives how many bytes came.
    #[inline]
    pub fn receive(
        &mut self,
        read: impl FnOnce(Sink<'_>, Sink<'_>) -> io::Result<usize>,
        spare: &mut Buffers,
        counters: &mut Counters,
    ) -> io::Result<usize> {
        if self.buffer.is_empty() {
            self.buffer = spare.0.pop().unwrap_or_else(|| vec![0; BUFFER_BYTES]);
        }
        if self.start == self.end {
            (self.start, self.end) = (0, 0);
        } else if self.start + Prefix::LEN + MAX_PAYLOAD > BUFFER_BYTES {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        let (direct, limit) = match self.reads.front() {
            Some(Read { wanted: Some((_, into)), filled, .. }) => {
                let limit = BUFFER_BYTES.min(self.start + self.awaited + LOOKAHEAD_BYTES);
                (into.part(*filled, self.piece_left), limit)
            }
            _ => (Sink::EMPTY, BUFFER_BYTES),
        };
        let len = read(direct, (&mut self.buffer[self.end..limit]).into())?;
        counters.receives += u64::from(len > 0);
        self.end += len.saturating_sub(direct.len());
        self.count_piece(len.min(direct.len()), counters);
        Ok(len)
    }

    #[inline]
    fn count_piece(&mut self, len: usize, counters: &mut Counters) {
        if let Some(read) = self.reads.front_mut() {
            read.filled += len;
            self.piece_left -= len;
            counters.bytes_read += len as u64;
        }
    }

    /// Gives the buffer back if nothing is left in it.
    #[inline]
    pub fn tidy(&mut self, spare: &mut Buffers) {
        if self.start == self.end && !self.buffer.is_empty() {
            let buffer = std::mem::take(&mut self.buffer);
            spare.0.extend(Some(buffer).filter(|_| spare.0.len() < SPARE_BUFFERS));
            (self.start, self.end) = (0, 0);
        }
    }

    /// The next thing that has arrived whole.
    #[inline]
    pub fn next(&mut self, counters: &mut Counters) -> Result<Option<Arrival<'_>>, Garbled> {
        loop {
            if let Some(read) = self.reads.front() {
                let data =
                    Source::from(&self.buffer[self.start..self.end]).part(0, self.piece_left);
                if let Some((_, into)) = read.wanted {
                    into.part(read.filled, data.len()).fill_from(data);
                }
                let (len, wanted) = (data.len(), read.wanted);
                let is_whole = read.filled + len == read.len;
                self.start += len;
                self.count_piece(len, counters);
                if is_whole {
                    self.reads.pop_front();
                    let Some((id, _)) = wanted else { continue };
                    return Ok(Some(Arrival::Read { id, whole: true }));
                }
            }
            let Ok((prefix, rest)) = Prefix::read_from_prefix(&self.buffer[self.start..self.end])
            else {
                return Ok(None);
            };
            let missing = self.reads.front().map(|read| read.len - read.filled);
            match prefix.parts() {
                (Prefix::FRAME, len @ ..=MAX_PAYLOAD, words) => {
                    if rest.len() < len {
                        self.awaited = Prefix::LEN + len;
                        return Ok(None);
                    }
                    (self.start, self.awaited) = (self.start + Prefix::LEN + len, 0);
                    counters.frames_received += 1;
                    let payload = &self.buffer[self.start - len..self.start];
                    return Ok(Some(Arrival::Frame(Header(words), payload.into())));
                }
                (Prefix::REQUEST, 0, [exposure, len @ 1..=u64::MAX]) => {
                    self.start += Prefix::LEN;
                    return Ok(Some(Arrival::Request { exposure, len }));
                }
                (Prefix::PIECE, len, _) if missing.is_some_and(|missing| len <= missing) => {
                    (self.start, self.piece_left) = (self.start + Prefix::LEN, len);
                }
                (Prefix::REFUSAL, 0, _) if missing.is_some() => {
                    self.start += Prefix::LEN;
                    if let Some((id, _)) = self.reads.pop_front().and_then(|read| read.wanted) {
                        return Ok(Some(Arrival::Read { id, whole: false }));
                    }
                }
                _ => return Err(Garbled),
            }
        }
    }
}
