//! Why a process could not join its job.

use staunch_core::{MAX_JOB_SIZE, Peer};
use staunch_rails::{HostError, RailsError};

/// The advice for a hard limit on descriptors that is too low.
pub const RAISE_DESCRIPTOR_LIMIT: &str = "raise it with nofile in /etc/security/limits.conf, \
    LimitNOFILE in the launcher's systemd unit, or a container's --ulimit nofile";

/// Why a process could not join its job.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message explains its variant")]
pub enum StartError {
    #[error("a process can join a job only once")]
    Repeated,
    #[error("a job can have at most {MAX_JOB_SIZE} ranks, and this one has {0}")]
    TooLarge(u32),
    #[error(
        "a rank of this job needs {needed} open files, but the hard limit is {limit} (ulimit -Hn); {RAISE_DESCRIPTOR_LIMIT}"
    )]
    TooFewDescriptors { needed: u64, limit: u64 },
    #[error(transparent)]
    Setting(#[from] crate::settings::Mistake),
    #[error(
        "every rank must have the same {what}, but rank 0 has `{first}` and rank {rank} has `{own}`"
    )]
    Mismatch { what: &'static str, rank: Peer, first: String, own: String },
    #[error("rank {0} did not describe the job as this version of Staunch does")]
    Stranger(Peer),
    #[error(
        "start-up waited for STAUNCH_DEADLINE ({}) and got no further: another rank has died, or needs longer to start",
        crate::settings::DEADLINE.current()
    )]
    Overdue,
    #[error(transparent)]
    Launcher(staunch_pmi::Error),
    #[error("a process that was spawned can run only one program that joins the job")]
    Late,
    #[error(transparent)]
    Seat(#[from] staunch_witness::NoSeat),
    #[error(transparent)]
    Host(#[from] HostError),
    #[error(transparent)]
    Rails(#[from] RailsError),
    #[error(transparent)]
    Timeline(#[from] crate::timeline::FileError),
    #[error("cannot {0}: {1}")]
    System(&'static str, std::io::Error),
}

impl From<staunch_pmi::Error> for StartError {
    fn from(error: staunch_pmi::Error) -> Self {
        match error {
            staunch_pmi::Error::TimedOut => Self::Overdue,
            other => Self::Launcher(other),
        }
    }
}
