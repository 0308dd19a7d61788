//! The keeper's part in heartbeats, votes and aborts: the engine's clock, and what its verdicts do
//! to this process.

use std::time::{Duration, Instant};

use staunch_core::{Peer, RankSet};
use staunch_rails::Driven;
use staunch_witness::{Witnesses, say_last};

use crate::timeline::recorder;
use crate::turn::State;
use crate::{Level, Runtime, Turn};

/// How long an aborted rank stays to pass the news on, at most, and how often it looks meanwhile.
const LAST_WORDS: Duration = Duration::from_millis(500);
const GLANCE: Duration = Duration::from_micros(250);

/// How long a rank leaves the one that called the vote to end the job, at [`Level::Fatal`].
const DEFERENCE: Duration = Duration::from_secs(3);

pub(crate) struct Vigil {
    origin: Instant,
    sentenced_at: Option<Instant>,
}

impl Vigil {
    pub fn new() -> Self {
        Self { origin: Instant::now(), sentenced_at: None }
    }
}

struct Court<'a>(&'a mut Witnesses, &'a Runtime);

impl staunch_core::Witnesses for Court<'_> {
    fn subscribe(&mut self, peer: Peer) {
        self.0.subscribe(peer);
    }

    fn inquire(&mut self, peer: Peer, overdue: bool) {
        self.0.inquire(peer, overdue);
    }

    fn kill(&mut self, peer: Peer, code: i32, by: Peer) {
        self.0.kill(peer, code, by);
    }

    fn forget(&mut self, peer: Peer) {
        self.0.forget(peer);
    }

    fn record_vote(&mut self, count: u32) {
        self.0.record_vote(count);
    }

    fn ratify(&mut self, admissions: u32, rejected: &RankSet) -> bool {
        self.1.ratify(admissions, rejected)
    }

    fn dismiss(&mut self, peer: Peer) {
        self.0.dismiss(peer);
    }

    fn has_pulse(&self, peer: Peer, within: Duration) -> bool {
        self.0.has_pulse(peer, within)
    }
}

impl Turn {
    /// Gives the time within which it must be called again.
    pub(crate) fn keep_watch(&mut self, vigil: &mut Vigil) -> Duration {
        let (runtime, me, now) = (self.runtime, self.runtime.me(), Instant::now());
        let State { engine, witnesses, has_news, .. } = &mut *self.state;
        witnesses.pulse();
        let setbacks = engine.setbacks();
        let next_tick = engine.tick(now - vigil.origin, &mut Court(witnesses, runtime));
        *has_news |= engine.setbacks() != setbacks;

        if let Some((code, by)) = engine.own_sentence() {
            let has_spoken = !engine.owes_frames() && engine.rail().is_flushed();
            if has_spoken || now - *vigil.sentenced_at.get_or_insert(now) > LAST_WORDS {
                recorder::flush();
                witnesses.kill(me, code, by);
            }
            return GLANCE;
        }
        if engine.is_excluded() {
            witnesses.record_excluded();
        }
        let next = witnesses.next_service().map_or(next_tick, |it| it.min(next_tick));
        if self.runtime.level() == Level::Fatal && !self.runtime.spares.contains(&me) {
            self.end_job_for_silence();
        }
        next
    }

    /// At this level proof of a death ends the job before the engine has it. This is for the rest.
    fn end_job_for_silence(&mut self) {
        let me = self.runtime.me();
        self.collect_events();
        if let Some(peer) = self.indicted().filter(|peer| !self.runtime.spares.contains(peer)) {
            recorder::record_fatal("silence", Some(peer));
            say_last(format_args!(
                "rank {peer} has been out of reach for STAUNCH_DEADLINE, so rank {me} ends the job"
            ));
        } else if self.is_excluded() || self.first_failed().is_some() {
            std::thread::sleep(DEFERENCE);
            recorder::record_fatal("lost_contact", None);
            say_last(format_args!(
                "the job has lost contact with some ranks, so rank {me} ends it"
            ));
        } else {
            return;
        }
        self.runtime.end_job(1, |launcher| launcher.abort(1));
    }
}
