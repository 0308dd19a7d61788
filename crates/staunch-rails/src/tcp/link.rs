//! What the rail holds for one peer, and how its connections begin and end.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;

use socket2::Socket;
use staunch_core::{MAX_JOB_SIZE, Peer, RankSet};

use super::Tcp;
use super::burst::Run;
use super::inbox::Inbox;
use super::outbox::{Exposures, Outbox};
use super::poller::Poller;
use super::stream::Stream;
use super::tuning::DIRECT_CONNECTIONS;
use crate::stall::explain_stall;

pub struct Connection {
    pub stream: Stream,
    pub inbox: Inbox,
    pub outbox: Outbox,
    pub run: Run,
    /// It has nothing more to read that can be trusted.
    pub is_spent: bool,
    /// It is in the poller's set.
    is_listed: bool,
    watches_room: bool,
}

impl Connection {
    #[inline]
    pub fn watch_room(&mut self, poller: &Poller, peer: Peer, wanted: bool) {
        if std::mem::replace(&mut self.watches_room, wanted) != wanted && self.is_listed {
            poller.watch_room(&self.stream, peer, wanted);
        }
    }
}

#[derive(Default)]
pub struct Link {
    pub live: Option<Connection>,
    /// Connections whose break is not reported yet, oldest first. What they had received comes
    /// before that, and before anything from a later one.
    pub ended: VecDeque<Connection>,
    pub exposures: Exposures,
    /// It is in the queue of those to visit.
    pub is_queued: bool,
    /// What its visit may yet receive. Any receive may take more than is left.
    pub allowance: usize,
    pub closed: bool,
    /// What the peer published, once it has been looked up.
    pub addresses: Option<Vec<SocketAddr>>,
    /// A socket for the first dial to this address.
    pub reserved: Option<(SocketAddr, Socket)>,
    /// The two have talked, by this rail or another, so a dial that fails is no fault of the settings.
    pub was_reached: bool,
    /// The address that was last proven.
    pub winner: Option<SocketAddr>,
    /// The peer's responses up to this one are over.
    pub void_serial: u64,
}

impl Link {
    /// The connection that takes frames and reads.
    #[inline]
    pub fn usable(&mut self) -> Option<&mut Connection> {
        self.live.as_mut().filter(|_| self.ended.is_empty())
    }
}

/// Whether an error comes from the limits on open files.
pub fn is_shortage(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}

/// By peer, each made on first use.
pub struct Links {
    by_peer: Vec<Option<Box<Link>>>,
    /// The closed, which keep no link.
    closed: RankSet,
}

impl Links {
    pub fn new(size: u32) -> Self {
        Self { by_peer: (0..size).map(|_| None).collect(), closed: RankSet::default() }
    }

    pub fn grow(&mut self, size: u32) {
        self.by_peer.resize_with(self.by_peer.len().max(size as usize), || None);
    }

    #[inline]
    pub fn get(&mut self, peer: Peer) -> &mut Link {
        #[cold]
        fn blank(closed: &RankSet, peer: Peer) -> Box<Link> {
            Box::new(Link { closed: closed.contains(peer), ..Link::default() })
        }
        self.by_peer[peer as usize].get_or_insert_with(|| blank(&self.closed, peer))
    }

    pub fn live(&self, peer: Peer) -> Option<&Connection> {
        self.by_peer[peer as usize].as_ref()?.live.as_ref()
    }
}

impl Tcp {
    /// Makes room for a job of `size`, and from now on lets in any process that proves itself.
    pub(crate) fn grow(&mut self, size: u32) {
        self.identity.size = MAX_JOB_SIZE;
        self.links.grow(size);
    }

    /// Takes a proven stream as the connection to `peer`, whose responses up to `serial` are over.
    pub(super) fn establish(&mut self, peer: Peer, stream: Stream, serial: u64) {
        self.reset(peer);
        if let Err(error) = self.poller.promote(&stream, peer) {
            return explain_stall!("cannot watch a tcp connection, so messages wait: {error}");
        }
        let link = self.links.get(peer);
        link.void_serial = link.void_serial.max(serial);
        (link.was_reached, link.reserved) = (true, None);
        let (inbox, outbox, run) = Default::default();
        link.live = Some(Connection {
            stream,
            inbox,
            outbox,
            run,
            is_spent: false,
            is_listed: true,
            watches_room: false,
        });
        self.connected.push(peer);
        self.counters.connections += 1;
        if self.connected.len() > DIRECT_CONNECTIONS {
            self.enlist_connections();
        }
    }

    /// Takes the connections out of the poller's set, if they are so few that each poll tries them all.
    pub(super) fn unlist_connections(&mut self) {
        if self.connected.len() > DIRECT_CONNECTIONS {
            return;
        }
        for &peer in &self.connected {
            if let Some(connection) = self.links.get(peer).live.as_mut().filter(|it| it.is_listed) {
                connection.is_listed = false;
                self.poller.unlist(&connection.stream);
                self.has_unlisted = true;
            }
        }
    }

    /// Puts them back.
    pub(super) fn enlist_connections(&mut self) {
        if !std::mem::take(&mut self.has_unlisted) {
            return;
        }
        for peer in self.connected.clone() {
            let unlisted = self.links.get(peer).live.as_mut().filter(|it| !it.is_listed);
            let Some(connection) = unlisted else { continue };
            connection.is_listed = true;
            if let Err(error) =
                self.poller.enlist(&connection.stream, peer, connection.watches_room)
            {
                self.reset_after(peer, &error);
            }
        }
    }

    /// Breaks the connection to `peer`, if there is one, as a fault of the network would.
    pub(super) fn reset(&mut self, peer: Peer) {
        let link = self.links.get(peer);
        let Some(mut connection) = link.live.take() else { return };
        // This also makes it readable, which calls the keeper of a rail that is not attended.
        connection.stream.shut();
        connection.outbox = Outbox::default();
        link.ended.push_back(connection);
        self.connected.retain(|&other| other != peer);
        self.counters.breaks += 1;
        self.enqueue(peer);
    }

    #[cold]
    pub(super) fn reset_after(&mut self, peer: Peer, error: &io::Error) {
        if error.raw_os_error() == Some(libc::EFAULT) {
            explain_stall!("the buffer of a message to or from rank {peer} is not valid memory");
        }
        tracing::debug!(peer, %error, "a tcp connection broke");
        self.reset(peer);
    }

    pub(super) fn close_link(&mut self, peer: Peer) {
        self.stop_dial(peer);
        self.connected.retain(|&other| other != peer);
        self.queue.retain(|&other| other != peer);
        self.links.closed.insert(peer);
        let Some(link) = self.links.by_peer[peer as usize].take() else { return };
        link.live
            .iter()
            .chain(&link.ended)
            .for_each(|connection| self.poller.remove(&connection.stream));
    }

    /// Explains an error that comes from the limits on open files.
    pub(super) fn note_shortage(&mut self, error: &io::Error) {
        if is_shortage(error) {
            self.counters.descriptor_shortages += 1;
            explain_stall!(
                "rank {} cannot open a tcp connection, so messages wait: {error}. It needs a \
                 descriptor for each peer that it talks to; raise `ulimit -n`",
                self.identity.me
            );
        }
    }
}
