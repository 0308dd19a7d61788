//! Graph topologies in which each member knows only its own edges.

use staunch_core::topology::{Edge, Edges, Topology};

use super::constructors::{construct, duplicate};
use super::topologies::{attach, fill, front, read_ranks};
use crate::abi::*;
use crate::args::{self, Out};
use crate::comm::{self, Shape};
use crate::error::{Error, Result, ensure};
use crate::{info, process};

/// `MPI_WEIGHTS_EMPTY` is no list at all.
fn real_weights(weights: *const c_int) -> *mut c_int {
    if weights == MPI_WEIGHTS_EMPTY { std::ptr::null_mut() } else { weights.cast_mut() }
}

unsafe fn read_edges(
    shape: &Shape,
    len: usize,
    (ranks, ranks_name): (*const c_int, &str),
    (weights, weights_name): (*const c_int, &str),
) -> Result<Vec<Edge>> {
    // SAFETY: the program's pointer.
    let ranks = unsafe { read_ranks(ranks, len, shape.local.size(), ranks_name) }?;
    let weights = match weights == MPI_UNWEIGHTED {
        true => &vec![1; len],
        // SAFETY: the program's pointer.
        false => unsafe { args::slice(real_weights(weights), len, weights_name) }?,
    };
    ensure!(weights.iter().all(|&it| it >= 0), MPI_ERR_ARG, "{weights_name} has a negative entry");
    Ok(ranks.into_iter().zip(weights).map(|(rank, &it)| Edge { rank, weight: it as u32 }).collect())
}

pub unsafe fn dist_graph_create_adjacent(
    comm_old: MPI_Comm,
    indegree: c_int,
    sources: *const c_int,
    sourceweights: *const c_int,
    outdegree: c_int,
    destinations: *const c_int,
    destweights: *const c_int,
    info: MPI_Info,
    _reorder: c_int,
    comm_dist_graph: *mut MPI_Comm,
) -> Result {
    let parent = comm::get(comm_old)?;
    let shape = parent.intra()?;
    info::check(info)?;
    let (ins, outs) = (args::length(indegree, "indegree")?, args::length(outdegree, "outdegree")?);
    let weighted = sourceweights != MPI_UNWEIGHTED && destweights != MPI_UNWEIGHTED;
    // SAFETY: the program's pointers.
    unsafe {
        let incoming =
            read_edges(shape, ins, (sources, "sources"), (sourceweights, "sourceweights"))?;
        let outgoing =
            read_edges(shape, outs, (destinations, "destinations"), (destweights, "destweights"))?;
        let topology = Topology::Distributed(Edges { incoming, outgoing, weighted });
        construct(parent, comm_dist_graph, duplicate(shape), attach(topology))
    }
}

pub unsafe fn dist_graph_create(
    comm_old: MPI_Comm,
    n: c_int,
    sources: *const c_int,
    degrees: *const c_int,
    destinations: *const c_int,
    weights: *const c_int,
    info: MPI_Info,
    _reorder: c_int,
    comm_dist_graph: *mut MPI_Comm,
) -> Result {
    let parent = comm::get(comm_old)?;
    let (shape, n) = (parent.intra()?, args::length(n, "n")?);
    info::check(info)?;
    // SAFETY: the program's pointers.
    unsafe {
        let newcomm = Out::new(comm_dist_graph, "comm_dist_graph")?;
        let sources = read_ranks(sources, n, shape.local.size(), "sources")?;
        let degrees = args::slice(degrees, n, "degrees")?.iter();
        let degrees: Vec<_> =
            degrees.map(|&it| args::length(it, "an element of degrees")).collect::<Result<_>>()?;
        let total = degrees.iter().sum();
        let ends = read_edges(shape, total, (destinations, "destinations"), (weights, "weights"))?;
        let starts =
            sources.into_iter().zip(degrees).flat_map(|(it, n)| std::iter::repeat_n(it, n));
        newcomm.set(MPI_COMM_NULL);
        let own = process::enter()?.distribute_edges(shape.id, starts.zip(ends))?;
        let topology = Topology::Distributed(Edges { weighted: weights != MPI_UNWEIGHTED, ..own });
        construct(parent, comm_dist_graph, duplicate(shape), attach(topology))
    }
}

fn edges_of(comm: MPI_Comm) -> Result<&'static Edges> {
    match comm::get(comm)?.topology()? {
        Topology::Distributed(edges) => Ok(edges),
        _ => Err(Error::new(
            MPI_ERR_TOPOLOGY,
            "the communicator's topology is not a distributed graph",
        )),
    }
}

pub unsafe fn dist_graph_neighbors_count(
    comm: MPI_Comm,
    indegree: *mut c_int,
    outdegree: *mut c_int,
    weighted: *mut c_int,
) -> Result {
    let edges = edges_of(comm)?;
    let results = [
        (indegree, "indegree", edges.incoming.len() as c_int),
        (outdegree, "outdegree", edges.outgoing.len() as c_int),
        (weighted, "weighted", edges.weighted.into()),
    ];
    // SAFETY: the program's pointers.
    unsafe { args::give_all(results) }
}

pub unsafe fn dist_graph_neighbors(
    comm: MPI_Comm,
    maxindegree: c_int,
    sources: *mut c_int,
    sourceweights: *mut c_int,
    maxoutdegree: c_int,
    destinations: *mut c_int,
    destweights: *mut c_int,
) -> Result {
    let Edges { incoming, outgoing, weighted } = edges_of(comm)?;
    let lists = |edges: &'static [Edge],
                 max,
                 (ranks, ranks_name),
                 (weights, weights_name): (*mut c_int, _)| {
        let wanted = if *weighted && weights != MPI_UNWEIGHTED { edges.len() } else { 0 };
        // SAFETY: the program's pointers.
        unsafe {
            let ranks = front(ranks, max, edges.len(), ranks_name)?;
            Result::Ok((edges, ranks, front(real_weights(weights), max, wanted, weights_name)?))
        }
    };
    for (edges, ranks, weights) in [
        lists(incoming, maxindegree, (sources, "sources"), (sourceweights, "sourceweights"))?,
        lists(
            outgoing,
            maxoutdegree,
            (destinations, "destinations"),
            (destweights, "destweights"),
        )?,
    ] {
        fill(ranks, edges.iter().map(|edge| edge.rank));
        fill(weights, edges.iter().map(|edge| edge.weight));
    }
    Ok(())
}
