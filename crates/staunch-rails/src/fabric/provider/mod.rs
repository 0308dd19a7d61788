//! libfabric's objects, which close themselves in the right order.

mod buffers;
mod domain;
mod endpoint;
mod events;
mod info;
mod old_tcp;
mod quirks;

use std::ffi::c_int;
use std::ptr::null_mut;

use staunch_libfabric_sys::{FI_ENOMEM, Library, fi_close, fid};

pub use self::buffers::{Buffer, Pool};
pub use self::domain::{Domain, Region};
pub use self::endpoint::{Completion, Endpoint, Harvest, Refusal};
pub use self::info::Offers;
#[cfg(test)]
pub use self::info::ip_of;
use super::FabricError;

fn check(library: &Library, call: &'static str, result: c_int) -> Result<(), FabricError> {
    if result == 0 {
        return Ok(());
    }
    let mut reason = library.describe(result);
    if result == -FI_ENOMEM {
        reason += " (if `ulimit -l` is low, raise it)";
    }
    Err(FabricError::Call { call, reason })
}

/// An open object. `T` starts with a `fid`.
struct Object<T>(*mut T);

// SAFETY: libfabric's objects belong to no thread, and the rail's `&mut` serialises all calls on a
// domain, as `FI_THREAD_DOMAIN` demands.
unsafe impl<T> Send for Object<T> {}
// SAFETY: the same.
unsafe impl<T> Sync for Object<T> {}

impl<T> Object<T> {
    /// # Safety
    /// When `open` gives 0, it has stored an open object.
    unsafe fn open(
        library: &Library,
        call: &'static str,
        open: impl FnOnce(*mut *mut T) -> c_int,
    ) -> Result<Self, FabricError> {
        let mut object = null_mut();
        check(library, call, open(&raw mut object)).map(|()| Self(object))
    }

    fn fid(&self) -> *mut fid {
        self.0.cast()
    }

    /// Gives the provider's result. Only the drop may follow.
    fn close(&mut self) -> c_int {
        let object = std::mem::replace(&mut self.0, null_mut());
        // SAFETY: it is open, and is not used again.
        if object.is_null() { 0 } else { unsafe { fi_close(object.cast()) } }
    }
}

impl<T> Drop for Object<T> {
    fn drop(&mut self) {
        let result = self.close();
        if result != 0 {
            tracing::warn!(result, object = std::any::type_name::<T>(), "fi_close failed");
        }
    }
}
