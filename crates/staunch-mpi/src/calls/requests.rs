//! Starting, cancelling and freeing requests, and generalized requests.

use crate::abi::*;
use crate::args::{self, Number, Out};
use crate::error::{Error, Result, ensure};
use crate::process;
use crate::request::generalized::Callbacks;
use crate::request::{self, Extra, Request, Restart, SENT, State, Store, with_store};

/// The error is made under the lock and holds a communicator, so it must outlast the turn.
#[cold]
fn on_owner(request: &Request, mut error: Error) -> Error {
    error.0.comm = request.owner();
    error
}

#[cold]
fn misused(request: &Request, message: &str) -> Error {
    on_owner(request, Error::new(MPI_ERR_REQUEST, message))
}

/// The state of a persistent request that can start, and how it does.
#[inline(always)]
fn startable(store: &mut Store, handle: MPI_Request) -> Result<(&mut State, &mut Restart)> {
    const NOT_PERSISTENT: &str = "the request is not persistent";
    ensure!(handle != SENT, MPI_ERR_REQUEST, "{NOT_PERSISTENT}");
    let request = store.requests.get(handle)?;
    let is_persistent = request.extra.as_ref().is_some_and(|extra| extra.restart.is_some());
    if !matches!(request.state, State::Inactive) {
        let message = if is_persistent { "the request is active already" } else { NOT_PERSISTENT };
        return Err(misused(request, message));
    }
    let restart = request.extra.as_mut().and_then(|extra| extra.restart.as_mut());
    Ok((&mut request.state, restart.ok_or_else(|| Error::new(MPI_ERR_REQUEST, NOT_PERSISTENT))?))
}

pub unsafe fn start(request: *mut MPI_Request) -> Result {
    // SAFETY: the program's pointer.
    start_each(unsafe { args::slice(request, 1, "request") }?)
}

pub unsafe fn startall(count: c_int, array: *mut MPI_Request) -> Result {
    // SAFETY: the program's array.
    start_each(unsafe { args::slice(array, count.count("count")?, "array_of_requests") }?)
}

fn start_each(handles: &[MPI_Request]) -> Result {
    let mut turn = process::enter()?;
    with_store(&mut turn, |_, store| {
        handles.iter().try_for_each(|&handle| startable(store, handle).map(drop))
    })?;
    if let [first, _, ..] = *handles
        && let Err(fault) = turn.room_for(handles.len())
    {
        return with_store(&mut turn, |_, store| {
            Err(on_owner(store.requests.get(first)?, fault.into()))
        });
    }
    for (index, &handle) in handles.iter().enumerate() {
        // The call can no longer fail with no effect, so the request does.
        let defer = |error: Error| match error.code() {
            MPIX_ERR_EXHAUSTED if index > 0 => Ok(State::Refused),
            _ => Err(error),
        };
        let unlocked = with_store(&mut turn, |engine, store| -> Result<_> {
            let (state, restart) = startable(store, handle)?;
            match restart {
                Restart::Direct(transfer) => match transfer.start(engine).or_else(defer) {
                    Ok(started) => *state = started,
                    Err(error) => return Err(on_owner(store.requests.get(handle)?, error)),
                },
                Restart::Unlocked(start) => return Ok(start.take()),
            }
            Ok(None)
        })?;
        if let Some(mut start) = unlocked {
            drop(turn);
            let begun = start().or_else(|error| Ok((defer(error)?, None)));
            turn = process::running()?.runtime.lock();
            with_store(&mut turn, |_, store| {
                let request = store.requests.get(handle)?;
                let begun = begun.map_err(|error| on_owner(request, error));
                let extra = request.extra.get_or_insert_default();
                extra.restart = Some(Restart::Unlocked(Some(start)));
                (request.state, extra.epilogue) = begun?;
                Ok::<_, Error>(())
            })?;
        }
    }
    Ok(())
}

fn is_active_collective(request: &Request) -> bool {
    let is_collective = request.extra.as_ref().is_some_and(|extra| extra.is_collective);
    is_collective && !matches!(request.state, State::Inactive)
}

fn callbacks(request: &Request) -> Option<Callbacks> {
    request.extra.as_ref()?.callbacks
}

/// Of an `MPI_Isendrecv` it cancels only the receive, because the status can speak for only one.
pub unsafe fn cancel(request: *mut MPI_Request) -> Result {
    // SAFETY: the program's pointer.
    let handle = unsafe { Out::new(request, "request") }?.get();
    let mut turn = process::enter()?;
    if handle == SENT {
        return Ok(());
    }
    let (state, callbacks) = with_store(&mut turn, |_, store| {
        let request = store.requests.get(handle)?;
        if is_active_collective(request) {
            return Err(misused(
                request,
                "a collective or one-sided operation cannot be cancelled",
            ));
        }
        Ok((request.state, callbacks(request)))
    })?;
    if let [Some(id), _] = state.ids() {
        turn.cancel(id);
    }
    drop(turn);
    let is_complete = matches!(state, State::Generalized { is_complete: true, .. });
    callbacks.map_or(Ok(()), |callbacks| callbacks.cancel(is_complete))
}

pub unsafe fn request_free(request: *mut MPI_Request) -> Result {
    // SAFETY: the program's pointer.
    let handle = unsafe { Out::new(request, "request") }?;
    let mut turn = process::enter()?;
    let removed = with_store(&mut turn, |_, store| {
        if handle.get() == SENT {
            return Ok(None);
        }
        let request = store.requests.get(handle.get())?;
        if is_active_collective(request) {
            return Err(misused(
                request,
                "an active collective or one-sided operation cannot be freed",
            ));
        }
        if let State::Generalized { is_complete: false, is_freed } = &mut request.state {
            // `MPI_Grequest_complete` will need a copy of the handle to work.
            *is_freed = true;
            return Ok(None);
        }
        Ok(store.requests.remove(handle.get()))
    })?;
    handle.set(MPI_REQUEST_NULL);
    let Some(request) = removed else { return Ok(()) };
    let callbacks = callbacks(&request);
    request::orphan(turn, request);
    callbacks.map_or(Ok(()), Callbacks::free)
}

pub unsafe fn grequest_start(
    query_fn: MPI_Grequest_query_function,
    free_fn: MPI_Grequest_free_function,
    cancel_fn: MPI_Grequest_cancel_function,
    extra_state: *mut c_void,
    request: *mut MPI_Request,
) -> Result {
    // SAFETY: the program's functions and pointers.
    let (callbacks, request) = unsafe {
        (Callbacks::new(query_fn, free_fn, cancel_fn, extra_state)?, Out::new(request, "request")?)
    };
    let extra = Extra { callbacks: Some(callbacks), ..Extra::default() };
    let state = State::Generalized { is_complete: false, is_freed: false };
    request::add(extra, |_| Ok(state)).map(|handle| request.set(handle))
}

/// The end of the turn wakes any thread that waits for the request.
pub fn grequest_complete(handle: MPI_Request) -> Result {
    let freed = with_store(&mut *process::enter()?, |_, store| {
        let request = store.requests.get(handle)?;
        match &mut request.state {
            State::Generalized { is_freed: true, .. } => Ok(store.requests.remove(handle)),
            State::Generalized { is_complete: is_complete @ false, .. } => {
                *is_complete = true;
                Ok(None)
            }
            State::Generalized { .. } => Err(misused(request, "the request is complete already")),
            _ => Err(misused(request, "the request is not a generalized one")),
        }
    })?;
    freed.as_ref().and_then(callbacks).map_or(Ok(()), Callbacks::free)
}
