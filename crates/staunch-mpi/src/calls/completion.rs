//! The wait and test family, and the `MPI_Request_get_status` calls, which only look.

use std::cell::Cell;

use crate::abi::*;
use crate::args::{self, Number, Out};
use crate::error::Result;
use crate::request::SENT;
use crate::request::wait::{self, Found, Handles, Manner};
use crate::status;

#[inline(always)]
unsafe fn handles<'a>(count: c_int, array: *const MPI_Request, name: &str) -> Result<&'a Handles> {
    // SAFETY: the program's array, to which a call that takes it as constant does not write.
    unsafe { args::slice(array.cast(), count.count("count")?, name) }
}

const ARRAY: &str = "array_of_requests";

fn index_of(found: Option<Found>) -> c_int {
    match found {
        Some(Found::Ready(index) | Found::Interrupted(index, _)) => index as c_int,
        Some(Found::NoneActive) | None => MPI_UNDEFINED,
    }
}

fn flag_of(found: Option<Found>) -> c_int {
    matches!(found, Some(Found::Ready(_) | Found::NoneActive)).into()
}

pub unsafe fn wait(request: *mut MPI_Request, status: *mut MPI_Status) -> Result {
    // SAFETY: the program's pointers.
    unsafe {
        let one = handles(1, request, "request")?;
        if one[0].get() != SENT {
            return if wait::at_once(one, status)? { Ok(()) } else { wait_longer(one, status) };
        }
        one[0].set(MPI_REQUEST_NULL);
        status::set(status, MPI_ANY_SOURCE, MPI_ANY_TAG, 0, false);
    }
    Ok(())
}

#[inline(never)]
unsafe fn wait_longer(one: &Handles, status: *mut MPI_Status) -> Result {
    // SAFETY: the program's pointer.
    unsafe { wait::any(one, status, Manner::Wait, drop) }
}

pub unsafe fn test(request: *mut MPI_Request, flag: *mut c_int, status: *mut MPI_Status) -> Result {
    // SAFETY: the program's pointers.
    unsafe {
        let (one, flag) = (handles(1, request, "request")?, Out::new(flag, "flag")?);
        wait::any(one, status, Manner::Test, |found| flag.set(flag_of(found)))
    }
}

pub unsafe fn request_get_status(
    request: MPI_Request,
    flag: *mut c_int,
    status: *mut MPI_Status,
) -> Result {
    // SAFETY: the program's pointers.
    unsafe {
        let flag = Out::new(flag, "flag")?;
        wait::any(&[Cell::new(request)], status, Manner::Peek, |found| flag.set(flag_of(found)))
    }
}

pub unsafe fn waitall(count: c_int, array: *mut MPI_Request, statuses: *mut MPI_Status) -> Result {
    // SAFETY: the program's pointers.
    unsafe { wait::all(handles(count, array, ARRAY)?, statuses, Manner::Wait, drop) }
}

pub unsafe fn waitany(
    count: c_int,
    array: *mut MPI_Request,
    index: *mut c_int,
    status: *mut MPI_Status,
) -> Result {
    // SAFETY: the program's pointers.
    unsafe {
        let (handles, index) = (handles(count, array, ARRAY)?, Out::new(index, "index")?);
        wait::any(handles, status, Manner::Wait, |found| index.set(index_of(found)))
    }
}

macro_rules! all_and_any {
    ($($manner:ident => $all:ident $any:ident;)*) => {$(
        pub unsafe fn $all(
            count: c_int, array: *const MPI_Request, flag: *mut c_int, statuses: *mut MPI_Status,
        ) -> Result {
            // SAFETY: the program's pointers.
            unsafe {
                let (handles, flag) = (handles(count, array, ARRAY)?, Out::new(flag, "flag")?);
                wait::all(handles, statuses, Manner::$manner, |is_whole| flag.set(is_whole.into()))
            }
        }

        pub unsafe fn $any(
            count: c_int, array: *const MPI_Request,
            index: *mut c_int, flag: *mut c_int, status: *mut MPI_Status,
        ) -> Result {
            // SAFETY: the program's pointers.
            unsafe {
                let (index, flag) = (Out::new(index, "index")?, Out::new(flag, "flag")?);
                wait::any(handles(count, array, ARRAY)?, status, Manner::$manner, |found| {
                    index.set(index_of(found));
                    flag.set(flag_of(found));
                })
            }
        }
    )*};
}

all_and_any! {
    Test => testall testany;
    Peek => request_get_status_all request_get_status_any;
}

macro_rules! some {
    ($($manner:ident => $name:ident;)*) => {$(
        pub unsafe fn $name(
            incount: c_int, array: *const MPI_Request,
            outcount: *mut c_int, indices: *mut c_int, statuses: *mut MPI_Status,
        ) -> Result {
            // SAFETY: the program's pointers.
            unsafe {
                let handles = handles(incount, array, ARRAY)?;
                let outcount = Out::new(outcount, "outcount")?;
                let indices = args::slice_mut(indices, handles.len(), "array_of_indices")?;
                wait::some(handles, indices, statuses, Manner::$manner, |count| {
                    outcount.set(count.map_or(MPI_UNDEFINED, |count| count as c_int));
                })
            }
        }
    )*};
}

some! {
    Wait => waitsome;
    Test => testsome;
    Peek => request_get_status_some;
}
