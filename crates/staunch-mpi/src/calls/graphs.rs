//! Graph topologies, whole and distributed. Ranks are never reordered.

use std::sync::Arc;

use staunch_core::topology::{Edge, Edges, Topology};
use staunch_core::{Outcome, Rank};
use staunch_runtime::Turn;

use super::constructors::{construct, duplicate, split};
use super::grids::fill;
use super::groups::or_undefined;
use crate::abi::*;
use crate::args::{self, Out, give};
use crate::comm::{self, Comm, Shape};
use crate::error::{Error, Result, ensure};
use crate::{info, process};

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

unsafe fn read_ranks(list: *const c_int, len: usize, size: u32, name: &str) -> Result<Vec<Rank>> {
    let element = format!("an element of {name}");
    // SAFETY: the program's pointer.
    let list = unsafe { args::slice(list, len, name) }?;
    list.iter().map(|&rank| args::rank_among(rank, size, &element)).collect()
}

/// The front of the program's list, which has `max` places and is offered `len` values.
unsafe fn front<'a>(
    list: *mut c_int,
    max: c_int,
    len: usize,
    name: &str,
) -> Result<&'a mut [c_int]> {
    ensure!(max >= 0, MPI_ERR_ARG, "the length of {name} is negative: {max}");
    // SAFETY: the program's pointer.
    unsafe { args::slice_mut(list, len.min(max as usize), name) }
}

unsafe fn read_graph(
    shape: &Shape,
    nnodes: c_int,
    indx: *const c_int,
    edges: *const c_int,
) -> Result<Vec<Vec<Rank>>> {
    let (nnodes, size) = (args::length(nnodes, "nnodes")?, shape.local.size() as usize);
    ensure!(nnodes <= size, MPI_ERR_ARG, "nnodes is {nnodes}, and there are {size} ranks");
    // SAFETY: the program's pointer.
    let bounds = [&[0], unsafe { args::slice(indx, nnodes, "indx") }?].concat();
    ensure!(bounds.is_sorted(), MPI_ERR_ARG, "indx gives a node a negative number of edges");
    // SAFETY: the program's pointer.
    let edges = unsafe { read_ranks(edges, bounds[nnodes] as usize, nnodes as u32, "edges") }?;
    Ok(bounds.windows(2).map(|pair| edges[pair[0] as usize..pair[1] as usize].into()).collect())
}

fn graph_of(comm: MPI_Comm) -> Result<&'static [Vec<Rank>]> {
    match comm::get(comm)?.topology()? {
        Topology::Graph(graph) => Ok(graph),
        _ => Err(Error::new(MPI_ERR_TOPOLOGY, "the communicator's topology is not a whole graph")),
    }
}

fn neighbours_in_graph(comm: MPI_Comm, rank: c_int) -> Result<&'static [Rank]> {
    let graph = graph_of(comm)?;
    Ok(&graph[args::rank_among(rank, graph.len() as u32, "rank")? as usize])
}

pub unsafe fn graph_create(
    comm_old: MPI_Comm,
    nnodes: c_int,
    indx: *const c_int,
    edges: *const c_int,
    _reorder: c_int,
    comm_graph: *mut MPI_Comm,
) -> Result {
    let parent = comm::get(comm_old)?;
    let shape = parent.intra()?;
    // SAFETY: the program's pointers.
    unsafe {
        let graph = Topology::Graph(read_graph(shape, nnodes, indx, edges)?);
        construct(parent, comm_graph, take_first(shape, nnodes as u32), attach(graph))
    }
}

pub unsafe fn graph_map(
    comm: MPI_Comm,
    nnodes: c_int,
    indx: *const c_int,
    edges: *const c_int,
    newrank: *mut c_int,
) -> Result {
    let shape = comm::get(comm)?.intra()?;
    // SAFETY: the program's pointers.
    unsafe { give_place(newrank, shape, read_graph(shape, nnodes, indx, edges)?.len() as u32) }
}

pub unsafe fn graphdims_get(comm: MPI_Comm, nnodes: *mut c_int, nedges: *mut c_int) -> Result {
    let graph = graph_of(comm)?;
    let (nodes, edges) = (graph.len() as c_int, graph.iter().map(|it| it.len() as c_int).sum());
    // SAFETY: the program's pointers.
    unsafe { args::give_all([(nnodes, "nnodes", nodes), (nedges, "nedges", edges)]) }
}

pub unsafe fn graph_get(
    comm: MPI_Comm,
    maxindex: c_int,
    maxedges: c_int,
    indx: *mut c_int,
    edges: *mut c_int,
) -> Result {
    let graph = graph_of(comm)?;
    let all = graph.concat();
    // SAFETY: the program's pointers.
    let (indx, edges) = unsafe {
        (front(indx, maxindex, graph.len(), "indx")?, front(edges, maxedges, all.len(), "edges")?)
    };
    let ends = graph.iter().scan(0, |end, neighbours| {
        *end += neighbours.len() as u32;
        Some(*end)
    });
    fill(indx, ends);
    fill(edges, all.into_iter());
    Ok(())
}

pub unsafe fn graph_neighbors_count(comm: MPI_Comm, rank: c_int, nneighbors: *mut c_int) -> Result {
    // SAFETY: the program's pointer.
    unsafe { give(nneighbors, "nneighbors", neighbours_in_graph(comm, rank)?.len() as c_int) }
}

pub unsafe fn graph_neighbors(
    comm: MPI_Comm,
    rank: c_int,
    maxneighbors: c_int,
    neighbors: *mut c_int,
) -> Result {
    let ranks = neighbours_in_graph(comm, rank)?;
    // SAFETY: the program's pointer.
    fill(
        unsafe { front(neighbors, maxneighbors, ranks.len(), "neighbors") }?,
        ranks.iter().copied(),
    );
    Ok(())
}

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
