//! What an engine has done and what it holds, in numbers.

use super::Engine;
use crate::rail::Rail;

/// Counts of the engine's rarer events.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counters {
    /// Messages that arrived before their receive.
    pub unexpected_messages: u64,
    /// Short messages that waited for their receive because credit had run out.
    pub sends_without_credit: u64,
    /// Leading pieces of control frames that were too long for the rail.
    pub fragments_sent: u64,
    /// Connections that broke.
    pub breaks: u64,
    /// Reads that failed, so that their messages came in frames.
    pub failed_reads: u64,
    /// Frames that were sent again after a break.
    pub frames_replayed: u64,
    /// Frames that were dropped for being out of sequence.
    pub duplicates_dropped: u64,
    /// Frames that were dropped for making no sense.
    pub malformed_frames: u64,
    /// Receives and collectives that failed with their data in a stage.
    pub stages_dropped: u64,
    /// Requests for a sign of life.
    pub pings: u64,
    /// Tests of one way to a peer.
    pub probes: u64,
    /// Moves of a channel to a worse way.
    pub failovers: u64,
    /// Moves back to the best way.
    pub failbacks: u64,
    /// Frames that were passed on for others.
    pub frames_relayed: u64,
    /// Votes that this process called and saw pass.
    pub votes_passed: u64,
    /// Puts and gets that the rail took.
    pub window_accesses: u64,
    /// Those of them that failed, and were done again in frames.
    pub failed_accesses: u64,
    /// Pieces of one-sided operations that came in frames, and that this process applied.
    pub pieces_served: u64,
}

/// What an engine holds. All but the communicators return to zero when a program's work is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Census {
    /// Requests that have not been taken.
    pub requests: usize,
    /// Messages that wait for a receive.
    pub unexpected: usize,
    /// Communicators, the engine's own and those that another member still uses included.
    pub communicators: usize,
}

impl<R: Rail> Engine<R> {
    /// Counts since start-up.
    pub fn counters(&self) -> Counters {
        self.counters
    }

    /// What is held now.
    pub fn census(&self) -> Census {
        Census {
            requests: self.requests.len(),
            unexpected: self.unexpected.count() + self.claimed.len() + self.parking.len(),
            communicators: self.comms.len(),
        }
    }
}
