//! Collectives, as the program starts them. The blocking and nonblocking forms are the same run.

use super::communicator::{SERIES, collective_tag};
use super::creation::Creation;
use super::plan::{Description, Plan, Planned};
use super::staging::Use;
use super::stored::SCRATCH_ALIGN;
use super::{CommId, Engine, Operation, RequestId};
use crate::Tag;
use crate::collective::{Invalid, Lengths};
use crate::memory::{Sink, Source};
use crate::rail::Rail;

/// A collective that is run many times, one run after another: MPI's persistent kind. Members make
/// their series in one order, but may start them in any order among their other collectives.
#[derive(Clone, Copy, Debug)]
pub struct Series {
    comm: CommId,
    tag: Tag,
}

impl Series {
    /// How many a communicator can ever have. Any may still be in use, so their tags must not wrap.
    pub const MOST: u64 = SERIES as u64 - 1;
}

pub(super) struct Job {
    pub plan: Plan,
    pub input: Source<'static>,
    pub output: Sink<'static>,
    pub operation: Option<Operation>,
    pub creation: Option<Box<Creation>>,
    /// It is a creation, or a step of one.
    pub creates: bool,
}

impl Job {
    /// One that creates nothing.
    #[inline(always)]
    pub fn new(
        plan: Plan,
        (input, output): (Source<'static>, Sink<'static>),
        operation: Option<Operation>,
    ) -> Self {
        Self { plan, input, output, operation, creation: None, creates: false }
    }

    /// Scratch, and behind it the stage.
    pub fn memory_len(&self, staged: usize) -> usize {
        let scratch = self.plan.schedule.scratch_len;
        scratch.div_ceil(SCRATCH_ALIGN).saturating_mul(SCRATCH_ALIGN).saturating_add(staged)
    }
}

impl<R: Rail> Engine<R> {
    /// Starts a collective. A reduction needs an `operation`. An invalid call changes nothing. An
    /// intercommunicator takes its own kind of description.
    pub fn start_collective(
        &mut self,
        comm: CommId,
        collective: &impl Description,
        input: Source<'static>,
        output: Sink<'static>,
        operation: Option<Operation>,
    ) -> Result<RequestId, Invalid> {
        let plan = self.plan_for(comm, collective, (input, output))?;
        Ok(self.start_job(comm, None, Job::new(plan, (input, output), operation)))
    }

    /// Makes the communicator's next series, unless it has had [`Series::MOST`].
    pub fn new_series(&mut self, comm: CommId) -> Option<Series> {
        let made = &mut self.comm_mut(comm).series_made;
        (*made < Series::MOST).then(|| {
            *made += 1;
            Series { comm, tag: SERIES | collective_tag(*made) }
        })
    }

    /// As [`Self::start_collective`], for the next run of a series whose last run has ended.
    pub fn start_series(
        &mut self,
        Series { comm, tag }: Series,
        collective: &impl Description,
        input: Source<'static>,
        output: Sink<'static>,
        operation: Option<Operation>,
    ) -> Result<RequestId, Invalid> {
        let plan = self.plan_for(comm, collective, (input, output))?;
        Ok(self.start_job(comm, Some(tag), Job::new(plan, (input, output), operation)))
    }

    /// The collective's plan, if the buffers fit it.
    #[inline(always)]
    pub(super) fn plan_for(
        &mut self,
        comm: CommId,
        collective: &impl Description,
        (input, output): (Source<'_>, Sink<'_>),
    ) -> Result<Plan, Invalid> {
        let plan =
            self.plan(comm, collective, Lengths { input: input.len(), output: output.len() })?;
        plan.lengths.fit(input.len(), output.len())?;
        Ok(plan)
    }

    /// Starts a collective of the program's, unless a resource is exhausted.
    pub(super) fn start_job(&mut self, comm: CommId, series: Option<Tag>, job: Job) -> RequestId {
        let Planned { schedule, lengths, .. } = &*job.plan;
        let is_staged =
            self.is_fail_atomic(comm) && Use::Written.spans(&schedule.steps).next().is_some();
        let staged = if is_staged { lengths.output } else { 0 };
        match self.room_for(1).and_then(|()| self.reserve_scratch(job.memory_len(staged))) {
            Ok(()) => self.launch(comm, series, job, staged),
            Err(fault) => {
                self.keep_plan(comm, job.plan);
                self.stillborn(comm, fault)
            }
        }
    }
}
