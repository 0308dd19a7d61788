//! One rank's view of the network.

use std::cell::RefMut;
use std::rc::Rc;

use staunch_core::memory::{Sink, Source};
use staunch_core::rail::{
    Access, AccessId, Allotment, BATCH_FRAMES, Declined, Event, Front, Full, Header, Limits,
    Mapping, Opening, Rail, ReadId, RemoteKey, Steps, Urgency,
};
use staunch_core::{Peer, Roster};

use super::{Network, is_lossless};
use crate::agenda::{Due, Time};
use crate::coverage::Path;
use crate::scenario::Scenario;
use crate::world::World;

/// A rank can die inside a call of its engine. The call goes on, but nothing more gets in or out.
pub struct SimulatedRail {
    world: Rc<World>,
    me: Peer,
    /// The payload of the frame that was reported last.
    payload: Vec<u8>,
    /// The last poll found no event, and `payload` is the front of this frame, which has that length.
    unfinished: Option<(Peer, Header, usize)>,
}

impl SimulatedRail {
    pub fn new(world: Rc<World>, me: Peer) -> Self {
        Self { world, me, payload: Vec::new(), unfinished: None }
    }

    /// The network, for a call that names `peer`.
    fn network(&self, peer: Peer) -> RefMut<'_, Network> {
        let (mut network, me) = (self.world.network.borrow_mut(), self.me);
        assert!(!network.lane(peer, me).closed, "rank {me} named rank {peer} after closing it");
        network
    }

    fn frame_from(&mut self, peer: Peer) -> Option<Event<'_>> {
        self.unfinished = None;
        let frame = self.network(peer).take_frame(&self.world, peer, self.me)?;
        self.payload = frame.payload;
        Some(Event::Frame { peer, header: frame.header, payload: self.payload[..].into() })
    }

    /// Sometimes takes in any part of a frame that is on its way, and may yet be lost.
    fn glimpse(&mut self) {
        let (mut network, World { dice, .. }) = (self.world.network.borrow_mut(), &*self.world);
        let peer = dice.below(self.world.scenario.size as usize) as Peer;
        self.unfinished = network.lane(peer, self.me).nearest().map(|frame| {
            self.payload = frame.payload[..dice.below(frame.payload.len() + 1)].to_vec();
            self.world.cover(Path::Front);
            (peer, frame.header, frame.payload.len())
        });
    }
}

// SAFETY: `payload` is replaced only by `poll` and `drain`, and `send` copies. A read writes only
// to parts of its sink while it is in `Transfers`, and reads only memory that is exposed then.
// The same holds for an access, and a window is touched only while it is among the openings.
unsafe impl Rail for SimulatedRail {
    fn limits(&self, peer: Peer) -> Limits {
        let lossless = is_lossless(&self.world, self.me, peer);
        Limits { lossless, ..self.world.scenario.network.limits }
    }

    fn send(
        &mut self,
        peer: Peer,
        header: Header,
        payload: Source<'_>,
        urgency: Urgency,
    ) -> Result<(), Full> {
        let (me, len) = (self.me, payload.len());
        assert!(len <= self.limits(peer).max_payload, "rank {me} sent a frame of {len} bytes");
        if !self.world.is_running(me) {
            return Ok(());
        }
        self.network(peer).send(&self.world, (me, peer), header, payload, urgency)?;
        self.world.burn_fuse(me);
        Ok(())
    }

