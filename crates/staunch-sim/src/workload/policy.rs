//! Changes of policy, families that are revoked together, and a request table that is full.

use staunch_core::memory::Sink;
use staunch_core::{
    CommId, Engine, ErrorRange, Fault, MessageMode, Policy, RequestId, Uniform, Value,
};

use super::Step;
use crate::check::Member;
use crate::coverage::Path;
use crate::network::SimulatedRail;
use crate::reaper::Moment;

impl<'p> Step<'_, 'p> {
    /// Sometimes one member asks for another policy than the rest.
    pub async fn change_policy(&self) {
        let (comm, dice) = (self.comm, &self.shared);
        let ranges = [ErrorRange::Group, ErrorRange::Global];
        let mut policy = Policy {
            mode: dice.pick(&[MessageMode::Cont, MessageMode::Reset]),
            uniform: dice.pick(&[Uniform::Local, Uniform::Coll, Uniform::Create]),
            range: if dice.chance(0.15) { dice.pick(&ranges) } else { ErrorRange::Operation },
            piggyback: dice.chance(0.4),
            staging: self.world.dice.chance(0.8),
        };
        let dissenter = dice.chance(0.1).then(|| dice.pick(&comm.peers));
        policy.piggyback ^= dissenter == Some(self.process.me);
        self.tempt(Moment::Policy);
        let number = comm.begin_policy(policy);
        let request = self.process.engine().start_policy(comm.id, policy);
        let outcome = self.process.wait(request, format!("policy {number}")).await;
        comm.check_policy(number, policy, dissenter, outcome);
        if self.world.dice.chance(0.1) {
            comm.set_staging(!comm.policy().staging);
        }
    }

    /// Makes three generations and frees the second. One member revokes the first's family and
    /// frees it at once, and the check at rest finds whether that reached the third.
    pub async fn family(&self) {
        let Some(head) = self.beget(self.comm, true).await else { return };
        let middle = self.beget(&head, true).await;
        let mut last = None;
        if let Some(middle) = middle {
            last = self.beget(&middle, false).await;
            middle.free();
        }
        self.process.dawdle().await;
        if head.rank == (head.name % u64::from(head.size())) as u32 {
            self.tempt(Moment::Revoke);
            head.revoke_family();
        }
        head.free();
        self.process.await_quiet().await;
        last.iter().for_each(Member::free);
    }

    /// A duplicate if all members have it, or else this member's part of a split, if it has one.
    async fn beget(&self, parent: &Member<'p>, whole: bool) -> Option<Member<'p>> {
        let creating = self.start_creation(parent, whole);
        let child = self.finish_creation(parent, creating).await.flatten().map(|(_, child)| child);
        if whole && !self.agree(parent, child.is_some()).await {
            child?.free();
            return None;
        }
        child
    }

    /// Starts a request. Sometimes it first tries with the table full, which must have no effect.
    pub fn start_squeezed(
        &self,
        start: impl Fn(&mut Engine<SimulatedRail>) -> RequestId,
    ) -> RequestId {
        self.squeeze(&start);
        start(&mut self.process.engine())
    }

    /// The first half of [`Self::start_squeezed`].
    pub fn squeeze(&self, start: impl FnOnce(&mut Engine<SimulatedRail>) -> RequestId) {
        let engine = &mut *self.process.engine();
        if self.world.dice.chance(self.world.scenario.program.squeeze_chance) {
            let fill = || {
                let id = engine.start_receive(CommId::SELF, None, None, Sink::EMPTY);
                engine.started(id).ok()
            };
            let fillers = Vec::from_iter(std::iter::from_fn(fill));
            let (held, refused) = (engine.census(), start(engine));
            assert_eq!(engine.started(refused), Err(Fault::Exhausted), "{}: no bound", self.comm);
            assert_eq!(engine.census(), held, "{}: a refused start had an effect", self.comm);
            self.world.cover(Path::Exhausted);
            for id in fillers {
                engine.cancel(id);
                assert_eq!(engine.take(id), Some(Value::Cancelled.into()));
            }
        }
    }
}
