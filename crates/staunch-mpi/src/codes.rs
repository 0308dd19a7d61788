//! Error classes and codes: the standard's, ULFM's and the program's.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI32, Ordering};

use crate::abi::*;
use crate::error::{Error, Result, ensure};
use crate::locked::Locked;

/// The highest code that is not the program's.
const LAST_OWN: c_int = MPIX_ERR_LASTCODE;

/// The highest class or code in use. `MPI_LASTUSEDCODE` gives its address.
pub static LAST_USED: AtomicI32 = AtomicI32::new(LAST_OWN);

static ADDED: Locked<BTreeMap<c_int, Added>> = Locked::new(BTreeMap::new());

struct Added {
    /// A class is its own.
    class: c_int,
    text: Option<Vec<u8>>,
}

macro_rules! classes {
    ($($class:ident $text:literal)*) => {
        /// Each predefined class, with its name.
        pub const CLASSES: &[(&str, c_int)] = &[$((stringify!($class), $class)),*];

        fn predefined_text(code: c_int) -> Option<&'static str> {
            match code {
                $($class => Some(concat!(stringify!($class), ": ", $text)),)*
                _ => None,
            }
        }
    };
}

classes! {
    MPI_SUCCESS "no error"
    MPI_ERR_BUFFER "invalid buffer"
    MPI_ERR_COUNT "invalid count"
    MPI_ERR_TYPE "invalid datatype"
    MPI_ERR_TAG "invalid tag"
    MPI_ERR_COMM "invalid communicator"
    MPI_ERR_RANK "invalid rank"
    MPI_ERR_REQUEST "invalid request"
    MPI_ERR_ROOT "invalid root"
    MPI_ERR_GROUP "invalid group"
    MPI_ERR_OP "invalid operation"
    MPI_ERR_TOPOLOGY "invalid topology"
    MPI_ERR_DIMS "invalid dimensions"
    MPI_ERR_ARG "invalid argument"
    MPI_ERR_UNKNOWN "unknown error"
    MPI_ERR_TRUNCATE "message truncated"
    MPI_ERR_OTHER "error of no other class"
    MPI_ERR_INTERN "internal error"
    MPI_ERR_PENDING "the request has not completed"
    MPI_ERR_IN_STATUS "the error is in a status"
    MPI_ERR_ACCESS "permission denied"
    MPI_ERR_AMODE "invalid file access mode"
    MPI_ERR_ASSERT "invalid assertion"
    MPI_ERR_BAD_FILE "invalid file name"
    MPI_ERR_BASE "invalid base address"
    MPI_ERR_CONVERSION "a data conversion function failed"
    MPI_ERR_DISP "invalid displacement"
    MPI_ERR_DUP_DATAREP "the data representation is already defined"
    MPI_ERR_FILE_EXISTS "the file exists"
    MPI_ERR_FILE_IN_USE "the file is in use"
    MPI_ERR_FILE "invalid file"
    MPI_ERR_INFO_KEY "invalid info key"
    MPI_ERR_INFO_NOKEY "no such info key"
    MPI_ERR_INFO_VALUE "invalid info value"
    MPI_ERR_INFO "invalid info object"
    MPI_ERR_IO "input or output failed"
    MPI_ERR_KEYVAL "invalid attribute key"
    MPI_ERR_LOCKTYPE "invalid lock type"
    MPI_ERR_NAME "no such service name"
    MPI_ERR_NO_MEM "out of memory"
    MPI_ERR_NOT_SAME "the processes disagree on a collective call"
    MPI_ERR_NO_SPACE "out of storage space"
    MPI_ERR_NO_SUCH_FILE "no such file"
    MPI_ERR_PORT "invalid port name"
    MPI_ERR_QUOTA "quota exceeded"
    MPI_ERR_READ_ONLY "the file is read-only"
    MPI_ERR_RMA_ATTACH "the memory cannot be attached"
    MPI_ERR_RMA_CONFLICT "conflicting accesses to a window"
    MPI_ERR_RMA_RANGE "the target is outside the window"
    MPI_ERR_RMA_SHARED "the memory cannot be shared"
    MPI_ERR_RMA_SYNC "invalid window synchronization"
    MPI_ERR_SERVICE "invalid service name"
    MPI_ERR_SIZE "invalid size"
    MPI_ERR_SPAWN "processes could not be started"
    MPI_ERR_UNSUPPORTED_DATAREP "unsupported data representation"
    MPI_ERR_UNSUPPORTED_OPERATION "unsupported operation"
    MPI_ERR_WIN "invalid window"
    MPI_ERR_RMA_FLAVOR "the window has the wrong flavor"
    MPI_ERR_PROC_ABORTED "a process has aborted"
    MPI_ERR_VALUE_TOO_LARGE "the value is too large to store"
    MPI_ERR_SESSION "invalid session"
    MPI_ERR_ERRHANDLER "invalid error handler"
    MPI_ERR_ABI "the ABI's settings cannot be changed"
    MPI_T_ERR_CANNOT_INIT "the tools interface cannot be initialized"
    MPI_T_ERR_NOT_ACCESSIBLE "the variable cannot be read now"
    MPI_T_ERR_NOT_INITIALIZED "the tools interface is not initialized"
    MPI_T_ERR_NOT_SUPPORTED "the tools interface does not support this"
    MPI_T_ERR_MEMORY "the tools interface is out of memory"
    MPI_T_ERR_INVALID "invalid argument to the tools interface"
    MPI_T_ERR_INVALID_INDEX "invalid index"
    MPI_T_ERR_INVALID_ITEM "invalid item"
    MPI_T_ERR_INVALID_SESSION "invalid performance session"
    MPI_T_ERR_INVALID_HANDLE "invalid handle"
    MPI_T_ERR_INVALID_NAME "invalid name"
    MPI_T_ERR_OUT_OF_HANDLES "no handle is left"
    MPI_T_ERR_OUT_OF_SESSIONS "no performance session is left"
    MPI_T_ERR_CVAR_SET_NOT_NOW "the variable cannot be set now"
    MPI_T_ERR_CVAR_SET_NEVER "the variable can never be set"
    MPI_T_ERR_PVAR_NO_WRITE "the variable cannot be written or reset"
    MPI_T_ERR_PVAR_NO_STARTSTOP "the variable cannot be started or stopped"
    MPI_T_ERR_PVAR_NO_ATOMIC "the variable cannot be read and reset at once"
    MPI_ERR_LASTCODE "the last of the standard's error codes"
    MPIX_ERR_PROC_FAILED "a process has died"
    MPIX_ERR_PROC_FAILED_PENDING "a process has died, and the request is still posted"
    MPIX_ERR_REVOKED "the communicator or window was revoked"
    MPIX_ERR_RESET "a death has emptied the communicator"
    MPIX_ERR_EXHAUSTED "a resource is used up, and the call had no effect"
    MPIX_ERR_EXCLUDED "the job has given this process up"
    MPIX_ERR_NETWORK "a process cannot be reached, and the call had no effect"
    MPIX_ERR_NETWORK_PENDING "a process cannot be reached, and the request is still under way"
    MPIX_ERR_OUT_OF_SPARES "there are too few spares to replace the dead"
    MPIX_ERR_LOCK_ORPHANED "the lock is held, but an earlier holder died with it"
    MPIX_ERR_LASTCODE "the last of Staunch's error codes"
}

