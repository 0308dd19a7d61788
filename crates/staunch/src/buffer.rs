//! What can be sent, and the memory that holds it.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use staunch_core::memory::{Sink, Source};
use staunch_runtime::{Allocation, Runtime};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::{Error, Result};

/// A type that travels as its bytes: it has no padding, and any bytes are a valid value.
///
/// Numbers and arrays of them are elements. For a struct, derive the three [`zerocopy`] traits.
///
/// ```
/// use zerocopy::{FromBytes, Immutable, IntoBytes};
///
/// #[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
/// #[repr(C)]
/// struct Particle {
///     position: [f64; 3],
///     id: u64,
/// }
///
/// let job = staunch::init()?;
/// job.world().broadcast(&mut [Particle { position: [0.0; 3], id: 7 }], 0)?;
/// # Ok::<(), staunch::Error>(())
/// ```
pub trait Element: FromBytes + IntoBytes + Immutable + Copy + Send + Sync + 'static {}

impl<T: FromBytes + IntoBytes + Immutable + Copy + Send + Sync + 'static> Element for T {}

/// # Safety
/// The view is not used after `elements` is next written or freed.
#[inline(always)]
pub(crate) unsafe fn source<T: Element>(elements: &[T]) -> Source<'static> {
    // SAFETY: the caller's promise.
    unsafe { Source::from(elements.as_bytes()).detach() }
}

/// # Safety
/// The view is not used after `elements` is next used or freed.
#[inline(always)]
pub(crate) unsafe fn sink<T: Element>(elements: &mut [T]) -> Sink<'static> {
    // SAFETY: the caller's promise. Any bytes that are written make valid elements.
    unsafe { Sink::from(elements.as_mut_bytes()).detach() }
}

mod sealed {
    /// The elements stay in place when their owner moves, and dropping it runs no user code.
    pub trait Stable {}
}

/// Memory that an [`OwnedRequest`](crate::OwnedRequest) can send: a `Vec`, an `Arc` of a slice, or
/// a [`Registered`].
pub trait Buffer: sealed::Stable + Deref<Target = [Self::Element]> + Send + 'static {
    /// What it holds.
    type Element: Element;
}

/// A [`Buffer`] that can also be received into.
pub trait BufferMut: Buffer + DerefMut {}

impl<T: Element> sealed::Stable for Vec<T> {}
impl<T: Element> sealed::Stable for Arc<[T]> {}
impl<T: Element> sealed::Stable for Registered<T> {}

impl<T: Element> Buffer for Vec<T> {
    type Element = T;
}

impl<T: Element> Buffer for Arc<[T]> {
    type Element = T;
}

impl<T: Element> Buffer for Registered<T> {
    type Element = T;
}

impl<B: Buffer + DerefMut> BufferMut for B {}

/// A slice from [`Job::allocate`](crate::Job::allocate). It stays valid after finalize.
pub struct Registered<T> {
    runtime: &'static Runtime,
    /// Taken only on drop.
    allocation: Option<Allocation>,
    len: usize,
    elements: PhantomData<T>,
}

impl<T: Element> Registered<T> {
    /// Allocations start on a page, and no page is smaller than this.
    const ALIGNMENT: usize = 4096;

    pub(crate) fn new(runtime: &'static Runtime, len: usize) -> Result<Self> {
        const { assert!(align_of::<T>() <= Self::ALIGNMENT) };
        let layout = std::alloc::Layout::array::<T>(len)
            .map_err(|_| Error::Memory(format!("{len} elements do not fit in memory")))?;
        let allocation = runtime.allocate(layout.size().max(1));
        let allocation = allocation.map_err(|cause| match cause.to_string() {
            text if cause.is_exhaustion() => Error::Exhausted { cause: text },
            text => Error::Memory(text),
        })?;
        Ok(Self { runtime, allocation: Some(allocation), len, elements: PhantomData })
    }

    fn elements(&self) -> *mut [T] {
        let start = self.allocation.as_ref().map_or(Sink::EMPTY, Allocation::sink).as_ptr();
        std::ptr::slice_from_raw_parts_mut(start.cast(), self.len)
    }
}

impl<T: Element> Deref for Registered<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the memory is aligned, long enough, initialised and ours. Peers only read it, and
        // an adapter writes it only for a request that has borrowed it mutably or owns it.
        unsafe { &*self.elements() }
    }
}

impl<T: Element> DerefMut for Registered<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and this borrow is the only one.
        unsafe { &mut *self.elements() }
    }
}

impl<T> Drop for Registered<T> {
    fn drop(&mut self) {
        if let Some(allocation) = self.allocation.take() {
            self.runtime.free(allocation);
        }
    }
}

impl<T: Element + fmt::Debug> fmt::Debug for Registered<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.deref().fmt(f)
    }
}
