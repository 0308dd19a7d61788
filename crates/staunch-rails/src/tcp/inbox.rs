//! What comes in on one connection: records are parsed in a buffer, and pieces go to their sinks.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;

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
    Read {
        id: ReadId,
        whole: bool,
    },
    Request {
        exposure: u64,
        range: Range<u64>,
    },
    /// A lead that no read has claimed, and that is being dropped.
    UnwantedLead {
        exposure: u64,
    },
    /// The peer is dropping one.
    Waste {
        exposure: u64,
    },
}

/// The stream holds something that no rail writes.
pub struct Garbled;

struct Read {
    /// Absent once it is cancelled, or for an unclaimed lead. Its data still comes, and is dropped.
    wanted: Option<(ReadId, Sink<'static>)>,
    len: usize,
    filled: usize,
    /// It is a lead, and the rest of its read is a later entry.
    is_front_only: bool,
}

impl Read {
    /// The read that ends with this.
    fn id(&self) -> Option<ReadId> {
        self.wanted.filter(|_| !self.is_front_only).map(|(id, _)| id)
    }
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
    /// In the order of their requests, which is that of the answers, behind a lead that is arriving.
    reads: VecDeque<Read>,
    /// What is to come of the current piece.
    piece_left: usize,
    /// Another lead is expected until frames of so many bytes have come.
    wary_bytes: usize,
}

impl Inbox {
    pub fn can_read(&self) -> bool {
        self.reads.len() < MAX_READS
    }

    /// Starts a read, and gives the part that must be asked for: all that a lead does not bring.
    pub fn expect(&mut self, id: ReadId, exposure: u64, into: Sink<'static>) -> Range<usize> {
        let next = Prefix::read_from_prefix(&self.buffer[self.start..self.end]);
        let led = match next.map(|(prefix, _)| prefix.parts()) {
            Ok((Prefix::LEAD, piece @ 1.., [name, more]))
                if self.piece_left == 0
                    && name == exposure
                    && piece.saturating_add(more as usize) <= into.len() =>
            {
                let len = piece + more as usize;
                self.begin_lead((piece, len), Some((id, into.part(0, len))), len < into.len());
                len
            }
            _ => 0,
        };
        let rest = into.part(led, usize::MAX);
        if !rest.is_empty() {
            let (wanted, len) = (Some((id, rest)), rest.len());
            self.reads.push_back(Read { wanted, len, filled: 0, is_front_only: false });
        }
        led..into.len()
    }

    fn begin_lead(
        &mut self,
        (piece, len): (usize, usize),
        wanted: Option<(ReadId, Sink<'static>)>,
        is_front_only: bool,
    ) {
        self.reads.push_front(Read { wanted, len, filled: 0, is_front_only });
        (self.start, self.piece_left) = (self.start + Prefix::LEN, piece);
        self.wary_bytes = wanted.map_or(0, |_| LOOKAHEAD_BYTES);
    }

    pub fn cancel(&mut self, id: ReadId) {
        for read in &mut self.reads {
            read.wanted.take_if(|(other, _)| *other == id);
        }
    }

    /// Forgets all that is unparsed, and gives the next read that will therefore never end.
    pub fn abandon(&mut self) -> Option<ReadId> {
        (self.start, self.end, self.awaited, self.piece_left) = (0, 0, 0, 0);
        std::iter::from_fn(|| self.reads.pop_front()).find_map(|read| read.id())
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
        let near = BUFFER_BYTES.min(self.start + self.awaited + LOOKAHEAD_BYTES);
        let (direct, limit) = match self.reads.front() {
            Some(Read { wanted: Some((_, into)), filled, .. }) => {
                (into.part(*filled, self.piece_left), near)
            }
            None if self.wary_bytes > 0 => (Sink::EMPTY, near),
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

    /// The header, the length and the first bytes of a frame that `next` has found unfinished.
    #[inline]
    pub fn front(&self) -> Option<(Header, usize, Source<'_>)> {
        let unparsed = self.buffer.get(self.start..self.end).filter(|_| self.awaited > 0)?;
        let (prefix, bytes) = Prefix::read_from_prefix(unparsed).ok()?;
        let (_, len, words) = prefix.parts();
        Some((Header(words), len, Source::from(bytes).part(0, len)))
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
                let (len, id) = (data.len(), read.id());
                let is_whole = read.filled + len == read.len;
                self.start += len;
                self.count_piece(len, counters);
                if is_whole {
                    self.reads.pop_front();
                    let Some(id) = id else { continue };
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
                    self.wary_bytes = self.wary_bytes.saturating_sub(Prefix::LEN + len);
                    let payload = &self.buffer[self.start - len..self.start];
                    return Ok(Some(Arrival::Frame(Header(words), payload.into())));
                }
                (Prefix::REQUEST, start, [exposure, end]) if (start as u64) < end => {
                    self.start += Prefix::LEN;
                    return Ok(Some(Arrival::Request { exposure, range: start as u64..end }));
                }
                (Prefix::LEAD, piece @ 1.., [exposure, more]) => {
                    self.begin_lead((piece, piece.saturating_add(more as usize)), None, false);
                    counters.wasted_leads += 1;
                    return Ok(Some(Arrival::UnwantedLead { exposure }));
                }
                (Prefix::WASTE, 0, [exposure, _]) => {
                    self.start += Prefix::LEN;
                    return Ok(Some(Arrival::Waste { exposure }));
                }
                (Prefix::PIECE, len, _) if missing.is_some_and(|missing| len <= missing) => {
                    (self.start, self.piece_left) = (self.start + Prefix::LEN, len);
                }
                (Prefix::REFUSAL, 0, _) if missing.is_some() => {
                    self.start += Prefix::LEN;
                    if let Some((id, _)) = self.reads.pop_front().and_then(|read| read.wanted) {
                        // If that was a lead, the rest of its read is no use.
                        self.cancel(id);
                        return Ok(Some(Arrival::Read { id, whole: false }));
                    }
                }
                _ => return Err(Garbled),
            }
        }
    }
}
