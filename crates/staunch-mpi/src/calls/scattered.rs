//! Sends and receives of data that is not contiguous, which the engine packs and unpacks as it goes.

use staunch_core::SendMode;
use staunch_core::datatype::{ScatteredSink, ScatteredSource};
use staunch_runtime::Engine;

use crate::abi::*;
use crate::args::{Number, Out};
use crate::buffer::Array;
use crate::comm;
use crate::datatype::predefined;
use crate::error::Result;
use crate::plain::Plain;
use crate::process;
use crate::request::{SENT, State, with_store};
use crate::transfer::{self, Address, Filter};

/// The array, if it is good and not contiguous. The plain form of each call deals with the rest.
#[inline(always)]
fn array(buf: *const c_void, count: impl Number, datatype: MPI_Datatype) -> Option<Array> {
    if predefined::basic_size(datatype).is_some() {
        return None;
    }
    Array::new(buf, 0, count.count("count").ok()?, datatype).ok().filter(|it| !it.is_contiguous())
}

/// # Safety
/// The data stays valid for as long as an operation uses it.
#[inline(always)]
pub unsafe fn source(
    (buf, count, datatype): (*const c_void, impl Number, MPI_Datatype),
) -> Option<ScatteredSource> {
    let Array { origin, definition, len, .. } = array(buf, count, datatype)?;
    // SAFETY: the caller's promise.
    unsafe { ScatteredSource::new(&definition.map, origin, len) }
}

/// # Safety
/// As for [`source`].
#[inline(always)]
pub unsafe fn sink(
    (buf, count, datatype): (*mut c_void, impl Number, MPI_Datatype),
) -> Option<ScatteredSink> {
    let Array { origin, definition, len, .. } = array(buf, count, datatype)?;
    // SAFETY: the caller's promise.
    unsafe { ScatteredSink::new(&definition.map, origin, len) }
}

#[inline(always)]
pub fn send(
    data: ScatteredSource,
    (dest, tag, comm): (c_int, c_int, MPI_Comm),
    mode: SendMode,
) -> Result {
    let to = Address::new(comm::get(comm)?, dest, tag)?;
    let mut turn = process::enter()?;
    if to.try_send_scattered(&mut turn, &data, mode) {
        return Ok(());
    }
    let state = to.start_scattered(&mut turn, data, mode)?;
    transfer::check(transfer::complete(&mut turn, state))
}

/// # Safety
/// `request` is null or writable.
#[inline(always)]
pub unsafe fn isend(
    data: ScatteredSource,
    (dest, tag, comm): (c_int, c_int, MPI_Comm),
    mode: SendMode,
    request: *mut MPI_Request,
) -> Result {
    let to = Address::new(comm::get(comm)?, dest, tag)?;
    // SAFETY: the caller's promise.
    let request = unsafe { Out::new(request, "request") }?;
    let mut turn = process::enter()?;
    request.set(if to.try_start_send_scattered(&mut turn, &data, mode) {
        SENT
    } else {
        issue(&mut turn, comm, |engine| to.start_scattered(engine, data, mode))?
    });
    Ok(())
}

/// # Safety
/// `status` is `MPI_STATUS_IGNORE`, or writable.
#[inline(always)]
pub unsafe fn recv(
    into: ScatteredSink,
    (source, tag, comm): (c_int, c_int, MPI_Comm),
    status: *mut MPI_Status,
) -> Result {
    let filter = Filter::new(comm::get(comm)?, source, tag)?;
    let mut turn = process::enter()?;
    let state = filter.start_scattered(&mut turn, into)?;
    // SAFETY: the caller's promise.
    transfer::check(unsafe { transfer::complete_receive(&mut turn, state, status) })
}

/// Starts a receive, if its array is not contiguous and it only has to be posted.
///
/// # Safety
/// As for [`source`].
#[inline(always)]
pub unsafe fn post(
    (buf, count, datatype): (*mut c_void, impl Number, MPI_Datatype),
    from @ (.., comm): (c_int, c_int, MPI_Comm),
) -> Option<MPI_Request> {
    // SAFETY: the caller's promise.
    unsafe { Plain::of(array(buf, count, datatype)?, from)?.post_scattered(comm) }
}

/// # Safety
/// `request` is null or writable.
#[inline(never)]
pub unsafe fn irecv(
    into: ScatteredSink,
    (source, tag, comm): (c_int, c_int, MPI_Comm),
    request: *mut MPI_Request,
) -> Result {
    let filter = Filter::new(comm::get(comm)?, source, tag)?;
    // SAFETY: the caller's promise.
    let request = unsafe { Out::new(request, "request") }?;
    let start = |engine: &mut Engine| filter.start_scattered(engine, into);
    issue(&mut *process::enter()?, comm, start).map(|handle| request.set(handle))
}

#[inline(always)]
fn issue(
    engine: &mut Engine,
    comm: MPI_Comm,
    start: impl FnOnce(&mut Engine) -> Result<State>,
) -> Result<MPI_Request> {
    with_store(engine, |engine, store| store.issue(comm, || start(engine)))
}
