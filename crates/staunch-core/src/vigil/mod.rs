//! Notices silence, and decides who goes on without whom. Pure state, which counts time in rounds.
//!
//! Each rank pings the next living rank, and any that has yet to acknowledge its frames. One that
//! gets no answer raises the alarm with lower ranks. The lowest that the alarm reaches calls the
//! [`roll`]: it pings everyone, and at the deadline asks those that answer to vote the rest out.
//! The [`electorate`] says why only one side can pass such a vote.

mod electorate;
mod message;
mod roll;
mod watch;

use std::collections::BTreeMap;

pub use electorate::Electorate;
pub use message::{Message, Resignation};

use crate::membership::{RankSet, View};
use crate::{Hosts, Partition, Peer};
use message::{Call, Reply};
use roll::Roll;
use watch::{Standing, Watches};

/// The rounds for which an alarm or a call holds, unless it is repeated.
const MEMORY: u32 = 4;

/// What the engine must do, in order.
#[derive(Debug)]
pub enum Order {
    Ping {
        to: Peer,
        alarm: bool,
    },
    Send {
        to: Peer,
        message: Message,
    },
    /// Ask the witness of a silent peer.
    Inquire {
        peer: Peer,
        overdue: bool,
    },
    /// Have this rank's own witness note that it has voted against so many ranks.
    RecordVote(u32),
    /// Every voter has cast the vote against these ranks.
    Dismiss(RankSet),
    /// No majority can be reached.
    Resign {
        beyond_reach: RankSet,
    },
}

/// A roll call that this rank has lately had.
#[derive(Debug)]
struct Summons {
    call: Call,
    rounds_left: u32,
    is_answered: bool,
}

#[derive(Debug)]
pub struct Vigil {
    pub hosts: Hosts,
    partition: Partition,
    pub electorate: Electorate,
    watches: Watches,
    /// Peers that had frames to acknowledge when the round began.
    owing: RankSet,
    /// Rounds left of a higher rank's alarm.
    alarm: u32,
    summonses: BTreeMap<Peer, Summons>,
    roll: Option<Roll>,
    /// Whom this rank has voted against. It never votes for them again.
    rejected: RankSet,
    /// A living rank against which this one has called a vote, or would have with a majority.
    pub indicted: Option<Peer>,
    /// Ranks on other hosts that no one on this side reaches.
    pub cut_off: RankSet,
    /// There is something to do before the next round.
    pub is_stirred: bool,
}

impl Vigil {
    pub fn new(size: u32, hosts: Hosts, partition: Partition, rounds_in_deadline: u32) -> Self {
        Self {
            hosts,
            partition,
            electorate: Electorate::new(size),
            watches: Watches::new(rounds_in_deadline),
            owing: RankSet::default(),
            alarm: 0,
            summonses: BTreeMap::new(),
            roll: None,
            rejected: RankSet::default(),
            indicted: None,
            cut_off: RankSet::default(),
            is_stirred: false,
        }
    }

    pub fn begin_round(&mut self, owing: RankSet) {
        self.owing = owing;
        self.watches.begin_round();
        self.alarm = self.alarm.saturating_sub(1);
        self.summonses.retain(|_, summons| {
            summons.rounds_left -= 1;
            summons.rounds_left > 0
        });
        self.roll.iter_mut().for_each(|roll| roll.called = RankSet::default());
        self.is_stirred = true;
    }

    /// Whether every watched peer has been heard in this round, and no one has raised a doubt.
    pub fn is_calm(&self) -> bool {
        self.alarm == 0
            && self.summonses.is_empty()
            && self.roll.is_none()
            && !self.watches.by_peer.values().any(|watch| watch.is_silent())
    }

    pub fn on_alarm(&mut self) {
        self.is_stirred |= self.alarm == 0;
        self.alarm = MEMORY;
    }

    pub fn on_call(&mut self, job: &View, from: Peer, call: Call) {
        self.note_partition(job, &call);
        self.summonses.insert(from, Summons { call, rounds_left: MEMORY, is_answered: false });
        self.is_stirred = true;
    }

