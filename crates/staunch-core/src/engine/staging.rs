//! Fail-atomic calls: what cannot land in one piece lands in the engine's memory, and is copied to
//! the program's once nothing can fail.

use std::ops::Range;

use super::request::Owner;
use super::stored::{Access, Arrival, Scratch};
use super::{CommId, Engine, RequestId};
use crate::Fault;
use crate::collective::schedule::{Buffer, Span, Step};
use crate::datatype::ScatteredSink;
use crate::memory::Sink;
use crate::rail::{Limits, Rail};
use crate::tuning::KEPT_SCRATCH_BYTES;

/// A receive's data, on its way to `target`.
pub(super) struct Stage {
    memory: Scratch,
    bytes: Sink<'static>,
    target: Sink<'static>,
    /// It takes the place of `target`, and is kept from the request until the data is whole.
    scattered: Option<ScatteredSink>,
}

/// Which of a collective's uses of its Output.
#[derive(Clone, Copy)]
pub(super) enum Use {
    Read,
    Written,
}

impl Use {
    /// The parts of Output that `steps` use in this way.
    pub fn spans(self, steps: &[Step]) -> impl Iterator<Item = Span> {
        let of_step = move |step: &Step| match (self, *step) {
            (Self::Read, Step::Send { bytes: from, .. } | Step::Copy { from, .. }) => {
                [Some(from), None]
            }
            (Self::Read, Step::Reduce { left, right, .. }) => [Some(left), Some(right)],
            (
                Self::Written,
                Step::Receive { into, .. } | Step::Copy { into, .. } | Step::Reduce { into, .. },
            ) => [Some(into), None],
            _ => [None; 2],
        };
        let spans = steps.iter().flat_map(of_step).flatten();
        spans.filter(|span| span.buffer == Buffer::Output && span.len > 0)
    }

    /// Copies those parts, each byte once. The gaps between them are not the collective's to touch.
    pub fn copy(self, steps: &[Step], from: Sink<'_>, to: Sink<'_>, room: &mut Vec<Range<usize>>) {
        room.extend(self.spans(steps).map(|span| span.offset..span.offset + span.len));
        room.sort_unstable_by_key(|range| range.start);
        let mut copied = 0;
        for range in room.drain(..) {
            let start = range.start.max(copied);
            let len = range.end.saturating_sub(start);
            to.part(start, len).fill_from(from.part(start, len).as_source());
            copied = copied.max(range.end);
        }
    }
}

impl<R: Rail> Engine<R> {
    /// Whether a call that fails on this communicator leaves its buffers as they were.
    #[inline]
    pub fn is_fail_atomic(&self, comm: CommId) -> bool {
        self.config.fail_atomic && self.comm(comm).policy.staging
    }

    /// The bytes that a program's receive of `capacity` bytes must stage.
    pub(super) fn stage_len(&self, comm: CommId, arrival: &Arrival, capacity: usize) -> usize {
        match *arrival.bare() {
            Arrival::Offer { len, ref access, .. }
                if len <= capacity && self.is_fail_atomic(comm) =>
            {
                match access {
                    Access::Inline(_) => 0,
                    Access::Pull if len <= Limits::MIN_PAYLOAD => 0,
                    Access::Pull | Access::Read(_) => len,
                }
            }
            _ => 0,
        }
    }

    /// As [`Self::stage_len`], for any receive. A collective stages for its steps.
    #[inline]
    pub(super) fn stage_len_for(&self, id: RequestId, arrival: &Arrival, into: Sink<'_>) -> usize {
        if !self.may_stage(id) {
            return 0;
        }
        self.stage_len(self.comm_of(id), arrival, self.room_of(id, into))
    }

    #[inline]
    pub(super) fn may_stage(&self, id: RequestId) -> bool {
        self.config.fail_atomic && !matches!(self.request(id).owner, Owner::Run(_))
    }

    /// Gets memory for the next stage or run, while the call can still fail with no effect.
    #[inline(always)]
    pub(super) fn reserve_scratch(&mut self, len: usize) -> Result<(), Fault> {
        if self.spare_scratch.try_reserve(len) { Ok(()) } else { Err(Fault::Exhausted) }
    }

    /// Keeps memory for the next stage or run, unless it is huge.
    #[inline]
    pub(super) fn keep_scratch(&mut self, memory: Scratch) {
        if (self.spare_scratch.capacity() + 1..=KEPT_SCRATCH_BYTES).contains(&memory.capacity()) {
            self.spare_scratch = memory;
        }
    }

    /// Where a message should land. One that does not fit lands nowhere.
    pub(super) fn stage(
        &mut self,
        id: RequestId,
        arrival: &Arrival,
        target: Sink<'static>,
    ) -> Sink<'static> {
        let (comm, room) = (self.request(id).comm, self.room_of(id, target));
        if arrival.len() > room && self.is_fail_atomic(comm) {
            self.scattered_sink_mut(id).into_iter().for_each(|sink| sink.truncate(0));
            return Sink::EMPTY;
        }
        let len = self.stage_len(comm, arrival, room);
        if len == 0 {
            return target;
        }
        let mut memory = std::mem::take(&mut self.spare_scratch);
        // SAFETY: the memory is kept until the data is whole or the request is taken, and by then
        // nothing writes to it.
        let bytes = unsafe { memory.lend(len) };
        let extra = self.extra_mut(id);
        extra.stage = Some(Stage { memory, bytes, target, scattered: extra.sink.take() });
        bytes
    }

    /// A receive has all its data.
    #[inline]
    pub(super) fn commit(&mut self, id: RequestId) {
        if let Some(extra) = self.requests.extra_mut(id)
            && let Some(Stage { memory, bytes, target, scattered }) = extra.stage.take()
        {
            match scattered {
                Some(mut sink) => sink.unpack_next(bytes.as_source()),
                None => target.fill_from(bytes.as_source()),
            }
            self.keep_scratch(memory);
        }
    }
}
