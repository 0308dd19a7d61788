//! Tells the program of faults without its having to communicate.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use crossbeam::queue::ArrayQueue;
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use staunch_core::{Condition, Evidence, Notice, Peer, Role, Symptom};

use crate::{Runtime, Turn, unwind};

/// Events that can wait to be read. Later ones are counted and dropped.
const CAPACITY: usize = 1024;

/// What happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    /// A process has stopped for good, or been given up.
    ProcFailed,
    /// A process was aborted or killed on request, with this code.
    ProcAborted(i32),
    /// A communicator was revoked.
    Revoked,
    /// A death emptied a RESET communicator.
    Reset,
    /// The network has a fault that a communicator's notices ask for.
    Network(Condition),
    /// It has that fault no longer.
    Repaired(Condition),
    /// This process has been given up.
    Excluded,
    /// So many events were dropped, because the queue was full.
    Overflow(u64),
}

/// Something that has happened to the job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    /// What happened.
    pub kind: EventKind,
    /// The process that it happened to, or whose death caused it.
    pub peer: Option<Peer>,
    /// The other end of a link or a path, which is this process if that is an end.
    pub other_peer: Option<Peer>,
    /// The [name](staunch_core::Engine::name) of the communicator that it happened to.
    pub comm: Option<u64>,
    /// When this process learnt of it.
    pub time: SystemTime,
    /// The rail that reached `peer`.
    pub rail: Option<&'static str>,
    /// How a death is known.
    pub evidence: Option<Evidence>,
}

impl Event {
    fn new(kind: EventKind) -> Self {
        let time = SystemTime::now();
        Self { kind, peer: None, other_peer: None, comm: None, time, rail: None, evidence: None }
    }

    /// Why it is believed.
    pub fn reason(&self) -> &'static str {
        match (self.kind, self.evidence) {
            (_, Some(Evidence::Proof)) => "the kernel of its host reported its end",
            (_, Some(Evidence::Vote)) => "it was silent for the deadline, and was voted out",
            (_, Some(Evidence::Resignation)) => "it said that it had been excluded",
            (_, Some(Evidence::Report)) => "another rank reported it",
            (EventKind::Revoked, _) if self.peer.is_some() => "a death fell in its error range",
            (EventKind::Revoked, _) => "a member revoked it",
            (EventKind::Reset, _) => "a member died",
            (EventKind::Network(condition), _) => match condition {
                Condition::Partition(_) => "no rank on this side can reach it",
                Condition::Link(_) => "the best path stopped answering, and another way answers",
                Condition::Degraded { symptom, .. } => match symptom {
                    Symptom::Rate => "the path delivers much more slowly than it used to",
                    Symptom::RoundTrip => "the path's round trip is much longer than it used to be",
                    Symptom::Retransmissions => {
                        "the path repeats many more packets than it used to"
                    }
                },
            },
            (EventKind::Repaired(condition), _) => match condition {
                Condition::Partition(_) => "every living rank that was cut off answers again",
                Condition::Link(_) => "the best path answers again, and has the traffic back",
                Condition::Degraded { .. } => "the path does about as well as it used to",
            },
            (EventKind::Excluded, _) => "it reached no majority, or the others voted it out",
            _ => "the queue of events was full",
        }
    }

    /// What to do next.
    pub fn advice(&self) -> &'static str {
        match self.kind {
            EventKind::ProcFailed | EventKind::ProcAborted(_) => {
                "acknowledge it, or shrink or recover each communicator that it was in"
            }
            EventKind::Revoked => "shrink the communicator",
            EventKind::Reset => "recover the communicator",
            EventKind::Network(condition) => match condition {
                Condition::Partition(_) => {
                    "work with this side, and save state: at the deadline only one side goes on"
                }
                Condition::Link(_) => "nothing is lost; send less between them if speed matters",
                Condition::Degraded { is_global: false, .. } => "move traffic off that path",
                Condition::Degraded { is_global: true, .. } => {
                    "communicate less, since paths between other hosts are degraded too"
                }
            },
            EventKind::Repaired(Condition::Partition(_)) => {
                "recover each channel, and each communicator, that gave a network error"
            }
            EventKind::Repaired(_) => "use it as before",
            EventKind::Excluded => "save what is worth saving, and exit",
            EventKind::Overflow(_) => "ask each communicator for its state, and read events sooner",
        }
    }
}

