//! Waiting for all, any or some of an array of requests, in one turn.

use std::cell::Cell;

use staunch_core::{Fault, RequestId};
use staunch_runtime::{Engine, Moment, Turn};

use super::harvest::Harvest;
use super::{State, Store, with_store};
use crate::abi::*;
use crate::error::{Error, Result};
use crate::process;

pub type Handles = [Cell<MPI_Request>];

/// A look at so many handles costs more than many events, so it is not taken after each.
const LONG_ARRAY: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Manner {
    Wait,
    Test,
    /// A test that leaves the requests and their handles as they are.
    Peek,
}

/// Checks the handles, and then looks until `condition` gives a value, or only as far as a test may.
#[inline(always)]
fn drive<T>(
    turn: &mut Turn,
    handles: &Handles,
    (manner, needs_all): (Manner, bool),
    mut condition: impl FnMut(&mut Engine, &mut Store, Moment) -> Option<T>,
) -> Result<Option<T>> {
    with_store(turn, |_, store| handles.iter().try_for_each(|it| store.check(it.get())))?;
    if manner == Manner::Wait {
        return Ok(Some(turn.wait_for_several(
            if needs_all { handles.len() } else { 1 },
            #[inline(always)]
            |engine, moment| with_store(engine, |engine, store| condition(engine, store, moment)),
        )));
    }
    let mut look =
        |turn: &mut Turn| with_store(turn, |it, store| condition(it, store, Moment::default()));
    Ok(look(turn).or_else(|| {
        turn.poll();
        look(turn)
    }))
}

/// A handle that another thread frees during the wait counts as ready, and fails when it is reaped.
#[inline(always)]
fn state_of(store: &mut Store, handle: &Cell<MPI_Request>) -> State {
    store.state(handle.get()).unwrap_or(State::Sent)
}

/// An operation without which the request cannot complete.
fn awaited(engine: &Engine, state: State) -> Option<RequestId> {
    state.ids().into_iter().flatten().find(|&id| !engine.is_done(id))
}

#[inline(always)]
fn interruption(engine: &mut Engine, state: State) -> Option<Fault> {
    state.ids().into_iter().flatten().find_map(|id| engine.interruption(id))
}

/// Requests that a fault has interrupted and that stay active, by rising index.
type Interrupted = Vec<(usize, Fault)>;

/// How far a wait for all has come. Each request is passed once, however many events there are.
#[derive(Default)]
struct Cursor {
    next: usize,
    /// A wait has completed so many on its way.
    reaped: usize,
    /// [`Engine::setbacks`] when no request was in trouble.
    setbacks: u64,
}

impl Cursor {
    /// Gives a value when all are ready, or when a fault means that they may never be.
    #[inline(always)]
    fn advance(
        &mut self,
        engine: &mut Engine,
        store: &mut Store,
        handles: &Handles,
        moment: Moment,
        harvest: Option<&Harvest>,
    ) -> Option<Interrupted> {
        if let Some(harvest) = harvest.filter(|_| self.reaped == self.next) {
            self.next = harvest.reap_while_plain(engine, store, handles, self.next);
            self.reaped = self.next;
        }
        loop {
            let setbacks = engine.setbacks();
            if setbacks != self.setbacks
                && let Some(interrupted) = self.find_trouble(engine, store, handles)
            {
                return Some(interrupted);
            }
            let blocked = loop {
                let Some(handle) = handles.get(self.next) else { return Some(Vec::new()) };
                let state = state_of(store, handle);
                if !store.is_ready(engine, state) {
                    break state;
                }
                self.next += 1;
            };
            if moment.stalled {
                moment.end_if_stranded(engine, awaited(engine, blocked));
            }
            if engine.setbacks() == setbacks {
                return None;
            }
        }
    }

