//! A queue of ended requests that any thread can drain.

use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use crossbeam::queue::SegQueue;
use rustc_hash::FxHashMap;
use staunch_core::RequestId;
use staunch_runtime::{Engine, Recipient, Runtime};

use crate::pending::{Output, Pending, interruption, take};
use crate::{Buffer, OwnedRequest, Piggyback, Result, Status};

/// A request that has ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Completion<B> {
    /// What it was added with.
    pub token: u64,
    /// How it ended. Only a receive has a status.
    pub result: Result<Option<Status>>,
    /// What came with the message of a [piggybacked] receive that succeeded. Otherwise empty.
    ///
    /// [piggybacked]: crate::Communicator::start_receive_piggybacked_owned
    pub piggyback: Piggyback,
    /// Its buffer, which nothing uses any more.
    pub buffer: B,
}

/// Collects owned requests as they end. Share it between threads by reference or in an `Arc`.
///
/// Whichever thread makes the progress that ends a request puts it here, and [`Self::pop`] takes it
/// with no lock. Dropping the queue is like dropping its requests.
///
/// ```
/// let job = staunch::init()?;
/// let world = job.world();
/// let queue = staunch::CompletionQueue::new();
/// for tag in 0..4 {
///     queue.add(world.start_receive_owned(vec![0_u32], world.rank(), tag), tag.into());
/// }
/// std::thread::scope(|threads| {
///     threads.spawn(|| (0..4).try_for_each(|tag| world.send(&[tag * 10], world.rank(), tag)));
///     while let Some(done) = queue.wait()? {
///         assert_eq!(u64::from(done.buffer[0]), done.token * 10);
///     }
///     Ok::<(), staunch::Error>(())
/// })?;
/// # Ok::<(), staunch::Error>(())
/// ```
pub struct CompletionQueue<B> {
    shared: Arc<Shared<B>>,
    runtime: OnceLock<&'static Runtime>,
}

impl<B> Completion<B> {
    fn new<T: Queued>(token: u64, result: Result<T>, buffer: B) -> Self {
        let piggyback = result.as_ref().map(T::piggyback).unwrap_or_default();
        Self { token, result: result.map(T::status), piggyback, buffer }
    }
}

struct Shared<B> {
    ended: SegQueue<Completion<B>>,
    /// Used only under the engine's lock, so never contended.
    active: Mutex<FxHashMap<RequestId, Entry>>,
}

#[derive(Clone, Copy)]
struct Entry {
    token: u64,
    is_receive: bool,
}

impl<B> Shared<B> {
    fn active(&self) -> MutexGuard<'_, FxHashMap<RequestId, Entry>> {
        self.active.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Delivery<T, B> {
    runtime: &'static Runtime,
    shared: Arc<Shared<B>>,
    buffer: Option<B>,
    output: PhantomData<fn() -> T>,
}

impl<T: Queued, B: Send> Recipient for Delivery<T, B> {
    fn receive(&mut self, engine: &mut Engine, request: RequestId) {
        let result = take::<T>(self.runtime, engine, request);
        if let Some(Entry { token, .. }) = self.shared.active().remove(&request)
            && let Some(buffer) = self.buffer.take()
        {
            self.shared.ended.push(Completion::new(token, result, buffer));
        }
    }
}

impl<B: Buffer> CompletionQueue<B> {
    /// An empty queue.
    pub fn new() -> Self {
        let shared = Arc::new(Shared { ended: SegQueue::new(), active: Mutex::default() });
        Self { shared, runtime: OnceLock::new() }
    }

    /// Takes over a request. `token` comes back with it, and need not be unique.
    pub fn add<T: Queued>(&self, mut request: OwnedRequest<T, B>, token: u64) {
        let (runtime, buffer) = (request.runtime, request.buffer.take());
        self.runtime.get_or_init(|| runtime);
        let mut turn = runtime.lock();
        match (&request.pending, buffer) {
            (&Pending::Active(id), buffer) => {
                self.shared.active().insert(id, Entry { token, is_receive: request.is_receive });
                let (shared, output) = (self.shared.clone(), PhantomData);
                turn.hand_over(id, Box::new(Delivery::<T, B> { runtime, shared, buffer, output }));
            }
            (Pending::Ended(result), Some(buffer)) => {
                self.shared.ended.push(Completion::new(token, result.clone(), buffer));
            }
            (Pending::Ended(_), None) => {}
        }
    }

    /// A request that has ended, if there is one. It takes no lock, and makes no progress.
    #[inline]
    pub fn pop(&self) -> Option<Completion<B>> {
        self.shared.ended.pop()
    }

    /// As [`Self::pop`], but makes progress first if the queue is empty.
    pub fn poll(&self) -> Option<Completion<B>> {
        self.pop().or_else(|| {
            self.runtime.get()?.lock().poll();
            self.pop()
        })
    }

    /// Waits for a request to end, or gives `None` if the queue has none left.
    ///
    /// Its only errors are [`ProcFailedPending`](crate::Error::ProcFailedPending) and
    /// [`NetworkPending`](crate::Error::NetworkPending): nothing has ended for some milliseconds,
    /// and a fault has interrupted a request, which stays in the queue.
    pub fn wait(&self) -> Result<Option<Completion<B>>> {
        let Some(runtime) = self.runtime.get() else { return Ok(None) };
        if let Some(completion) = self.pop() {
            return Ok(Some(completion));
        }
        runtime.lock().wait_until(|engine, moment| {
            let active = self.shared.active();
            let ended = self.pop();
            if ended.is_some() || active.is_empty() {
                return Some(Ok(ended));
            }
            moment.end_if_stranded(engine, active.keys().copied());
            active.keys().take_while(|_| moment.stalled).find_map(|&request| {
                let fault = engine.interruption(request)?;
                Some(Err(interruption(engine, request, fault)))
            })
        })
    }

    /// Asks to cancel the requests that were added with `token`, as [`OwnedRequest::cancel`] does.
    pub fn cancel(&self, token: u64) {
        self.cancel_where(|entry| entry.token == token);
    }
}

impl<B> CompletionQueue<B> {
    fn cancel_where(&self, picked: impl Fn(Entry) -> bool) {
        let Some(mut turn) = self.runtime.get().map(|runtime| runtime.lock()) else { return };
        for (&request, _) in self.shared.active().iter().filter(|&(_, &entry)| picked(entry)) {
            turn.cancel(request);
        }
    }
}

impl<B: Buffer> Default for CompletionQueue<B> {
    fn default() -> Self {
        Self::new()
    }
}

impl<B> Drop for CompletionQueue<B> {
    fn drop(&mut self) {
        self.cancel_where(|entry| entry.is_receive);
    }
}

impl<B> fmt::Debug for CompletionQueue<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CompletionQueue").field("ended", &self.shared.ended.len()).finish()
    }
}

/// The result of a request with a buffer. No one outside this crate can name it.
pub trait Queued: Output + 'static {
    fn status(self) -> Option<Status>;

    fn piggyback(&self) -> Piggyback {
        Piggyback::default()
    }
}

impl Queued for () {
    fn status(self) -> Option<Status> {
        None
    }
}

impl Queued for Status {
    fn status(self) -> Option<Status> {
        Some(self)
    }
}

impl Queued for (Status, Piggyback) {
    fn status(self) -> Option<Status> {
        Some(self.0)
    }

    fn piggyback(&self) -> Piggyback {
        self.1
    }
}
