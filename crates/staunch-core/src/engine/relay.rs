//! Carries frames between two ranks that cannot reach each other, and has one's own carried.

use super::Engine;
use super::dispatch::Frame;
use crate::Peer;
use crate::channel::Parcel;
use crate::memory::Source;
use crate::rail::{Header, Rail, Urgency};
use crate::wire::{Kind, Label, Malformed, Sequence};

/// Relays that are probed at once, the beats for which the same ones are, and how many such sets
/// are tried before the first is again. So a peer that stays silent costs few connections.
const RELAYS_TRIED: usize = 2;
const BEATS_FOR_RELAYS: u64 = 4;
const SETS_OF_RELAYS: u64 = 7;

/// A relay's own channels may move to a relay while they hold parcels, but not without end.
const DEEPEST_PARCEL: u8 = 4;

/// The tags of a scout on its way to a relay, and from it.
const OUTWARD: u32 = 0;
const ONWARD: u32 = 1;

impl<R: Rail> Engine<R> {
    /// Some ranks to ask, and others the next time. If a cable has failed, those on a third host
    /// are the ones that can help, so most are such.
    pub(super) fn relays_to(&self, peer: Peer) -> Vec<Peer> {
        let (me, size, hosts) = (self.config.me, self.config.size, &self.config.hosts);
        let turn = self.liveness.beats / BEATS_FOR_RELAYS % SETS_OF_RELAYS;
        let scatter = (turn + u64::from(me ^ peer)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        let first = (scatter % u64::from(size)) as Peer;
        let able = (first..size).chain(0..first).filter(|&it| it != peer && self.can_relay(it));
        let is_apart = |&it: &Peer| ![me, peer].iter().any(|&end| hosts.of(end) == hosts.of(it));
        let mut relays: Vec<_> = able.clone().filter(is_apart).take(RELAYS_TRIED).collect();
        relays.extend(able.filter(|it| !is_apart(it)).take(1));
        relays
    }

    /// Whether this process has, as far as it knows, a direct way to `peer`.
    fn can_relay(&self, peer: Peer) -> bool {
        let carrier = self.links[peer as usize].as_ref().and_then(|link| link.channel.carrier());
        peer != self.config.me
            && !self.job.gone.contains(peer)
            && carrier.is_none_or(|carrier| carrier.route.can_relay())
    }

    /// Hands the frames for `peer` to their relays. One that cannot take them drops them.
    pub(super) fn post_parcels(&mut self, peer: Peer) {
        let Some(carrier) = self.carrier(peer) else { return };
        carrier.is_collecting = false;
        for Parcel { relay, mut frame, is_scout } in std::mem::take(&mut carrier.parcels) {
            let age = self.link(peer).map_or(0, |link| link.channel.age());
            frame.splice(..0, age.to_ne_bytes());
            let kind = if is_scout { Kind::Scout } else { Kind::Relay };
            self.pass_on(relay, Label { kind, tag: OUTWARD, subject: peer.into() }, &frame);
        }
    }

    /// On `Relay`, `Relayed` or `Scout`.
    pub(super) fn on_parcel(&mut self, frame: Frame<'_>) -> Result<(), Malformed> {
        let Frame { peer, label, payload } = frame;
        let other_end = self.other_end(label, peer)?;
        if label.kind != Kind::Relayed && label.tag == OUTWARD {
            let kind = if label.kind == Kind::Scout { Kind::Scout } else { Kind::Relayed };
            let label = Label { kind, tag: ONWARD, subject: peer.into() };
            self.counters.frames_relayed += u64::from(kind == Kind::Relayed);
            self.pass_on(other_end, label, &payload.to_vec());
        } else if self.parcel_depth < DEEPEST_PARCEL {
            let (age, frame): (u64, Source<'_>) = payload.split_value().ok_or(Malformed)?;
            let (header, payload): (Header, Source<'_>) = frame.split_value().ok_or(Malformed)?;
            // A path that is given up is severed, but a relay that was stopped keeps its parcels.
            if self.link(other_end).is_some_and(|link| link.channel.has_outlived(age)) {
                return Ok(());
            }
            self.parcel_depth += 1;
            self.take_frame(other_end, header, payload);
            self.parcel_depth -= 1;
        }
        Ok(())
    }

    /// It is urgent, because a relay's program has no part in it and may be computing.
    fn pass_on(&mut self, to: Peer, label: Label, frame: &[u8]) {
        if !self.can_relay(to) || self.is_excluded || self.link(to).is_none() {
            return;
        }
        if label.kind != Kind::Scout {
            self.send_control(to, label, frame, Urgency::Urgent);
        } else if let Some(link) = &mut self.links[to as usize]
            && frame.len() <= link.channel.limits.max_payload
        {
            let header = label.pack(Sequence::default());
            _ = link.channel.send_aside(&mut self.rail, header, frame.into(), Urgency::Urgent);
        }
    }

    fn other_end(&mut self, label: Label, neighbour: Peer) -> Result<Peer, Malformed> {
        let is_third = |&it: &Peer| self.meet(it) && it != self.config.me && it != neighbour;
        Peer::try_from(label.subject).ok().filter(is_third).ok_or(Malformed)
    }
}
