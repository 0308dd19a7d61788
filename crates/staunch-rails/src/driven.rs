//! What a process asks of a real rail, beyond what the engine does: sleep, upkeep and counters.

use std::os::fd::RawFd;
use std::time::Duration;

use staunch_core::Peer;
use staunch_core::rail::Rail;

/// Finds the address that a peer published for a rail at start-up. It may block on the launcher,
/// so a rail asks once for each peer, on first use.
pub type Directory = Box<dyn FnMut(Peer) -> Option<Vec<u8>> + Send>;

/// What should make a rail's descriptors readable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interest {
    /// Callers are driving the rail, and the keeper's next timed turn is near. As `Urgent`, but a
    /// rail that cannot tell urgent frames from others wakes the keeper for neither.
    Attended,
    /// Urgent frames, dials and broken connections: no caller sleeps. Other frames may wake it too.
    Urgent,
    /// Also any other event, and room after a full send: a caller sleeps, and the keeper wakes it.
    Everything,
}

/// A rail that the callers and the keeper of a process take turns to drive, under one lock.
pub trait Driven: Rail + Send {
    /// The descriptors that the keeper sleeps on. They stay the same while the rail lives.
    fn descriptors(&self) -> Vec<RawFd>;

    /// Asks for one wake-up through the descriptors. What happened earlier may not cause one, so
    /// poll until `None`, and retry full sends, between this and sleeping.
    fn arm(&mut self, interest: Interest);

    /// Quiets the descriptors and runs the rail's timers. The keeper calls it first in each turn.
    fn service(&mut self);

    /// How soon `service` must run even if no descriptor is readable.
    fn next_service(&self) -> Option<Duration>;

    /// Whether every frame that was taken would still arrive if this process ended now.
    fn is_flushed(&self) -> bool {
        true
    }

    /// Lets go of the program's memory that was kept registered for later transfers.
    fn unpin(&mut self) {}

    /// Reports each counter by a name that starts with the rail's, such as `shm.frames_sent`.
    fn counters(&self, report: &mut dyn FnMut(&'static str, u64));
}
