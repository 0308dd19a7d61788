//! Masks network faults: probes each channel's ways, and moves it between them.

use std::time::Duration;

use super::dispatch::Frame;
use super::request::State;
use super::{Engine, Trace};
use crate::Peer;
use crate::channel::{Carrier, Probe, Way};
use crate::rail::Rail;
use crate::wire::{Kind, Reader};

/// Beats between two samples of a path's health.
const BEATS_FOR_GAUGE: u64 = 2;

impl<R: Rail> Engine<R> {
    /// Says whether another beat is needed soon.
    pub(super) fn beat(&mut self, now: Duration) -> bool {
        self.liveness.beats += 1;
        let mut is_restless = false;
        for index in 0..self.lossy_peers.len() {
            is_restless |= self.beat_for(self.lossy_peers[index], now).unwrap_or(false);
        }
        is_restless
    }

    pub(super) fn carrier(&mut self, peer: Peer) -> Option<&mut Carrier> {
        self.links[peer as usize].as_mut()?.channel.carrier_mut()
    }

    fn beat_for(&mut self, peer: Peer, now: Duration) -> Option<bool> {
        let mut transfers = std::mem::take(&mut self.links[peer as usize].as_mut()?.transfers);
        let mut is_reading = false;
        transfers.retain(|&id| {
            let state = self.state_of(id);
            is_reading |= matches!(state, Some(State::Reading { .. }));
            matches!(state, Some(State::Reading { .. } | State::Offered { key: Some(_), .. }))
        });
        let link = self.links[peer as usize].as_mut()?;
        let is_owed = link.is_owed() || is_reading;
        let is_in_use = is_owed || !transfers.is_empty();
        link.transfers = transfers;
        let carrier = link.channel.carrier_mut()?;

        // A peer that is slow, or behind a long queue, still has its host acknowledge bytes.
        let health = match carrier.route.way {
            Way::Direct(path) if carrier.route.is_in_doubt() => self.rail.health(peer, path),
            _ => None,
        };
        let delivered = health.map(|health| health.delivered);
        let before = std::mem::replace(&mut carrier.delivered, delivered);
        if before.is_some() && delivered > before {
            carrier.route.on_life();
        }
        let moves = carrier.route.beat(is_owed || carrier.awaits_answer);
        let (way, is_restless) = (carrier.route.way, carrier.route.is_restless());
        let is_restless = is_restless || is_in_use || carrier.awaits_answer;

        if let Some(way) = moves.take {
            self.take_way(peer, way, true);
        }
        (0..moves.sever_paths).for_each(|path| self.rail.sever(peer, path));
        let others = (0..moves.probe_paths).map(Way::Direct);
        let relays = if moves.probe_relays { self.relays_to(peer) } else { Vec::new() };
        let others = others.chain(relays.into_iter().map(Way::Relay)).filter(|&it| it != way);
        for way in others.chain(moves.probe_own.then_some(way)) {
            self.probe_way(peer, way);
        }
        self.review_reach(peer);
        if is_in_use && self.config.notices && self.liveness.beats.is_multiple_of(BEATS_FOR_GAUGE) {
            self.gauge(peer, now);
        }
        Some(is_restless)
    }

    fn probe_way(&mut self, peer: Peer, way: Way) {
        if let Some(link) = &mut self.links[peer as usize] {
            link.channel.probe(&mut self.rail, way);
            self.counters.probes += 1;
            self.mark_busy(peer);
        }
    }

    /// `announce` has the peer follow, so that its acknowledgements get through too.
    fn take_way(&mut self, peer: Peer, way: Way, announce: bool) {
        let Some(carrier) = self.carrier(peer) else { return };
        let old = carrier.route.way;
        carrier.route.take(way);
        carrier.route.is_announcing = announce;
        if let Way::Direct(path) = old {
            // Its reads fail, and its frames cannot turn up when their numbers have come round.
            self.rail.sever(peer, path);
        }
        self.links[peer as usize].iter_mut().for_each(|link| link.channel.rewind());
        self.mark_busy(peer);
        if announce {
            self.probe_way(peer, way);
        }
        self.counters.failovers += u64::from(way > old);
        self.counters.failbacks += u64::from(way == Way::BEST);
        self.trace(Trace::Rerouted { peer, way });
        self.review_reach(peer);
    }

    /// Those who went by way of a rank that has died look for another at once.
    pub(super) fn lose_relay(&mut self, relay: Peer) {
        for index in 0..self.lossy_peers.len() {
            let carrier = self.carrier(self.lossy_peers[index]);
            let routes = carrier.into_iter().map(|carrier| &mut carrier.route);
            routes.filter(|route| route.way == Way::Relay(relay)).for_each(|route| route.on_loss());
        }
    }

    /// A scout; or a ping or an acknowledgement, either of which may hold a probe.
    #[inline(never)]
    pub(super) fn on_unsequenced(&mut self, Frame { peer, label, payload }: Frame<'_>) {
        if label.kind == Kind::Scout {
            let is_malformed = self.on_parcel(Frame { peer, label, payload }).is_err();
            self.counters.malformed_frames += u64::from(is_malformed);
            return;
        }
        let probe = Reader(payload).read::<Probe>().ok();
        let (me, size) = (self.config.me, self.config.size);
        let Some(channel) = self.links[peer as usize].as_mut().map(|it| &mut it.channel) else {
            return;
        };
        let way = probe.and_then(Probe::way).filter(|&way| match way {
            Way::Direct(_) => channel.carrier().is_some_and(|carrier| carrier.route.has(way)),
            Way::Relay(relay) => relay < size && relay != me && relay != peer,
        });
        let other_way = way.filter(|&way| way != channel.way());
        if label.kind == Kind::Ack {
            channel.on_ack(label, probe);
            if probe.is_none() {
                return;
            }
            let route = channel.carrier_mut().map(|carrier| &mut carrier.route);
            if let Some((way, route)) = other_way.zip(route)
                && route.on_echo(way)
            {
                self.take_way(peer, way, true);
            }
        } else if let Some((way, probe)) = way.zip(probe).filter(|_| !self.is_excluded) {
            channel.echo(&mut self.rail, way, probe);
            if other_way.is_some() && probe.is_announcement != 0 {
                self.take_way(peer, way, false);
            }
        } else {
            self.on_ping(peer, label.tag != 0);
        }
        self.mark_busy(peer);
    }
}
