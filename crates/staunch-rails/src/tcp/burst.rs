//! Gathers a burst of small frames into few segments.
//!
//! Nearly all the cost of a small write is that of sending its segment. So the kernel does the
//! gathering, on a corked socket, and has every frame when `send` returns. The next poll uncorks
//! it, and failing that the keeper does.
//!
//! A burst is a run of frames that come faster than they can be sent: the pause after one is
//! shorter than its write.

use std::time::Instant;

use staunch_core::Peer;

use super::Tcp;
use super::link::Connection;
use super::poller::Timer;
use super::tuning::{GATHER_TIME, LONE_FRAMES};

/// The small frames that one connection has taken since the last poll.
#[derive(Default)]
pub struct Run {
    polls: u64,
    frames: u32,
    pub is_corked: bool,
}

#[derive(Default)]
pub struct Burst {
    pub polls: u64,
    /// When the last write of a long run began. Short runs do not read the clock.
    write_began: Option<Instant>,
    /// A frame that comes before this follows that write in a burst.
    soon: Option<Instant>,
    corked: Vec<Peer>,
}

impl Burst {
    /// Corks the connection if the small frame that is about to be written is part of a burst.
    #[inline]
    pub fn before_write(&mut self, peer: Peer, connection: &mut Connection, push: &mut Timer) {
        let run = &mut connection.run;
        if run.polls != self.polls {
            (run.polls, run.frames) = (self.polls, 0);
        }
        run.frames = run.frames.saturating_add(1);
        if run.frames < LONE_FRAMES || run.is_corked {
            return;
        }
        let now = Instant::now();
        let is_burst = !self.corked.is_empty() || self.soon.is_some_and(|soon| now < soon);
        if is_burst && run.frames > LONE_FRAMES {
            run.is_corked = true;
            connection.stream.set_corked(true);
            self.corked.push(peer);
            push.ring_by(now + GATHER_TIME);
        } else {
            self.write_began = Some(now);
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
    /// Sends all that was gathered.
    #[inline]
    pub(super) fn end_burst(&mut self) {
        self.burst.polls += 1;
        if !self.burst.corked.is_empty() {
            self.uncork();
        }
    }

    fn uncork(&mut self) {
        for peer in self.burst.corked.drain(..) {
            if let Some(connection) = &mut self.links.get(peer).live {
                connection.run.is_corked = false;
                connection.stream.set_corked(false);
            }
        }
        self.poller.push.clear();
    }
}
