//! The tools interface. It has a life of its own, which may begin before MPI's and end after it.

pub mod catalogue;

use std::collections::BTreeMap;
use std::sync::MutexGuard;

use crate::abi::*;
use crate::args;
use crate::error::{Error, Result, ensure};
use crate::locked::Locked;

pub struct Tools {
    /// Calls of `MPI_T_init_thread` that no `MPI_T_finalize` has answered.
    pub users: usize,
    /// Handles of every kind are numbered in one sequence, so a freed one is always noticed.
    latest_handle: usize,
    /// Each with the count that the program was given.
    pub controls: BTreeMap<usize, (&'static catalogue::Control, usize)>,
    pub sessions: BTreeMap<usize, Session>,
}

pub type Session = BTreeMap<usize, Meter>;

/// A handle's view of a performance variable.
pub struct Meter {
    pub counter: &'static catalogue::Counter,
    /// The count that it reads as 0.
    pub origin: u64,
}

pub static TOOLS: Locked<Tools> = Locked::new(Tools {
    users: 0,
    latest_handle: MPI_T_PVAR_ALL_HANDLES.0,
    controls: BTreeMap::new(),
    sessions: BTreeMap::new(),
});

pub fn open() -> Result<MutexGuard<'static, Tools>> {
    let tools = TOOLS.lock();
    ensure!(tools.users > 0, MPI_T_ERR_NOT_INITIALIZED, "MPI_T_init_thread has not been called");
    Ok(tools)
}

impl Tools {
    pub fn new_handle(&mut self) -> usize {
        self.latest_handle += 1;
        self.latest_handle
    }
}

pub fn bad_handle() -> Error {
    Error::new(MPI_T_ERR_INVALID_HANDLE, "the handle is null, has been freed, or is not valid here")
}

fn bad_index(index: c_int, count: usize) -> Error {
    Error::new(MPI_T_ERR_INVALID_INDEX, format_args!("the index is {index}, and there are {count}"))
}

pub fn at<T>(all: &[T], index: c_int) -> Result<&T> {
    drop(open()?);
    all.get(index as usize).ok_or_else(|| bad_index(index, all.len()))
}

/// Gives the program the index of the first that `is_called` by this name.
///
/// # Safety
/// The pointers are null, or valid.
pub unsafe fn give_index<T>(
    all: &[T],
    name: *const c_char,
    index: *mut c_int,
    is_called: impl Fn(&T, &[u8]) -> bool,
) -> Result {
    drop(open()?);
    // SAFETY: the caller's promise.
    let (name, index) = unsafe { (args::string(name, "name")?, args::Out::new(index, "index")?) };
    let found = all.iter().position(|it| is_called(it, name)).ok_or_else(|| {
        let name = String::from_utf8_lossy(name);
        Error::new(MPI_T_ERR_INVALID_NAME, format_args!("there is none named `{name}`"))
    })?;
    index.set(found as c_int);
    Ok(())
}

/// # Safety
/// `pointer` is null, or valid.
pub unsafe fn give_number(pointer: *mut c_int, number: usize) -> Result {
    drop(open()?);
    // SAFETY: the caller's promise.
    unsafe { args::give(pointer, "the number's address", number as c_int) }
}

/// Stores one part of a description, unless the program does not want it.
///
/// # Safety
/// `pointer` is null, or valid.
pub unsafe fn offer<T>(pointer: *mut T, value: T) {
    if !pointer.is_null() {
        // SAFETY: the caller's promise.
        unsafe { pointer.write(value) }
    }
}

/// Stores as much of `text` as fits, and then the room that all of it needs.
///
/// # Safety
/// The pointers are null, or valid: `buffer` for as many bytes as `len` says.
pub unsafe fn offer_text(buffer: *mut c_char, len: *mut c_int, text: &str) {
    if !len.is_null() {
        // SAFETY: the caller's promise.
        unsafe {
            // Its one error is for a null buffer, which asks only for the length.
            _ = args::write_string(buffer, len.read().max(0) as usize, text.as_bytes(), "");
            len.write(text.len() as c_int + 1);
        }
    }
}
