//! Memory that other ranks read and write: making a window, its own part, and its end.

mod access;
mod epochs;

use std::collections::BTreeMap;
use std::fmt;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use staunch_core::memory::Sink;
use staunch_core::window::{
    Flavour, Memory, Portal, Synchronisation, WindowError, WindowId, kernel_of,
};
use zerocopy::IntoBytes;

pub use self::epochs::Grant;
use crate::buffer::sink;
use crate::{Capability, Communicator, CommunicatorId, Element, Error, Group, Result};

/// An array of `T` on each member of a communicator, which the others read and write without its
/// help.
///
/// Operations name a *target* and an offset in its elements, and are allowed only in an *epoch*:
///
/// | Opened by | Reaches | Operations are complete after |
/// |---|---|---|
/// | [`fence`](Self::fence), on every member | All | The next fence |
/// | [`start`](Self::start), and the targets' [`post`](Self::post) | Those targets | [`complete`](Self::complete), and at the target [`wait`](Self::wait) |
/// | [`lock`](Self::lock) or [`lock_shared`](Self::lock_shared) | One, which need make no call | [`flush`](Self::flush) or [`unlock`](Self::unlock) |
/// | [`lock_all`](Self::lock_all) | All, likewise | [`flush_all`](Self::flush_all) or [`unlock_all`](Self::unlock_all) |
///
/// ```
/// let job = staunch::init()?;
/// let world = job.world();
/// let window = world.allocate_window::<u64>(1)?;
/// let right = (world.rank() + 1) % world.size();
///
/// window.fence()?;
/// window.put(&[right as u64 * 10], right, 0)?;
/// window.fence()?;
/// assert_eq!(window.into_vec()?, [world.rank() as u64 * 10]);
/// # Ok::<(), staunch::Error>(())
/// ```
///
/// The elements may change at any moment, so there is never a reference to them. A put that races
/// with another access leaves some mixture of their bytes, which is still a valid `T`.
///
/// A death is an error of the calls that need the dead rank, and a fence needs every rank.
///
/// Dropping a window waits for no one. Its memory stays, and is served, until every living member
/// has dropped or freed it too. Dropping it with a lock, a start or a post open may revoke it.
pub struct Window<T: Element> {
    /// The window's own, which ends with it.
    members: Communicator,
    id: WindowId,
    portal: Arc<Portal>,
    /// The vectors that the engine is using, by offset. Nothing looks into them meanwhile.
    lent: Mutex<BTreeMap<usize, Vec<T>>>,
    is_freed: bool,
}

/// Each of these is a collective, which gives a window on all survivors or on none. Members may
/// give different lengths.
impl Communicator {
    /// A window of `len` zeroed elements here. Ranks of one host reach it by loads and stores, so
    /// this is the fastest kind.
    pub fn allocate_window<T: Element>(&self, len: usize) -> Result<Window<T>> {
        self.window(Memory::Allocated(len.saturating_mul(size_of::<T>())), None)
    }

    /// As [`Self::allocate_window`], for members that are all on one host. Each one's elements
    /// directly follow those of the rank before, and [`Window::as_ptr`] has them all.
    pub fn allocate_shared_window<T: Element>(&self, len: usize) -> Result<Window<T>> {
        self.window(Memory::Shared(len.saturating_mul(size_of::<T>())), None)
    }

    /// A window of `elements`, which [`Window::into_vec`] gives back.
    pub fn create_window<T: Element>(&self, mut elements: Vec<T>) -> Result<Window<T>> {
        // SAFETY: the vector is left alone until the creation has failed, or the window has ended.
        self.window(Memory::Created(unsafe { sink(&mut elements) }), Some(elements))
    }

    /// A window with no elements but those that are [attached](Window::attach).
    pub fn create_dynamic_window<T: Element>(&self) -> Result<Window<T>> {
        self.window(Memory::Dynamic, None)
    }

    fn window<T: Element>(&self, memory: Memory, elements: Option<Vec<T>>) -> Result<Window<T>> {
        const { assert!(size_of::<T>() > 0, "a window cannot hold a zero-sized type") };
        const { assert!(align_of::<T>() <= 4096, "a window is aligned to a page at most") };
        let mut turn = self.enter()?;
        let id = turn.create_window(self.id, memory, size_of::<T>(), kernel_of);
        let id = id.map_err(|error| self.window_error(error))?;
        Ok(Window {
            members: Communicator::unowned(self.runtime, &turn, id.comm()),
            id,
            portal: turn.portal(id),
            lent: Mutex::new(elements.into_iter().map(|elements| (0, elements)).collect()),
            is_freed: false,
        })
    }

    #[cold]
    fn window_error(&self, error: WindowError) -> Error {
        match error {
            WindowError::Fault(fault) => self.error(fault),
            WindowError::Range => Error::OutOfWindow,
            WindowError::Memory => Error::Memory(error.to_string()),
            WindowError::Unshared => Error::Unsupported(error.to_string()),
            _ => Error::invalid(error),
        }
    }
}

impl<T: Element> Window<T> {
    /// This process's number, as in the communicator that the window was made from.
    pub fn rank(&self) -> usize {
        self.members.rank()
    }

    /// The number of members, dead ones included.
    pub fn size(&self) -> usize {
        self.members.size()
    }

    /// The members.
    pub fn group(&self) -> Group {
        self.members.group()
    }

    /// What an [`Event`](crate::Event) calls it.
    pub fn id(&self) -> CommunicatorId {
        self.members.id()
    }

    /// The number of elements that `rank` has, which is 0 in a dynamic window.
    pub fn len_of(&self, rank: usize) -> Result<usize> {
        Ok(self.portal.len(self.members.check_rank(rank)?) / size_of::<T>())
    }

