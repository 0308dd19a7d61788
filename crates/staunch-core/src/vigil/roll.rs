//! The part of the rank that calls the roll: it asks everyone, and puts the silent to the vote.

use std::collections::BTreeMap;

use super::message::{Call, Message, Reply};
use super::watch::Standing;
use super::{Order, Vigil};
use crate::membership::{RankSet, View};
use crate::{Partition, Peer};

#[derive(Debug, Default)]
pub struct Roll {
    /// The latest from each rank.
    pub replies: BTreeMap<Peer, Reply>,
    /// Those that have been sent this round's call, with the latest vote.
    pub called: RankSet,
}

impl Vigil {
    pub(super) fn call_roll(&mut self, job: &View, mut roll: Roll, orders: &mut Vec<Order>) {
        let has_open_vote = self.is_open(&self.rejected)
            || roll.replies.values().any(|reply| self.is_open(&reply.rejected));
        let is_needed = |rejected: &RankSet| has_open_vote || !job.gone.covers(rejected);
        if let Some(rejected) = self.sift(job, &roll).filter(is_needed) {
            let indicted = rejected.iter().find(|&peer| !job.gone.contains(peer));
            if indicted.is_none()
                || self.partition == Partition::Both
                || self.electorate.is_majority_without(&rejected)
            {
                self.indicted = indicted;
                if self.vote(&rejected, orders) {
                    roll.called = RankSet::default();
                }
                let agrees =
                    |peer| roll.replies.get(&peer).is_some_and(|it| it.rejected == rejected);
                let is_excused = |peer| peer == job.me || job.gone.contains(peer);
                if rejected.missing(job.size).all(|peer| is_excused(peer) || agrees(peer)) {
                    return orders.push(Order::Dismiss(rejected));
                }
            } else if self
                .watches
                .missing(Standing::Lost)
                .eq(self.watches.missing(Standing::LongLost))
            {
                self.indicted = indicted;
                return orders.push(Order::Resign { beyond_reach: rejected });
            }
        }

        let call = self.call(job);
        self.note_partition(job, &call);
        for to in self.watches.present().filter(|&peer| !self.rejected.contains(peer)) {
            if !roll.called.contains(to) {
                roll.called.insert(to);
                orders.push(Order::Send { to, message: Message::Call(call.clone()) });
            }
        }
        self.roll = Some(roll);
    }

    fn call(&self, job: &View) -> Call {
        let silent = self.watches.iter().filter(|&(_, standing, _)| standing >= Standing::Suspect);
        let held = self.watches.iter().filter(|(_, _, watch)| watch.is_held()).map(|it| it.0);
        let missing = || self.watches.missing(Standing::Suspect);
        // They are told all together, though their silences began to count at different times.
        let is_lasting = missing().all(|peer| self.watches.is_lasting(peer));
        Call {
            silent: silent.map(|it| it.0).collect(),
            cut_off: missing().filter(|_| is_lasting).collect(),
            present: self.watches.present().chain(held).chain([job.me]).collect(),
            rejected: self.rejected.clone(),
        }
    }

    /// Whom the job must do without, the dead included, once every rank has replied or is lost.
    fn sift(&self, job: &View, roll: &Roll) -> Option<RankSet> {
        let mut rejected = self.rejected.clone();
        rejected.add_all(&job.dead);
        for (peer, standing, watch) in self.watches.iter() {
            if watch.is_held() || rejected.contains(peer) {
                continue;
            }
            if standing >= Standing::Lost {
                rejected.insert(peer);
            } else if standing >= Standing::Suspect || !roll.replies.contains_key(&peer) {
                return None;
            }
        }
        // Earlier votes bind their voters, so either they go or those that they voted against do.
        for (&peer, reply) in &roll.replies {
            if reply.rejected.contains(job.me) {
                rejected.insert(peer);
            } else if !rejected.contains(peer) {
                rejected.add_all(&reply.rejected);
            }
        }
        let is_held = |peer| self.watches.by_peer.get(&peer).is_some_and(|watch| watch.is_held());
        let quarrels = roll.replies.iter().flat_map(|(&accuser, reply)| {
            reply.accused.iter().filter(|&it| !is_held(it)).map(move |accused| [accuser, accused])
        });
        settle(quarrels, job.me, &mut rejected);
        Some(rejected)
    }
}

/// Rejects one of each pair that cannot reach each other, starting with the rank that is in most.
fn settle(quarrels: impl Iterator<Item = [Peer; 2]>, me: Peer, rejected: &mut RankSet) {
    let stands =
        |pair: &[Peer; 2], rejected: &RankSet| !pair.iter().any(|&it| rejected.contains(it));
    let mut quarrels: Vec<_> = quarrels.filter(|pair| stands(pair, rejected)).collect();
    loop {
        let mut counts = BTreeMap::<Peer, usize>::new();
        for &peer in quarrels.iter().flatten().filter(|&&peer| peer != me) {
            *counts.entry(peer).or_default() += 1;
        }
        let Some((worst, _)) = counts.into_iter().max_by_key(|&(_, count)| count) else { return };
        rejected.insert(worst);
        quarrels.retain(|pair| stands(pair, rejected));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn losers(quarrels: &[[Peer; 2]], me: Peer) -> Vec<Peer> {
        let mut rejected = RankSet::default();
        settle(quarrels.iter().copied(), me, &mut rejected);
        rejected.iter().collect()
    }

    #[test]
    fn a_cut_link_costs_one_rank_and_never_the_caller() {
        assert_eq!(losers(&[[2, 5], [5, 2]], 0), [5]);
        assert_eq!(losers(&[[1, 2], [1, 3], [4, 1]], 0), [1]);
        assert_eq!(losers(&[[2, 0], [3, 0]], 0), [2, 3]);
    }
}
