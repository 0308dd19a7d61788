//! One rank's part in a collective, as data. It names no address, so it can be run again.

use crate::Rank;
use crate::memory::{Sink, Source};

/// The memory that a schedule works on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Buffer {
    /// The caller's operand, which is only read.
    Input,
    /// The caller's result. It holds the operand too when the collective is in place.
    Output,
    /// [`Schedule::scratch_len`] bytes of the engine's, which start on a cache line.
    Scratch,
}

/// A run of bytes in one buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// Where it lies.
    pub buffer: Buffer,
    /// Its first byte.
    pub offset: usize,
    /// Its length in bytes.
    pub len: usize,
}

/// Where the buffers of one run lie.
#[derive(Clone, Copy)]
pub(crate) struct Memory {
    pub input: Source<'static>,
    pub output: Sink<'static>,
    pub scratch: Sink<'static>,
}

impl Memory {
    #[inline(always)]
    pub fn source(&self, span: Span) -> Source<'static> {
        let buffer = match span.buffer {
            Buffer::Input => self.input,
            Buffer::Output => self.output.as_source(),
            Buffer::Scratch => self.scratch.as_source(),
        };
        buffer.part(span.offset, span.len)
    }

    #[inline(always)]
    pub fn sink(&self, span: Span) -> Sink<'static> {
        match span.buffer {
            Buffer::Input => unreachable!("no schedule writes to its input"),
            Buffer::Output => self.output.part(span.offset, span.len),
            Buffer::Scratch => self.scratch.part(span.offset, span.len),
        }
    }
}

/// Steps are taken in order. Sends and receives only start, and go on until the next `Wait`. Those
/// between two ranks pair up in the order in which they start, and a send may not end before its
/// receive has started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant explains its fields")]
#[repr(u8)]
pub enum Step {
    /// Starts to send `bytes` to `to`, which is another rank.
    Send { to: Rank, bytes: Span },
    /// Starts to receive from `from` a message that must fill `into` exactly.
    Receive { from: Rank, into: Span },
    /// Waits for every send and receive so far. A schedule's end implies one.
    Wait,
    /// Copies between two spans of one length that do not overlap.
    Copy { from: Span, into: Span },
    /// `into = left ∘ right`, element by element, where `left` stands for the lower ranks. `into`
    /// is one of the operands or overlaps neither. Where it is `left`, the operation commutes.
    Reduce { left: Span, right: Span, into: Span },
}

/// The steps of one rank.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Schedule {
    /// What to do.
    pub steps: Vec<Step>,
    /// The bytes of [`Buffer::Scratch`] that the steps use.
    pub scratch_len: usize,
}

impl Schedule {
    /// Whether no step handles over `bytes`, and no send waits behind a receive of its own round.
    pub(crate) fn is_short(&self, bytes: usize) -> bool {
        let mut is_receiving = false;
        self.steps.iter().all(|step| match *step {
            Step::Send { bytes: span, .. } => !is_receiving && span.len <= bytes,
            Step::Receive { into, .. } => {
                is_receiving = true;
                into.len <= bytes
            }
            Step::Wait => {
                is_receiving = false;
                true
            }
            Step::Copy { into, .. } | Step::Reduce { into, .. } => into.len <= bytes,
        })
    }
}

/// Where a rank stands, which with the collective decides its schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// This rank.
    pub rank: Rank,
    /// The number of ranks.
    pub size: u32,
    /// Ranks outnumber cores, so each round costs a turn of the scheduler. The same on all ranks.
    pub crowded: bool,
}
