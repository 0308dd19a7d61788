//! Tells the engine of the deaths that the host and the witnesses have seen.

use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;
use staunch_core::Peer;
use staunch_rails::{Departure, Host, Testimony};

use crate::timeline::recorder;
use crate::turn::Phase;
use crate::{Level, Turn};

/// About how long the kernel takes to tear a victim down.
const TEARDOWN: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(crate) struct Departures {
    seen: u32,
    known: FxHashSet<Peer>,
    /// Victims that a network rail reaches. Their adapter may still be sending their last frames,
    /// which come before the death, so it is reported only when the process has wholly gone.
    exiting: Vec<Peer>,
    last_death: Option<Instant>,
}

impl Departures {
    #[inline(always)]
    pub fn has_news(&self, host: &Host) -> bool {
        host.departures() != self.seen
    }

    pub fn awaits_exit(&self) -> bool {
        !self.exiting.is_empty()
    }

    /// Whether a victim may be holding a core, so that a yield would queue behind it.
    pub fn is_teardown_likely(&self, now: Instant) -> bool {
        self.last_death.is_some_and(|death| now - death < TEARDOWN)
    }
}

impl Turn {
    #[inline(always)]
    pub(crate) fn has_new_departures(&self) -> bool {
        self.state.departures.has_news(&self.runtime.host)
    }

    #[inline(always)]
    pub(crate) fn notice_departures(&mut self) {
        if self.has_new_departures() {
            self.take_in_departures();
        }
    }

    #[cold]
    fn take_in_departures(&mut self) {
        let runtime = self.runtime;
        self.state.departures.seen = runtime.host.departures();
        if self.state.phase == Phase::Left {
            return;
        }
        self.state.departures.known.retain(|&peer| runtime.host.is_local(peer));
        for (peer, how) in runtime.host.departed() {
            if !self.state.departures.known.insert(peer) {
                continue;
            }
            if how == Departure::Died {
                self.end_job_if_fatal(peer);
                self.state.departures.last_death = Some(Instant::now());
            }
            if how == Departure::Finalized || self.rail().shares_memory(peer) {
                self.take_in_departure(peer);
            } else {
                self.state.departures.exiting.push(peer);
                runtime.host.ring_own_keeper();
            }
        }
    }

    pub(crate) fn notice_exits(&mut self) {
        let host = &self.runtime.host;
        // One that the launcher has reported may have been released since.
        let has_gone = |peer: &mut Peer| host.has_exited(*peer) || !host.is_local(*peer);
        let exiting = &mut self.state.departures.exiting;
        for peer in exiting.extract_if(.., has_gone).collect::<Vec<_>>() {
            self.take_in_departure(peer);
        }
    }

    /// Says whether any dead holder of a window's lock has now wholly gone.
    pub(crate) fn release_orphaned_locks(&mut self) -> bool {
        let host = &self.runtime.host;
        // One that was given up while it lived has no end to wait for.
        let is_exiting = |peer| host.departed().any(|it| it.0 == peer) && !host.has_exited(peer);
        let gone: Vec<_> =
            self.lingering_peers().iter().copied().filter(|&it| !is_exiting(it)).collect();
        gone.iter().for_each(|&peer| self.peer_is_gone(peer));
        !gone.is_empty()
    }

    fn take_in_departure(&mut self, peer: Peer) {
        if let Some(testimony) = self.runtime.host.testimony(peer) {
            self.act_on(peer, testimony);
        }
    }

    pub(crate) fn hear_witnesses(&mut self) {
        while let Some((peer, testimony)) = self.state.witnesses.next_testimony() {
            self.act_on(peer, testimony);
        }
        if self.state.witnesses.take_ring() {
            self.read_roster();
            self.state.has_news = true;
        }
    }

    fn act_on(&mut self, peer: Peer, testimony: Testimony) {
        match testimony {
            Testimony::Died { last_vote, abort } => {
                self.end_job_if_fatal(peer);
                self.peer_died(peer, last_vote, abort);
            }
            Testimony::Finalized { last_vote } => self.peer_finalized(peer, last_vote),
            Testimony::Held => self.peer_is_held(peer),
        }
        if !self.lingering_peers().is_empty() {
            self.runtime.host.ring_own_keeper();
        }
        self.state.has_news = true;
        self.collect_events();
    }

    pub(crate) fn end_job_if_fatal(&mut self, victim: Peer) {
        let runtime = self.runtime;
        // At this level a spare is never taken, so no one misses it.
        if runtime.level() == Level::Fatal && !runtime.spares.contains(&victim) {
            self.collect_events();
            recorder::record_fatal("death", Some(victim));
            if runtime.launcher.as_ref().is_some_and(|it| !it.is_staunch_run()) {
                self.state.witnesses.explain_fatal_death(victim);
            }
            runtime.end_job(1, |launcher| launcher.report_death(victim));
        }
    }
}
