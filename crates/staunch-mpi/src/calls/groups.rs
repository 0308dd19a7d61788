//! Groups.

use staunch_core::{Group, Rank};

use crate::abi::*;
use crate::args::{self, Out, give};
use crate::error::{Result, ensure};
use crate::{group, process};

/// Hands the program a new group.
pub(super) unsafe fn give_group(pointer: *mut MPI_Group, name: &str, group: Group) -> Result {
    // SAFETY: the program's pointer.
    unsafe { Out::new(pointer, name) }?.set(group::add(group)?);
    Ok(())
}

/// `MPI_IDENT`, `MPI_SIMILAR` or `MPI_UNEQUAL`.
pub(super) fn likeness(one: &Group, other: &Group) -> c_int {
    if one == other {
        MPI_IDENT
    } else if one.size() == other.size() && one.peers().all(|peer| other.contains(peer)) {
        MPI_SIMILAR
    } else {
        MPI_UNEQUAL
    }
}

pub(super) fn or_undefined(rank: Option<Rank>) -> c_int {
    rank.map_or(MPI_UNDEFINED, |rank| rank as c_int)
}

pub unsafe fn group_size(group: MPI_Group, size: *mut c_int) -> Result {
    // SAFETY: the program's pointer.
    unsafe { give(size, "size", group::get(group)?.size() as c_int) }
}

pub unsafe fn group_rank(group: MPI_Group, rank: *mut c_int) -> Result {
    let found = group::get(group)?.rank_of(process::running()?.runtime.me());
    // SAFETY: the program's pointer.
    unsafe { give(rank, "rank", or_undefined(found)) }
}

pub unsafe fn group_compare(one: MPI_Group, other: MPI_Group, result: *mut c_int) -> Result {
    // SAFETY: the program's pointer.
    unsafe { give(result, "result", likeness(&group::get(one)?, &group::get(other)?)) }
}

pub unsafe fn group_translate_ranks(
    from: MPI_Group,
    n: c_int,
    ranks1: *const c_int,
    to: MPI_Group,
    ranks2: *mut c_int,
) -> Result {
    let (from, to, n) = (group::get(from)?, group::get(to)?, args::length(n, "n")?);
    let translate = |&rank| match rank {
        MPI_PROC_NULL => Ok(rank),
        _ => args::rank_among(rank, from.size(), "an element of ranks1")
            .map(|rank| or_undefined(to.rank_of(from.peer(rank)))),
    };
    // SAFETY: the program's pointers. The first list is read in full first, so they may be one.
    unsafe {
        let ranks: Result<Vec<_>> =
            args::slice(ranks1, n, "ranks1")?.iter().map(translate).collect();
        args::slice_mut(ranks2, n, "ranks2")?.copy_from_slice(&ranks?);
    }
    Ok(())
}

pub unsafe fn group_free(group: *mut MPI_Group) -> Result {
    // SAFETY: the program's pointer.
    let handle = unsafe { Out::new(group, "group") }?;
    group::free(handle.get())?;
    handle.set(MPI_GROUP_NULL);
    Ok(())
}

macro_rules! combinations {
    ($($call:ident $method:ident;)*) => {$(
        pub unsafe fn $call(one: MPI_Group, other: MPI_Group, newgroup: *mut MPI_Group) -> Result {
            let combined = group::get(one)?.$method(&group::get(other)?);
            // SAFETY: the program's pointer.
            unsafe { give_group(newgroup, "newgroup", combined) }
        }
    )*};
}

combinations! {
    group_union union;
    group_intersection intersection;
    group_difference difference;
}

/// The members at `ranks`, which must all differ.
fn listed(group: &Group, ranks: &[c_int]) -> Result<Group> {
    let peer = |&rank| Ok(group.peer(args::rank_among(rank, group.size(), "a listed rank")?));
    let members = ranks.iter().map(peer).collect::<Result<Group>>()?;
    ensure!(members.size() as usize == ranks.len(), MPI_ERR_RANK, "a rank is listed twice");
    Ok(members)
}

/// The members in triples of first rank, last rank and stride.
fn in_ranges(group: &Group, ranges: &[[c_int; 3]]) -> Result<Group> {
    let mut ranks = Vec::new();
    for range in ranges {
        let [first, last, stride] = range.map(i64::from);
        let leads_there = stride != 0 && (last - first) * stride >= 0;
        ensure!(leads_there, MPI_ERR_ARG, "stride {stride} does not lead from {first} to {last}");
        // One more than the group has is enough to hold a bad rank or a repeat.
        let room = group.size() as usize + 1 - ranks.len();
        let steps = (0..=(last - first) / stride).take(room);
        ranks.extend(steps.map(|step| (first + step * stride) as c_int));
    }
    listed(group, &ranks)
}

macro_rules! selections {
    ($($call:ident $list:ident: $type:ty, $pick:ident, $keep:literal;)*) => {$(
        pub unsafe fn $call(group: MPI_Group, n: c_int, $list: $type, newgroup: *mut MPI_Group) -> Result {
            let (group, n) = (group::get(group)?, args::length(n, "n")?);
            // SAFETY: the program's pointers.
            unsafe {
                let picked = $pick(&group, args::slice($list, n, stringify!($list))?)?;
                give_group(newgroup, "newgroup", if $keep { picked } else { group.difference(&picked) })
            }
        }
    )*};
}

selections! {
    group_incl ranks: *const c_int, listed, true;
    group_excl ranks: *const c_int, listed, false;
    group_range_incl ranges: *mut [c_int; 3], in_ranges, true;
    group_range_excl ranges: *mut [c_int; 3], in_ranges, false;
}
