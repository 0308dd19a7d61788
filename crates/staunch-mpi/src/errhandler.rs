//! What happens to an error.

use std::sync::PoisonError;

use crate::abi::*;
use crate::comm;
use crate::error::Error;
use crate::process::PROCESS;

#[derive(Clone)]
pub enum Errhandler {
    Fatal,
    Return,
}

/// What is left to do about an error. It has nothing to drop.
#[derive(Clone, Copy)]
pub struct Verdict {
    pub handler: MPI_Comm_errhandler_function,
    pub comm: MPI_Comm,
    pub code: c_int,
    pub returned: c_int,
}

/// Finds the handler of an error, and ends the job if that is what it does.
pub fn judge(call: &str, comm: MPI_Comm, error: Error) -> Verdict {
    let code = error.record(call);
    let comm = error.0.comm.as_ref().or(comm::get(comm).or(comm::get(MPI_COMM_SELF)).ok());
    let handler = comm.map_or(Errhandler::Fatal, |comm| {
        comm.errhandler.lock().unwrap_or_else(PoisonError::into_inner).clone()
    });
    if let Errhandler::Fatal = handler {
        eprintln!("staunch: {call}: {}", error.0.message);
        PROCESS.get().map_or_else(|| std::process::exit(code), |it| it.runtime.abort(code));
    }
    let comm = comm.map_or(MPI_COMM_NULL, |comm| comm.handle);
    Verdict { handler: None, comm, code, returned: error.0.returned }
}
