//! Policies and epochs are the same on all members, and every revoke and reset has its cause.

use staunch_core::{ErrorRange, Fault, MessageMode, Outcome, Peer, Policy, Uniform};

use super::Member;
use super::agreement::Verdict;
use super::ledger::{Ledger, Record};
use crate::coverage::Path;
use crate::process::Process;

/// Each epoch numbers its collectives from a multiple of this.
pub(super) const EPOCH_SPAN: u64 = 1 << 32;

impl Ledger {
    /// The ranks that have revoked a family which `record` is in.
    fn family_revokers<'a>(&'a self, record: &'a Record) -> impl Iterator<Item = Peer> {
        std::iter::successors(Some(record), |it| self.records.get(&it.parent?))
            .flat_map(|it| it.family_revokers.iter().copied())
    }

    /// With nothing in flight, `process` has done all that its policies and families call for.
    pub(super) fn check_reactions(&self, process: &Process) {
        let Process { world, me, .. } = process;
        for record in self.records.values() {
            let Some(&Some(id)) = record.holders.get(me) else { continue };
            let engine = process.engine();
            if self.family_revokers(record).any(|revoker| world.is_running(revoker)) {
                assert!(engine.is_revoked(id), "a family's revoke has missed one of rank {me}'s");
                world.cover(Path::RevokedDescendant);
            }
            if engine.is_revoked(id) || self.has_entered_finalize(*me) {
                continue;
            }
            let policy = engine.policy(id);
            let is_news = |&peer: &Peer| engine.blanks(id).all(|blank| blank != peer);
            let victim = engine.peers(id).peers().filter(is_news).find(|&it| world.was_killed(it));
            let is_missed = policy.range != ErrorRange::Operation
                || policy.mode == MessageMode::Reset
                    && !engine.is_reset(id)
                    && !record.changing_policy.contains(me);
            assert!(victim.is_none() || !is_missed, "rank {me} ignores {victim:?} in {policy:?}");
        }
    }
}

