//! Why the fabric rail cannot be used.

use std::io;

use staunch_libfabric_sys::LoadError;

use crate::InterfaceError;

/// Why the fabric rail cannot be opened, or memory registered.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FabricError {
    /// The library is missing or too old.
    #[error(transparent)]
    Load(#[from] LoadError),
    /// No provider offers what the rail needs.
    #[error(
        "libfabric has no provider of reliable datagrams and remote reads{}; FI_LOG_LEVEL=info says why",
        asked.as_ref().map(|asked| format!(" under FI_PROVIDER={asked}")).unwrap_or_default()
    )]
    NoProvider {
        /// `FI_PROVIDER`.
        asked: Option<String>,
    },
    /// libfabric does not drive the adapter for which the rail would be opened.
    #[error(
        "libfabric offers no efa, cxi or opx provider for this host's adapter, only {best}; install \
         one that does, or name the rails in STAUNCH_RAILS"
    )]
    NotNative {
        /// The best provider that there is.
        best: String,
    },
    /// No provider has the device or address that was asked for.
    #[error("libfabric offers nothing on {wanted}; it offers {offered}")]
    NoDomain {
        /// The device, or the addresses.
        wanted: String,
        /// Each provider and domain.
        offered: String,
    },
    /// `STAUNCH_INTERFACE` selects nothing.
    #[error(transparent)]
    Interface(#[from] InterfaceError),
    /// A peer's address is malformed, or of another provider.
    #[error(
        "this rank uses {ours}, and the other {theirs}; give all the same FI_PROVIDER and libfabric"
    )]
    Mismatch {
        /// This end's provider, protocol and address format.
        ours: String,
        /// The peer's.
        theirs: String,
    },
    /// A call to libfabric failed.
    #[error("{call} failed: {reason}")]
    Call {
        /// Its name.
        call: &'static str,
        /// What libfabric said.
        reason: String,
    },
    /// The system refused memory or a descriptor.
    #[error("cannot get memory or a descriptor: {0}")]
    System(#[from] io::Error),
}
