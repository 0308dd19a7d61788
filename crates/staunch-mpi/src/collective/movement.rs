//! The collectives that only move data.

use staunch_core::collective::inter::InterCollective as Across;
use staunch_core::collective::{Collective as Within, Invalid};

use super::Description::{Inter, Intra};
use super::blocks::{self, Blocks, lay_out};
use super::{Prepared, Role, bytes_if, distinct, is_in_place};
use crate::abi::*;
use crate::args::Number;
use crate::buffer::Bytes;
use crate::comm::Comm;
use crate::error::Result;

/// The numbers of the blocks, if this rank has any.
fn all_if(matters: bool, size: u32) -> impl Iterator<Item = usize> {
    0..if matters { size as usize } else { 0 }
}

fn same_length(sent: usize, expected: usize) -> Result {
    if sent == expected { Ok(()) } else { Err(Invalid::OwnLength { sent, expected }.into()) }
}

/// It is `unsafe` only to be like the others.
#[inline]
pub unsafe fn barrier(comm: &Comm) -> Result<Prepared> {
    let description =
        if comm.shape()?.is_inter { Inter(Across::Barrier) } else { Intra(Within::Barrier) };
    Ok(Prepared::new(description, Bytes::EMPTY, Bytes::EMPTY, false))
}

#[inline]
pub unsafe fn bcast(
    comm: &Comm,
    buffer: *mut c_void,
    count: impl Number,
    datatype: MPI_Datatype,
    root: c_int,
) -> Result<Prepared> {
    let Role { across, root, is_root, is_member } = Role::new(comm.shape()?, root)?;
    // SAFETY: the program's buffer.
    let data = unsafe { bytes_if(is_root || is_member, buffer, count, 1, datatype) }?;
    let len = data.len();
    let description = match across {
        Some(root) => Inter(Across::Broadcast { root, len }),
        None => Intra(Within::Broadcast { root, len }),
    };
    let results = if is_root { 0 } else { len };
    Ok(Prepared { results, ..Prepared::new(description, Bytes::EMPTY, data, is_root) })
}

pub unsafe fn gather<N: Number>(
    comm: &Comm,
    sendbuf: *const c_void,
    sendcount: N,
    sendtype: MPI_Datatype,
    recvbuf: *mut c_void,
    recvcount: N,
    recvtype: MPI_Datatype,
    root: c_int,
) -> Result<Prepared> {
    let shape = comm.shape()?;
    let (role, size) = (Role::new(shape, root)?, shape.peers.size());
    let in_place = role.is_in_place(sendbuf);
    // SAFETY: the program's buffers.
    let (own, all) = unsafe {
        let own = bytes_if(role.is_member && !in_place, sendbuf, sendcount, 1, sendtype)?;
        (own, bytes_if(role.is_root, recvbuf, recvcount, size, recvtype)?)
    };
    let len = if role.is_root { all.len() / size as usize } else { own.len() };
    if role.is_member && !in_place {
        same_length(own.len(), len)?;
    }
    let description = match role.across {
        Some(root) => Inter(Across::Gather { root, len }),
        None => Intra(Within::Gather { root: role.root, len, in_place }),
    };
    Ok(Prepared::new(description, own, all, in_place))
}

pub unsafe fn scatter<N: Number>(
    comm: &Comm,
    sendbuf: *const c_void,
    sendcount: N,
    sendtype: MPI_Datatype,
    recvbuf: *mut c_void,
    recvcount: N,
    recvtype: MPI_Datatype,
    root: c_int,
) -> Result<Prepared> {
    let shape = comm.shape()?;
    let (role, size) = (Role::new(shape, root)?, shape.peers.size());
    let in_place = role.is_in_place(recvbuf);
    // SAFETY: the program's buffers.
    let (all, own) = unsafe {
        let all = bytes_if(role.is_root, sendbuf, sendcount, size, sendtype)?;
        (all, bytes_if(role.is_member && !in_place, recvbuf, recvcount, 1, recvtype)?)
    };
    let len = if role.is_root { all.len() / size as usize } else { own.len() };
    if role.is_member && !in_place {
        same_length(len, own.len())?;
    }
    let description = match role.across {
        Some(root) => Inter(Across::Scatter { root, len }),
        None => Intra(Within::Scatter { root: role.root, len, in_place }),
    };
    Ok(Prepared::new(description, all, own, false))
}

