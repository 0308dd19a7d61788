//! Duplicates and splits that overlap, and are used before every member has them.

use staunch_core::{Peer, Policy, RequestId, Value};

use super::{Step, take_step};
use crate::check::Member;
use crate::dice::mix;
use crate::reaper::Moment;

pub struct Creating {
    number: u64,
    request: RequestId,
    name: u64,
    whole: bool,
    /// The members that this rank must get: none if it has no colour.
    peers: Vec<Peer>,
}

impl<'p> Step<'_, 'p> {
    pub async fn create(&self) {
        self.tempt(Moment::Creation);
        let started: Vec<_> = (0..self.shared.pick(&[1, 1, 3]))
            .map(|_| self.start_creation(self.comm, self.shared.chance(0.5)))
            .collect();
        let (mut children, mut has_all) = (Vec::new(), true);
        for creating in self.world.dice.shuffled(started) {
            match self.finish_creation(self.comm, creating).await {
                Some(child) => children.extend(child),
                None => has_all = false,
            }
        }
        children.sort_by_key(|(number, _)| *number);
        let children: Vec<_> = children.into_iter().map(|(_, child)| child).collect();
        self.tempt(Moment::AfterCollective);

        // Some members may never get a child, so only what can end without them comes first.
        let mut early = Vec::new();
        for child in &children {
            match child.name % 4 {
                0 => _ = self.agree(child, true).await,
                1 => early.push((child, self.start_collective(child, !child.name))),
                _ => {}
            }
        }
        let all_have_all = self.world.scenario.is_calm() || self.agree(self.comm, has_all).await;
        for (child, running) in early {
            if !all_have_all {
                child.revoke();
            }
            self.finish_collective(child, running).await;
        }
        for child in children {
            if all_have_all { self.use_up(child).await } else { child.free() }
        }
    }

    /// Starts a duplicate if `whole`, or else a split.
    pub fn start_creation(&self, comm: &Member<'_>, whole: bool) -> Creating {
        let dice = &self.shared;
        let (number, name) = (comm.begin_collective(), dice.word());
        if whole {
            let request = self.start_squeezed(|engine| engine.start_duplicate(comm.id));
            return Creating { number, request, name, whole, peers: comm.peers.clone() };
        }
        let colours = dice.within(1..=3);
        let draw = |&peer| {
            let colour = dice.chance(0.9).then(|| dice.within(0..colours));
            (colour, i64::from(dice.within(0..6)) - 3, peer)
        };
        let mut choices: Vec<_> = comm.peers.iter().map(draw).collect();
        let (colour, key, _) = choices[comm.rank as usize];
        choices.retain(|choice| choice.0 == colour && colour.is_some());
        choices.retain(|choice| !comm.blanks.borrow().contains(&choice.2));
        choices.sort_by_key(|choice| choice.1);
        Creating {
            number,
            whole,
            request: self.process.engine().start_split(comm.id, colour, key),
            name: mix(name, colour.map_or(u64::MAX, u64::from)),
            peers: choices.into_iter().map(|(.., peer)| peer).collect(),
        }
    }

    /// `None` if it failed. Otherwise the child, if this rank has one, with its creation's number.
    pub async fn finish_creation(
        &self,
        comm: &Member<'p>,
        creating: Creating,
    ) -> Option<Option<(u64, Member<'p>)>> {
        let Creating { number, request, name, whole, peers } = creating;
        let outcome = self.process.wait(request, format!("creation {number}")).await;
        comm.check_collective(number, outcome.fault);
        comm.check_uniformity(number, true, outcome.fault.is_none());
        if outcome.fault.is_some() {
            self.world.ledger.borrow_mut().lack(name, self.process.me);
            return None;
        }
        let child = match outcome.value {
            Value::Communicator(id) => Some(Member::new(self.process, id, name)),
            _ => None,
        };
        let got = child.as_ref().map_or(&[][..], |child| &child.peers);
        assert_eq!(got, peers, "{comm}: creation {number} has the wrong members");
        match &child {
            Some(child) if whole => child.inherit(Some(comm), comm.policy(), &comm.blanks.borrow()),
            Some(child) => child.inherit(Some(comm), Policy::default(), &[]),
            None => {}
        }
        Some(child.map(|child| (number, child)))
    }

    /// Takes a few steps on `child`, and frees it with a collective still under way.
    async fn use_up(&self, mut child: Member<'p>) {
        for number in 0..(child.name >> 8) as u32 % 4 {
            child = Box::pin(take_step(child, number, self.outermost, self.depth + 1)).await;
        }
        let last =
            (child.name >> 16).is_multiple_of(2).then(|| self.start_collective(&child, child.name));
        child.free();
        if let Some(running) = last {
            self.finish_collective(&child, running).await;
        }
    }
}
