//! Runs the calls that open and close epochs. They have no requests: their callers poll them.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;

use smallvec::SmallVec;

use super::super::{Engine, RequestId};
use super::epochs::Epoch;
use super::lane::Permit;
use super::locking::Sweep;
use crate::collective::Collective;
use crate::memory::Sink;
use crate::rail::Rail;
use crate::window::{Synchronisation, WindowError, WindowId};
use crate::{Fault, Peer, Rank};

/// A synchronisation under way. Unless it is a wait, it must be polled until it ends.
#[must_use]
pub struct Synchronising {
    window: WindowId,
    step: Step,
    /// What the call gives in the end, though it goes on.
    error: Option<WindowError>,
}

enum Step {
    Done,
    Starting(Vec<Rank>),
    Waiting,
    Locking(Rank),
    LockingAll(Sweep),
    Flushing(Flush),
    Fencing { barrier: RequestId, is_last: bool },
    Parting(RequestId),
}

struct Flush {
    /// `None` for all.
    target: Option<Rank>,
    /// Each lane that is awaited, and the serial of the first job that is not.
    tickets: SmallVec<[(Rank, u64); 2]>,
    then: Sequel,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sequel {
    Nothing,
    /// Nothing, and it is enough that the buffers are free.
    Local,
    Close,
    Fence {
        is_last: bool,
    },
    Free,
}

type Ending = Result<Option<Peer>, WindowError>;

impl<R: Rail> Engine<R> {
    /// Starts a synchronisation. An error here means that nothing has changed.
    pub fn start_synchronising(
        &mut self,
        id: WindowId,
        call: Synchronisation,
    ) -> Result<Synchronising, WindowError> {
        // Whatever the program has stored to mapped memory comes before the frames that tell of it.
        fence(SeqCst);
        let step = self.first_step(id, call).map_err(|error| self.explain_error(error))?;
        Ok(Synchronising { window: id, step, error: None })
    }

    fn first_step(&mut self, id: WindowId, call: Synchronisation) -> Result<Step, WindowError> {
        use Synchronisation::*;
        let window = &mut self.windows[id];
        let misplaced = |why| Err(WindowError::Epoch(why));
        let is_open = |target: Rank| window.lanes[target as usize].permit == Permit::Open;
        let is_closed =
            matches!(window.epoch, Epoch::None | Epoch::Fence) && window.exposure.is_none();
        if let Some(fault) = window.halt.filter(|_| !matches!(call, Free)) {
            return Err(fault.into());
        }
        let (target, then) = match (call, window.epoch) {
            (Post(origins), _) => return self.post_to(id, origins).map(|()| Step::Done),
            (Start(targets), _) => return self.begin_start(id, targets).map(Step::Starting),
            (Wait, _) => return Ok(Step::Waiting),
            (Lock { target, kind, is_unchecked }, _) => {
                return self
                    .begin_lock(id, target, kind, is_unchecked)
                    .map(|()| Step::Locking(target));
            }
            (LockAll { is_unchecked }, _) => {
                return self.begin_lock_all(id, is_unchecked).map(Step::LockingAll);
            }

            (Fence { is_last }, _) if is_closed => (None, Sequel::Fence { is_last }),
            // After a fault, a program cannot be expected to know which epochs it has left open.
            (Free, _) if is_closed || window.halt.is_some() || !window.lost.is_empty() => {
                (None, Sequel::Free)
            }
            (Fence { .. } | Free, _) => {
                return misplaced("the epoch of a lock, start or post is open");
            }

            (Complete, Epoch::Started { is_open: true, fault }) => {
                window.epoch = Epoch::Started { is_open: false, fault };
                (None, Sequel::Close)
            }
            (Complete, _) => return misplaced("there has been no start"),
            (Unlock(target), Epoch::Locks(_)) if is_open(target) => (Some(target), Sequel::Close),
            (Unlock(_), _) => {
                return misplaced("the target is not locked, or is so along with all");
            }
            (UnlockAll, Epoch::All { is_open: true }) => {
                window.epoch = Epoch::All { is_open: false };
                (None, Sequel::Close)
            }
            (UnlockAll, _) => return misplaced("there has been no lock of all"),

            (Flush(_) | FlushLocal(_), epoch) if !epoch.is_passive() => {
                return misplaced("no lock is held");
            }
            (Flush(Some(target)) | FlushLocal(Some(target)), _)
                if !is_open(target) && !window.lost.contains(target) =>
            {
                return misplaced("the target is not locked");
            }
            (Flush(target), _) => (target, Sequel::Nothing),
            (FlushLocal(target), _) => (target, Sequel::Local),
        };
        Ok(Step::Flushing(self.begin_flush(id, target, then)))
    }

    fn begin_flush(&mut self, id: WindowId, target: Option<Rank>, then: Sequel) -> Flush {
        let window = &mut self.windows[id];
        if matches!(then, Sequel::Close | Sequel::Free) {
            for target in target.map_or_else(|| window.permitted(), |target| vec![target]) {
                window.permit(target, Permit::Closing);
            }
        }
        let is_awaited =
            |&rank: &Rank| then != Sequel::Local || window.lanes[rank as usize].lent > 0;
        let ticket = |rank: Rank| (rank, window.lanes[rank as usize].end());
        let tickets: SmallVec<_> = match target {
            Some(rank) => Some(rank)
                .filter(|&it| window.busy.contains(it))
                .filter(is_awaited)
                .map(ticket)
                .into_iter()
                .collect(),
            None => window.busy.iter().filter(is_awaited).map(ticket).collect(),
        };
        tickets.iter().for_each(|&(target, serial)| self.want(id, target, serial));
        Flush { target, tickets, then }
    }

