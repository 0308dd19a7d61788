//! New processes, and parting from them.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use staunch_core::SpawnFailure;
use staunch_runtime::growth::Command;
use staunch_runtime::settings::{FT, INITIAL_ERRHANDLER};

use super::communicators::comm_free;
use crate::abi::*;
use crate::args::{self, Out, give};
use crate::comm::{self, Shape};
use crate::error::{Error, Result, ensure};
use crate::locked::Locked;
use crate::process::{self, Process};
use crate::{info, settings, transfer};

static PARENT: Locked<MPI_Comm> = Locked::new(MPI_COMM_NULL);

/// Gives a spawned process's intercommunicator with its parents a handle.
pub(super) fn adopt_parent(process: &Process) -> Result {
    let Some(id) = process.runtime.parents() else { return Ok(()) };
    let shape = Shape::of(&process.runtime.lock(), id);
    let parent = comm::add_child(&process.world, Some(shape))?;
    *parent.name.lock() = "MPI_COMM_PARENT".into();
    *PARENT.lock() = parent.handle;
    Ok(())
}

pub(super) fn forget_if_parent(handle: MPI_Comm) {
    let mut parent = PARENT.lock();
    if *parent == handle {
        *parent = MPI_COMM_NULL;
    }
}

pub unsafe fn comm_get_parent(parent: *mut MPI_Comm) -> Result {
    process::running()?;
    // SAFETY: the program's pointer.
    unsafe { give(parent, "parent", *PARENT.lock()) }
}

/// While the program still holds a request on it, it is only freed.
pub unsafe fn comm_disconnect(comm: *mut MPI_Comm) -> Result {
    // SAFETY: the program's pointer.
    let state = comm::get(unsafe { Out::new(comm, "comm") }?.get())?.clone();
    // SAFETY: the same.
    unsafe { comm_free(comm) }?;
    let Some(shape) = Arc::into_inner(state).and_then(|mut state| state.shape.take()) else {
        return Ok(());
    };
    let mut turn = process::enter()?;
    let request = turn.start_disconnect(shape.id);
    transfer::check(turn.complete(request))
}

pub unsafe fn comm_spawn(
    command: *const c_char,
    argv: *mut *mut c_char,
    maxprocs: c_int,
    info: MPI_Info,
    root: c_int,
    comm: MPI_Comm,
    intercomm: *mut MPI_Comm,
    array_of_errcodes: *mut c_int,
) -> Result {
    // SAFETY: the program's pointers.
    unsafe {
        let read = || Ok(vec![read_command(0, command, argv, maxprocs, info)?]);
        spawn(read, root, comm, intercomm, array_of_errcodes)
    }
}

pub unsafe fn comm_spawn_multiple(
    count: c_int,
    array_of_commands: *mut *mut c_char,
    array_of_argv: *mut *mut *mut c_char,
    array_of_maxprocs: *const c_int,
    array_of_info: *const MPI_Info,
    root: c_int,
    comm: MPI_Comm,
    intercomm: *mut MPI_Comm,
    array_of_errcodes: *mut c_int,
) -> Result {
    // SAFETY: the program's pointers.
    unsafe {
        let read = || {
            let count = args::length(count, "count")?;
            let commands = args::slice(array_of_commands, count, "array_of_commands")?;
            let maxprocs = args::slice(array_of_maxprocs, count, "array_of_maxprocs")?;
            let infos = args::slice(array_of_info, count, "array_of_info")?;
            let argvs = args::slice(array_of_argv, count, "array_of_argv").unwrap_or_default();
            let read = |at: usize| {
                let argv = argvs.get(at).copied().unwrap_or_default();
                read_command(at as u32, commands[at], argv, maxprocs[at], infos[at])
            };
            (0..count).map(read).collect()
        };
        spawn(read, root, comm, intercomm, array_of_errcodes)
    }
}

