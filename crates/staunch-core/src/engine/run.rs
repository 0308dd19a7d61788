//! A collective under way: it takes the steps of its schedule, and ends.

use super::collective::Job;
use super::communicator::collective_tag;
use super::creation::Creation;
use super::reduction::Pause;
use super::request::{Owner, State};
use super::send::Outbound;
use super::staging::Use;
use super::stored::Scratch;
use super::uniform::Vote;
use super::{CommId, Engine, RequestId, SendMode, Uniform};
use crate::collective::schedule::{Memory, Span, Step};
use crate::matching::Pattern;
use crate::memory::{Sink, Source};
use crate::rail::Rail;
use crate::{Fault, Outcome, Tag};

pub(super) struct Run {
    pub request: RequestId,
    pub comm: CommId,
    /// A series has no place in the order, so it counts as the last, and any abort ends it.
    pub number: u64,
    pub tag: Tag,
    pub job: Job,
    /// The caller's Output, where the job's is a stage.
    target: Option<Sink<'static>>,
    scratch: Sink<'static>,
    scratch_memory: Scratch,
    next_step: usize,
    /// How much of a long copy or reduction is done.
    sliced: usize,
    /// Sends and receives under way.
    pub outstanding: u32,
    pub pause: Pause,
    pub vote: Vote,
    pub fault: Option<Fault>,
}

impl Run {
    pub fn may_vote(&self) -> bool {
        self.vote == Vote::Ready && self.fault.is_none()
    }

    fn memory(&self) -> Memory {
        Memory { input: self.job.input, output: self.job.output, scratch: self.scratch }
    }

    pub fn source(&self, span: Span) -> Source<'static> {
        self.memory().source(span)
    }

    pub fn sink(&self, span: Span) -> Sink<'static> {
        self.memory().sink(span)
    }

    /// Works on the next `slice` bytes of `into`, and says whether they were the last.
    pub fn work_slice(
        &mut self,
        into: Span,
        slice: usize,
        work: impl FnOnce(usize, Sink<'_>),
    ) -> bool {
        work(self.sliced, self.sink(into).part(self.sliced, slice));
        let is_last = into.len - self.sliced <= slice;
        self.sliced = if is_last { 0 } else { self.sliced + slice };
        is_last
    }
}

impl<R: Rail> Engine<R> {
    /// The sends and receives that collectives have under way.
    #[cold]
    pub(super) fn steps_under_way(&self) -> usize {
        self.runs.iter().map(|(_, run)| run.outstanding as usize).sum()
    }

    /// Starts a run that stages the first `staged` bytes of its Output.
    pub(super) fn launch(
        &mut self,
        comm: CommId,
        series: Option<Tag>,
        job: Job,
        staged: usize,
    ) -> RequestId {
        let (request, index) = self.add_run(comm, series, job, staged, 0);
        self.advance(index);
        request
    }

    /// Makes a run that has taken the steps before `next_step`, and gives its slot too.
    pub(super) fn add_run(
        &mut self,
        comm: CommId,
        series: Option<Tag>,
        mut job: Job,
        staged: usize,
        next_step: usize,
    ) -> (RequestId, usize) {
        let index = self.runs.vacant_key();
        let request = self.add_request(comm, Owner::Caller, State::Collective { run: index });
        let mut scratch_memory = std::mem::take(&mut self.spare_scratch);
        // SAFETY: the run keeps the memory until none of its steps is under way.
        let scratch = unsafe { scratch_memory.lend(job.memory_len(staged)) };
        let mut target = None;
        if staged > 0 {
            let stage = scratch.part(scratch.len() - staged, staged);
            Use::Read.copy(&job.plan.schedule.steps, job.output, stage, &mut self.span_buffer);
            target = Some(std::mem::replace(&mut job.output, stage));
        }
        let state = self.comm_mut(comm);
        let number = if series.is_some() { u64::MAX } else { state.collectives_started };
        state.collectives_started += u64::from(series.is_none());
        state.runs += 1;
        let is_uniform = match state.policy.uniform {
            Uniform::Local => false,
            Uniform::Coll => true,
            Uniform::Create => job.creates,
        };
        let fault = state.fault_at(number).or_else(|| self.use_members(comm));
        self.runs.insert(Run {
            request,
            comm,
            number,
            tag: series.unwrap_or(collective_tag(number)),
            job,
            target,
            scratch,
            scratch_memory,
            next_step,
            sliced: 0,
            outstanding: 0,
            pause: Pause::None,
            vote: Vote::Needless,
            fault,
        });
        if is_uniform {
            self.enrol(index);
        }
        (request, index)
    }

    pub(super) fn fail_run(&mut self, index: usize, fault: Fault) {
        let run = &mut self.runs[index];
        // Others may succeed on the strength of its vote.
        let is_bound = matches!(run.vote, Vote::Cast(_) | Vote::Carried(_));
        if !is_bound || matches!(fault, Fault::Finalized | Fault::Excluded) {
            run.fault.get_or_insert(fault);
            self.ready_runs.push_back(index);
        }
    }

    #[inline]
    pub(super) fn on_step_done(&mut self, index: usize, fault: Option<Fault>) {
        let run = &mut self.runs[index];
        run.outstanding -= 1;
        match fault {
            Some(fault) => self.fail_run(index, fault),
            None if run.outstanding == 0 => self.ready_runs.push_back(index),
            None => {}
        }
    }

    /// Gives a turn to each run that is ready. One may be listed twice, or after its end.
    pub(super) fn advance_runs(&mut self) -> bool {
        let ready = self.ready_runs.len();
        for _ in 0..ready {
            if let Some(index) = self.ready_runs.pop_front().filter(|&it| self.runs.contains(it)) {
                self.advance(index);
            }
        }
        ready > 0
    }

