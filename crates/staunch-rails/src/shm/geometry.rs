//! How large the rings are, and where each lies in the board's file.

use staunch_core::rail::Limits;

use super::memory::CONTROL_BYTES;
use crate::host::RINGS_OFFSET;

/// What a rank's rings take at most, if it talks to every local rank in both directions.
const BUDGET_BYTES: usize = 6 << 20;
/// Four of the longest frames, and a page for the rest.
const MAX_RING_BYTES: usize = 4 * MAX_PAYLOAD + (4 << 10);
const MIN_RING_BYTES: usize = 4 << 10;
/// Past this size, an offer's round trip adds little to a message's time.
const MAX_PAYLOAD: usize = 256 << 10;

/// The same on every rank of a host.
#[derive(Clone, Copy, Debug)]
pub(super) struct Geometry {
    /// A whole number of pages, control words included.
    pub ring_bytes: usize,
}

impl Geometry {
    pub fn new(ranks: usize, page: usize) -> Self {
        let share = BUDGET_BYTES / (2 * (ranks.max(2) - 1));
        Self { ring_bytes: (share.clamp(MIN_RING_BYTES, MAX_RING_BYTES) / page).max(1) * page }
    }

    pub fn limits(self) -> Limits {
        // An idle ring may hold back one frame and waste another at its end, and must take a third.
        let max_payload = MAX_PAYLOAD.min(1 << ((self.ring_bytes - CONTROL_BYTES) / 4).ilog2());
        Limits { max_payload, eager: max_payload, lossless: true }
    }

    /// The rings among the first `n` slots are the first `n * n`, so more slots only extend the file.
    pub fn offset(self, from: usize, to: usize) -> u64 {
        self.file_len(from.max(to))
            + (if from < to { from } else { from + to } * self.ring_bytes) as u64
    }

    pub fn file_len(self, slots: usize) -> u64 {
        RINGS_OFFSET + (slots * slots * self.ring_bytes) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rings_shrink_as_ranks_grow() {
        let sizes = |ranks| {
            let geometry = Geometry::new(ranks, 4096);
            (geometry.ring_bytes >> 10, geometry.limits().max_payload)
        };
        assert_eq!(sizes(1), (1028, 262_144));
        assert_eq!(sizes(4), (1024, 131_072));
        assert_eq!(sizes(16), (204, 32768));
        assert_eq!(sizes(64), (48, 8192));
        assert_eq!(sizes(256), (12, 2048));
        assert_eq!(sizes(4096), (4, 512));
    }

    #[test]
    fn rings_tile_the_file() {
        let geometry = Geometry::new(9, 4096);
        let mut offsets: Vec<_> = (0..81).map(|pair| geometry.offset(pair / 9, pair % 9)).collect();
        offsets.sort_unstable();
        let tiles = (RINGS_OFFSET..geometry.file_len(9)).step_by(geometry.ring_bytes);
        assert_eq!(offsets, tiles.collect::<Vec<_>>());
    }
}