pub unsafe fn gatherv<N: Number>(
    comm: &Comm,
    sendbuf: *const c_void,
    sendcount: N,
    sendtype: MPI_Datatype,
    recvbuf: *mut c_void,
    recvcounts: *const N,
    displs: *const impl Number,
    recvtype: MPI_Datatype,
    root: c_int,
) -> Result<Prepared> {
    let shape = comm.shape()?;
    let role = Role::new(shape, root)?;
    let in_place = role.is_in_place(sendbuf);
    // SAFETY: the program's buffers and arrays.
    let (own, (all, extents)) = unsafe {
        let own = bytes_if(role.is_member && !in_place, sendbuf, sendcount, 1, sendtype)?;
        let blocks = blocks::varying(recvbuf, recvcounts, displs, recvtype);
        (own, lay_out(&blocks, all_if(role.is_root, shape.peers.size()))?)
    };
    let description = match role.across {
        Some(root) => Inter(Across::Gatherv { root, len: own.len(), extents }),
        None => Intra(Within::Gatherv { root: role.root, len: own.len(), extents, in_place }),
    };
    Ok(Prepared::new(description, own, all, in_place))
}

pub unsafe fn scatterv<N: Number>(
    comm: &Comm,
    sendbuf: *const c_void,
    sendcounts: *const N,
    displs: *const impl Number,
    sendtype: MPI_Datatype,
    recvbuf: *mut c_void,
    recvcount: N,
    recvtype: MPI_Datatype,
    root: c_int,
) -> Result<Prepared> {
    let shape = comm.shape()?;
    let role = Role::new(shape, root)?;
    let in_place = role.is_in_place(recvbuf);
    // SAFETY: the program's buffers and arrays.
    let ((all, extents), own) = unsafe {
        let blocks = blocks::varying(sendbuf, sendcounts, displs, sendtype);
        let all = lay_out(&blocks, all_if(role.is_root, shape.peers.size()))?;
        (all, bytes_if(role.is_member && !in_place, recvbuf, recvcount, 1, recvtype)?)
    };
    let description = match role.across {
        Some(root) => Inter(Across::Scatterv { root, len: own.len(), extents }),
        None => Intra(Within::Scatterv { root: role.root, len: own.len(), extents, in_place }),
    };
    Ok(Prepared::new(description, all, own, false))
}

pub unsafe fn allgather<N: Number>(
    comm: &Comm,
    sendbuf: *const c_void,
    sendcount: N,
    sendtype: MPI_Datatype,
    recvbuf: *mut c_void,
    recvcount: N,
    recvtype: MPI_Datatype,
) -> Result<Prepared> {
    let shape = comm.shape()?;
    let (size, in_place) = (shape.peers.size(), is_in_place(shape, sendbuf));
    // SAFETY: the program's buffers.
    let (own, all) = unsafe {
        let own = bytes_if(!in_place, sendbuf, sendcount, 1, sendtype)?;
        (own, bytes_if(true, recvbuf, recvcount, size, recvtype)?)
    };
    let (sent, received) = (own.len(), all.len() / size as usize);
    let description = if shape.is_inter {
        Inter(Across::Allgather { sent, received })
    } else {
        same_length(if in_place { received } else { sent }, received)?;
        Intra(Within::Allgather { len: received, in_place })
    };
    Ok(Prepared::new(description, own, all, in_place))
}

