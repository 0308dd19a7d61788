//! A collective fails only for a fault in it or in an earlier one, and then all later ones do.

use staunch_core::Fault;

use super::Member;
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
        assert!(self.peers.iter().all(has_entered), "{self}: left barrier {number} too soon");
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
            return;
        };
        world.cover(Path::AbortedCollective);
        self.check_fault(fault);
        let record = self.record();
        self.doomed_from.update(|first| first.min(record.started[&me]));
        let is_innocent = match fault {
            Fault::ProcFailed(peer) if world.scenario.network.limits.lossless => {
                (0..=number).all(|earlier| record.succeeded.contains(&(peer, earlier)))
            }
            Fault::Abandoned(peer) => record.abandoned[&peer] > number,
            _ => false,
        };
        assert!(!is_innocent, "{self}: collective {number} met {fault:?}, which came after it");
    }
}