/// Only the root can check what `read` reads. If that is bad it still tells the others.
unsafe fn spawn(
    read: impl FnOnce() -> Result<Vec<Command>>,
    root: c_int,
    comm: MPI_Comm,
    intercomm: *mut MPI_Comm,
    errcodes: *mut c_int,
) -> Result {
    let parent = comm::get(comm)?;
    let shape = parent.intra()?;
    let size = shape.local.size();
    ensure!((root as u32) < size, MPI_ERR_ROOT, "root is {root}, and there are {size} ranks");
    // SAFETY: the program's pointer.
    let intercomm = unsafe { Out::new(intercomm, "intercomm") }?;
    let (commands, own_error) = match (shape.rank == root as u32).then(read) {
        Some(Err(error)) => (Err(error.0.message.clone()), Some(error)),
        read => (Ok(read.and_then(Result::ok).unwrap_or_default()), None),
    };

    let mut turn = process::enter()?;
    let (made, count) = turn.spawn_children(shape.id, root as u32, commands);
    let made = made.map(|id| Shape::of(&turn, id));
    drop(turn);
    // SAFETY: the program's pointer, which is MPI_ERRCODES_IGNORE or has room for each process.
    let errcodes = unsafe { args::slice_mut(errcodes, count as usize, "") }.unwrap_or_default();
    errcodes.fill(if made.is_ok() { MPI_SUCCESS } else { MPI_ERR_SPAWN });
    intercomm.set(MPI_COMM_NULL);
    let made = made.map_err(|failure| match failure {
        SpawnFailure::Fault(fault) => fault.into(),
        SpawnFailure::Refused(why) => own_error.unwrap_or_else(|| Error::new(MPI_ERR_SPAWN, why)),
    })?;
    intercomm.set(comm::add_child(parent, Some(made))?.handle);
    Ok(())
}

unsafe fn read_command(
    index: u32,
    command: *const c_char,
    argv: *mut *mut c_char,
    maxprocs: c_int,
    info: MPI_Info,
) -> Result<Command> {
    let text = |bytes: &[u8]| OsStr::from_bytes(bytes).to_owned();
    let mut arguments = Vec::new();
    // SAFETY: the program's pointers. The list is MPI_ARGV_NULL, or ends with a null pointer.
    let name = unsafe {
        while !argv.is_null()
            && let Ok(word) = args::string(*argv.add(arguments.len()), "")
        {
            arguments.push(text(word));
        }
        text(args::string(command, "command")?)
    };
    let count = args::length(maxprocs, "maxprocs")? as u32;
    let hint = |key| Ok::<_, Error>(info::hint(info, key)?.map(OsString::from_vec));

    if let Some(host) = hint("host")? {
        let is_here =
            [&settings::host_name()[..], b"localhost", b"127.0.0.1"].contains(&host.as_bytes());
        ensure!(
            is_here,
            MPI_ERR_SPAWN,
            "host is {}, but the launcher starts processes only on this machine",
            host.display()
        );
    }
    let app_number = match hint("appnum")? {
        Some(number) => number.to_str().and_then(|it| it.parse::<c_int>().ok()?.try_into().ok()),
        None => Some(index),
    };
    let app_number = app_number
        .ok_or_else(|| Error::new(MPI_ERR_INFO_VALUE, "appnum is not a number from 0 up"))?;
    let here = env::current_dir().map_err(|cause| {
        Error::new(MPI_ERR_SPAWN, format_args!("cannot find the working directory: {cause}"))
    })?;
    let directory = hint("wdir")?.map_or_else(|| here.clone(), |wdir| here.join(wdir));

    let level = process::running()?.runtime.level();
    let level = staunch_runtime::settings::LEVELS.iter().filter(|it| it.1 == level).take(1);
    let mut environment: Vec<_> = level.map(|it| (FT.name.into(), it.0.into())).collect();
    environment
        .extend(hint("mpi_initial_errhandler")?.map(|it| (INITIAL_ERRHANDLER.name.into(), it)));
    for line in hint("env")?.unwrap_or_default().as_bytes().split(|&byte| byte == b'\n') {
        let equals = line.iter().position(|&byte| byte == b'=').filter(|&at| at > 0);
        ensure!(
            line.is_empty() || equals.is_some(),
            MPI_ERR_INFO_VALUE,
            "env must be lines of NAME=VALUE"
        );
        environment.extend(equals.map(|at| (text(&line[..at]), text(&line[at + 1..]))));
    }
    let path = locate(name, hint("path")?, &here, &directory);
    Ok(Command { count, app_number, path, arguments, environment, directory: directory.into() })
}

/// Looks in the `hinted` directories, then in `PATH` for a name without a slash, and then in the
/// child's and this process's working directories. A name that is nowhere stays as it is.
fn locate(name: OsString, hinted: Option<OsString>, here: &Path, directory: &Path) -> OsString {
    let searched = env::var_os("PATH").filter(|_| !name.as_bytes().contains(&b'/'));
    let listed = hinted.iter().chain(&searched).flat_map(env::split_paths);
    let places = listed.map(|place| here.join(place)).chain([directory, here].map(PathBuf::from));
    // As components, so that a program that spawns itself by its own name does not lengthen that.
    let mut files = places.map(|place| place.join(&name).components().collect::<PathBuf>());
    let is_program = |file: &PathBuf| {
        file.is_file() && rustix::fs::access(file, rustix::fs::Access::EXEC_OK).is_ok()
    };
    files.find(is_program).map_or_else(|| name.clone(), PathBuf::into_os_string)
}
