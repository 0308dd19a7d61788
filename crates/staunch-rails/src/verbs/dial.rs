//! Makes connections: carries out the handshake, and repeats it with back-off.

use std::sync::Arc;
use std::time::Instant;

use staunch_core::Peer;
use zerocopy::IntoBytes;

use super::adapter::{AddressHandle, QueuePair, QueuePairEnd};
use super::handshake::{NONE, Offer, Packet, Verdict};
use super::link::Connection;
use super::outbox::SendQueue;
use super::seal::Sealed;
use super::tuning::{FIRST_REDIAL, LAST_REDIAL, LOOKUPS};
use super::{Verbs, VerbsError};
use crate::random_bytes;
use crate::stall::explain_stall;

/// What the resolver has done for a peer.
pub(super) enum Resolved {
    Handle(Result<AddressHandle, VerbsError>),
    Paired { attempt: u64, result: Result<(), VerbsError> },
}

impl Offer {
    /// The first sequence number is random, so that packets of an old connection do not fit.
    fn end(&self) -> QueuePairEnd {
        const FIELD: u32 = (1 << 24) - 1;
        let first_packet = self.stamp.get() as u32 & FIELD;
        QueuePairEnd { number: self.queue_pair.get() & FIELD, first_packet }
    }
}

impl Verbs {
    /// Sees to it that `peer` is being dialled.
    #[cold]
    pub(super) fn want(&mut self, peer: Peer) {
        let link = self.links.get(peer);
        if link.closed || link.broken || std::mem::replace(&mut link.wanted, true) {
            return;
        }
        if link.path.is_none() {
            let address = (self.directory)(peer)
                .ok_or_else(|| VerbsError::Unreachable { reason: "it published none".into() });
            match address.and_then(|address| self.port.path_to(&address)) {
                Ok(path) => link.path = Some(path),
                Err(error) => {
                    return explain_stall!("cannot dial rank {peer}, so messages wait: {error}");
                }
            }
        }
        if link.redial.is_none() {
            self.schedule(peer);
            self.advance(peer);
        }
    }

    /// Sets the time of the next dial, each further off than the last.
    fn schedule(&mut self, peer: Peer) {
        let link = self.links.get(peer);
        let pause = link.redial.map_or(FIRST_REDIAL, |pause| LAST_REDIAL.min(pause * 2));
        link.redial = Some(pause);
        // Uneven, so that a crowd that overran one peer's queue does not come back as a crowd.
        let spread = 1.0 - (random().unwrap_or(0) % 256) as f64 / 1024.0;
        let due = Instant::now() + pause.mul_f64(spread);
        self.dials.insert(peer, due);
        if self.next_dial.is_none_or(|next| due < next) {
            self.next_dial = Some(due);
            // The keeper may be asleep with a longer timeout.
            self.bell.ring();
        }
    }

    pub(super) fn stop_dialling(&mut self, peer: Peer) {
        let link = self.links.get(peer);
        (link.redial, link.wanted) = (None, false);
        self.dials.remove(&peer);
        if self.dials.is_empty() {
            self.next_dial = None;
        }
    }

    /// Makes every dial due now.
    pub(super) fn hasten_dials(&mut self) {
        let now = Instant::now();
        self.dials.values_mut().for_each(|due| *due = now);
        self.next_dial = self.next_dial.map(|_| now);
    }

    /// Repeats the dials that are due by `time`.
    pub(super) fn redial(&mut self, time: Instant) {
        if self.next_dial.is_none_or(|next| next > time) {
            return;
        }
        let due = self.dials.iter().filter(|&(_, &due)| due <= time).map(|(&peer, _)| peer);
        for peer in due.collect::<Vec<_>>() {
            self.schedule(peer);
            self.advance(peer);
        }
        self.next_dial = self.dials.values().min().copied();
    }

