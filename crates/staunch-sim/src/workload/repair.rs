//! Agree, revoke and shrink.

use staunch_core::{CommId, Outcome, RequestId, Value};

use super::Step;
use crate::check::Member;
use crate::dice::mix;
use crate::reaper::Moment;

/// The bit of a flag that says all is well. The others show whose flags were counted.
const WELL: u32 = 1;

impl<'p> Step<'_, 'p> {
    /// Several nonblocking agreements at once, or one after another with no pause.
    pub async fn agreements(&self) {
        let mut open = Vec::new();
        let (count, all_overlap) = (self.shared.within(1..=4), self.shared.chance(0.3));
        for _ in 0..count {
            open.push(self.start_agree(self.comm, true));
            if all_overlap || self.world.dice.chance(0.5) {
                self.process.dawdle().await;
            } else if let Some(agreement) = open.pop() {
                self.finish_agree(self.comm, agreement).await;
            }
        }
        for agreement in self.world.dice.shuffled(open) {
            self.finish_agree(self.comm, agreement).await;
        }
        if all_overlap && count > 1 {
            self.world.tempt_after_overlap(self.process.me, &self.comm.peers);
        }
    }

    /// Whether all who took part were `well`.
    pub async fn agree(&self, comm: &Member<'_>, well: bool) -> bool {
        self.finish_agree(comm, self.start_agree(comm, well)).await.0
    }

    /// Shrinks if anyone has met a fault, and sometimes if no one has.
    pub async fn recover(&self) -> Option<Member<'p>> {
        let (comm, revokes) = (self.comm, self.shared.chance(0.7));
        if self.shared.chance(0.5) {
            let agreement = self.start_agree(comm, !comm.troubled.get());
            if self.finish_agree(comm, agreement).await == (true, false) {
                return None;
            }
            // A rank that died with another result may have sent messages of the next step, and
            // the world is never freed.
            if revokes || comm.id == CommId::WORLD {
                self.tempt(Moment::Revoke);
                comm.revoke();
            }
        }
        self.tempt(Moment::Shrink);
        let number = comm.begin_agreement(u32::MAX);
        let request = self.process.engine().start_shrink(comm.id);
        let overlapping = self.shared.chance(0.2).then(|| self.start_agree(comm, true));
        let outcome = self.process.wait(request, format!("shrink {number}")).await;
        let Outcome { value: Value::Communicator(id), fault: None } = outcome else {
            panic!("{comm}: shrink {number} gave {outcome:?}")
        };
        let survivors: Vec<_> = self.process.engine().peers(id).peers().collect();
        comm.check_shrink(number, &survivors);
        let name = survivors.into_iter().map(u64::from).fold(self.shared.word(), mix);
        let shrunk = Member::new(self.process, id, name);
        shrunk.inherit(None, comm.policy(), &[]);
        self.tempt(Moment::AfterAgreement);
        if let Some(agreement) = overlapping {
            self.finish_agree(comm, agreement).await;
        }
        Some(shrunk)
    }

    /// One member revokes while the others wait for a message from it.
    pub async fn revoke(&self) {
        let (comm, revoker) = (self.comm, self.shared.within(0..self.comm.size()));
        if comm.rank == revoker {
            self.tempt(Moment::Revoke);
            comm.revoke();
        }
        let receiving = self.start_receive(Some(revoker), Some(self.first_tag), 0);
        let fault = self.await_receive(receiving, revoker).await.outcome.fault;
        comm.check_peer_fault(revoker, fault.expect("the revoker sends nothing"));
        self.process.await_quiet().await;
    }

    pub fn start_agree(&self, comm: &Member<'_>, well: bool) -> (u64, RequestId) {
        let dice = &self.world.dice;
        if comm.name.is_multiple_of(2) || dice.chance(0.3) {
            comm.acknowledge(dice.pick(&[1, usize::MAX, usize::MAX]));
        }
        let marks = dice.chance(12.0 / f64::from(comm.size()));
        let flag = !(u32::from(marks) << dice.within(1..32)) & if well { !0 } else { !WELL };
        self.world.tempt(self.process.me, Moment::Agreement, &comm.peers);
        let number = comm.begin_agreement(flag);
        (number, self.process.engine().start_agree(comm.id, flag))
    }

    /// Whether all were well, and whether there was a fault.
    pub async fn finish_agree(
        &self,
        comm: &Member<'_>,
        agreement: (u64, RequestId),
    ) -> (bool, bool) {
        let (number, request) = agreement;
        let outcome = self.process.wait(request, format!("agreement {number}")).await;
        let flag = comm.check_agree(number, outcome);
        self.world.tempt(self.process.me, Moment::AfterAgreement, &comm.peers);
        (flag & WELL != 0, outcome.fault.is_some())
    }
}
