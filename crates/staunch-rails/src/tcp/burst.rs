//! Gathers a burst of frames into few segments.
//!
//! A burst is a run of frames that come faster than they can be sent: the pause after one is
//! shorter than its write. Sends that need not end yet wait in the engine, and come as a batch.
//! For small ones of the others the kernel does the gathering, on a corked socket, and so has every
//! frame when `send` returns. The next poll ends a burst of either kind, and failing that the keeper does.

use std::time::{Duration, Instant};

use staunch_core::Peer;

use super::Tcp;
use super::link::Connection;
use super::poller::Timer;
use super::tuning::{GATHER_TIME, LONE_BYTES, LONE_FRAMES, PUNCTUAL_BURSTS, TRUSTING_TIME};

/// The frames that one connection has taken since the last poll.
#[derive(Default)]
pub struct Run {
    polls: u64,
    frames: u32,
    bytes: usize,
    pub is_corked: bool,
}

impl Run {
    fn is_long(&self) -> bool {
        self.frames >= LONE_FRAMES || self.bytes >= LONE_BYTES
    }
}

#[derive(Default)]
pub struct Burst {
    pub polls: u64,
    /// When the last write of a long run began. Short runs do not read the clock.
    write_began: Option<Instant>,
    /// A frame that comes before this follows that write in a burst.
    soon: Option<Instant>,
    /// Frames are held back, and should go by then. The keeper's timer is set.
    due: Option<Instant>,
    /// The one peer for which they are, if it is one.
    sole_peer: Option<Peer>,
    /// How many of the last bursts were ended in time.
    punctual: u32,
    corked: Vec<Peer>,
}

impl Burst {
    /// Whether the connection's next frame is part of a burst, whose end is then seen to.
    #[inline]
    pub fn claims(&mut self, peer: Peer, run: &Run, push: &mut Timer) -> bool {
        if run.polls != self.polls || !run.is_long() {
            return false;
        }
        if self.due.is_none() {
            let now = Instant::now();
            if self.soon.is_some_and(|soon| now < soon) {
                (self.due, self.sole_peer) = (Some(now + GATHER_TIME), Some(peer));
                push.ring_by(now + self.patience());
            }
        }
        self.sole_peer.take_if(|other| *other != peer);
        self.due.is_some()
    }

    /// How long the keeper leaves the end of a burst to the program.
    fn patience(&self) -> Duration {
        if self.punctual < PUNCTUAL_BURSTS { GATHER_TIME } else { TRUSTING_TIME }
    }

    /// Puts off the end of the burst, if a batch to `peer` takes all that has been held back.
    pub fn prolong(&mut self, peer: Peer, push: &mut Timer) {
        if self.due.is_some() && self.sole_peer == Some(peer) && self.corked.is_empty() {
            let now = Instant::now();
            self.due = Some(now + GATHER_TIME);
            if push.is_due(now + self.patience() * 3 / 4) {
                push.ring_at(now + self.patience());
            }
        }
    }

    /// Corks the connection if the small frame that is about to be written is part of a burst.
    #[inline]
    pub fn gather(&mut self, peer: Peer, connection: &mut Connection, push: &mut Timer) {
        let run = &connection.run;
        // A small frame behind a few long ones may be what the peer is waiting for.
        if !run.is_corked && run.frames >= LONE_FRAMES && self.claims(peer, run, push) {
            // Its send ends, so the program has no cause to call again.
            self.due.into_iter().for_each(|due| push.ring_by(due));
            connection.run.is_corked = true;
            connection.stream.set_corked(true);
            self.corked.push(peer);
        }
    }

    #[inline]
    pub fn before_write(&mut self, run: &mut Run, len: usize) {
        if run.is_corked {
            return;
        }
        if run.polls != self.polls {
            *run = Run { polls: self.polls, ..Run::default() };
        }
        (run.frames, run.bytes) = (run.frames.saturating_add(1), run.bytes.saturating_add(len));
        if run.is_long() {
            self.write_began = Some(Instant::now());
        }
    }

    #[inline]
    pub fn after_write(&mut self) {
        if let Some(began) = self.write_began.take() {
            let now = Instant::now();
            self.soon = Some(now + (now - began).min(GATHER_TIME));
        }
    }
}

impl Tcp {
    /// For a poll, after which the engine sends what it has held back.
    #[inline]
    pub(super) fn end_burst(&mut self) {
        self.burst.polls += 1;
        if let Some(due) = self.burst.due.take() {
            let is_late = Instant::now() >= due;
            self.burst.punctual = if is_late { 0 } else { self.burst.punctual.saturating_add(1) };
            self.uncork();
            self.poller.push.clear();
        }
    }

    /// Sends all that the kernel has gathered.
    pub(super) fn uncork(&mut self) {
        for peer in self.burst.corked.drain(..) {
            if let Some(connection) = &mut self.links.get(peer).live {
                connection.run = Run::default();
                connection.stream.set_corked(false);
            }
        }
    }
}
