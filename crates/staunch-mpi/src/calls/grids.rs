//! Cartesian topologies.

use staunch_core::Rank;
use staunch_core::topology::{Axis, Grid, Topology, balanced_factors};

use super::constructors::{construct, split};
use super::topologies::{attach, fill, give_place, take_first};
use crate::abi::*;
use crate::args::{self, give};
use crate::comm::{self, Shape};
use crate::error::{Error, Result, ensure};

fn dimensions(ndims: c_int) -> Result<usize> {
    ensure!(ndims >= 0, MPI_ERR_DIMS, "ndims is negative: {ndims}");
    Ok(ndims as usize)
}

unsafe fn read_grid(
    shape: &Shape,
    ndims: c_int,
    dims: *const c_int,
    periods: *const c_int,
) -> Result<Grid> {
    let (ndims, size) = (dimensions(ndims)?, shape.local.size());
    // SAFETY: the program's pointers.
    let (dims, periods) =
        unsafe { (args::slice(dims, ndims, "dims")?, args::slice(periods, ndims, "periods")?) };
    ensure!(dims.iter().all(|&len| len > 0), MPI_ERR_DIMS, "dims must be positive: {dims:?}");
    let axis = |(&len, &period)| Axis { len: len as u32, periodic: period != 0 };
    Grid::new(dims.iter().zip(periods).map(axis).collect(), size).ok_or_else(|| {
        Error::new(
            MPI_ERR_DIMS,
            format_args!("dims {dims:?} needs more than the {size} ranks here"),
        )
    })
}

/// A communicator's grid, and this process's rank in it.
fn grid_of(comm: MPI_Comm) -> Result<(&'static Grid, Rank)> {
    let comm = comm::get(comm)?;
    match comm.topology()? {
        Topology::Grid(grid) => Ok((grid, comm.shape()?.rank)),
        _ => Err(Error::new(MPI_ERR_TOPOLOGY, "the communicator's topology is not Cartesian")),
    }
}

/// The program's list of one value for each dimension.
unsafe fn room<'a>(
    grid: &Grid,
    maxdims: c_int,
    list: *mut c_int,
    name: &str,
) -> Result<&'a mut [c_int]> {
    let ndims = grid.axes().len();
    let is_enough = args::length(maxdims, "maxdims")? >= ndims;
    ensure!(is_enough, MPI_ERR_ARG, "maxdims is {maxdims}, and the grid has {ndims} dimensions");
    // SAFETY: the program's pointer.
    unsafe { args::slice_mut(list, ndims, name) }
}

pub unsafe fn dims_create(nnodes: c_int, ndims: c_int, dims: *mut c_int) -> Result {
    // SAFETY: the program's pointer.
    let dims = unsafe { args::slice_mut(dims, dimensions(ndims)?, "dims") }?;
    ensure!(nnodes > 0, MPI_ERR_ARG, "nnodes is {nnodes}, which is not positive");
    ensure!(dims.iter().all(|&len| len >= 0), MPI_ERR_DIMS, "dims has a negative entry: {dims:?}");
    let mut fixed = dims.iter().filter(|&&len| len > 0);
    let rest = fixed.try_fold(nnodes, |rest, len| (rest % len == 0).then(|| rest / len));
    let free = dims.iter().filter(|&&len| len == 0).count();
    let factors = rest.and_then(|rest| balanced_factors(rest as u32, free)).ok_or_else(|| {
        Error::new(MPI_ERR_DIMS, format_args!("no grid of {nnodes} nodes fits dims {dims:?}"))
    })?;
    dims.iter_mut().filter(|len| **len == 0).zip(factors).for_each(|(len, it)| *len = it as c_int);
    Ok(())
}

pub unsafe fn cart_create(
    comm_old: MPI_Comm,
    ndims: c_int,
    dims: *const c_int,
    periods: *const c_int,
    _reorder: c_int,
    comm_cart: *mut MPI_Comm,
) -> Result {
    let parent = comm::get(comm_old)?;
    let shape = parent.intra()?;
    // SAFETY: the program's pointers.
    unsafe {
        let grid = read_grid(shape, ndims, dims, periods)?;
        construct(parent, comm_cart, take_first(shape, grid.size()), attach(Topology::Grid(grid)))
    }
}

