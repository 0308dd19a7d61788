//! What is wrong with the network: each rank's own findings, and how they reach the others.
//!
//! Every rank that keeps notices has the whole picture, so each decides alone whether to tell its
//! program.

use std::collections::BTreeMap;
use std::time::Duration;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{Engine, Trace};
use crate::channel::Way;
use crate::membership::{Flood, RankSet};
use crate::memory::Source;
use crate::rail::{Rail, Urgency};
use crate::wire::{Kind, Malformed, Reader};
use crate::{Peer, Symptom};

/// Beats for which no new fault is believed of what has just healed, since connections come back one
/// by one. A relay often answers before the direct way does, and the other side's roll call still
/// lists ranks of this side as cut off.
const SETTLING: u64 = 16;

/// A fault of the network. A pair has its lower rank first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    /// No rank on this side reaches some others, of which this is the lowest.
    Partition(Peer),
    /// The best way between two ranks has failed, and their traffic goes by another.
    Link([Peer; 2]),
    /// The way between two ranks has become lastingly worse.
    Degraded {
        /// Its ends.
        pair: [Peer; 2],
        /// How it shows.
        symptom: Symptom,
        /// The degraded ways have no one host in common.
        is_global: bool,
    },
}

/// How another process stands, as far as this one knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PeerState {
    /// Nothing is known to be wrong that is not masked.
    Reachable,
    /// The way to it has become lastingly worse.
    Degraded,
    /// No way to it is known, and it may be alive.
    Unreachable,
    /// It has stopped for good, or been given up.
    Failed,
}

/// What a rank last said of its way to another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Report {
    from: Peer,
    to: Peer,
    version: u32,
    is_detoured: u16,
    /// One more than the index in `SYMPTOMS`, or zero.
    symptom: u16,
}

const SYMPTOMS: [Symptom; 3] = [Symptom::Rate, Symptom::RoundTrip, Symptom::Retransmissions];

impl Report {
    fn symptom(self) -> Option<Symptom> {
        SYMPTOMS.get(usize::from(self.symptom).checked_sub(1)?).copied()
    }
}

/// One kind of fault between one pair, now or in the past.
#[derive(Clone, Copy, Debug)]
pub(super) struct Spell {
    pub condition: Condition,
    pub is_over: bool,
    /// Grows with each change to any spell.
    pub serial: u64,
}

#[derive(Default)]
pub(super) struct Weather {
    reports: BTreeMap<[Peer; 2], Report>,
    /// The neighbours that have been sent them all.
    flood: Flood,
    /// By pair, and by whether it is a degradation.
    pub spells: BTreeMap<([Peer; 2], bool), Spell>,
    pub serial: u64,
    /// Peers to which this process has searched for a way in vain.
    pub lost: RankSet,
    /// Peers that a roll call has found to be cut off from this side.
    pub cut_off: RankSet,
    /// The living peers that have been so since the partition began. It heals when all are back.
    partitioned: RankSet,
    /// For peers that were lately out of reach, the last beat in which they were.
    unsettled: BTreeMap<Peer, u64>,
    /// The beat until which a partition that has begun to heal does not grow.
    settles_at: u64,
}

impl Weather {
    #[inline]
    pub fn is_anyone_unreachable(&self) -> bool {
        !(self.lost.is_empty() & self.cut_off.is_empty())
    }
}

impl<R: Rail> Engine<R> {
    /// Whether no way is known to a living peer.
    pub fn is_unreachable(&self, peer: Peer) -> bool {
        self.weather.lost.contains(peer) || self.weather.cut_off.contains(peer)
    }

    /// Whether the way to a peer is degraded, as either end sees it.
    pub fn is_degraded(&self, peer: Peer) -> bool {
        let spell = self.weather.spells.get(&(ordered(self.config.me, peer), true));
        spell.is_some_and(|spell| !spell.is_over)
    }

