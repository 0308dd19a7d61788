//! Start-up, the end, and the clock.

use std::sync::atomic::Ordering;

use rustix::time::{ClockId, Timespec, clock_getres, clock_gettime};
use staunch_core::CommId;
use staunch_runtime::{Level, Options, Runtime};

use crate::abi::*;
use crate::args::Out;
use crate::comm::{self, Comm, Shape};
use crate::errhandler::Errhandler;
use crate::error::{Error, Result};
use crate::process::{self, FINALIZED, PROCESS, Process};

pub fn init(_: *mut c_int, _: *mut *mut *mut c_char) -> Result {
    start(MPI_THREAD_SINGLE)
}

fn start(thread_level: c_int) -> Result {
    let is_tolerant = std::env::var("STAUNCH_FT").is_ok_and(|value| value == "on");
    let level = if is_tolerant { Level::Return } else { Level::Fatal };
    let runtime = Runtime::start(Options { level, serial: thread_level != MPI_THREAD_MULTIPLE })
        .map_err(|cause| Error::new(MPI_ERR_OTHER, cause))?;
    let predefined =
        |handle, id| Comm::new(handle, Some(Shape::of(&runtime.lock(), id)), Errhandler::Fatal);
    PROCESS.get_or_init(|| Process {
        runtime,
        thread_level,
        main_thread: std::thread::current().id(),
        world: predefined(MPI_COMM_WORLD, CommId::WORLD),
        alone: predefined(MPI_COMM_SELF, CommId::SELF),
    });
    Ok(())
}

pub fn finalize() -> Result {
    process::running()?.runtime.finalize()?;
    FINALIZED.store(true, Ordering::Relaxed);
    Ok(())
}

pub unsafe fn comm_rank(comm: MPI_Comm, rank: *mut c_int) -> Result {
    let shape = comm::get(comm)?.shape()?;
    // SAFETY: the program's pointer.
    unsafe { Out::new(rank, "rank") }?.set(shape.rank as c_int);
    Ok(())
}

pub unsafe fn comm_size(comm: MPI_Comm, size: *mut c_int) -> Result {
    let shape = comm::get(comm)?.shape()?;
    // SAFETY: the program's pointer.
    unsafe { Out::new(size, "size") }?.set(shape.local.size() as c_int);
    Ok(())
}

pub fn wtime() -> c_double {
    seconds(clock_gettime(ClockId::Monotonic))
}

pub fn wtick() -> c_double {
    seconds(clock_getres(ClockId::Monotonic))
}

fn seconds(time: Timespec) -> c_double {
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}
