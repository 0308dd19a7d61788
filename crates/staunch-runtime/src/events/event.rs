//! An event, and the words that explain it.

use std::time::SystemTime;

use staunch_core::{Condition, Evidence, Peer, Symptom};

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
    pub(super) fn new(kind: EventKind) -> Self {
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
