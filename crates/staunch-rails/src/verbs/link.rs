//! What the rail keeps for each peer that it has had dealings with.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use staunch_core::{Peer, RankSet};

use super::adapter::{AddressHandle, Region};
use super::address::Path;
use super::handshake::{Attempts, Offer};
use super::outbox::SendQueue;
use super::transfer::Transfer;

/// One attempt's queue pair.
pub struct Connection {
    pub queue: SendQueue,
    pub ours: Offer,
    /// Meaningful once the attempt is bound to one of the peer's.
    pub theirs: Offer,
    /// Our queue pair is connected to the peer's.
    pub paired: bool,
    /// The peer's is connected to ours.
    pub confirmed: bool,
    /// The adapter has put it in error.
    pub failed: bool,
    /// The adapter will complete no more receives for it.
    pub flushed: bool,
    /// In order: those under way, then those that wait for room.
    pub transfers: VecDeque<Transfer>,
}

impl Connection {
    #[inline]
    pub fn is_up(&self) -> bool {
        self.paired && self.confirmed
    }
}

#[derive(Default)]
pub struct Link {
    pub path: Option<Path>,
    pub handle: Option<Arc<AddressHandle>>,
    pub attempts: Attempts,
    pub connection: Option<Connection>,
    /// The pause before the next dial, from the first dial until the connection is up.
    pub redial: Option<Duration>,
    /// A send was refused for want of a connection, so dialling goes on until there is one.
    pub wanted: bool,
    /// The resolver's calls for `handle` that have yet to return.
    pub lookups: u8,
    /// The resolver is connecting a queue pair to this peer.
    pub pairing: bool,
    /// The resolver's last call for this peer failed.
    pub unresolved: bool,
    /// A break waits to be reported.
    pub broken: bool,
    pub closed: bool,
    pub withdrawals: u64,
    /// Our last attempt whose connection broke with a put under way.
    pub lost_puts: u64,
    pub exposures: FxHashMap<u64, Arc<Region>>,
}

impl Link {
    /// The connection, if it can take requests.
    #[inline]
    pub fn usable(&mut self) -> Option<&mut Connection> {
        self.connection.as_mut().filter(|connection| connection.is_up() && !connection.failed)
    }
}

/// A word for each process of the job, and a [`Link`] for those in use.
pub struct Links {
    by_peer: Vec<Option<Box<Link>>>,
    /// The closed, which keep no link.
    closed: RankSet,
    /// No process of the job has a number as high.
    pub limit: u32,
    pub by_queue_pair: FxHashMap<u32, Peer>,
    /// Queue pairs that have brought frames, each at the place that the end of its number gives.
    senders: [(u32, Peer); SENDERS],
}

const SENDERS: usize = 256;
/// A queue pair's number has 24 bits.
const NO_SENDER: (u32, Peer) = (u32::MAX, 0);

impl Links {
    pub fn new(size: u32) -> Self {
        let by_peer = (0..size).map(|_| None).collect();
        let (closed, by_queue_pair) = Default::default();
        Self { by_peer, closed, limit: size, by_queue_pair, senders: [NO_SENDER; _] }
    }

    pub fn grow(&mut self, size: u32) {
        self.by_peer.resize_with(self.by_peer.len().max(size as usize), || None);
    }

    pub fn close(&mut self, peer: Peer) {
        self.closed.insert(peer);
        self.by_peer[peer as usize] = None;
    }

    #[inline]
    pub fn get(&mut self, peer: Peer) -> &mut Link {
        #[cold]
        fn blank(closed: &RankSet, peer: Peer) -> Box<Link> {
            Box::new(Link { closed: closed.contains(peer), ..Link::default() })
        }
        self.by_peer[peer as usize].get_or_insert_with(|| blank(&self.closed, peer))
    }

    /// The connection, if it can take frames, which it cannot before an earlier break is reported.
    #[inline(always)]
    pub fn for_frames(&mut self, peer: Peer) -> Option<&mut Connection> {
        self.by_peer[peer as usize].as_mut().filter(|link| !link.broken)?.usable()
    }

    /// The peer of a queue pair that is confirmed, if it has brought a frame lately.
    #[inline(always)]
    pub fn known_sender(&self, queue_pair: u32) -> Option<Peer> {
        let (number, peer) = self.senders[queue_pair as usize % SENDERS];
        (number == queue_pair).then_some(peer)
    }

    #[inline]
    pub fn note_sender(&mut self, queue_pair: u32, peer: Peer) {
        self.senders[queue_pair as usize % SENDERS] = (queue_pair, peer);
    }

    pub fn forget_queue_pair(&mut self, queue_pair: u32) {
        self.by_queue_pair.remove(&queue_pair);
        self.senders[queue_pair as usize % SENDERS] = NO_SENDER;
    }

    /// The connection whose queue pair has this number, unless it has been destroyed.
    #[inline]
    pub fn find(&mut self, queue_pair: u32) -> Option<(Peer, &mut Connection)> {
        let peer = *self.by_queue_pair.get(&queue_pair)?;
        Some((peer, self.get(peer).connection.as_mut()?))
    }

    pub fn connections(&self) -> impl Iterator<Item = &Connection> {
        let links =
            self.by_queue_pair.values().filter_map(|&peer| self.by_peer[peer as usize].as_ref());
        links.filter_map(|link| link.connection.as_ref())
    }

    /// The peers that have a queue pair.
    pub fn connected(&self) -> Vec<Peer> {
        self.by_queue_pair.values().copied().collect()
    }
}
