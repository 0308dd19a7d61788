//! Finds libfabric and its exported functions, each at the symbol version that was declared here.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use crate::FI_PROV_ATTR_ONLY;
use crate::manners::keeping_signal_handlers;
use crate::settings::Settings;
use crate::types::*;

/// The version of the API that this crate declares, for `fi_getinfo`.
pub const API_VERSION: u32 = 1 << 16 | 17;

/// Why libfabric cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// The dynamic loader refused it, in these words.
    #[error("cannot load libfabric ({0}); install it, or add its directory to LD_LIBRARY_PATH")]
    Absent(String),
    /// It lacks this function.
    #[error("libfabric has no {0}; version 1.17 or later is needed")]
    Lacks(&'static str),
    /// Its major and minor version.
    #[error("libfabric is version {0}.{1}; 1.17 or later is needed")]
    TooOld(u32, u32),
}

macro_rules! functions {
    ($($version:literal $name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        /// The loaded library, which is never unloaded.
        #[allow(missing_docs)]
        pub struct Library {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl Library {
            /// # Safety
            /// `handle` is open.
            unsafe fn resolve(handle: *mut c_void) -> Result<Self, LoadError> {
                // SAFETY: a name and a version fix a function's C type, which its field repeats.
                unsafe {
                    Ok(Self {
                        $($name: symbol(handle, stringify!($name), $version)
                            .ok_or(LoadError::Lacks(stringify!($name)))?,)*
                    })
                }
            }
        }
    };
}

functions! {
    "1.0" fi_version() -> u32;
    "1.0" fi_strerror(c_int) -> *const c_char;
    "1.1" fi_fabric(*mut fi_fabric_attr, *mut *mut fid_fabric, Context) -> c_int;
    "1.3" fi_getinfo(u32, *const c_char, *const c_char, u64, *const fi_info, *mut *mut fi_info)
        -> c_int;
    "1.3" fi_dupinfo(*const fi_info) -> *mut fi_info;
    "1.3" fi_freeinfo(*mut fi_info);
}

static SETTINGS: OnceLock<Settings> = OnceLock::new();

impl Library {
    /// Loads `libfabric.so.1` on the first call, and gives the same answer ever after.
    ///
    /// libfabric finds the first call's `settings` in the environment, in place of any variables of
    /// the same names, now and in [`Self::with_settings`]. The program does not keep them, and its
    /// signal handlers are left as they were.
    pub fn get(settings: &[(&str, String)]) -> Result<&'static Self, LoadError> {
        static LIBRARY: OnceLock<Result<Library, LoadError>> = OnceLock::new();
        let load = || {
            SETTINGS
                .get_or_init(|| Settings::new(settings))
                .during(|| Self::load(c"libfabric.so.1"))
        };
        LIBRARY.get_or_init(|| keeping_signal_handlers(load)).as_ref().map_err(Clone::clone)
    }

    /// Must surround a query, and the opening of a fabric, domain or endpoint, at each of which a
    /// provider may read its settings afresh. Calls must not nest.
    pub fn with_settings<T>(&self, call: impl FnOnce() -> T) -> T {
        SETTINGS.get_or_init(|| Settings::new(&[])).during(call)
    }

    /// The meaning of a call's negative result, or of a completion's error number.
    pub fn describe(&self, code: c_int) -> String {
        // SAFETY: it gives a C string for any number.
        unsafe { CStr::from_ptr((self.fi_strerror)(code.abs())) }.to_string_lossy().into_owned()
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
            let library = Self::resolve(handle)?;
            let version = (library.fi_version)();
            if version < API_VERSION {
                return Err(LoadError::TooOld(version >> 16, version & 0xffff));
            }
            // The first query starts the providers, which read their settings.
            let mut list = null_mut();
            let flags = FI_PROV_ATTR_ONLY;
            if (library.fi_getinfo)(API_VERSION, null(), null(), flags, null(), &mut list) == 0 {
                (library.fi_freeinfo)(list);
            }
            Ok(library)
        }
    }
}

/// # Safety
/// `handle` is open, and `F` is a pointer to a function of the symbol's type.
unsafe fn symbol<F>(handle: *mut c_void, name: &str, version: &str) -> Option<F> {
    let (name, version) = (format!("{name}\0"), format!("FABRIC_{version}\0"));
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
        Library::load(file).err().expect("not libfabric").to_string()
    }

    #[test]
    fn a_missing_library_names_the_file_and_the_fix() {
        let message = refusal(c"libfabric-absent.so.1");
        assert!(message.contains("libfabric-absent.so.1"), "{message}");
        assert!(message.contains("LD_LIBRARY_PATH"), "{message}");
    }

    #[test]
    fn a_missing_function_is_named() {
        assert!(refusal(c"libc.so.6").contains("has no fi_version"));
    }
}