    fn note_partition(&mut self, job: &View, call: &Call) {
        let is_present = |peer| self.watches.of(peer) == Some(Standing::Present);
        let is_cut_off = |&peer: &Peer| {
            let is_near = self.hosts.of(peer) == self.hosts.of(job.me);
            !(is_near || job.gone.contains(peer) || call.present.contains(peer) || is_present(peer))
        };
        self.cut_off = self.cut_off.iter().chain(call.cut_off.iter()).filter(is_cut_off).collect();
    }

    pub fn on_reply(&mut self, from: Peer, reply: Reply) {
        if let Some(roll) = &mut self.roll {
            reply.held.iter().for_each(|peer| self.watches.hold(peer));
            // Any other reply can wait for the round, so that the work stays linear.
            self.is_stirred |= !self.rejected.is_empty() && reply.rejected == self.rejected;
            roll.replies.insert(from, reply);
        }
    }

    /// `peer` sits in a debugger.
    pub fn hold(&mut self, peer: Peer) {
        self.watches.hold(peer);
    }

    /// Whether a rank that gave up for want of a majority speaks for this one too. It does unless
    /// this one reaches someone that it could not.
    pub fn must_follow(&self, from: Peer, resignation: &Resignation) -> bool {
        let beyond = &resignation.beyond_reach;
        !beyond.is_empty()
            && !self.rejected.contains(from)
            && !self.watches.present().any(|peer| beyond.contains(peer))
    }

    pub fn resignation(&self, beyond_reach: RankSet) -> Message {
        Message::Resignation(Resignation { last_vote: self.rejected.len(), beyond_reach })
    }

    /// Does what is due. `was_heard` says whether anything has come from a peer since it was last
    /// asked.
    pub fn act(&mut self, job: &View, mut was_heard: impl FnMut(Peer) -> bool) -> Vec<Order> {
        self.is_stirred = false;
        self.watches.by_peer.retain(|&peer, _| !job.gone.contains(peer));
        self.summonses.retain(|&peer, _| !job.gone.contains(peer));
        self.watches.listen(&mut was_heard);

        let is_alarmed = self.alarm > 0
            || !self.cut_off.is_empty()
            || !job.gone.covers(&self.rejected)
            || self.is_open(&self.rejected)
            || self.watches.missing(Standing::Suspect).next().is_some();
        let superior = self.superior(job);
        let seniors = if is_alarmed { self.seniors(job) } else { Vec::new() };
        let is_out_of_reach = |&peer: &Peer| self.watches.of(peer) >= Some(Standing::Unanswered);
        let leads = is_alarmed && superior.is_none() && seniors.iter().all(is_out_of_reach);

        let wanted = if leads {
            self.candidates(job, 0..job.size).collect()
        } else {
            let needed = is_alarmed || !self.summonses.is_empty();
            let lower = seniors.iter().copied().chain(superior.filter(|_| needed));
            let all = job.successor().into_iter().chain(self.owing.iter()).chain(lower);
            self.candidates(job, all.chain(self.probes(job))).collect()
        };
        self.watches.choose(&wanted, was_heard);

        // A caller that is not the lowest within this rank's reach is a reason to tell the lowest.
        let has_rival = |lowest| self.summonses.keys().any(|&caller| caller > lowest);
        let alarms_superior = is_alarmed || superior.is_some_and(has_rival);
        let mut orders = self.ping(|peer| match superior {
            Some(superior) => alarms_superior && peer == superior,
            None => is_alarmed && peer < job.me,
        });
        self.answer_calls(job, superior, &mut orders);
        let roll = self.roll.take().unwrap_or_default();
        if leads {
            self.call_roll(job, roll, &mut orders);
        }
        orders
    }

    /// Whether the vote against `rejected` has yet to pass, as far as is known here.
    fn is_open(&self, rejected: &RankSet) -> bool {
        !self.electorate.is_settled(rejected.len())
    }

