//! How this process was started: the environment's settings, and what `MPI_INFO_ENV` holds.

use std::env;
use std::os::unix::ffi::OsStringExt;

use staunch_runtime::settings;

use crate::abi::*;
use crate::errhandler::Errhandler;
use crate::info::Info;
use crate::process::PROCESS;

/// The kinds of memory that buffers may be in.
pub const MEMORY_KINDS: (&str, &str) = ("mpi_memory_alloc_kinds", "mpi,system");

/// The hardware resource that a host's processes have in common.
pub const SHARED_MEMORY: &str = "mpi_shared_memory";

/// Each with its name in `MPI_INFO_ENV`, from the lowest up.
pub const THREAD_LEVELS: [(&str, c_int); 4] = [
    ("MPI_THREAD_SINGLE", MPI_THREAD_SINGLE),
    ("MPI_THREAD_FUNNELED", MPI_THREAD_FUNNELED),
    ("MPI_THREAD_SERIALIZED", MPI_THREAD_SERIALIZED),
    ("MPI_THREAD_MULTIPLE", MPI_THREAD_MULTIPLE),
];

/// The handler that the predefined communicators start with. Start-up refuses a name that is none's.
pub fn initial_errhandler() -> Errhandler {
    match settings::initial_errhandler() {
        Ok("mpi_errors_abort") => Errhandler::Abort,
        Ok("mpi_errors_return") => Errhandler::Return,
        _ => Errhandler::Fatal,
    }
}

pub fn host_name() -> Vec<u8> {
    rustix::system::uname().nodename().to_bytes().into()
}

/// The standard's keys for a process with this command line, or else with its own.
pub fn description(command_line: Option<Vec<Vec<u8>>>) -> Info {
    let words = command_line.unwrap_or_else(|| env::args_os().map(|it| it.into_vec()).collect());
    let process = PROCESS.get();
    let size = process.and_then(|it| Some(it.world.shape.get()?.local.size().to_string()));
    let size = size.or(env::var("PMI_SIZE").ok());
    let thread_level =
        process.and_then(|process| THREAD_LEVELS.iter().find(|it| it.1 == process.threads().level));
    let directory = process.map_or_else(|| env::current_dir().ok(), |it| it.directory.clone());
    let entries = [
        ("command", words.first().cloned()),
        ("argv", (words.len() > 1).then(|| words[1..].join(&b' '))),
        ("maxprocs", Some(size.map_or_else(|| "1".into(), Vec::from))),
        ("host", Some(host_name())),
        ("arch", Some(env::consts::ARCH.into())),
        ("wdir", directory.map(|path| path.into_os_string().into_vec())),
        ("thread_level", thread_level.map(|it| it.0.into())),
        ("mpi_initial_errhandler", settings::initial_errhandler().ok().map(Vec::from)),
        (MEMORY_KINDS.0, Some(MEMORY_KINDS.1.into())),
    ];
    // A cut value would be a wrong one.
    let fits = |value: &Vec<u8>| value.len() < MPI_MAX_INFO_VAL as usize;
    entries.into_iter().filter_map(|(key, value)| Some((key, value.filter(fits)?))).collect()
}
