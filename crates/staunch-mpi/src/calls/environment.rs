//! Start-up, the end, and the clock.

use std::sync::OnceLock;
use std::sync::atomic::Ordering;

use rustix::time::{ClockId, Timespec, clock_getres, clock_gettime};
use staunch_core::{CommId, Fault};
use staunch_runtime::{Level, Options, Runtime};

use crate::abi::*;
use crate::args::{Out, give};
use crate::comm::{self, Comm, Shape};
use crate::error::{Error, Result, ensure};
use crate::process::{self, FINALIZED, PROCESS, Process, Threads};
use crate::{errhandler, level, settings};

pub fn init(_: *mut c_int, _: *mut *mut *mut c_char) -> Result {
    start_threads(MPI_THREAD_SINGLE)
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
    start_threads(required)?;
    provided.set(required);
    Ok(())
}

/// It starts MPI for any use of threads, so an `MPI_Init` may follow and need not. Once MPI has
/// started, it only says what the level is.
pub unsafe fn init_ft(required: c_int, provided: *mut c_int) -> Result {
    // SAFETY: the program's pointer.
    let (required, provided) =
        (level::numbered(required)?, unsafe { Out::new(provided, "provided") }?);
    if PROCESS.get().is_none() {
        start(required, MPI_THREAD_MULTIPLE)?;
    }
    provided.set(level::number(process::running()?.runtime.level()));
    Ok(())
}

fn start_threads(level: c_int) -> Result {
    if PROCESS.get().is_none() {
        // Start-up refuses a bad value, and sees to it that only one rank says so.
        start(staunch_runtime::settings::level().unwrap_or(Level::Fatal), level)?;
    }
    let threads = Threads { level, main: std::thread::current().id() };
    let is_first = process::running().is_ok_and(|process| process.threads.set(threads).is_ok());
    ensure!(is_first, MPI_ERR_OTHER, "MPI can be initialized only once");
    Ok(())
}

fn start(level: Level, thread_level: c_int) -> Result {
    let errhandler = settings::initial_errhandler();
    let runtime = Runtime::start(Options { level, serial: thread_level != MPI_THREAD_MULTIPLE })
        .map_err(|cause| Error::new(MPI_ERR_OTHER, cause))?;
    let predefined = |handle, id, name: &str| {
        let comm = Comm::new(handle, Some(Shape::of(&runtime.lock(), id)), errhandler.clone());
        *comm.name.lock() = name.into();
        comm.announce(runtime);
        comm
    };
    let process = PROCESS.get_or_init(|| Process {
        runtime,
        first_threads: Threads { level: thread_level, main: std::thread::current().id() },
        threads: OnceLock::new(),
        directory: std::env::current_dir().ok(),
        settings: staunch_runtime::settings::ALL.iter().map(|it| it.current()).collect(),
        world: predefined(MPI_COMM_WORLD, CommId::WORLD, "MPI_COMM_WORLD"),
        alone: predefined(MPI_COMM_SELF, CommId::SELF, "MPI_COMM_SELF"),
    });
    super::spawn::adopt_parent(process)
}

pub fn finalize() -> Result {
    let process = process::running()?;
    // Libraries clean up in these callbacks, with all of MPI still at hand.
    for comm in [&process.alone, &process.world] {
        comm.attributes.clear(comm.handle)?;
    }
    process.stop_callbacks();
    // Buffered sends go on until every receiver has entered this too, so they need no flush.
    let ended = process.runtime.finalize();
    if ended != Err(Fault::Finalized) {
        FINALIZED.store(true, Ordering::Relaxed);
    }
    ended.map_err(|fault| Error::from(fault).on(&process.world))
}

/// It must not return, so a bad communicator stands for the world.
pub fn abort(comm: MPI_Comm, code: c_int) -> Result {
    errhandler::end(comm::get(comm).ok(), code, None::<&str>)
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
    unsafe { give(provided, "provided", process::running()?.threads().level) }
}

pub unsafe fn is_thread_main(flag: *mut c_int) -> Result {
    let is_main = process::running()?.threads().main == std::thread::current().id();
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
