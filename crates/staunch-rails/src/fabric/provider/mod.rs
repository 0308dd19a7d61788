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

use rustix::process::{Resource, getrlimit};
use staunch_libfabric_sys::{Library, fi_close, fid};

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
    let advice = advice(-result, |resource| getrlimit(resource).current);
    Err(FabricError::Call { call, reason: library.describe(result) + &advice.unwrap_or_default() })
}

/// Names the limit that can explain an error, if the process has one, and the way to raise it.
fn advice(error: c_int, limit: impl Fn(Resource) -> Option<u64>) -> Option<String> {
    match error {
        libc::ENOMEM | libc::EPERM => Some(format!(
            ", under a locked-memory limit of {} KiB; raise it with `ulimit -l unlimited`",
            limit(Resource::Memlock)? / 1024
        )),
        libc::EMFILE => Some(format!(
            ", under a limit of {} descriptors; raise it with `ulimit -n`",
            limit(Resource::Nofile)?
        )),
        _ => None,
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_is_blamed_only_if_it_is_set_and_can_be_the_cause() {
        let low = |resource| Some(if resource == Resource::Memlock { 64 << 10 } else { 20 });
        assert!(advice(libc::ENOMEM, low).unwrap().contains("64 KiB; raise it with `ulimit -l"));
        assert!(advice(libc::EMFILE, low).unwrap().contains("20 descriptors"));
        assert_eq!([advice(libc::ENOMEM, |_| None), advice(libc::EINVAL, low)], [None, None]);
    }
}
