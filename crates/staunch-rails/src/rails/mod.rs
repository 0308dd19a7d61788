//! All of a rank's rails, as one.

mod choice;
mod dispatch;
mod network;

use std::error::Error;
use std::io;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use staunch_core::Peer;

use self::choice::Kind;
use self::network::Network;
use crate::{Allocation, Directory, Host, Loopback, Shm};

/// What [`Rails::open`] needs.
pub struct RailsConfig {
    /// This rank.
    pub me: Peer,
    /// The number of ranks in the job.
    pub size: u32,
    /// The job's random id.
    pub job: u64,
    /// `STAUNCH_RAILS`: rail names in order of preference, between commas.
    pub rails: Option<String>,
    /// `STAUNCH_DEVICE`: the adapters to choose from.
    pub devices: Option<String>,
    /// The ranks on this host.
    pub host: Arc<Host>,
    /// Finds what [`Rails::network_address`] gave another rank.
    pub directory: Directory,
}

/// Why rails could not be opened, or memory allocated.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RailsError {
    /// A name in the list is no rail's.
    #[error("STAUNCH_RAILS names an unknown rail `{0}`; the rails are {known}", known = Kind::known_names())]
    Unknown(String),
    /// A rail that was asked for, or is needed, cannot be used.
    #[error("the {rail} rail is not available: {cause}")]
    Absent {
        /// Its name.
        rail: &'static str,
        /// What is missing.
        cause: Box<dyn Error + Send + Sync>,
    },
    /// No listed rail reaches a peer.
    #[error("rank {0} is on another host, which no rail in STAUNCH_RAILS reaches")]
    Unreachable(Peer),
    /// Memory could not be allocated or registered.
    #[error("cannot allocate {len} bytes: {cause}")]
    Memory {
        /// The length asked for.
        len: usize,
        /// What the system said.
        cause: io::Error,
    },
}

impl RailsError {
    fn absent(kind: Kind, cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self::Absent { rail: kind.name(), cause: cause.into() }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Route {
    Shm,
    Loopback,
    Network,
}

/// Sends each peer's traffic by one rail. Every rank must be given the same list of rails.
pub struct Rails {
    /// By peer.
    routes: Box<[Route]>,
    /// A rail besides shm may have work: the one thing that the fast path of `poll` checks.
    mixed: bool,
    /// Open even when nothing is routed to it, for its doorbell and its allocator.
    shm: Shm,
    loopback: Loopback,
    network: Option<Network>,
    /// The rail that a mixed poll asks first.
    turn: usize,
    /// By address. Dropped after the network, so that no registration outlives its memory.
    registered: FxHashMap<usize, Allocation>,
    /// Dropped last: others take its end to mean that no rail of this rank is left.
    host: Arc<Host>,
}

impl Rails {
    /// Opens the rails that some peer needs, and checks that any others asked for exist.
    pub fn open(mut config: RailsConfig) -> Result<Self, RailsError> {
        config.devices = config.devices.filter(|devices| !devices.trim().is_empty());
        let (me, host) = (config.me, config.host.clone());
        let listed = choice::parse(config.rails.as_deref().unwrap_or_default())?;
        let preferred = if listed.is_empty() { &Kind::ALL[..] } else { &listed };

        let mut used = None;
        let mut route = |peer| {
            if peer == me {
                return Ok(Route::Loopback);
            }
            match preferred.iter().find(|kind| kind.reaches(host.is_local(peer))) {
                None => Err(RailsError::Unreachable(peer)),
                Some(Kind::Shm) => Ok(Route::Shm),
                Some(&kind) => {
                    used = Some(kind);
                    Ok(Route::Network)
                }
            }
        };
        let routes = (0..config.size).map(&mut route).collect::<Result<_, _>>()?;

        let devices = config.devices.as_deref();
        for kind in listed.iter().copied().chain(devices.map(|_| Kind::Verbs)) {
            if used != Some(kind) {
                Network::probe(kind, devices)?;
            }
        }
        let network = used.map_or(Ok(None), |kind| Network::open(kind, config))?;
        Ok(Self {
            routes,
            mixed: network.is_some(),
            shm: Shm::open(host.clone()).map_err(|cause| RailsError::absent(Kind::Shm, cause))?,
            loopback: Loopback::new(me),
            network,
            turn: 0,
            registered: FxHashMap::default(),
            host,
        })
    }

    /// What to publish for other ranks' directories, if a network rail is open.
    pub fn network_address(&self) -> Option<Vec<u8>> {
        self.network.as_ref().map(Network::address)
    }

    /// The name of the rail that reaches `peer`: `self` for this rank.
    pub fn rail_name(&self, peer: Peer) -> &'static str {
        match (self.route(peer), &self.network) {
            (Route::Loopback, _) => "self",
            (Route::Network, Some(network)) => network.kind().name(),
            _ => Kind::Shm.name(),
        }
    }

    /// Whether `peer` is reached without a network: by shm, or as this rank itself.
    pub fn shares_memory(&self, peer: Peer) -> bool {
        self.route(peer) != Route::Network
    }

    /// Whether a read is under way, which each `poll` advances even when it reports nothing. A
    /// waiter should poll again rather than yield.
    #[inline]
    pub fn is_copying(&self) -> bool {
        self.shm.is_copying() || self.loopback.is_copying()
    }

    /// Allocates memory that local peers map and that the network rail keeps registered.
    pub fn allocate(&mut self, len: usize) -> Result<Allocation, RailsError> {
        let allocation =
            self.shm.allocate(len).map_err(|cause| RailsError::Memory { len, cause })?;
        if let Some(network) = self.network.as_mut().filter(|_| len > 0) {
            let bytes = allocation.sink().as_source();
            // SAFETY: `registered` keeps the memory until it is deregistered or the rail is gone.
            unsafe { network.register(bytes.detach()) }?;
            self.registered.insert(bytes.as_ptr() as usize, allocation.share());
        }
        Ok(allocation)
    }

    /// Frees an allocation. One that is merely dropped stays, if it is registered, as long as the
    /// rails do.
    pub fn free(&mut self, allocation: Allocation) {
        let bytes = allocation.sink().as_source();
        if let Some(network) = &mut self.network
            && self.registered.remove(&(bytes.as_ptr() as usize)).is_some()
        {
            // SAFETY: `allocation` outlives the call, after which the rail has forgotten the view.
            network.deregister(unsafe { bytes.detach() });
        }
    }

    #[inline(always)]
    fn route(&self, peer: Peer) -> Route {
        self.routes[peer as usize]
    }
}

impl Drop for Rails {
    fn drop(&mut self) {
        // A forked child shares the adapter's objects with the rank, which still needs them.
        if self.host.is_forked() {
            std::mem::forget(self.network.take());
        }
    }
}
