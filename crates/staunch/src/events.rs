//! Hearing of faults without communicating.

use std::fmt;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use staunch_core::Condition;
use staunch_runtime::{self as runtime, Runtime};

use crate::level::require_interactive;
use crate::{CommunicatorId, Job, Result, Symptom};

/// What happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EventKind {
    /// A process has stopped for good, or been given up.
    ProcFailed,
    /// A process was aborted or killed on request.
    #[non_exhaustive]
    ProcAborted {
        /// As [`Communicator::abort_code`](crate::Communicator::abort_code) gives it.
        code: i32,
    },
    /// A communicator was revoked.
    Revoked,
    /// A death emptied a communicator whose [mode](crate::MessageMode) is reset.
    Reset,
    /// No rank on this side can reach some members, of which [`Event::job_rank`] is the lowest.
    /// Like the other faults of the network, it is told only as [`Notices`](crate::Notices) ask.
    Partition,
    /// All of those that live can be reached again.
    PartitionRepaired,
    /// The best path between two ranks has failed, and their traffic goes another way.
    LinkFailed,
    /// Their traffic is back on the best path.
    LinkRepaired,
    /// The path between two ranks has become lastingly worse.
    #[non_exhaustive]
    Degraded {
        /// How it shows.
        symptom: Symptom,
        /// The paths that are degraded now have no one host in common.
        is_global: bool,
    },
    /// That path is well again.
    DegradationRepaired,
    /// This process has been given up.
    Excluded,
    /// The queue was full, and the events that belong here were dropped.
    #[non_exhaustive]
    Overflow {
        /// How many.
        lost: u64,
    },
}

/// Something that has happened to the job. It prints as one line for a log.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// What happened.
    pub kind: EventKind,
    /// The process that it happened to, or whose death caused it, as a rank of the world.
    pub job_rank: Option<usize>,
    /// The other end of a link or a path, which is this process if that is an end.
    pub other_job_rank: Option<usize>,
    /// The communicator that it happened to, or whose notices asked for it.
    pub communicator: Option<CommunicatorId>,
    /// When this process learnt of it.
    pub time: SystemTime,
    /// The rail that reached `job_rank`, as [`Job::rail_to`] names it.
    pub rail: Option<&'static str>,
    /// Why it is believed, for people to read.
    pub reason: &'static str,
    /// What to do next, for people to read.
    pub advice: &'static str,
}

impl Event {
    fn new(event: runtime::Event) -> Self {
        Self {
            kind: match event.kind {
                runtime::EventKind::ProcFailed => EventKind::ProcFailed,
                runtime::EventKind::ProcAborted(code) => EventKind::ProcAborted { code },
                runtime::EventKind::Revoked => EventKind::Revoked,
                runtime::EventKind::Reset => EventKind::Reset,
                runtime::EventKind::Network(condition) => match condition {
                    Condition::Partition(_) => EventKind::Partition,
                    Condition::Link(_) => EventKind::LinkFailed,
                    Condition::Degraded { symptom, is_global, .. } => {
                        EventKind::Degraded { symptom: Symptom::from_inner(symptom), is_global }
                    }
                },
                runtime::EventKind::Repaired(condition) => match condition {
                    Condition::Partition(_) => EventKind::PartitionRepaired,
                    Condition::Link(_) => EventKind::LinkRepaired,
                    Condition::Degraded { .. } => EventKind::DegradationRepaired,
                },
                runtime::EventKind::Excluded => EventKind::Excluded,
                runtime::EventKind::Overflow(lost) => EventKind::Overflow { lost },
            },
            job_rank: event.peer.map(|peer| peer as usize),
            other_job_rank: event.other_peer.map(|peer| peer as usize),
            communicator: event.comm.map(CommunicatorId),
            time: event.time,
            rail: event.rail,
            reason: event.reason(),
            advice: event.advice(),
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            EventKind::ProcFailed => write!(f, "a process has died"),
            EventKind::ProcAborted { code } => write!(f, "a process was aborted with code {code}"),
            EventKind::Revoked => write!(f, "a communicator was revoked"),
            EventKind::Reset => write!(f, "a communicator was reset"),
            EventKind::Partition => write!(f, "the network is partitioned"),
            EventKind::PartitionRepaired => write!(f, "a partition has healed"),
            EventKind::LinkFailed => write!(f, "a link has failed"),
            EventKind::LinkRepaired => write!(f, "a link was repaired"),
            EventKind::Degraded { is_global: false, .. } => write!(f, "a path is degraded"),
            EventKind::Degraded { is_global: true, .. } => write!(f, "the network is degraded"),
            EventKind::DegradationRepaired => write!(f, "a path is well again"),
            EventKind::Excluded => write!(f, "this process has been excluded"),
            EventKind::Overflow { lost } => write!(f, "{lost} events were lost"),
        }?;
        if let Some(rank) = self.job_rank {
            match self.other_job_rank {
                Some(other) => write!(f, " (ranks {rank} and {other} of the job"),
                None => write!(f, " (rank {rank} of the job"),
            }?;
            self.rail.iter().try_for_each(|rail| write!(f, ", on {rail}"))?;
            write!(f, ")")?;
        }
        write!(f, ": {}; {}", self.reason, self.advice)
    }
}

/// The process's one queue of events, from [`Job::events`]. Each event goes to one reader.
///
/// Events arrive while the program computes. The [descriptor](AsFd) is readable while there are
/// some, for `poll` or `epoll`; it is only to be watched, never read.
///
/// ```
/// use staunch::{EventKind, Level};
///
/// let job = staunch::init_ft(Level::Interactive)?;
/// let (events, copy) = (job.events()?, job.world().duplicate()?);
/// copy.revoke();
/// let event = events.poll().expect("this process has seen the revoke");
/// assert_eq!((event.kind, event.communicator), (EventKind::Revoked, Some(copy.id())));
/// # Ok::<(), staunch::Error>(())
/// ```
#[derive(Clone)]
pub struct Events {
    runtime: &'static Runtime,
    queue: &'static runtime::Events,
}

impl Job {
    /// The queue of events, which has been filling since start-up. Below
    /// [`Level::Interactive`](crate::Level::Interactive) there is none.
    pub fn events(&self) -> Result<Events> {
        require_interactive(self.runtime, "the queue of events")?;
        let queue = self.runtime.events().expect("that level has one");
        Ok(Events { runtime: self.runtime, queue })
    }
}

impl Events {
    /// The oldest event, if there is one.
    pub fn poll(&self) -> Option<Event> {
        self.wait(Duration::ZERO)
    }

    /// The oldest event, for which it sleeps no longer than `timeout`.
    pub fn wait(&self, timeout: Duration) -> Option<Event> {
        self.runtime.next_event(Some(timeout)).map(Event::new)
    }

    /// Has each event given to `callback`, in place of any earlier one.
    ///
    /// It runs on a thread of the program, inside a call that waits for or tests a request or a
    /// message, and never twice at once. It may make calls, such as a revoke; the call that it
    /// interrupted goes on when it returns. If it panics, only that event is lost.
    pub fn set_callback(&self, callback: impl Fn(Event) + Send + Sync + 'static) {
        self.queue.set_callback(Some(Arc::new(move |event| callback(Event::new(event)))));
    }

    /// Leaves events in the queue again. A call of the callback on another thread may outlast it.
    pub fn clear_callback(&self) {
        self.queue.set_callback(None);
    }
}

impl AsFd for Events {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.queue.as_fd()
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}
