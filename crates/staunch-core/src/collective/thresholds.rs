//! Where one algorithm gives way to the next. Each test uses only what all ranks know.
//!
//! The figures come from weighing a message's start against its bytes, not from measurements.

const KIB: usize = 1024;

/// From here a round posts its receives first, so that a large message finds its buffer waiting.
pub const RECEIVE_FIRST_BYTES: usize = 8 * KIB;

/// From here a block is worth a message of its own, rather than a ride with others.
pub const LARGE_BLOCK_BYTES: usize = 4 * KIB;

/// From here an allreduce among three ranks or more is split into a block for each.
pub const LARGE_ALLREDUCE_BYTES: usize = 16 * KIB;

/// From here every other operation on one vector is split.
pub const LARGE_VECTOR_BYTES: usize = 64 * KIB;

/// A long reduction goes in segments with blocks of about this size, which bounds its scratch.
pub const SEGMENT_BLOCK_BYTES: usize = 512 * KIB;

/// A host's leader holds about this much of a long reduce at a time.
pub const LEADER_SEGMENT_BYTES: usize = 4096 * KIB;

/// Up to here an alltoall among many ranks forwards blocks to save messages.
pub const FORWARDED_BLOCK_BYTES: usize = 256;

/// The most peers that a direct exchange sends to, or receives from, at once.
pub const WINDOW: usize = 16;

/// An alltoall in place ends a round once it has set this much aside.
pub const WINDOW_SCRATCH_BYTES: usize = 1024 * KIB;

/// The most ranks that meet in one level of a crowded job's tree.
pub const FLAT_RANKS: usize = 32;

/// Whether `total` bytes in a block for each of `size` ranks should travel block by block. Up to
/// three ranks, there is no message to save.
pub fn goes_directly(total: usize, size: usize) -> bool {
    size <= 3 || total / size >= LARGE_BLOCK_BYTES
}

/// Whether a vector is large enough for an algorithm that takes a round for each rank.
pub fn bears_linear_rounds(len: usize, count: usize, size: usize) -> bool {
    len >= LARGE_VECTOR_BYTES && len / size >= LARGE_BLOCK_BYTES && count >= size
}
