//! Puts, gets and atomic updates.

use std::slice;

use staunch_core::datatype::Footprint;
use staunch_core::memory::{Sink, Source};
use staunch_core::window::{Action, Data, Room, Transfer, Update};
use zerocopy::IntoBytes;

use super::Window;
use crate::buffer::{sink, source};
use crate::{Element, Error, Integer, Op, Request, Result, Scope};

/// A blocking call copies up to this much, rather than wait until it has gone.
const COPIED_BYTES: usize = 1 << 10;
/// It copies up to this much to or from mapped memory with no help from the engine.
const DIRECT_BYTES: usize = 64 << 10;
/// An update's frame has one byte for the size of its elements.
const UPDATED_BYTES: usize = u8::MAX as usize;

/// Each call returns when its buffers are free again. So what it fetches is there, but what it
/// writes may reach the target only with a flush or the end of the epoch. Puts and gets have no order.
impl<T: Element> Window<T> {
    /// Writes `data` to the elements of `target`, from `offset` on.
    #[inline]
    pub fn put(&self, data: &[T], target: usize, offset: usize) -> Result<()> {
        let bytes = Source::from(data.as_bytes());
        if self.copy_directly(target, offset, bytes.len(), |mapped| mapped.fill_from(bytes)) {
            return Ok(());
        }
        self.write(data, target, offset, Action::Put)
    }

    /// Fills `into` from the elements of `target`, from `offset` on.
    #[inline]
    pub fn get(&self, into: &mut [T], target: usize, offset: usize) -> Result<()> {
        // SAFETY: any request has ended before this returns.
        let into = unsafe { sink(into) };
        if self.copy_directly(target, offset, into.len(), |it| into.fill_from(it.as_source())) {
            return Ok(());
        }
        self.finish(self.transfer(into.len(), target, offset, Action::Get(Room::Plain(into)))?)
    }

    /// Combines `data` with the elements of `target`, by an operation that is not
    /// [custom](Op::custom). Each element changes atomically and exactly once, and one rank's
    /// updates of it take effect in the order of their calls. An element has at most 255 bytes.
    ///
    /// ```
    /// use staunch::Op;
    ///
    /// let job = staunch::init()?;
    /// let names = job.world().allocate_window::<[u8; 255]>(1)?;
    /// let pages = job.world().allocate_window::<[u8; 256]>(1)?;
    /// names.fence()?;
    /// pages.fence()?;
    /// names.accumulate(&[[b'a'; 255]], 0, 0, Op::replace())?;
    /// let refusal = pages.accumulate(&[[b'a'; 256]], 0, 0, Op::replace()).unwrap_err();
    /// assert!(refusal.to_string().contains("up to 255 bytes"));
    /// # Ok::<(), staunch::Error>(())
    /// ```
    pub fn accumulate(&self, data: &[T], target: usize, offset: usize, op: Op<T>) -> Result<()> {
        let update = update_of(&op)?;
        self.write(data, target, offset, |operand| Self::update(update, operand, None))
    }

    /// As [`Self::accumulate`], and fills `old`, which is as long, with what the elements were.
    pub fn get_accumulate(
        &self,
        data: &[T],
        old: &mut [T],
        target: usize,
        offset: usize,
        op: Op<T>,
    ) -> Result<()> {
        // SAFETY: the request has ended before this returns.
        self.finish(unsafe { self.exchange(data, old, target, offset, update_of(&op)?) }?)
    }

    /// As [`Self::get_accumulate`], for one element.
    ///
    /// ```
    /// use staunch::Op;
    ///
    /// let job = staunch::init()?;
    /// let counter = job.world().allocate_window::<u64>(1)?;
    /// _ = counter.lock_all()?;
    /// let ticket = counter.fetch_and_op(1, 0, 0, Op::sum())?;
    /// assert!(ticket < counter.size() as u64);
    /// counter.unlock_all()?;
    /// # Ok::<(), staunch::Error>(())
    /// ```
    pub fn fetch_and_op(&self, value: T, target: usize, offset: usize, op: Op<T>) -> Result<T> {
        self.fetch(value, target, offset, update_of(&op)?)
    }

