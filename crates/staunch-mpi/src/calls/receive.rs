//! Receives: blocking, nonblocking and persistent.

use std::sync::Arc;

use staunch_core::Outcome;

use super::scattered;
use crate::abi::*;
use crate::args::{Number, Out};
use crate::buffer::Incoming;
use crate::comm::{self, CommRef};
use crate::error::Result;
use crate::plain::Plain;
use crate::process;
use crate::request::{self, Epilogue, Extra, Restart, State, with_store};
use crate::transfer::{self, Filter, Transfer};

/// What is left of a blocking receive after its turn.
#[inline(always)]
pub(super) fn finish(buffer: &Incoming, outcome: Outcome) -> Result {
    transfer::deliver(buffer, outcome);
    transfer::check(outcome)
}

pub(super) fn delivery(buffer: Arc<Incoming>) -> Option<Box<dyn Epilogue>> {
    Some(Box::new(move |outcome| {
        transfer::deliver(&buffer, outcome);
        Ok(())
    }))
}

#[inline(always)]
unsafe fn checked(
    (buf, count, datatype): (*mut c_void, impl Number, MPI_Datatype),
    (source, tag, comm): (c_int, c_int, MPI_Comm),
) -> Result<(&'static CommRef, Incoming, Filter)> {
    let comm = comm::get(comm)?;
    // SAFETY: the program's buffer.
    let buffer = unsafe { Incoming::new(buf, count, datatype) }?;
    Ok((comm, buffer, Filter::new(comm, source, tag)?))
}

#[inline(always)]
pub unsafe fn recv(
    buf: *mut c_void,
    count: impl Number,
    datatype: MPI_Datatype,
    source: c_int,
    tag: c_int,
    comm: MPI_Comm,
    status: *mut MPI_Status,
) -> Result {
    // SAFETY: the program's pointers.
    unsafe {
        if let Some(plain) = Plain::new((buf.cast_const(), count, datatype), (source, tag, comm))
            && let Some(result) = plain.receive(status)
        {
            return result;
        }
        receive_any_kind((buf, count, datatype), (source, tag, comm), status)
    }
}

#[inline(never)]
unsafe fn receive_any_kind(
    data: (*mut c_void, impl Number, MPI_Datatype),
    from: (c_int, c_int, MPI_Comm),
    status: *mut MPI_Status,
) -> Result {
    // SAFETY: the program's pointers.
    unsafe {
        if let Some(into) = scattered::sink(data) {
            return scattered::recv(into, from, status);
        }
        let (_, buffer, filter) = checked(data, from)?;
        let outcome = transfer::receive(&mut process::enter()?, filter, buffer.sink(), status);
        finish(&buffer, outcome)
    }
}

#[inline(always)]
pub unsafe fn irecv(
    buf: *mut c_void,
    count: impl Number,
    datatype: MPI_Datatype,
    source: c_int,
    tag: c_int,
    comm: MPI_Comm,
    request: *mut MPI_Request,
) -> Result {
    // SAFETY: the program's pointers.
    unsafe {
        if !request.is_null()
            && let Some(plain) =
                Plain::new((buf.cast_const(), count, datatype), (source, tag, comm))
            && let Some(handle) = plain.post(comm)
        {
            request.write(handle);
            return Ok(());
        }
        start_any_kind((buf, count, datatype), (source, tag, comm), request)
    }
}

#[inline(never)]
unsafe fn start_any_kind(
    data: (*mut c_void, impl Number, MPI_Datatype),
    from: (c_int, c_int, MPI_Comm),
    request: *mut MPI_Request,
) -> Result {
    // SAFETY: the program's pointers.
    unsafe {
        if !request.is_null()
            && let Some(handle) = scattered::post(data, from)
        {
            request.write(handle);
            return Ok(());
        }
        start_in_a_turn(data, from, request)
    }
}

#[inline(never)]
unsafe fn start_in_a_turn(
    data: (*mut c_void, impl Number, MPI_Datatype),
    from: (c_int, c_int, MPI_Comm),
    request: *mut MPI_Request,
) -> Result {
    // SAFETY: the program's pointers.
    let ((owner, buffer, filter), request) = unsafe {
        if let Some(into) = scattered::sink(data) {
            return scattered::irecv(into, from, request);
        }
        (checked(data, from)?, Out::new(request, "request")?)
    };
    let transfer = Transfer::Receive(filter, buffer.sink());
    request.set(if buffer.is_direct() {
        with_store(
            &mut *process::enter()?,
            #[inline(always)]
            |engine, store| store.issue(owner.handle, || transfer.start(engine)),
        )?
    } else {
        let extra = Extra { epilogue: delivery(buffer.into()), ..Extra::on(owner) };
        request::add(extra, |engine| transfer.start(engine))?
    });
    Ok(())
}

pub unsafe fn recv_init(
    buf: *mut c_void,
    count: impl Number,
    datatype: MPI_Datatype,
    source: c_int,
    tag: c_int,
    comm: MPI_Comm,
    request: *mut MPI_Request,
) -> Result {
    // SAFETY: the program's pointers.
    let ((comm, buffer, filter), request) = unsafe {
        (checked((buf, count, datatype), (source, tag, comm))?, Out::new(request, "request")?)
    };
    let transfer = Transfer::Receive(filter, buffer.sink());
    let restart = if buffer.is_direct() {
        Restart::Direct(transfer)
    } else {
        let buffer = Arc::new(buffer);
        Restart::Unlocked(Some(Box::new(move || {
            Ok((transfer.start(&mut *process::enter()?)?, delivery(buffer.clone())))
        })))
    };
    let extra = Extra { restart: Some(restart), ..Extra::on(comm) };
    request::add(extra, |_| Ok(State::Inactive)).map(|handle| request.set(handle))
}
