//! Schedules, kept so that a collective that is called again costs no allocation.

use std::any::Any;

use super::communicator::Comm;
use super::{CommId, Engine};
use crate::Fault;
use crate::collective::inter::{Group, InterCollective, InterPlace};
use crate::collective::schedule::{Place, Schedule};
use crate::collective::{Collective, Invalid, Layout, Lengths, NeedsBlank};
use crate::membership::RankSet;
use crate::rail::Rail;
use crate::tuning::{CACHED_SCHEDULES, SPRINT_BYTES};

/// A [`Collective`] or an [`InterCollective`].
pub trait Description: Clone + PartialEq + Send + 'static {
    /// Checks it, and gives its schedule for a rank that stands at one of these places. The buffers
    /// are checked first, since lengths that no memory backs can make a schedule of any size.
    fn plan(
        &self,
        among_all: Place,
        in_group: InterPlace,
        layout: &Layout,
        buffers: Lengths,
    ) -> Checked;
}

type Checked = Result<(Lengths, Result<Schedule, NeedsBlank>), Invalid>;

impl Description for Collective {
    fn plan(&self, place: Place, _: InterPlace, layout: &Layout, buffers: Lengths) -> Checked {
        let lengths = self.check(place)?;
        lengths.fit(buffers.input, buffers.output)?;
        Ok((lengths, self.schedule(place, layout)))
    }
}

impl Description for InterCollective {
    fn plan(&self, _: Place, place: InterPlace, layout: &Layout, buffers: Lengths) -> Checked {
        let lengths = self.check(place)?;
        lengths.fit(buffers.input, buffers.output)?;
        Ok((lengths, self.schedule(place, layout)))
    }
}

/// A run borrows its plan from its communicator's cache.
pub(super) type Plan = Box<Planned<dyn Any + Send>>;

pub(super) struct Planned<D: ?Sized> {
    pub lengths: Lengths,
    pub schedule: Schedule,
    /// How a run ends that needs a blank. It has no steps, and every member that waits for anything
    /// knows as much, so it aborts nothing.
    pub fault: Option<Fault>,
    /// It is worth trying without a run.
    pub is_short: bool,
    /// Those that it goes round.
    blanks: RankSet,
    description: D,
}

impl Planned<dyn Any + Send> {
    #[inline(always)]
    fn is_for(&self, description: &impl Description) -> bool {
        self.description.downcast_ref() == Some(description)
    }
}

impl<R: Rail> Engine<R> {
    /// The bytes of its buffers that a collective would touch, or why it is invalid.
    pub fn check_collective(
        &mut self,
        comm: CommId,
        description: &impl Description,
    ) -> Result<Lengths, Invalid> {
        let unknown = Lengths { input: usize::MAX, output: usize::MAX };
        let plan = self.plan(comm, description, unknown)?;
        let lengths = plan.lengths;
        self.keep_plan(comm, plan);
        Ok(lengths)
    }

    /// A plan that was kept is given whether or not the `buffers` fit it.
    #[inline(always)]
    pub(super) fn plan(
        &mut self,
        id: CommId,
        description: &impl Description,
        buffers: Lengths,
    ) -> Result<Plan, Invalid> {
        let plans = &mut self.comm_mut(id).plans;
        if let Some(latest) = plans.last()
            && latest.is_for(description)
            && let Some(latest) = plans.pop()
        {
            return Ok(latest);
        }
        self.find_plan(id, description, buffers)
    }

    #[inline(never)]
    fn find_plan(
        &mut self,
        id: CommId,
        description: &impl Description,
        buffers: Lengths,
    ) -> Result<Plan, Invalid> {
        let (crowded, short) =
            (self.config.crowded, SPRINT_BYTES.min(self.config.tuning.slice_bytes));
        let comm = self.comm_mut(id);
        if let Some(found) = comm.plans.iter().rposition(|plan| plan.is_for(description)) {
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
        let known = comm.layout.take().filter(|layout| *layout.blanks() == comm.blanks);
        let layout = known.unwrap_or_else(|| self.work_out_layout(id, in_group));
        let comm = self.comm_mut(id);
        let (lengths, schedule) =
            description.plan(among_all, in_group, comm.layout.insert(layout), buffers)?;
        let needed = schedule.as_ref().err().map(|&NeedsBlank(rank)| comm.members.all.peer(rank));
        Ok(Box::new(Planned {
            lengths,
            is_short: schedule.as_ref().is_ok_and(|it| it.is_short(short)),
            schedule: schedule.unwrap_or_default(),
            fault: needed.map(Fault::ProcFailed),
            blanks: comm.blanks.clone(),
            description: description.clone(),
        }))
    }

    fn work_out_layout(&self, comm: CommId, place: InterPlace) -> Layout {
        let (comm, hosts) = (self.comm(comm), &self.config.hosts);
        let layout = Layout::new(comm.view.size, comm.blanks.clone());
        if hosts.is_one() {
            return layout;
        }
        let host = |rank| hosts.of(comm.members.all.peer(rank));
        layout.on_hosts(comm.view.size, place.groups().0, host)
    }

    #[inline]
    pub(super) fn keep_plan(&mut self, comm: CommId, plan: Plan) {
        let comm = self.comm_mut(comm);
        // A run may outlast a change of the blanks.
        if plan.blanks == comm.blanks {
            comm.keep_plan(plan);
        }
    }
}

impl Comm {
    /// For a plan that goes round the present blanks.
    #[inline(always)]
    pub(super) fn keep_plan(&mut self, plan: Plan) {
        if self.plans.len() == CACHED_SCHEDULES {
            self.plans.remove(0);
        }
        self.plans.push(plan);
    }
}

#[cfg(test)]
mod tests;
