//! Probes, and the receives of the messages that they have matched.

use staunch_core::memory::Sink;
use staunch_core::{CommId, Fault, MessageId, Outcome, Piggyback, Rank, Status, Tag, Value};
use staunch_runtime::{Engine, Level};

use super::receive::{delivery, finish};
use crate::abi::*;
use crate::args::{Number, Out};
use crate::buffer::Incoming;
use crate::comm::{self, CommRef};
use crate::error::Result;
use crate::request::{self, Extra, State};
use crate::table::Table;
use crate::transfer::{self, FROM_NO_ONE, Filter};
use crate::{level, process};

type Look<T> = fn(&mut Engine, CommId, Option<Rank>, Option<Tag>) -> Found<T>;
type Found<T> = std::result::Result<Option<T>, Fault>;

/// Looks once if there is a flag to set, and otherwise until there is a message. `None` also stands
/// for the one from `MPI_PROC_NULL`.
unsafe fn search<T>(
    (source, tag, comm): (c_int, c_int, &CommRef),
    flag: Option<&Out<c_int>>,
    status: *mut MPI_Status,
    look: Look<(T, Status, Piggyback)>,
) -> Result<Option<T>> {
    let tell = |found: Option<(Outcome, Piggyback)>| {
        flag.inspect(|flag| flag.set(found.is_some().into()));
        // SAFETY: the program's pointer.
        found.inspect(|it| unsafe { transfer::report(status, it.0, usize::MAX, it.1) });
    };
    let Filter { comm, from, tag, is_null } = Filter::new(comm, source, tag)?;
    if is_null {
        tell(Some((FROM_NO_ONE, Piggyback::default())));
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
    tell(envelope.map(|&(_, envelope, piggyback)| (Value::Message(envelope).into(), piggyback)));
    Ok(found?.map(|(message, ..)| message))
}

const LEAVE_IT: Look<((), Status, Piggyback)> = |engine, comm, from, tag| {
    let found = engine.probe(comm, from, tag)?;
    // It takes a second search, which other levels are spared.
    let may_be_laden = found.is_some() && level::is_at_least(Level::Interactive);
    let piggyback = may_be_laden.then(|| engine.probed_piggyback(comm, from, tag));
    Ok(found.map(|status| ((), status, piggyback.unwrap_or_default())))
};

const CLAIM_IT: Look<(MessageId, Status, Piggyback)> = |engine, comm, from, tag| {
    Ok(engine.claim(comm, from, tag)?.map(|(id, status)| {
        let piggyback = engine.claimed_piggyback(&id);
        (id, status, piggyback)
    }))
};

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
        (Out::new(message, "message")?, search((source, tag, comm), flag, status, CLAIM_IT)?)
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

/// The program's handle of a message that a probe has matched.
struct Matched(Out<MPI_Message>);

impl Matched {
    /// The message stays the program's if its receive is refused.
    fn start(self, engine: &mut Engine, into: Sink<'static>) -> Result<State> {
        let handle = self.0.get();
        if handle == MPI_MESSAGE_NO_PROC {
            self.0.set(MPI_MESSAGE_NULL);
            return Ok(State::Unsourced);
        }
        engine.reserve_claimed(&MESSAGES.get(handle)?.1, into.len())?;
        self.0.set(MPI_MESSAGE_NULL);
        // `matched` has another reference to the communicator.
        let (_, id) = MESSAGES.remove(handle)?;
        Ok(State::Running { id: engine.start_claimed(id, into), room: into.len() })
    }
}

/// Checks a matched receive, and has `receive` do the rest. An error goes to the handler of the
/// message's communicator.
unsafe fn matched(
    (buf, count, datatype): (*mut c_void, impl Number, MPI_Datatype),
    message: *mut MPI_Message,
    receive: impl FnOnce(Incoming, Matched, Option<CommRef>) -> Result,
) -> Result {
    process::running()?;
    // SAFETY: the program's pointer.
    let message = unsafe { Out::new(message, "message") }?;
    let handle = Some(message.get()).filter(|&handle| handle != MPI_MESSAGE_NO_PROC);
    let comm = handle.map(|handle| MESSAGES.get(handle).map(|it| it.0.clone())).transpose()?;
    // SAFETY: the program's buffer.
    let buffer = unsafe { Incoming::new(buf, count, datatype) };
    let result = buffer.and_then(|buffer| receive(buffer, Matched(message), comm.clone()));
    result.map_err(|error| comm.iter().fold(error, |error, comm| error.on(comm)))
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
        matched((buf, count, datatype), message, |buffer, message, _| {
            let mut turn = process::enter()?;
            let state = message.start(&mut turn, buffer.sink())?;
            let outcome = transfer::complete_receive(&mut turn, state, status);
            drop(turn);
            finish(&buffer, outcome)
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
    // SAFETY: the program's pointers.
    unsafe {
        matched((buf, count, datatype), message, |buffer, message, comm| {
            let (request, into) = (Out::new(request, "request")?, buffer.sink());
            let extra = Extra { comm, epilogue: delivery(buffer.into()), ..Extra::default() };
            request::add(extra, |engine| message.start(engine, into)).map(|it| request.set(it))
        })
    }
}
