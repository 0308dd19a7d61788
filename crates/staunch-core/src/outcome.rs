//! How an operation ends.

use crate::{CommId, Peer, Rank, Tag};

/// Why an operation did not succeed. Processes are named by their number in the job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The process has stopped for good.
    ProcFailed(Peer),
    /// As `ProcFailed`, where it was aborted or killed on request.
    ProcAborted(Peer),
    /// A wildcard receive might have been for this dead process. It stays posted.
    ProcFailedPending(Peer),
    /// There is no way to this process, which may be alive. The operation had no effect.
    Network(Peer),
    /// The same, but the operation is under way, and stays so.
    NetworkPending(Peer),
    /// The communicator was revoked.
    Revoked,
    /// A death or a recover has ended the communicator's epoch.
    Reset,
    /// A bounded resource is full. The operation had no effect, and can be tried again.
    Exhausted,
    /// A rebuild found too few replacements, and changed nothing.
    OutOfSpares,
    /// The process has entered finalize or freed the communicator, and will never do its part.
    Left(Peer),
    /// The message was longer than the buffer, which holds its front unless it is fail-atomic.
    Truncated,
    /// A one-sided operation reached outside the memory that its target has attached.
    OutOfWindow,
    /// This process gave up a collective.
    Abandoned(Peer),
    /// This process found that the members disagree on a collective's lengths, or on a policy.
    Mismatched(Peer),
    /// The job ended first.
    Finalized,
    /// The rest of the job has given this process up, or it can reach no majority.
    Excluded,
}

impl Fault {
    /// The process whose death this reports.
    #[inline]
    pub fn victim(self) -> Option<Peer> {
        match self {
            Self::ProcFailed(peer) | Self::ProcAborted(peer) => Some(peer),
            _ => None,
        }
    }
}

/// Why a process is known to have failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// The kernel of its host said so.
    Proof,
    /// It was silent for the deadline, and this process saw the vote against it pass.
    Vote,
    /// It said that it had given up.
    Resignation,
    /// Another process knew.
    Report,
}

/// A message's envelope.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    /// The sender, in the communicator.
    pub source: Rank,
    /// The tag.
    pub tag: Tag,
    /// The bytes that were sent.
    pub len: usize,
}

/// What an operation gives back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    /// A send, a collective, a split that left this rank out, or most failures.
    Nothing,
    /// It was cancelled in time, and had no effect.
    Cancelled,
    /// A receive, whole or truncated.
    Message(Status),
    /// An agreement, which gives its flag even with a fault.
    Flag(u32),
    /// A new communicator, which the caller must free.
    Communicator(CommId),
}

/// The end of an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// What it gives back.
    pub value: Value,
    /// Why it failed, if it did.
    pub fault: Option<Fault>,
}

impl Outcome {
    /// A success with nothing to give back.
    pub const DONE: Self = Self { value: Value::Nothing, fault: None };
}

impl From<Value> for Outcome {
    #[inline]
    fn from(value: Value) -> Self {
        Self { value, fault: None }
    }
}

impl From<Fault> for Outcome {
    #[inline]
    fn from(fault: Fault) -> Self {
        Self { value: Value::Nothing, fault: Some(fault) }
    }
}
