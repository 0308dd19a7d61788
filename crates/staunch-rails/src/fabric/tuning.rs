//! The rail's sizes and times, in one place.

use std::time::Duration;

/// One receive or bounce buffer: a whole number of cache lines.
pub const BUFFER_BYTES: usize = EAGER_BYTES + 128;
/// The longest message that is sent before its receive is known.
pub const EAGER_BYTES: usize = 8192;
/// The longest frame that is injected, where the provider allows as much.
pub const INJECT_BYTES: usize = 512;
/// The longest name of an endpoint.
pub const NAME_BYTES: usize = 96;
/// Shorter transfers are copied, unless their memory is already registered.
pub const WORTH_REGISTERING_BYTES: usize = 128 << 10;
/// The longest piece of a read. The end of each shows that the peer is still there.
pub const PIECE_BYTES: usize = 4 << 20;

/// The most slots of a provider's queue that are used. Some say that they have `SIZE_MAX`.
pub const MOST_SLOTS: usize = 1 << 16;
/// Receives that are kept posted, where the provider allows as many.
pub const RECEIVE_BUFFERS: usize = 256;
/// Buffers that are mapped and registered at a time.
pub const BUFFER_GROWTH: usize = 32;
/// Completions that are taken with one call.
pub const POLL_BATCH: usize = 16;
/// Batches that a poll takes before it gives up, if none has an event.
pub const BATCHES_PER_POLL: usize = 64;
/// Empty batches in a row that show that nothing has arrived. A layered provider gives one when it
/// has only moved messages between its layers.
pub const EMPTY_BATCHES: usize = 3;

/// Frames that a peer may have yet to take. It is told when half of them have been taken.
pub const WINDOW: u16 = 128;
/// Sends and injects that one peer may have in the provider's queue, while that is empty.
pub const SHARE: usize = 64;
/// Further sends for the rail's own frames.
pub const CONTROL_SENDS: usize = 4;
/// Pieces of reads that one peer may have in the provider's queue.
pub const PIECES_IN_FLIGHT: usize = 8;
/// The same for a put or a get that is no longer than a buffer.
pub const SHORT_PIECES_IN_FLIGHT: usize = 32;

/// How often the rail looks at the peers from which it awaits something.
pub const TICK: Duration = Duration::from_millis(100);
/// The same while the process waits to leave.
pub const HURRIED_TICK: Duration = Duration::from_millis(2);
/// How long a peer may show no progress before its connection counts as broken.
pub const PATIENCE: Duration = Duration::from_secs(5);
/// How long a peer that answers may lack a frame, or a read may outlive its connection.
pub const GRACE: Duration = Duration::from_millis(300);
/// How long a process starts no read after a peer's lost read has cost it reads from others.
pub const QUARANTINE: Duration = Duration::from_secs(1);
/// The shortest and longest pause before a call that said "try again" is repeated.
pub const RETRY_PAUSES: (Duration, Duration) = (Duration::from_micros(100), TICK);
/// Until a refusal has lasted this long, every send asks the provider again.
pub const BRIEF_REFUSAL: Duration = Duration::from_millis(1);
/// After a refusal this long, a process that is leaving no longer stays to acknowledge frames.
pub const LASTING_REFUSAL: Duration = Duration::from_millis(20);
/// The shortest and longest pause between the keeper's looks at a provider that cannot wake it.
pub const LOOK_PAUSES: (Duration, Duration) =
    (Duration::from_micros(200), Duration::from_millis(10));
/// Polls between looks at the clock while a timer runs.
pub const POLLS_PER_CLOCK: u32 = 64;
/// How long a rail that is dropped waits for its last frames to arrive.
pub const LINGER: Duration = Duration::from_millis(100);

/// A pause that adds at most a quarter to a wait that has lasted `so_far`.
pub fn pause(so_far: Duration, (shortest, longest): (Duration, Duration)) -> Duration {
    (so_far / 4).clamp(shortest, longest)
}
