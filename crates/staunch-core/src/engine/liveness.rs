//! Runs the vigil: its clock, its frames, and what witnesses say.

use std::time::Duration;

use super::{Config, Engine};
use crate::membership::RankSet;
use crate::memory::Source;
use crate::rail::{Rail, Urgency};
use crate::tuning::{LONGEST_BEAT, LONGEST_ROUND, ROUNDS_IN_DEADLINE};
use crate::vigil::{Message, Order, Vigil};
use crate::wire::{Kind, Malformed, Reader};
use crate::{Evidence, Partition, Peer};

/// Whoever can see the processes of a host from outside. Their answers come back through
/// [`Engine::peer_died`], [`Engine::peer_finalized`] and [`Engine::peer_is_held`].
pub trait Witnesses {
    /// Asks to be told as soon as `peer` ends.
    fn subscribe(&mut self, peer: Peer);
    /// Asks after a silent peer. If it is `overdue`, and the silence is its own rather than the
    /// network's, it is killed.
    fn inquire(&mut self, peer: Peer, overdue: bool);
    /// Has another process ended at the request of `by`.
    fn kill(&mut self, peer: Peer, code: i32, by: Peer);
    /// `peer` has failed, so nothing more need be asked.
    fn forget(&mut self, peer: Peer);
    /// Notes, for whoever proves this process's death, that it has voted against `count` ranks.
    fn record_vote(&mut self, count: u32);
    /// Asks the [`Register`](crate::Register), if the job has one, whether this vote may pass.
    fn ratify(&mut self, _admissions: u32, _rejected: &RankSet) -> bool {
        true
    }
    /// Whether `peer` is on this host, is not excluded, and can be seen to have had a tick so lately.
    /// A process that has been dismissed sees no pulse, so it pings, and finds that no one answers.
    fn has_pulse(&self, _peer: Peer, _within: Duration) -> bool {
        false
    }
    /// Leaves word for a `peer` on this host that this process no longer answers it.
    fn dismiss(&mut self, _peer: Peer) {}
}

pub(super) struct Liveness {
    pub vigil: Vigil,
    round: Duration,
    next_round: Option<Duration>,
    beat: Duration,
    next_beat: Duration,
    /// Beats so far, and whether the last left something to watch.
    pub beats: u64,
    is_restless: bool,
    /// The program wants to know of links that fail while they are not in use.
    pub probes_in_rotation: bool,
    last_probed: Peer,
    subscribed_to: Option<Peer>,
    /// Deaths that the witnesses have not been told of.
    pub buried: Vec<(Peer, Evidence)>,
}

impl Liveness {
    pub fn new(config: &Config) -> Self {
        let deadline = config.deadline.unwrap_or(Duration::MAX);
        let round = (deadline / ROUNDS_IN_DEADLINE).min(LONGEST_ROUND);
        // With no deadline this saturates, and no silence is counted that high.
        let rounds = deadline.div_duration_f64(round).ceil();
        Self {
            vigil: Vigil::new(config.size, config.hosts.clone(), config.partition, rounds as u32),
            round,
            next_round: None,
            beat: LONGEST_BEAT.min(round / 2),
            next_beat: Duration::ZERO,
            beats: 0,
            is_restless: false,
            probes_in_rotation: false,
            last_probed: config.me,
            subscribed_to: None,
            buried: Vec::new(),
        }
    }

    /// Says whether a round begins. However long this process was stopped, that is only one, so a
    /// job that is suspended and resumed loses no one.
    fn advance(&mut self, now: Duration) -> bool {
        let round = self.round;
        let due = *self.next_round.get_or_insert(now + round);
        if now >= due {
            self.next_round = Some(if now < due + round / 2 { due } else { now } + round);
        }
        now >= due
    }
}

impl<R: Rail> Engine<R> {
    /// Does what time and news have made due, and gives the time until it must be called again. Call
    /// it also soon after any urgent frame or death. `now` counts from any fixed moment.
    pub fn tick(&mut self, now: Duration, witnesses: &mut impl Witnesses) -> Duration {
        if self.is_excluded || self.has_parted {
            // Its witness still looks for signs of life.
            return self.liveness.round;
        }
        let begins_round = self.liveness.advance(now);
        if begins_round {
            let is_owed =
                |&peer: &Peer| self.links[peer as usize].as_ref().is_some_and(|it| it.is_owed());
            let owing = self.linked.iter().copied().filter(is_owed).collect();
            self.liveness.vigil.begin_round(owing);
            self.probe_in_rotation();
        }
        if self.liveness.vigil.is_stirred {
            let links = &mut self.links;
            // Each process ticks once in two rounds at least, give or take the scheduler.
            let lately = self.liveness.round * 9 / 4;
            let was_heard = |peer: Peer| {
                links[peer as usize].as_mut().is_some_and(|link| {
                    // Where no link can fail, a ping would show nothing more, and wake both ends.
                    link.channel.take_heard()
                        || link.channel.limits.lossless && witnesses.has_pulse(peer, lately)
                })
            };
            for order in self.liveness.vigil.act(&self.job, was_heard) {
                self.obey(order, witnesses);
            }
            self.review_partition();
        }
        if begins_round && self.may_skip_round() {
            self.liveness.next_round = self.liveness.next_round.map(|it| it + self.liveness.round);
        }
        if now >= self.liveness.next_beat {
            self.liveness.next_beat = now + self.liveness.beat;
            self.liveness.is_restless = self.beat(now);
        } else {
            // The program may have sent something since.
            self.liveness.is_restless |= !self.lossy_peers.is_empty();
        }
        self.flush_links();
        self.instruct(witnesses);
        let Liveness { next_round, next_beat, is_restless, .. } = self.liveness;
        next_round.into_iter().chain(is_restless.then_some(next_beat)).min().unwrap_or(now) - now
    }

