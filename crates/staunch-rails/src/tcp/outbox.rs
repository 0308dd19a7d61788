//! What goes out on one connection: frames, requests, and the pieces that answer the peer's.
//!
//! Bytes go straight from where they are to the kernel. Only the rest of a record that the kernel
//! took in part is kept here, and it goes before anything else.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;

use rustc_hash::FxHashMap;
use staunch_core::memory::Source;
use staunch_core::rail::Header;
use zerocopy::{FromZeros, IntoBytes};

use super::counters::Counters;
use super::inbox::Garbled;
use super::record::Prefix;
use super::stream::Stream;
use super::tuning::{LEAD_BYTES, MAX_READS, OFFERS_AFTER_WASTE, PIECE_BYTES, WRITE_BYTES};

/// What one peer may read, by name. No name is used twice.
pub type Exposures = FxHashMap<u64, Source<'static>>;

struct Request {
    exposure: u64,
    /// What is still to be served.
    range: Range<u64>,
    /// The peer has not made it: it is the rest of a lead.
    is_lead: bool,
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
    /// Records without data, which wait for the end of those and go before the next piece.
    notes: Vec<u8>,
    requests: VecDeque<Request>,
    turn: Turn,
    /// The exposure whose front follows the next frame.
    lead: Option<(u64, Source<'static>)>,
    offers_without_lead: u8,
    /// The last message to be offered was the only one.
    is_lone: bool,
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

    /// Writes at most `MOST` frames, and gives how many were taken: those that the kernel has begun.
    #[inline]
    pub fn send<const MOST: usize>(
        &mut self,
        stream: &Stream,
        frames: &[(Header, Source<'_>)],
        counters: &mut Counters,
    ) -> io::Result<usize> {
        if let (Some(lead), &[frame]) = (self.lead.take(), frames)
            && self.is_idle()
        {
            return self.send_with_lead(stream, frame, lead, counters);
        }
        let mut prefixes = [Prefix::new_zeroed(); MOST];
        let mut records = [[Source::EMPTY; 2]; MOST];
        for ((record, prefix), &(header, payload)) in
            records.iter_mut().zip(&mut prefixes).zip(frames)
        {
            *prefix = Prefix::new(Prefix::FRAME, payload.len(), header.0);
            *record = [prefix.as_bytes().into(), payload];
        }
        let records = &records[..frames.len()];
        let (mut written, mut taken) = (0, 0);
        if self.finish_record(stream, counters)? {
            written = write::<MOST>(stream, records, counters)?;
        }
        while written > 0 {
            for part in records[taken] {
                if written < part.len() {
                    part.part(written, usize::MAX).append_to(&mut self.unsent);
                }
                written = written.saturating_sub(part.len());
            }
            taken += 1;
        }
        if taken > 0 {
            self.turn = Turn::FrameWent;
        } else if self.turn == Turn::Open {
            self.turn = Turn::FrameWaits;
        }
        counters.frames_sent += taken as u64;
        Ok(taken)
    }

    /// One write has both, so that the peer has the lead's prefix when it handles the frame.
    #[inline(never)]
    fn send_with_lead(
        &mut self,
        stream: &Stream,
        (header, payload): (Header, Source<'_>),
        (exposure, lead): (u64, Source<'static>),
        counters: &mut Counters,
    ) -> io::Result<usize> {
        let piece = front(lead, PIECE_BYTES);
        let range = piece.len() as u64..lead.len() as u64;
        self.unsent.extend(Prefix::new(Prefix::FRAME, payload.len(), header.0).as_bytes());
        payload.append_to(&mut self.unsent);
        self.unsent.extend(
            Prefix::new(Prefix::LEAD, piece.len(), [exposure, range.end - range.start]).as_bytes(),
        );
        self.piece = Some((exposure, piece));
        let len = self.unsent.len();
        // Once the frame has begun it must count as sent. The next write finds the break again.
        let written = self.write_rest(stream, counters);
        if self.unsent.len() == len {
            (self.unsent, self.piece) = (Vec::new(), None);
            return written.map(|()| 0);
        }
        if !range.is_empty() {
            self.requests.push_back(Request { exposure, range, is_lead: true });
        }
        counters.frames_sent += 1;
        counters.leads += 1;
        Ok(1)
    }

    /// Has the next frame carry the front of an exposure, unless leads have lately been wasted.
    pub fn lead_with(&mut self, exposure: u64, bytes: Source<'static>, is_lone: bool) {
        self.is_lone = is_lone;
        match self.offers_without_lead.checked_sub(1) {
            Some(fewer) => self.offers_without_lead = fewer,
            None => self.lead = Some((exposure, bytes.part(0, LEAD_BYTES))),
        }
    }

    /// The peer has no use for a lead, so what is left of it is refused.
    pub fn on_waste(&mut self, exposure: u64) {
        self.offers_without_lead = OFFERS_AFTER_WASTE;
        if self.requests.pop_front_if(|it| it.is_lead && it.exposure == exposure).is_some() {
            self.notes.extend(Prefix::new(Prefix::REFUSAL, 0, [0; 2]).as_bytes());
        }
    }

    /// Tells the peer the same, unless other notes wait: so a peer that never reads cannot pile them up.
    pub fn report_waste(&mut self, exposure: u64) {
        if self.notes.is_empty() {
            self.notes.extend(Prefix::new(Prefix::WASTE, 0, [exposure, 0]).as_bytes());
        }
    }

    /// Asks the peer for a part of an exposure.
    pub fn ask(&mut self, exposure: u64, Range { start, end }: Range<usize>) {
        self.notes.extend(Prefix::new(Prefix::REQUEST, start, [exposure, end as u64]).as_bytes());
    }

    /// Takes on a request from the peer.
    pub fn serve(&mut self, exposure: u64, range: Range<u64>) -> Result<(), Garbled> {
        self.requests.push_back(Request { exposure, range, is_lead: false });
        if self.requests.len() <= MAX_READS { Ok(()) } else { Err(Garbled) }
    }

    /// Stops using an exposure's memory. The peer has been promised the rest of a piece, which is
    /// copied while it is still right.
    pub fn let_go(&mut self, exposure: u64) {
        self.lead.take_if(|(name, _)| *name == exposure);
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
            let Some(bytes) = bytes.filter(|bytes| request.range.end <= bytes.len() as u64) else {
                self.unsent.extend(Prefix::new(Prefix::REFUSAL, 0, [0; 2]).as_bytes());
                self.requests.pop_front();
                continue;
            };
            let Range { start, end } = request.range;
            let piece = front(bytes.part(start as usize, (end - start) as usize), PIECE_BYTES);
            self.unsent.extend(Prefix::new(Prefix::PIECE, piece.len(), [0; 2]).as_bytes());
            self.piece = Some((request.exposure, piece));
            request.range.start += piece.len() as u64;
            if request.range.is_empty() {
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
        loop {
            let (exposure, piece) = self.piece.unwrap_or((0, Source::EMPTY));
            // Between writes the kernel attends to acknowledgements, which only a stream needs.
            let part = if self.is_lone { piece } else { front(piece, WRITE_BYTES) };
            let written = write::<1>(stream, &[[self.unsent[..].into(), part]], counters)?;
            let of_piece = written.saturating_sub(self.unsent.len());
            // What is left moves to an allocation of its own size, so an idle connection has none.
            if written > 0 {
                self.unsent = self.unsent[written - of_piece..].to_vec();
            }
            let rest = piece.part(of_piece, usize::MAX);
            self.piece = (!rest.is_empty()).then_some((exposure, rest));
            counters.bytes_served += of_piece as u64;
            if rest.is_empty() || of_piece < part.len() {
                return Ok(());
            }
        }
    }
}

/// The first `len` bytes, and a short tail with them, which is not worth a turn of its own.
fn front(bytes: Source<'_>, len: usize) -> Source<'_> {
    if bytes.len() <= len + WRITE_BYTES / 8 { bytes } else { bytes.part(0, len) }
}

#[inline]
fn write<const MOST: usize>(
    stream: &Stream,
    records: &[[Source<'_>; 2]],
    counters: &mut Counters,
) -> io::Result<usize> {
    let written = stream.write::<MOST>(records)?;
    let len = records.as_flattened().iter().map(|part| part.len()).sum();
    counters.writes += u64::from(written > 0);
    counters.short_writes += u64::from(written > 0 && written < len);
    Ok(written)
}
