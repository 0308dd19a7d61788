//! The rail's sizes and times.

use std::time::Duration;

/// The longest payload, and the longest eager message: past it, the copy out of the receive buffer
/// costs more than the answer to an offer.
pub const MAX_PAYLOAD: usize = 256 << 10;
/// What one receive can take in. A connection holds a buffer only while it has unreported bytes.
pub const BUFFER_BYTES: usize = 768 << 10;
/// Empty buffers that are kept.
pub const SPARE_BUFFERS: usize = 2;

/// A stream of long messages is written this much at a time. With a prefix that fills four of the
/// kernel's largest packets, and does not spill into a fifth.
pub const WRITE_BYTES: usize = 252 << 10;
/// Exposed memory goes in pieces of this size, between which frames get through. Each costs a further receive.
pub const PIECE_BYTES: usize = 4 * WRITE_BYTES;
/// The longest lead. The request for the rest has ample time to come.
pub const LEAD_BYTES: usize = 8 << 20;
/// Offers that go without a lead after one was wasted, which bounds the waste where receives are late.
pub const OFFERS_AFTER_WASTE: u8 = 32;
/// What a receive takes beyond the current record while a piece may follow, which is best not
/// copied.
pub const LOOKAHEAD_BYTES: usize = 4 << 10;
/// A receive of this much of a piece, with more to come, is acknowledged at once.
pub const PROMPT_ACK_BYTES: usize = 32 << 10;
/// Reads under way on one connection.
pub const MAX_READS: usize = 1 << 16;
/// Between the turns of a keeper that carries on a read, which lets a caller have the lock.
pub const STAND_IN_PAUSE: Duration = Duration::from_micros(50);
/// What a drain takes beyond what has arrived. The sender's kernel may hold about this much, which
/// on one machine follows at once.
pub const DRAIN_SLACK_BYTES: usize = 8 << 20;

/// Up to this many connections, trying each costs less than asking epoll and then receiving.
pub const DIRECT_CONNECTIONS: usize = 4;
/// Between a caller's looks at the listeners, if there is any connection.
pub const LOOK_PAUSE: Duration = Duration::from_millis(5);
/// The same while a handshake is under way.
pub const STEP_PAUSE: Duration = Duration::from_micros(50);
/// Events taken from epoll at a time.
pub const EVENT_BATCH: usize = 64;

/// Frames to one peer that always go at once, after each poll.
pub const LONE_FRAMES: u32 = 4;
/// Or fewer, once they have had this many bytes.
pub const LONE_BYTES: usize = 128 << 10;
/// The longest payload that the kernel gathers with others.
pub const GATHERED_BYTES: usize = 8 << 10;
/// How long the end of a burst waits, if the program does not poll.
pub const GATHER_TIME: Duration = Duration::from_micros(200);
/// The same for sends that have not ended, once the program has itself ended so many bursts in time.
/// A timer that is due before the kernel's next tick can cost a virtual machine as much as two writes.
pub const TRUSTING_TIME: Duration = Duration::from_millis(4);
pub const PUNCTUAL_BURSTS: u32 = 8;

/// The launcher carries only short values.
pub const MAX_ADDRESS_BYTES: usize = 200;
/// The head start of each of a peer's addresses over the next.
pub const STAGGER: Duration = Duration::from_millis(100);
/// The pause after an address first fails. Each failure doubles it.
pub const FIRST_PAUSE: Duration = Duration::from_millis(2);
/// The longest pause, which is also how long a connect may take, since the kernel's own retries are
/// a second or more apart. It grows from the first of these to the second as an outage lasts.
pub const LONGEST_PAUSE: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(1)];
/// Between those, it is the age of the dial divided by this.
pub const PAUSES_IN_AGE: u32 = 50;
/// How long a peer that was reached before may at first take over a step of a handshake. Each such
/// wait in vain doubles it.
pub const REDIAL_STEP_TIME: Duration = Duration::from_millis(250);
/// How long the other end may otherwise take over each step.
pub const HANDSHAKE_TIME: Duration = Duration::from_secs(5);
/// Failed dials are not reported for this long, in which the engine learns if the peer has died.
pub const QUIET_TIME: Duration = Duration::from_secs(2);
/// Unproven connections that are kept.
pub const MAX_GUESTS: usize = 128;
/// How long one is safe from being put out for another, so that a crowd of members gets through.
pub const GUEST_GRACE: Duration = Duration::from_millis(100);
/// Connections accepted from one listener before those already accepted are heard.
pub const ACCEPT_BATCH: usize = 16;
/// How long listeners rest when there is no place or descriptor for another connection.
pub const ACCEPT_PAUSE: Duration = Duration::from_millis(10);

/// How long a rail that is dropped waits for its last frames to arrive.
pub const LINGER: Duration = Duration::from_secs(1);
