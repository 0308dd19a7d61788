//! Sends and receives: blocking, scoped and owned.

use staunch_core::memory::{Sink, Source};
use staunch_core::{Fault, RequestId, SendMode, Value};
use staunch_runtime::{Engine, Turn};
use zerocopy::{FromZeros, IntoBytes};

use crate::buffer::{sink, source};
use crate::{
    Buffer, BufferMut, Communicator, Element, Error, OwnedRequest, Request, Result, Scope,
};

/// Accepts a message from any rank.
pub const ANY_SOURCE: Option<usize> = None;

/// Accepts a message with any tag.
pub const ANY_TAG: Option<u32> = None;

/// The highest tag.
pub const MAX_TAG: u32 = staunch_core::MAX_TAG;

/// A message's envelope.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The sender's rank.
    pub source: usize,
    /// The tag that it was sent with.
    pub tag: u32,
    /// Its length in bytes.
    pub bytes: usize,
}

impl Status {
    /// How many whole elements of `T` the message holds.
    pub fn count<T: Element>(&self) -> usize {
        self.bytes.checked_div(size_of::<T>()).unwrap_or(0)
    }

    #[inline(always)]
    pub(crate) fn new(status: staunch_core::Status) -> Self {
        Self { source: status.source as usize, tag: status.tag, bytes: status.len }
    }

    #[inline(always)]
    pub(crate) fn of(value: Value) -> Self {
        match value {
            Value::Message(status) => Self::new(status),
            _ => unreachable!("a receive that matched has a status"),
        }
    }
}

#[inline(always)]
fn check_tag(tag: u32) -> Result<u32> {
    #[cold]
    fn too_high(tag: u32) -> Error {
        Error::invalid(format_args!("tag {tag} is above the highest, {MAX_TAG}"))
    }
    if tag <= MAX_TAG { Ok(tag) } else { Err(too_high(tag)) }
}

/// What a receive or a probe accepts, checked.
#[derive(Clone, Copy)]
pub(crate) struct Filter {
    pub from: Option<u32>,
    pub tag: Option<u32>,
}

/// Messages from one rank to another on one communicator never overtake each other, and each goes
/// to the earliest receive that accepts it.
impl Communicator {
    /// Sends `data`, and returns when it may be reused. A short message is usually on its way by
    /// then; a long one waits for its receive.
    ///
    /// ```
    /// use staunch::{ANY_SOURCE, ANY_TAG};
    ///
    /// let job = staunch::init()?;
    /// let world = job.world();
    /// world.send(&[1.5, 2.5], (world.rank() + 1) % world.size(), 7)?;
    ///
    /// let mut values = [0.0; 8];
    /// let status = world.receive(&mut values, ANY_SOURCE, ANY_TAG)?;
    /// assert_eq!((status.tag, &values[..status.count::<f64>()]), (7, &[1.5, 2.5][..]));
    /// # Ok::<(), staunch::Error>(())
    /// ```
    #[inline]
    pub fn send<T: Element>(&self, data: &[T], to: usize, tag: u32) -> Result<()> {
        self.send_bytes(data.as_bytes(), to, tag)
    }

    fn send_bytes(&self, data: &[u8], to: usize, tag: u32) -> Result<()> {
        if self.send_at_once(data, to, tag)? {
            return Ok(());
        }
        self.send_by_request(data, to, tag, SendMode::Standard)
    }

    /// Says whether the message has gone, with no request.
    #[inline(always)]
    fn send_at_once(&self, data: &[u8], to: usize, tag: u32) -> Result<bool> {
        let (rank, tag) = (self.check_rank(to)?, check_tag(tag)?);
        Ok(self.enter()?.try_send(self.id, rank, tag, data.into()))
    }

    /// As [`Self::send`], but returns only once a receive has matched the message.
    pub fn send_synchronous<T: Element>(&self, data: &[T], to: usize, tag: u32) -> Result<()> {
        self.send_by_request(data.as_bytes(), to, tag, SendMode::Synchronous)
    }

    #[inline(never)]
    fn send_by_request(&self, data: &[u8], to: usize, tag: u32, mode: SendMode) -> Result<()> {
        // SAFETY: the request ends within the call.
        self.call(|engine| self.post_send(engine, unsafe { source(data) }, to, tag, mode))
    }

