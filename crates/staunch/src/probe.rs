//! Looking at a message before receiving it.

use staunch_core::memory::Sink;
use staunch_core::{CommId, Fault, MessageId};
use staunch_runtime::Engine;

use crate::buffer::sink;
use crate::message::Filter;
use crate::owned::Orphan;
use crate::{Communicator, Element, Error, Piggyback, Result, Status};

type Look<T> = fn(&mut Engine, CommId, Option<u32>, Option<u32>) -> Result<Option<T>, Fault>;

/// A probe reports a dead source as [`Self::receive`] does, whether it blocks or not.
impl Communicator {
    /// Waits for a message, and gives its envelope without receiving it.
    pub fn probe(
        &self,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<Status> {
        self.look_until_found(self.filter(from, tag)?, Engine::probe).map(Status::new)
    }

    /// As [`Self::probe`], but gives `None` where that would block.
    pub fn try_probe(
        &self,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<Option<Status>> {
        Ok(self.look_once(self.filter(from, tag)?, Engine::probe)?.map(Status::new))
    }

    /// A matched probe: waits for a message, and takes it out of the reach of other receives.
    ///
    /// ```
    /// let job = staunch::init()?;
    /// let world = job.world();
    /// world.send(&[1_u32, 2, 3], world.rank(), 0)?;
    ///
    /// let message = world.claim(staunch::ANY_SOURCE, 0)?;
    /// assert_eq!(message.status().bytes, 12);
    /// assert_eq!(message.receive_vec::<u32>()?, [1, 2, 3]);
    /// # Ok::<(), staunch::Error>(())
    /// ```
    pub fn claim(
        &self,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<Message> {
        self.look_until_found(self.filter(from, tag)?, Engine::claim).map(|it| self.message(it))
    }

    /// As [`Self::claim`], but gives `None` where that would block.
    pub fn try_claim(
        &self,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<Option<Message>> {
        Ok(self.look_once(self.filter(from, tag)?, Engine::claim)?.map(|it| self.message(it)))
    }

    fn message(&self, (id, status): (MessageId, staunch_core::Status)) -> Message {
        Message { communicator: self.clone(), id: Some(id), status: Status::new(status) }
    }

    fn look_until_found<T>(&self, Filter { from, tag }: Filter, look: Look<T>) -> Result<T> {
        let found =
            self.enter()?.wait_for_message(self.id, from, |it| look(it, self.id, from, tag));
        found.map_err(|fault| self.error(fault))
    }

    fn look_once<T>(&self, Filter { from, tag }: Filter, look: Look<T>) -> Result<Option<T>> {
        let found = self.enter()?.try_for_message(|engine| look(engine, self.id, from, tag));
        found.map_err(|fault| self.error(fault))
    }
}

/// A message from [`Communicator::claim`]. Dropping it discards it.
#[derive(Debug)]
#[must_use = "dropping a message discards it"]
pub struct Message {
    communicator: Communicator,
    /// Taken when it is received.
    id: Option<MessageId>,
    status: Status,
}

impl Message {
    /// Its envelope.
    pub fn status(&self) -> Status {
        self.status
    }

    /// What its sender had [set](Communicator::set_piggyback).
    pub fn piggyback(&self) -> Piggyback {
        let (Some(id), Ok(turn)) = (&self.id, self.communicator.enter()) else {
            return Piggyback::default();
        };
        Piggyback(turn.claimed_piggyback(id))
    }

    /// Receives it into `buffer`. After [`Error::Exhausted`] it can be matched again.
    pub fn receive<T: Element>(mut self, buffer: &mut [T]) -> Result<Status> {
        let id = self.id.take().expect("only this call and drop take it");
        // SAFETY: the request ends within the call.
        self.communicator.call(|engine| Ok(engine.start_claimed(id, unsafe { sink(buffer) })))
    }

    /// Receives it into a vector of the right length. Bytes beyond the last whole element give
    /// [`Error::Truncated`].
    pub fn receive_vec<T: Element>(self) -> Result<Vec<T>> {
        let mut elements = T::new_vec_zeroed(self.status.count::<T>())
            .map_err(|_| Error::Memory(format!("cannot allocate {} bytes", self.status.bytes)))?;
        self.receive(&mut elements).map(|_| elements)
    }
}

impl Drop for Message {
    fn drop(&mut self) {
        // Finalize has discarded it already.
        if let Some(id) = self.id.take()
            && let Ok(mut turn) = self.communicator.enter()
        {
            let request = turn.start_claimed(id, Sink::EMPTY);
            turn.hand_over(request, Box::new(Orphan(())));
        }
    }
}
