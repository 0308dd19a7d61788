//! Requests that borrow their buffers.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::marker::PhantomData;

use slab::Slab;
use staunch_core::RequestId;
use staunch_runtime::{Engine, Runtime};

use crate::pending::{Output, Pending, interruption, outcome_of, take};
use crate::{Communicator, Error, Result};

/// Runs `body`, in which requests may borrow buffers, and returns once they have all ended.
///
/// If `body` succeeds, this waits for each request that was not waited for, until one of them
/// gives an error. After an error or a panic it does not wait on other ranks' programs: sends and
/// receives that have not matched are cancelled, and collectives are [abandoned]. Either way, what is
/// under way with an unreachable rank waits for the network's repair or that rank's failure.
///
/// ```
/// let job = staunch::init()?;
/// let world = job.world();
/// let right = (world.rank() + 1) % world.size();
/// let left = (world.rank() + world.size() - 1) % world.size();
///
/// let (edge, mut halo) = (vec![1.0; 100_000], vec![0.0; 100_000]);
/// staunch::scope(|scope| {
///     world.start_receive(scope, &mut halo, left, 0)?;
///     world.start_send(scope, &edge, right, 0)?;
///     // Compute the interior here.
///     Ok(())
/// })?;
/// assert_eq!(halo, edge);
/// # Ok::<(), staunch::Error>(())
/// ```
///
/// A buffer cannot be freed or read while the scope has it:
///
/// ```compile_fail,E0597
/// # let job = staunch::init().unwrap();
/// # let world = job.world();
/// staunch::scope(|scope| {
///     let mut short_lived = [0_u8; 8];
///     std::mem::forget(world.start_receive(scope, &mut short_lived, 0, 0)?);
///     Ok(())
/// });
/// ```
///
/// [abandoned]: crate::Error::Abandoned
pub fn scope<'env, T>(
    body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<T>,
) -> Result<T> {
    let scope = Scope { requests: Requests::new(), lifetimes: PhantomData };
    let value = body(&scope)?;
    scope.requests.wait_for_all().map(|()| value)
}

/// Keeps track of the requests that are started in a [`scope`].
pub struct Scope<'scope, 'env: 'scope> {
    requests: Requests,
    /// Both are invariant, so that a borrow cannot be shortened to less than the whole scope.
    lifetimes: PhantomData<(Cell<&'scope ()>, Cell<&'env ()>)>,
}

/// The most requests that a thread keeps room for between scopes.
const KEPT_REQUESTS: usize = 4096;

thread_local! {
    /// The emptied table of the last scope, so that one in a loop allocates nothing.
    static SPARE: Cell<Slab<RequestId>> = const { Cell::new(Slab::new()) };
}

/// The requests that the engine still has.
struct Requests {
    runtime: Cell<Option<&'static Runtime>>,
    active: RefCell<Slab<RequestId>>,
}

impl Requests {
    fn new() -> Self {
        let active = SPARE.try_with(Cell::take).unwrap_or_default().into();
        Self { runtime: Cell::new(None), active }
    }

    /// Stops at the first error.
    fn wait_for_all(&self) -> Result<()> {
        let Some(runtime) = self.runtime.get() else { return Ok(()) };
        let (mut active, mut turn) = (self.active.borrow_mut(), runtime.lock());
        let mut next = 0;
        while !active.is_empty() {
            let Some(&request) = active.get(next) else {
                next += 1;
                continue;
            };
            if turn.take_plain(request).is_some() {
                active.remove(next);
                next += 1;
                continue;
            }
            let slot = turn.wait_for_several(active.len(), |engine, moment| {
                moment.end_if_stranded(engine, [request]);
                if outcome_of(engine, request).is_some() {
                    return Some(next);
                }
                // This one's peer may be waiting for the program to act on another's fault.
                active
                    .iter()
                    .take_while(|_| moment.stalled)
                    .find_map(|(slot, &other)| outcome_of(engine, other)?.fault.map(|_| slot))
            });
            match take::<()>(runtime, &mut turn, active.remove(slot)) {
                // The program asked for that.
                Err(Error::Cancelled) => {}
                result => result?,
            }
        }
        Ok(())
    }
}

