//! What scoped and owned requests share: a result, or the engine's request for it.

use staunch_core::{Fault, Group, Outcome, RequestId, Value};
use staunch_runtime::{Engine, Runtime, Turn};

use crate::{Communicator, Error, Result, Status};

/// What a request gives. No one outside this crate can name it.
pub trait Output: Clone {
    fn from_outcome(outcome: Outcome, members: &Group, context: Context<'_>) -> Result<Self>;

    /// Adds what the engine keeps apart from the outcome.
    #[inline(always)]
    fn with_extras(self, _: &Engine, _: RequestId) -> Self {
        self
    }
}

/// What it takes to make a handle for a new communicator.
pub type Context<'a> = (&'static Runtime, &'a Engine);

impl Output for () {
    #[inline(always)]
    fn from_outcome(outcome: Outcome, members: &Group, _: Context<'_>) -> Result<()> {
        Error::check(outcome, members).map(drop)
    }
}

impl Output for Status {
    #[inline(always)]
    fn from_outcome(outcome: Outcome, members: &Group, _: Context<'_>) -> Result<Self> {
        Error::check(outcome, members).map(Self::of)
    }
}

impl Output for Option<Communicator> {
    fn from_outcome(outcome: Outcome, members: &Group, context: Context<'_>) -> Result<Self> {
        let Value::Communicator(id) = Error::check(outcome, members)? else { return Ok(None) };
        Ok(Some(Communicator::new(context.0, context.1, id)))
    }
}

impl Output for Communicator {
    fn from_outcome(outcome: Outcome, members: &Group, context: Context<'_>) -> Result<Self> {
        let made: Option<Self> = Output::from_outcome(outcome, members, context)?;
        Ok(made.expect("a duplicate, a shrink or a rebuild includes every rank that finishes it"))
    }
}

/// Takes a request that has ended.
#[inline]
pub(crate) fn take<T: Output>(
    runtime: &'static Runtime,
    engine: &mut Engine,
    request: RequestId,
) -> Result<T> {
    let outcome = engine.peek(request).expect("the request has ended");
    let result = T::from_outcome(outcome, engine.peers(engine.comm_of(request)), (runtime, engine));
    let result = result.map(|output| output.with_extras(engine, request));
    engine.take(request);
    result
}

/// How a request has ended. A wildcard receive that a death interrupts is withdrawn.
#[inline]
pub(crate) fn outcome_of(engine: &mut Engine, request: RequestId) -> Option<Outcome> {
    if let Some(Fault::ProcFailedPending(peer)) = engine.interruption(request) {
        engine.give_up(request, Fault::ProcFailed(peer));
    }
    engine.peek(request)
}

/// Waits as a blocking call does, but leaves the request to be taken.
#[inline]
pub(crate) fn wait_for_end(turn: &mut Turn, request: RequestId) {
    turn.wait_until(|engine, moment| {
        moment.end_if_stranded(engine, [request]);
        outcome_of(engine, request)
    });
}

/// The error of a request that stays under way.
pub(crate) fn interruption(engine: &Engine, request: RequestId, fault: Fault) -> Error {
    Error::from_fault(fault, Value::Nothing, engine.peers(engine.comm_of(request)))
}

#[derive(Debug)]
pub(crate) enum Pending<T> {
    Active(RequestId),
    Ended(Result<T>),
}

impl<T: Output> Pending<T> {
    pub fn active(&self) -> Option<RequestId> {
        match *self {
            Self::Active(request) => Some(request),
            Self::Ended(_) => None,
        }
    }

    #[inline]
    pub fn wait(&mut self, runtime: &'static Runtime) -> Result<T> {
        match *self {
            Self::Ended(ref result) => result.clone(),
            Self::Active(request) => {
                let mut turn = runtime.lock();
                turn.wait(request).map_err(|fault| interruption(&turn, request, fault))?;
                *self = Self::Ended(take(runtime, &mut turn, request));
                drop(turn);
                self.wait(runtime)
            }
        }
    }

    pub fn test(&mut self, runtime: &'static Runtime) -> Result<Option<T>> {
        if let Some(request) = self.active() {
            let mut turn = runtime.lock();
            if !turn.test(request).map_err(|fault| interruption(&turn, request, fault))? {
                return Ok(None);
            }
        }
        self.wait(runtime).map(Some)
    }

    pub fn cancel(&self, runtime: &'static Runtime) {
        if let Some(request) = self.active() {
            runtime.lock().cancel(request);
        }
    }
}
