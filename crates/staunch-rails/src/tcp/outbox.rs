//! What goes out on one connection: frames, requests, and the pieces that answer the peer's.
//!
//! Bytes go straight from where they are to the kernel. Only the rest of a record that the kernel
//! took in part is kept here, and it goes before anything else.

use std::collections::VecDeque;
use std::io;

use rustc_hash::FxHashMap;
use staunch_core::memory::Source;
use staunch_core::rail::Header;
use zerocopy::IntoBytes;

use super::counters::Counters;
use super::inbox::Garbled;
use super::record::Prefix;
use super::stream::Stream;
use super::tuning::{MAX_READS, PIECE_BYTES};

/// What one peer may read, by name. No name is used twice.
pub type Exposures = FxHashMap<u64, Source<'static>>;

struct Request {
    exposure: u64,
    len: u64,
    served: u64,
}

/// When the kernel is short of room, frames and pieces take turns.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Turn {
    /// No frame was offered since the last piece began.
    #[default]
    Open,
    FrameWaits,
    FrameWent,
}

#[derive(Default)]
pub struct Outbox {
    /// To be written first.
    unsent: Vec<u8>,
    /// To be written next: the rest of a piece, and the exposure that it lies in.
    piece: Option<(u64, Source<'static>)>,
    /// Requests and refusals, which wait for the end of those.
    notes: Vec<u8>,
    requests: VecDeque<Request>,
    turn: Turn,
}

impl Outbox {
    #[inline]
    pub fn is_mid_record(&self) -> bool {
        !self.unsent.is_empty() || self.piece.is_some()
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        !self.is_mid_record() && self.notes.is_empty() && self.requests.is_empty()
    }

    /// Says whether the frame was taken.
    #[inline]
    pub fn send(
        &mut self,
        stream: &Stream,
        header: Header,
        payload: Source<'_>,
        counters: &mut Counters,
    ) -> io::Result<bool> {
        let prefix = Prefix::new(Prefix::FRAME, payload.len(), header.0);
        let mut written = 0;
        if self.finish_record(stream, counters)? {
            written = write(stream, [prefix.as_bytes().into(), payload], counters)?;
        }
        if written == 0 {
            if self.turn == Turn::Open {
                self.turn = Turn::FrameWaits;
            }
            return Ok(false);
        }
        if written < Prefix::LEN + payload.len() {
            self.unsent.extend(prefix.as_bytes().iter().skip(written));
            payload
                .part(written.saturating_sub(Prefix::LEN), usize::MAX)
                .append_to(&mut self.unsent);
        }
        self.turn = Turn::FrameWent;
        counters.frames_sent += 1;
        Ok(true)
    }

    /// Asks the peer for the front of an exposure.
    pub fn ask(&mut self, exposure: u64, len: usize) {
        self.notes.extend(Prefix::new(Prefix::REQUEST, 0, [exposure, len as u64]).as_bytes());
    }

    /// Takes on a request from the peer.
    pub fn serve(&mut self, exposure: u64, len: u64) -> Result<(), Garbled> {
        self.requests.push_back(Request { exposure, len, served: 0 });
        if self.requests.len() <= MAX_READS { Ok(()) } else { Err(Garbled) }
    }

    /// Stops using an exposure's memory. The peer has been promised the rest of a piece, which is
    /// copied while it is still right.
    pub fn let_go(&mut self, exposure: u64) {
        if let Some((_, rest)) = self.piece.take_if(|(name, _)| *name == exposure) {
            rest.append_to(&mut self.unsent);
        }
    }

    /// Writes what waits, up to the end of one more piece.
    pub fn advance(
        &mut self,
        stream: &Stream,
        exposures: &Exposures,
        counters: &mut Counters,
    ) -> io::Result<()> {
        if self.finish_record(stream, counters)? {
            self.unsent = std::mem::take(&mut self.notes);
            if std::mem::take(&mut self.turn) != Turn::FrameWaits {
                self.begin_piece(exposures);
            }
            self.finish_record(stream, counters)?;
        }
        Ok(())
    }

    fn begin_piece(&mut self, exposures: &Exposures) {
        while let Some(request) = self.requests.front_mut() {
            let bytes = exposures.get(&request.exposure);
            let Some(bytes) = bytes.filter(|bytes| request.len <= bytes.len() as u64) else {
                self.unsent.extend(Prefix::new(Prefix::REFUSAL, 0, [0; 2]).as_bytes());
                self.requests.pop_front();
                continue;
            };
            let piece =
                bytes.part(0, request.len as usize).part(request.served as usize, PIECE_BYTES);
            self.unsent.extend(Prefix::new(Prefix::PIECE, piece.len(), [0; 2]).as_bytes());
            self.piece = Some((request.exposure, piece));
            request.served += piece.len() as u64;
            if request.served == request.len {
                self.requests.pop_front();
            }
            return;
        }
    }

    /// Says whether the stream is now between records.
    #[inline]
    pub fn finish_record(&mut self, stream: &Stream, counters: &mut Counters) -> io::Result<bool> {
        if self.is_mid_record() {
            self.write_rest(stream, counters)?;
        }
        Ok(!self.is_mid_record())
    }

    fn write_rest(&mut self, stream: &Stream, counters: &mut Counters) -> io::Result<()> {
        let (exposure, piece) = self.piece.unwrap_or((0, Source::EMPTY));
        let written = write(stream, [self.unsent[..].into(), piece], counters)?;
        let of_piece = written.saturating_sub(self.unsent.len());
        // What is left moves to an allocation of its own size, so an idle connection has none.
        if written > 0 {
            self.unsent = self.unsent[written - of_piece..].to_vec();
        }
        self.piece = (of_piece < piece.len()).then(|| (exposure, piece.part(of_piece, usize::MAX)));
        counters.bytes_served += of_piece as u64;
        Ok(())
    }
}

#[inline]
fn write(stream: &Stream, parts: [Source<'_>; 2], counters: &mut Counters) -> io::Result<usize> {
    let written = stream.write(parts)?;
    counters.writes += u64::from(written > 0);
    counters.short_writes += u64::from(written > 0 && written < parts[0].len() + parts[1].len());
    Ok(written)
}
