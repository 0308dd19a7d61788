//! The nonblocking duplicate.

use staunch_core::{Outcome, RequestId, Value};
use staunch_runtime::{Engine, Recipient};

use super::constructors::{discard, inherit, shape_of, start_duplicate};
use crate::abi::*;
use crate::args::Out;
use crate::comm::{self, CommRef};
use crate::error::Result;
use crate::policy::{self, Changes};
use crate::request::{self, Started};
use crate::{process, transfer};

pub unsafe fn comm_idup(
    comm: MPI_Comm,
    newcomm: *mut MPI_Comm,
    request: *mut MPI_Request,
) -> Result {
    // SAFETY: the program's pointers.
    unsafe { idup(comm, None, newcomm, request) }
}

pub unsafe fn comm_idup_with_info(
    comm: MPI_Comm,
    info: MPI_Info,
    newcomm: *mut MPI_Comm,
    request: *mut MPI_Request,
) -> Result {
    // SAFETY: the program's pointers.
    unsafe { idup(comm, Changes::read(info)?, newcomm, request) }
}

/// Frees the communicator of a creation that this process finishes only for the others' sake.
struct Unwanted;

impl Recipient for Unwanted {
    fn receive(&mut self, engine: &mut Engine, request: RequestId) {
        if let Some(Outcome { value: Value::Communicator(id), .. }) = engine.take(request) {
            engine.free(id);
        }
    }
}

/// The handle exists at once. If the request fails, it is good only for `MPI_Comm_free`.
unsafe fn idup(
    comm: MPI_Comm,
    changes: Option<Changes>,
    newcomm: *mut MPI_Comm,
    request: *mut MPI_Request,
) -> Result {
    let parent = &comm::get(comm)?.clone();
    let id = parent.shape()?.id;
    // SAFETY: the program's pointers.
    let (newcomm, request) =
        unsafe { (Out::new(newcomm, "newcomm")?, Out::new(request, "request")?) };
    let child = comm::add_child(parent, None)?;
    let check = if changes.is_some() { policy::check_alike } else { transfer::check };
    let start = || {
        let inherited = inherit(parent, &child);
        let mut turn = process::enter()?;
        let request = start_duplicate(&mut turn, id, changes);
        turn.started(request)?;
        inherited.inspect_err(|_| turn.hand_over(request, Box::new(Unwanted)))?;
        drop(turn);
        let child = child.clone();
        let epilogue = Box::new(move |outcome| complete(&child, outcome, check));
        request::nonblocking(parent, Started { request, epilogue: Some(epilogue) })
    };
    request.set(start().inspect_err(|_| discard(&child))?);
    newcomm.set(child.handle);
    Ok(())
}

pub(super) fn complete(child: &CommRef, outcome: Outcome, check: fn(Outcome) -> Result) -> Result {
    let runtime = process::running()?.runtime;
    if let Some(shape) = shape_of(&runtime.lock(), outcome) {
        child.shape.get_or_init(|| shape);
    }
    child.announce(runtime);
    check(outcome)
}
