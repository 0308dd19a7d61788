//! The program's buffers, as the plain bytes that the engine moves.
//!
//! Contiguous data is used where it lies. Other data goes through a packed copy.

use std::alloc::{self, Layout};
use std::sync::Arc;

use staunch_core::datatype::{TooLarge, total};
use staunch_core::memory::{Sink, Source};

use crate::abi::*;
use crate::args::Number;
use crate::datatype::{self, Definition, predefined};
use crate::error::{Error, Result, ensure};

/// No data lies below this address, so a null buffer that points there is not `MPI_BOTTOM`.
const FIRST_PAGE: usize = 4096;

/// A checked array of a datatype, in the program's memory. It lasts no longer than the call.
#[derive(Clone, Copy)]
pub struct Array {
    pub origin: *mut u8,
    pub count: usize,
    pub definition: &'static Arc<Definition>,
    /// The bytes of data.
    pub len: usize,
    /// Where the lowest of them lies.
    pub lowest: *mut u8,
}

impl Array {
    /// The array that starts `offset` bytes from `buf`.
    #[inline(always)]
    pub fn new(
        buf: *const c_void,
        offset: isize,
        count: usize,
        datatype: MPI_Datatype,
    ) -> Result<Self> {
        let definition = &datatype::committed(datatype)?.definition;
        let (len, reach) = (total(count, definition.map.size())?, definition.map.reach(count)?);
        let lowest = offset.checked_add(reach.start).ok_or(TooLarge::Overflow)?;
        if len > 0 {
            let is_absolute = lowest >= FIRST_PAGE as isize;
            ensure!(!buf.is_null() || is_absolute, MPI_ERR_BUFFER, "the buffer is a null pointer");
            ensure!(buf != MPI_IN_PLACE, MPI_ERR_BUFFER, "MPI_IN_PLACE is not allowed here");
        }
        // With `MPI_BOTTOM` the displacements are the addresses, so `buf` has no provenance.
        let at = |by| std::ptr::with_exposed_provenance_mut(buf.addr().wrapping_add_signed(by));
        Ok(Self { origin: at(offset), count, definition, len, lowest: at(lowest) })
    }

    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.definition.map.is_contiguous(self.count)
    }
}

/// Memory of ours, aligned for any datatype. It starts out uninitialised.
pub struct Temporary(Sink<'static>);

// SAFETY: it owns its bytes, and gives out only views, whose users answer for their accesses.
unsafe impl Sync for Temporary {}

impl Temporary {
    pub const ALIGNMENT: usize = 16;

    pub fn new(len: usize) -> Result<Self> {
        // SAFETY: the layout's size is not zero.
        let start = Self::layout(len).map(|layout| unsafe { alloc::alloc(layout) });
        let refused = || Error::new(MPI_ERR_NO_MEM, format_args!("cannot allocate {len} bytes"));
        let start = start.filter(|start| !start.is_null()).ok_or_else(refused)?;
        // SAFETY: it was just allocated, and no reference to it is ever made.
        Ok(Self(unsafe { Sink::from_raw(start, len) }))
    }

    fn layout(len: usize) -> Option<Layout> {
        Layout::from_size_align(len.max(Self::ALIGNMENT), Self::ALIGNMENT).ok()
    }

    /// The view must not be used after this is dropped.
    pub fn bytes(&self) -> Sink<'static> {
        self.0
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        if let Some(layout) = Self::layout(self.0.len()) {
            // SAFETY: `new` allocated it with this layout.
            unsafe { alloc::dealloc(self.0.as_ptr(), layout) };
        }
    }
}

/// Arrays, and room for their packed forms, one after another.
struct Staging {
    parts: Vec<Part>,
    packed: Temporary,
}

struct Part {
    origin: *mut u8,
    len: usize,
    definition: Arc<Definition>,
}

impl Staging {
    /// Gives each array its share of the first `len` packed bytes.
    fn each(&self, len: usize, visit: impl Fn(&Part, Sink<'_>)) {
        let mut rest = self.packed.bytes().part(0, len);
        for part in &self.parts {
            visit(part, rest.part(0, part.len));
            rest = rest.part(part.len, usize::MAX);
        }
    }

    fn pack(&self) {
        // SAFETY: the promise made when the buffer was made.
        self.each(usize::MAX, |it, packed| unsafe { it.definition.map.pack(it.origin, packed) });
    }

    fn unpack(&self, len: usize) {
        // SAFETY: the promise made when the buffer was made.
        self.each(len, |it, packed| unsafe {
            it.definition.map.unpack(packed.as_source(), it.origin);
        });
    }
}

/// The bytes of a buffer, whichever way they go.
pub struct Bytes {
    view: Sink<'static>,
    staging: Option<Box<Staging>>,
}

// SAFETY: the program lends its buffer to the operation, whichever thread completes that.
unsafe impl Send for Bytes {}
// SAFETY: MPI forbids two threads to start or complete one operation at once.
unsafe impl Sync for Bytes {}

impl Bytes {
    pub const EMPTY: Self = Self { view: Sink::EMPTY, staging: None };

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.view.len()
    }

