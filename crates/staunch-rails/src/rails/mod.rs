//! All of a rank's rails, as one.

mod card;
mod choice;
mod dispatch;
#[cfg(any(test, feature = "fuzz"))]
pub(crate) mod fuzz;
mod growth;
mod network;
mod pace;
mod route;
mod survey;

use std::cell::Cell;
use std::error::Error;
use std::io;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use staunch_core::Peer;
use staunch_core::rail::Path;

use self::card::{Card, Cards};
use self::choice::Kind;
use self::growth::Growth;
pub use self::growth::Registrar;
use self::network::Network;
use self::pace::Pace;
use self::route::Route;
pub use self::survey::Survey;
use crate::loopback::Loopback;
use crate::{Allocation, Directory, Fabric, Host, InterfaceError, Secret, Shm};

/// What [`Rails::open`] needs.
pub struct RailsConfig {
    /// This rank.
    pub me: Peer,
    /// The number of ranks in the job.
    pub size: u32,
    /// The job's random id.
    pub job: u64,
    /// What a connection must prove that it knows.
    pub secret: Secret,
    /// `STAUNCH_RAILS`: rail names in order of preference, between commas.
    pub rails: Option<String>,
    /// `STAUNCH_DEVICE`: the adapters to choose from.
    pub devices: Option<String>,
    /// `STAUNCH_INTERFACE`: the network interfaces to use, as for [`crate::addresses`].
    pub interfaces: Option<String>,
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
    #[error("STAUNCH_RAILS names an unknown rail `{0}`; the rails are {known}{hint}", known = Kind::names(Kind::ALL), hint = crate::did_you_mean("", .0, Kind::ALL.map(Kind::name)))]
    Unknown(String),
    /// A rail that was asked for, or is needed, cannot be used.
    #[error("the {rail} rail is not available: {cause}")]
    Absent {
        /// Its name.
        rail: &'static str,
        /// What is missing.
        cause: Box<dyn Error + Send + Sync>,
    },
    /// `STAUNCH_INTERFACE` selects nothing.
    #[error(transparent)]
    Interface(#[from] InterfaceError),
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
    /// Whether an allocation met a limit, and may succeed once something is freed.
    pub fn is_exhaustion(&self) -> bool {
        use libc::{EMFILE, ENFILE, ENOMEM, ENOSPC};
        let Self::Memory { cause, .. } = self else { return false };
        // An adapter's refusal is of this kind. It refuses good memory only for lack of room.
        cause.kind() == io::ErrorKind::Other
            || matches!(cause.raw_os_error(), Some(ENOMEM | ENOSPC | EMFILE | ENFILE))
    }

    fn absent(kind: Kind, cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self::Absent { rail: kind.name(), cause: cause.into() }
    }
}

/// Reaches each peer by shm, or by a path on each network that both have. Every rank must be
/// given the same list of rails.
pub struct Rails {
    /// By peer.
    routes: Vec<Cell<Route>>,
    /// A rail besides shm may have work: the one thing that the fast path of `poll` checks.
    mixed: bool,
    /// Open even when nothing is routed to it, for its doorbell and its allocator.
    shm: Shm,
    loopback: Loopback,
    /// Best first.
    networks: Vec<Network>,
    /// By network.
    paces: Vec<Pace>,
    /// Best first.
    preferred: Vec<Kind>,
    cards: Cards,
    forgone: Vec<String>,
    growth: Option<Box<Growth>>,
    /// The rail that a mixed poll asks first.
    turn: usize,
    /// By address. Dropped after the networks, so that no registration outlives its memory.
    registered: FxHashMap<usize, Allocation>,
    /// Dropped last: others take its end to mean that no rail of this rank is left.
    host: Arc<Host>,
}

impl Rails {
    /// Opens the rails that some peer needs, and checks that any others asked for exist.
    pub fn open(config: RailsConfig) -> Result<Self, RailsError> {
        let population = config.size;
        Self::open_for(config, None, population)
    }

    /// As [`Self::open`], for a job that can grow if it has a `registrar`. Its size then counts all
    /// that it has ever had, so queues are made for a `population` of about so many at once.
    pub fn open_for(
        mut config: RailsConfig,
        registrar: Option<Registrar>,
        population: u32,
    ) -> Result<Self, RailsError> {
        config.devices = config.devices.filter(|devices| !devices.trim().is_empty());
        let (me, host) = (config.me, config.host.clone());
        let listed = choice::parse(config.rails.as_deref().unwrap_or_default())?;
        let mut preferred = if listed.is_empty() { Kind::ALL.to_vec() } else { listed.clone() };
        if let Some(place) = preferred.iter().position(|&kind| kind == Kind::Verbs) {
            preferred.insert(place + 1, Kind::Spare);
        }

        let is_newcomer = host.has_grown();
        let route = |peer| match Route::first(&preferred, host.is_local(peer)) {
            _ if peer == me => Ok(Route::Loopback),
            _ if is_newcomer => Ok(Route::Nowhere),
            route => route.ok_or(RailsError::Unreachable(peer)),
        };
        let routes = (0..config.size).map(|peer| route(peer).map(Cell::new));
        let routes: Vec<_> = routes.collect::<Result<_, RailsError>>()?;
        let size = std::mem::replace(&mut config.size, population);

        if config.interfaces.is_some() {
            crate::addresses(config.interfaces.as_deref())?;
        }
        let mut required = listed;
        if config.devices.is_some() && !required.contains(&Kind::Fabric) {
            let is_for_fabric = required.is_empty() && Fabric::is_native();
            required.push(if is_for_fabric { Kind::Fabric } else { Kind::Verbs });
        }
        let may_have_neighbours = size > 1 || registrar.is_some();
        let needs_network = routes.iter().any(|route| route.get() == Route::Undecided)
            || !host.is_only_host()
            || may_have_neighbours && Route::first(&preferred, true) == Some(Route::Undecided);
        let to_open = if needs_network { &preferred[..] } else { &[] };
        for &kind in required.iter().filter(|kind| !to_open.contains(kind)) {
            Network::probe(kind, &config)?;
        }
        let cards = Cards::new(std::mem::replace(&mut config.directory, Box::new(|_| None)));
        let (mut networks, forgone) = Network::open_all(to_open, &required, &config, &cards)?;
        if registrar.is_some() {
            networks.iter_mut().for_each(|network| network.grow(size));
        }
        let paces: Vec<_> = networks.iter().map(|_| Pace::default()).collect();
        paces.iter().take(1).for_each(|pace| pace.is_first_choice.set(true));
        Ok(Self {
            routes,
            mixed: !networks.is_empty(),
            shm: Shm::open(host.clone()).map_err(|cause| RailsError::absent(Kind::Shm, cause))?,
            loopback: Loopback::new(me),
            networks,
            paces,
            preferred,
            cards,
            forgone,
            growth: registrar.map(Growth::new),
            turn: 0,
            registered: FxHashMap::default(),
            host,
        })
    }

