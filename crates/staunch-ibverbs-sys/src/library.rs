//! Finds libibverbs and its exported functions, each at the symbol version that was declared here.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;

use crate::types::*;

/// Why libibverbs cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// The dynamic loader refused it, in these words.
    #[error("cannot load libibverbs ({0}); install rdma-core (libibverbs1 and ibverbs-providers)")]
    Absent(String),
    /// It lacks this function.
    #[error("libibverbs has no {0}; rdma-core 32 or later is needed")]
    TooOld(&'static str),
}

macro_rules! functions {
    ($($version:literal $name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        /// The loaded library, which is never unloaded.
        #[allow(missing_docs)]
        pub struct Library {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            /// Absent before rdma-core 35.
            pub ibv_is_fork_initialized: Option<unsafe extern "C" fn() -> c_int>,
        }

        impl Library {
            /// # Safety
            /// `handle` is an open libibverbs.
            unsafe fn resolve(handle: *mut c_void) -> Result<Self, LoadError> {
                // SAFETY: a name and a version fix a function's C type, which its field repeats.
                unsafe {
                    Ok(Self {
                        $($name: symbol(handle, stringify!($name), $version)
                            .ok_or(LoadError::TooOld(stringify!($name)))?,)*
                        ibv_is_fork_initialized: symbol(handle, "ibv_is_fork_initialized", "1.13"),
                    })
                }
            }
        }
    };
}

functions! {
    "1.1" ibv_fork_init() -> c_int;
    "1.1" ibv_get_device_list(*mut c_int) -> *mut *mut ibv_device;
    "1.1" ibv_free_device_list(*mut *mut ibv_device);
    "1.1" ibv_open_device(*mut ibv_device) -> *mut ibv_context;
    "1.1" ibv_close_device(*mut ibv_context) -> c_int;
    "1.1" ibv_query_device(*mut ibv_context, *mut ibv_device_attr) -> c_int;
    "1.1" ibv_query_port(*mut ibv_context, u8, *mut ibv_port_attr) -> c_int;
    "1.1" ibv_query_pkey(*mut ibv_context, u8, c_int, *mut u16) -> c_int;
    "1.11" _ibv_query_gid_ex(*mut ibv_context, u32, u32, *mut ibv_gid_entry, u32, usize) -> c_int;
    "1.1" ibv_get_async_event(*mut ibv_context, *mut ibv_async_event) -> c_int;
    "1.1" ibv_ack_async_event(*mut ibv_async_event);
    "1.1" ibv_alloc_pd(*mut ibv_context) -> *mut ibv_pd;
    "1.1" ibv_dealloc_pd(*mut ibv_pd) -> c_int;
    "1.7" ibv_reg_mr_iova(*mut ibv_pd, *mut c_void, usize, u64, u32) -> *mut ibv_mr;
    "1.1" ibv_dereg_mr(*mut ibv_mr) -> c_int;
    "1.0" ibv_create_comp_channel(*mut ibv_context) -> *mut ibv_comp_channel;
    "1.0" ibv_destroy_comp_channel(*mut ibv_comp_channel) -> c_int;
    "1.1" ibv_create_cq(*mut ibv_context, c_int, *mut c_void, *mut ibv_comp_channel, c_int)
        -> *mut ibv_cq;
    "1.1" ibv_destroy_cq(*mut ibv_cq) -> c_int;
    "1.1" ibv_get_cq_event(*mut ibv_comp_channel, *mut *mut ibv_cq, *mut *mut c_void) -> c_int;
    "1.1" ibv_ack_cq_events(*mut ibv_cq, u32);
    "1.1" ibv_create_srq(*mut ibv_pd, *mut ibv_srq_init_attr) -> *mut ibv_srq;
    "1.1" ibv_modify_srq(*mut ibv_srq, *mut ibv_srq_attr, c_int) -> c_int;
    "1.1" ibv_destroy_srq(*mut ibv_srq) -> c_int;
    "1.1" ibv_create_qp(*mut ibv_pd, *mut ibv_qp_init_attr) -> *mut ibv_qp;
    "1.1" ibv_modify_qp(*mut ibv_qp, *mut ibv_qp_attr, c_int) -> c_int;
    "1.1" ibv_destroy_qp(*mut ibv_qp) -> c_int;
    "1.1" ibv_create_ah(*mut ibv_pd, *mut ibv_ah_attr) -> *mut ibv_ah;
    "1.1" ibv_destroy_ah(*mut ibv_ah) -> c_int;
    "1.1" ibv_wc_status_str(u32) -> *const c_char;
}

impl Library {
    /// Loads `libibverbs.so.1` on the first call, and gives the same answer ever after.
    pub fn get() -> Result<&'static Self, LoadError> {
        static LIBRARY: OnceLock<Result<Library, LoadError>> = OnceLock::new();
        LIBRARY.get_or_init(|| Self::load(c"libibverbs.so.1")).as_ref().map_err(Clone::clone)
    }

    fn load(file: &CStr) -> Result<Self, LoadError> {
        // SAFETY: `file` is a C string, and a failed `dlopen` leaves one for this thread's
        // `dlerror`. The handle is never closed, so the functions live for ever.
        unsafe {
            let handle = libc::dlopen(file.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL);
            if handle.is_null() {
                let reason = CStr::from_ptr(libc::dlerror()).to_string_lossy();
                return Err(LoadError::Absent(reason.into_owned()));
            }
            Self::resolve(handle)
        }
    }
}

/// # Safety
/// `handle` is open, and `F` is a pointer to a function of the symbol's type.
unsafe fn symbol<F>(handle: *mut c_void, name: &str, version: &str) -> Option<F> {
    let (name, version) = (format!("{name}\0"), format!("IBVERBS_{version}\0"));
    // SAFETY: both strings end in a zero, and the caller vouches for the rest.
    unsafe {
        let address = libc::dlvsym(handle, name.as_ptr().cast(), version.as_ptr().cast());
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(file: &CStr) -> String {
        Library::load(file).err().expect("not libibverbs").to_string()
    }

    #[test]
    fn a_missing_library_names_the_file_and_the_package() {
        let message = refusal(c"libibverbs-absent.so.1");
        assert!(message.contains("libibverbs-absent.so.1"), "{message}");
        assert!(message.contains("install rdma-core"), "{message}");
    }

    #[test]
    fn a_missing_function_is_named() {
        assert!(refusal(c"libc.so.6").contains("has no ibv_fork_init"));
    }
}
