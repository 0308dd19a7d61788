//! Tells the program of faults without its having to communicate.

mod event;
mod queue;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use staunch_core::{Condition, Notice, Role};

pub use self::event::{Event, EventKind};
pub use self::queue::Events;
use crate::{Runtime, Turn, unwind};

impl Runtime {
    /// The oldest event, for which it waits until `timeout` if there is one. At a level that has no
    /// events it gives `None` at once.
    pub fn next_event(&'static self, timeout: Option<Duration>) -> Option<Event> {
        let events = self.events()?;
        if events.is_empty() {
            self.lock().collect_events();
        }
        events.wait(timeout)
    }
}

impl Turn {
    /// Moves the engine's notices to the queue.
    pub(crate) fn collect_events(&mut self) {
        while let Some(notice) = self.next_notice() {
            crate::timeline::recorder::record_notice(self, self.runtime.me(), notice);
            // What happened before a replacement had its world is no news to its program.
            let has_world = self.role() != Role::Spare;
            let Some(events) = self.runtime.events().filter(|_| has_world) else { continue };
            let (kind, peer, comm, evidence) = match notice {
                Notice::Failed { peer, evidence } => {
                    let kind = self.abort_code(peer).map(EventKind::ProcAborted);
                    (kind.unwrap_or(EventKind::ProcFailed), Some(peer), None, Some(evidence))
                }
                Notice::Network { comm, condition, is_over } => {
                    let comm = Some(self.name(comm));
                    events.push(Event { comm, ..self.network_event(condition, is_over) });
                    self.state.has_news = true;
                    continue;
                }
                Notice::Trace(_) => continue,
                Notice::Excluded => (EventKind::Excluded, Some(self.runtime.me()), None, None),
                Notice::Revoked { comm, victim } => (EventKind::Revoked, victim, Some(comm), None),
                Notice::Reset { comm, victim } => {
                    (EventKind::Reset, Some(victim), Some(comm), None)
                }
            };
            let (comm, rail) =
                (comm.map(|it| self.name(it)), peer.map(|it| self.rail().rail_name(it)));
            events.push(Event { peer, comm, rail, evidence, ..Event::new(kind) });
            self.state.has_news = true;
        }
    }

    fn network_event(&self, condition: Condition, is_over: bool) -> Event {
        let me = self.runtime.me();
        let (peer, other_peer) = match condition {
            Condition::Partition(peer) => (peer, None),
            Condition::Link([low, high]) | Condition::Degraded { pair: [low, high], .. } => {
                if low == me { (high, Some(low)) } else { (low, Some(high)) }
            }
        };
        // Which rail joins two other processes is not known here.
        let rail = other_peer.is_none_or(|it| it == me).then(|| self.rail().rail_name(peer));
        let kind = if is_over { EventKind::Repaired } else { EventKind::Network };
        Event { peer: Some(peer), other_peer, rail, ..Event::new(kind(condition)) }
    }

    pub(crate) fn has_events_for_callback(&mut self) -> bool {
        self.collect_events();
        self.runtime.events().and_then(|events| events.due_callback(|_| ())).is_some()
    }

    /// Says whether it ran. A panic in it goes no further, because this thread may be waiting with
    /// buffers in flight.
    pub(crate) fn run_event_callback(&mut self) -> bool {
        let Some(events) = self.runtime.events() else { return false };
        self.collect_events();
        let Some(callback) = events.due_callback(Arc::clone) else { return false };
        // The engine's lock orders this with the test in `due_callback`.
        events.is_calling.store(true, Relaxed);
        self.state.unlocked(|| {
            unwind::contain(move || events.pop().into_iter().for_each(|event| callback(event)))
        });
        events.is_calling.store(false, Relaxed);
        true
    }
}