    /// Copies this process's own elements from `offset` on. It needs no epoch, and works after any
    /// fault.
    pub fn read_local(&self, into: &mut [T], offset: usize) -> Result<()> {
        let into = Sink::from(into.as_mut_bytes());
        self.with_local(offset, into.len(), |own| into.fill_from(own.as_source()))
    }

    /// As [`Self::read_local`], the other way.
    pub fn write_local(&self, data: &[T], offset: usize) -> Result<()> {
        self.with_local(offset, size_of_val(data), |own| own.fill_from(data.as_bytes().into()))
    }

    /// The turn keeps this process's other threads away, the keeper among them.
    fn with_local(&self, offset: usize, len: usize, copy: impl FnOnce(Sink<'_>)) -> Result<()> {
        let mut turn = self.members.runtime.lock();
        turn.sync_window();
        let own = turn.own_memory(self.id, offset.saturating_mul(size_of::<T>()), len);
        copy(own.ok_or(Error::OutOfWindow)?);
        std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
        Ok(())
    }

    /// The elements of `rank`, if they are mapped into this process. They always are in a shared
    /// window, and so are this process's own unless it is dynamic. The pointer is valid for as long
    /// as the window. To use it while anything else may change those elements is a data race.
    pub fn as_ptr(&self, rank: usize) -> Option<NonNull<[T]>> {
        let bytes = self.portal.memory(self.members.check_rank(rank).ok()?)?;
        let first = NonNull::new(bytes.as_ptr().cast::<T>())?;
        Some(NonNull::slice_from_raw_parts(first, bytes.len() / size_of::<T>()))
    }

    /// Makes `elements` part of a dynamic window, from `offset` on. It involves no other rank.
    ///
    /// ```
    /// let job = staunch::init()?;
    /// let world = job.world();
    /// let window = world.create_dynamic_window::<u32>()?;
    /// window.attach(vec![0; 4], 1000)?;
    ///
    /// window.fence()?;
    /// window.put(&[7], (world.rank() + 1) % world.size(), 1002)?;
    /// window.fence()?;
    /// assert_eq!(window.detach(1000)?, [0, 0, 7, 0]);
    /// # Ok::<(), staunch::Error>(())
    /// ```
    pub fn attach(&self, mut elements: Vec<T>, offset: usize) -> Result<()> {
        let mut lent = self.lent();
        // SAFETY: the vector is left alone until it is detached, or the window has ended.
        let (bytes, start) =
            (unsafe { sink(&mut elements) }, offset.saturating_mul(size_of::<T>()));
        let attached = self.members.enter()?.attach_at(self.id, bytes, start);
        attached.map_err(|error| self.members.window_error(error))?;
        lent.insert(offset, elements);
        Ok(())
    }

    /// Takes back what was attached at `offset`. Operations that reach for it later give
    /// [`Error::OutOfWindow`].
    pub fn detach(&self, offset: usize) -> Result<Vec<T>> {
        let mut lent = self.lent();
        let start = offset.saturating_mul(size_of::<T>());
        let detached = self.members.runtime.lock().detach(self.id, start);
        detached.map_err(|error| self.members.window_error(error))?;
        Ok(lent.remove(&offset).unwrap_or_default())
    }

    fn lent(&self) -> MutexGuard<'_, BTreeMap<usize, Vec<T>>> {
        self.lent.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Ends every operation and synchronisation on the window, now and later, on every member, with
    /// [`Error::Revoked`]. One member calls it, and it does not wait for the others.
    pub fn revoke(&self) {
        self.members.revoke();
    }

    /// Whether a revoke has reached this process.
    pub fn is_revoked(&self) -> bool {
        self.members.is_revoked()
    }

    /// The members that this process knows to be dead, as [`Communicator::failed`] gives them.
    pub fn failed(&self) -> Vec<usize> {
        self.members.failed()
    }

    /// As [`Communicator::recover_channel`], for a window that has its communicator's notices.
    pub fn recover_channel(&self, rank: usize) -> Result<()> {
        self.members.recover_channel(rank)
    }

    /// Whether it holds for this window.
    pub fn supports(&self, capability: Capability) -> bool {
        self.members.runtime.can_on_window(capability.into_inner())
    }

    /// Frees the window once every living member has freed or dropped it, or it is revoked. No fault
    /// fails it, but a lock, a start or a post that is open does.
    pub fn free(mut self) -> Result<()> {
        self.end()
    }

    /// As [`Self::free`], and gives this process's elements. A dynamic window has none.
    pub fn into_vec(mut self) -> Result<Vec<T>> {
        self.end()?;
        if self.portal.flavour() == Flavour::Created {
            return Ok(self.lent().remove(&0).unwrap_or_default());
        }
        let own = self.portal.memory(self.rank() as u32).unwrap_or(Sink::EMPTY);
        let mut elements = vec![T::new_zeroed(); own.len() / size_of::<T>()];
        Sink::from(elements.as_mut_bytes()).fill_from(own.as_source());
        Ok(elements)
    }

    fn end(&mut self) -> Result<()> {
        let freed = self.members.runtime.lock().synchronise(self.id, Synchronisation::Free);
        self.is_freed = freed.is_ok();
        freed.map(drop).map_err(|error| self.members.window_error(error))
    }
}

impl<T: Element> Drop for Window<T> {
    fn drop(&mut self) {
        if !self.is_freed {
            let lent = std::mem::take(&mut *self.lent());
            self.members.runtime.lock().abandon_window(self.id, Box::new(lent));
        }
    }
}

impl<T: Element> fmt::Debug for Window<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Window").field("rank", &self.rank()).field("size", &self.size()).finish()
    }
}
