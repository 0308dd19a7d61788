//! Put, get, accumulate and the atomics.

use staunch_core::memory::{Sink, Source};
use staunch_core::reduce::Operator;
use staunch_core::window::{Action, Update};

use crate::abi::*;
use crate::access::{Local, Target};
use crate::args::Number;
use crate::buffer::Array;
use crate::datatype::{self, predefined};
use crate::error::{Result, ensure};
use crate::op;

/// It is kept apart so that the arguments of a plain copy stay in registers.
#[inline(never)]
unsafe fn start_put<N: Number>(
    origin: Local<N>,
    target: Target<N>,
    request: Option<*mut MPI_Request>,
) -> Result {
    // SAFETY: the program's pointers.
    unsafe { target.transfer(request, || origin.data("origin").map(Action::Put)) }
}

#[inline(always)]
pub unsafe fn put<N: Number>(
    origin_addr: *const c_void,
    origin_count: N,
    origin_datatype: MPI_Datatype,
    rank: c_int,
    disp: MPI_Aint,
    count: N,
    datatype: MPI_Datatype,
    win: MPI_Win,
) -> Result {
    let origin = Local(origin_addr, origin_count, origin_datatype);
    let target = Target { rank, disp, count, datatype, win };
    // SAFETY: the program's pointers.
    unsafe {
        let Some([local, remote]) = target.reach(origin) else {
            return start_put(origin, target, None);
        };
        remote.fill_from(local.as_source());
    }
    Ok(())
}

pub unsafe fn rput<N: Number>(
    origin_addr: *const c_void,
    origin_count: N,
    origin_datatype: MPI_Datatype,
    rank: c_int,
    disp: MPI_Aint,
    count: N,
    datatype: MPI_Datatype,
    win: MPI_Win,
    request: *mut MPI_Request,
) -> Result {
    let origin = Local(origin_addr, origin_count, origin_datatype);
    // SAFETY: the program's pointers.
    unsafe { start_put(origin, Target { rank, disp, count, datatype, win }, Some(request)) }
}

/// It is kept apart so that the arguments of a plain copy stay in registers.
#[inline(never)]
unsafe fn start_get<N: Number>(
    origin: Local<N>,
    target: Target<N>,
    request: Option<*mut MPI_Request>,
) -> Result {
    // SAFETY: the program's pointers.
    unsafe { target.transfer(request, || origin.room("origin").map(Action::Get)) }
}

#[inline(always)]
pub unsafe fn get<N: Number>(
    origin_addr: *mut c_void,
    origin_count: N,
    origin_datatype: MPI_Datatype,
    rank: c_int,
    disp: MPI_Aint,
    count: N,
    datatype: MPI_Datatype,
    win: MPI_Win,
) -> Result {
    let origin = Local(origin_addr, origin_count, origin_datatype);
    let target = Target { rank, disp, count, datatype, win };
    // SAFETY: the program's pointers.
    unsafe {
        let Some([local, remote]) = target.reach(origin) else {
            return start_get(origin, target, None);
        };
        local.fill_from(remote.as_source());
    }
    Ok(())
}

pub unsafe fn rget<N: Number>(
    origin_addr: *mut c_void,
    origin_count: N,
    origin_datatype: MPI_Datatype,
    rank: c_int,
    disp: MPI_Aint,
    count: N,
    datatype: MPI_Datatype,
    win: MPI_Win,
    request: *mut MPI_Request,
) -> Result {
    let origin = Local(origin_addr, origin_count, origin_datatype);
    // SAFETY: the program's pointers.
    unsafe { start_get(origin, Target { rank, disp, count, datatype, win }, Some(request)) }
}

pub unsafe fn accumulate<N: Number>(
    origin_addr: *const c_void,
    origin_count: N,
    origin_datatype: MPI_Datatype,
    rank: c_int,
    disp: MPI_Aint,
    count: N,
    datatype: MPI_Datatype,
    op: MPI_Op,
    win: MPI_Win,
) -> Result {
    let origin = Local(origin_addr, origin_count, origin_datatype);
    let target = Target { rank, disp, count, datatype, win };
    // SAFETY: the program's pointers.
    unsafe { target.transfer(None, || target.accumulation(op, origin, None)) }
}

