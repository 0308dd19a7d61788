//! Schedules, kept so that a collective that is called again costs no allocation.

use std::any::Any;

use super::{CommId, Engine};
use crate::collective::inter::{Group, InterCollective, InterPlace};
use crate::collective::schedule::{Place, Schedule};
use crate::collective::{Collective, Invalid, Lengths};
use crate::rail::Rail;
use crate::tuning::CACHED_SCHEDULES;

/// A [`Collective`] or an [`InterCollective`].
pub trait Description: Clone + PartialEq + Send + 'static {
    /// Checks it, and gives its schedule for a rank that stands at one of these places.
    fn plan(&self, among_all: Place, in_group: InterPlace) -> Result<(Lengths, Schedule), Invalid>;
}

impl Description for Collective {
    fn plan(&self, place: Place, _: InterPlace) -> Result<(Lengths, Schedule), Invalid> {
        Ok((self.check(place)?, self.schedule(place)))
    }
}

impl Description for InterCollective {
    fn plan(&self, _: Place, place: InterPlace) -> Result<(Lengths, Schedule), Invalid> {
        Ok((self.check(place)?, self.schedule(place)))
    }
}

/// A run borrows its plan from its communicator's cache.
pub(super) type Plan = Box<Planned<dyn Any + Send>>;

pub(super) struct Planned<D: ?Sized> {
    pub lengths: Lengths,
    pub schedule: Schedule,
    description: D,
}

impl<R: Rail> Engine<R> {
    /// The bytes of its buffers that a collective would touch, or why it is invalid.
    pub fn check_collective(
        &mut self,
        comm: CommId,
        description: &impl Description,
    ) -> Result<Lengths, Invalid> {
        let plan = self.plan(comm, description)?;
        let lengths = plan.lengths;
        self.keep_plan(comm, plan);
        Ok(lengths)
    }

    pub(super) fn plan(
        &mut self,
        comm: CommId,
        description: &impl Description,
    ) -> Result<Plan, Invalid> {
        let crowded = self.config.crowded;
        let comm = self.comm_mut(comm);
        let is_it = |plan: &Plan| plan.description.downcast_ref() == Some(description);
        if let Some(found) = comm.plans.iter().rposition(is_it) {
            return Ok(comm.plans.remove(found));
        }
        let among_all = Place { rank: comm.view.me, size: comm.view.size, crowded };
        let in_group = InterPlace {
            group: if comm.members.is_higher(comm.view.me) { Group::Higher } else { Group::Lower },
            rank: comm.rank(),
            local_size: comm.local.size(),
            remote_size: comm.peers.size(),
            crowded,
        };
        let (lengths, schedule) = description.plan(among_all, in_group)?;
        Ok(Box::new(Planned { lengths, schedule, description: description.clone() }))
    }

    pub(super) fn keep_plan(&mut self, comm: CommId, plan: Plan) {
        let plans = &mut self.comm_mut(comm).plans;
        if plans.len() == CACHED_SCHEDULES {
            plans.remove(0);
        }
        plans.push(plan);
    }
}
