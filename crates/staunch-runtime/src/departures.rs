//! Tells the engine of the deaths that the host has seen.

use std::time::{Duration, Instant};

use staunch_core::Peer;
use staunch_rails::Departure;

use crate::turn::Phase;
use crate::{Level, Turn};

/// About how long the kernel takes to tear a victim down.
const TEARDOWN: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(crate) struct Departures {
    seen: u32,
    /// Victims that a network rail reaches. Their adapter may still be sending their last frames,
    /// which come before the death, so it is reported only when the process has wholly gone.
    exiting: Vec<Peer>,
    last_death: Option<Instant>,
}

impl Departures {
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
        self.runtime.host.departures() != self.state.departures.seen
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
        for (peer, how) in runtime.host.departed() {
            if self.has_failed(peer) || self.state.departures.exiting.contains(&peer) {
                continue;
            }
            if how == Departure::Died {
                if runtime.level() == Level::Fatal {
                    if runtime.launcher.as_ref().is_some_and(|it| !it.is_staunch_run()) {
                        self.state.witnesses.explain_fatal_death(peer);
                    }
                    runtime.end_job(1, |launcher| launcher.report_death(peer));
                }
                self.state.departures.last_death = Some(Instant::now());
            }
            // A rank finalizes only once all have entered finalize, where leaving equals dying.
            if how == Departure::Finalized || self.rail().shares_memory(peer) {
                self.peer_failed(peer);
                self.state.has_news = true;
            } else {
                self.state.departures.exiting.push(peer);
                runtime.host.ring_own_keeper();
            }
        }
    }

    pub(crate) fn notice_exits(&mut self) {
        let host = &self.runtime.host;
        let exiting = &mut self.state.departures.exiting;
        for peer in exiting.extract_if(.., |peer| host.has_exited(*peer)).collect::<Vec<_>>() {
            self.peer_failed(peer);
            self.state.has_news = true;
        }
    }
}
