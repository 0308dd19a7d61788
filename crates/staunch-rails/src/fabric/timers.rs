//! The rail's own deadlines.
//!
//! A provider may say "try again" for ever, lose an injected frame without a word, or quietly make a
//! new connection in place of one that lost frames. So a peer that has not acknowledged everything is
//! probed at each tick without progress, and the connection breaks if that brings none.

use std::cell::Cell;
use std::time::{Duration, Instant};

use staunch_core::Peer;

use super::Fabric;
use super::link::{Debts, Link};
use super::tuning::{GRACE, HURRIED_TICK, LASTING_REFUSAL, TICK};

pub struct Timers {
    pub patience: Duration,
    /// Peers from which the rail awaits something.
    watched: Vec<Peer>,
    /// Peers for which the provider has said "try again".
    pub retries: Vec<Peer>,
    last_tick: Instant,
    /// The process has asked whether it may leave, and may not.
    is_hurried: Cell<bool>,
}

impl Timers {
    pub fn new(patience: Duration) -> Self {
        let (watched, retries) = Default::default();
        Self { patience, watched, retries, last_tick: Instant::now(), is_hurried: Cell::new(false) }
    }

    fn next_tick(&self) -> Instant {
        self.last_tick + if self.is_hurried.get() { HURRIED_TICK } else { TICK }
    }
}

impl Link {
    fn owes_news(&self) -> bool {
        let flow = &self.flow;
        flow.arrived != flow.told_arrived && flow.arrived != flow.told_taken
    }

    /// Whether to stay would help neither end, because all has arrived or the connection is lost.
    /// A refusal does not show that it is lost: the provider's queue may be full of injected frames.
    fn is_flushed(&self) -> bool {
        let is_refused = || self.refused_since.is_some_and(|it| it.elapsed() > LASTING_REFUSAL);
        !self.is_up
            || (self.flow.arrived_there == self.flow.sent && (!self.owes_news() || is_refused()))
    }
}

impl Fabric {
    /// Starts the clock for a peer, unless it is running.
    #[cold]
    pub(super) fn watch(&mut self, peer: Peer) {
        if let Some(link) = self.links.get(peer).filter(|link| link.waiting_since.is_none()) {
            let now = *link.waiting_since.insert(Instant::now());
            // It is owed a whole tick before the first probe.
            link.has_advanced = true;
            self.start_ticking(now);
            self.timers.watched.push(peer);
        }
    }

    pub(super) fn start_ticking(&mut self, now: Instant) {
        if !self.is_ticking() {
            self.timers.last_tick = now;
        }
        self.alarm.ring_by(self.timers.next_tick());
    }

    fn is_ticking(&self) -> bool {
        !self.timers.watched.is_empty()
            || self.transfers.is_reading()
            || self.timers.is_hurried.get()
    }

    /// Whether every frame has arrived, and every sender knows it. If not, the ticks come faster.
    pub(super) fn check_flushed(&self) -> bool {
        let is_flushed = self.links.all().all(Link::is_flushed);
        if !is_flushed {
            self.timers.is_hurried.set(true);
            self.alarm.ring_by(self.timers.next_tick());
        }
        is_flushed
    }

    /// Does what is due, and sets the alarm for what is not.
    pub(super) fn run_timers(&mut self, now: Instant) {
        for peer in std::mem::take(&mut self.timers.retries) {
            let Some(link) = self.links.get(peer) else { continue };
            if let Some(time) = link.retry_at.filter(|&time| time > now) {
                self.alarm.ring_by(time);
                self.timers.retries.push(peer);
            } else {
                (link.retry_at, link.is_resting) = (None, false);
                if link.is_up {
                    self.note_room(peer);
                }
                self.pay_debts(peer);
            }
        }
        self.retry_reads(now);
        if self.is_ticking() && now >= self.timers.next_tick() {
            self.tick(now);
        }
        if self.is_ticking() {
            self.alarm.ring_by(self.timers.next_tick());
        }
    }

    fn tick(&mut self, now: Instant) {
        self.timers.last_tick = now;
        let is_hurried = self.timers.is_hurried.take();
        for peer in std::mem::take(&mut self.timers.watched) {
            if self.check_on(peer, now, is_hurried) {
                self.timers.watched.push(peer);
                self.pay_debts(peer);
            } else if let Some(link) = self.links.get(peer) {
                link.waiting_since = None;
            }
        }
        if is_hurried {
            self.acknowledge_all();
        }
        self.check_on_reads(now);
    }

    /// So that no peer waits for word from a process that is leaving.
    fn acknowledge_all(&mut self) {
        for peer in self.links.open.clone() {
            if let Some(link) = self.links.get(peer).filter(|link| link.owes_news()) {
                link.debts.ack = true;
                self.pay_debts(peer);
            }
        }
    }

    /// Says whether the peer still needs watching.
    fn check_on(&mut self, peer: Peer, now: Instant, is_hurried: bool) -> bool {
        let Some(link) = self.links.get(peer) else { return false };
        let has_advanced = std::mem::take(&mut link.has_advanced);
        if has_advanced {
            (link.waiting_since, link.lacking_since) = (Some(now), None);
        }
        let is_settled = link.flow.sent == link.flow.taken_there
            && link.debts == Debts::default()
            && !link.is_wanted
            && (link.refused_since.is_none() || !link.is_up);
        if is_settled {
            return false;
        }
        let has_lasted = |since: Option<Instant>, limit| since.is_some_and(|it| now - it > limit);
        if has_lasted(link.waiting_since, self.timers.patience)
            || has_lasted(link.lacking_since, GRACE)
        {
            tracing::debug!(peer, link.is_up, "no progress before the deadline");
            self.counters.deadlines_passed += 1;
            if link.is_up {
                self.break_connection(peer);
                return true;
            }
            (link.debts, link.refused_since) = (Debts::default(), None);
            if std::mem::take(&mut link.is_wanted) {
                self.report_break(peer);
            }
            return false;
        }
        // With a send in the provider's queue, another would only wait behind it.
        if link.holding.sends == 0 && (is_hurried || !has_advanced) {
            link.debts.probe |= link.is_up;
            link.debts.hello |= link.is_wanted;
        }
        true
    }
}