/// The marks, and the classes of files, sessions, ports and services.
pub fn is_never_raised(class: c_int) -> bool {
    matches!(
        class,
        MPI_SUCCESS
            | MPI_ERR_LASTCODE
            | MPIX_ERR_LASTCODE
            | MPI_ERR_ACCESS
            | MPI_ERR_AMODE
            | MPI_ERR_BAD_FILE
            | MPI_ERR_CONVERSION
            | MPI_ERR_DUP_DATAREP
            | MPI_ERR_FILE_EXISTS
            | MPI_ERR_FILE_IN_USE
            | MPI_ERR_FILE
            | MPI_ERR_IO
            | MPI_ERR_NO_SPACE
            | MPI_ERR_NO_SUCH_FILE
            | MPI_ERR_QUOTA
            | MPI_ERR_READ_ONLY
            | MPI_ERR_RMA_CONFLICT
            | MPI_ERR_SESSION
            | MPI_ERR_NAME
            | MPI_ERR_PORT
            | MPI_ERR_SERVICE
    )
}

fn unknown(code: c_int) -> Error {
    Error::new(MPI_ERR_ARG, format_args!("{code} is not an error code"))
}

fn not_added(code: c_int) -> Error {
    Error::new(MPI_ERR_ARG, format_args!("{code} is not an error code that the program has added"))
}

pub fn class(code: c_int) -> Result<c_int> {
    let added = || ADDED.lock().get(&code).map(|it| it.class);
    predefined_text(code).map(|_| code).or_else(added).ok_or_else(|| unknown(code))
}

/// Empty for a code of the program's that has none.
pub fn text(code: c_int) -> Result<Vec<u8>> {
    let added = || ADDED.lock().get(&code).map(|it| it.text.clone().unwrap_or_default());
    predefined_text(code).map(Vec::from).or_else(added).ok_or_else(|| unknown(code))
}

pub fn is_predefined(code: c_int) -> bool {
    predefined_text(code).is_some()
}

/// Adds a code to `class`, or else a new class.
pub fn add(class: Option<c_int>) -> Result<c_int> {
    let mut added = ADDED.lock();
    if let Some(class) = class {
        let is_class =
            is_predefined(class) || added.get(&class).is_some_and(|it| it.class == class);
        ensure!(is_class && class != MPI_SUCCESS, MPI_ERR_ARG, "{class} is not an error class");
    }
    let code = LAST_USED.load(Ordering::Relaxed).checked_add(1);
    let code = code.ok_or_else(|| Error::new(MPI_ERR_NO_MEM, "all error codes are in use"))?;
    added.insert(code, Added { class: class.unwrap_or(code), text: None });
    LAST_USED.store(code, Ordering::Relaxed);
    Ok(code)
}

/// The standard has a code lose its string first, and a class its codes.
pub fn remove(code: c_int, as_class: bool) -> Result {
    let mut added = ADDED.lock();
    let entry = added.get(&code).ok_or_else(|| not_added(code))?;
    let kind = if entry.class == code { "a class, not a code" } else { "a code, not a class" };
    ensure!(as_class == (entry.class == code), MPI_ERR_ARG, "{code} is {kind}");
    ensure!(entry.text.is_none(), MPI_ERR_ARG, "the error code {code} still has a string");
    let has_codes = added.iter().any(|(&other, it)| it.class == code && other != code);
    ensure!(!has_codes, MPI_ERR_ARG, "the error class {code} still has codes");
    added.remove(&code);
    LAST_USED.store(added.keys().last().copied().unwrap_or(LAST_OWN), Ordering::Relaxed);
    Ok(())
}

/// Gives the text that was there before.
pub fn replace_text(code: c_int, text: Option<&[u8]>) -> Result<Option<Vec<u8>>> {
    let mut added = ADDED.lock();
    let entry = added.get_mut(&code).ok_or_else(|| not_added(code))?;
    Ok(std::mem::replace(&mut entry.text, text.map(Vec::from)))
}