type Callback = Arc<dyn Fn(Event) + Send + Sync>;

/// A bounded lock-free queue, whose descriptor is readable while it is not empty.
pub struct Events {
    queue: ArrayQueue<Event>,
    dropped: AtomicU64,
    signal: OwnedFd,
    callback: Mutex<Option<Callback>>,
    /// Some thread is in the callback, which is neither shared nor entered twice.
    is_calling: AtomicBool,
}

impl Events {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self {
            queue: ArrayQueue::new(CAPACITY),
            dropped: AtomicU64::new(0),
            signal: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
            callback: Mutex::new(None),
            is_calling: AtomicBool::new(false),
        })
    }

    /// Has each event given to `callback`, on a thread of the program that waits or tests, with no
    /// lock held. `None` leaves events in the queue again.
    pub fn set_callback(&self, callback: Option<Callback>) {
        let mut slot = self.callback.lock().unwrap_or_else(PoisonError::into_inner);
        let old = std::mem::replace(&mut *slot, callback);
        // Dropping it may run the program's code.
        drop(slot);
        drop(old);
    }

    /// Only one thread adds at a time, since it holds the engine's lock.
    fn push(&self, event: Event) {
        // Once one is dropped all are, until that is reported, so the report marks the gap.
        if self.dropped.load(SeqCst) > 0 || self.queue.push(event).is_err() {
            self.dropped.fetch_add(1, SeqCst);
        }
        self.raise();
    }

    fn pop(&self) -> Option<Event> {
        let overflow = || Some(self.dropped.swap(0, SeqCst)).filter(|&lost| lost > 0);
        let event = self.queue.pop().or_else(|| Some(Event::new(EventKind::Overflow(overflow()?))));
        if self.is_empty() {
            _ = rustix::io::read(&self.signal, &mut [0; 8]);
            // One that came just before the read would otherwise go unannounced.
            if !self.is_empty() {
                self.raise();
            }
        }
        event
    }

    fn raise(&self) {
        _ = rustix::io::write(&self.signal, &1_u64.to_ne_bytes());
    }

    fn is_empty(&self) -> bool {
        self.queue.is_empty() && self.dropped.load(SeqCst) == 0
    }

    /// Looks at the callback, if it has work and no thread is in it. A clone may be its last, so
    /// none is dropped under the engine's lock.
    fn due_callback<T>(&self, look: impl FnOnce(&Callback) -> T) -> Option<T> {
        if self.is_empty() || self.is_calling.load(Relaxed) {
            return None;
        }
        self.callback.lock().unwrap_or_else(PoisonError::into_inner).as_ref().map(look)
    }
}

impl AsFd for Events {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.signal.as_fd()
    }
}

impl Runtime {
    /// The oldest event, for which it waits until `timeout` if there is one. At a level that has no
    /// events it gives `None` at once.
    pub fn next_event(&'static self, timeout: Option<Duration>) -> Option<Event> {
        let (events, began) = (self.events()?, Instant::now());
        if events.is_empty() {
            self.lock().collect_events();
        }
        loop {
            let left = timeout.map(|timeout| timeout.saturating_sub(began.elapsed()));
            let event = events.pop();
            if event.is_some() || left == Some(Duration::ZERO) {
                return event;
            }
            let left = left.and_then(|left| Timespec::try_from(left).ok());
            _ = poll(&mut [PollFd::new(events, PollFlags::IN)], left.as_ref());
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn is_readable(events: &Events) -> bool {
        poll(&mut [PollFd::new(events, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
    }

    #[test]
    fn overflow_is_reported_where_the_gap_is_and_the_descriptor_follows_the_queue() {
        let events = Events::new().unwrap();
        let push = |code| events.push(Event::new(EventKind::ProcAborted(code)));
        let pop = || events.pop().map(|event| event.kind);
        assert!(!is_readable(&events));
        (0..CAPACITY as i32 + 2).for_each(push);
        assert_eq!(pop(), Some(EventKind::ProcAborted(0)));
        push(-1);
        (1..CAPACITY as i32).for_each(|code| assert_eq!(pop(), Some(EventKind::ProcAborted(code))));
        assert!(is_readable(&events));
        assert_eq!((pop(), pop()), (Some(EventKind::Overflow(3)), None));
        assert!(!is_readable(&events));
        push(5);
        assert!(is_readable(&events));
        assert_eq!(pop(), Some(EventKind::ProcAborted(5)));
    }
}
