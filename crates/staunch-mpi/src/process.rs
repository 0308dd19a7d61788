//! Whether MPI has started in this process.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::ThreadId;

use staunch_runtime::{Finalized, Runtime, Turn};

use crate::abi::*;
use crate::comm::CommRef;
use crate::error::{Error, Result};

pub struct Process {
    pub runtime: &'static Runtime,
    pub thread_level: c_int,
    pub main_thread: ThreadId,
    /// The working directory at the start.
    pub directory: Option<PathBuf>,
    pub world: CommRef,
    pub alone: CommRef,
}

pub static PROCESS: OnceLock<Process> = OnceLock::new();
pub static FINALIZED: AtomicBool = AtomicBool::new(false);

/// The process, between `MPI_Init` and the end of `MPI_Finalize`.
#[inline(always)]
pub fn running() -> Result<&'static Process> {
    match PROCESS.get() {
        Some(_) if FINALIZED.load(Ordering::Relaxed) => Err(Finalized.into()),
        Some(process) => Ok(process),
        None => Err(Error::new(MPI_ERR_OTHER, "MPI_Init has not been called")),
    }
}

/// A turn at the engine. While it lasts, call no function of the program's, and drop nothing that
/// could be the last reference to a communicator.
#[inline(always)]
pub fn enter() -> Result<Turn> {
    Ok(running()?.runtime.enter()?)
}
