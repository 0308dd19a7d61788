//! What opening the rails would give on this host, found by opening them.

use std::path::Path;

use super::choice::Kind;
use super::network::Network;
use super::{Rails, RailsConfig, RailsError};
use crate::Fabric;

/// One rail, opened alone.
pub struct Trial {
    /// Its name in `STAUNCH_RAILS`.
    pub name: &'static str,
    /// The device or the addresses that it would use.
    pub opened: Result<String, RailsError>,
    /// This host has an adapter for it.
    pub has_hardware: bool,
}

/// The rails of a host, and the choice among them.
pub struct Survey {
    /// Best first.
    pub rails: Vec<Trial>,
    /// The rail between two ranks of this host.
    pub within_host: Result<&'static str, RailsError>,
    /// The paths to a host that is like this one, best first.
    pub between_hosts: Result<Vec<&'static str>, RailsError>,
}

impl Survey {
    /// Each `config` is for rank 0 of a new job of two, whose other rank is elsewhere. No one is dialled.
    pub fn take<E>(config: impl Fn() -> Result<RailsConfig, E>) -> Result<Self, E> {
        let rails = Kind::ALL.into_iter().map(|kind| Ok(Trial::of(kind, config()?)));
        let alone = RailsConfig { size: 1, ..config()? };
        Ok(Self {
            rails: rails.collect::<Result<_, E>>()?,
            within_host: Rails::open(alone).map(|rails| rails.preferred[0].name()),
            between_hosts: Rails::open(config()?).map(|rails| rails.names().collect()),
        })
    }
}

impl Trial {
    fn of(kind: Kind, config: RailsConfig) -> Self {
        let is_rdma = matches!(kind, Kind::Fabric | Kind::Verbs);
        // Naming a device asks for a rail that drives it.
        let (rails, devices) = (Some(kind.name().into()), config.devices.filter(|_| is_rdma));
        let size = if kind == Kind::Shm { 1 } else { config.size };
        let place = |rails: Rails| match kind {
            Kind::Shm => "one memfd for the host".into(),
            _ => Vec::from_iter(rails.networks.iter().map(Network::place)).join("; spare: "),
        };
        Self {
            name: kind.name(),
            opened: Rails::open(RailsConfig { rails, devices, size, ..config }).map(place),
            has_hardware: match kind {
                Kind::Fabric => Fabric::is_native(),
                Kind::Verbs => has_entries(Path::new("/sys/class/infiniband")),
                _ => false,
            },
        }
    }
}

fn has_entries(directory: &Path) -> bool {
    directory.read_dir().is_ok_and(|mut entries| entries.next().is_some())
}
