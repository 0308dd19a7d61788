//! Buffered sends.
//!
//! An attached buffer only bounds the bytes that wait to go. The copies are in memory of ours, so
//! it never fragments, and nothing refers to it once it is detached.

use std::collections::BTreeSet;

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
    owner: MPI_Comm,
    lent: Lent,
    room: usize,
    next: Mark,
}

pub struct Buffers {
    attached: Vec<Attached>,
    attachments: u64,
    /// The messages whose copies are still in use.
    waiting: BTreeSet<Mark>,
}

impl Buffers {
    pub const NONE: Self = Self { attached: Vec::new(), attachments: 0, waiting: BTreeSet::new() };

    fn position(&self, owner: MPI_Comm) -> Option<usize> {
        self.attached.iter().position(|buffer| buffer.owner == owner)
    }

    pub fn attach(&mut self, owner: MPI_Comm, lent: Lent) -> Result {
        ensure!(self.position(owner).is_none(), MPI_ERR_BUFFER, "a buffer is attached already");
        let room = if lent.address == MPI_BUFFER_AUTOMATIC.addr() { usize::MAX } else { lent.size };
        self.attachments += 1;
        let next = Mark { buffer: self.attachments, message: 0 };
        self.attached.push(Attached { owner, lent, room, next });
        Ok(())
    }

    pub fn detach(&mut self, owner: MPI_Comm) -> Option<Lent> {
        Some(self.attached.swap_remove(self.position(owner)?).lent)
    }

    /// The place after the messages that the buffer has now. With no buffer, there are none.
    pub fn mark(&self, owner: MPI_Comm) -> Mark {
        self.position(owner).map(|index| self.attached[index].next).unwrap_or_default()
    }

    /// Whether every message before the mark has gone.
    pub fn has_passed(&self, mark: Mark) -> bool {
        self.waiting.range(Mark { message: 0, ..mark }..mark).next().is_none()
    }

    fn reserve(&mut self, comm: MPI_Comm, len: usize) -> Result<Mark> {
        let index = self.position(comm).or_else(|| self.position(PROCESS_WIDE));
        let index = index.ok_or_else(|| Error::new(MPI_ERR_BUFFER, "no buffer is attached"))?;
        let Attached { lent: Lent { size, .. }, room, next, .. } = &mut self.attached[index];
        ensure!(
            len <= *room,
            MPI_ERR_BUFFER,
            "the message has {len} bytes, and the attached buffer has {room} of its {size} free"
        );
        let mark = *next;
        *room -= len;
        next.message += 1;
        self.waiting.insert(mark);
        Ok(mark)
    }

    fn release(&mut self, mark: Mark, len: usize) {
        self.waiting.remove(&mark);
        if let Some(buffer) = self.attached.iter_mut().find(|it| it.next.buffer == mark.buffer) {
            buffer.room += len;
        }
    }
}

/// A message that waits for its receiver.
struct Waiting {
    mark: Mark,
    copy: Temporary,
}

impl Recipient for Waiting {
    fn receive(&mut self, engine: &mut Engine, request: RequestId) {
        engine.take(request);
        with_store(engine, |_, store| store.buffers.release(self.mark, self.copy.bytes().len()));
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
    let mark = reserve(&mut turn).or_else(|_| {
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
        turn.hand_over(id, Box::new(Waiting { mark, copy }));
        return Ok(State::Sent);
    }
    with_store(&mut turn, |_, store| store.buffers.release(mark, len));
    state
}

/// Waits until the messages that the buffer has now have gone.
pub fn flush(turn: &mut Turn, owner: MPI_Comm) {
    let mark = with_store(turn, |_, store| store.buffers.mark(owner));
    turn.wait_until(|engine, _| {
        with_store(engine, |_, store| store.buffers.has_passed(mark).then_some(()))
    });
}
