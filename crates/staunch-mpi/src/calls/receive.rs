//! Receives, of any message that fits or of one that a probe has matched, and the probes.

use std::sync::Arc;

use staunch_core::memory::Sink;
use staunch_core::{CommId, Fault, MessageId, Outcome, Rank, Status, Tag, Value};
use staunch_runtime::{Engine, Turn};

use crate::abi::*;
use crate::args::{Number, Out};
use crate::buffer::Incoming;
use crate::comm::{self, CommRef};
use crate::error::Result;
use crate::process;
use crate::request::{self, Epilogue, Extra, Restart, State, with_store};
use crate::table::Table;
use crate::transfer::{self, FROM_NO_ONE, Filter, Transfer};

/// Has `receive` do a blocking receive in a turn, and does the rest after it.
#[inline(always)]
unsafe fn blocking(
    buffer: &Incoming,
    status: *mut MPI_Status,
    receive: impl FnOnce(&mut Turn) -> Outcome,
) -> Result {
    let outcome = receive(&mut process::enter()?);
    transfer::deliver(buffer, outcome);
    // SAFETY: the program's pointer.
    unsafe { transfer::report(status, outcome, buffer.len()) };
    transfer::check(outcome)
}

fn delivery(buffer: Arc<Incoming>) -> Option<Box<dyn Epilogue>> {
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
        let (_, buffer, filter) = checked((buf, count, datatype), (source, tag, comm))?;
        blocking(
            &buffer,
            status,
            #[inline(always)]
            |turn| transfer::receive(turn, filter, buffer.sink()),
        )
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
    let ((owner, buffer, filter), request) = unsafe {
        (checked((buf, count, datatype), (source, tag, comm))?, Out::new(request, "request")?)
    };
    let transfer = Transfer::Receive(filter, buffer.sink());
    request.set(if buffer.is_direct() {
        with_store(
            &mut *process::enter()?,
            #[inline(always)]
            |engine, store| store.issue(comm, || transfer.start(engine)),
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
            Ok((transfer.start(&mut *process::enter()?), delivery(buffer.clone())))
        })))
    };
    let extra = Extra { restart: Some(restart), ..Extra::on(comm) };
    request::add(extra, |_| State::Inactive).map(|handle| request.set(handle))
}

type Look<T> = fn(&mut Engine, CommId, Option<Rank>, Option<Tag>) -> Found<T>;
type Found<T> = std::result::Result<Option<T>, Fault>;

/// Looks once if there is a flag to set, and otherwise until there is a message. `None` also stands
/// for the one from `MPI_PROC_NULL`.
unsafe fn search<T>(
    (source, tag, comm): (c_int, c_int, &CommRef),
    flag: Option<&Out<c_int>>,
    status: *mut MPI_Status,
    look: Look<(T, Status)>,
) -> Result<Option<T>> {
    let tell = |outcome: Option<Outcome>| {
        flag.inspect(|flag| flag.set(outcome.is_some().into()));
        // SAFETY: the program's pointer.
        outcome.inspect(|&outcome| unsafe { transfer::report(status, outcome, usize::MAX) });
    };
    let Filter { comm, from, tag, is_null } = Filter::new(comm, source, tag)?;
    if is_null {
        tell(Some(FROM_NO_ONE));
        return if process::enter()?.is_revoked(comm) {
            Err(Fault::Revoked.into())
        } else {
            Ok(None)
        };
    }
    let look = |engine: &mut Engine| look(engine, comm, from, tag);
    let found = match flag {
        Some(_) => process::enter()?.try_for_message(look),
        None => process::enter()?.wait_for_message(comm, from, look).map(Some),
    };
    let envelope = found.as_ref().ok().and_then(Option::as_ref);
    tell(envelope.map(|&(_, envelope)| Value::Message(envelope).into()));
    Ok(found?.map(|(message, _)| message))
}

const LEAVE_IT: Look<((), Status)> =
    |engine, comm, from, tag| Ok(engine.probe(comm, from, tag)?.map(|status| ((), status)));

pub unsafe fn probe(source: c_int, tag: c_int, comm: MPI_Comm, status: *mut MPI_Status) -> Result {
    // SAFETY: the program's pointer.
    unsafe { search((source, tag, comm::get(comm)?), None, status, LEAVE_IT) }.map(drop)
}

pub unsafe fn iprobe(
    source: c_int,
    tag: c_int,
    comm: MPI_Comm,
    flag: *mut c_int,
    status: *mut MPI_Status,
) -> Result {
    let wanted = (source, tag, comm::get(comm)?);
    // SAFETY: the program's pointers.
    unsafe { search(wanted, Some(&Out::new(flag, "flag")?), status, LEAVE_IT) }.map(drop)
}

