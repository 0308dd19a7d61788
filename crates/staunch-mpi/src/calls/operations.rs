//! The program's own operations, and local reduction.

use crate::abi::*;
use crate::args::{Number, Out};
use crate::buffer::{Array, Incoming, Outgoing};
use crate::error::{Error, Result, ensure};
use crate::op::{self, OPS, UserFunction, UserOp};

pub unsafe fn op_create(user_fn: MPI_User_function, commute: c_int, op: *mut MPI_Op) -> Result {
    // SAFETY: the program's pointer.
    create(user_fn.map(UserFunction::Plain), commute, unsafe { Out::new(op, "op") }?)
}

pub unsafe fn op_create_c(user_fn: MPI_User_function_c, commute: c_int, op: *mut MPI_Op) -> Result {
    // SAFETY: the program's pointer.
    create(user_fn.map(UserFunction::Large), commute, unsafe { Out::new(op, "op") }?)
}

fn create(function: Option<UserFunction>, commute: c_int, op: Out<MPI_Op>) -> Result {
    let function = function.ok_or_else(|| Error::new(MPI_ERR_ARG, "user_fn is a null pointer"))?;
    op.set(OPS.insert(UserOp { function, commutative: commute != 0 })?);
    Ok(())
}

pub unsafe fn op_free(op: *mut MPI_Op) -> Result {
    // SAFETY: the program's pointer.
    let op = unsafe { Out::new(op, "op") }?;
    OPS.remove(op.get())?;
    op.set(MPI_OP_NULL);
    Ok(())
}

pub unsafe fn op_commutative(op: MPI_Op, commute: *mut c_int) -> Result {
    let commutative = match op {
        MPI_REPLACE | MPI_NO_OP => false,
        _ => op::operator(op).is_some() || OPS.get(op)?.commutative,
    };
    // SAFETY: the program's pointer.
    unsafe { Out::new(commute, "commute") }?.set(commutative.into());
    Ok(())
}

pub unsafe fn reduce_local(
    inbuf: *const c_void,
    inoutbuf: *mut c_void,
    count: impl Number,
    datatype: MPI_Datatype,
    op: MPI_Op,
) -> Result {
    let array = |buf| Array::new(buf, 0, count.count("count")?, datatype);
    let (left, right) = (array(inbuf)?, array(inoutbuf)?);
    ensure!(left.len == 0 || inbuf != inoutbuf, MPI_ERR_BUFFER, "inbuf and inoutbuf are the same");
    // SAFETY: the program's buffers.
    unsafe {
        if let Some(operator) = op::operator(op) {
            let kernel = op::kernel(operator, datatype)?;
            let left = Outgoing::new(inbuf, count, datatype)?;
            let right = Incoming::new(inoutbuf, count, datatype)?;
            kernel.apply(left.source(), right.filled_sink().as_source(), right.sink());
            right.finish(right.len());
        } else {
            let extent = left.definition.map.extent();
            OPS.get(op)?.function.call(left.origin, right.origin, left.count, datatype, extent);
        }
    }
    Ok(())
}
