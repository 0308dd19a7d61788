//! Why the rail cannot start, or cannot have what it asked for.

use std::io;

use rustix::process::{Resource, getrlimit};
use staunch_ibverbs_sys::LoadError;

/// What the verbs rail is missing.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum VerbsError {
    /// libibverbs is absent or too old.
    #[error(transparent)]
    Library(#[from] LoadError),
    /// The host has no adapter that libibverbs can drive.
    #[error(
        "libibverbs finds no RDMA device; check that the driver and ib_uverbs are loaded, \
         ibverbs-providers is installed and /dev/infiniband is visible"
    )]
    NoDevice,
    /// `STAUNCH_DEVICE` cannot be parsed.
    #[error("STAUNCH_DEVICE entry {entry:?} is not NAME[:PORT[:GID]], such as mlx5_0:1:3")]
    Syntax {
        /// The entry at fault.
        entry: String,
    },
    /// `STAUNCH_DEVICE` names a device, port or GID that does not exist.
    #[error("STAUNCH_DEVICE asks for {wanted}, which does not exist; there is: {present}")]
    NotFound {
        /// What was named.
        wanted: String,
        /// What could have been named.
        present: String,
    },
    /// None of the ports to choose from can carry traffic.
    #[error("no usable RDMA port: {reasons}")]
    NoUsablePort {
        /// What is wrong with each.
        reasons: String,
    },
    /// A peer's port cannot exchange packets with this one.
    #[error("the peer's RDMA port cannot be reached: {reason}")]
    Unreachable {
        /// How the two differ.
        reason: String,
    },
    /// Memory could not be pinned, and the process has a limit on that.
    #[error(
        "{call} failed ({source}) under a locked-memory limit of {} KiB; raise it with \
         `ulimit -l unlimited`, memlock in /etc/security/limits.conf, or LimitMEMLOCK=infinity \
         in the launcher's systemd unit",
        limit_bytes / 1024
    )]
    LockedMemory {
        /// The call that failed.
        call: &'static str,
        /// `RLIMIT_MEMLOCK`.
        limit_bytes: u64,
        /// Its error.
        source: io::Error,
    },
    /// Another call failed.
    #[error("{call} failed: {source}")]
    Call {
        /// The call.
        call: &'static str,
        /// Its error.
        source: io::Error,
    },
}

impl VerbsError {
    pub(super) fn from_call(call: &'static str) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Call { call, source }
    }

    /// Blames the locked-memory limit where it can explain the failure of a call that pins memory.
    pub(super) fn when_pinning(self) -> Self {
        match (self, getrlimit(Resource::Memlock).current) {
            (Self::Call { call, source }, Some(limit_bytes))
                if matches!(source.raw_os_error(), Some(libc::ENOMEM | libc::EPERM)) =>
            {
                Self::LockedMemory { call, limit_bytes, source }
            }
            (error, _) => error,
        }
    }
}