static MESSAGES: Table<MPI_Message, (CommRef, MessageId)> = Table::new(MPI_ERR_REQUEST, "message");

unsafe fn claim(
    (source, tag, comm): (c_int, c_int, &CommRef),
    flag: Option<&Out<c_int>>,
    message: *mut MPI_Message,
    status: *mut MPI_Status,
) -> Result {
    // SAFETY: the program's pointers.
    let (message, claimed) = unsafe {
        (Out::new(message, "message")?, search((source, tag, comm), flag, status, Engine::claim)?)
    };
    message.set(match claimed {
        Some(id) => MESSAGES.insert((comm.clone(), id))?,
        None if source == MPI_PROC_NULL => MPI_MESSAGE_NO_PROC,
        None => MPI_MESSAGE_NULL,
    });
    Ok(())
}

pub unsafe fn mprobe(
    source: c_int,
    tag: c_int,
    comm: MPI_Comm,
    message: *mut MPI_Message,
    status: *mut MPI_Status,
) -> Result {
    // SAFETY: the program's pointers.
    unsafe { claim((source, tag, comm::get(comm)?), None, message, status) }
}

pub unsafe fn improbe(
    source: c_int,
    tag: c_int,
    comm: MPI_Comm,
    flag: *mut c_int,
    message: *mut MPI_Message,
    status: *mut MPI_Status,
) -> Result {
    let wanted = (source, tag, comm::get(comm)?);
    // SAFETY: the program's pointers.
    unsafe { claim(wanted, Some(&Out::new(flag, "flag")?), message, status) }
}

/// Checks a matched receive, takes its message, and has `receive` do the rest. An error goes to
/// the handler of the message's communicator.
unsafe fn matched<T>(
    (buf, count, datatype): (*mut c_void, impl Number, MPI_Datatype),
    message: *mut MPI_Message,
    other_argument: Result<T>,
    receive: impl FnOnce(T, Incoming, Option<(CommRef, MessageId)>) -> Result,
) -> Result {
    process::running()?;
    // SAFETY: the program's pointer.
    let message = unsafe { Out::new(message, "message") }?;
    let handle = Some(message.get()).filter(|&handle| handle != MPI_MESSAGE_NO_PROC);
    let comm = handle.map(|handle| MESSAGES.get(handle).map(|it| it.0.clone())).transpose()?;
    let work = || {
        // SAFETY: the program's buffer.
        let (buffer, other) = (unsafe { Incoming::new(buf, count, datatype) }?, other_argument?);
        let claimed = handle.map(|handle| MESSAGES.remove(handle)).transpose()?;
        message.set(MPI_MESSAGE_NULL);
        receive(other, buffer, claimed)
    };
    work().map_err(|error| comm.iter().fold(error, |error, comm| error.on(comm)))
}

fn start_matched(engine: &mut Engine, id: MessageId, into: Sink<'static>) -> State {
    State::Running { id: engine.start_claimed(id, into), room: into.len() }
}

pub unsafe fn mrecv(
    buf: *mut c_void,
    count: impl Number,
    datatype: MPI_Datatype,
    message: *mut MPI_Message,
    status: *mut MPI_Status,
) -> Result {
    // SAFETY: the program's pointers.
    unsafe {
        matched((buf, count, datatype), message, Ok(status), |status, buffer, claimed| {
            let id = claimed.map(|(_, id)| id);
            blocking(&buffer, status, |turn| {
                let state =
                    id.map_or(State::Unsourced, |id| start_matched(turn, id, buffer.sink()));
                transfer::complete(turn, state)
            })
        })
    }
}

pub unsafe fn imrecv(
    buf: *mut c_void,
    count: impl Number,
    datatype: MPI_Datatype,
    message: *mut MPI_Message,
    request: *mut MPI_Request,
) -> Result {
    let start = |request: Out<MPI_Request>, buffer: Incoming, claimed| {
        let Some((comm, id)) = claimed else {
            return request::add(Extra::default(), |_| State::Unsourced).map(|it| request.set(it));
        };
        let into = buffer.sink();
        let extra = Extra { epilogue: delivery(buffer.into()), ..Extra::on(&comm) };
        request::add(extra, |engine| start_matched(engine, id, into)).map(|it| request.set(it))
    };
    // SAFETY: the program's pointers.
    unsafe { matched((buf, count, datatype), message, Out::new(request, "request"), start) }
}