    /// Waking is most of what an idle rank costs, and with no network little can go wrong unseen.
    fn may_skip_round(&self) -> bool {
        self.config.hosts.is_one() && self.lossy_peers.is_empty() && self.liveness.vigil.is_calm()
    }

    /// Whether news has come that should not wait for the next tick that is due anyway.
    pub fn is_tick_due(&self) -> bool {
        self.liveness.vigil.is_stirred
            || self.is_excluded
            || !self.sentences.is_empty()
            || (self.config.spread_deaths && !self.liveness.buried.is_empty())
    }

    /// Pings the next rank on another host, so that in time every link is tried.
    fn probe_in_rotation(&mut self) {
        let (Config { me, size, hosts, .. }, liveness) = (&self.config, &self.liveness);
        let mut next = (liveness.last_probed + 1..*size).chain(0..=liveness.last_probed);
        let is_remote = |&peer: &Peer| hosts.of(peer) != hosts.of(*me) && !self.is_gone(peer);
        if let Some(peer) = liveness.probes_in_rotation.then(|| next.find(is_remote)).flatten() {
            self.liveness.last_probed = peer;
            self.ping(peer, false);
        }
    }

    fn ping(&mut self, peer: Peer, alarm: bool) {
        if let Some(link) = self.link(peer) {
            link.channel.ping(alarm);
            self.counters.pings += 1;
            self.mark_busy(peer);
        }
    }

    /// A silent process over which this one has called a vote, or has given up.
    pub fn indicted(&self) -> Option<Peer> {
        self.liveness.vigil.indicted
    }

    /// The label of the host of `peer`, which is the same for all that share it.
    pub fn host_of(&self, peer: Peer) -> u32 {
        self.config.hosts.of(peer)
    }

    /// Its witness says that `peer` sits in a debugger.
    pub fn peer_is_held(&mut self, peer: Peer) {
        self.liveness.vigil.hold(peer);
    }

    fn obey(&mut self, order: Order, witnesses: &mut impl Witnesses) {
        match order {
            Order::Ping { to, alarm } => self.ping(to, alarm),
            Order::Send { to, message } => self.send_vigil_frame(to, &message),
            Order::Inquire { peer, overdue } => witnesses.inquire(peer, overdue),
            Order::RecordVote(count) => witnesses.record_vote(count),
            Order::Dismiss(rejected) => {
                let is_sole_side = self.config.partition == Partition::Majority;
                if is_sole_side && !witnesses.ratify(self.growth.admissions, &rejected) {
                    return self.read_roster();
                }
                self.liveness.vigil.electorate.pass(&rejected);
                self.counters.votes_passed += 1;
                rejected.iter().for_each(|peer| self.note_death(peer, Evidence::Vote));
                self.tolls.renew();
                self.settle_deaths();
                // The flood alone could stop at ranks that have died since they voted.
                (0..self.config.size).for_each(|peer| self.send_toll(peer));
            }
            Order::Resign { beyond_reach } => {
                for peer in beyond_reach.missing(self.config.size) {
                    self.resign_to(peer, beyond_reach.clone());
                }
                self.exclude();
            }
        }
    }

    fn instruct(&mut self, witnesses: &mut impl Witnesses) {
        let hosts = &self.config.hosts;
        for (peer, evidence) in self.liveness.buried.drain(..) {
            // One that was voted out while it was stopped would otherwise stay for ever.
            if evidence != Evidence::Proof && hosts.of(peer) == hosts.of(self.config.me) {
                witnesses.dismiss(peer);
                witnesses.inquire(peer, true);
            }
            witnesses.forget(peer);
        }
        let successor = self.job.successor();
        if std::mem::replace(&mut self.liveness.subscribed_to, successor) != successor {
            successor.into_iter().for_each(|peer| witnesses.subscribe(peer));
        }
        self.carry_out_sentences(witnesses);
    }

    fn send_vigil_frame(&mut self, to: Peer, message: &Message) {
        self.send_control(to, self.job_label(Kind::Vigil), &message.to_bytes(), Urgency::Urgent);
    }

    /// Tells a peer, once, that this process has given up.
    pub(super) fn resign_to(&mut self, peer: Peer, beyond_reach: RankSet) {
        let is_new = |link: &mut super::Link| !std::mem::replace(&mut link.has_resignation, true);
        if peer != self.config.me && self.link(peer).is_some_and(is_new) {
            self.send_vigil_frame(peer, &self.liveness.vigil.resignation(beyond_reach));
        }
    }

    #[cold]
    pub(super) fn on_ping(&mut self, peer: Peer, alarm: bool) {
        if self.is_excluded {
            return self.resign_to(peer, RankSet::default());
        }
        self.link(peer).into_iter().for_each(|link| link.channel.on_ping());
        self.mark_busy(peer);
        if alarm {
            self.liveness.vigil.on_alarm();
        }
    }

    pub(super) fn on_vigil_frame(&mut self, from: Peer, body: Source<'_>) -> Result<(), Malformed> {
        let vigil = &mut self.liveness.vigil;
        match Message::read(&mut Reader(body), self.config.size)? {
            Message::Call(call) => vigil.on_call(&self.job, from, call),
            Message::Reply(reply) => vigil.on_reply(from, reply),
            Message::Resignation(resignation) if vigil.must_follow(from, &resignation) => {
                self.note_death(self.config.me, Evidence::Vote);
            }
            Message::Resignation(resignation) => {
                vigil.electorate.strike(from, Some(resignation.last_vote));
                self.tolls.renew();
                self.note_death(from, Evidence::Resignation);
            }
        }
        Ok(())
    }
}
