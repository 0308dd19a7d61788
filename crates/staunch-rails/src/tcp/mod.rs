//! The tcp rail: one connection for each pair that talks, made on first use.

mod accept;
mod address;
mod burst;
mod counters;
mod dial;
#[cfg(any(test, feature = "fuzz"))]
pub(crate) mod fuzz;
mod handshake;
mod health;
mod inbox;
mod link;
mod outbox;
mod poller;
mod progress;
mod rail;
mod record;
mod stand_in;
mod stream;
mod tuning;

use std::cell::Cell;
use std::collections::VecDeque;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use rustix::event::epoll::EventFlags;
use socket2::Socket;
use staunch_core::Peer;
use staunch_core::memory::Sink;

use self::accept::Guest;
use self::burst::Burst;
use self::counters::Counters;
use self::dial::Dial;
use self::handshake::Identity;
use self::inbox::Buffers;
use self::link::Links;
use self::poller::{Poller, Token};
use self::stand_in::StandIn;
use self::tuning::{BUFFER_BYTES, LINGER};
use crate::interfaces::{self, Subnet};
use crate::{Directory, Driven, InterfaceError, Secret};

/// What [`Tcp::open`] needs to know.
pub struct TcpConfig {
    /// This process.
    pub me: Peer,
    /// The number of processes in the job.
    pub size: u32,
    /// The job's random id.
    pub job: u64,
    /// What both ends of a connection must prove that they know.
    pub secret: Secret,
    /// `STAUNCH_INTERFACE`, as for [`crate::addresses`].
    pub interfaces: Option<String>,
    /// The whole job is on this host, so the rail listens on loopback only.
    pub one_host: bool,
    /// Finds what a peer's [`Tcp::address`] gave.
    pub directory: Directory,
}

/// What the tcp rail is missing.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TcpError {
    /// There is no address to listen on.
    #[error(transparent)]
    Interface(#[from] InterfaceError),
    /// A job on one host uses no other interface.
    #[error("the loopback interface is down, and a job on one host uses no other")]
    NoLoopback,
    /// No address could be listened on. This is the last.
    #[error("cannot listen on {0}: {1}")]
    Listen(IpAddr, io::Error),
    /// A peer cannot be dialled.
    #[error("its tcp address is missing or malformed")]
    Address,
    /// Hosts could not be told apart.
    #[error("cannot read this host's boot id in /proc: {0}")]
    Host(io::Error),
    /// The rail's own descriptors could not be made.
    #[error("cannot make an epoll set or a timer: {0}")]
    System(io::Error),
}

/// The rail over TCP, on IPv4 and IPv6.
///
/// Dropping it waits up to a second for its last frames to arrive. A forked child shares its
/// sockets with the parent and must not use it, but may drop it.
pub struct Tcp {
    identity: Identity,
    pid: u32,
    directory: Directory,
    poller: Poller,
    counters: Counters,

    links: Links,
    /// The peers with a live connection.
    connected: Vec<Peer>,
    /// Some of those connections may have left the poller's set.
    has_unlisted: bool,
    /// The peers to visit. The first is being visited.
    queue: VecDeque<Peer>,
    /// The peer that `drain` has set an allowance for.
    draining: Option<Peer>,
    /// The last peer whose visit ended in the middle of a frame.
    unfinished: Option<Peer>,
    buffers: Buffers,
    burst: Burst,
    stand_in: StandIn,
    last_exposure: u64,
    /// The bytes of reads that had moved, either way, when `has_copied` was last called.
    copied: Cell<u64>,

    /// All of this host's addresses.
    subnets: Vec<Subnet>,
    published: Vec<SocketAddr>,
    listeners: Vec<Socket>,
    listeners_rest_until: Option<Instant>,
    guests: FxHashMap<u32, Guest>,
    last_guest: u32,
    /// When the handshakes were last looked at.
    tended_at: Instant,
    dials: FxHashMap<Peer, Dial>,
    /// That of this end's last response.
    last_serial: u64,
}

