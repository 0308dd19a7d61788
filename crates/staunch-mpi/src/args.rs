//! Checks of the program's numbers and pointers.

use std::ffi::CStr;
use std::fmt::Display;

use crate::abi::*;
use crate::error::{Error, Result, ensure};

/// `int` in a plain call, and `MPI_Count` or `MPI_Aint` in its large-count form.
pub trait Number: Copy + Display + TryFrom<i64> + 'static {
    fn wide(self) -> i64;

    /// As a count, which must not be negative.
    #[inline(always)]
    fn count(self, name: &str) -> Result<usize> {
        ensure!(self.wide() >= 0, MPI_ERR_COUNT, "{name} is negative: {self}");
        Ok(self.wide() as usize)
    }

    /// `value`, or `MPI_UNDEFINED` where it does not fit.
    fn or_undefined(value: i64) -> Self;
}

macro_rules! numbers {
    ($($type:ty)*) => {$(
        impl Number for $type {
            #[inline(always)]
            fn wide(self) -> i64 {
                self as i64
            }

            fn or_undefined(value: i64) -> Self {
                Self::try_from(value).unwrap_or(MPI_UNDEFINED as Self)
            }
        }
    )*};
}

numbers!(c_int MPI_Count MPI_Aint);

#[cold]
fn null(name: &str) -> Error {
    Error::new(MPI_ERR_ARG, format_args!("{name} is a null pointer"))
}

/// Where a result goes. It is checked before the call has any effect.
pub struct Out<T>(*mut T);

impl<T: Copy> Out<T> {
    /// # Safety
    /// `pointer` is null, or valid for a `T` for as long as this is used.
    #[inline(always)]
    pub unsafe fn new(pointer: *mut T, name: &str) -> Result<Self> {
        if pointer.is_null() { Err(null(name)) } else { Ok(Self(pointer)) }
    }

    #[inline(always)]
    pub fn set(&self, value: T) {
        // SAFETY: the promise made to `new`.
        unsafe { self.0.write(value) }
    }

    /// The value that the program put there, for an argument that goes both ways.
    #[inline(always)]
    pub fn get(&self) -> T {
        // SAFETY: the promise made to `new`.
        unsafe { self.0.read() }
    }
}

/// # Safety
/// `pointer` is null, or valid for `len` values that do not change during `'a`.
#[inline]
pub unsafe fn slice<'a, T>(pointer: *const T, len: usize, name: &str) -> Result<&'a [T]> {
    match (len, pointer.is_null()) {
        (0, _) => Ok(&[]),
        (_, true) => Err(null(name)),
        // SAFETY: the caller's promise.
        _ => Ok(unsafe { std::slice::from_raw_parts(pointer, len) }),
    }
}

/// # Safety
/// `pointer` is null, or valid for `len` values that nothing else uses during `'a`.
#[inline]
pub unsafe fn slice_mut<'a, T>(pointer: *mut T, len: usize, name: &str) -> Result<&'a mut [T]> {
    match (len, pointer.is_null()) {
        (0, _) => Ok(&mut []),
        (_, true) => Err(null(name)),
        // SAFETY: the caller's promise.
        _ => Ok(unsafe { std::slice::from_raw_parts_mut(pointer, len) }),
    }
}

/// # Safety
/// `pointer` is null, or a terminated string that does not change during `'a`.
pub unsafe fn string<'a>(pointer: *const c_char, name: &str) -> Result<&'a [u8]> {
    if pointer.is_null() {
        Err(null(name))
    } else {
        // SAFETY: the caller's promise.
        Ok(unsafe { CStr::from_ptr(pointer) }.to_bytes())
    }
}

/// Writes as much of `text` as fits in `room` bytes with its terminator, and gives that length.
///
/// # Safety
/// `pointer` is null, or valid for `room` bytes.
pub unsafe fn write_string(
    pointer: *mut c_char,
    room: usize,
    text: &[u8],
    name: &str,
) -> Result<c_int> {
    let len = text.len().min(room.saturating_sub(1));
    // SAFETY: the caller's promise.
    let bytes = unsafe { slice_mut(pointer.cast::<u8>(), room.min(len + 1), name) }?;
    if let Some((terminator, front)) = bytes.split_last_mut() {
        front.copy_from_slice(&text[..len]);
        *terminator = 0;
    }
    Ok(len as c_int)
}

/// As [`write_string`], for the calls that give the length in `resultlen`.
///
/// # Safety
/// Each pointer is null, or valid: `pointer` for `room` bytes.
pub unsafe fn give_string(
    pointer: *mut c_char,
    room: c_int,
    resultlen: *mut c_int,
    text: &[u8],
    name: &str,
) -> Result {
    // SAFETY: the caller's promise.
    unsafe {
        Out::new(resultlen, "resultlen")?.set(write_string(pointer, room as usize, text, name)?);
    }
    Ok(())
}

/// Stores a result that cost nothing to make, and so need not wait for the pointer's check.
///
/// # Safety
/// `pointer` is null, or valid for a `T`.
#[inline(always)]
pub unsafe fn give<T: Copy>(pointer: *mut T, name: &str, value: T) -> Result {
    // SAFETY: the caller's promise.
    unsafe { Out::new(pointer, name) }.map(|out| out.set(value))
}

/// As [`give`], for several results: all are stored, or none.
///
/// # Safety
/// Each pointer is null, or valid for an `int`.
pub unsafe fn give_all<const N: usize>(results: [(*mut c_int, &str, c_int); N]) -> Result {
    if let Some((_, name, _)) = results.iter().find(|it| it.0.is_null()) {
        return Err(null(name));
    }
    // SAFETY: the caller's promise.
    results.into_iter().try_for_each(|(pointer, name, value)| unsafe { give(pointer, name, value) })
}

/// A length that is not a count of elements in a message.
pub fn length(value: c_int, name: &str) -> Result<usize> {
    ensure!(value >= 0, MPI_ERR_ARG, "{name} is negative: {value}");
    Ok(value as usize)
}

/// One of `size` ranks.
pub fn rank_among(value: c_int, size: u32, name: &str) -> Result<u32> {
    ensure!((value as u32) < size, MPI_ERR_RANK, "{name} is {value}, and there are {size} ranks");
    Ok(value as u32)
}
