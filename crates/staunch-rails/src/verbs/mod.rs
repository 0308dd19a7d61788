//! The verbs rail: InfiniBand and RoCE, through libibverbs.
//!
//! One datagram queue pair carries dials, and one reliable queue pair for each peer in use carries
//! frames, reads and writes. They all share one completion queue, and the reliable ones one receive queue.

mod adapter;
mod address;
mod bell;
mod budget;
mod counters;
mod datagram;
mod dial;
mod error;
mod exposures;
mod frame;
#[cfg(any(test, feature = "fuzz"))]
pub(crate) mod fuzz;
mod handshake;
mod inbox;
mod link;
mod outbox;
mod progress;
mod rail;
mod resolver;
mod seal;
mod select;
mod teardown;
mod transfer;
mod tuning;
mod windows;

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use rustc_hash::FxHashMap;
use rustix::process::{Resource, getrlimit};
use staunch_core::Peer;
use staunch_ibverbs_sys::ibv_wc;
use zerocopy::IntoBytes;

use self::adapter::{CompletionQueue, Device, QueuePair, Region, survey};
use self::address::LocalPort;
use self::bell::Bell;
use self::counters::Counters;
use self::datagram::Datagrams;
use self::dial::Resolved;
pub use self::error::VerbsError;
use self::inbox::Inbox;
use self::link::Links;
use self::outbox::Outbox;
use self::progress::{Chore, Ready};
use self::resolver::Resolver;
use self::select::Wish;
use self::tuning::{DATAGRAMS, FULL, INLINE_BYTES, MEMORY_FOR_SPARE, POLL_BATCH, SPARE};
use self::windows::Windows;
use crate::registrations::Registrations;
use crate::{Directory, Secret};

/// What [`Verbs::open`] needs to know.
pub struct VerbsConfig {
    /// This process.
    pub me: Peer,
    /// The number of processes in the job.
    pub size: u32,
    /// The job's random id.
    pub job: u64,
    /// What both ends of a connection must prove that they know.
    pub secret: Secret,
    /// This process's index among those of its host.
    pub local_index: u32,
    /// `STAUNCH_DEVICE`: a comma-separated list of `name[:port[:gid]]`, whose entries a host's
    /// processes take in turn. Without it, each takes the best port.
    pub devices: Option<String>,
    /// Finds what a peer's [`Verbs::address`] gave.
    pub directory: Directory,
}

/// The rail over one port of an RDMA adapter.
///
/// Dropping it waits up to a second for its last frames to arrive. A forked child shares the
/// adapter's objects with its parent, and must neither use nor drop it.
pub struct Verbs {
    me: Peer,
    job: u64,
    secret: Secret,
    place: String,
    is_spare: bool,
    port: LocalPort,
    directory: Directory,

    // Queue pairs come before the memory that they use, so that they are dropped first.
    links: Links,
    datagrams: Datagrams,
    inbox: Inbox,
    outbox: Outbox,
    /// Long-lived registrations, by their first address.
    registered: BTreeMap<usize, Arc<Region>>,
    kept: Registrations<Region>,
    windows: Windows,
    completions: Arc<CompletionQueue>,
    device: Arc<Device>,
    /// The adapter has said that it is beyond use.
    has_failed: bool,

    batch: [ibv_wc; POLL_BATCH],
    ready: VecDeque<(Peer, Ready)>,
    chores: VecDeque<Chore>,
    /// The peer that `drain` has taken the completions for.
    draining: Option<Peer>,
    /// Peers with transfers that wait for room.
    waiting_to_post: Vec<Peer>,
    last_exposure: u32,
    /// `is_flushed` found sends that will bring no completion.
    must_settle: Cell<bool>,

    /// When each dial under way is next repeated.
    dials: FxHashMap<Peer, Instant>,
    /// No later than the first of those times.
    next_dial: Option<Instant>,
    /// Polls since the last look at the clock.
    polls: u32,
    resolver: Resolver<(Peer, Resolved)>,
    bell: Arc<Bell>,
    counters: Counters,
}

impl Verbs {
    /// Says whether [`Self::open`] would find a usable port for every entry of `devices`. It
    /// allocates no queue and pins no memory.
    pub fn probe(devices: Option<&str>) -> Result<(), VerbsError> {
        let wishes = select::parse(devices)?;
        let host = survey(|name| wishes.iter().any(|wish| wish.allows(name)))?;
        wishes.iter().try_for_each(|&wish| select::choose(&host, wish).map(drop))
    }