    /// The worst that is known of a peer.
    pub fn peer_state(&self, peer: Peer) -> PeerState {
        if self.has_failed(peer) {
            PeerState::Failed
        } else if self.is_unreachable(peer) {
            PeerState::Unreachable
        } else if self.is_degraded(peer) {
            PeerState::Degraded
        } else {
            PeerState::Reachable
        }
    }

    /// The way by which frames go to a peer.
    pub fn way_to(&self, peer: Peer) -> Way {
        self.links[peer as usize].as_ref().map_or(Way::BEST, |link| link.channel.way())
    }

    /// Takes in what has become of the route to `peer`.
    pub(super) fn review_reach(&mut self, peer: Peer) {
        let Some(route) = self.carrier(peer).map(|carrier| &carrier.route) else { return };
        let (is_lost, is_detoured) = (route.is_unreachable(), route.way != Way::BEST);
        if is_lost != self.weather.lost.contains(peer) {
            self.weather.lost.set(peer, is_lost);
            self.setbacks += 1;
            self.trace(if is_lost { Trace::Unreachable(peer) } else { Trace::Reachable(peer) });
        }
        let beats = self.liveness.beats;
        if self.is_unreachable(peer) {
            self.weather.unsettled.insert(peer, beats);
        } else if self.weather.unsettled.get(&peer).is_some_and(|last| beats - last >= SETTLING) {
            self.weather.unsettled.remove(&peer);
        }
        if !(is_detoured && self.weather.unsettled.contains_key(&peer)) {
            self.report(peer, |report| report.is_detoured = is_detoured.into());
        }
    }

    pub(super) fn gauge(&mut self, peer: Peer, now: Duration) {
        let Some(health) = self.rail.health(peer, 0) else { return };
        let Some(carrier) = self.carrier(peer) else { return };
        let symptom = carrier.gauge.sample(now, health);
        let index = SYMPTOMS.iter().position(|&it| Some(it) == symptom);
        self.report(peer, |report| report.symptom = index.map_or(0, |index| index as u16 + 1));
    }

    /// Takes in what the latest roll call has found.
    pub(super) fn review_partition(&mut self) {
        let (found, beats) = (&self.liveness.vigil.cut_off, self.liveness.beats);
        let Weather { cut_off, settles_at, .. } = &mut self.weather;
        if !found.covers(cut_off) {
            *settles_at = beats + SETTLING;
        }
        let is_believed = |&peer: &Peer| beats >= *settles_at || cut_off.contains(peer);
        let now: RankSet = found.iter().filter(is_believed).collect();
        let before = std::mem::replace(&mut self.weather.cut_off, now.clone());
        self.setbacks += u64::from(now != before);
        let lost = now.iter().filter(|&peer| !self.weather.partitioned.contains(peer)).collect();
        self.weather.partitioned.add_all(&now);
        self.on_partition_changed(&lost, false);
        // Others may reach them before this process does, and its program is about to try.
        let Weather { partitioned, lost, .. } = &self.weather;
        if now.is_empty() && !partitioned.iter().any(|peer| lost.contains(peer)) {
            let back = std::mem::take(&mut self.weather.partitioned);
            self.on_partition_changed(&back, true);
        }
    }

    /// The faults of the dead are over, and not by repair.
    pub(super) fn forget_weather(&mut self, victim: Peer) {
        let weather = &mut self.weather;
        weather.reports.retain(|pair, _| !pair.contains(&victim));
        weather.spells.retain(|(pair, _), _| !pair.contains(&victim));
        weather.lost.set(victim, false);
        weather.cut_off.set(victim, false);
        weather.partitioned.set(victim, false);
        weather.unsettled.remove(&victim);
        self.liveness.vigil.cut_off.set(victim, false);
        self.rescope_degradations(self.is_degradation_global());
    }

