//! The checked arguments of a send or a receive, and its status.

use staunch_core::datatype::{ScatteredSink, ScatteredSource};
use staunch_core::memory::{Sink, Source};
use staunch_core::{
    CommId, Fault, Outcome, Piggyback, Rank, RequestId, SendMode, Status, Tag, Value,
};
use staunch_runtime::{Engine, Turn};

use crate::abi::*;
use crate::buffer::Incoming;
use crate::comm::{Comm, Shape};
use crate::error::{Error, Result};
use crate::request::State;
use crate::{level, status};

/// The end of a receive from `MPI_PROC_NULL`. [`report`] casts the numbers back.
pub const FROM_NO_ONE: Outcome = Outcome {
    value: Value::Message(Status {
        source: MPI_PROC_NULL as Rank,
        tag: MPI_ANY_TAG as Tag,
        len: 0,
    }),
    fault: None,
};

/// `None` for `MPI_PROC_NULL`.
#[inline(always)]
fn check_rank(shape: &Shape, rank: c_int, name: &str) -> Result<Option<Rank>> {
    #[cold]
    fn out_of_range(name: &str, rank: c_int, size: u32) -> Error {
        Error::new(MPI_ERR_RANK, format_args!("{name} {rank} is not a rank of a group of {size}"))
    }
    match rank {
        _ if (rank as Rank) < shape.peers.size() => Ok(Some(rank as Rank)),
        MPI_PROC_NULL => Ok(None),
        _ => Err(out_of_range(name, rank, shape.peers.size())),
    }
}

#[inline(always)]
pub fn check_tag(tag: c_int) -> Result<Tag> {
    #[cold]
    fn negative(tag: c_int) -> Error {
        Error::new(MPI_ERR_TAG, format_args!("the tag is negative: {tag}"))
    }
    Tag::try_from(tag).map_err(|_| negative(tag))
}

/// The state of an operation that has started, unless the engine has refused it.
#[inline(always)]
pub fn running(engine: &mut Engine, id: RequestId, room: usize) -> Result<State> {
    Ok(State::Running { id: engine.started(id)?, room })
}

/// The state of an operation with `MPI_PROC_NULL`, which fails like any other after a revoke.
#[inline(never)]
fn with_no_one(engine: &mut Engine, comm: CommId, ended: State) -> Result<State> {
    if engine.is_revoked(comm) {
        // This receive has failed as soon as it starts.
        let id = engine.start_receive(comm, None, None, Sink::EMPTY);
        running(engine, id, 0)
    } else {
        Ok(ended)
    }
}

/// Where a message goes.
#[derive(Clone, Copy)]
pub struct Address {
    comm: CommId,
    /// `None` for `MPI_PROC_NULL`.
    to: Option<Rank>,
    tag: Tag,
}

impl Address {
    #[inline(always)]
    pub fn new(comm: &Comm, dest: c_int, tag: c_int) -> Result<Self> {
        let shape = comm.shape()?;
        let (to, tag) = (check_rank(shape, dest, "dest")?, check_tag(tag)?);
        Ok(Self { comm: shape.id, to, tag })
    }

    pub fn is_null(self) -> bool {
        self.to.is_none()
    }

    /// The state of an exchange that the network's faults keep from starting.
    #[inline(always)]
    pub fn refuse_exchange(self, engine: &mut Engine, filter: Filter) -> Option<State> {
        let id = engine.refuse_exchange(self.comm, self.to, filter.from, filter.tag)?;
        Some(State::Running { id, room: 0 })
    }

    /// Says whether the message has gone, with no request.
    #[inline(always)]
    pub fn try_send(self, engine: &mut Engine, data: Source<'_>, mode: SendMode) -> bool {
        match self.to {
            Some(to) => {
                mode == SendMode::Standard && engine.try_send(self.comm, to, self.tag, data)
            }
            None => !engine.is_revoked(self.comm),
        }
    }