    /// Takes steps until one must wait.
    fn advance(&mut self, index: usize) {
        let slice = self.config.tuning.slice_bytes;
        loop {
            let run = &mut self.runs[index];
            if let Some(fault) = run.fault {
                return self.wind_up(index, fault);
            }
            if !matches!(run.pause, Pause::None) {
                return;
            }
            let step = run.job.plan.schedule.steps.get(run.next_step).copied();
            let is_taken = match step {
                None | Some(Step::Wait) if run.outstanding > 0 => return,
                None => return self.conclude(index),
                Some(Step::Wait) => true,
                Some(Step::Send { to, bytes }) => {
                    self.start_send_step(index, to, bytes);
                    true
                }
                Some(Step::Receive { from, into }) => {
                    self.start_receive_step(index, from, into);
                    true
                }
                Some(Step::Copy { from, into }) => {
                    let from = run.source(from);
                    run.work_slice(into, slice, |at, into| into.fill_from(from.part(at, slice)))
                }
                Some(Step::Reduce { left, right, into }) => self.reduce(index, left, right, into),
            };
            if !is_taken {
                return self.ready_runs.push_back(index);
            }
            self.runs[index].next_step += 1;
        }
    }

    fn start_send_step(&mut self, index: usize, to: u32, bytes: Span) {
        let run = &self.runs[index];
        let (comm, tag, data) = (run.comm, run.tag, run.source(bytes));
        let (peer, context) = (self.comm(comm).members.all.peer(to), self.comm(comm).collectives);
        if !self.try_eager(peer, context, tag, data) {
            self.runs[index].outstanding += 1;
            let message =
                Outbound { peer, tag, context, data, mode: SendMode::Standard, laden: false };
            self.submit(comm, Owner::Run(index as u32), message);
        }
    }

    fn start_receive_step(&mut self, index: usize, from: u32, into: Span) {
        let run = &mut self.runs[index];
        run.outstanding += 1;
        let (comm, tag, into) = (run.comm, run.tag, run.sink(into));
        let (peer, context) = (self.comm(comm).members.all.peer(from), self.comm(comm).collectives);
        let pattern = Pattern::new(context.0, Some(peer), Some(tag));
        if self.has_left(comm, peer) && self.unexpected.find(pattern).is_none() {
            return self.on_step_done(index, Some(Fault::Left(peer)));
        }
        self.has_new_waits = true;
        self.post(comm, Owner::Run(index as u32), pattern, into);
    }

    /// Ends a run that cannot get its part, and spares the other members the wait.
    #[cold]
    fn wind_up(&mut self, index: usize, fault: Fault) {
        let Run { comm, number, .. } = self.runs[index];
        self.steps_of(index).into_iter().for_each(|step| self.interrupt(step, fault.into()));
        if !matches!(fault, Fault::Revoked | Fault::Finalized | Fault::Excluded) {
            self.abort_from(comm, number.min(self.comm(comm).collectives_started), fault);
        }
        if !matches!(self.runs[index].pause, Pause::Lent) {
            self.end_run(index, Some(self.comm(comm).in_its_mode(fault)));
        }
    }

    /// Aborts from collective `number`, or from an earlier one that is about to for the same fault.
    /// Each abort fails all later runs and tells the members, so there must not be one for each run.
    fn abort_from(&mut self, comm: CommId, number: u64, fault: Fault) {
        let state = self.comm(comm);
        if !state.revoked && state.abort.is_none_or(|(known, _)| known > number) {
            let runs = self.runs_on(comm).into_iter().map(|index| &self.runs[index]);
            let alike = runs.filter(|run| run.fault == Some(fault)).map(|run| run.number);
            let first = alike.fold(number, u64::min);
            self.abort_collectives(comm, first, fault);
        }
    }

    /// A run has taken all its steps.
    fn conclude(&mut self, index: usize) {
        let run = &self.runs[index];
        let blank = match run.vote {
            Vote::Needless => run.job.plan.fault,
            Vote::Working => return self.offer_vote(index),
            Vote::Ready | Vote::Cast(_) => return,
            Vote::Carried(fault) => fault,
        };
        let fault = match blank {
            Some(Fault::ProcFailed(peer)) if !self.has_failed(peer) => Some(Fault::Left(peer)),
            other => other,
        };
        self.end_run(index, fault);
    }

    fn end_run(&mut self, index: usize, fault: Option<Fault>) {
        let Run {
            request, comm, number, tag, job, target, scratch_memory, next_step, vote, ..
        } = self.runs.remove(index);
        self.comm_mut(comm).runs -= 1;
        match target {
            Some(target) if fault.is_none() => {
                Use::Written.copy(
                    &job.plan.schedule.steps,
                    job.output,
                    target,
                    &mut self.span_buffer,
                );
            }
            Some(_) => self.counters.stages_dropped += 1,
            None => {}
        }
        self.keep_scratch(scratch_memory);
        self.keep_plan(comm, job.plan);
        if vote != Vote::Needless {
            self.strike_off(comm, tag, (number, index), vote);
        }
        let is_discordant =
            fault.is_none() && job.creation.as_deref().is_some_and(Creation::is_discordant);
        let fault = if is_discordant { Some(Fault::Mismatched(self.config.me)) } else { fault };
        let success = job.creation.map_or(Outcome::DONE, |creation| {
            // With no step taken here, it has succeeded nowhere.
            if fault.is_some() && next_step > 0 {
                self.record_failed_creation(creation.heritage.origin);
            }
            let made = fault.is_none().then(|| self.created(comm, &creation));
            self.end_creation_with(made.flatten(), creation.heritage)
        });
        self.finish(request, fault.map_or(success, Outcome::from));
        if !self.comm(comm).deferred.is_empty() {
            self.cast_ballots(comm);
        }
    }
}
