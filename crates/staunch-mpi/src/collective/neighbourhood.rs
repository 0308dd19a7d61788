//! The collectives among a topology's neighbours. A block for `MPI_PROC_NULL` is never touched.

use staunch_core::collective::{Collective, Extent};

use super::blocks::{self, Blocks, lay_out};
use super::movement::listed;
use super::{Description, Prepared, bytes_if, distinct};
use crate::abi::*;
use crate::args::Number;
use crate::buffer::Bytes;
use crate::comm::Comm;
use crate::error::{Result, ensure};

pub unsafe fn neighbor_allgather<N: Number>(
    comm: &Comm,
    sendbuf: *const c_void,
    sendcount: N,
    sendtype: MPI_Datatype,
    recvbuf: *mut c_void,
    recvcount: N,
    recvtype: MPI_Datatype,
) -> Result<Prepared> {
    let receives = blocks::equal(recvbuf, recvcount, recvtype);
    // SAFETY: the program's buffers.
    unsafe { same_to_each(comm, sendbuf, sendcount, sendtype, &receives) }
}

pub unsafe fn neighbor_allgatherv<N: Number>(
    comm: &Comm,
    sendbuf: *const c_void,
    sendcount: N,
    sendtype: MPI_Datatype,
    recvbuf: *mut c_void,
    recvcounts: *const N,
    displs: *const impl Number,
    recvtype: MPI_Datatype,
) -> Result<Prepared> {
    // SAFETY: the program's buffers and arrays.
    unsafe {
        let receives = blocks::varying(recvbuf, recvcounts, displs, recvtype);
        same_to_each(comm, sendbuf, sendcount, sendtype, &receives)
    }
}

pub unsafe fn neighbor_alltoall<N: Number>(
    comm: &Comm,
    sendbuf: *const c_void,
    sendcount: N,
    sendtype: MPI_Datatype,
    recvbuf: *mut c_void,
    recvcount: N,
    recvtype: MPI_Datatype,
) -> Result<Prepared> {
    let sends = blocks::equal(sendbuf, sendcount, sendtype);
    // SAFETY: the program's buffers.
    unsafe { own_to_each(comm, sendbuf, &sends, &blocks::equal(recvbuf, recvcount, recvtype)) }
}

listed!(neighbor_alltoallv, own_to_each, varying, MPI_Datatype);
listed!(neighbor_alltoallw, own_to_each, mixed, *const MPI_Datatype);

unsafe fn same_to_each(
    comm: &Comm,
    sendbuf: *const c_void,
    sendcount: impl Number,
    sendtype: MPI_Datatype,
    receives: &dyn Blocks,
) -> Result<Prepared> {
    // SAFETY: the program's buffers.
    unsafe {
        exchange(comm, sendbuf, receives, |blocks| {
            let input = bytes_if(!blocks.is_empty(), sendbuf, sendcount, 1, sendtype)?;
            let extents = vec![Extent { offset: 0, len: input.len() }; blocks.len()];
            Ok((input, extents))
        })
    }
}

unsafe fn own_to_each(
    comm: &Comm,
    sendbuf: *const c_void,
    sends: &dyn Blocks,
    receives: &dyn Blocks,
) -> Result<Prepared> {
    // SAFETY: the program's buffers.
    unsafe { exchange(comm, sendbuf, receives, |blocks| lay_out(sends, blocks.into_iter())) }
}

unsafe fn exchange(
    comm: &Comm,
    sendbuf: *const c_void,
    receives: &dyn Blocks,
    lay_out_sends: impl FnOnce(Vec<usize>) -> Result<(Bytes, Vec<Extent>)>,
) -> Result<Prepared> {
    let neighbours = comm.neighbours()?;
    ensure!(sendbuf != MPI_IN_PLACE, MPI_ERR_BUFFER, "MPI_IN_PLACE is not allowed here");
    let (input, sends) = lay_out_sends(neighbours.sends().map(|it| it.0).collect())?;
    // SAFETY: the program's buffer.
    let (output, receives) = unsafe { lay_out(receives, neighbours.receives().map(|it| it.0)) }?;
    distinct(&input, &output)?;
    let sends = neighbours.sends().map(|it| it.1).zip(sends).collect();
    let receives = neighbours.receives().map(|it| it.1).zip(receives).collect();
    let description = Description::Intra(Collective::Neighbours { sends, receives });
    Ok(Prepared::new(description, input, output, false))
}
