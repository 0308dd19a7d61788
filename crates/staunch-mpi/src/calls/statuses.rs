//! Reading and writing a status.

pub use {get_elements as get_elements_x, status_set_elements as status_set_elements_x};

use crate::abi::*;
use crate::args::{Number, Out};
use crate::error::{Error, Result, ensure};
use crate::{datatype, status};

pub(super) fn present(status: *const MPI_Status) -> Result {
    ensure!(!status.is_null(), MPI_ERR_ARG, "status is a null pointer, or MPI_STATUS_IGNORE");
    Ok(())
}

unsafe fn report_count<N: Number>(
    status: *const MPI_Status,
    count: *mut N,
    in_bytes: impl FnOnce(usize) -> Option<usize>,
) -> Result {
    present(status)?;
    // SAFETY: the program's pointers.
    let (bytes, count) = unsafe { (status::bytes(status), Out::new(count, "count")?) };
    let found = in_bytes(bytes).and_then(|found| found.try_into().ok());
    count.set(N::or_undefined(found.unwrap_or(MPI_UNDEFINED.into())));
    Ok(())
}

pub unsafe fn get_count(
    status: *const MPI_Status,
    datatype: MPI_Datatype,
    count: *mut impl Number,
) -> Result {
    let size = datatype::get(datatype)?.map().size();
    let whole = |bytes: usize| bytes.is_multiple_of(size).then(|| bytes / size.max(1));
    // SAFETY: the program's pointers.
    unsafe { report_count(status, count, whole) }
}

pub unsafe fn get_elements(
    status: *const MPI_Status,
    datatype: MPI_Datatype,
    count: *mut impl Number,
) -> Result {
    let map = datatype::get(datatype)?.map();
    // SAFETY: the program's pointers.
    unsafe { report_count(status, count, |bytes| map.primitives_in(bytes)) }
}

pub unsafe fn status_set_elements(
    status: *mut MPI_Status,
    datatype: MPI_Datatype,
    count: impl Number,
) -> Result {
    present(status)?;
    let bytes =
        datatype::get(datatype)?.map().bytes_in(count.count("count")?).ok_or_else(|| {
            Error::new(
                MPI_ERR_COUNT,
                format_args!("no message of this datatype has {count} elements"),
            )
        })?;
    // SAFETY: the program's pointer.
    unsafe { status::set_bytes(status, bytes) };
    Ok(())
}

pub unsafe fn status_set_cancelled(status: *mut MPI_Status, flag: c_int) -> Result {
    // SAFETY: the program's pointer.
    present(status).map(|()| unsafe { status::set_cancelled(status, flag != 0) })
}

macro_rules! fields {
    ($($field:ident $name:literal $get:ident $set:ident;)*) => {$(
        pub unsafe fn $get(status: *const MPI_Status, value: *mut c_int) -> Result {
            present(status)?;
            // SAFETY: the program's pointers.
            unsafe { Out::new(value, $name)?.set((*status).$field) };
            Ok(())
        }

        pub unsafe fn $set(status: *mut MPI_Status, value: c_int) -> Result {
            // SAFETY: the program's pointer.
            present(status).map(|()| unsafe { (*status).$field = value })
        }
    )*};
}

fields! {
    MPI_SOURCE "source" status_get_source status_set_source;
    MPI_TAG "tag" status_get_tag status_set_tag;
    MPI_ERROR "error" status_get_error status_set_error;
}

pub unsafe fn test_cancelled(status: *const MPI_Status, flag: *mut c_int) -> Result {
    present(status)?;
    // SAFETY: the program's pointers.
    unsafe { Out::new(flag, "flag")?.set(status::is_cancelled(status).into()) };
    Ok(())
}