    /// The same, for a call that would not wait for its request.
    #[inline(always)]
    pub fn try_start_send(self, engine: &mut Engine, data: Source<'_>, mode: SendMode) -> bool {
        match self.to {
            Some(to) => {
                mode == SendMode::Standard && engine.try_start_send(self.comm, to, self.tag, data)
            }
            None => !engine.is_revoked(self.comm),
        }
    }

    /// For a message that [`Self::try_send`] did not take.
    #[inline]
    pub fn start(
        self,
        engine: &mut Engine,
        data: Source<'static>,
        mode: SendMode,
    ) -> Result<State> {
        let Some(to) = self.to else { return with_no_one(engine, self.comm, State::Sent) };
        let id = engine.start_send(self.comm, to, self.tag, data, mode);
        running(engine, id, 0)
    }

    /// As [`Self::try_send`].
    #[inline]
    pub fn try_send_scattered(
        self,
        engine: &mut Engine,
        data: &ScatteredSource,
        mode: SendMode,
    ) -> bool {
        match self.to {
            Some(to) if mode == SendMode::Standard => {
                engine.try_send_scattered(self.comm, to, self.tag, data)
            }
            _ => self.try_send(engine, Source::EMPTY, mode),
        }
    }

    /// As [`Self::try_start_send`].
    #[inline]
    pub fn try_start_send_scattered(
        self,
        engine: &mut Engine,
        data: &ScatteredSource,
        mode: SendMode,
    ) -> bool {
        match self.to {
            Some(to) if mode == SendMode::Standard => {
                engine.try_start_send_scattered(self.comm, to, self.tag, data)
            }
            _ => self.try_send(engine, Source::EMPTY, mode),
        }
    }

    /// As [`Self::start`].
    pub fn start_scattered(
        self,
        engine: &mut Engine,
        data: ScatteredSource,
        mode: SendMode,
    ) -> Result<State> {
        let Some(to) = self.to else { return with_no_one(engine, self.comm, State::Sent) };
        let id = engine.start_send_scattered(self.comm, to, self.tag, data, mode);
        running(engine, id, 0)
    }
}

/// Which messages a receive or a probe accepts. `None` accepts any.
#[derive(Clone, Copy)]
pub struct Filter {
    pub comm: CommId,
    pub from: Option<Rank>,
    pub tag: Option<Tag>,
    /// The source is `MPI_PROC_NULL`, so it accepts none.
    pub is_null: bool,
}

impl Filter {
    #[inline(always)]
    pub fn new(comm: &Comm, source: c_int, tag: c_int) -> Result<Self> {
        let shape = comm.shape()?;
        let from = match source {
            MPI_ANY_SOURCE => shape.check_populated().map(|()| None)?,
            _ => check_rank(shape, source, "source")?,
        };
        let tag = if tag == MPI_ANY_TAG { None } else { Some(check_tag(tag)?) };
        Ok(Self { comm: shape.id, from, tag, is_null: source == MPI_PROC_NULL })
    }

    /// Starts a receive.
    pub fn start_scattered(self, engine: &mut Engine, into: ScatteredSink) -> Result<State> {
        if self.is_null {
            return with_no_one(engine, self.comm, State::Unsourced);
        }
        let room = into.left();
        let id = engine.start_receive_scattered(self.comm, self.from, self.tag, into);
        running(engine, id, room)
    }
}

