//! The engine's bounds and batch sizes.

use std::time::Duration;

/// What an eager message costs in credit beyond its payload: about its place in a queue.
pub const ENVELOPE_COST: usize = 128;

/// Events that one nonblocking call takes in before it answers.
pub const EVENTS_PER_CALL: usize = 256;

/// Turns that the start of a long send gives to those before it, at most.
pub const TURNS_IN_SEND: usize = 8;

/// Schedules that a communicator keeps for reuse.
pub const CACHED_SCHEDULES: usize = 8;

/// The longest step of a collective that is tried without a run.
pub const SPRINT_BYTES: usize = 4 << 10;

/// The largest scratch memory that is kept between collectives.
pub const KEPT_SCRATCH_BYTES: usize = 16 << 20;

/// Bytes of scattered data in one chunk on a network. With its headers it fills three of the kernel's
/// largest packets, and does not spill into a fourth. With two, acknowledgements miss the sender's
/// writes, so that on loopback its pages are freed on the other core and it must keep taking cold ones.
pub const NETWORK_PIECE_BYTES: usize = 189 << 10;

/// Children on each level of the agreement tree, plus one.
pub const TREE_RADIX: u32 = 4;

/// The vigil's rounds in a deadline, at least. A host's silence takes ten more to be put to the vote.
pub const ROUNDS_IN_DEADLINE: u32 = 32;

/// The longest that a round of the vigil lasts, however long the deadline is.
pub const LONGEST_ROUND: Duration = Duration::from_secs(1);

/// The longest time between two looks at the ways that are in use. There are two in a round.
pub const LONGEST_BEAT: Duration = Duration::from_millis(250);

/// More than any rail puts in one frame.
pub const LONGEST_FRAME: usize = 1 << 20;

/// Sizes that the simulator shrinks to reach the edges quickly. The same on every rank.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// Eager bytes that one peer may have unreceived here. Past them it sends envelopes only.
    pub credit_bytes: usize,
    /// Unacknowledged bytes that are kept for one peer, on a rail that can break.
    pub replay_bytes: usize,
    /// Bytes of a burst's messages that are worth a call of the rail. Not zero.
    pub batch_bytes: usize,
    /// Bytes that one turn copies or reduces before it looks at the rails again.
    pub slice_bytes: usize,
    /// Bytes of scattered data in one chunk, on a rail where frames are cheap. Not zero. Contiguous
    /// data is copied faster, and has twice as many.
    pub piece_bytes: usize,
    /// About a core's share of the last cache. Once this much is being pulled at once from a peer
    /// on this host, what will not be read soon is stored round the caches.
    pub cached_bytes: usize,
    /// Requests that may be untaken at once, before the program's starts are refused.
    pub most_requests: usize,
}

impl Tuning {
    /// The sizes for a job of `size` ranks.
    pub fn for_job(size: u32) -> Self {
        Self {
            credit_bytes: ((64 << 20) / size as usize).clamp(64 << 10, 4 << 20),
            replay_bytes: 1 << 20,
            batch_bytes: 480 << 10,
            slice_bytes: 256 << 10,
            piece_bytes: 32 << 10,
            cached_bytes: 12 << 20,
            most_requests: 1 << 24,
        }
    }

    /// Whether a message of `len` bytes has mostly left the caches by the time that it is written.
    #[inline]
    pub(crate) fn is_huge(&self, len: usize) -> bool {
        len >= self.cached_bytes / 3
    }

    /// Whether a message of `len` bytes takes long enough to copy that a poll beside it is cheap.
    #[inline]
    pub(crate) fn is_bulky(&self, len: usize) -> bool {
        len > self.replay_bytes / 32
    }
}