    /// Starts to make the address handle for `peer`, without which nothing can be said to it.
    ///
    /// Linux asks for the hardware address before it listens for the answer, and if that comes in
    /// between, the call sleeps out its whole second. A second call finds the answer at once.
    fn seek_handle(&mut self, peer: Peer) {
        let link = self.links.get(peer);
        if let (Some(path), None, ..LOOKUPS) = (link.path, &link.handle, link.lookups) {
            let (device, is_repeat) = (self.device.clone(), link.unresolved || link.lookups > 0);
            link.lookups += 1;
            self.resolver.start(is_repeat, move || {
                (peer, Resolved::Handle(AddressHandle::new(&device, &path)))
            });
        }
    }

    /// Takes the handshake's next step, or repeats its last.
    fn advance(&mut self, peer: Peer) {
        self.seek_handle(peer);
        let link = self.links.get(peer);
        let Some(path) = link.path.filter(|_| link.handle.is_some() && !link.pairing) else {
            return;
        };
        if !self.begin_attempt(peer) {
            return;
        }
        let link = self.links.get(peer);
        match &link.connection {
            Some(connection) if link.attempts.theirs != NONE && !connection.paired => {
                let (pair, attempt) = (connection.queue.pair.clone(), link.attempts.ours);
                let (ours, theirs) = (connection.ours.end(), connection.theirs.end());
                link.pairing = true;
                self.resolver.start(link.unresolved, move || {
                    let result = pair.connect(&path, ours.first_packet, theirs);
                    (peer, Resolved::Paired { attempt, result })
                });
            }
            _ => self.send_hello(peer),
        }
    }

    /// Makes a queue pair for `peer` unless it has one, and says whether it now has.
    fn begin_attempt(&mut self, peer: Peer) -> bool {
        let link = self.links.get(peer);
        if link.connection.is_some() {
            return true;
        }
        let inline_bytes = self.outbox.inline_bytes;
        // A hardware adapter pins the queue.
        let made = self.kept.with_room(|| {
            QueuePair::reliable(&self.completions, &self.inbox.queue, &self.port, inline_bytes)
        });
        let (pair, stamp) = match made.and_then(|pair| Ok((pair, random()?))) {
            Ok(made) => made,
            Err(error) => {
                explain_stall!("cannot connect to rank {peer}, so messages wait: {error}");
                return false;
            }
        };
        let number = pair.number;
        link.attempts.begin();
        link.connection = Some(Connection {
            queue: SendQueue::new(pair),
            ours: Offer {
                queue_pair: number.into(),
                stamp: stamp.into(),
                withdrawals: link.withdrawals.into(),
            },
            theirs: Offer::default(),
            paired: false,
            confirmed: false,
            failed: false,
            flushed: false,
            transfers: Default::default(),
        });
        self.links.by_queue_pair.insert(number, peer);
        self.counters.dials += 1;
        true
    }

    pub(super) fn take_resolved(&mut self, peer: Peer, resolved: Resolved) {
        match resolved {
            _ if self.links.get(peer).closed => {}
            Resolved::Handle(result) => self.take_handle(peer, result),
            Resolved::Paired { attempt, result } => self.take_pairing(peer, attempt, result),
        }
    }

    fn take_handle(&mut self, peer: Peer, result: Result<AddressHandle, VerbsError>) {
        let link = self.links.get(peer);
        link.lookups -= 1;
        if link.handle.is_some() {
            return;
        }
        link.unresolved = result.is_err();
        match result {
            Ok(handle) => {
                link.handle = Some(Arc::new(handle));
                if link.redial.is_some() {
                    self.advance(peer);
                }
            }
            Err(error) => tracing::debug!(peer, %error, "a dial failed"),
        }
    }

    fn take_pairing(&mut self, peer: Peer, attempt: u64, result: Result<(), VerbsError>) {
        let link = self.links.get(peer);
        (link.pairing, link.unresolved) = (false, result.is_err());
        match (result, &mut link.connection) {
            (Ok(()), Some(connection)) if attempt == link.attempts.ours => {
                connection.paired = true;
                self.send_hello(peer);
                self.check_up(peer);
            }
            (Ok(()), _) if link.redial.is_some() => self.advance(peer),
            (Ok(()), _) => {}
            (Err(error), _) => {
                tracing::debug!(peer, %error, "a dial failed");
                // A queue pair that is half connected cannot be connected again.
                self.break_connection(peer);
            }
        }
    }