    /// Receives a message that fits in `buffer`. Either of `from` and `tag` may be a wildcard.
    ///
    /// What a rank sent before it died can still be received, until its death has been reported on
    /// this communicator. With [`ANY_SOURCE`] and nothing to match, any death that has not been
    /// [acknowledged](Self::acknowledge_failed) is an error.
    #[inline]
    pub fn receive<T: Element>(
        &self,
        buffer: &mut [T],
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<Status> {
        self.receive_bytes(buffer.as_mut_bytes(), self.filter(from, tag)?)
    }

    fn receive_bytes(&self, buffer: &mut [u8], filter: Filter) -> Result<Status> {
        let mut turn = self.enter()?;
        match turn.receive_soon(self.id, filter.from, filter.tag, buffer.into()) {
            Some(status) => Ok(Status::new(status)),
            None => self.receive_by_request(&mut turn, buffer, filter),
        }
    }

    #[inline(never)]
    fn receive_by_request(
        &self,
        turn: &mut Turn,
        buffer: &mut [u8],
        filter: Filter,
    ) -> Result<Status> {
        // SAFETY: the request ends within the call.
        let request = self.post_receive(turn, unsafe { sink(buffer) }, filter);
        self.complete(turn, request)
    }

    /// Sends and receives at once, with one tag, so that a ring of ranks cannot deadlock. If one
    /// half fails, the other may have happened. Even so, a fail-atomic `buffer` stays as it was.
    pub fn send_receive<T: Element>(
        &self,
        data: &[T],
        to: usize,
        buffer: &mut [T],
        from: impl Into<Option<usize>>,
        tag: u32,
    ) -> Result<Status> {
        let (filter, to) = (self.filter(from, tag)?, self.check_rank(to)?);
        let (data, buffer) = (data.as_bytes(), buffer.as_mut_bytes());
        let mut turn = self.enter()?;
        if !turn.is_fail_atomic(self.id) {
            return self.exchange(&mut turn, data, (to, tag), buffer, filter);
        }
        // The engine would commit the receive, and the send may fail after that.
        let mut stage =
            u8::new_vec_zeroed(buffer.len()).map_err(|_| self.error(Fault::Exhausted))?;
        let status = self.exchange(&mut turn, data, (to, tag), &mut stage, filter)?;
        drop(turn);
        buffer[..status.bytes].copy_from_slice(&stage[..status.bytes]);
        Ok(status)
    }

    fn exchange(
        &self,
        turn: &mut Turn,
        data: &[u8],
        (to, tag): (u32, u32),
        buffer: &mut [u8],
        filter: Filter,
    ) -> Result<Status> {
        turn.room_for(2).map_err(|fault| self.error(fault))?;
        if let Some(refusal) = turn.refuse_exchange(self.id, Some(to), filter.from, filter.tag) {
            return self.complete(turn, refusal);
        }
        // SAFETY: a refused receive has ended, and otherwise both requests end before this returns.
        let (data, buffer) = unsafe { (source(data), sink(buffer)) };
        // Only the receive can still be refused, so it comes first.
        let receive = self.post_receive(turn, buffer, filter);
        let receive = turn.started(receive).map_err(|fault| self.error(fault))?;
        let send = turn.start_send(self.id, to, tag, data, SendMode::Standard);
        let received = self.complete(turn, receive);
        self.complete::<()>(turn, send).and(received)
    }

    /// Starts [`Self::send`]. A fault is reported when the request is waited for.
    pub fn start_send<'scope, T: Element>(
        &self,
        scope: &'scope Scope<'scope, '_>,
        data: &'scope [T],
        to: usize,
        tag: u32,
    ) -> Result<Request<'scope, ()>> {
        let (rank, checked_tag) = (self.check_rank(to)?, check_tag(tag)?);
        let bytes = data.as_bytes().into();
        let glanced = self.runtime.glance(
            #[inline(always)]
            |engine| Some(engine.try_start_send(self.id, rank, checked_tag, bytes)),
        );
        let is_sent = match glanced {
            Some(is_sent) => is_sent,
            None => self.enter()?.try_start_send(self.id, rank, checked_tag, bytes),
        };
        if is_sent {
            return Ok(scope.ended(self));
        }
        // SAFETY: the scope ends the request before the borrow ends.
        let data = unsafe { source(data) };
        scope.start(self, |engine| self.post_send(engine, data, to, tag, SendMode::Standard))
    }

    /// Starts [`Self::send_synchronous`].
    pub fn start_send_synchronous<'scope, T: Element>(
        &self,
        scope: &'scope Scope<'scope, '_>,
        data: &'scope [T],
        to: usize,
        tag: u32,
    ) -> Result<Request<'scope, ()>> {
        // SAFETY: the scope ends the request before the borrow ends.
        let data = unsafe { source(data) };
        scope.start(self, |engine| self.post_send(engine, data, to, tag, SendMode::Synchronous))
    }

    /// Starts [`Self::receive`]. A fault is reported when the request is waited for.
    pub fn start_receive<'scope, T: Element>(
        &self,
        scope: &'scope Scope<'scope, '_>,
        buffer: &'scope mut [T],
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<Request<'scope, Status>> {
        self.receive_in_scope(scope, buffer, self.filter(from, tag)?)
    }

    #[inline]
    pub(crate) fn receive_in_scope<'scope, T: Element, O>(
        &self,
        scope: &'scope Scope<'scope, '_>,
        buffer: &'scope mut [T],
        filter: Filter,
    ) -> Result<Request<'scope, O>> {
        // SAFETY: the scope ends the request before the borrow ends.
        let into = unsafe { sink(buffer) };
        let posted = self.runtime.glance(
            #[inline(always)]
            |engine| engine.try_post(self.id, filter.from, filter.tag, into),
        );
        match posted {
            Some(request) => Ok(scope.adopt(self, request)),
            None => scope.start(self, |engine| Ok(self.post_receive(engine, into, filter))),
        }
    }

    /// Starts [`Self::send`] of a buffer that the request owns. Every error, a bad argument
    /// included, is reported when the request is waited for.
    pub fn start_send_owned<B: Buffer>(&self, data: B, to: usize, tag: u32) -> OwnedRequest<(), B> {
        self.start_owned(data, false, |engine, data| {
            // SAFETY: the request keeps the buffer, untouched, until it has ended.
            self.post_send(engine, unsafe { source(data) }, to, tag, SendMode::Standard)
        })
    }

    /// Starts [`Self::receive`] into a buffer that the request owns, whose length does not change.
    /// Every error, a bad argument included, is reported when the request is waited for.
    pub fn start_receive_owned<B: BufferMut>(
        &self,
        buffer: B,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> OwnedRequest<Status, B> {
        self.receive_owned(buffer, self.filter(from, tag))
    }

    #[inline]
    pub(crate) fn receive_owned<B: BufferMut, O>(
        &self,
        buffer: B,
        filter: Result<Filter>,
    ) -> OwnedRequest<O, B> {
        self.start_owned(buffer, true, |engine, buffer| {
            // SAFETY: the request keeps the buffer, untouched, until it has ended.
            Ok(self.post_receive(engine, unsafe { sink(buffer) }, filter?))
        })
    }

    #[inline(always)]
    pub(crate) fn filter(
        &self,
        from: impl Into<Option<usize>>,
        tag: impl Into<Option<u32>>,
    ) -> Result<Filter> {
        let from = from.into().map(|rank| self.check_rank(rank)).transpose()?;
        Ok(Filter { from, tag: tag.into().map(check_tag).transpose()? })
    }

    fn post_send(
        &self,
        engine: &mut Engine,
        data: Source<'static>,
        to: usize,
        tag: u32,
        mode: SendMode,
    ) -> Result<RequestId> {
        Ok(engine.start_send(self.id, self.check_rank(to)?, check_tag(tag)?, data, mode))
    }

    #[inline(always)]
    pub(crate) fn post_receive(
        &self,
        engine: &mut Engine,
        into: Sink<'static>,
        filter: Filter,
    ) -> RequestId {
        let Filter { from, tag } = filter;
        match engine.try_post(self.id, from, tag, into) {
            Some(request) => request,
            None => engine.start_receive(self.id, from, tag, into),
        }
    }
}
