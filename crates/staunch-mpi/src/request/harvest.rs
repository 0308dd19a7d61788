//! Completes requests: under the lock where that is all they need, and the rest after it.

use std::cell::Cell;

use staunch_core::{Fault, Outcome, Piggyback, RequestId, Value};
use staunch_runtime::Engine;

use super::generalized::Callbacks;
use super::{Epilogue, Extra, Request, SENT, State, Store, conclude};
use crate::abi::*;
use crate::comm::CommRef;
use crate::error::{Error, Result};
use crate::status;
use crate::transfer::{FROM_NO_ONE, report};

impl Store {
    /// The state behind any handle that a wait accepts.
    #[inline(always)]
    pub fn state(&mut self, handle: MPI_Request) -> Result<State> {
        match handle {
            MPI_REQUEST_NULL => Ok(State::Inactive),
            SENT => Ok(State::Sent),
            _ => Ok(self.requests.get(handle)?.state),
        }
    }

    #[inline(always)]
    pub fn check(&mut self, handle: MPI_Request) -> Result {
        if handle == SENT || self.requests.contains(handle) {
            Ok(())
        } else {
            self.state(handle).map(drop)
        }
    }

    /// Frees a send or a receive that has succeeded and needs nothing more, if it is one. Gives its
    /// value and the room in its buffer.
    #[inline(always)]
    fn take_plain(
        &mut self,
        engine: &mut Engine,
        handle: &Cell<MPI_Request>,
    ) -> Option<(Value, usize)> {
        let ended = match handle.get() {
            SENT => (Value::Nothing, 0),
            handle => self.requests.forget_if(
                handle,
                #[inline(always)]
                |request| match *request {
                    Request { state: State::Running { id, room }, extra: None, .. } => {
                        Some((engine.take_plain(id)?, room))
                    }
                    _ => None,
                },
            )?,
        };
        handle.set(MPI_REQUEST_NULL);
        Some(ended)
    }

    /// Whether a wait for a request in this state would return at once.
    #[inline(always)]
    pub fn is_ready(&self, engine: &Engine, state: State) -> bool {
        match state {
            State::Running { id, .. } => engine.is_done(id),
            State::Inactive | State::Sent | State::Refused | State::Unsourced => true,
            State::Exchanging { .. } => {
                state.ids().into_iter().flatten().all(|id| engine.is_done(id))
            }
            State::Flushing(mark) => self.buffers.has_passed(mark),
            State::Generalized { is_complete, .. } => is_complete,
        }
    }
}

/// What one call has found. It must be dropped without the lock.
pub struct Harvest {
    statuses: *mut MPI_Status,
    /// The requests stay as they are, as for `MPI_Request_get_status`.
    keeps: bool,
    chores: Vec<Chore>,
}

struct Chore {
    /// Which status is its own.
    position: usize,
    owner: Option<CommRef>,
    task: Task,
    remains: Option<Box<Extra>>,
}

enum Task {
    Conclude(Outcome, Option<Box<dyn Epilogue>>),
    Query(Callbacks),
    Fail(Error),
}

impl Harvest {
    /// # Safety
    /// `statuses` is `MPI_STATUSES_IGNORE`, or is writable at each position that this is given.
    #[inline(always)]
    pub unsafe fn new(statuses: *mut MPI_Status, keeps: bool) -> Self {
        Self { statuses, keeps, chores: Vec::new() }
    }

    #[inline(always)]
    fn status(&self, position: usize) -> *mut MPI_Status {
        self.statuses.wrapping_add(if self.statuses.is_null() { 0 } else { position })
    }

    /// Completes the request if it is ready, and says whether it was.
    #[inline(always)]
    pub fn reap(
        &mut self,
        engine: &mut Engine,
        store: &mut Store,
        handle: &Cell<MPI_Request>,
        position: usize,
    ) -> bool {
        !self.keeps && self.reap_plain(engine, store, handle, position)
            || self.reap_any_kind(engine, store, handle, position)
    }

    /// Completes plain requests from `first` on, and gives the position of the first other one.
    #[inline(always)]
    pub fn reap_while_plain(
        &self,
        engine: &mut Engine,
        store: &mut Store,
        handles: &[Cell<MPI_Request>],
        first: usize,
    ) -> usize {
        let mut next = first;
        // The first loop never has to read an outcome.
        if self.statuses.is_null() {
            while next < handles.len() && store.take_plain(engine, &handles[next]).is_some() {
                next += 1;
            }
        } else {
            while next < handles.len() && self.reap_plain(engine, store, &handles[next], next) {
                next += 1;
            }
        }
        next
    }

    #[inline(always)]
    fn reap_plain(
        &self,
        engine: &mut Engine,
        store: &mut Store,
        handle: &Cell<MPI_Request>,
        position: usize,
    ) -> bool {
        let Some((value, room)) = store.take_plain(engine, handle) else { return false };
        self.report(position, value.into(), room, Piggyback::default());
        true
    }

    #[inline(always)]
    fn report(&self, position: usize, outcome: Outcome, room: usize, piggyback: Piggyback) {
        // SAFETY: the promise made to `new`.
        unsafe { report(self.status(position), outcome, room, piggyback) }
    }