    /// Whether both have the same first byte.
    #[inline(always)]
    pub fn starts_as(&self, other: &Self) -> bool {
        self.view.as_ptr() == other.view.as_ptr() && self.len() > 0 && other.len() > 0
    }

    /// # Safety
    /// The data stays valid, for the way in which it is used, for as long as it is.
    #[inline(always)]
    pub unsafe fn new(buf: *const c_void, count: usize, datatype: MPI_Datatype) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe {
            match Self::basic(buf, count, datatype) {
                Some(view) => Ok(Self { view, staging: None }),
                None => Self::described(buf, count, datatype),
            }
        }
    }

    /// A sound array of a basic datatype.
    ///
    /// # Safety
    /// As for [`Self::new`].
    #[inline(always)]
    pub unsafe fn basic(
        buf: *const c_void,
        count: usize,
        datatype: MPI_Datatype,
    ) -> Option<Sink<'static>> {
        let len = total(count, predefined::basic_size(datatype)?).ok()?;
        if buf.addr() < FIRST_PAGE {
            return (len == 0).then_some(Sink::EMPTY);
        }
        // SAFETY: the caller's promise. An `Outgoing` only reads.
        Some(unsafe { Sink::from_raw(buf.cast_mut().cast(), len) })
    }

    /// # Safety
    /// As for [`Self::new`].
    #[inline(never)]
    unsafe fn described(buf: *const c_void, count: usize, datatype: MPI_Datatype) -> Result<Self> {
        let array = Array::new(buf, 0, count, datatype)?;
        // SAFETY: the caller's promise.
        unsafe {
            match array.len {
                0 => Ok(Self::EMPTY),
                len if array.is_contiguous() => Ok(Self::direct(array.lowest, len)),
                _ => Self::staged(&[array]),
            }
        }
    }

    /// # Safety
    /// As for [`Self::new`].
    #[inline(always)]
    pub unsafe fn direct(start: *mut u8, len: usize) -> Self {
        // SAFETY: the caller's promise. An `Outgoing` only reads.
        Self { view: unsafe { Sink::from_raw(start, len) }, staging: None }
    }

    /// The arrays' packed forms, one after another.
    ///
    /// # Safety
    /// As for [`Self::new`].
    pub unsafe fn staged(arrays: &[Array]) -> Result<Self> {
        let packed = Temporary::new(arrays.iter().fold(0, |sum, it| it.len.saturating_add(sum)))?;
        let part =
            |it: &Array| Part { origin: it.origin, len: it.len, definition: it.definition.clone() };
        let parts = arrays.iter().map(part).collect();
        Ok(Self { view: packed.bytes(), staging: Some(Box::new(Staging { parts, packed })) })
    }
}

/// Data to send. It can be sent again and again.
pub struct Outgoing(pub Bytes);

/// Room to receive into. It can be used again and again.
pub struct Incoming(pub Bytes);

macro_rules! common {
    ($($buffer:ident $pointer:ty;)*) => {$(
        impl $buffer {
            /// # Safety
            /// `buf` is null, or its data stays valid for as long as an operation uses it.
            #[inline(always)]
            pub unsafe fn new(buf: $pointer, count: impl Number, datatype: MPI_Datatype) -> Result<Self> {
                // SAFETY: the caller's promise.
                unsafe { Bytes::new(buf, count.count("count")?, datatype) }.map(Self)
            }

            /// Whether the engine uses the program's own memory, so that this need not be kept.
            #[inline(always)]
            pub fn is_direct(&self) -> bool {
                self.0.staging.is_none()
            }

            /// The bytes of data.
            #[inline(always)]
            pub fn len(&self) -> usize {
                self.0.len()
            }
        }
    )*};
}

common! {
    Outgoing *const c_void;
    Incoming *mut c_void;
}

impl Outgoing {
    /// The data as it is now. Unless it is direct, the view lasts only as long as this does.
    #[inline(always)]
    pub fn source(&self) -> Source<'static> {
        if let Some(staging) = &self.0.staging {
            staging.pack();
        }
        self.0.view.as_source()
    }
}

impl Incoming {
    /// Unless it is direct, the view lasts only as long as this does.
    #[inline(always)]
    pub fn sink(&self) -> Sink<'static> {
        self.0.view
    }

    /// As [`Self::sink`], holding what the program's buffer holds now.
    #[inline(always)]
    pub fn filled_sink(&self) -> Sink<'static> {
        if let Some(staging) = &self.0.staging {
            staging.pack();
        }
        self.0.view
    }

    /// Delivers the first `bytes` of the sink, or all of it if it is shorter.
    #[inline(always)]
    pub fn finish(&self, bytes: usize) {
        if let Some(staging) = &self.0.staging {
            staging.unpack(bytes);
        }
    }
}