    /// Gives the end of a synchronisation, if it has come: for a lock, a process that died or left
    /// while it held that. A caller that `is_stalled` has waited a while, so others are asked after.
    pub fn poll_synchronising(
        &mut self,
        call: &mut Synchronising,
        is_stalled: bool,
    ) -> Option<Ending> {
        if is_stalled {
            self.outlooks([]);
        }
        let ending = self.take_steps(call, is_stalled)?;
        fence(SeqCst);
        Some(call.error.map_or(ending, Err).map_err(|error| self.explain_error(error)))
    }

    fn take_steps(&mut self, call: &mut Synchronising, is_stalled: bool) -> Option<Ending> {
        let id = call.window;
        let halt = self.windows[id].halt;
        match &mut call.step {
            Step::Done => Some(Ok(None)),
            &mut Step::Fencing { barrier, is_last } => {
                let fault = self.take(barrier)?.fault;
                let window = &mut self.windows[id];
                if matches!(window.epoch, Epoch::None | Epoch::Fence) {
                    window.enter(if is_last { Epoch::None } else { Epoch::Fence });
                }
                Some(fault.map_or(Ok(None), |fault| Err(fault.into())))
            }
            &mut Step::Parting(agreement) => {
                if halt.is_some() {
                    self.forsake_agreement(agreement);
                }
                let fault = self.take(agreement)?.fault;
                self.dismantle(id, fault.is_none() && halt.is_none());
                Some(Ok(None))
            }
            Step::Flushing(Flush { then: Sequel::Free, .. }) if halt.is_some() => {
                self.dismantle(id, false);
                Some(Ok(None))
            }
            _ if halt.is_some() => halt.map(|fault| Err(fault.into())),
            Step::Starting(awaited) => self.poll_start(id, awaited, is_stalled).map(|()| Ok(None)),
            Step::Waiting => self.poll_wait(id, is_stalled).map(|ending| ending.map(|()| None)),
            &mut Step::Locking(target) => self.poll_lock(id, target),
            Step::LockingAll(sweep) => self.poll_lock_all(id, sweep).map(Ok),
            Step::Flushing(flush) => {
                while let Some(&(target, serial)) = flush.tickets.last() {
                    let lane = self.windows[id].lane(target);
                    if lane.first < serial && !(flush.then == Sequel::Local && lane.lent == 0) {
                        return None;
                    }
                    flush.tickets.pop();
                }
                let (target, then) = (flush.target, flush.then);
                call.error =
                    self.flush_fault(id, target).filter(|_| then != Sequel::Free).map(Into::into);
                call.step = self.follow_flush(id, target, then);
                self.take_steps(call, is_stalled)
            }
        }
    }

    /// Why the operations to one target, or to all of the epoch, may not have been done.
    fn flush_fault(&mut self, id: WindowId, target: Option<Rank>) -> Option<Fault> {
        let (window, blanks) = (&mut self.windows[id], &self.comms[id.comm().index()].blanks);
        let is_in_scope = |&rank: &Rank| target.is_none_or(|target| target == rank);
        let is_used = |&rank: &Rank| {
            matches!(window.epoch, Epoch::Fence) && !blanks.contains(rank)
                || window.lanes[rank as usize].permit != Permit::None
        };
        let lost = target.or_else(|| window.lost.iter().find(is_used));
        let unposted = if let Epoch::Started { fault, .. } = window.epoch { fault } else { None };
        let refusers: Vec<_> = window.refusers.iter().filter(is_in_scope).collect();
        for &refuser in &refusers {
            window.refusers.set(refuser, false);
            window.review_door(refuser);
        }
        let refusal = refusers.first().map(|_| Fault::OutOfWindow);
        lost.and_then(|rank| self.loss_of(id, rank)).or(unposted).or(refusal)
    }

    fn follow_flush(&mut self, id: WindowId, target: Option<Rank>, then: Sequel) -> Step {
        match (then, target) {
            (Sequel::Close, Some(target)) => self.close_epoch(id, &[target]),
            (Sequel::Close | Sequel::Free, _) => {
                self.close_epoch(id, &self.windows[id].permitted())
            }
            _ => {}
        }
        match then {
            Sequel::Fence { is_last } => {
                let barrier =
                    self.start_creation_step(id.comm(), &Collective::Barrier, Sink::EMPTY, None);
                Step::Fencing { barrier: barrier.expect("a barrier is always valid"), is_last }
            }
            Sequel::Free => {
                // A death may have made this process skip a fence, in which others wait for it.
                let state = self.comm(id.comm());
                let next = state.collectives_started;
                let victim = state.failed.iter().copied().find(|&peer| !state.is_blank(peer));
                if let Some(victim) = victim {
                    self.abort_collectives(id.comm(), next, Fault::ProcFailed(victim));
                }
                Step::Parting(self.start_agree(id.comm(), 0))
            }
            _ => Step::Done,
        }
    }

    pub(super) fn explain_error(&self, error: WindowError) -> WindowError {
        if let WindowError::Fault(fault) = error { self.explain(fault).into() } else { error }
    }
}
