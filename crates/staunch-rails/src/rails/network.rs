//! The rails that reach other hosts. A new one is a variant here and in [`Kind`].

use std::io;

use staunch_core::memory::Source;

use super::choice::Kind;
use super::{RailsConfig, RailsError};
use crate::{Verbs, VerbsConfig};

/// Boxed, to keep the state of the shm path close together.
pub(super) enum Network {
    Verbs(Box<Verbs>),
}

/// Evaluates an expression for whichever rail is open, by static dispatch.
macro_rules! on_network {
    ($network:expr, $rail:ident => $call:expr) => {
        match $network {
            $crate::rails::network::Network::Verbs($rail) => $call,
        }
    };
}
pub(super) use on_network;

impl Network {
    /// Checks that a rail could be opened.
    pub fn probe(kind: Kind, devices: Option<&str>) -> Result<(), RailsError> {
        match kind {
            Kind::Shm => Ok(()),
            Kind::Verbs => Verbs::probe(devices).map_err(|cause| RailsError::absent(kind, cause)),
        }
    }

    /// Opens a rail, unless it is not a network's.
    pub fn open(kind: Kind, config: RailsConfig) -> Result<Option<Self>, RailsError> {
        let RailsConfig { me, size, job, devices, host, directory, .. } = config;
        let local_index = host.local_index();
        match kind {
            Kind::Shm => Ok(None),
            Kind::Verbs => {
                Verbs::open(VerbsConfig { me, size, job, local_index, devices, directory })
                    .map(|verbs| Some(Self::Verbs(verbs.into())))
                    .map_err(|cause| RailsError::absent(kind, cause))
            }
        }
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Verbs(_) => Kind::Verbs,
        }
    }

    pub fn address(&self) -> Vec<u8> {
        on_network!(self, rail => rail.address())
    }

    /// # Safety
    /// The memory is writable, and keeps its pages until `deregister` or the rail's drop.
    pub unsafe fn register(&mut self, bytes: Source<'static>) -> Result<(), RailsError> {
        // SAFETY: the caller's promise.
        on_network!(self, rail => unsafe { rail.register(bytes) }.map_err(io::Error::other))
            .map_err(|cause| RailsError::Memory { len: bytes.len(), cause })
    }

    pub fn deregister(&mut self, bytes: Source<'static>) {
        on_network!(self, rail => rail.deregister(bytes));
    }
}
