//! What the job, and each communicator or window, can do about faults.

use staunch_runtime::Capability;

use crate::abi::*;
use crate::args::give;
use crate::error::Result;
use crate::{comm, level, process, window};

pub unsafe fn query_ft(provided: *mut c_int) -> Result {
    // SAFETY: the program's pointer.
    unsafe { give(provided, "provided", level::number(process::running()?.runtime.level())) }
}

fn flags(holds: impl Fn(Capability) -> bool) -> uint64_t {
    let all = [
        (Capability::Survive, MPIX_CAN_SURVIVE),
        (Capability::Shrink, MPIX_CAN_SHRINK),
        (Capability::Recover, MPIX_CAN_RECOVER),
        (Capability::Replace, MPIX_CAN_REPLACE),
        (Capability::FailAtomic, MPIX_CAN_FAIL_ATOMIC),
        (Capability::Events, MPIX_CAN_EVENTS),
        (Capability::Piggyback, MPIX_CAN_PIGGYBACK),
        (Capability::Cont, MPIX_CAN_CONT),
        (Capability::Reset, MPIX_CAN_RESET),
        (Capability::Uniform, MPIX_CAN_UNIFORM),
        (Capability::ScopedAbort, MPIX_CAN_SCOPED_ABORT),
        (Capability::Failover, MPIX_CAN_FAILOVER),
    ];
    all.into_iter().filter(|it| holds(it.0)).map(|it| it.1 as uint64_t).sum()
}

pub unsafe fn get_capabilities(capabilities: *mut uint64_t) -> Result {
    let runtime = process::running()?.runtime;
    // SAFETY: the program's pointer.
    unsafe { give(capabilities, "capabilities", flags(|it| runtime.can(it))) }
}

pub unsafe fn comm_get_capabilities(comm: MPI_Comm, capabilities: *mut uint64_t) -> Result {
    let id = comm::get(comm)?.shape()?.id;
    let (runtime, turn) = (process::running()?.runtime, process::enter()?);
    // SAFETY: the program's pointer.
    unsafe { give(capabilities, "capabilities", flags(|it| runtime.can_on(&turn, id, it))) }
}

pub unsafe fn win_get_capabilities(win: MPI_Win, capabilities: *mut uint64_t) -> Result {
    window::get(win)?;
    let runtime = process::running()?.runtime;
    // SAFETY: the program's pointer.
    unsafe { give(capabilities, "capabilities", flags(|it| runtime.can_on_window(it))) }
}

pub unsafe fn error_get_survival(errorcode: c_int, survival: *mut c_int) -> Result {
    let found = level::survival(process::running()?.runtime, errorcode)?;
    // SAFETY: the program's pointer.
    unsafe { give(survival, "survival", found) }
}
