//! Buffered sends.
//!
//! An attached buffer only bounds the bytes that wait to go. The copies are in memory of ours, so
//! it never fragments, and nothing refers to it once it is detached.

use std::collections::{BTreeMap, BTreeSet};

use staunch_core::memory::Source;
use staunch_core::{RequestId, SendMode};
use staunch_runtime::{Engine, Recipient, Turn};

use crate::abi::*;
use crate::buffer::{Outgoing, Temporary};
use crate::error::{Error, Result, ensure};
use crate::process;
use crate::request::{State, with_store};
use crate::transfer::{Address, Transfer};

/// The owner of the buffer that serves every communicator without one of its own.
pub const PROCESS_WIDE: MPI_Comm = MPI_COMM_NULL;

/// A place in the sequence of one buffer's messages.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark {
    buffer: u64,
    message: u64,
}

/// A buffer, as the program gave it.
#[derive(Clone, Copy, Default)]
pub struct Lent {
    pub address: usize,
    pub size: usize,
}

struct Attached {
    lent: Lent,
    room: usize,
    next: Mark,
}

/// The room that one message takes.
#[derive(Clone, Copy)]
struct Reservation {
    owner: MPI_Comm,
    mark: Mark,
    len: usize,
}

pub struct Buffers {
    /// By the value of the owner's handle.
    attached: BTreeMap<usize, Attached>,
    attachments: u64,
    /// The messages whose copies are still in use.
    waiting: BTreeSet<Mark>,
}

impl Buffers {
    pub const NONE: Self =
        Self { attached: BTreeMap::new(), attachments: 0, waiting: BTreeSet::new() };

    pub fn attach(&mut self, owner: MPI_Comm, lent: Lent) -> Result {
        ensure!(
            !self.attached.contains_key(&owner.0),
            MPI_ERR_BUFFER,
            "a buffer is attached already"
        );
        let room = if lent.address == MPI_BUFFER_AUTOMATIC.addr() { usize::MAX } else { lent.size };
        self.attachments += 1;
        let next = Mark { buffer: self.attachments, message: 0 };
        self.attached.insert(owner.0, Attached { lent, room, next });
        Ok(())
    }

    pub fn detach(&mut self, owner: MPI_Comm) -> Option<Lent> {
        Some(self.attached.remove(&owner.0)?.lent)
    }

    /// The place after the messages that the buffer has now. With no buffer, there are none.
    pub fn mark(&self, owner: MPI_Comm) -> Mark {
        self.attached.get(&owner.0).map(|buffer| buffer.next).unwrap_or_default()
    }

    /// Whether every message before the mark has gone.
    pub fn has_passed(&self, mark: Mark) -> bool {
        self.waiting.range(Mark { message: 0, ..mark }..mark).next().is_none()
    }

    fn reserve(&mut self, comm: MPI_Comm, len: usize) -> Result<Reservation> {
        let owner = if self.attached.contains_key(&comm.0) { comm } else { PROCESS_WIDE };
        let buffer = self.attached.get_mut(&owner.0);
        let Attached { lent: Lent { size, .. }, room, next } =
            buffer.ok_or_else(|| Error::new(MPI_ERR_BUFFER, "no buffer is attached"))?;
        ensure!(
            len <= *room,
            MPI_ERR_BUFFER,
            "the message has {len} bytes, and the attached buffer has {room} of its {size} free"
        );
        let mark = *next;
        *room -= len;
        next.message += 1;
        self.waiting.insert(mark);
        Ok(Reservation { owner, mark, len })
    }

    fn release(&mut self, Reservation { owner, mark, len }: Reservation) {
        self.waiting.remove(&mark);
        if let Some(buffer) =
            self.attached.get_mut(&owner.0).filter(|it| it.next.buffer == mark.buffer)
        {
            buffer.room += len;
        }
    }
}

/// A message that waits for its receiver.
struct Waiting {
    reservation: Reservation,
    _copy: Temporary,
}

impl Recipient for Waiting {
    fn receive(&mut self, engine: &mut Engine, request: RequestId) {
        engine.take(request);
        with_store(engine, |_, store| store.buffers.release(self.reservation));
    }
}

/// Does a buffered send. The state that it gives has ended, with a fault if one is known already.
pub fn send(comm: MPI_Comm, to: Address, data: &Outgoing) -> Result<State> {
    if to.is_null() {
        return to.start(&mut *process::enter()?, Source::EMPTY, SendMode::Standard);
    }
    let copy = Temporary::new(data.len())?;
    copy.bytes().fill_from(data.source());
    let (bytes, len) = (copy.bytes().as_source(), data.len());

    let mut turn = process::enter()?;
    let reserve = |turn: &mut Turn| with_store(turn, |_, store| store.buffers.reserve(comm, len));
    let reservation = reserve(&mut turn).or_else(|_| {
        turn.poll();
        reserve(&mut turn)
    })?;
    let state = Transfer::Send(to, bytes, SendMode::Standard).start(&mut turn);
    if let Ok(State::Running { .. }) = state {
        // The engine may be holding it back for a batch, and the program is about to forget it.
        turn.catch_up();
    }
    if let Ok(State::Running { id, .. }) = state
        && !turn.is_done(id)
    {
        turn.hand_over(id, Box::new(Waiting { reservation, _copy: copy }));
        return Ok(State::Sent);
    }
    with_store(&mut turn, |_, store| store.buffers.release(reservation));
    state
}

/// Waits until the messages that the buffer has now have gone.
pub fn flush(turn: &mut Turn, owner: MPI_Comm) {
    let mark = with_store(turn, |_, store| store.buffers.mark(owner));
    turn.wait_until(|engine, _| {
        with_store(engine, |_, store| store.buffers.has_passed(mark).then_some(()))
    });
}
