//! What the kinds of topology share. Ranks are never reordered.

use std::sync::Arc;

use staunch_core::topology::Topology;
use staunch_core::{Outcome, Rank};
use staunch_runtime::Turn;

use super::constructors::split;
use super::groups::or_undefined;
use crate::abi::*;
use crate::args::{self, give};
use crate::comm::{self, Comm, Shape};
use crate::error::{Result, ensure};

/// The creation that keeps the first `count` ranks.
pub(super) fn take_first(shape: &Shape, count: u32) -> impl FnOnce(&mut Turn) -> Outcome {
    split(shape, (shape.rank < count).then_some(0), 0)
}

/// Gives the rank that [`take_first`] would.
pub(super) unsafe fn give_place(newrank: *mut c_int, shape: &Shape, count: u32) -> Result {
    // SAFETY: the program's pointer.
    unsafe { give(newrank, "newrank", or_undefined(Some(shape.rank).filter(|&it| it < count))) }
}

pub(super) fn attach(topology: Topology) -> impl FnOnce(&Comm) -> Result {
    |child| {
        let size = child.shape()?.local.size();
        let places = match &topology {
            Topology::Grid(grid) => grid.size(),
            Topology::Graph(nodes) => nodes.len() as u32,
            Topology::Distributed(_) => size,
        };
        ensure!(size == places, MPI_ERR_TOPOLOGY, "a blank lies in the topology, so shrink first");
        child.topology.get_or_init(|| Arc::new(topology));
        Ok(())
    }
}

pub unsafe fn topo_test(comm: MPI_Comm, status: *mut c_int) -> Result {
    let kind = match comm::get(comm)?.topology.get().map(Arc::as_ref) {
        None => MPI_UNDEFINED,
        Some(Topology::Grid(_)) => MPI_CART,
        Some(Topology::Graph(_)) => MPI_GRAPH,
        Some(Topology::Distributed(_)) => MPI_DIST_GRAPH,
    };
    // SAFETY: the program's pointer.
    unsafe { give(status, "status", kind) }
}

pub(super) unsafe fn read_ranks(
    list: *const c_int,
    len: usize,
    size: u32,
    name: &str,
) -> Result<Vec<Rank>> {
    let element = format!("an element of {name}");
    // SAFETY: the program's pointer.
    let list = unsafe { args::slice(list, len, name) }?;
    list.iter().map(|&rank| args::rank_among(rank, size, &element)).collect()
}

/// The front of the program's list, which has `max` places and is offered `len` values.
pub(super) unsafe fn front<'a>(
    list: *mut c_int,
    max: c_int,
    len: usize,
    name: &str,
) -> Result<&'a mut [c_int]> {
    ensure!(max >= 0, MPI_ERR_ARG, "the length of {name} is negative: {max}");
    // SAFETY: the program's pointer.
    unsafe { args::slice_mut(list, len.min(max as usize), name) }
}

pub(super) fn fill(list: &mut [c_int], values: impl Iterator<Item = u32>) {
    list.iter_mut().zip(values).for_each(|(place, value)| *place = value as c_int);
}