    /// Those of `peers` that this rank could still go on with.
    fn candidates(
        &self,
        job: &View,
        peers: impl Iterator<Item = Peer>,
    ) -> impl Iterator<Item = Peer> {
        peers.filter(|&it| it != job.me && !job.gone.contains(it) && !self.rejected.contains(it))
    }

    /// The lowest rank below this one that answers.
    fn superior(&self, job: &View) -> Option<Peer> {
        self.candidates(job, self.watches.present()).next().filter(|&peer| peer < job.me)
    }

    /// The ranks with which to raise the alarm: the lowest, and one at each power-of-two distance.
    fn seniors(&self, job: &View) -> Vec<Peer> {
        let starts = (0..u32::BITS).map_while(|power| job.me.checked_sub(1 << power));
        let nearest = starts.filter_map(|start| self.candidates(job, (0..=start).rev()).next());
        self.candidates(job, 0..job.me).take(1).chain(nearest).collect()
    }

    /// Whom calls give this rank reason to try: their callers, the lowest rank, and of the silent,
    /// those on this host and one more.
    fn probes(&self, job: &View) -> Vec<Peer> {
        let mut probes = Vec::new();
        for (&caller, Summons { call: Call { silent, .. }, .. }) in &self.summonses {
            probes.push(caller);
            probes.extend(self.candidates(job, 0..job.me).next());
            probes.extend(silent.iter().filter(|&peer| self.is_neighbour(job, peer)));
            probes.extend(silent.iter().nth((job.me % silent.len().max(1)) as usize));
        }
        probes
    }

    /// Whether this rank may see more of `peer` than a caller can. On one host, all see the same.
    fn is_neighbour(&self, job: &View, peer: Peer) -> bool {
        !self.hosts.is_one() && self.hosts.of(peer) == self.hosts.of(job.me)
    }

    fn ping(&mut self, alarms: impl Fn(Peer) -> bool) -> Vec<Order> {
        let mut orders = Vec::new();
        let mut pinged = Vec::new();
        for (to, standing, watch) in self.watches.iter().filter(|(_, _, watch)| !watch.is_pinged) {
            if watch.is_silent() || alarms(to) {
                pinged.push(to);
                orders.push(Order::Ping { to, alarm: alarms(to) });
            }
            if standing >= Standing::Suspect {
                orders.push(Order::Inquire { peer: to, overdue: standing >= Standing::Overdue });
            }
        }
        for peer in pinged {
            self.watches.by_peer.entry(peer).and_modify(|watch| watch.is_pinged = true);
        }
        orders
    }

    fn answer_calls(&mut self, job: &View, superior: Option<Peer>, orders: &mut Vec<Order>) {
        let mut calls = Vec::new();
        for (&caller, summons) in &mut self.summonses {
            if !std::mem::replace(&mut summons.is_answered, true) {
                calls.push((caller, summons.call.rejected.clone()));
            }
        }
        for (to, rejected) in calls {
            // Only the lowest caller gets a vote, or a cut between two would split the job in half.
            let is_lowest = to <= superior.unwrap_or(job.me) && !self.rejected.contains(to);
            if is_lowest && rejected.covers(&self.rejected) && !rejected.contains(job.me) {
                self.vote(&rejected, orders);
            }
            let held = self.watches.iter().filter(|(_, _, watch)| watch.is_held()).map(|it| it.0);
            let reply = Reply {
                accused: self.watches.missing(Standing::Lost).collect(),
                held: held.filter(|&peer| self.is_neighbour(job, peer)).collect(),
                rejected: self.rejected.clone(),
            };
            orders.push(Order::Send { to, message: Message::Reply(reply) });
        }
    }

    /// Votes against `rejected`, which covers the last vote. Says whether this is a new one.
    fn vote(&mut self, rejected: &RankSet, orders: &mut Vec<Order>) -> bool {
        let is_new = *rejected != self.rejected;
        if is_new {
            self.rejected = rejected.clone();
            orders.push(Order::RecordVote(rejected.len()));
        }
        is_new
    }
}
