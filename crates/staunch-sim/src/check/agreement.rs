//! Agree and shrink give all survivors the same result, and the right one.

use std::collections::BTreeMap;

use staunch_core::{Fault, Outcome, Peer, Value};

use super::Member;
use crate::coverage::Path;

/// What one member brought.
#[derive(Clone)]
pub(super) struct Contribution {
    flag: u32,
    acknowledged: Vec<Peer>,
    known_dead: Vec<Peer>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Flag(u32, Option<Fault>),
    Survivors(Vec<Peer>, Option<Fault>),
}

#[derive(Default)]
pub struct Agreement {
    contributions: BTreeMap<Peer, Contribution>,
    verdicts: BTreeMap<Peer, Verdict>,
}

impl Agreement {
    pub fn is_open_at(&self, peer: Peer) -> bool {
        self.contributions.contains_key(&peer) && !self.verdicts.contains_key(&peer)
    }
}

impl Member<'_> {
    /// Numbers an agree or a shrink that is about to start.
    pub fn begin_agreement(&self, flag: u32) -> u64 {
        let number = self.agreements.replace(self.agreements.get() + 1);
        let known_dead = self.peers.iter().filter(|&&it| self.process.engine().has_failed(it));
        let mut acknowledged = self.acknowledged.borrow().clone();
        acknowledged.extend(self.process.engine().blanks(self.id));
        let contribution =
            Contribution { flag, acknowledged, known_dead: known_dead.copied().collect() };
        let agreements = &mut self.record().agreements;
        agreements.entry(number).or_default().contributions.insert(self.process.me, contribution);
        number
    }

    /// Gives the flag.
    pub fn check_agree(&self, number: u64, outcome: Outcome) -> u32 {
        let Outcome { value: Value::Flag(flag), fault } = outcome else {
            panic!("{self}: agreement {number} gave {outcome:?}")
        };
        let all = self.check_uniform(number, Verdict::Flag(flag, fault));
        let is_alive = |peer| !self.process.world.was_killed(peer);
        let and_of_all = all.values().fold(u32::MAX, |and, it| and & it.flag);
        assert_eq!(and_of_all & !flag, 0, "{self}: agreement {number} lost bits that all set");

        for &peer in &self.peers {
            if all.get(&peer).is_some_and(|it| flag & !it.flag == 0) {
                continue;
            }
            let is_excused = !all.contains_key(&peer) && self.is_excused(peer);
            assert!(is_excused || !is_alive(peer), "{self}: agreement {number} left out {peer}");
            let is_news =
                all.iter().any(|(&by, it)| is_alive(by) && !it.acknowledged.contains(&peer));
            let is_told =
                matches!(fault, Some(Fault::ProcFailed(_))) || is_excused && fault.is_some();
            assert!(is_told || !is_news, "{self}: agreement {number} hid the loss of {peer}");
        }
        if let Some(fault) = fault {
            self.process.world.cover(Path::FaultyAgreement);
            self.check_fault(fault);
            match fault {
                Fault::ProcFailed(peer) => {
                    let is_news = all.values().any(|it| !it.acknowledged.contains(&peer));
                    assert!(
                        is_news,
                        "{self}: agreement {number} blames {peer}, acknowledged by all"
                    );
                    assert!(
                        self.failed().contains(&peer),
                        "{self}: {peer} is not listed as failed"
                    );
                }
                Fault::Left(_) => {}
                _ => panic!("{self}: agreement {number} met {fault:?}"),
            }
        }
        flag
    }

    pub fn check_shrink(&self, number: u64, survivors: &[Peer]) {
        self.process.world.cover(Path::Shrink);
        self.check_survivors(number, survivors, None);
    }

    pub(super) fn check_survivors(&self, number: u64, survivors: &[Peer], fault: Option<Fault>) {
        let all = self.check_uniform(number, Verdict::Survivors(survivors.to_vec(), fault));
        let is_alive = |peer| !self.process.world.was_killed(peer);
        let in_order = self.peers.iter().filter(|peer| survivors.contains(peer)).eq(survivors);
        assert!(in_order, "{self}: repair {number} gave {survivors:?}");
        for &peer in &self.peers {
            let has_joined = all.contains_key(&peer);
            let is_right = if survivors.contains(&peer) {
                has_joined
                    && !all.iter().any(|(&by, it)| is_alive(by) && it.known_dead.contains(&peer))
            } else {
                !is_alive(peer) || !has_joined && self.is_excused(peer)
            };
            assert!(is_right, "{self}: repair {number} gave {survivors:?}, wrongly for {peer}");
        }
    }

    /// Any two ranks that are alive at once may both survive, so they must not differ.
    pub(super) fn check_uniform(
        &self,
        number: u64,
        verdict: Verdict,
    ) -> BTreeMap<Peer, Contribution> {
        let (world, mut record) = (&self.process.world, self.record());
        let agreement = record.agreements.entry(number).or_default();
        for (&peer, theirs) in agreement.verdicts.iter().filter(|(_, theirs)| **theirs != verdict) {
            assert!(
                world.was_killed(peer),
                "{self}: agreement {number} gave {verdict:?} here, and {theirs:?} on rank {peer}"
            );
            world.cover(Path::LostDecision);
        }
        agreement.verdicts.insert(self.process.me, verdict);
        agreement.contributions.clone()
    }
}