pub unsafe fn allgatherv<N: Number>(
    comm: &Comm,
    sendbuf: *const c_void,
    sendcount: N,
    sendtype: MPI_Datatype,
    recvbuf: *mut c_void,
    recvcounts: *const N,
    displs: *const impl Number,
    recvtype: MPI_Datatype,
) -> Result<Prepared> {
    let shape = comm.shape()?;
    let in_place = is_in_place(shape, sendbuf);
    // SAFETY: the program's buffers and arrays.
    let (own, (all, extents)) = unsafe {
        let own = bytes_if(!in_place, sendbuf, sendcount, 1, sendtype)?;
        let blocks = blocks::varying(recvbuf, recvcounts, displs, recvtype);
        (own, lay_out(&blocks, all_if(true, shape.peers.size()))?)
    };
    let description = if shape.is_inter {
        Inter(Across::Allgatherv { len: own.len(), extents })
    } else {
        let expected = extents[shape.rank as usize].len;
        same_length(if in_place { expected } else { own.len() }, expected)?;
        Intra(Within::Allgatherv { extents, in_place })
    };
    Ok(Prepared::new(description, own, all, in_place))
}

pub unsafe fn alltoall<N: Number>(
    comm: &Comm,
    sendbuf: *const c_void,
    sendcount: N,
    sendtype: MPI_Datatype,
    recvbuf: *mut c_void,
    recvcount: N,
    recvtype: MPI_Datatype,
) -> Result<Prepared> {
    let shape = comm.shape()?;
    let (size, in_place) = (shape.peers.size(), is_in_place(shape, sendbuf));
    // SAFETY: the program's buffers.
    let (input, output) = unsafe {
        let input = bytes_if(!in_place, sendbuf, sendcount, size, sendtype)?;
        (input, bytes_if(true, recvbuf, recvcount, size, recvtype)?)
    };
    distinct(&input, &output)?;
    let (sent, received) = (input.len() / size as usize, output.len() / size as usize);
    let description = if shape.is_inter {
        Inter(Across::Alltoall { sent, received })
    } else {
        same_length(if in_place { received } else { sent }, received)?;
        Intra(Within::Alltoall { len: received, in_place })
    };
    Ok(Prepared::new(description, input, output, in_place))
}

/// Defines the `v` or the `w` form of an exchange, as `$exchange` with blocks of this `$kind`.
macro_rules! listed {
    ($name:ident, $exchange:ident, $kind:ident, $types:ty) => {
        pub unsafe fn $name<N: Number, D: Number>(
            comm: &Comm,
            sendbuf: *const c_void,
            sendcounts: *const N,
            sdispls: *const D,
            sendtypes: $types,
            recvbuf: *mut c_void,
            recvcounts: *const N,
            rdispls: *const D,
            recvtypes: $types,
        ) -> Result<Prepared> {
            // SAFETY: the program's buffers and arrays.
            unsafe {
                let sends = blocks::$kind(sendbuf, sendcounts, sdispls, sendtypes);
                let receives = blocks::$kind(recvbuf, recvcounts, rdispls, recvtypes);
                $exchange(comm, sendbuf, &sends, &receives)
            }
        }
    };
}
pub(super) use listed;

listed!(alltoallv, with_all, varying, MPI_Datatype);
listed!(alltoallw, with_all, mixed, *const MPI_Datatype);

unsafe fn with_all(
    comm: &Comm,
    sendbuf: *const c_void,
    sends: &dyn Blocks,
    receives: &dyn Blocks,
) -> Result<Prepared> {
    let shape = comm.shape()?;
    let (size, in_place) = (shape.peers.size(), is_in_place(shape, sendbuf));
    // SAFETY: the program's buffers.
    let ((input, sends), (output, receives)) = unsafe {
        (lay_out(sends, all_if(!in_place, size))?, lay_out(receives, all_if(true, size))?)
    };
    distinct(&input, &output)?;
    let description = if shape.is_inter {
        Inter(Across::Alltoallv { sends, receives })
    } else {
        Intra(Within::Alltoallv { sends, receives, in_place })
    };
    Ok(Prepared::new(description, input, output, in_place))
}