    #[inline(never)]
    fn reap_any_kind(
        &mut self,
        engine: &mut Engine,
        store: &mut Store,
        handle: &Cell<MPI_Request>,
        position: usize,
    ) -> bool {
        let state = match store.state(handle.get()) {
            Ok(State::Inactive) => {
                // SAFETY: the promise made to `new`.
                unsafe { status::set_empty(self.status(position)) };
                return true;
            }
            Ok(state) if store.is_ready(engine, state) => state,
            Ok(_) => return false,
            // The array has it twice.
            Err(error) => {
                self.fail(store, handle.get(), position, error);
                return true;
            }
        };
        let piggyback = state.ids()[0].map(|id| engine.piggyback(id)).unwrap_or_default();
        let [main, other] = state.ids().map(|id| self.outcome(engine, id?));
        let (mut outcome, room) = match state {
            State::Running { room, .. } | State::Exchanging { room, .. } => {
                (main.unwrap_or(FROM_NO_ONE), room)
            }
            State::Unsourced => (FROM_NO_ONE, 0),
            State::Refused => (Fault::Exhausted.into(), 0),
            _ => (Outcome::DONE, 0),
        };
        outcome.fault = outcome.fault.or(other.and_then(|other| other.fault));
        self.report(position, outcome, room, piggyback);
        self.retire(store, handle, position, outcome);
        true
    }

    fn outcome(&self, engine: &mut Engine, id: RequestId) -> Option<Outcome> {
        if !self.keeps {
            return engine.take(id);
        }
        let outcome = engine.peek(id)?;
        if let Some(peer) = outcome.fault.and_then(Fault::victim) {
            engine.report_death(engine.comm_of(id), peer);
        }
        Some(outcome)
    }

    /// Frees the request or makes it inactive, and notes what must wait for the lock's release.
    fn retire(
        &mut self,
        store: &mut Store,
        handle: &Cell<MPI_Request>,
        position: usize,
        outcome: Outcome,
    ) {
        // Only a peek gets here with `SENT`, which stands for no object.
        let Ok(request) = store.requests.get(handle.get()) else { return };
        let (epilogue, callbacks, is_persistent) = match &mut request.extra {
            Some(extra) => (extra.epilogue.take(), extra.callbacks, extra.restart.is_some()),
            None => (None, None, false),
        };
        let may_fail = outcome.fault.is_some() || epilogue.is_some() || callbacks.is_some();
        let owner = may_fail.then(|| request.owner()).flatten();
        let mut remains = None;
        if !self.keeps && is_persistent {
            request.state = State::Inactive;
        } else if !self.keeps {
            let request = store.requests.remove(handle.replace(MPI_REQUEST_NULL));
            remains = request.and_then(|request| request.extra);
        }
        if may_fail || remains.is_some() {
            let task = callbacks.map_or(Task::Conclude(outcome, epilogue), Task::Query);
            self.chores.push(Chore { position, owner, task, remains });
        }
    }

    /// Gives an error to a request that stays active.
    #[cold]
    pub fn fail(&mut self, store: &mut Store, handle: MPI_Request, position: usize, error: Error) {
        let owner = store.requests.get(handle).ok().and_then(|request| request.owner());
        self.chores.push(Chore { position, owner, task: Task::Fail(error), remains: None });
    }

    /// Ends a call that completes one request.
    #[inline(always)]
    pub fn finish_one(mut self) -> Result {
        self.chores.pop().map_or(Ok(()), |chore| self.run(chore))
    }

    /// Ends a call that has `count` statuses. The handler gets the first request's own error.
    #[inline(always)]
    pub fn finish_many(self, count: usize) -> Result {
        if self.chores.is_empty() { Ok(()) } else { self.run_all(count) }
    }

    #[inline(never)]
    fn run_all(mut self, count: usize) -> Result {
        let chores = std::mem::take(&mut self.chores).into_iter();
        let errors: Vec<_> =
            chores.filter_map(|chore| Some((chore.position, self.run(chore).err()?))).collect();
        if !errors.is_empty() && !self.statuses.is_null() {
            let successes = (0..count).map(|position| (position, MPI_SUCCESS));
            let failures = errors.iter().map(|(position, error)| (*position, error.code()));
            for (position, code) in successes.chain(failures) {
                // SAFETY: the promise made to `new`.
                unsafe { (*self.status(position)).MPI_ERROR = code };
            }
        }
        let cause = errors.into_iter().min_by_key(|(_, error)| error.code() == MPI_ERR_PENDING);
        cause.map_or(Ok(()), |(_, mut error)| {
            error.0.returned = MPI_ERR_IN_STATUS;
            Err(error)
        })
    }

    #[inline(never)]
    fn run(&self, chore: Chore) -> Result {
        let result = match chore.task {
            Task::Conclude(outcome, epilogue) => conclude(outcome, epilogue),
            Task::Fail(error) => Err(error),
            Task::Query(callbacks) => {
                // SAFETY: the promise made to `new`.
                let queried = unsafe { callbacks.query(self.status(chore.position)) };
                if self.keeps { queried } else { callbacks.free().and(queried) }
            }
        };
        drop(chore.remains);
        match chore.owner {
            Some(owner) => result.map_err(|error| error.on(&owner)),
            None => result,
        }
    }
}