    fn send_in_steps(
        &mut self,
        peer: Peer,
        header: Header,
        steps: Steps,
        mut fill: impl FnMut(usize, Sink<'_>),
    ) -> Result<(), Full> {
        let mut bytes = vec![0; steps.len];
        let step = 1 + self.world.dice.below(steps.len.max(1));
        for (number, room) in bytes.chunks_mut(step).enumerate() {
            fill(number * step, room.into());
        }
        self.send(peer, header, bytes[..].into(), Urgency::Normal)
    }

    fn roster(&mut self) -> Option<Roster> {
        self.world.launcher.roster(self.me).filter(|_| self.world.is_running(self.me))
    }

    fn prefers_batch(&mut self, _: Peer) -> bool {
        let prefers = self.world.dice.chance(self.world.scenario.network.batch_chance);
        if prefers {
            self.world.schedule(self.world.latency(), Due::Keeper { peer: self.me });
        }
        prefers
    }

    fn send_batch(&mut self, peer: Peer, frames: &[(Header, Source<'_>)]) -> usize {
        assert!((1..=BATCH_FRAMES).contains(&frames.len()), "a batch of {}", frames.len());
        let sends = frames.iter().map(|frame| self.send(peer, frame.0, frame.1, Urgency::Normal));
        let taken = sends.take_while(Result::is_ok).count();
        if taken > 1 {
            self.world.cover(if taken == frames.len() { Path::Batch } else { Path::TornBatch });
        }
        taken
    }

    fn poll(&mut self) -> Option<Event<'_>> {
        if !self.world.is_running(self.me) {
            return None;
        }
        let mut network = self.world.network.borrow_mut();
        let senders = &network.ports[self.me as usize].senders;
        let sender = (!senders.is_empty()).then(|| self.world.dice.pick(senders));
        if (sender.is_none() || self.world.dice.chance(0.3))
            && let Some(notice) = network.take_notice(&self.world, self.me)
        {
            return Some(notice);
        }
        drop(network);
        if sender.is_none() {
            self.glimpse();
        }
        self.frame_from(sender?)
    }

    fn front(&self) -> Option<Front<'_>> {
        let (peer, header, len) = self.unfinished.filter(|_| self.world.is_running(self.me))?;
        Some(Front { peer, header, len, bytes: self.payload[..].into() })
    }

    fn take_while(
        &mut self,
        peer: Peer,
        most: usize,
        mut take: impl FnMut(Header, Source<'_>) -> bool,
    ) -> usize {
        let (mut network, mut taken) = (self.network(peer), 0);
        while taken < most
            && self.world.is_running(self.me)
            && let Some(frame) = network.lane(peer, self.me).arrived.front()
            && take(frame.header, frame.payload[..].into())
        {
            network.take_frame(&self.world, peer, self.me);
            self.world.cover(Path::Burst);
            taken += 1;
        }
        taken
    }

    fn drain(&mut self, peer: Peer) -> Option<Event<'_>> {
        if !self.world.is_running(self.me) {
            return None;
        }
        if is_lossless(&self.world, peer, self.me) {
            self.network(peer).land(&self.world, peer, self.me, Time::MAX);
        }
        let has_more = !self.network(peer).lane(peer, self.me).arrived.is_empty();
        if has_more && self.world.dice.chance(0.5) { self.poll() } else { self.frame_from(peer) }
    }

    fn close(&mut self, peer: Peer) {
        let (mut network, me) = (self.network(peer), self.me);
        assert!(!self.world.is_running(peer), "rank {me} gave up rank {peer}, which is alive");
        assert!(!network.transfers.involve(me, peer), "rank {me} closed {peer} in mid-transfer");
        network.lane(peer, me).closed = true;
        network.transfers.accesses.shut_out(&self.world, (peer, me), u64::MAX);
        network.ports[me as usize].senders.retain(|&sender| sender != peer);
    }

    fn expose(&mut self, peer: Peer, bytes: Source<'static>) -> Option<RemoteKey> {
        let exposes = self.world.dice.chance(self.world.scenario.network.expose_chance);
        exposes.then(|| self.network(peer).transfers.expose(self.me, peer, bytes))
    }

    fn release(&mut self, peer: Peer, key: RemoteKey) {
        let (transfers, me) = (&mut self.network(peer).transfers, self.me);
        assert!(!transfers.is_being_read(key), "rank {me} released what rank {peer} is reading");
        transfers.end_exposure(me, peer, key);
    }

    fn withdraw(&mut self, peer: Peer, key: RemoteKey) {
        self.world.cover(Path::Withdrawal);
        let mut network = self.network(peer);
        if network.transfers.is_abandoned(key) {
            self.world.cover(Path::AbandonedRead);
        }
        network.transfers.end_exposure(self.me, peer, key);
        network.disturb(&self.world, self.me, peer);
    }

    fn read(
        &mut self,
        peer: Peer,
        key: RemoteKey,
        into: Sink<'static>,
        id: ReadId,
    ) -> Result<(), Declined> {
        self.network(peer).start_read(&self.world, (self.me, peer), key, into, id)
    }

    fn cancel_read(&mut self, peer: Peer, id: ReadId) {
        self.world.cover(Path::CancelledRead);
        let (mut network, me) = (self.network(peer), self.me);
        assert!(network.transfers.end_read(me, id), "rank {me} cancelled a read that had ended");
        network.disturb(&self.world, me, peer);
    }

    fn allocate_window(&mut self, len: usize) -> std::io::Result<Allotment> {
        Ok(self.network(self.me).transfers.accesses.allocate(len))
    }

    fn map_window(&mut self, peer: Peer, key: RemoteKey) -> Option<Mapping> {
        let hosts = &self.world.scenario.hosts;
        let is_there = hosts.of(peer) == hosts.of(self.me) && self.world.is_running(peer);
        self.network(peer).transfers.accesses.map(key).filter(|_| is_there)
    }

    fn prefers_mapping(&self, peer: Peer) -> bool {
        let Scenario { hosts, windows, .. } = &self.world.scenario;
        hosts.of(peer) == hosts.of(self.me) && windows.as_ref().is_some_and(|plan| plan.maps)
    }

    fn open_window(&mut self, bytes: Sink<'static>) -> Option<Opening> {
        let opens = self.world.dice.chance(self.world.scenario.network.expose_chance);
        opens.then(|| self.network(self.me).transfers.accesses.open(self.me, bytes))
    }

    fn window_key(&mut self, window: Opening) -> Option<RemoteKey> {
        Some(self.network(self.me).transfers.accesses.key(window))
    }

    fn close_window(&mut self, window: Opening, is_settled: bool) {
        self.network(self.me).transfers.accesses.close(&self.world, window, is_settled);
    }

    fn access(
        &mut self,
        peer: Peer,
        key: RemoteKey,
        offset: u64,
        access: Access,
        id: AccessId,
    ) -> Result<(), Declined> {
        self.network(peer).start_access(&self.world, (self.me, peer), (key, offset), access, id)
    }

    fn cancel_access(&mut self, peer: Peer, id: AccessId) {
        self.world.cover(Path::CancelledAccess);
        let (mut network, me) = (self.network(peer), self.me);
        let was_under_way = network.transfers.accesses.end(&self.world, me, id);
        assert!(was_under_way || !self.world.is_running(me), "rank {me} cancelled what had ended");
        // Its id may be used again at once.
        let is_its_end =
            |notice: &Event<'_>| matches!(*notice, Event::Access { id: it, .. } if it == id);
        network.ports[me as usize].notices.retain(|notice| !is_its_end(notice));
        network.disturb(&self.world, me, peer);
    }

    fn lost_puts(&mut self, peer: Peer) -> u64 {
        self.network(peer).transfers.accesses.lost_puts(self.me, peer)
    }

    fn shut_out(&mut self, peer: Peer, lost: u64) {
        self.network(peer).transfers.accesses.shut_out(&self.world, (peer, self.me), lost);
    }
}
