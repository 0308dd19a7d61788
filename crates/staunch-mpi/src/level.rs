//! The levels of fault tolerance, and what survives each error class, by their numbers in C.

use staunch_runtime::{ErrorClass, Level, Runtime, Survival};

use crate::abi::*;
use crate::codes;
use crate::error::{Error, Result, ensure};
use crate::process;

pub fn number(level: Level) -> c_int {
    match level {
        Level::Fatal => MPIX_FT_FATAL,
        Level::Return => MPIX_FT_RETURN,
        Level::FailAtomic => MPIX_FT_FAIL_ATOMIC,
        Level::Interactive => MPIX_FT_INTERACTIVE,
    }
}

pub fn numbered(required: c_int) -> Result<Level> {
    let all = [Level::Fatal, Level::Return, Level::FailAtomic, Level::Interactive];
    all.into_iter().find(|&level| number(level) == required).ok_or_else(|| {
        Error::new(MPI_ERR_ARG, format_args!("required is {required}, not an MPIX_FT_ level"))
    })
}

#[inline(always)]
pub fn is_at_least(level: Level) -> bool {
    process::PROCESS.get().is_some_and(|process| process.runtime.level() >= level)
}

/// Whether a failed call must leave the program's buffers alone, unless its communicator opts out.
#[inline(always)]
pub fn is_fail_atomic() -> bool {
    is_at_least(Level::FailAtomic)
}

/// The runtime, for a call that works only at the highest level.
pub fn interactive() -> Result<&'static Runtime> {
    let runtime = process::running()?.runtime;
    ensure!(
        runtime.level() >= Level::Interactive,
        MPI_ERR_UNSUPPORTED_OPERATION,
        "this call needs MPIX_FT_INTERACTIVE, from MPIX_Init_ft or STAUNCH_FT=interactive"
    );
    Ok(runtime)
}

/// The least that still works after an error of this code's class.
pub fn survival(runtime: &Runtime, code: c_int) -> Result<c_int> {
    let survival = match codes::class(code)? {
        MPIX_ERR_PROC_FAILED => runtime.survival(ErrorClass::ProcFailed),
        MPI_ERR_PROC_ABORTED => runtime.survival(ErrorClass::ProcAborted),
        MPIX_ERR_PROC_FAILED_PENDING => runtime.survival(ErrorClass::ProcFailedPending),
        MPIX_ERR_LOCK_ORPHANED => runtime.survival(ErrorClass::ProcFailed),
        MPIX_ERR_REVOKED => runtime.survival(ErrorClass::Revoked),
        MPIX_ERR_RESET => runtime.survival(ErrorClass::Reset),
        MPIX_ERR_EXHAUSTED => runtime.survival(ErrorClass::Exhausted),
        MPIX_ERR_OUT_OF_SPARES => runtime.survival(ErrorClass::OutOfSpares),
        MPIX_ERR_EXCLUDED => runtime.survival(ErrorClass::Excluded),
        MPIX_ERR_NETWORK => runtime.survival(ErrorClass::Network),
        MPIX_ERR_NETWORK_PENDING => runtime.survival(ErrorClass::NetworkPending),
        // From a collective, these abort the later ones.
        MPI_ERR_TRUNCATE | MPI_ERR_OTHER => Some(Survival::AllButCommunicator),
        MPI_ERR_INTERN => Some(Survival::Nothing),
        class if codes::is_never_raised(class) => None,
        _ => Some(Survival::Everything),
    };
    Ok(match survival {
        None => MPIX_CANNOT_OCCUR,
        Some(Survival::Everything) => MPIX_SURVIVES_ALL,
        Some(Survival::AllButPeer) => MPIX_SURVIVES_ALL_BUT_PEER,
        Some(Survival::AllButCommunicator) => MPIX_SURVIVES_ALL_BUT_COMM,
        Some(Survival::Nothing) => MPIX_SURVIVES_NOTHING,
    })
}