/// A send or a receive of plain bytes, which stay valid until it ends.
#[derive(Clone, Copy)]
pub enum Transfer {
    Send(Address, Source<'static>, SendMode),
    Receive(Filter, Sink<'static>),
}

impl Transfer {
    #[inline(always)]
    pub fn start(self, engine: &mut Engine) -> Result<State> {
        match self {
            Self::Send(to, data, mode) if !to.try_send(engine, data, mode) => {
                to.start(engine, data, mode)
            }
            Self::Send(..) => Ok(State::Sent),
            Self::Receive(Filter { comm, from, tag, is_null: false }, into) => {
                let id = engine.start_receive(comm, from, tag, into);
                running(engine, id, into.len())
            }
            Self::Receive(filter, _) => with_no_one(engine, filter.comm, State::Unsourced),
        }
    }
}

/// Does a blocking receive, and fills in its status.
///
/// # Safety
/// As for [`report`].
#[inline(always)]
pub unsafe fn receive(
    turn: &mut Turn,
    filter: Filter,
    into: Sink<'static>,
    status: *mut MPI_Status,
) -> Outcome {
    // SAFETY: the caller's promise.
    unsafe {
        if !filter.is_null
            && let Some(found) = receive_soon(turn, filter, into, status)
        {
            return Value::Message(found).into();
        }
        receive_by_request(turn, filter, into, status)
    }
}

/// The first half of [`receive`], which takes a short message that comes soon.
///
/// # Safety
/// As for [`report`].
#[inline(always)]
pub unsafe fn receive_soon(
    turn: &mut Turn,
    filter: Filter,
    into: Sink<'static>,
    status: *mut MPI_Status,
) -> Option<Status> {
    let found = turn.receive_soon(filter.comm, filter.from, filter.tag, into)?;
    // SAFETY: the caller's promise.
    unsafe { status::set(status, found.source as c_int, found.tag as c_int, found.len, false) };
    Some(found)
}

/// The second half of [`receive`].
///
/// # Safety
/// As for [`report`].
#[inline(never)]
pub unsafe fn receive_by_request(
    turn: &mut Turn,
    filter: Filter,
    into: Sink<'static>,
    status: *mut MPI_Status,
) -> Outcome {
    match Transfer::Receive(filter, into).start(turn) {
        // SAFETY: the caller's promise.
        Ok(state) => unsafe { complete_receive(turn, state, status) },
        Err(_) => Fault::Exhausted.into(),
    }
}

/// As [`complete`], and fills in the status.
///
/// # Safety
/// As for [`report`].
#[inline(always)]
pub unsafe fn complete_receive(turn: &mut Turn, state: State, status: *mut MPI_Status) -> Outcome {
    let ((outcome, piggyback), room) = match state {
        State::Running { id, room } => (turn.complete_receive(id), room),
        _ => ((FROM_NO_ONE, Piggyback::default()), 0),
    };
    // SAFETY: the caller's promise.
    unsafe { report(status, outcome, room, piggyback) };
    outcome
}

/// Waits for a send that has started, as a blocking call does.
#[inline(always)]
pub fn complete(turn: &mut Turn, state: State) -> Outcome {
    match state {
        State::Running { id, .. } => turn.complete(id),
        _ => Outcome::DONE,
    }
}

#[inline(always)]
pub fn check(outcome: Outcome) -> Result {
    outcome.fault.map_or(Ok(()), |fault| Err(fault.into()))
}

/// Unpacks what a receive got, if it must. It runs without the lock.
#[inline(always)]
pub fn deliver(buffer: &Incoming, outcome: Outcome) {
    if let Value::Message(message) = outcome.value
        && (outcome.fault.is_none() || !level::is_fail_atomic())
    {
        buffer.finish(message.len);
    }
}

/// Fills in the status of an operation whose buffer has `room` bytes.
///
/// # Safety
/// `status` is `MPI_STATUS_IGNORE`, or writable.
#[inline(always)]
pub unsafe fn report(status: *mut MPI_Status, outcome: Outcome, room: usize, piggyback: Piggyback) {
    // SAFETY: the caller's promise.
    unsafe {
        match outcome.value {
            Value::Message(Status { source, tag, len }) => {
                status::set(status, source as c_int, tag as c_int, len.min(room), false);
                status::attach(status, piggyback);
            }
            Value::Cancelled => status::set(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0, true),
            _ => status::set(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0, false),
        }
    }
}
