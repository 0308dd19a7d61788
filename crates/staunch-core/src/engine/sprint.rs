//! Takes a short collective's steps directly, for a caller that will wait for its end.
//!
//! While each send goes at once and each message comes soon, there is no need of a request, a run or
//! posted receives. Once one does not, or the rail has any news but a short message, a run takes
//! over at that step. So no fault, and no other protocol, ever meets a collective that has no run.

use super::collective::Job;
use super::communicator::collective_tag;
use super::dispatch::is_eager;
use super::plan::{Description, Plan};
use super::stored::Arrival;
use super::{CommId, Engine, Operation, RequestId, Uniform};
use crate::collective::Invalid;
use crate::collective::schedule::{Memory, Step};
use crate::matching::Pattern;
use crate::memory::{Sink, Source};
use crate::rail::{Event, Rail};
use crate::reduce::Kernel;

/// Why a sprint stops before its end: an event that is still to be handled, if there is one.
type Obstacle<'a> = Option<Event<'a>>;

impl<R: Rail> Engine<R> {
    /// As [`Self::start_collective`], but gives no request if the collective has succeeded already.
    /// It polls for each message for as long as `keep_polling` says, given the polls so far.
    #[inline(always)]
    pub fn try_collective(
        &mut self,
        comm: CommId,
        collective: &impl Description,
        (input, output): (Source<'static>, Sink<'static>),
        operation: Option<Operation>,
        keep_polling: impl Fn(u32) -> bool,
    ) -> Result<Option<RequestId>, Invalid> {
        let plan = self.plan_for(comm, collective, (input, output))?;
        Ok(self.sprint(comm, plan, (input, output), operation, keep_polling))
    }

    fn sprint(
        &mut self,
        comm: CommId,
        plan: Plan,
        (input, output): (Source<'static>, Sink<'static>),
        operation: Option<Operation>,
        keep_polling: impl Fn(u32) -> bool,
    ) -> Option<RequestId> {
        let job = |plan, operation| Job::new(plan, (input, output), operation);
        let kernel = match operation {
            Some(Operation::Kernel(kernel)) => Some(kernel),
            _ => None,
        };
        if kernel.is_some() != operation.is_some() || !self.may_sprint(comm, &plan) {
            return Some(self.start_job(comm, None, job(plan, operation)));
        }
        // SAFETY: no short message takes the spare memory, and a run that takes over keeps it.
        let scratch = unsafe { self.spare_scratch.lend(plan.schedule.scratch_len) };
        let memory = Memory { input, output, scratch };
        for (index, step) in plan.schedule.steps.iter().enumerate() {
            if let Err(obstacle) = self.take_step(comm, step, &memory, &kernel, &keep_polling) {
                return Some(self.hand_over(comm, job(plan, operation), index, obstacle));
            }
        }
        let state = self.comm_mut(comm);
        state.collectives_started += 1;
        state.keep_plan(plan);
        None
    }

    /// Whether a run would do nothing but take the steps, and could start at any of them.
    #[inline(always)]
    fn may_sprint(&mut self, comm: CommId, plan: &Plan) -> bool {
        let state = self.comm(comm);
        plan.is_short
            && state.fault_at(state.collectives_started).is_none()
            && state.policy.uniform != Uniform::Coll
            && !state.forecast.is_wanted()
            && !self.is_fail_atomic(comm)
            && !self.has_chores()
            && self.room_for(1).is_ok()
            && self.reserve_scratch(plan.schedule.scratch_len).is_ok()
    }

    #[inline(always)]
    fn take_step(
        &mut self,
        comm: CommId,
        step: &Step,
        memory: &Memory,
        kernel: &Option<Kernel>,
        keep_polling: impl Fn(u32) -> bool,
    ) -> Result<(), Obstacle<'static>> {
        let address = |engine: &Self, rank| {
            let comm = engine.comm(comm);
            (
                comm.members.all.peer(rank),
                comm.collectives,
                collective_tag(comm.collectives_started),
            )
        };
        match *step {
            Step::Send { to, bytes } => {
                let (peer, context, tag) = address(self, to);
                if !self.try_eager(peer, context, tag, memory.source(bytes)) {
                    return Err(None);
                }
            }
            Step::Receive { from, into } => {
                let (peer, context, tag) = address(self, from);
                let envelope = Pattern::of_message(context.0, peer, tag);
                self.receive_directly(envelope, memory.sink(into), keep_polling)?;
            }
            Step::Wait => {}
            Step::Copy { from, into } => memory.sink(into).fill_from(memory.source(from)),
            Step::Reduce { left, right, into } => {
                let kernel = kernel.as_ref().ok_or(None)?;
                kernel.apply(memory.source(left), memory.source(right), memory.sink(into));
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn receive_directly(
        &mut self,
        envelope: Pattern,
        into: Sink<'_>,
        keep_polling: impl Fn(u32) -> bool,
    ) -> Result<(), Obstacle<'static>> {
        let (peer, _) = envelope.address();
        if let Some(position) = self.unexpected.find(envelope) {
            match self.unexpected.get(position).1 {
                Arrival::Eager(data) if data.as_source().len() == into.len() => {
                    into.fill_from(data.as_source());
                }
                _ => return Err(None),
            }
            self.unexpected.remove(position);
            self.consumed(peer, into.len());
            return Ok(());
        }
        for polls in 0.. {
            // SAFETY: it is handled here or in `hand_over`, before anything else polls.
            if let Some(event) = unsafe { self.next_event() } {
                let is_wanted = |found, len| found == envelope && len == into.len();
                if self.try_take(&event, (into, 0), is_wanted).is_some() {
                    return Ok(());
                }
                if !is_eager(&event) {
                    return Err(Some(event));
                }
                self.on_event(event);
                // A later message of this envelope must not overtake one that was stored.
                if self.unexpected.find(envelope).is_some() {
                    break;
                }
            }
            if !keep_polling(polls) {
                break;
            }
        }
        Err(None)
    }

    #[inline(never)]
    fn hand_over(
        &mut self,
        comm: CommId,
        job: Job,
        step: usize,
        obstacle: Obstacle<'_>,
    ) -> RequestId {
        let (request, run) = self.add_run(comm, None, job, 0, step);
        self.ready_runs.push_back(run);
        if let Some(event) = obstacle {
            self.on_event(event);
        }
        self.do_chores();
        request
    }
}
