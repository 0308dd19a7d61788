//! Graph topologies that every member knows whole.

use staunch_core::Rank;
use staunch_core::topology::Topology;

use super::constructors::construct;
use super::topologies::{attach, fill, front, give_place, read_ranks, take_first};
use crate::abi::*;
use crate::args::{self, give};
use crate::comm::{self, Shape};
use crate::error::{Error, Result, ensure};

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
    let list = unsafe { front(neighbors, maxneighbors, ranks.len(), "neighbors") }?;
    fill(list, ranks.iter().copied());
    Ok(())
}