impl Tcp {
    /// Listens, ready to be dialled. It connects to no one.
    pub fn open(config: TcpConfig) -> Result<Self, TcpError> {
        let TcpConfig { me, size, job, secret, interfaces, one_host, directory } = config;
        let held = interfaces::survey().map_err(InterfaceError::System)?;
        let poller = Poller::new().map_err(TcpError::System)?;
        let (mut listeners, mut published, mut failure) = (Vec::new(), Vec::new(), None);
        for ip in address::choose(&held, interfaces.as_deref(), one_host)? {
            match address::listen(ip) {
                Ok((listener, address)) => {
                    let token = Token::Listener(listeners.len() as u32);
                    poller.watch(&listener, token, EventFlags::IN).map_err(TcpError::System)?;
                    listeners.push(listener);
                    published.push(address);
                }
                Err(error) => failure = Some(TcpError::Listen(ip, error)),
            }
        }
        if let Some(failure) = failure.filter(|_| listeners.is_empty()) {
            return Err(failure);
        }
        let host = handshake::this_host(&secret).map_err(TcpError::Host)?;
        Ok(Self {
            identity: Identity { me, size, job, secret, host },
            pid: std::process::id(),
            directory,
            poller,
            counters: Counters::default(),
            links: Links::new(size),
            connected: Vec::new(),
            queue: VecDeque::new(),
            has_unlisted: false,
            draining: None,
            unfinished: None,
            buffers: Buffers::default(),
            burst: Burst::default(),
            stand_in: StandIn::default(),
            last_exposure: 0,
            copied: Cell::new(0),
            subnets: held.iter().map(|held| held.subnet).collect(),
            published,
            listeners,
            listeners_rest_until: None,
            guests: FxHashMap::default(),
            last_guest: 0,
            tended_at: Instant::now(),
            dials: FxHashMap::default(),
            last_serial: 0,
        })
    }

    /// What peers need to dial this process: at most 200 bytes.
    pub fn address(&self) -> Vec<u8> {
        address::encode(&self.published)
    }

    /// Where it listens, best first.
    pub fn listening_on(&self) -> &[SocketAddr] {
        &self.published
    }

    /// Says whether `address` is one that a rail published. Only a dial shows if it can be reached.
    pub fn check_address(&self, address: &[u8]) -> Result<(), TcpError> {
        address::decode(address).map(drop).ok_or(TcpError::Address)
    }

    /// Keeps dials to `peer` that fail from being reported, since messages have another way.
    pub(crate) fn dial_quietly(&mut self, peer: Peer) {
        self.links.get(peer).was_reached = true;
    }

    /// Whether a read, this end's or a peer's, has moved since the last call. Polls move them
    /// without reporting anything.
    pub fn has_copied(&self) -> bool {
        let copied = self.counters.copied();
        self.copied.replace(copied) != copied
    }

    /// Writes the rest of every record that was begun, and throws away what has arrived.
    fn wind_down(&mut self, scrap: &mut [u8]) {
        for peer in self.connected.clone() {
            let Some(connection) = &mut self.links.get(peer).live else { continue };
            let (stream, scrap) = (&connection.stream, Sink::from(&mut *scrap));
            let read = (0..=stream.unread() / scrap.len())
                .try_for_each(|_| stream.read(Sink::EMPTY, scrap).map(drop));
            if read.and(connection.outbox.finish_record(stream, &mut self.counters)).is_err() {
                self.reset(peer);
            }
        }
    }
}

impl Drop for Tcp {
    /// A close resets a connection that has unread data, or gets more, and what the other kernel has
    /// not acknowledged is then lost.
    fn drop(&mut self) {
        if std::process::id() != self.pid {
            return;
        }
        self.end_burst();
        let (start, mut scrap) = (Instant::now(), vec![0; BUFFER_BYTES]);
        self.wind_down(&mut scrap);
        while !self.is_flushed() && start.elapsed() < LINGER {
            std::thread::sleep(Duration::from_millis(1));
            self.wind_down(&mut scrap);
        }
        self.connected
            .iter()
            .filter_map(|&peer| self.links.live(peer))
            .for_each(|it| it.stream.shut());
    }
}