    /// Starts [`Self::put`]. The request ends when `data` is free.
    pub fn start_put<'scope>(
        &self,
        scope: &'scope Scope<'scope, '_>,
        data: &'scope [T],
        target: usize,
        offset: usize,
    ) -> Result<Request<'scope, ()>> {
        // SAFETY: the scope has the borrow until the request has ended.
        let put = Action::Put(Data::Plain(unsafe { source(data) }));
        self.start_in(scope, self.transfer(size_of_val(data), target, offset, put)?)
    }

    /// Starts [`Self::get`].
    ///
    /// ```
    /// let job = staunch::init()?;
    /// let world = job.world();
    /// let window = world.create_window(vec![world.rank(); 100])?;
    /// let mut firsts = vec![0; world.size()];
    ///
    /// window.fence()?;
    /// staunch::scope(|scope| {
    ///     for (rank, first) in firsts.chunks_mut(1).enumerate() {
    ///         window.start_get(scope, first, rank, 0)?;
    ///     }
    ///     Ok(())
    /// })?;
    /// assert!(firsts.into_iter().eq(0..world.size()));
    /// # Ok::<(), staunch::Error>(())
    /// ```
    pub fn start_get<'scope>(
        &self,
        scope: &'scope Scope<'scope, '_>,
        into: &'scope mut [T],
        target: usize,
        offset: usize,
    ) -> Result<Request<'scope, ()>> {
        // SAFETY: the scope has the borrow until the request has ended.
        let into = unsafe { sink(into) };
        self.start_in(
            scope,
            self.transfer(into.len(), target, offset, Action::Get(Room::Plain(into)))?,
        )
    }

    /// Starts [`Self::accumulate`]. The request ends when `data` is free.
    pub fn start_accumulate<'scope>(
        &self,
        scope: &'scope Scope<'scope, '_>,
        data: &'scope [T],
        target: usize,
        offset: usize,
        op: Op<T>,
    ) -> Result<Request<'scope, ()>> {
        // SAFETY: the scope has the borrow until the request has ended.
        let update = Self::update(update_of(&op)?, Data::Plain(unsafe { source(data) }), None);
        self.start_in(scope, self.transfer(size_of_val(data), target, offset, update)?)
    }

    /// Starts [`Self::get_accumulate`].
    pub fn start_get_accumulate<'scope>(
        &self,
        scope: &'scope Scope<'scope, '_>,
        data: &'scope [T],
        old: &'scope mut [T],
        target: usize,
        offset: usize,
        op: Op<T>,
    ) -> Result<Request<'scope, ()>> {
        // SAFETY: the scope has the borrows until the request has ended.
        self.start_in(scope, unsafe { self.exchange(data, old, target, offset, update_of(&op)?) }?)
    }

    /// Says whether a copy was all that it took. The lock keeps this process's other threads away.
    #[inline(always)]
    fn copy_directly(
        &self,
        target: usize,
        offset: usize,
        len: usize,
        copy: impl FnOnce(Sink<'_>),
    ) -> bool {
        let reach = || self.portal.reach(target.try_into().ok()?, offset as u64, len);
        len <= DIRECT_BYTES && self.members.runtime.glance(|_| reach().map(copy)).is_some()
    }

    fn write(
        &self,
        data: &[T],
        target: usize,
        offset: usize,
        action: impl FnOnce(Data) -> Action,
    ) -> Result<()> {
        // SAFETY: it is copied, or its request has ended, before this returns.
        let bytes = unsafe { source(data) };
        if bytes.len() > COPIED_BYTES {
            return self.finish(self.transfer(
                bytes.len(),
                target,
                offset,
                action(Data::Plain(bytes)),
            )?);
        }
        let transfer = self.transfer(bytes.len(), target, offset, action(Data::copy_of(bytes)))?;
        let started = self.members.enter()?.transfer(self.id, transfer);
        started.map_err(|error| self.members.window_error(error))
    }

    fn fetch(&self, value: T, target: usize, offset: usize, update: Update) -> Result<T> {
        let mut old = [value];
        // SAFETY: the request has ended before either is used again.
        self.finish(unsafe {
            self.exchange(slice::from_ref(&value), &mut old, target, offset, update)
        }?)?;
        Ok(old[0])
    }

    /// # Safety
    /// The transfer has ended before `data` is next written, or `old` is next used.
    unsafe fn exchange(
        &self,
        data: &[T],
        old: &mut [T],
        target: usize,
        offset: usize,
        update: Update,
    ) -> Result<Transfer> {
        if data.len() != old.len() {
            let (data, old) = (data.len(), old.len());
            return Err(Error::invalid(format_args!("{data} elements cannot replace {old}")));
        }
        // SAFETY: the caller's promise.
        let (data, old) = unsafe { (source(data), sink(old)) };
        let update = Self::update(update, Data::Plain(data), Some(Room::Plain(old)));
        self.transfer(data.len(), target, offset, update)
    }

    fn update(update: Update, operand: Data, result: Option<Room>) -> Action {
        Action::Update { update, element: size_of::<T>(), operand, result }
    }

    fn transfer(
        &self,
        len: usize,
        target: usize,
        offset: usize,
        action: Action,
    ) -> Result<Transfer> {
        let (target, footprint) = (self.members.check_rank(target)?, Footprint::bytes(len));
        Ok(Transfer { target, displacement: offset as u64, footprint, action })
    }

    /// Does not return, or unwind, until the transfer's buffers are free.
    fn finish(&self, transfer: Transfer) -> Result<()> {
        let mut turn = self.members.enter()?;
        if transfer.target as usize == self.rank() {
            // The program may be polling its own elements for a change that has yet to be served.
            turn.poll();
        }
        let request = turn.start_transfer(self.id, transfer);
        self.members.complete(&mut turn, request.map_err(|error| self.members.window_error(error))?)
    }

    fn start_in<'scope>(
        &self,
        scope: &'scope Scope<'scope, '_>,
        transfer: Transfer,
    ) -> Result<Request<'scope, ()>> {
        self.members.enter()?.await_room(self.id, transfer.target);
        scope.start(&self.members, |engine| {
            engine
                .start_transfer(self.id, transfer)
                .map_err(|error| self.members.window_error(error))
        })
    }
}

impl<T: Integer> Window<T> {
    /// Makes an element of `target` `new` if it is `expected`, atomically, and gives what it was.
    pub fn compare_and_swap(&self, expected: T, new: T, target: usize, offset: usize) -> Result<T> {
        let mut bytes = [0; 16];
        Sink::from(&mut bytes[..]).fill_from(expected.as_bytes().into());
        self.fetch(new, target, offset, Update::SwapIf(bytes))
    }
}

fn update_of<T>(op: &Op<T>) -> Result<Update> {
    if size_of::<T>() > UPDATED_BYTES {
        let size = size_of::<T>();
        return Err(Error::invalid(format_args!(
            "an atomic update takes elements of up to {UPDATED_BYTES} bytes, and these have {size}"
        )));
    }
    op.update.ok_or_else(|| Error::invalid("a custom operation cannot run at a window's target"))
}