pub unsafe fn cart_map(
    comm: MPI_Comm,
    ndims: c_int,
    dims: *const c_int,
    periods: *const c_int,
    newrank: *mut c_int,
) -> Result {
    let shape = comm::get(comm)?.intra()?;
    // SAFETY: the program's pointers.
    unsafe { give_place(newrank, shape, read_grid(shape, ndims, dims, periods)?.size()) }
}

pub unsafe fn cart_sub(
    comm: MPI_Comm,
    remain_dims: *const c_int,
    newcomm: *mut MPI_Comm,
) -> Result {
    let (parent, (grid, rank)) = (comm::get(comm)?, grid_of(comm)?);
    // SAFETY: the program's pointers.
    unsafe {
        let keep = args::slice(remain_dims, grid.axes().len(), "remain_dims")?;
        let (part, colour) = grid.slice(rank, &keep.iter().map(|&it| it != 0).collect::<Vec<_>>());
        let create = split(parent.shape()?, Some(colour), 0);
        construct(parent, newcomm, create, attach(Topology::Grid(part)))
    }
}

pub unsafe fn cartdim_get(comm: MPI_Comm, ndims: *mut c_int) -> Result {
    // SAFETY: the program's pointer.
    unsafe { give(ndims, "ndims", grid_of(comm)?.0.axes().len() as c_int) }
}

pub unsafe fn cart_get(
    comm: MPI_Comm,
    maxdims: c_int,
    dims: *mut c_int,
    periods: *mut c_int,
    coords: *mut c_int,
) -> Result {
    let (grid, rank) = grid_of(comm)?;
    // SAFETY: the program's pointers.
    let list = |pointer, name| unsafe { room(grid, maxdims, pointer, name) };
    let (dims, periods, coords) =
        (list(dims, "dims")?, list(periods, "periods")?, list(coords, "coords")?);
    fill(dims, grid.axes().iter().map(|axis| axis.len));
    fill(periods, grid.axes().iter().map(|axis| axis.periodic.into()));
    fill(coords, grid.coordinates(rank));
    Ok(())
}

pub unsafe fn cart_coords(
    comm: MPI_Comm,
    rank: c_int,
    maxdims: c_int,
    coords: *mut c_int,
) -> Result {
    let (grid, _) = grid_of(comm)?;
    let rank = args::rank_among(rank, grid.size(), "rank")?;
    // SAFETY: the program's pointer.
    fill(unsafe { room(grid, maxdims, coords, "coords") }?, grid.coordinates(rank));
    Ok(())
}

pub unsafe fn cart_rank(comm: MPI_Comm, coords: *const c_int, rank: *mut c_int) -> Result {
    let (grid, _) = grid_of(comm)?;
    // SAFETY: the program's pointer.
    let coords = unsafe { args::slice(coords, grid.axes().len(), "coords") }?;
    let found = grid.rank_at(coords.iter().map(|&it| it.into())).ok_or_else(|| {
        Error::new(MPI_ERR_ARG, format_args!("coords {coords:?} is outside the grid"))
    })?;
    // SAFETY: the program's pointer.
    unsafe { give(rank, "rank", found as c_int) }
}

pub unsafe fn cart_shift(
    comm: MPI_Comm,
    direction: c_int,
    disp: c_int,
    rank_source: *mut c_int,
    rank_dest: *mut c_int,
) -> Result {
    let (grid, rank) = grid_of(comm)?;
    let (axis, ndims) = (direction as usize, grid.axes().len());
    ensure!(
        axis < ndims,
        MPI_ERR_DIMS,
        "direction is {direction}, and the grid has {ndims} dimensions"
    );
    let at = |steps| grid.shift(rank, axis, steps).map_or(MPI_PROC_NULL, |rank| rank as c_int);
    let (source, dest) = (at(-i64::from(disp)), at(disp.into()));
    // SAFETY: the program's pointers.
    unsafe {
        args::give_all([(rank_source, "rank_source", source), (rank_dest, "rank_dest", dest)])
    }
}
