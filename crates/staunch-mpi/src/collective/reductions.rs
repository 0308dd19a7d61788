//! The collectives that combine data.

use staunch_core::collective::inter::InterCollective as Across;
use staunch_core::collective::{Collective as Within, Reduction};
use staunch_core::datatype::total;

use super::Description::{self, Inter, Intra};
use super::{Prepared, Role, distinct, is_in_place};
use crate::abi::*;
use crate::args::{self, Number};
use crate::buffer::Bytes;
use crate::comm::Comm;
use crate::datatype;
use crate::error::Result;
use crate::op;

/// A reduction's arguments on one rank. A count is absent where its buffer does not matter.
struct Operands {
    sendbuf: *const c_void,
    given: Option<usize>,
    recvbuf: *mut c_void,
    taken: Option<usize>,
    in_place: bool,
    datatype: MPI_Datatype,
    op: MPI_Op,
}

impl Operands {
    /// `describe` is told the shape of the whole operand.
    #[inline(always)]
    unsafe fn prepare(self, describe: impl FnOnce(Reduction) -> Description) -> Result<Prepared> {
        let Self { sendbuf, given, recvbuf, taken, in_place, datatype, op } = self;
        let (given, taken) = if in_place { (None, given) } else { (given, taken) };
        // SAFETY: the program's buffers.
        let (input, output) = unsafe {
            let input = given.map_or(Ok(Bytes::EMPTY), |it| Bytes::new(sendbuf, it, datatype))?;
            (input, taken.map_or(Ok(Bytes::EMPTY), |it| Bytes::new(recvbuf, it, datatype))?)
        };
        distinct(&input, &output)?;
        let (operation, whole) = op::resolve(op, datatype, input.len().max(output.len()))?;
        let prepared = Prepared::new(describe(whole), input, output, in_place);
        Ok(Prepared { operation: Some(operation), ..prepared })
    }
}

#[inline]
pub unsafe fn allreduce(
    comm: &Comm,
    sendbuf: *const c_void,
    recvbuf: *mut c_void,
    count: impl Number,
    datatype: MPI_Datatype,
    op: MPI_Op,
) -> Result<Prepared> {
    let (shape, count) = (comm.shape()?, Some(count.count("count")?));
    let in_place = is_in_place(shape, sendbuf);
    let operands =
        Operands { sendbuf, given: count, recvbuf, taken: count, in_place, datatype, op };
    let describe = |reduction| match shape.is_inter {
        true => Inter(Across::Allreduce { reduction }),
        false => Intra(Within::Allreduce { reduction, in_place }),
    };
    // SAFETY: the program's buffers.
    unsafe { operands.prepare(describe) }
}

#[inline]
pub unsafe fn reduce(
    comm: &Comm,
    sendbuf: *const c_void,
    recvbuf: *mut c_void,
    count: impl Number,
    datatype: MPI_Datatype,
    op: MPI_Op,
    root: c_int,
) -> Result<Prepared> {
    let role = Role::new(comm.shape()?, root)?;
    let in_place = role.is_in_place(sendbuf);
    let describe = |reduction| match role.across {
        Some(root) => Inter(Across::Reduce { root, reduction }),
        None => Intra(Within::Reduce { root: role.root, reduction, in_place }),
    };
    if !(role.is_root || role.is_member) {
        let nothing = describe(Reduction { count: 0, element: 1, commutative: true });
        return Ok(Prepared::new(nothing, Bytes::EMPTY, Bytes::EMPTY, false));
    }
    let count = count.count("count")?;
    let (given, taken) = (role.is_member.then_some(count), role.is_root.then_some(count));
    // SAFETY: the program's buffers.
    unsafe { Operands { sendbuf, given, recvbuf, taken, in_place, datatype, op }.prepare(describe) }
}

macro_rules! scans {
    ($($name:ident $inclusive:literal)*) => {$(
        pub unsafe fn $name(
            comm: &Comm,
            sendbuf: *const c_void,
            recvbuf: *mut c_void,
            count: impl Number,
            datatype: MPI_Datatype,
            op: MPI_Op,
        ) -> Result<Prepared> {
            let (shape, given) = (comm.intra()?, Some(count.count("count")?));
            let (inclusive, in_place) = ($inclusive, is_in_place(shape, sendbuf));
            let taken = given.filter(|_| inclusive || shape.rank > 0);
            let operands = Operands { sendbuf, given, recvbuf, taken, in_place, datatype, op };
            let describe = |reduction| Intra(Within::Scan { reduction, inclusive, in_place });
            // SAFETY: the program's buffers.
            unsafe { operands.prepare(describe) }
        }
    )*};
}

scans!(scan true exscan false);

pub unsafe fn reduce_scatter_block(
    comm: &Comm,
    sendbuf: *const c_void,
    recvbuf: *mut c_void,
    recvcount: impl Number,
    datatype: MPI_Datatype,
    op: MPI_Op,
) -> Result<Prepared> {
    let (shape, count) = (comm.shape()?, recvcount.count("recvcount")?);
    let (size, in_place) = (shape.local.size() as usize, is_in_place(shape, sendbuf));
    let (given, taken) = (Some(total(count, size)?), Some(count));
    let describe = |whole: Reduction| {
        let reduction = Reduction { count: whole.count / size, ..whole };
        match shape.is_inter {
            true => Inter(Across::ReduceScatter { reduction }),
            false => Intra(Within::ReduceScatter { reduction, in_place }),
        }
    };
    let operands = Operands { sendbuf, given, recvbuf, taken, in_place, datatype, op };
    // SAFETY: the program's buffers.
    own_block(unsafe { operands.prepare(describe) }?, count, datatype)
}

pub unsafe fn reduce_scatter(
    comm: &Comm,
    sendbuf: *const c_void,
    recvbuf: *mut c_void,
    recvcounts: *const impl Number,
    datatype: MPI_Datatype,
    op: MPI_Op,
) -> Result<Prepared> {
    let shape = comm.shape()?;
    // SAFETY: the program's array.
    let counts = unsafe { args::slice(recvcounts, shape.local.size() as usize, "recvcounts") }?;
    let counts = counts.iter().map(|it| it.count("a block's count")).collect::<Result<Vec<_>>>()?;
    let sum = total(counts.iter().copied().fold(0, usize::saturating_add), 1)?;
    let (own, in_place) = (counts[shape.rank as usize], is_in_place(shape, sendbuf));
    let describe = |Reduction { count, element, commutative }| {
        // A derived datatype may hold several of a predefined operation's elements.
        let counts = counts.into_iter().map(|it| it * (count / sum.max(1))).collect();
        match shape.is_inter {
            true => Inter(Across::ReduceScatterv { counts, element, commutative }),
            false => Intra(Within::ReduceScatterv { counts, element, commutative, in_place }),
        }
    };
    let (given, taken) = (Some(sum), Some(own));
    let operands = Operands { sendbuf, given, recvbuf, taken, in_place, datatype, op };
    // SAFETY: the program's buffers.
    own_block(unsafe { operands.prepare(describe) }?, own, datatype)
}

/// In place, the output is the whole operand, and only its front is the result.
fn own_block(prepared: Prepared, count: usize, datatype: MPI_Datatype) -> Result<Prepared> {
    Ok(Prepared { results: count * datatype::get(datatype)?.map().size(), ..prepared })
}
