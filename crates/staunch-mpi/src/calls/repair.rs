//! Learning of deaths, and getting past them. These work on a revoked communicator too.

use staunch_core::{CommId, Group, Outcome, Peer, RequestId, Value};
use staunch_runtime::{Engine, Turn};

use super::constructors::{bare, construct, discard};
use super::idup::complete;
use crate::abi::*;
use crate::args::{self, Out};
use crate::comm::Holder;
use crate::error::{Result, ensure};
use crate::request::{self, Started};
use crate::{comm, group, process};

pub use {
    comm_get_failed as win_get_failed, comm_is_revoked as win_is_revoked, comm_revoke as win_revoke,
};

/// A turn in which the notices that have arrived are known.
pub(super) fn informed(comm: impl Holder) -> Result<(Turn, CommId)> {
    let id = comm::get(comm)?.shape()?.id;
    let mut turn = process::enter()?;
    turn.poll();
    Ok((turn, id))
}

fn revoke(comm: impl Holder, revoke: fn(&mut Engine, CommId)) -> Result {
    let id = comm::get(comm)?.shape()?.id;
    let mut turn = process::enter()?;
    revoke(&mut turn, id);
    turn.catch_up();
    Ok(())
}

pub fn comm_revoke(comm: impl Holder) -> Result {
    revoke(comm, Engine::revoke)
}

pub fn comm_revoke_with_descendants(comm: MPI_Comm) -> Result {
    revoke(comm, Engine::revoke_with_descendants)
}

pub unsafe fn comm_is_revoked(comm: impl Holder, flag: *mut c_int) -> Result {
    let (turn, id) = informed(comm)?;
    // SAFETY: the program's pointer.
    unsafe { Out::new(flag, "flag") }?.set(turn.is_revoked(id).into());
    Ok(())
}

pub unsafe fn comm_shrink(comm: MPI_Comm, newcomm: *mut MPI_Comm) -> Result {
    let parent = comm::get(comm)?;
    let id = parent.shape()?.id;
    let shrink = |turn: &mut Turn| {
        let request = turn.start_shrink(id);
        turn.complete(request)
    };
    // SAFETY: the program's pointer.
    unsafe { construct(parent, newcomm, shrink, bare) }
}

/// The handle exists at once, as that of `MPI_Comm_idup` does.
pub unsafe fn comm_ishrink(
    comm: MPI_Comm,
    newcomm: *mut MPI_Comm,
    request: *mut MPI_Request,
) -> Result {
    let parent = comm::get(comm)?;
    let id = parent.shape()?.id;
    // SAFETY: the program's pointers.
    let (newcomm, request) =
        unsafe { (Out::new(newcomm, "newcomm")?, Out::new(request, "request")?) };
    let child = comm::add_child(parent, None)?;
    let start = || {
        let (request, child) = (process::enter()?.start_shrink(id), child.clone());
        let epilogue = Box::new(move |outcome| complete(&child, outcome, crate::transfer::check));
        request::nonblocking(parent, Started { request, epilogue: Some(epilogue) })
    };
    request.set(start().inspect_err(|_| discard(&child))?);
    newcomm.set(child.handle);
    Ok(())
}

pub unsafe fn comm_rebuild(comm: MPI_Comm, newcomm: *mut MPI_Comm) -> Result {
    let parent = comm::get(comm)?;
    let id = parent.intra()?.id;
    // SAFETY: the program's pointer.
    unsafe { construct(parent, newcomm, |turn| turn.rebuild(id), bare) }
}

pub unsafe fn is_replacement(flag: *mut c_int, replaced: *mut c_int) -> Result {
    let predecessor = process::running()?.runtime.predecessor();
    // SAFETY: the program's pointers.
    let (flag, replaced) = unsafe { (Out::new(flag, "flag")?, Out::new(replaced, "replaced")?) };
    replaced.set(predecessor.map_or(MPI_UNDEFINED, |peer| peer as c_int));
    flag.set(predecessor.is_some().into());
    Ok(())
}

/// The program's flag, which gets the agreed value even with an error.
struct Flag(Out<c_int>);

// SAFETY: the program lends it to the agreement, whichever thread completes that.
unsafe impl Send for Flag {}

impl Flag {
    unsafe fn start(comm: &comm::Comm, flag: *mut c_int) -> Result<(Turn, RequestId, Self)> {
        let id = comm.shape()?.id;
        // SAFETY: the program's pointer.
        let flag = Self(unsafe { Out::new(flag, "flag") }?);
        let mut turn = process::enter()?;
        let request = turn.start_agree(id, flag.0.get() as u32);
        Ok((turn, request, flag))
    }

    fn fill(self, outcome: Outcome) -> Result {
        if let Value::Flag(agreed) = outcome.value {
            self.0.set(agreed as c_int);
        }
        Ok(())
    }
}

