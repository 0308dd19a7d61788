//! New communicators from old ones.

use staunch_core::{CommId, Fault, Group, Outcome, RequestId, Tag, Value};
use staunch_runtime::{Bridge, Engine, Turn};

use crate::abi::*;
use crate::args::{self, Out};
use crate::comm::{self, Comm, Shape};
use crate::error::{Error, Result, ensure};
use crate::info::{self, INFOS};
use crate::policy::{self, Changes};
use crate::settings::SHARED_MEMORY;
use crate::transfer::check_tag;
use crate::{group, process};

const RESOURCE_TYPE: &str = "mpi_hw_resource_type";

/// Runs a creation. The program gets `MPI_COMM_NULL` if it fails, or leaves this process out.
pub(super) unsafe fn construct(
    parent: &Comm,
    newcomm: *mut MPI_Comm,
    create: impl FnOnce(&mut Turn) -> Outcome,
    furnish: impl FnOnce(&Comm) -> Result,
) -> Result {
    // SAFETY: the program's pointer.
    let newcomm = unsafe { Out::new(newcomm, "the new communicator's address") }?;
    let mut turn = process::enter()?;
    let outcome = create(&mut turn);
    let shape = shape_of(&turn, outcome);
    drop(turn);
    newcomm.set(MPI_COMM_NULL);
    if let Some(shape) = shape {
        let child = comm::add_child(parent, Some(shape))?;
        furnish(&child).inspect_err(|_| discard(&child))?;
        newcomm.set(child.handle);
    }
    outcome.fault.map_or(Ok(()), |fault| Err(fault.into()))
}

pub(super) fn shape_of(engine: &Engine, outcome: Outcome) -> Option<Shape> {
    match outcome.value {
        Value::Communicator(id) => Some(Shape::of(engine, id)),
        _ => None,
    }
}

/// Frees a communicator that the program never got. The error that it does get is the first.
pub(super) fn discard(child: &Comm) {
    _ = child.attributes.clear(child.handle);
    _ = comm::remove(child);
}

pub(super) fn bare(_: &Comm) -> Result {
    Ok(())
}

/// The creation that gives one communicator for each colour.
pub(super) fn split(
    shape: &Shape,
    colour: Option<u32>,
    key: i64,
) -> impl FnOnce(&mut Turn) -> Outcome {
    move |turn| {
        let request = turn.start_split(shape.id, colour, key);
        turn.complete(request)
    }
}

/// The creation that gives a communicator of the same members.
pub(super) fn duplicate(shape: &Shape) -> impl FnOnce(&mut Turn) -> Outcome {
    move |turn| {
        let request = turn.start_duplicate(shape.id);
        turn.complete(request)
    }
}

/// Gives a duplicate its parent's topology and attributes.
pub(super) fn inherit(parent: &Comm, child: &Comm) -> Result {
    if let Some(topology) = parent.topology.get() {
        child.topology.get_or_init(|| topology.clone());
    }
    parent.attributes.copy_into(parent.handle, &child.attributes)
}

pub unsafe fn comm_dup(comm: MPI_Comm, newcomm: *mut MPI_Comm) -> Result {
    let parent = &comm::get(comm)?.clone();
    // SAFETY: the program's pointer.
    unsafe { construct(parent, newcomm, duplicate(parent.shape()?), |it| inherit(parent, it)) }
}

pub(super) fn start_duplicate(
    engine: &mut Engine,
    id: CommId,
    changes: Option<Changes>,
) -> RequestId {
    match changes {
        Some(changes) => engine.start_duplicate_with(id, changes.applied_to(engine.policy(id))),
        None => engine.start_duplicate(id),
    }
}

pub unsafe fn comm_dup_with_info(comm: MPI_Comm, info: MPI_Info, newcomm: *mut MPI_Comm) -> Result {
    let parent = &comm::get(comm)?.clone();
    let (id, changes, mut alike) = (parent.shape()?.id, Changes::read(info)?, Ok(()));
    let create = |turn: &mut Turn| {
        let request = start_duplicate(turn, id, changes);
        let outcome = turn.complete(request);
        alike = policy::check_alike(outcome);
        outcome
    };
    // SAFETY: the program's pointer.
    let result = unsafe { construct(parent, newcomm, create, |it| inherit(parent, it)) };
    alike.and(result)
}

pub unsafe fn comm_split(
    comm: MPI_Comm,
    color: c_int,
    key: c_int,
    newcomm: *mut MPI_Comm,
) -> Result {
    let parent = comm::get(comm)?;
    let is_valid = color >= 0 || color == MPI_UNDEFINED;
    ensure!(is_valid, MPI_ERR_ARG, "color is {color}, which is negative and not MPI_UNDEFINED");
    let create = split(parent.shape()?, color.try_into().ok(), key.into());
    // SAFETY: the program's pointer.
    unsafe { construct(parent, newcomm, create, bare) }
}

