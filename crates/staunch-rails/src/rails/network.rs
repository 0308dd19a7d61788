//! The rails that reach other hosts. A new one is a variant here and in [`Kind`].

use std::io;

use staunch_core::memory::Source;

use super::card::Cards;
use super::choice::Kind;
use super::{RailsConfig, RailsError};
use crate::{Directory, Fabric, FabricConfig, Tcp, TcpConfig, Verbs, VerbsConfig};

/// Boxed, to keep the state of the shm path close together.
pub(super) enum Network {
    Fabric(Box<Fabric>),
    Verbs(Box<Verbs>),
    Tcp(Box<Tcp>),
    Spare(Box<Verbs>),
}

/// Evaluates an expression for a network rail, by static dispatch.
macro_rules! on_network {
    ($network:expr, $rail:ident => $call:expr) => {
        match $network {
            $crate::rails::network::Network::Fabric($rail) => $call,
            $crate::rails::network::Network::Verbs($rail)
            | $crate::rails::network::Network::Spare($rail) => $call,
            $crate::rails::network::Network::Tcp($rail) => $call,
        }
    };
}
pub(super) use on_network;

impl Network {
    /// Checks that a rail could be opened.
    pub fn probe(kind: Kind, config: &RailsConfig) -> Result<(), RailsError> {
        match kind {
            Kind::Shm | Kind::Tcp | Kind::Spare => Ok(()),
            Kind::Fabric => Fabric::probe(&fabric_config(config, Box::new(|_| None)))
                .map_err(|cause| RailsError::absent(kind, cause)),
            Kind::Verbs => Verbs::probe(config.devices.as_deref())
                .map_err(|cause| RailsError::absent(kind, cause)),
        }
    }

    /// Whether to open a rail that no setting asks for.
    fn suits_host(kind: Kind, config: &RailsConfig, forgone: &mut Vec<String>) -> bool {
        let why_not = match kind {
            // Elsewhere our own rails do as well, and libfabric is slow to load.
            Kind::Fabric if Fabric::is_native() => {
                let Err(cause) = Fabric::probe_native(&fabric_config(config, Box::new(|_| None)))
                else {
                    return true;
                };
                forgone.push(format!("doing without the fabric rail: {cause}"));
                cause.to_string()
            }
            Kind::Fabric => "this host has no EFA, Slingshot or Omni-Path adapter".into(),
            _ => match Self::probe(kind, config) {
                Ok(()) => return true,
                Err(error) => error.to_string(),
            },
        };
        tracing::info!("passes over {}: {why_not}", kind.name());
        false
    }

    /// Opens a rail, unless it is not a network's.
    fn open(kind: Kind, config: &RailsConfig, cards: &Cards) -> Result<Option<Self>, RailsError> {
        let &RailsConfig { me, size, job, .. } = config;
        let directory = cards.directory(kind);
        match kind {
            Kind::Shm => Ok(None),
            Kind::Fabric => Fabric::open(fabric_config(config, directory))
                .map(|fabric| Some(Self::Fabric(fabric.into())))
                .map_err(|cause| RailsError::absent(kind, cause)),
            Kind::Verbs => Verbs::open(verbs_config(config, directory))
                .map(|verbs| Some(Self::Verbs(verbs.into())))
                .map_err(|cause| RailsError::absent(kind, cause)),
            Kind::Spare => Verbs::open_spare(verbs_config(config, directory))
                .map(|spare| spare.map(|verbs| Self::Spare(verbs.into())))
                .map_err(|cause| RailsError::absent(kind, cause)),
            Kind::Tcp => {
                let (secret, interfaces) = (config.secret.clone(), config.interfaces.clone());
                let one_host = config.host.is_only_host();
                Tcp::open(TcpConfig { me, size, job, secret, interfaces, one_host, directory })
                    .map(|tcp| Some(Self::Tcp(tcp.into())))
                    .map_err(|cause| RailsError::absent(kind, cause))
            }
        }
    }

