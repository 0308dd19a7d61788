//! A collective fails only for a fault in it or in an earlier one, and then all later ones do.

use staunch_core::{Fault, Rank};

use super::Member;
use super::policy::EPOCH_SPAN;
use crate::coverage::Path;

impl Member<'_> {
    /// Numbers a collective that is about to start.
    pub fn begin_collective(&self) -> u64 {
        let mut record = self.record();
        let started = record.started.entry(self.process.me).or_default();
        *started += 1;
        *started - 1
    }

    pub fn note_abandoned(&self, number: u64) {
        let mut record = self.record();
        let first = record.abandoned.entry(self.process.me).or_insert(number);
        *first = number.min(*first);
    }

    pub fn check_barrier(&self, number: u64) {
        let has_entered = |peer| self.record().started.get(peer).is_some_and(|&it| it > number);
        let mut living = self.peers.iter().filter(|peer| !self.blanks.borrow().contains(peer));
        assert!(living.all(has_entered), "{self}: left barrier {number} too soon");
    }

    /// This member goes to a recover without starting the next collective.
    pub fn skip_collective(&self) {
        self.process.world.cover(Path::SkippedCollective);
        self.record().aborts_early = true;
        let number = self.begin_collective();
        self.record().started.insert(self.process.me, number);
        self.check_uniformity(number, false, false);
    }

    /// Any two ranks that are alive at once may both survive, so they must not differ.
    pub fn check_uniformity(&self, name: u64, creation: bool, succeeded: bool) {
        if !self.is_uniform(creation) {
            return;
        }
        let (world, mut record) = (&self.process.world, self.record());
        let outcomes = record.uniform.entry(name).or_default();
        let other =
            outcomes.iter().find(|&(&peer, &it)| it != succeeded && !world.was_killed(peer));
        assert_eq!(other, None, "{self}: collective {name} is not uniform");
        outcomes.insert(self.process.me, succeeded);
        let is_victim = |rank| world.was_killed(self.peer(rank)) && !self.is_blank(rank);
        if !succeeded {
            world.cover(Path::UniformFailure);
        } else if (0..self.size()).any(is_victim) {
            world.cover(Path::UniformSuccess);
        }
    }

    /// Says whether `fault` is that of a collective whose root is a blank, which aborts nothing.
    pub fn check_blank_root(&self, root: Option<Rank>, fault: Option<Fault>) -> bool {
        let Some(root) = root.filter(|&root| self.is_blank(root)) else { return false };
        assert!(fault.is_some(), "{self}: a collective succeeded without its root");
        self.process.world.cover(Path::BlankRoot);
        [Fault::ProcFailed, Fault::Left].iter().any(|it| fault == Some(it(self.peer(root))))
    }

    /// A series has no place in the order, so any abort may end it.
    pub fn check_series(&self, fault: Option<Fault>) {
        self.process.world.cover(Path::Series);
        if let Some(fault) = fault {
            self.check_fault(fault);
            let started = self.record().started.get(&self.process.me).copied().unwrap_or_default();
            self.doomed_from.update(|first| first.min(started));
        }
    }

    pub fn begin_series(&self) {
        self.record().aborts_early = true;
    }

    pub fn check_collective(&self, number: u64, fault: Option<Fault>) {
        let (world, me) = (&self.process.world, self.process.me);
        let Some(fault) = fault else {
            let is_doomed = number >= self.doomed_from.get();
            assert!(!is_doomed, "{self}: collective {number} succeeded after an abort");
            self.record().succeeded.insert((me, number));
            if self.peers.iter().any(|&peer| self.process.engine().has_failed(peer)) {
                world.cover(Path::CollectiveOutlivingMember);
            }
            if !self.blanks.borrow().is_empty() {
                world.cover(Path::CollectiveRoundBlank);
            }
            return;
        };
        world.cover(Path::AbortedCollective);
        self.check_fault(fault);
        let record = self.record();
        self.doomed_from.update(|first| first.min(record.started[&me]));
        let is_innocent = match fault {
            Fault::ProcFailed(peer) if self.blanks.borrow().contains(&peer) => true,
            _ if record.aborts_early => false,
            Fault::ProcFailed(peer) if world.scenario.network.limits.lossless => {
                (number - number % EPOCH_SPAN..=number)
                    .all(|earlier| record.succeeded.contains(&(peer, earlier)))
            }
            Fault::Abandoned(peer) => record.abandoned[&peer] > number,
            _ => false,
        };
        assert!(!is_innocent, "{self}: collective {number} met {fault:?}, which came after it");
    }
}