    /// A warning for each rail whose hardware is here, and which could not be opened.
    pub fn forgone(&self) -> &[String] {
        &self.forgone
    }

    /// How many peers it may come to hold a descriptor for while nothing fails.
    pub fn most_connections(&self) -> usize {
        let is_on_tcp = self.networks.first().is_some_and(|best| best.kind() == Kind::Tcp);
        self.routes.iter().filter(|route| is_on_tcp && route.get() == Route::Undecided).count()
    }

    /// Checks the spelling of a list of rails.
    pub fn check_names(list: &str) -> Result<(), RailsError> {
        choice::parse(list).map(drop)
    }

    /// What to publish for other ranks' directories: the address of each open network rail, if
    /// there is any.
    pub fn network_address(&self) -> Option<Vec<u8>> {
        let mut card = Card::default();
        self.networks.iter().for_each(|network| card.add(network.kind(), &network.address()));
        Some(card.0).filter(|bytes| !bytes.is_empty())
    }

    /// The name of the best rail that reaches `peer`: `self` for this rank, and `none` if no rail does.
    pub fn rail_name(&self, peer: Peer) -> &'static str {
        self.path_name(peer, 0)
    }

    /// The name of any path to `peer`: its rail's, or `verbs.spare` for the second adapter.
    pub fn path_name(&self, peer: Peer, path: Path) -> &'static str {
        match (self.route(peer), self.network_of(peer, path)) {
            (_, Some(index)) => self.networks[index].kind().name(),
            (Route::Shm, _) if path == 0 => Kind::Shm.name(),
            (Route::Loopback, _) if path == 0 => "self",
            _ => "none",
        }
    }

    /// The names of the rails that may carry traffic to other ranks.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        let shm = self.routes.iter().any(|route| route.get() == Route::Shm).then_some(Kind::Shm);
        shm.into_iter().chain(self.networks.iter().map(Network::kind)).map(Kind::name)
    }

    /// Whether `peer` is known to be reached without a network: by shm, or as this rank itself.
    pub fn shares_memory(&self, peer: Peer) -> bool {
        matches!(self.known_route(peer), Route::Shm | Route::Loopback)
    }

    /// Whether a read is under way, which each `poll` advances even when it reports nothing. A
    /// waiter should poll again rather than yield.
    #[inline]
    pub fn is_copying(&self) -> bool {
        self.shm.is_copying()
            || self.loopback.is_copying()
            || self.networks.iter().any(Network::has_copied)
    }

    /// Allocates memory that local peers map and that the network rails keep registered.
    pub fn allocate(&mut self, len: usize) -> Result<Allocation, RailsError> {
        let allocation =
            self.shm.allocate(len).map_err(|cause| RailsError::Memory { len, cause })?;
        if len > 0 && !self.networks.is_empty() {
            // SAFETY: `registered` keeps the memory until it is deregistered or the rails are gone.
            let bytes = unsafe { allocation.sink().as_source().detach() };
            // SAFETY: the same.
            let register = |network: &mut Network| unsafe { network.register(bytes) };
            if let Err(error) = self.networks.iter_mut().try_for_each(register) {
                self.networks.iter_mut().for_each(|network| network.deregister(bytes));
                return Err(error);
            }
            self.registered.insert(bytes.as_ptr() as usize, allocation.share());
        }
        Ok(allocation)
    }

    /// Frees an allocation. One that is merely dropped stays, if it is registered, as long as the
    /// rails do.
    pub fn free(&mut self, allocation: Allocation) {
        let bytes = allocation.sink().as_source();
        if self.registered.remove(&(bytes.as_ptr() as usize)).is_some() {
            // SAFETY: `allocation` outlives the calls, after which the rails have forgotten the view.
            let bytes = unsafe { bytes.detach() };
            self.networks.iter_mut().for_each(|network| network.deregister(bytes));
        }
    }
}

impl Drop for Rails {
    fn drop(&mut self) {
        // A forked child shares adapters' objects and sockets with the rank, which still needs them.
        if self.host.is_forked() {
            std::mem::forget(std::mem::take(&mut self.networks));
        }
    }
}
