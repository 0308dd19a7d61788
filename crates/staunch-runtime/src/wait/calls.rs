//! The calls that wait or test for one request or one message.

use staunch_core::collective::Invalid;
use staunch_core::memory::{Sink, Source};
use staunch_core::{
    CommId, Description, Fault, Operation, Outcome, Piggyback, Rank, RequestId, Status, Tag,
};

use super::BURST;
use crate::{Engine, Turn};

impl Turn {
    /// Does a blocking receive without a request, if its message is eager and comes soon. After
    /// `None` the same receive must be started in this turn.
    #[inline(always)]
    pub fn receive_soon(
        &mut self,
        comm: CommId,
        from: Option<Rank>,
        tag: Option<Tag>,
        into: Sink<'_>,
    ) -> Option<Status> {
        let patience = self.patience();
        self.try_receive(comm, from, tag, into, patience)
    }

    /// Starts a blocking collective. `None` means that it was short, and has succeeded already.
    #[inline(always)]
    pub fn collective_soon(
        &mut self,
        comm: CommId,
        collective: &impl Description,
        buffers: (Source<'static>, Sink<'static>),
        operation: Option<Operation>,
    ) -> Result<Option<RequestId>, Invalid> {
        let patience = self.patience();
        self.try_collective(comm, collective, buffers, operation, patience)
    }

    /// Whether a call that has no request should poll again, after so many polls.
    #[inline(always)]
    fn patience(&self) -> impl Fn(u32) -> bool + use<> {
        let most = if self.runtime.host.crowded() { 0 } else { BURST };
        move |polls| {
            std::hint::spin_loop();
            polls < most
        }
    }

    /// Waits for the request of a blocking call, and takes it. A wildcard receive that a death
    /// interrupts is withdrawn.
    #[inline(always)]
    pub fn complete(&mut self, request: RequestId) -> Outcome {
        self.complete_by(
            request,
            #[inline(always)]
            |engine| engine.take(request),
        )
    }

    /// As [`Self::complete`], with what the message carried.
    #[inline(always)]
    pub fn complete_receive(&mut self, request: RequestId) -> (Outcome, Piggyback) {
        self.complete_by(
            request,
            #[inline(always)]
            |engine| {
                let piggyback = engine.is_done(request).then(|| engine.piggyback(request))?;
                Some((engine.take(request)?, piggyback))
            },
        )
    }

    #[inline(always)]
    fn complete_by<T>(&mut self, request: RequestId, take: impl Fn(&mut Engine) -> Option<T>) -> T {
        self.wait_until(
            #[inline(always)]
            |engine, moment| {
                if !engine.is_done(request) {
                    if let Some(Fault::ProcFailedPending(peer)) = engine.interruption(request) {
                        engine.give_up(request, Fault::ProcFailed(peer));
                    }
                    moment.end_if_stranded(engine, [request]);
                }
                take(engine)
            },
        )
    }

    /// Waits until the request of a nonblocking call can be taken. A wildcard receive that a death
    /// interrupts gives an error, and stays posted.
    #[inline]
    pub fn wait(&mut self, request: RequestId) -> Result<(), Fault> {
        self.wait_until(|engine, moment| {
            moment.end_if_stranded(engine, [request]);
            match engine.interruption(request) {
                Some(fault) => Some(Err(fault)),
                None => engine.is_done(request).then_some(Ok(())),
            }
        })
    }

    /// As [`Self::wait`], but gives `false` where that would block.
    pub fn test(&mut self, request: RequestId) -> Result<bool, Fault> {
        if !self.is_done(request) {
            self.poll();
        }
        self.interruption(request).map_or(Ok(self.is_done(request)), Err)
    }

    /// Waits until `look` finds a message from `from` on `comm`.
    pub fn wait_for_message<T>(
        &mut self,
        comm: CommId,
        from: Option<Rank>,
        mut look: impl FnMut(&mut Engine) -> Result<Option<T>, Fault>,
    ) -> Result<T, Fault> {
        self.wait_until(|engine, moment| match look(engine).transpose() {
            None if moment.finalized => Some(Err(Fault::Finalized)),
            None if moment.stalled => moment.verdict(engine.probe_outlook(comm, from)).map(Err),
            found => found,
        })
    }

    /// As [`Self::wait_for_message`], but gives `None` where that would block.
    pub fn try_for_message<T>(
        &mut self,
        mut look: impl FnMut(&mut Engine) -> Result<Option<T>, Fault>,
    ) -> Result<Option<T>, Fault> {
        let found = look(self)?;
        if found.is_none() {
            self.poll();
        }
        Ok(found)
    }
}
