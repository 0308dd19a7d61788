//! Start-up, the end, and the clock.

use std::sync::atomic::Ordering;

use rustix::time::{ClockId, Timespec, clock_getres, clock_gettime};
use staunch_core::CommId;
use staunch_runtime::{Options, Runtime};

use crate::abi::*;
use crate::args::{Out, give};
use crate::comm::{Comm, Shape};
use crate::error::{Error, Result, ensure};
use crate::process::{self, FINALIZED, PROCESS, Process};
use crate::{errhandler, settings};

pub fn init(_: *mut c_int, _: *mut *mut *mut c_char) -> Result {
    start(MPI_THREAD_SINGLE)
}

pub unsafe fn init_thread(
    _: *mut c_int,
    _: *mut *mut *mut c_char,
    required: c_int,
    provided: *mut c_int,
) -> Result {
    // SAFETY: the program's pointer.
    let provided = unsafe { Out::new(provided, "provided") }?;
    let is_level = settings::THREAD_LEVELS.iter().any(|&(_, level)| level == required);
    ensure!(is_level, MPI_ERR_ARG, "required is {required}, which is not a thread level");
    start(required)?;
    provided.set(required);
    Ok(())
}

fn start(thread_level: c_int) -> Result {
    ensure!(PROCESS.get().is_none(), MPI_ERR_OTHER, "MPI can be initialized only once");
    let (level, (_, errhandler)) = (settings::level()?, settings::initial_errhandler()?);
    let runtime = Runtime::start(Options { level, serial: thread_level != MPI_THREAD_MULTIPLE })
        .map_err(|cause| Error::new(MPI_ERR_OTHER, cause))?;
    let predefined = |handle, id, name: &str| {
        let comm = Comm::new(handle, Some(Shape::of(&runtime.lock(), id)), errhandler.clone());
        *comm.name.lock() = name.into();
        comm
    };
    PROCESS.get_or_init(|| Process {
        runtime,
        thread_level,
        main_thread: std::thread::current().id(),
        directory: std::env::current_dir().ok(),
        world: predefined(MPI_COMM_WORLD, CommId::WORLD, "MPI_COMM_WORLD"),
        alone: predefined(MPI_COMM_SELF, CommId::SELF, "MPI_COMM_SELF"),
    });
    Ok(())
}

pub fn finalize() -> Result {
    let process = process::running()?;
    // Libraries clean up in these callbacks, with all of MPI still at hand.
    for comm in [&process.alone, &process.world] {
        comm.attributes.clear(comm.handle)?;
    }
    // Buffered sends go on until every receiver has entered this too, so they need no flush.
    process.runtime.finalize()?;
    FINALIZED.store(true, Ordering::Relaxed);
    Ok(())
}

/// It ends the whole job, whichever communicator it is given.
pub fn abort(_: MPI_Comm, code: c_int) -> Result {
    errhandler::end_job(code, None::<&str>)
}

pub unsafe fn initialized(flag: *mut c_int) -> Result {
    // SAFETY: the program's pointer.
    unsafe { give(flag, "flag", PROCESS.get().is_some().into()) }
}

pub unsafe fn finalized(flag: *mut c_int) -> Result {
    // SAFETY: the program's pointer.
    unsafe { give(flag, "flag", FINALIZED.load(Ordering::Relaxed).into()) }
}

pub unsafe fn query_thread(provided: *mut c_int) -> Result {
    // SAFETY: the program's pointer.
    unsafe { give(provided, "provided", process::running()?.thread_level) }
}

pub unsafe fn is_thread_main(flag: *mut c_int) -> Result {
    let is_main = process::running()?.main_thread == std::thread::current().id();
    // SAFETY: the program's pointer.
    unsafe { give(flag, "flag", is_main.into()) }
}

/// Only a profiler's own version does anything.
pub fn pcontrol(_level: c_int) -> Result {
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