    /// Opens those of `kinds` that are `required`, and the others that suit this host. The last is
    /// required if there is no other. Also gives a warning for each that was done without.
    pub fn open_all(
        kinds: &[Kind],
        required: &[Kind],
        config: &RailsConfig,
        cards: &Cards,
    ) -> Result<(Vec<Self>, Vec<String>), RailsError> {
        let (mut networks, mut forgone) = (Vec::new(), Vec::new());
        for &kind in kinds {
            let has_verbs = networks.iter().any(|it: &Self| it.kind() == Kind::Verbs);
            if kind == Kind::Spare && !has_verbs {
                continue;
            }
            if required.contains(&kind) || (networks.is_empty() && kinds.last() == Some(&kind)) {
                networks.extend(Self::open(kind, config, cards)?);
            } else if Self::suits_host(kind, config, &mut forgone) {
                match Self::open(kind, config, cards) {
                    Ok(network) => networks.extend(network),
                    // The hardware is there, and the user expects its speed.
                    Err(error) => forgone.push(format!("doing without a rail: {error}")),
                }
            }
        }
        for network in &networks {
            tracing::info!("has opened {} on {}", network.kind().name(), network.place());
        }
        Ok((networks, forgone))
    }

    /// Its device, or its addresses.
    pub fn place(&self) -> String {
        match self {
            Self::Fabric(fabric) => format!("{} through {}", fabric.device(), fabric.provider()),
            Self::Verbs(verbs) | Self::Spare(verbs) => verbs.device().into(),
            Self::Tcp(tcp) => {
                let addresses = tcp.listening_on().iter().map(|address| address.ip().to_string());
                addresses.collect::<Vec<_>>().join(", ")
            }
        }
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Fabric(_) => Kind::Fabric,
            Self::Verbs(_) => Kind::Verbs,
            Self::Tcp(_) => Kind::Tcp,
            Self::Spare(_) => Kind::Spare,
        }
    }

    pub fn grow(&mut self, size: u32) {
        on_network!(self, rail => rail.grow(size));
    }

    pub fn address(&self) -> Vec<u8> {
        on_network!(self, rail => rail.address())
    }

    /// Whether this rail and the one that published `address` can talk. Both must say the same.
    pub fn check_address(&self, address: &[u8]) -> Result<(), String> {
        on_network!(self, rail => rail.check_address(address).map_err(|error| error.to_string()))
    }

    /// # Safety
    /// The memory is writable, and keeps its pages until `deregister` or the rail's drop.
    pub unsafe fn register(&mut self, bytes: Source<'static>) -> Result<(), RailsError> {
        match self {
            // SAFETY: the caller's promise.
            Self::Fabric(fabric) => unsafe { fabric.register(bytes) }.map_err(io::Error::other),
            // SAFETY: the same.
            Self::Verbs(verbs) => unsafe { verbs.register(bytes) }.map_err(io::Error::other),
            // A spare carries frames only.
            Self::Tcp(_) | Self::Spare(_) => Ok(()),
        }
        .map_err(|cause| RailsError::Memory { len: bytes.len(), cause })
    }

    /// It does nothing for memory that is not registered.
    pub fn deregister(&mut self, bytes: Source<'static>) {
        match self {
            Self::Fabric(fabric) => fabric.deregister(bytes),
            Self::Verbs(verbs) => verbs.deregister(bytes),
            Self::Tcp(_) | Self::Spare(_) => {}
        }
    }

    /// Whether polls have moved a read since the last call, on a rail where they do.
    pub fn has_copied(&self) -> bool {
        matches!(self, Self::Tcp(tcp) if tcp.has_copied())
    }
}

fn verbs_config(config: &RailsConfig, directory: Directory) -> VerbsConfig {
    let &RailsConfig { me, size, job, .. } = config;
    let (secret, devices) = (config.secret.clone(), config.devices.clone());
    let local_index = config.host.local_index();
    VerbsConfig { me, size, job, secret, local_index, devices, directory }
}

fn fabric_config(config: &RailsConfig, directory: Directory) -> FabricConfig {
    let &RailsConfig { me, size, job, .. } = config;
    FabricConfig {
        me,
        size,
        job,
        secret: config.secret.clone(),
        local_index: config.host.local_index(),
        devices: config.devices.clone(),
        interfaces: config.interfaces.clone(),
        one_host: config.host.is_only_host(),
        patience: Fabric::PATIENCE,
        uses_wait_objects: true,
        directory,
    }
}