    fn report(&mut self, to: Peer, change: impl FnOnce(&mut Report)) {
        let from = self.config.me;
        let old = self.weather.reports.get(&[from, to]).copied();
        let old = old.unwrap_or(Report { from, to, ..Report::default() });
        let mut report = old;
        change(&mut report);
        if report != old && self.config.notices {
            self.take_report(Report { version: old.version + 1, ..report });
        }
    }

    pub(super) fn on_report(&mut self, body: Source<'_>) -> Result<(), Malformed> {
        let report: Report = Reader(body).read()?;
        let pair = [report.from, report.to];
        if pair.iter().any(|&peer| peer >= self.config.size) {
            return Err(Malformed);
        }
        let known = self.weather.reports.get(&pair).map_or(0, |known| known.version);
        if report.version > known
            && report.from != self.config.me
            && !pair.iter().any(|&peer| self.is_gone(peer))
        {
            self.take_report(report);
        }
        Ok(())
    }

    /// A neighbour that has died may have passed nothing on, so the one in its place is told all.
    pub(super) fn respread_reports(&mut self) {
        if !self.weather.reports.is_empty() {
            self.send_reports(&self.weather.reports.values().copied().collect::<Vec<_>>());
        }
    }

    fn send_reports(&mut self, reports: &[Report]) {
        let label = self.job_label(Kind::Report);
        for peer in self.weather.flood.next_targets(&self.job) {
            for report in reports {
                self.send_control(peer, label, report.as_bytes(), Urgency::Urgent);
            }
        }
    }

    fn take_report(&mut self, report: Report) {
        let old = self.weather.reports.insert([report.from, report.to], report).unwrap_or_default();
        self.weather.flood.renew();
        self.send_reports(&[report]);
        let pair = ordered(report.from, report.to);
        let both = [pair, [pair[1], pair[0]]].map(|ends| self.weather.reports.get(&ends).copied());
        let is_detoured = both.iter().flatten().any(|report| report.is_detoured != 0);
        let symptom = both.into_iter().flatten().find_map(Report::symptom);
        self.set_spell(pair, false, is_detoured.then_some(Condition::Link(pair)));
        // The rest looks at every report, and a partition brings one for each pair.
        if report.symptom == old.symptom {
            return;
        }
        let is_global = self.is_degradation_global();
        let degraded = symptom.map(|symptom| Condition::Degraded { pair, symptom, is_global });
        self.set_spell(pair, true, degraded);
        self.rescope_degradations(is_global);
    }

    /// A call may tell of an older degradation later.
    fn rescope_degradations(&mut self, is_global: bool) {
        for spell in self.weather.spells.values_mut().filter(|spell| !spell.is_over) {
            if let Condition::Degraded { is_global: was_global, .. } = &mut spell.condition {
                *was_global = is_global;
            }
        }
    }

    fn is_degradation_global(&self) -> bool {
        let reports = self.weather.reports.values().filter(|report| report.symptom != 0);
        let mut pairs = reports.map(|it| [it.from, it.to].map(|end| self.config.hosts.of(end)));
        let is_common = |host: &u32| pairs.clone().all(|pair| pair.contains(host));
        let has_common_host = pairs.clone().next().is_some_and(|first| first.iter().any(is_common));
        pairs.next().is_some() && !has_common_host
    }

    fn set_spell(&mut self, pair: [Peer; 2], is_degradation: bool, condition: Option<Condition>) {
        let weather = &mut self.weather;
        let current = weather.spells.get(&(pair, is_degradation)).filter(|spell| !spell.is_over);
        let (condition, is_over) = match (current, condition) {
            (None, Some(condition)) => (condition, false),
            (Some(spell), None) => (spell.condition, true),
            _ => return,
        };
        weather.serial += 1;
        let spell = Spell { condition, is_over, serial: weather.serial };
        weather.spells.insert((pair, is_degradation), spell);
        self.on_spell_changed(pair, spell);
    }
}

fn ordered(one: Peer, other: Peer) -> [Peer; 2] {
    [one.min(other), one.max(other)]
}
