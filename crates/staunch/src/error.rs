//! What can go wrong, and to whom.

use staunch_core::{Fault, Group, Outcome, Value};

use crate::{ErrorClass, Status};

/// The result of a Staunch call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call did not succeed.
///
/// `rank` is a process's number in the communicator of the call, and `job_rank` its number in the
/// job. That is its rank in the first [world](crate::Job::world), or for a replacement a higher one.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A process that the call depends on has stopped for good.
    #[error("{} has died", name(*rank, *job_rank))]
    #[non_exhaustive]
    ProcFailed {
        /// Its rank here.
        rank: usize,
        /// Its rank in the job.
        job_rank: usize,
    },
    /// As [`Self::ProcFailed`], where the process was aborted or killed on request.
    /// [`abort_code`](crate::Communicator::abort_code) says with what code.
    #[error("{} was aborted", name(*rank, *job_rank))]
    #[non_exhaustive]
    ProcAborted {
        /// Its rank here.
        rank: usize,
        /// Its rank in the job.
        job_rank: usize,
    },
    /// A nonblocking receive from any source might have been for a dead process. It stays posted,
    /// and can be waited for after [`acknowledge_failed`](crate::Communicator::acknowledge_failed).
    #[error("{} has died, and a receive from any source may have been for it", name(*rank, *job_rank))]
    #[non_exhaustive]
    ProcFailedPending {
        /// Its rank here.
        rank: usize,
        /// Its rank in the job.
        job_rank: usize,
    },
    /// There is no way to a process, which may be alive. The call had no effect. It comes only of
    /// [`Notices::PARTITION_ON_USE`](crate::Notices::PARTITION_ON_USE), and that rank gives it on
    /// this communicator until [`recover_channel`](crate::Communicator::recover_channel) or its
    /// failure. A collective that gives it is aborted for every member, as are later ones until
    /// [`recover`](crate::Communicator::recover).
    #[error("{} cannot be reached", name(*rank, *job_rank))]
    #[non_exhaustive]
    Network {
        /// Its rank here.
        rank: usize,
        /// Its rank in the job.
        job_rank: usize,
    },
    /// As [`Self::Network`], but the request is under way, and can be waited for again.
    #[error("{} cannot be reached, and a request is still under way", name(*rank, *job_rank))]
    #[non_exhaustive]
    NetworkPending {
        /// Its rank here.
        rank: usize,
        /// Its rank in the job.
        job_rank: usize,
    },
    /// A member has revoked the communicator. Only agree, shrink, rebuild and kill still work on it.
    #[error("the communicator was revoked")]
    Revoked,
    /// A death has emptied a communicator whose message mode is reset, or a recover has ended the
    /// epoch that the call was in. Only the repair calls work until it is recovered.
    #[error("the communicator was reset")]
    Reset,
    /// A bounded resource is full. The call had no effect, and can be tried again.
    #[error("{cause}")]
    #[non_exhaustive]
    Exhausted {
        /// Which resource, and what limits it.
        cause: String,
    },
    /// A [`rebuild`](crate::Communicator::rebuild) found too few spares, and could start no new
    /// processes. It has changed nothing, so a shrink can follow.
    #[error("there are too few spares to replace the dead, and no new process could be started")]
    OutOfSpares,
    /// A process has entered finalize or dropped the communicator, and will never do its part.
    #[error("{} has finalized or freed the communicator without doing its part", name(*rank, *job_rank))]
    #[non_exhaustive]
    Left {
        /// Its rank here.
        rank: usize,
        /// Its rank in the job.
        job_rank: usize,
    },
    /// A process gave up this collective or an earlier one: its scope ended in error, or its
    /// reduction panicked. Collectives work again on a shrunk communicator.
    #[error("{} abandoned a collective", name(*rank, *job_rank))]
    #[non_exhaustive]
    Abandoned {
        /// Its rank here.
        rank: usize,
        /// Its rank in the job.
        job_rank: usize,
    },
    /// A process found that the ranks gave different lengths to this collective or an earlier one,
    /// or different policies.
    #[error("{} found that the ranks disagree on the lengths of a collective, or on a policy", name(*rank, *job_rank))]
    #[non_exhaustive]
    Mismatched {
        /// Its rank here.
        rank: usize,
        /// Its rank in the job.
        job_rank: usize,
    },
    /// The message was longer than the buffer, which holds its front unless it is fail-atomic.
    #[error(
        "a message of {} bytes from rank {} with tag {} does not fit its buffer",
        status.bytes, status.source, status.tag
    )]
    #[non_exhaustive]
    Truncated {
        /// The message as it was sent.
        status: Status,
    },
    /// An operation on a [`Window`](crate::Window) reached beyond the target's elements. It had no
    /// effect, except that in a dynamic window a long one may have changed those that are attached.
    #[error("an operation reaches outside its target's window")]
    OutOfWindow,
    /// The request was cancelled before it matched, and had no effect.
    #[error("the request was cancelled")]
    Cancelled,
    /// The rest of the job has given this process up, or it can reach no majority. Every call that
    /// communicates fails from now on: save what is worth saving, and exit.
    #[error("this process has been excluded from the job")]
    Excluded,
    /// This process has left the job.
    #[error("this process has finalized")]
    Finalized,
    /// The call was wrong, and had no effect.
    #[error("invalid argument: {0}")]
    InvalidArgument(String),
    /// The job's level or the communicator's policy does not offer this. The call had no effect.
    #[error("{0}")]
    Unsupported(String),
    /// The process could not join its job.
    #[error("cannot start: {0}")]
    Start(String),
    /// More memory was asked for than there can be.
    #[error("{0}")]
    Memory(String),
}

