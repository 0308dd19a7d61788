//! The exported functions, and the boundary that no panic crosses.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::abi::*;
use crate::comm::Holder;
use crate::errhandler::{self, Verdict};
use crate::error::{Error, Result};

#[allow(warnings, clippy::all, clippy::undocumented_unsafe_blocks, reason = "generated")]
mod generated {
    use super::{call, call_without_handler};
    use crate::abi::*;

    include!(concat!(env!("OUT_DIR"), "/exports.rs"));
}

#[inline(always)]
fn guard(work: impl FnOnce() -> Result) -> Result {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(Error::from_panic(panic)))
}

/// Runs a call whose errors go to the handler of `comm`, unless they name their own.
#[inline(always)]
fn call(name: &'static str, comm: impl Holder, work: impl FnOnce() -> Result) -> c_int {
    match guard(work) {
        Ok(()) => MPI_SUCCESS,
        Err(error) => raise(name, comm, error),
    }
}

/// The program's handler may call MPI, and may `longjmp` out. So by the time that it runs, no lock
/// is held, and neither this frame nor its callers have anything to drop.
#[cold]
fn raise(name: &'static str, comm: impl Holder, error: Error) -> c_int {
    let Verdict { handler, mut comm, mut code, returned } = errhandler::judge(name, comm, error);
    if let Some(handler) = handler {
        // SAFETY: the program gave this function as the error handler of that kind of object.
        unsafe { handler(&mut comm, &mut code) };
    }
    returned
}

/// For the tools interface, which has its own class for a bad argument.
fn call_without_handler(name: &'static str, work: impl FnOnce() -> Result) -> c_int {
    let Err(mut error) = guard(work) else { return MPI_SUCCESS };
    if error.code() == MPI_ERR_ARG {
        error.0.code = MPI_T_ERR_INVALID;
    }
    error.record(name)
}