/// The only resource that it knows is a host's memory.
pub unsafe fn comm_split_type(
    comm: MPI_Comm,
    split_type: c_int,
    key: c_int,
    info: MPI_Info,
    newcomm: *mut MPI_Comm,
) -> Result {
    let (parent, runtime) = (comm::get(comm)?, process::running()?.runtime);
    let (shape, resource) = (parent.shape()?, info::hint(info, RESOURCE_TYPE)?);
    let host_of = |peer| runtime.lock().host_of(peer);
    let host = host_of(runtime.me());
    let is_by_host = match split_type {
        MPI_UNDEFINED => false,
        MPI_COMM_TYPE_SHARED => true,
        MPI_COMM_TYPE_HW_GUIDED | MPI_COMM_TYPE_RESOURCE_GUIDED => {
            resource.is_some_and(|it| it == SHARED_MEMORY.as_bytes())
        }
        // It must give a strict subset.
        MPI_COMM_TYPE_HW_UNGUIDED => {
            !shape.local.peers().chain(shape.peers.peers()).all(|peer| host_of(peer) == host)
        }
        _ => return Err(Error::new(MPI_ERR_ARG, format_args!("{split_type} is not a split type"))),
    };
    let colour = is_by_host.then_some(host);
    let name_resource = |_: &Comm| {
        if let (MPI_COMM_TYPE_HW_UNGUIDED, Ok(info)) = (split_type, INFOS.get(info)) {
            info.lock().set(RESOURCE_TYPE, SHARED_MEMORY);
        }
        Ok(())
    };
    // SAFETY: the program's pointer.
    unsafe { construct(parent, newcomm, split(shape, colour, key.into()), name_resource) }
}

fn subgroup(shape: &Shape, group: MPI_Group) -> Result<Group> {
    let group = group::get(group)?;
    let is_within = group.peers().all(|peer| shape.local.contains(peer));
    ensure!(
        is_within,
        MPI_ERR_GROUP,
        "the group has a process that the communicator's group lacks"
    );
    Ok(group)
}

pub unsafe fn comm_create(comm: MPI_Comm, group: MPI_Group, newcomm: *mut MPI_Comm) -> Result {
    let parent = comm::get(comm)?;
    let shape = parent.shape()?;
    let group = subgroup(shape, group)?;
    let rank = group.rank_of(shape.local.peer(shape.rank));
    // Within one group, processes may name different subgroups, which then have no member in common.
    let colour = rank.map(|_| if shape.is_inter { 0 } else { group.peer(0) });
    // SAFETY: the program's pointer.
    unsafe { construct(parent, newcomm, split(shape, colour, rank.unwrap_or(0).into()), bare) }
}

pub unsafe fn comm_create_group(
    comm: MPI_Comm,
    group: MPI_Group,
    tag: c_int,
    newcomm: *mut MPI_Comm,
) -> Result {
    let parent = comm::get(comm)?;
    let shape = parent.intra()?;
    let (group, tag) = (subgroup(shape, group)?, check_tag(tag)?);
    let create = |turn: &mut Turn| match group.contains(shape.local.peer(shape.rank)) {
        true => turn.create_from_group(shape.id, &group, tag),
        false => Outcome::DONE,
    };
    // SAFETY: the program's pointer.
    unsafe { construct(parent, newcomm, create, bare) }
}

fn bridge(local: &Group, peer_comm: MPI_Comm, remote_leader: c_int, tag: Tag) -> Result<Bridge> {
    let Shape { id, peers, .. } = comm::get(peer_comm)?.shape()?;
    let leader = peers.peer(args::rank_among(remote_leader, peers.size(), "remote_leader")?);
    ensure!(!local.contains(leader), MPI_ERR_RANK, "remote_leader is in the local group");
    Ok(Bridge { comm: *id, leader, tag })
}

pub unsafe fn intercomm_create(
    local_comm: MPI_Comm,
    local_leader: c_int,
    peer_comm: MPI_Comm,
    remote_leader: c_int,
    tag: c_int,
    newintercomm: *mut MPI_Comm,
) -> Result {
    let parent = comm::get(local_comm)?;
    let Shape { id, rank, local, .. } = parent.intra()?;
    let (leader, tag) =
        (args::rank_among(local_leader, local.size(), "local_leader")?, check_tag(tag)?);
    // Only the leader can check these arguments. If they are bad it still tells its group.
    let bridge =
        (*rank == leader).then(|| bridge(local, peer_comm, remote_leader, tag)).transpose();
    let usable = bridge.as_ref().ok().copied().flatten();
    let mut is_overlap = false;
    let create = |turn: &mut Turn| {
        let outcome = turn.create_inter(*id, local.peer(leader), usable);
        is_overlap = matches!(outcome.fault, Some(Fault::Mismatched(_)));
        outcome
    };
    // SAFETY: the program's pointer.
    let result = unsafe { construct(parent, newintercomm, create, bare) };
    ensure!(
        !is_overlap,
        MPI_ERR_COMM,
        "the remote leader has no group that is apart from this one"
    );
    bridge.and(result)
}

pub unsafe fn intercomm_merge(
    intercomm: MPI_Comm,
    high: c_int,
    newintracomm: *mut MPI_Comm,
) -> Result {
    let parent = comm::get(intercomm)?;
    let id = parent.inter()?.id;
    let create = |turn: &mut Turn| {
        let request = turn.start_merge(id, high != 0);
        turn.complete(request)
    };
    // SAFETY: the program's pointer.
    unsafe { construct(parent, newintracomm, create, bare) }
}