pub unsafe fn comm_agree(comm: MPI_Comm, flag: *mut c_int) -> Result {
    let comm = comm::get(comm)?;
    // SAFETY: the program's pointer.
    let (mut turn, request, flag) = unsafe { Flag::start(comm, flag) }?;
    let outcome = turn.complete(request);
    flag.fill(outcome)?;
    crate::transfer::check(outcome)
}

pub unsafe fn comm_iagree(comm: MPI_Comm, flag: *mut c_int, request: *mut MPI_Request) -> Result {
    let comm = comm::get(comm)?;
    // SAFETY: the program's pointers.
    let (request, (turn, id, flag)) =
        unsafe { (Out::new(request, "request")?, Flag::start(comm, flag)?) };
    drop(turn);
    let started = Started { request: id, epilogue: Some(Box::new(|outcome| flag.fill(outcome))) };
    request::nonblocking(comm, started).map(|handle| request.set(handle))
}

/// Gives the program a group of some of the dead.
unsafe fn list(
    comm: impl Holder,
    failed_group: *mut MPI_Group,
    members: impl FnOnce(&mut Turn, CommId) -> Group,
) -> Result {
    let (mut turn, id) = informed(comm)?;
    // SAFETY: the program's pointer.
    let failed_group = unsafe { Out::new(failed_group, "the group's address") }?;
    let members = members(&mut turn, id);
    drop(turn);
    group::add(members).map(|handle| failed_group.set(handle))
}

pub unsafe fn comm_get_failed(comm: impl Holder, failed_group: *mut MPI_Group) -> Result {
    // SAFETY: the program's pointer.
    unsafe { list(comm, failed_group, |turn, id| turn.failed(id).iter().copied().collect()) }
}

pub unsafe fn comm_failure_get_acked(comm: MPI_Comm, failed_group: *mut MPI_Group) -> Result {
    let acknowledged = |turn: &mut Turn, id| turn.acknowledge(id, 0).iter().copied().collect();
    // SAFETY: the program's pointer.
    unsafe { list(comm, failed_group, acknowledged) }
}

pub unsafe fn comm_ack_failed(comm: MPI_Comm, num_to_ack: c_int, num_acked: *mut c_int) -> Result {
    let (mut turn, id) = informed(comm)?;
    ensure!(num_to_ack >= 0, MPI_ERR_ARG, "num_to_ack is negative: {num_to_ack}");
    // SAFETY: the program's pointer.
    let num_acked = unsafe { Out::new(num_acked, "num_acked") }?;
    num_acked.set(turn.acknowledge(id, num_to_ack as usize).len() as c_int);
    Ok(())
}

pub fn comm_failure_ack(comm: MPI_Comm) -> Result {
    informed(comm).map(|(mut turn, id)| _ = turn.acknowledge(id, usize::MAX))
}

pub fn comm_recover(comm: MPI_Comm) -> Result {
    let id = comm::get(comm)?.shape()?.id;
    let mut turn = process::enter()?;
    let request = turn.start_recover(id);
    request::block(turn, Started { request, epilogue: None })
}

pub unsafe fn comm_irecover(comm: MPI_Comm, request: *mut MPI_Request) -> Result {
    let comm = comm::get(comm)?;
    // SAFETY: the program's pointer.
    let (id, handle) = (comm.shape()?.id, unsafe { Out::new(request, "request") }?);
    let request = process::enter()?.start_recover(id);
    request::nonblocking(comm, Started { request, epilogue: None }).map(|it| handle.set(it))
}

pub unsafe fn comm_is_reset(comm: MPI_Comm, flag: *mut c_int) -> Result {
    let (turn, id) = informed(comm)?;
    // SAFETY: the program's pointer.
    unsafe { args::give(flag, "flag", turn.is_reset(id).into()) }
}

pub unsafe fn comm_get_blanks(comm: MPI_Comm, blank_group: *mut MPI_Group) -> Result {
    // SAFETY: the program's pointer.
    unsafe { list(comm, blank_group, |turn, id| turn.blanks(id).collect()) }
}

/// As for a send, an intercommunicator's ranks are those of the remote group.
pub(super) fn peer(comm: MPI_Comm, rank: c_int) -> Result<Peer> {
    let peers = &comm::get(comm)?.shape()?.peers;
    Ok(peers.peer(args::rank_among(rank, peers.size(), "rank")?))
}

pub fn comm_kill(comm: MPI_Comm, rank: c_int) -> Result {
    let peer = peer(comm, rank)?;
    Ok(process::enter()?.kill(peer)?)
}

pub unsafe fn comm_get_abort_code(
    comm: MPI_Comm,
    rank: c_int,
    flag: *mut c_int,
    code: *mut c_int,
) -> Result {
    let peer = peer(comm, rank)?;
    // SAFETY: the program's pointers.
    let (flag, code) = unsafe { (Out::new(flag, "flag")?, Out::new(code, "code")?) };
    let (turn, _) = informed(comm)?;
    let found = turn.abort_code(peer).filter(|_| turn.has_failed(peer));
    found.inspect(|&found| code.set(found));
    flag.set(found.is_some().into());
    Ok(())
}
