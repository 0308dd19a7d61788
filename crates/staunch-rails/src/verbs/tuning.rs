//! The rail's sizes and times, in one place.

use std::time::Duration;

/// One receive or bounce buffer: a whole number of cache lines.
pub const BUFFER_BYTES: usize = EAGER_BYTES + 128;
/// The longest message that is sent before its receive is known.
pub const EAGER_BYTES: usize = 8192;
/// Inline sizes to ask for, until the adapter accepts one. With the first, an mlx5 work request
/// is 256 bytes.
pub const INLINE_BYTES: [u32; 5] = [220, 128, 64, 32, 0];
/// Shorter transfers are copied, unless their memory is already registered.
pub const WORTH_REGISTERING_BYTES: usize = 128 << 10;

/// What a rail pins.
pub struct Footprint {
    /// Buffers in the shared receive queue.
    pub receive_buffers: u32,
    /// Bounce buffers at the start.
    pub bounce_buffers: u32,
    pub completions: u32,
}

/// It fits the usual 8 MiB of locked memory.
pub const FULL: Footprint =
    Footprint { receive_buffers: 512, bounce_buffers: 256, completions: COMPLETIONS };
/// For an adapter that only stands by.
pub const SPARE: Footprint =
    Footprint { receive_buffers: 128, bounce_buffers: 32, completions: 2047 };
/// With less locked memory than this, a spare would take what large messages need.
pub const MEMORY_FOR_SPARE: u64 = 16 << 20;

/// Receives that are reposted with one call.
pub const REPOST_BATCH: usize = 32;
/// Completions that are taken with one call.
pub const POLL_BATCH: usize = 32;
/// Bounce buffers added when stalled connections hold them all.
pub const BOUNCE_GROWTH: u32 = 32;

/// Work requests that one connection may have outstanding.
pub const SEND_QUEUE_DEPTH: usize = 128;
/// Of which reads and writes: the rest stays free for frames.
pub const TRANSFERS_IN_FLIGHT: usize = 64;
/// No read is posted behind this many, since a frame would wait for the adapter to get to it.
pub const READS_IN_FLIGHT: usize = 16;
/// One send in this many asks for a completion.
pub const SIGNAL_EVERY: u32 = 32;
/// The completion queue's size, where the adapter allows it. One less than a power of two,
/// since providers add one and round up.
pub const COMPLETIONS: u32 = 8191;
/// Dial packets that may wait in each direction.
pub const DATAGRAMS: u32 = 256;

/// The wait for an acknowledgement is 4.096 µs << this: 268 ms.
pub const ACK_TIMEOUT: u8 = 16;
/// Retransmissions before a connection breaks. Soft-RoCE takes 7 to mean "for ever".
pub const RETRIES: u8 = 6;
/// A receiver with no buffer is tried again for ever: it is busy, which is not a fault.
pub const RNR_RETRIES: u8 = 7;
/// The code for a pause of 0.64 ms between those tries.
pub const RNR_TIMER: u8 = 12;

/// The first pause before a dial is repeated. Each later one is twice as long.
pub const FIRST_REDIAL: Duration = Duration::from_millis(10);
/// The longest pause between dials.
pub const LAST_REDIAL: Duration = Duration::from_secs(1);
/// Idle polls between looks at the clock while a dial is under way.
pub const POLLS_PER_CLOCK: u32 = 64;
/// Calls for one peer's address handle that may be under way at once.
pub const LOOKUPS: u8 = 2;
/// Threads that may wait for the kernel to resolve Ethernet addresses.
pub const RESOLVERS: usize = 32;
/// Of which those that repeat a call. The rest stay free for peers that may answer.
pub const RETRYING_RESOLVERS: usize = RESOLVERS / 2;
/// How long the local adapter gets to say that a broken queue pair is flushed.
pub const FLUSH_WAIT: Duration = Duration::from_millis(100);
/// How long a rail that is dropped waits for its last frames to be acknowledged.
pub const LINGER: Duration = Duration::from_secs(1);
