//! Events and piggybacks: what the highest level adds.

use std::cell::Cell;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::Arc;
use std::time::Duration;

use staunch_core::{Condition, Piggyback, Symptom};
use staunch_runtime::{Event, EventKind, Events};

use super::environment::wtime;
use super::statuses::present;
use crate::abi::*;
use crate::args::{self, Out, give};
use crate::error::{Error, Result, ensure};
use crate::{comm, level, process, status};

fn events() -> Result<&'static Events> {
    let missing = || Error::new(MPI_ERR_INTERN, "the runtime has no queue of events");
    level::interactive()?.events().ok_or_else(missing)
}

fn terminated<const N: usize>(text: &str) -> [u8; N] {
    std::array::from_fn(|index| {
        text.as_bytes().get(index).copied().filter(|_| index + 1 < N).unwrap_or(0)
    })
}

fn translate(event: Event) -> MPIX_Event {
    let (kind, code, lost) = match event.kind {
        EventKind::ProcFailed => (MPIX_EVENT_PROC_FAILED, 0, 0),
        EventKind::ProcAborted(code) => (MPIX_EVENT_PROC_ABORTED, code, 0),
        EventKind::Revoked => (MPIX_EVENT_REVOKED, 0, 0),
        EventKind::Reset => (MPIX_EVENT_RESET, 0, 0),
        EventKind::Network(Condition::Partition(_)) => (MPIX_EVENT_PARTITION, 0, 0),
        EventKind::Network(Condition::Link(_)) => (MPIX_EVENT_LINK_FAILED, 0, 0),
        EventKind::Network(Condition::Degraded { .. }) => (MPIX_EVENT_DEGRADED, 0, 0),
        EventKind::Repaired(Condition::Partition(_)) => (MPIX_EVENT_PARTITION_REPAIRED, 0, 0),
        EventKind::Repaired(Condition::Link(_)) => (MPIX_EVENT_LINK_REPAIRED, 0, 0),
        EventKind::Repaired(Condition::Degraded { .. }) => (MPIX_EVENT_DEGRADATION_REPAIRED, 0, 0),
        EventKind::Excluded => (MPIX_EVENT_EXCLUDED, 0, 0),
        EventKind::Overflow(lost) => (MPIX_EVENT_OVERFLOW, 0, lost),
    };
    let (symptom, is_global) = match event.kind {
        EventKind::Network(Condition::Degraded { symptom, is_global, .. }) => match symptom {
            Symptom::Rate => (MPIX_SYMPTOM_RATE, is_global),
            Symptom::RoundTrip => (MPIX_SYMPTOM_ROUND_TRIP, is_global),
            Symptom::Retransmissions => (MPIX_SYMPTOM_RETRANSMISSIONS, is_global),
        },
        _ => (0, false),
    };
    MPIX_Event {
        kind,
        rank: event.peer.map_or(MPI_UNDEFINED, |peer| peer as c_int),
        code,
        lost: lost.try_into().unwrap_or(c_int::MAX),
        comm: event.comm.map_or(MPI_COMM_NULL, comm::named),
        time: wtime() - event.time.elapsed().unwrap_or_default().as_secs_f64(),
        rail: terminated(event.rail.unwrap_or_default()),
        reason: terminated(event.reason()),
        advice: terminated(event.advice()),
        other_rank: event.other_peer.map_or(MPI_UNDEFINED, |peer| peer as c_int),
        symptom,
        is_global: is_global.into(),
        reserved: [0; 13],
    }
}

pub unsafe fn event_poll(flag: *mut c_int, event: *mut MPIX_Event) -> Result {
    // SAFETY: the program's pointers.
    unsafe { event_wait(0.0, flag, event) }
}

pub unsafe fn event_wait(timeout: c_double, flag: *mut c_int, event: *mut MPIX_Event) -> Result {
    let runtime = level::interactive()?;
    ensure!(!timeout.is_nan(), MPI_ERR_ARG, "timeout is not a number");
    // SAFETY: the program's pointers.
    let (flag, event) = unsafe { (Out::new(flag, "flag")?, Out::new(event, "event")?) };
    // What no duration can hold is negative or endless.
    let found = runtime.next_event(Duration::try_from_secs_f64(timeout).ok());
    found.inspect(|&found| event.set(translate(found)));
    flag.set(found.is_some().into());
    Ok(())
}

pub unsafe fn event_get_fd(fd: *mut c_int) -> Result {
    // SAFETY: the program's pointer.
    unsafe { give(fd, "fd", events()?.as_fd().as_raw_fd()) }
}

thread_local! {
    static IS_IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

/// Whether another call of this thread's is waiting underneath the current one.
pub(super) fn is_in_callback() -> bool {
    IS_IN_CALLBACK.get()
}

pub unsafe fn event_set_callback(
    event_fn: MPIX_Event_function,
    extra_state: *mut c_void,
) -> Result {
    let extra_state = extra_state.expose_provenance();
    events()?.set_callback(event_fn.map(|function| {
        Arc::new(move |event| {
            let extra_state = std::ptr::with_exposed_provenance_mut(extra_state);
            IS_IN_CALLBACK.set(true);
            // SAFETY: the program gave the function with this state.
            unsafe { function(&translate(event), extra_state) };
            IS_IN_CALLBACK.set(false);
        }) as _
    }));
    Ok(())
}

pub unsafe fn comm_set_piggyback(comm: MPI_Comm, buf: *const c_void, size: c_int) -> Result {
    let id = comm::get(comm)?.shape()?.id;
    level::interactive()?;
    // SAFETY: the program's buffer.
    let bytes = unsafe { args::slice(buf.cast(), args::length(size, "size")?, "buf") }?;
    let piggyback = Piggyback::new(bytes).ok_or_else(|| {
        Error::new(MPI_ERR_ARG, format_args!("size is {size}, more than MPIX_MAX_PIGGYBACK"))
    })?;
    let mut turn = process::enter()?;
    ensure!(
        turn.policy(id).piggyback,
        MPI_ERR_COMM,
        "the communicator does not have the info key mpix_piggyback set to true"
    );
    turn.set_piggyback(id, piggyback);
    Ok(())
}

pub unsafe fn status_get_piggyback(
    status: *const MPI_Status,
    buf: *mut c_void,
    size: *mut c_int,
) -> Result {
    present(status)?;
    // SAFETY: the program's pointers.
    unsafe {
        let (size, piggyback) = (Out::new(size, "size")?, status::piggyback(status));
        let bytes = piggyback.as_bytes();
        args::slice_mut(buf.cast(), bytes.len(), "buf")?.copy_from_slice(bytes);
        size.set(bytes.len() as c_int);
    }
    Ok(())
}
