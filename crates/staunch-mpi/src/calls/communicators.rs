//! What a communicator is, and its end.

use super::events::is_in_callback;
use super::groups::{give_group, likeness};
use super::info::give_info;
use crate::abi::*;
use crate::args::{self, Out, give};
use crate::comm::Holder;
use crate::error::{Result, ensure};
use crate::info::Info;
use crate::policy::{self, Changes};
use crate::{comm, process, request, settings, transfer};

pub use {
    comm_get_name as win_get_name, comm_group as win_get_group, comm_set_name as win_set_name,
};

pub unsafe fn comm_rank(comm: MPI_Comm, rank: *mut c_int) -> Result {
    // SAFETY: the program's pointer.
    unsafe { give(rank, "rank", comm::get(comm)?.shape()?.rank as c_int) }
}

pub unsafe fn comm_size(comm: MPI_Comm, size: *mut c_int) -> Result {
    // SAFETY: the program's pointer.
    unsafe { give(size, "size", comm::get(comm)?.shape()?.local.size() as c_int) }
}

pub unsafe fn comm_remote_size(comm: MPI_Comm, size: *mut c_int) -> Result {
    // SAFETY: the program's pointer.
    unsafe { give(size, "size", comm::get(comm)?.inter()?.peers.size() as c_int) }
}

pub unsafe fn comm_group(comm: impl Holder, group: *mut MPI_Group) -> Result {
    // SAFETY: the program's pointer.
    unsafe { give_group(group, "group", comm::get(comm)?.shape()?.local.clone()) }
}

pub unsafe fn comm_remote_group(comm: MPI_Comm, group: *mut MPI_Group) -> Result {
    // SAFETY: the program's pointer.
    unsafe { give_group(group, "group", comm::get(comm)?.inter()?.peers.clone()) }
}

pub unsafe fn comm_test_inter(comm: MPI_Comm, flag: *mut c_int) -> Result {
    // SAFETY: the program's pointer.
    unsafe { give(flag, "flag", comm::get(comm)?.shape()?.is_inter.into()) }
}

pub unsafe fn comm_compare(comm1: MPI_Comm, comm2: MPI_Comm, result: *mut c_int) -> Result {
    let (one, other) = (comm::get(comm1)?.shape()?, comm::get(comm2)?.shape()?);
    // The results rise as the likeness falls.
    let groups = likeness(&one.local, &other.local).max(likeness(&one.peers, &other.peers));
    let found = if comm1 == comm2 { MPI_IDENT } else { groups.max(MPI_CONGRUENT) };
    // SAFETY: the program's pointer.
    unsafe { give(result, "result", found) }
}

/// It involves no other process. Operations that are under way go on.
pub unsafe fn comm_free(comm: *mut MPI_Comm) -> Result {
    // SAFETY: the program's pointer.
    let handle = unsafe { Out::new(comm, "comm") }?;
    let comm = comm::get(handle.get())?.clone();
    let free = || {
        let is_predefined = matches!(comm.handle, MPI_COMM_WORLD | MPI_COMM_SELF);
        ensure!(!is_predefined, MPI_ERR_COMM, "a predefined communicator cannot be freed");
        comm.attributes.clear(comm.handle)?;
        request::outlive(&comm)?;
        super::spawn::forget_if_parent(comm.handle);
        if is_in_callback() {
            return comm::retire(&comm);
        }
        comm::remove_retired();
        comm::remove(&comm)
    };
    free().map_err(|error| error.on(&comm))?;
    handle.set(MPI_COMM_NULL);
    Ok(())
}

fn name_parameter<H: Holder>() -> &'static str {
    if H::IS_WINDOW { "win_name" } else { "comm_name" }
}

pub unsafe fn comm_set_name<H: Holder>(comm: H, comm_name: *const c_char) -> Result {
    let comm = comm::get(comm)?;
    // SAFETY: the program's pointer.
    let name = unsafe { args::string(comm_name, name_parameter::<H>()) }?;
    *comm.name.lock() = name.trim_ascii_end().into();
    Ok(())
}

pub unsafe fn comm_get_name<H: Holder>(
    comm: H,
    comm_name: *mut c_char,
    resultlen: *mut c_int,
) -> Result {
    let name = match H::IS_WINDOW {
        false if comm.value() == MPI_COMM_NULL.0 => "MPI_COMM_NULL".into(),
        true if comm.value() == MPI_WIN_NULL.0 => "MPI_WIN_NULL".into(),
        _ => comm::get(comm)?.name.lock().clone(),
    };
    // SAFETY: the program's pointers.
    unsafe {
        args::give_string(comm_name, MPI_MAX_OBJECT_NAME, resultlen, &name, name_parameter::<H>())
    }
}

/// The members agree even where this one changes nothing, since another may.
pub fn comm_set_info(comm: MPI_Comm, info: MPI_Info) -> Result {
    let id = comm::get(comm)?.shape()?.id;
    let Some(changes) = Changes::read(info)? else { return Ok(()) };
    let mut turn = process::enter()?;
    let new = changes.applied_to(turn.policy(id));
    let request = turn.start_policy(id, new);
    let outcome = turn.complete(request);
    policy::check_alike(outcome).and(transfer::check(outcome))
}

pub unsafe fn comm_get_info(comm: MPI_Comm, info_used: *mut MPI_Info) -> Result {
    let (id, mut info) = (comm::get(comm)?.shape()?.id, Info::from_iter([settings::MEMORY_KINDS]));
    let policy = process::enter()?.policy(id);
    policy::describe(process::running()?.runtime, policy, &mut info);
    // SAFETY: the program's pointer.
    unsafe { give_info(info_used, "info_used", info) }
}
