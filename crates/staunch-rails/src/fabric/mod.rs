//! The fabric rail: EFA, Slingshot, Omni-Path and whatever else libfabric drives.
//!
//! One reliable datagram endpoint carries the frames of all peers, and a second one the reads and
//! writes. The rail adds what providers do not promise: connections that only the job's ranks can
//! make, the order of completions, a window for each peer, and deadlines.

mod alarm;
mod counters;
mod error;
mod exposures;
#[cfg(any(test, feature = "fuzz"))]
pub(crate) mod fuzz;
mod handshake;
mod inbox;
mod link;
mod outbox;
mod provider;
mod rail;
mod reads;
mod registering;
mod select;
mod shares;
#[cfg(test)]
mod tests;
mod timers;
mod tuning;
mod voided;
mod windows;
mod wire;

use std::collections::VecDeque;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::path::Path;
use std::time::{Duration, Instant};

use staunch_core::Peer;
use staunch_libfabric_sys::keeping_signal_handlers;

use self::alarm::Alarm;
use self::counters::Counters;
pub use self::error::FabricError;
use self::exposures::Transfers;
use self::handshake::Identity;
use self::inbox::{Inbox, Ready};
use self::link::Links;
use self::provider::{Buffer, Domain, Endpoint, Offers, Pool};
use self::select::Wish;
use self::shares::{Claim, Shares};
use self::timers::Timers;
use self::tuning::{INJECT_BYTES, LINGER, RECEIVE_BUFFERS};
use crate::{Directory, Driven, Interest, Secret, addresses, random_bytes};

/// What [`Fabric::open`] needs to know. libfabric's own `FI_PROVIDER` picks the provider.
pub struct FabricConfig {
    /// This process.
    pub me: Peer,
    /// The number of processes in the job.
    pub size: u32,
    /// The job's random id.
    pub job: u64,
    /// What a peer must prove that it knows.
    pub secret: Secret,
    /// This process's index among those of its host.
    pub local_index: u32,
    /// `STAUNCH_DEVICE`: a comma list of domains, which a host's processes take in turn. What
    /// follows a colon in an entry is ignored.
    pub devices: Option<String>,
    /// `STAUNCH_INTERFACE`, for a provider that runs over IP.
    pub interfaces: Option<String>,
    /// The whole job is on this host, so such a provider listens on loopback only.
    pub one_host: bool,
    /// How long a peer may show no progress before a break: usually [`Fabric::PATIENCE`].
    pub patience: Duration,
    /// Whether to sleep on the provider's descriptor, where it has one, or on timers alone.
    pub uses_wait_objects: bool,
    /// Finds what a peer's [`Fabric::address`] gave.
    pub directory: Directory,
}

/// An operation on the endpoint for frames.
#[derive(Clone, Copy)]
enum Posted {
    Receive(Buffer),
    /// On the connection `epoch`, if one was up.
    Send {
        buffer: Buffer,
        peer: Peer,
        epoch: Option<u32>,
        claim: Claim,
    },
}

/// The rail over one libfabric domain.
///
/// Dropping it waits a moment for its last frames to arrive. A forked child shares the provider's
/// objects with its parent, and must neither use nor drop it.
pub struct Fabric {
    identity: Identity,
    size: u32,
    may_grow: bool,
    /// The provider, its protocol and its address format, which peers must share.
    dialect: String,
    domain_name: String,
    directory: Directory,
    inject_bytes: usize,

    // Endpoints come before the memory that they use, so that they are dropped first.
    transfers: Transfers,
    endpoint: Endpoint<Posted>,
    pool: Pool,
    inbox: Inbox,

    links: Links,
    shares: Shares,
    ready: VecDeque<(Peer, Ready)>,
    /// The peer that `drain` has taken the completions for.
    draining: Option<Peer>,

    timers: Timers,
    alarm: Alarm,
    interest: Interest,
    polls: u32,
    /// A count of completions and sends, and when it was last seen to change.
    last_activity: (u64, Instant),
    counters: Counters,
}

impl Fabric {
    /// The usual [`FabricConfig::patience`].
    pub const PATIENCE: Duration = tuning::PATIENCE;

    /// Whether this host has an adapter that only libfabric drives well: EFA, Slingshot or
    /// Omni-Path. It does not load the library.
    pub fn is_native() -> bool {
        select::has_native_adapter(Path::new("/sys/class"))
    }

    /// Says whether [`Self::open`] would find a provider and a domain. It opens neither.
    pub fn probe(config: &FabricConfig) -> Result<(), FabricError> {
        Self::choose(config).map(drop)
    }

