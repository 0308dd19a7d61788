//! Gathers a burst of small frames into few segments.
//!
//! A burst is a run of frames that come faster than they can be sent: the pause after one is
//! shorter than its write. Sends that need not end yet wait in the engine, and come as a batch.
//! For the others the kernel does the gathering, on a corked socket, and so has every frame when
//! `send` returns. The next poll ends a burst of either kind, and failing that the keeper does.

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
    /// Frames are held back, and the keeper's timer is set.
    is_under_way: bool,
    corked: Vec<Peer>,
}

impl Burst {
    /// Whether the connection's next small frame is part of a burst, whose end is then seen to.
    #[inline]
    pub fn claims(&mut self, run: &Run, push: &mut Timer) -> bool {
        if run.polls != self.polls || run.frames < LONE_FRAMES {
            return false;
        }
        if !self.is_under_way {
            let now = Instant::now();
            self.is_under_way = self.soon.is_some_and(|soon| now < soon);
            if self.is_under_way {
                push.ring_by(now + GATHER_TIME);
            }
        }
        self.is_under_way
    }

    /// Corks the connection if the small frame that is about to be written is part of a burst.
    #[inline]
    pub fn before_write(&mut self, peer: Peer, connection: &mut Connection, push: &mut Timer) {
        let run = &mut connection.run;
        if run.is_corked {
            return;
        }
        if self.claims(run, push) {
            run.is_corked = true;
            connection.stream.set_corked(true);
            return self.corked.push(peer);
        }
        if run.polls != self.polls {
            (run.polls, run.frames) = (self.polls, 0);
        }
        run.frames = run.frames.saturating_add(1);
        if run.frames >= LONE_FRAMES {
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
        if self.burst.is_under_way {
            self.burst.is_under_way = false;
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
