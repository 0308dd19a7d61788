//! Why a rank could not join the others on its host.

use std::io;

use staunch_core::Peer;

/// Why a rank could not join the others on its host.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum HostError {
    /// A system call failed.
    #[error("cannot {action}: {cause}")]
    System {
        /// What was being done.
        action: &'static str,
        /// What the system said.
        cause: io::Error,
    },
    /// The job's socket on this host belongs to another user.
    #[error("the job's meeting socket on this host belongs to another user (uid {0})")]
    OtherUser(u32),
    /// The shared memory was laid out by another version.
    #[error("ranks on this host run different versions of Staunch")]
    OtherVersion,
    /// A rank's number does not fit the job.
    #[error("rank {rank} is not in a job of {size}")]
    NotInJob {
        /// The rank.
        rank: Peer,
        /// The number of ranks in the job.
        size: u32,
    },
    /// Two processes claim one rank.
    #[error("another process on this host is already rank {0} of this job")]
    RankTaken(Peer),
    /// The board has no slot left.
    #[error("a job can have at most {0} ranks on one host")]
    TooManyRanks(usize),
    /// A rank began to join and did not get through.
    #[error("another rank on this host failed to start")]
    Incomplete,
}

/// For `map_err`: names what was being done when a system call failed.
pub(super) fn failed_to<E: Into<io::Error>>(action: &'static str) -> impl Fn(E) -> HostError {
    move |cause| HostError::System { action, cause: cause.into() }
}
