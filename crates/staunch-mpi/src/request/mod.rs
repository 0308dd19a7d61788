//! How an operation that has started reaches the program: as a result, or as a request.

pub mod generalized;
mod harvest;
mod store;
pub mod wait;

use std::sync::Arc;

use staunch_core::{Outcome, RequestId};
use staunch_runtime::{Engine, Recipient, Turn};
pub use store::*;

use crate::abi::*;
use crate::comm::CommRef;
use crate::error::{Error, Result};
use crate::locked::Locked;
use crate::{process, transfer};

/// What is left to do when the engine has ended an operation. It keeps temporaries alive till then.
pub trait Epilogue: Send {
    /// Runs once, after a fault too. The outcome's fault is reported for it, unless it gives an
    /// error of its own. Only that of a freed send or receive runs under the lock.
    fn finish(self: Box<Self>, outcome: Outcome) -> Result;
}

impl<F: FnOnce(Outcome) -> Result + Send> Epilogue for F {
    fn finish(self: Box<Self>, outcome: Outcome) -> Result {
        self(outcome)
    }
}

/// A collective operation that the engine has started.
pub struct Started {
    pub request: RequestId,
    pub epilogue: Option<Box<dyn Epilogue>>,
}

/// Waits for the operation, and gives up the turn.
#[inline(never)]
pub fn block(mut turn: Turn, started: Started) -> Result {
    let outcome = turn.complete(started.request);
    drop(turn);
    conclude(outcome, started.epilogue)
}

#[inline(always)]
fn conclude(outcome: Outcome, epilogue: Option<Box<dyn Epilogue>>) -> Result {
    epilogue.map_or(Ok(()), |epilogue| epilogue.finish(outcome))?;
    transfer::check(outcome)
}

/// Gives the operation a handle. The caller must not have a turn.
pub fn nonblocking(comm: &CommRef, started: Started) -> Result<MPI_Request> {
    let Started { request: id, epilogue } = started;
    let mut extra = Some(Box::new(Extra { epilogue, is_collective: true, ..Extra::on(comm) }));
    let mut turn = process::running()?.runtime.lock();
    let state = State::Running { id, room: 0 };
    let request = || Ok(Request { comm: comm.handle, state, extra: extra.take() });
    let handle = with_store(&mut turn, |_, store| store.requests.insert_with(request));
    if let Some(extra) = extra {
        // There is no handle for it, and the program must have its buffers back with the error.
        turn.abandon(id);
        _ = block(turn, Started { request: id, epilogue: extra.epilogue });
        // It had started, so this is not the kind of refusal that can be retried.
        return Err(Error::new(MPI_ERR_NO_MEM, "there is no handle left for another request"));
    }
    handle
}

/// Makes an inactive request. Each `MPI_Start` calls `start`, without a turn, and `start` lives
/// until the request is freed.
pub fn persistent(
    comm: &CommRef,
    mut start: Box<dyn FnMut() -> Result<Started> + Send>,
) -> Result<MPI_Request> {
    let start = move || start().map(|it| (State::Running { id: it.request, room: 0 }, it.epilogue));
    let restart = Some(Restart::Unlocked(Some(Box::new(start))));
    add(Extra { restart, is_collective: true, ..Extra::on(comm) }, |_| Ok(State::Inactive))
}

/// Adds a request in the state that `start` gives. The caller must not have a turn.
pub fn add(extra: Extra, start: impl FnOnce(&mut Engine) -> Result<State>) -> Result<MPI_Request> {
    let mut extra = Some(Box::new(extra));
    let mut turn = process::enter()?;
    with_store(&mut turn, |engine, store| {
        let request =
            || Ok(Request { comm: MPI_COMM_NULL, state: start(engine)?, extra: extra.take() });
        store.requests.insert_with(request)
    })
}

/// Must come before a communicator's handle is freed. Its requests then keep it, for its error
/// handler, and its buffer is detached.
pub fn outlive(comm: &CommRef) -> Result {
    let mut turn = process::running()?.runtime.lock();
    with_store(&mut turn, |engine, store| {
        let ids = comm.shape.get().map(|shape| engine.awaited_on(shape.id)).unwrap_or_default();
        store.for_each_on(comm.handle, &ids, |request| {
            request.comm = MPI_COMM_NULL;
            request.extra.get_or_insert_default().comm.get_or_insert_with(|| comm.clone());
        });
        store.buffers.detach(comm.handle);
    });
    Ok(())
}

/// Lets the operation of a freed request go on, and gives up the turn.
pub fn orphan(mut turn: Turn, request: Request) {
    let [main, other] = request.state.ids();
    let running = [main, other].iter().flatten().count();
    let estate =
        Arc::new(Locked::new(Estate { extra: request.extra, outcome: Outcome::DONE, running }));
    for id in [main, other].into_iter().flatten() {
        turn.hand_over(id, Box::new(Heir { estate: estate.clone(), is_main: Some(id) == main }));
    }
    drop(turn);
}

/// What a freed request leaves, until the last of its operations has ended.
struct Estate {
    extra: Option<Box<Extra>>,
    outcome: Outcome,
    running: usize,
}

struct Heir {
    estate: Arc<Locked<Estate>>,
    is_main: bool,
}

impl Recipient for Heir {
    fn receive(&mut self, engine: &mut Engine, request: RequestId) {
        let mut estate = self.estate.lock();
        if let Some(outcome) = engine.take(request).filter(|_| self.is_main) {
            estate.outcome = outcome;
        }
        estate.running -= 1;
        // Unpack now: once the lock is released, a later message may tell the program that its
        // buffer is full.
        if estate.running == 0 && estate.extra.as_ref().is_some_and(|extra| !extra.is_collective) {
            estate.settle();
        }
    }
}

impl Estate {
    fn settle(&mut self) {
        // The standard leaves no way to report the error of a freed request.
        _ = conclude(self.outcome, self.extra.as_mut().and_then(|extra| extra.epilogue.take()));
    }
}

impl Drop for Estate {
    fn drop(&mut self) {
        self.settle();
    }
}