impl Member<'_> {
    pub fn policy(&self) -> Policy {
        self.policy.get()
    }

    pub fn is_fail_atomic(&self) -> bool {
        self.process.world.scenario.fail_atomic && self.policy().staging
    }

    pub fn is_uniform(&self, creation: bool) -> bool {
        self.policy().uniform == Uniform::Coll
            || creation && self.policy().uniform == Uniform::Create
    }

    /// Checks what a new communicator has from the old one.
    pub fn inherit(&self, parent: Option<&Self>, policy: Policy, blanks: &[Peer]) {
        self.record().parent = parent.map(|it| it.name);
        self.note_policy(policy);
        self.adopt(policy);
        assert_eq!(self.read_blanks(), blanks, "{self}: it has the wrong blanks");
    }

    pub fn set_staging(&self, staging: bool) {
        self.process.engine().set_staging(self.id, staging);
        self.adopt(Policy { staging, ..self.policy() });
    }

    /// Numbers a change of policy that is about to start.
    pub fn begin_policy(&self, policy: Policy) -> u64 {
        self.note_policy(policy);
        self.record().changing_policy.insert(self.process.me);
        self.begin_agreement(u32::MAX)
    }

    /// `dissenter` asked for another policy than the rest.
    pub fn check_policy(&self, number: u64, asked: Policy, dissenter: Option<Peer>, end: Outcome) {
        let world = &self.process.world;
        self.record().changing_policy.remove(&self.process.me);
        let all = self.check_uniform(number, Verdict::Flag(0, end.fault));
        let living = self.peers.iter().filter(|peer| !self.blanks.borrow().contains(peer));
        let differ = living.count() > 1 && dissenter.is_some_and(|peer| all.contains_key(&peer));
        match end.fault {
            None => assert!(!differ, "{self}: members that differ have set a policy"),
            Some(Fault::Mismatched(_)) if differ => world.cover(Path::MismatchedPolicy),
            Some(fault) => self.check_fault(fault),
        }
        self.adopt(if end.fault.is_none() { asked } else { self.policy() });
    }

    pub fn revoke_family(&self) {
        self.process.trace(format_args!("revokes the family of {:?}", self.peers));
        self.record().family_revokers.insert(self.process.me);
        self.process.engine().revoke_with_descendants(self.id);
    }

    /// Numbers a recover that is about to start.
    pub fn begin_recover(&self) -> u64 {
        self.record().recovering.insert(self.epoch.get());
        self.begin_agreement(u32::MAX)
    }

    /// The blanks are those that a shrink would leave out.
    pub fn check_recover(&self, number: u64, outcome: Outcome, was_revoked: bool) {
        let (world, me) = (&self.process.world, self.process.me);
        let (earlier, blanks) = (self.blanks.take(), self.read_blanks());
        assert!(earlier.iter().all(|it| blanks.contains(it)), "{self}: a blank has come back");
        let survivors =
            Vec::from_iter(self.peers.iter().copied().filter(|it| !blanks.contains(it)));
        self.check_survivors(number, &survivors, outcome.fault);
        match outcome.fault {
            Some(Fault::Revoked) => self.check_fault(Fault::Revoked),
            fault => assert!(fault.is_none() && !was_revoked, "{self}: recover gave {fault:?}"),
        }
        self.epoch.update(|epoch| epoch + 1);
        assert_eq!(self.process.engine().epoch(self.id), self.epoch.get(), "{self}: wrong epoch");
        self.record().started.insert(me, self.epoch.get() * EPOCH_SPAN);
        self.doomed_from.set(u64::MAX);
        self.troubled.set(false);
        world.cover(Path::Recover);

        if self.policy().mode == MessageMode::Reset {
            if self.process.engine().is_reset(self.id) {
                self.check_fault(Fault::Reset);
                world.cover(Path::ResetAfterRecover);
            }
            let mut order = self.failed();
            order.retain(|peer| !earlier.contains(peer));
            let mut record = self.record();
            let others = record.death_orders.entry(self.epoch.get()).or_default();
            let is_opposite = |other: &Vec<Peer>| {
                let places = order.iter().filter_map(|it| other.iter().position(|peer| peer == it));
                !places.is_sorted()
            };
            if others.iter().any(is_opposite) {
                world.cover(Path::OppositeDeaths);
            }
            others.push(order);
        }
    }

    pub(super) fn may_be_revoked(&self) -> bool {
        let world = &self.process.world;
        let ledger = world.ledger.borrow();
        let record = &ledger.records[&self.name];
        let by_range = record.ranges.iter().any(|range| match range {
            ErrorRange::Operation => false,
            ErrorRange::Group => self.peers.iter().any(|&peer| world.was_killed(peer)),
            ErrorRange::Global => (0..world.scenario.size).any(|peer| world.was_killed(peer)),
        });
        if by_range && !record.revoked {
            world.cover(Path::RevokedByRange);
        }
        record.revoked || by_range || ledger.family_revokers(record).next().is_some()
    }

    /// A death that an earlier recover covered resets nothing.
    pub(super) fn may_be_reset(&self) -> bool {
        let is_victim = |peer: &Peer| {
            self.process.world.was_killed(*peer) && !self.blanks.borrow().contains(peer)
        };
        self.policy().mode == MessageMode::Reset && self.peers.iter().any(is_victim)
            || self.record().recovering.contains(&self.epoch.get())
    }

    fn note_policy(&self, policy: Policy) {
        let ranges = &mut self.record().ranges;
        if !ranges.contains(&policy.range) {
            ranges.push(policy.range);
        }
    }

    fn adopt(&self, policy: Policy) {
        assert_eq!(self.process.engine().policy(self.id), policy, "{self}: the wrong policy");
        self.policy.set(policy);
    }

    /// A blank that is dead counts as reported.
    fn read_blanks(&self) -> Vec<Peer> {
        let blanks = Vec::from_iter(self.process.engine().blanks(self.id));
        let dead = blanks.iter().filter(|&&peer| self.process.engine().has_failed(peer));
        self.reported.borrow_mut().extend(dead.filter(|&&peer| !self.is_excused(peer)));
        self.blanks.replace(blanks.clone());
        blanks
    }
}
