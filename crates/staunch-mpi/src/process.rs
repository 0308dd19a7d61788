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
    /// As MPI started, and as the `MPI_Init` that may follow `MPIX_Init_ft` has it.
    pub first_threads: Threads,
    pub threads: OnceLock<Threads>,
    /// The working directory at the start.
    pub directory: Option<PathBuf>,
    /// The value of each setting at the start.
    pub settings: Vec<String>,
    pub world: CommRef,
    pub alone: CommRef,
}

#[derive(Clone, Copy)]
pub struct Threads {
    pub level: c_int,
    pub main: ThreadId,
}

impl Process {
    pub fn threads(&self) -> Threads {
        self.threads.get().copied().unwrap_or(self.first_threads)
    }

    /// For the ways out, whose waits must not run a callback that could no longer call MPI.
    pub fn stop_callbacks(&self) {
        self.runtime.events().inspect(|events| events.set_callback(None));
    }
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