pub unsafe fn get_accumulate<N: Number>(
    origin_addr: *const c_void,
    origin_count: N,
    origin_datatype: MPI_Datatype,
    result_addr: *mut c_void,
    result_count: N,
    result_datatype: MPI_Datatype,
    rank: c_int,
    disp: MPI_Aint,
    count: N,
    datatype: MPI_Datatype,
    op: MPI_Op,
    win: MPI_Win,
) -> Result {
    let origin = Local(origin_addr, origin_count, origin_datatype);
    let result = Local(result_addr, result_count, result_datatype);
    let target = Target { rank, disp, count, datatype, win };
    // SAFETY: the program's pointers.
    unsafe { target.transfer(None, || target.accumulation(op, origin, Some(result))) }
}

pub unsafe fn raccumulate<N: Number>(
    origin_addr: *const c_void,
    origin_count: N,
    origin_datatype: MPI_Datatype,
    rank: c_int,
    disp: MPI_Aint,
    count: N,
    datatype: MPI_Datatype,
    op: MPI_Op,
    win: MPI_Win,
    request: *mut MPI_Request,
) -> Result {
    let origin = Local(origin_addr, origin_count, origin_datatype);
    let target = Target { rank, disp, count, datatype, win };
    // SAFETY: the program's pointers.
    unsafe { target.transfer(Some(request), || target.accumulation(op, origin, None)) }
}

pub unsafe fn rget_accumulate<N: Number>(
    origin_addr: *const c_void,
    origin_count: N,
    origin_datatype: MPI_Datatype,
    result_addr: *mut c_void,
    result_count: N,
    result_datatype: MPI_Datatype,
    rank: c_int,
    disp: MPI_Aint,
    count: N,
    datatype: MPI_Datatype,
    op: MPI_Op,
    win: MPI_Win,
    request: *mut MPI_Request,
) -> Result {
    let origin = Local(origin_addr, origin_count, origin_datatype);
    let result = Local(result_addr, result_count, result_datatype);
    let target = Target { rank, disp, count, datatype, win };
    // SAFETY: the program's pointers.
    unsafe { target.transfer(Some(request), || target.accumulation(op, origin, Some(result))) }
}

pub unsafe fn fetch_and_op(
    origin_addr: *const c_void,
    result_addr: *mut c_void,
    datatype: MPI_Datatype,
    rank: c_int,
    disp: MPI_Aint,
    op: MPI_Op,
    win: MPI_Win,
) -> Result {
    let (origin, result) = (Local(origin_addr, 1, datatype), Local(result_addr, 1, datatype));
    let target = Target { rank, disp, count: 1, datatype, win };
    let action = || {
        let is_predefined = datatype::get(datatype)?.definition.permanent.is_some();
        ensure!(is_predefined, MPI_ERR_TYPE, "the datatype is not a predefined one");
        // SAFETY: the program's pointers.
        unsafe { target.accumulation(op, origin, Some(result)) }
    };
    // SAFETY: there is no request.
    unsafe { target.transfer(None, action) }
}

pub unsafe fn compare_and_swap(
    origin_addr: *const c_void,
    compare_addr: *const c_void,
    result_addr: *mut c_void,
    datatype: MPI_Datatype,
    rank: c_int,
    disp: MPI_Aint,
    win: MPI_Win,
) -> Result {
    let has = |named, operator| op::kernel_on(operator, named).is_some();
    let is_exact = |named| has(named, Operator::BitAnd) || has(named, Operator::LogicalAnd);
    let action = || {
        let is_allowed = predefined::get(datatype).is_some_and(is_exact);
        ensure!(is_allowed, MPI_ERR_TYPE, "the datatype is not an integer, a logical or a byte");
        let (Array { lowest, len, .. }, mut expected) =
            (Local(compare_addr, 1, datatype).array("compare")?, [0; 16]);
        // SAFETY: the program's pointers.
        unsafe {
            Sink::from(&mut expected[..]).fill_from(Source::from_raw(lowest, len));
            let operand = Local(origin_addr, 1, datatype).data("origin")?;
            let result = Some(Local(result_addr, 1, datatype).room("result")?);
            Ok(Action::Update { update: Update::SwapIf(expected), element: len, operand, result })
        }
    };
    // SAFETY: there is no request.
    unsafe { Target { rank, disp, count: 1, datatype, win }.transfer(None, action) }
}