    #[cold]
    fn find_trouble(
        &mut self,
        engine: &mut Engine,
        store: &mut Store,
        handles: &Handles,
    ) -> Option<Interrupted> {
        let (setbacks, mut interrupted) = (engine.setbacks(), Vec::new());
        let (mut has_failed, mut is_failing) = (false, false);
        for (index, handle) in handles.iter().enumerate() {
            let state = state_of(store, handle);
            interrupted.extend(interruption(engine, state).map(|fault| (index, fault)));
            let mut faults = state.ids().into_iter().filter_map(|id| engine.peek(id?)?.fault);
            // Truncation keeps no other request from completing.
            if matches!(state, State::Refused) || faults.any(|fault| fault != Fault::Truncated) {
                has_failed |= store.is_ready(engine, state);
                is_failing = true;
            }
        }
        // An exchange with one failed half ends with the other, which is no new setback.
        if !is_failing {
            self.setbacks = setbacks;
        }
        (has_failed || !interrupted.is_empty()).then_some(interrupted)
    }
}

/// Completes all the requests, and tells `flag` whether it did. After a fault it completes those
/// that are ready, and marks the rest as pending.
///
/// # Safety
/// `statuses` is `MPI_STATUSES_IGNORE`, or has room for one for each handle.
#[inline(always)]
pub unsafe fn all(
    handles: &Handles,
    statuses: *mut MPI_Status,
    manner: Manner,
    flag: impl FnOnce(bool),
) -> Result {
    // SAFETY: the caller's promise.
    let mut harvest = unsafe { Harvest::new(statuses, manner == Manner::Peek) };
    let (mut turn, mut cursor) = (process::enter()?, Cursor::default());
    // Another thread may cancel any of the requests for as long as this call lasts.
    let is_alone = process::running()?.threads().level != MPI_THREAD_MULTIPLE;
    let on_the_way = (manner == Manner::Wait && is_alone).then_some(&harvest);
    let ended = drive(
        &mut turn,
        handles,
        (manner, true),
        #[inline(always)]
        |engine, store, moment| cursor.advance(engine, store, handles, moment, on_the_way),
    )?;
    let mut is_whole = ended.is_some();
    if let Some(interrupted) = ended {
        let mut interrupted = interrupted.iter().peekable();
        with_store(&mut turn, |engine, store| {
            for (index, handle) in handles.iter().enumerate().skip(cursor.reaped) {
                let error = match interrupted.next_if(|(at, _)| *at == index) {
                    Some(&(_, fault)) => fault.into(),
                    None if harvest.reap(engine, store, handle, index) => continue,
                    None => Error::new(MPI_ERR_PENDING, "the request has not completed"),
                };
                harvest.fail(store, handle.get(), index, error);
                is_whole = false;
            }
        });
    }
    drop(turn);
    flag(is_whole);
    harvest.finish_many(handles.len())
}

/// What a look for any one request has found.
#[derive(Clone, Copy)]
pub enum Found {
    Ready(usize),
    /// A wildcard receive, or one whose peer is out of reach. It stays active.
    Interrupted(usize, Fault),
    NoneActive,
}

#[inline(always)]
fn find_one(
    engine: &mut Engine,
    store: &mut Store,
    handles: &Handles,
    moment: Moment,
) -> Option<Found> {
    if handles.len() >= LONG_ARRAY {
        engine.catch_up();
    }
    loop {
        let setbacks = engine.setbacks();
        let (mut any_active, mut interrupted) = (false, None);
        // Asking about an interruption makes progress, so it comes first.
        if setbacks != 0 {
            interrupted = first_interrupted(engine, store, handles);
        }
        for (index, handle) in handles.iter().enumerate() {
            match state_of(store, handle) {
                State::Inactive => {}
                state if store.is_ready(engine, state) => return Some(Found::Ready(index)),
                _ => any_active = true,
            }
        }
        if !any_active || interrupted.is_some() {
            return interrupted.or(Some(Found::NoneActive));
        }
        if moment.stalled {
            end_if_all_stranded(engine, store, handles, moment);
        }
        if engine.setbacks() == setbacks {
            return None;
        }
    }
}

#[cold]
fn first_interrupted(engine: &mut Engine, store: &mut Store, handles: &Handles) -> Option<Found> {
    handles.iter().enumerate().find_map(|(index, handle)| {
        Some(Found::Interrupted(index, interruption(engine, state_of(store, handle))?))
    })
}

