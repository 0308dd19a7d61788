//! Requests that own their buffers.

use std::fmt;

use staunch_core::{Outcome, RequestId, Value};
use staunch_runtime::{Engine, Recipient, Runtime};

use crate::pending::{Output, Pending, wait_for_end};
use crate::{Communicator, Result};

/// An operation under way that gives a `T`, and owns its buffer `B` until it has ended.
///
/// It can be stored, and sent to another thread. If it is dropped, a receive that has not matched
/// is cancelled, and anything else goes on; the buffer is freed when nothing uses it any more.
///
/// ```
/// let job = staunch::init()?;
/// let world = job.world();
/// let mut receive = world.start_receive_owned(vec![0_u8; 5], world.rank(), 0);
/// world.start_send_owned(b"hello".to_vec(), world.rank(), 0).wait()?;
/// assert_eq!(receive.wait()?.bytes, 5);
/// assert_eq!(receive.into_buffer(), b"hello");
/// # Ok::<(), staunch::Error>(())
/// ```
#[must_use = "a request reports its errors only when it is waited for"]
pub struct OwnedRequest<T, B: Send + 'static = ()> {
    pub(crate) runtime: &'static Runtime,
    pub(crate) pending: Pending<T>,
    /// Taken when the request is consumed.
    pub(crate) buffer: Option<B>,
    pub(crate) is_receive: bool,
}

impl Communicator {
    pub(crate) fn start_owned<T, B: Send + 'static>(
        &self,
        mut buffer: B,
        is_receive: bool,
        start: impl FnOnce(&mut Engine, &mut B) -> Result<RequestId>,
    ) -> OwnedRequest<T, B> {
        let started = self.start(|engine| start(engine, &mut buffer));
        let pending = started.map_or_else(|error| Pending::Ended(Err(error)), Pending::Active);
        OwnedRequest { runtime: self.runtime, pending, buffer: Some(buffer), is_receive }
    }
}

impl<T: Output, B: Send + 'static> OwnedRequest<T, B> {
    /// Waits until it has ended. Later calls give the same result, except after
    /// [`ProcFailedPending`](crate::Error::ProcFailedPending) and
    /// [`NetworkPending`](crate::Error::NetworkPending), which leave it under way.
    pub fn wait(&mut self) -> Result<T> {
        self.pending.wait(self.runtime)
    }

    /// As [`Self::wait`], but gives `None` where that would block.
    pub fn test(&mut self) -> Result<Option<T>> {
        self.pending.test(self.runtime)
    }

    /// Asks to cancel a send or a receive. If it has not matched, it ends with
    /// [`Cancelled`](crate::Error::Cancelled); otherwise it ends as it would have.
    pub fn cancel(&mut self) {
        self.pending.cancel(self.runtime);
    }

    /// Gives the buffer back. If the request has not ended, this waits for it first and ignores
    /// its result, and a receive that a death interrupts is withdrawn. It waits out a network
    /// fault, as a blocking call does.
    pub fn into_buffer(mut self) -> B {
        if let Some(request) = self.pending.active() {
            wait_for_end(&mut self.runtime.lock(), request);
            _ = self.wait();
        }
        self.buffer.take().expect("only consuming calls take it")
    }
}

impl<T, B: Send + 'static> Drop for OwnedRequest<T, B> {
    fn drop(&mut self) {
        if let (&Pending::Active(request), Some(buffer)) = (&self.pending, self.buffer.take()) {
            let mut turn = self.runtime.lock();
            if self.is_receive {
                turn.cancel(request);
            }
            turn.hand_over(request, Box::new(Orphan(buffer)));
        }
    }
}

impl<T: fmt::Debug, B: Send + 'static> fmt::Debug for OwnedRequest<T, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OwnedRequest").field(&self.pending).finish()
    }
}

/// Keeps the buffer of a request whose result no one wants.
pub(crate) struct Orphan<B>(pub B);

impl<B: Send> Recipient for Orphan<B> {
    fn receive(&mut self, engine: &mut Engine, request: RequestId) {
        if let Some(Outcome { value: Value::Communicator(made), .. }) = engine.take(request) {
            engine.free(made);
        }
    }
}
