//! What the engine's owner does with a request: tests it, cancels it, and takes its outcome.

use super::request::{Owner, Request, State};
use super::{CommId, Engine, RequestId};
use crate::rail::Rail;
use crate::{Fault, Outcome, Value};

impl<R: Rail> Engine<R> {
    /// Whether the request has ended, so that its buffers are the caller's again.
    #[inline(always)]
    pub fn is_done(&self, id: RequestId) -> bool {
        matches!(self.requests[id].state, State::Done(_))
    }

    /// The outcome of a request that has ended, which frees it.
    #[inline(always)]
    pub fn take(&mut self, id: RequestId) -> Option<Outcome> {
        match self.take_plain(id) {
            Some(value) => Some(value.into()),
            None if self.is_done(id) => self.take_unusual(id),
            None => None,
        }
    }

    /// As [`Self::take`], but only if the request has succeeded and has no piggyback.
    #[inline(always)]
    pub fn take_plain(&mut self, id: RequestId) -> Option<Value> {
        let Request { extra, state: State::Done(Outcome { value, fault: None }), .. } =
            self.requests[id]
        else {
            return None;
        };
        if extra.is_some() && !self.shed_extra(id) {
            return None;
        }
        let comm = self.requests.remove(id);
        self.release_comm(comm);
        Some(value)
    }

    #[cold]
    fn take_unusual(&mut self, id: RequestId) -> Option<Outcome> {
        let outcome = self.peek(id)?;
        self.drop_extra(id);
        let comm = self.requests.remove(id);
        if let Some(peer) = outcome.fault.and_then(Fault::victim) {
            self.report_death(comm, peer);
        }
        self.release_comm(comm);
        Some(outcome)
    }

    /// The outcome of a request that has ended, which stays to be taken.
    #[inline]
    pub fn peek(&self, id: RequestId) -> Option<Outcome> {
        match self.requests[id].state {
            State::Done(outcome @ Outcome { fault: None, .. }) => Some(outcome),
            State::Done(Outcome { value, fault }) => {
                Some(Outcome { value, fault: fault.map(|fault| self.explain(fault)) })
            }
            _ => None,
        }
    }

    /// The request's communicator, which lasts until the request is taken.
    #[inline]
    pub fn comm_of(&self, id: RequestId) -> CommId {
        self.request(id).comm
    }

    /// Grows with each death, and each request that fails by more than truncation. A caller that
    /// waits for many requests need look for a fault among them only when this has changed.
    #[inline]
    pub fn setbacks(&self) -> u64 {
        self.setbacks
    }

    /// Has [`Self::next_announced`] give the request when it ends.
    pub fn announce(&mut self, id: RequestId) {
        self.request_mut(id).owner = Owner::Announced;
        match self.request(id).state {
            State::Done(_) => self.announced.push_back(id),
            State::Offered { message, refused: true, .. } => {
                self.finish(id, Fault::Left(message.peer).into())
            }
            _ => {}
        }
    }

    /// Whether [`Self::next_announced`] has one.
    #[inline]
    pub fn has_announced(&self) -> bool {
        !self.announced.is_empty()
    }

    /// The next announced request that has ended.
    #[inline]
    pub fn next_announced(&mut self) -> Option<RequestId> {
        self.announced.pop_front()
    }

    /// Ends a send or receive as cancelled if it has not matched. Otherwise it ends as it would
    /// have. A send whose envelope has gone must wait for its receiver's answer.
    pub fn cancel(&mut self, id: RequestId) {
        match self.request(id).state {
            State::Posted { .. } | State::Queued { .. } => {
                self.interrupt(id, Value::Cancelled.into())
            }
            State::Offered { .. } => self.retract(id),
            _ => {}
        }
    }

    /// As [`Self::cancel`], but a collective is aborted, for every member. An agreement goes on.
    pub fn abandon(&mut self, id: RequestId) {
        match self.request(id).state {
            State::Collective { run } => self.fail_run(run, Fault::Abandoned(self.config.me)),
            _ => self.cancel(id),
        }
    }

    /// Drops the extra of a request that has ended, unless the program may want it. Says if it did.
    #[cold]
    fn shed_extra(&mut self, id: RequestId) -> bool {
        let is_wanted = !self.piggyback(id).as_bytes().is_empty();
        if !is_wanted {
            self.drop_extra(id);
        }
        !is_wanted
    }

    fn drop_extra(&mut self, id: RequestId) {
        let is_staged = self.requests.extra(id).is_some_and(|extra| extra.stage.is_some());
        self.counters.stages_dropped += u64::from(is_staged);
        self.requests.drop_extra(id);
    }
}