    /// The same, but the provider must be a native adapter's own, or one that `FI_PROVIDER` names.
    pub(crate) fn probe_native(config: &FabricConfig) -> Result<(), FabricError> {
        let (offers, index) = Self::choose(config)?;
        let best = &offers.all[index];
        if best.is_worth_opening_unasked(provider_filter().as_deref()) {
            return Ok(());
        }
        Err(FabricError::NotNative { best: best.provider.clone() })
    }

    fn choose(config: &FabricConfig) -> Result<(Offers, usize), FabricError> {
        let offers = Offers::survey(config.size)?;
        let wish = Wish {
            provider: provider_filter(),
            devices: config.devices.as_deref(),
            local_index: config.local_index,
            ips: &|| match config.one_host {
                true => Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]),
                false => Ok(addresses(config.interfaces.as_deref())?),
            },
        };
        select::choose(&offers.all, &wish).map(|index| (offers, index))
    }

    /// Loads libfabric and opens an endpoint, ready to be dialled. It connects to no one.
    pub fn open(config: FabricConfig) -> Result<Self, FabricError> {
        let (offers, index) = Self::choose(&config)?;
        let FabricConfig { me, size, job, secret, directory, .. } = config;
        let endpoint = keeping_signal_handlers(|| {
            Endpoint::open(&Domain::open(&offers, index)?, size, config.uses_wait_objects)
        })?;
        let (offer, domain) = (&offers.all[index], endpoint.domain.clone());
        let mut rail = Self {
            identity: Identity { me, job, secret, nonce: random_bytes()? },
            size,
            may_grow: false,
            dialect: format!("{}/{}/{}", offer.provider, domain.protocol, domain.address_format),
            domain_name: offer.domain.clone(),
            directory,
            inject_bytes: domain.inject_bytes.min(INJECT_BYTES),
            transfers: Transfers::new(domain.quirks.pins_memory),
            endpoint,
            pool: Pool::default(),
            inbox: Inbox::default(),
            links: Links::new(size),
            shares: Shares::new(domain.send_slots),
            ready: VecDeque::with_capacity(RECEIVE_BUFFERS),
            draining: None,
            timers: Timers::new(config.patience),
            alarm: Alarm::new()?,
            interest: Interest::Attended,
            polls: 0,
            last_activity: (0, Instant::now()),
            counters: Counters::default(),
        };
        let buffers = 0..RECEIVE_BUFFERS.min(domain.receive_slots);
        let buffers = buffers.map(|_| rail.pool.take(&rail.endpoint));
        rail.inbox = Inbox::new(buffers.collect::<Result<_, _>>()?);
        rail.post_receives();
        Ok(rail)
    }

    /// What peers need to dial this process: the provider in words, a zero, and the endpoint's name.
    pub fn address(&self) -> Vec<u8> {
        [self.dialect.as_bytes(), &[0], &self.endpoint.name].concat()
    }

    /// The provider in use, such as `verbs;ofi_rxm`.
    pub fn provider(&self) -> &str {
        self.dialect.split('/').next().unwrap_or_default()
    }

    /// The domain in use: an adapter or an interface.
    pub fn device(&self) -> &str {
        &self.domain_name
    }

    /// Says whether the rail that published `address` speaks as this one does. Sends to a peer that
    /// does not stay full.
    pub fn check_address(&self, address: &[u8]) -> Result<(), FabricError> {
        name_in(&self.dialect, address).map(drop)
    }
}

fn provider_filter() -> Option<String> {
    std::env::var("FI_PROVIDER").ok().filter(|names| !names.is_empty())
}

/// The endpoint's name in a published address, if that is of the same dialect.
fn name_in<'a>(dialect: &str, address: &'a [u8]) -> Result<&'a [u8], FabricError> {
    let mut parts = address.splitn(2, |&byte| byte == 0);
    let theirs = parts.next().unwrap_or_default();
    parts.next().filter(|_| theirs == dialect.as_bytes()).ok_or_else(|| FabricError::Mismatch {
        ours: dialect.into(),
        theirs: theirs.escape_ascii().to_string(),
    })
}

impl Drop for Fabric {
    fn drop(&mut self) {
        let start = Instant::now();
        while !self.is_flushed() && start.elapsed() < LINGER {
            self.service();
            std::thread::yield_now();
        }
        self.transfers.close();
        if self.endpoint.domain.binds_memory_to_endpoints() {
            self.pool.deregister();
        }
    }
}
