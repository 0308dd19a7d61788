//! The blocking, nonblocking and persistent forms of every collective.

use crate::abi::*;
use crate::args::{Number, Out};
use crate::collective::prepare;
use crate::comm::CommRef;
use crate::error::Result;
use crate::{comm, info, plain};

#[inline(always)]
fn populated(handle: MPI_Comm) -> Result<&'static CommRef> {
    let comm = comm::get(handle)?;
    comm.shape()?.check_populated()?;
    Ok(comm)
}

/// Each entry has the three forms' names for some collectives, then their parameters before `comm`.
macro_rules! collectives {
    ($($($blocking:ident $nonblocking:ident $persistent:ident),+ => $generics:tt $parameters:tt)*) => {
        $($(collectives!(@one $blocking $nonblocking $persistent $generics $parameters);)+)*
    };
    (@one $blocking:ident $nonblocking:ident $persistent:ident
     [$($number:ident)*] ($($name:ident: $type:ty),*)) => {
        #[inline(never)]
        pub unsafe fn $blocking<$($number: Number),*>($($name: $type,)* comm: MPI_Comm) -> Result {
            let comm = populated(comm)?;
            // SAFETY: the program's pointers.
            unsafe { prepare::$blocking(comm, $($name),*) }?.block(comm)
        }

        pub unsafe fn $nonblocking<$($number: Number),*>(
            $($name: $type,)* comm: MPI_Comm, request: *mut MPI_Request,
        ) -> Result {
            let comm = populated(comm)?;
            // SAFETY: the program's pointers.
            unsafe {
                Out::new(request, "request")?
                    .set(prepare::$blocking(comm, $($name),*)?.nonblocking(comm)?);
            }
            Ok(())
        }

        pub unsafe fn $persistent<$($number: Number),*>(
            $($name: $type,)* comm: MPI_Comm, info: MPI_Info, request: *mut MPI_Request,
        ) -> Result {
            let comm = populated(comm)?;
            info::check(info)?;
            // SAFETY: the program's pointers.
            unsafe {
                Out::new(request, "request")?
                    .set(prepare::$blocking(comm, $($name),*)?.persistent(comm)?);
            }
            Ok(())
        }
    };
}

// `N` is the type of counts, and `D` that of displacements.
collectives! {
    barrier ibarrier barrier_init => [] ()

    bcast ibcast bcast_init => [N]
    (buffer: *mut c_void, count: N, datatype: MPI_Datatype, root: c_int)

    gather igather gather_init,
    scatter iscatter scatter_init => [N]
    (sendbuf: *const c_void, sendcount: N, sendtype: MPI_Datatype,
     recvbuf: *mut c_void, recvcount: N, recvtype: MPI_Datatype, root: c_int)

    gatherv igatherv gatherv_init => [N D]
    (sendbuf: *const c_void, sendcount: N, sendtype: MPI_Datatype,
     recvbuf: *mut c_void, recvcounts: *const N, displs: *const D, recvtype: MPI_Datatype,
     root: c_int)

    scatterv iscatterv scatterv_init => [N D]
    (sendbuf: *const c_void, sendcounts: *const N, displs: *const D, sendtype: MPI_Datatype,
     recvbuf: *mut c_void, recvcount: N, recvtype: MPI_Datatype, root: c_int)

    allgather iallgather allgather_init,
    alltoall ialltoall alltoall_init,
    neighbor_allgather ineighbor_allgather neighbor_allgather_init,
    neighbor_alltoall ineighbor_alltoall neighbor_alltoall_init => [N]
    (sendbuf: *const c_void, sendcount: N, sendtype: MPI_Datatype,
     recvbuf: *mut c_void, recvcount: N, recvtype: MPI_Datatype)

    allgatherv iallgatherv allgatherv_init,
    neighbor_allgatherv ineighbor_allgatherv neighbor_allgatherv_init => [N D]
    (sendbuf: *const c_void, sendcount: N, sendtype: MPI_Datatype,
     recvbuf: *mut c_void, recvcounts: *const N, displs: *const D, recvtype: MPI_Datatype)

    alltoallv ialltoallv alltoallv_init,
    neighbor_alltoallv ineighbor_alltoallv neighbor_alltoallv_init => [N D]
    (sendbuf: *const c_void, sendcounts: *const N, sdispls: *const D, sendtype: MPI_Datatype,
     recvbuf: *mut c_void, recvcounts: *const N, rdispls: *const D, recvtype: MPI_Datatype)

    alltoallw ialltoallw alltoallw_init,
    neighbor_alltoallw ineighbor_alltoallw neighbor_alltoallw_init => [N D]
    (sendbuf: *const c_void, sendcounts: *const N, sdispls: *const D, sendtypes: *const MPI_Datatype,
     recvbuf: *mut c_void, recvcounts: *const N, rdispls: *const D, recvtypes: *const MPI_Datatype)

    reduce ireduce reduce_init => [N]
    (sendbuf: *const c_void, recvbuf: *mut c_void, count: N, datatype: MPI_Datatype, op: MPI_Op,
     root: c_int)

    allreduce_of_any_kind iallreduce allreduce_init,
    scan iscan scan_init,
    exscan iexscan exscan_init,
    reduce_scatter_block ireduce_scatter_block reduce_scatter_block_init => [N]
    (sendbuf: *const c_void, recvbuf: *mut c_void, count: N, datatype: MPI_Datatype, op: MPI_Op)

    reduce_scatter ireduce_scatter reduce_scatter_init => [N]
    (sendbuf: *const c_void, recvbuf: *mut c_void, recvcounts: *const N, datatype: MPI_Datatype,
     op: MPI_Op)
}

#[inline(always)]
pub unsafe fn allreduce(
    sendbuf: *const c_void,
    recvbuf: *mut c_void,
    count: impl Number,
    datatype: MPI_Datatype,
    op: MPI_Op,
    comm: MPI_Comm,
) -> Result {
    // SAFETY: the program's buffers.
    unsafe {
        plain::allreduce((sendbuf, recvbuf), (count, datatype, op), comm)
            .unwrap_or_else(|| allreduce_of_any_kind(sendbuf, recvbuf, count, datatype, op, comm))
    }
}