    /// Opens a port, ready to be dialled. It connects to no one.
    pub fn open(mut config: VerbsConfig) -> Result<Self, VerbsError> {
        let devices = config.devices.take();
        let wishes = select::parse(devices.as_deref())?;
        let wish = wishes[config.local_index as usize % wishes.len()];
        Self::open_port(config, wish, false)
    }

    /// Opens the port that `devices` lists after this process's own, with few buffers, to stand by.
    /// There is none if the list has no other, or if locked memory is short.
    pub fn open_spare(mut config: VerbsConfig) -> Result<Option<Self>, VerbsError> {
        let devices = config.devices.take();
        let wishes = select::parse(devices.as_deref())?;
        let has_memory =
            getrlimit(Resource::Memlock).current.is_none_or(|limit| limit >= MEMORY_FOR_SPARE);
        let wish = select::spare(&wishes, config.local_index as usize % wishes.len());
        wish.filter(|_| has_memory).map(|wish| Self::open_port(config, wish, true)).transpose()
    }

    fn open_port(config: VerbsConfig, wish: Wish<'_>, is_spare: bool) -> Result<Self, VerbsError> {
        let footprint = if is_spare { SPARE } else { FULL };
        let host = survey(|name| wish.allows(name))?;
        let choice = select::choose(&host, wish)?;
        let device = Device::open(choice.device)?;
        let mut port = device.local_port(choice)?;

        let capacity = footprint.completions.min(device.limits.max_cqe as u32);
        let completions = CompletionQueue::new(&device, capacity)?;
        let inbox = Inbox::new(&device, footprint.receive_buffers)?;
        let datagrams = Datagrams::new(&device, &completions, &port)?;
        port.address.dial_queue = datagrams.number().into();
        // No query gives the inline limit, so it is found by trying.
        let try_inline = |&bytes: &u32| {
            QueuePair::reliable(&completions, &inbox.queue, &port, bytes).map(|_| bytes)
        };
        let [some @ .., none] = &INLINE_BYTES;
        let inline_bytes = some.iter().find_map(|bytes| try_inline(bytes).ok());
        let inline_bytes = inline_bytes.map_or_else(|| try_inline(none), Ok)?;
        let requests = capacity.saturating_sub(inbox.capacity() + 2 * DATAGRAMS);
        if requests == 0 {
            let reasons = format!("{} has completion queues of only {capacity}", choice.device);
            return Err(VerbsError::NoUsablePort { reasons });
        }

        let bell = Bell::new()?;
        Ok(Self {
            me: config.me,
            job: config.job,
            secret: config.secret,
            place: choice.to_string(),
            is_spare,
            port,
            directory: config.directory,
            links: Links::new(config.size),
            datagrams,
            outbox: Outbox::new(&device, inline_bytes, requests, footprint.bounce_buffers)?,
            registered: BTreeMap::new(),
            kept: Registrations::new(true),
            windows: Windows::default(),
            completions,
            device,
            has_failed: false,
            batch: [ibv_wc::default(); POLL_BATCH],
            ready: VecDeque::with_capacity(2 * inbox.capacity() as usize),
            inbox,
            chores: VecDeque::new(),
            draining: None,
            waiting_to_post: Vec::new(),
            last_exposure: 0,
            must_settle: Cell::new(false),
            dials: FxHashMap::default(),
            next_dial: None,
            polls: 0,
            resolver: Resolver::new(bell.clone(), choice.port.ethernet),
            bell,
            counters: Counters::default(),
        })
    }

    /// What peers need to dial this process: 30 bytes.
    pub fn address(&self) -> Vec<u8> {
        self.port.address.as_bytes().to_vec()
    }

    /// The port in use, as `name:port:gid`.
    pub fn device(&self) -> &str {
        &self.place
    }

    /// Says whether the port that published `address` is on the same kind of network as this one.
    /// Sends to a peer that is not stay full.
    pub fn check_address(&self, address: &[u8]) -> Result<(), VerbsError> {
        self.port.path_to(address).map(drop)
    }
}

impl Drop for Verbs {
    fn drop(&mut self) {
        self.inbox.take_back();
        self.shut_down();
    }
}