impl Drop for Requests {
    fn drop(&mut self) {
        let active = self.active.get_mut();
        if let Some(runtime) = self.runtime.get().filter(|_| !active.is_empty()) {
            let mut turn = runtime.lock();
            active.iter().for_each(|(_, &request)| turn.abandon(request));
            active.drain().for_each(|request| _ = turn.complete(request));
        }
        if active.capacity() <= KEPT_REQUESTS {
            active.clear();
            _ = SPARE.try_with(|spare| spare.set(std::mem::take(active)));
        }
    }
}

impl<'scope> Scope<'scope, '_> {
    #[inline]
    pub(crate) fn start<T>(
        &'scope self,
        communicator: &Communicator,
        start: impl FnOnce(&mut Engine) -> Result<RequestId>,
    ) -> Result<Request<'scope, T>> {
        Ok(self.adopt(communicator, communicator.start(start)?))
    }

    /// Takes on a request that has just started.
    #[inline(always)]
    pub(crate) fn adopt<T>(
        &'scope self,
        communicator: &Communicator,
        request: RequestId,
    ) -> Request<'scope, T> {
        let runtime = communicator.runtime;
        self.requests.runtime.set(Some(runtime));
        let slot = Some(self.requests.active.borrow_mut().insert(request));
        let pending = Pending::Active(request);
        Request { runtime, scope: &self.requests, slot, is_unseen: false, pending }
    }

    /// The request of a send that ended as it started.
    #[inline]
    pub(crate) fn ended(&'scope self, communicator: &Communicator) -> Request<'scope, ()> {
        let (runtime, pending) = (communicator.runtime, Pending::Ended(Ok(())));
        Request { runtime, scope: &self.requests, slot: None, is_unseen: true, pending }
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").field("requests", &self.requests.active.borrow().len()).finish()
    }
}

/// An operation under way in a [`scope`], which gives a `T`. If it is dropped, the scope waits.
pub struct Request<'scope, T> {
    runtime: &'static Runtime,
    scope: &'scope Requests,
    /// Its place in the scope, while the engine has it.
    slot: Option<usize>,
    /// It ended as it started, and the program has yet to be told.
    is_unseen: bool,
    pending: Pending<T>,
}

impl<T: Output> Request<'_, T> {
    /// Waits until it has ended. Later calls give the same result, except after
    /// [`ProcFailedPending`](crate::Error::ProcFailedPending) and
    /// [`NetworkPending`](crate::Error::NetworkPending), which leave it under way.
    #[inline]
    pub fn wait(&mut self) -> Result<T> {
        let result = self.pending.wait(self.runtime);
        self.leave_scope_if_ended();
        result
    }

    /// As [`Self::wait`], but gives `None` where that would block.
    pub fn test(&mut self) -> Result<Option<T>> {
        let result = self.pending.test(self.runtime);
        self.leave_scope_if_ended();
        result
    }

    /// Asks to cancel a send or a receive. If it has not matched, it ends with
    /// [`Cancelled`](crate::Error::Cancelled); otherwise it ends as it would have.
    pub fn cancel(&mut self) {
        self.pending.cancel(self.runtime);
    }

    /// Waits for the first of `requests` to end or be interrupted, and gives its index and result.
    /// It skips those whose end was seen before, and gives `None` if that is all of them.
    pub fn wait_any(requests: &mut [Self]) -> Option<(usize, Result<T>)> {
        if let Some(index) = requests.iter().position(|request| request.is_unseen) {
            return Some((index, requests[index].wait()));
        }
        let active =
            || requests.iter().enumerate().filter_map(|(at, it)| Some((at, it.pending.active()?)));
        let runtime = requests[active().next()?.0].runtime;
        let mut turn = runtime.lock();
        let (index, fault) = turn.wait_until(|engine, moment| {
            moment.end_if_stranded(engine, active().map(|(_, request)| request));
            let ended = active().find(|&(_, request)| engine.is_done(request));
            ended.map(|(index, _)| (index, None)).or_else(|| {
                active().find_map(|(index, request)| {
                    let fault = engine.interruption(request)?;
                    Some((index, Some(interruption(engine, request, fault))))
                })
            })
        });
        drop(turn);
        Some((index, fault.map_or_else(|| requests[index].wait(), Err)))
    }

    fn leave_scope_if_ended(&mut self) {
        self.is_unseen = false;
        if let Some(slot) = self.slot.take_if(|_| self.pending.active().is_none()) {
            self.scope.active.borrow_mut().remove(slot);
        }
    }
}

impl<T: fmt::Debug> fmt::Debug for Request<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Request").field(&self.pending).finish()
    }
}