    /// Makes room for a job of `size`, and from now on lets in any process that proves itself.
    pub(crate) fn grow(&mut self, size: u32) {
        self.links.limit = staunch_core::MAX_JOB_SIZE;
        self.links.grow(size);
    }

    pub(super) fn take_datagram(&mut self, datagram: &Sealed) {
        match datagram.open(&self.secret, self.job, self.me, self.links.limit) {
            Some(packet) => self.take_packet(packet),
            None => self.counters.stray_packets += 1,
        }
    }

    fn take_packet(&mut self, packet: &Packet) {
        let peer = packet.from.get();
        self.links.grow(peer + 1);
        let link = self.links.get(peer);
        if link.closed {
            return;
        }
        if link.path.is_none() {
            link.path = self.port.path_to(packet.address.as_bytes()).ok();
            if link.path.is_none() {
                self.counters.stray_packets += 1;
                return;
            }
        }
        match link.attempts.judge(packet) {
            Verdict::Ignore => {}
            Verdict::Break => {
                self.break_connection(peer);
                self.take_packet(packet);
            }
            Verdict::Refuse => {
                self.seek_handle(peer);
                self.send_reset(peer, NONE, packet.attempt.get());
            }
            Verdict::Accept { confirmed: true }
                if link.connection.as_ref().is_none_or(|it| it.ours != packet.echo) =>
            {
                self.counters.stray_packets += 1;
            }
            Verdict::Accept { confirmed } => self.accept(peer, packet, confirmed),
        }
    }

    fn accept(&mut self, peer: Peer, hello: &Packet, confirmed: bool) {
        self.begin_attempt(peer);
        let link = self.links.get(peer);
        let Some(connection) = &mut link.connection else { return };
        link.attempts.theirs = hello.attempt.get();
        connection.theirs = hello.offer;
        connection.confirmed |= confirmed;
        let paired = connection.paired;
        if !connection.is_up() && link.redial.is_none() {
            self.schedule(peer);
        }
        if !paired || hello.kind == Packet::HELLO {
            self.advance(peer);
        }
        self.check_up(peer);
    }

    /// Ends the dial if its connection is up.
    pub(super) fn check_up(&mut self, peer: Peer) {
        let link = self.links.get(peer);
        if link.redial.is_some() && link.connection.as_ref().is_some_and(Connection::is_up) {
            if link.wanted {
                self.bell.ring();
            }
            self.stop_dialling(peer);
        }
    }

    fn send_hello(&mut self, peer: Peer) {
        let link = self.links.get(peer);
        let (Some(handle), Some(connection)) = (&link.handle, &link.connection) else { return };
        let mut hello = Packet::between(self.job, self.me, peer, self.port.address);
        hello.kind = if connection.is_up() { Packet::LAST_HELLO } else { Packet::HELLO };
        hello.attempt = link.attempts.ours.into();
        if connection.paired {
            (hello.paired_with, hello.echo) = (link.attempts.theirs.into(), connection.theirs);
        }
        hello.offer = connection.ours;
        self.datagrams.send(handle, &Sealed::new(hello, &self.secret));
    }

    pub(super) fn send_reset(&mut self, peer: Peer, ours: u64, theirs: u64) {
        let Some(handle) = &self.links.get(peer).handle else { return };
        let mut reset = Packet::between(self.job, self.me, peer, self.port.address);
        (reset.kind, reset.attempt, reset.paired_with) =
            (Packet::RESET, ours.into(), theirs.into());
        self.datagrams.send(handle, &Sealed::new(reset, &self.secret));
    }
}

fn random() -> Result<u64, VerbsError> {
    random_bytes().map(u64::from_ne_bytes).map_err(VerbsError::from_call("getrandom"))
}