fn name(rank: usize, job_rank: usize) -> String {
    if rank == job_rank {
        format!("rank {rank}")
    } else {
        format!("rank {rank} ({job_rank} in the job)")
    }
}

impl Error {
    /// Whether the cause is something that happened to the job rather than a mistake in the call.
    /// [`revoke`](crate::Communicator::revoke) and [`shrink`](crate::Communicator::shrink) get past
    /// every such error. They do not get past [`Self::Excluded`], and [`Self::Exhausted`] needs no
    /// repair, so neither counts.
    pub fn is_fault(&self) -> bool {
        matches!(
            self,
            Self::ProcFailed { .. }
                | Self::ProcAborted { .. }
                | Self::ProcFailedPending { .. }
                | Self::Network { .. }
                | Self::NetworkPending { .. }
                | Self::Revoked
                | Self::Reset
                | Self::Left { .. }
                | Self::Abandoned { .. }
        )
    }

    /// Its class, for [`Job::after`](crate::Job::after). Errors that programs cause have none.
    pub fn class(&self) -> Option<ErrorClass> {
        Some(match self {
            Self::ProcFailed { .. } => ErrorClass::ProcFailed,
            Self::ProcAborted { .. } => ErrorClass::ProcAborted,
            Self::ProcFailedPending { .. } => ErrorClass::ProcFailedPending,
            Self::Revoked => ErrorClass::Revoked,
            Self::Reset => ErrorClass::Reset,
            Self::Network { .. } => ErrorClass::Network,
            Self::NetworkPending { .. } => ErrorClass::NetworkPending,
            Self::Exhausted { .. } => ErrorClass::Exhausted,
            Self::OutOfSpares => ErrorClass::OutOfSpares,
            Self::Excluded => ErrorClass::Excluded,
            _ => return None,
        })
    }

    /// The rank of the other process that the error is about, in the communicator of the call.
    pub fn rank(&self) -> Option<usize> {
        match *self {
            Self::ProcFailed { rank, .. }
            | Self::ProcAborted { rank, .. }
            | Self::ProcFailedPending { rank, .. }
            | Self::Network { rank, .. }
            | Self::NetworkPending { rank, .. }
            | Self::Left { rank, .. }
            | Self::Abandoned { rank, .. }
            | Self::Mismatched { rank, .. } => Some(rank),
            Self::Truncated { status } => Some(status.source),
            _ => None,
        }
    }

    #[cold]
    pub(crate) fn invalid(problem: impl ToString) -> Self {
        Self::InvalidArgument(problem.to_string())
    }

    #[cold]
    pub(crate) fn from_fault(fault: Fault, value: Value, members: &Group) -> Self {
        let named = |peer, error: fn(usize, usize) -> Self| {
            error(members.rank_of(peer).unwrap_or(peer) as usize, peer as usize)
        };
        match fault {
            Fault::ProcFailed(peer) => {
                named(peer, |rank, job_rank| Self::ProcFailed { rank, job_rank })
            }
            Fault::ProcAborted(peer) => {
                named(peer, |rank, job_rank| Self::ProcAborted { rank, job_rank })
            }
            Fault::ProcFailedPending(peer) => {
                named(peer, |rank, job_rank| Self::ProcFailedPending { rank, job_rank })
            }
            Fault::Network(peer) => named(peer, |rank, job_rank| Self::Network { rank, job_rank }),
            Fault::NetworkPending(peer) => {
                named(peer, |rank, job_rank| Self::NetworkPending { rank, job_rank })
            }
            Fault::Left(peer) => named(peer, |rank, job_rank| Self::Left { rank, job_rank }),
            Fault::Abandoned(peer) => {
                named(peer, |rank, job_rank| Self::Abandoned { rank, job_rank })
            }
            Fault::Mismatched(peer) => {
                named(peer, |rank, job_rank| Self::Mismatched { rank, job_rank })
            }
            Fault::Truncated => Self::Truncated { status: Status::of(value) },
            Fault::OutOfWindow => Self::OutOfWindow,
            Fault::Revoked => Self::Revoked,
            Fault::Reset => Self::Reset,
            Fault::Exhausted => Self::Exhausted {
                cause: "this process holds STAUNCH_MAX_REQUESTS requests, or is out of memory or descriptors"
                    .into(),
            },
            Fault::OutOfSpares => Self::OutOfSpares,
            Fault::Finalized => Self::Finalized,
            Fault::Excluded => Self::Excluded,
        }
    }

    /// The value of an outcome that is a success.
    #[inline(always)]
    pub(crate) fn check(Outcome { value, fault }: Outcome, members: &Group) -> Result<Value> {
        match (value, fault) {
            (_, Some(fault)) => Err(Self::from_fault(fault, value, members)),
            (Value::Cancelled, None) => Err(Self::Cancelled),
            _ => Ok(value),
        }
    }
}

/// Not a `From`, which would put the runtime's types in the public interface.
pub(crate) fn finalized(_: staunch_runtime::Finalized) -> Error {
    Error::Finalized
}