#[cold]
fn end_if_all_stranded(engine: &mut Engine, store: &mut Store, handles: &Handles, moment: Moment) {
    let states = handles.iter().map(|handle| state_of(store, handle));
    let active = states.filter(|state| !matches!(state, State::Inactive));
    // A flush or a generalized request has nothing in the engine, and can always still complete.
    if let Some(ids) = active.map(|state| awaited(engine, state)).collect::<Option<Vec<_>>>() {
        moment.end_if_stranded(engine, ids);
    }
}

/// Completes a plain request that has ended, or that the next event ends. Says whether it did.
///
/// # Safety
/// `status` is `MPI_STATUS_IGNORE`, or writable.
#[inline(always)]
pub unsafe fn at_once(handle: &Handles, status: *mut MPI_Status) -> Result<bool> {
    // SAFETY: the caller's promise, as only position 0 is used.
    let harvest = unsafe { Harvest::new(status, false) };
    let mut turn = process::enter()?;
    let is_under_way = with_store(
        &mut turn,
        |engine, store| matches!(state_of(store, &handle[0]), State::Running { id, .. } if !engine.is_done(id)),
    );
    if is_under_way {
        turn.step();
    }
    Ok(with_store(&mut turn, |engine, store| {
        harvest.reap_while_plain(engine, store, handle, 0) > 0
    }))
}

/// Completes one of the requests, and tells `tell` which.
///
/// # Safety
/// `status` is `MPI_STATUS_IGNORE`, or writable.
#[inline(always)]
pub unsafe fn any(
    handles: &Handles,
    status: *mut MPI_Status,
    manner: Manner,
    tell: impl FnOnce(Option<Found>),
) -> Result {
    // SAFETY: the caller's promise, as only position 0 is used.
    let mut harvest = unsafe { Harvest::new(status, manner == Manner::Peek) };
    let mut turn = process::enter()?;
    let found = drive(
        &mut turn,
        handles,
        (manner, false),
        #[inline(always)]
        |engine, store, moment| find_one(engine, store, handles, moment),
    )?;
    with_store(&mut turn, |engine, store| match found {
        Some(Found::Ready(index)) => _ = harvest.reap(engine, store, &handles[index], 0),
        Some(Found::Interrupted(index, fault)) => {
            harvest.fail(store, handles[index].get(), 0, fault.into());
        }
        // SAFETY: the caller's promise.
        Some(Found::NoneActive) => unsafe { crate::status::set_empty(status) },
        None => {}
    });
    drop(turn);
    tell(found);
    harvest.finish_one()
}

/// Completes the requests that are ready, lists them and the interrupted ones in `indices`, and
/// tells `tell` how many there are, or `None` if no request is active.
///
/// # Safety
/// As for [`all`].
pub unsafe fn some(
    handles: &Handles,
    indices: &mut [c_int],
    statuses: *mut MPI_Status,
    manner: Manner,
    tell: impl FnOnce(Option<usize>),
) -> Result {
    // SAFETY: the caller's promise.
    let mut harvest = unsafe { Harvest::new(statuses, manner == Manner::Peek) };
    let mut turn = process::enter()?;
    // Without this, a caller that always has one request ready would starve the others.
    turn.catch_up();
    let found = drive(&mut turn, handles, (manner, false), |engine, store, moment| {
        find_one(engine, store, handles, moment)
    })?;
    let mut count = 0;
    with_store(&mut turn, |engine, store| {
        for (index, handle) in handles.iter().enumerate().filter(|_| found.is_some()) {
            let state = state_of(store, handle);
            let fault = match found {
                // It may have matched since, and the call must not come back empty.
                Some(Found::Interrupted(at, fault)) if at == index => Some(fault),
                _ => interruption(engine, state),
            };
            match fault {
                Some(fault) => harvest.fail(store, handle.get(), count, fault.into()),
                None if matches!(state, State::Inactive) => continue,
                None if !harvest.reap(engine, store, handle, count) => continue,
                None => {}
            }
            indices[count] = index as c_int;
            count += 1;
        }
    });
    drop(turn);
    tell((!matches!(found, Some(Found::NoneActive))).then_some(count));
    harvest.finish_many(count)
}
