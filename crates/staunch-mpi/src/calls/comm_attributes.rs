//! Attributes of communicators, under their current and their deprecated names.

use std::sync::OnceLock;

use staunch_core::MAX_TAG;
use staunch_runtime::Capability;

use crate::abi::*;
use crate::error::Result;
use crate::{attributes, codes, comm, process};

pub use {comm_delete_attr as attr_delete, comm_get_attr as attr_get, comm_set_attr as attr_put};

/// The value of a predefined attribute, or `None` for any other key. Every communicator has them,
/// because programs ask whichever they hold.
fn predefined(key: c_int) -> Result<Option<Option<*mut c_void>>> {
    static APP_NUMBER: OnceLock<Option<c_int>> = OnceLock::new();
    static UNIVERSE_SIZE: OnceLock<Option<c_int>> = OnceLock::new();
    let runtime = process::running()?.runtime;
    let truth = |holds| Some(if holds { &1 } else { &0 });
    let value: Option<&'static c_int> = match key {
        MPI_TAG_UB => Some(&(MAX_TAG as c_int)),
        MPI_IO => Some(&MPI_ANY_SOURCE),
        MPI_HOST => Some(&MPI_PROC_NULL),
        MPI_WTIME_IS_GLOBAL => truth(runtime.is_on_one_host()),
        MPI_APPNUM => APP_NUMBER.get_or_init(|| runtime.app_number()?.try_into().ok()).as_ref(),
        MPI_UNIVERSE_SIZE => {
            let given = || std::env::var("MPIEXEC_UNIVERSE_SIZE").ok()?.parse().ok();
            let size = || given().or_else(|| runtime.universe_size())?.try_into().ok();
            UNIVERSE_SIZE.get_or_init(size).as_ref()
        }
        MPI_LASTUSEDCODE => return Ok(Some(Some(codes::LAST_USED.as_ptr().cast()))),
        MPIX_FT | MPIX_SUPPORT_PROC_FAILURE => truth(runtime.can(Capability::Survive)),
        _ => return Ok(None),
    };
    Ok(Some(value.map(|value| std::ptr::from_ref(value).cast_mut().cast())))
}

pub fn comm_set_attr(comm: MPI_Comm, keyval: c_int, value: *mut c_void) -> Result {
    comm::get(comm)?.clone().attributes.set(comm, keyval, value)
}

pub unsafe fn comm_get_attr(
    comm: MPI_Comm,
    keyval: c_int,
    attribute_val: *mut c_void,
    flag: *mut c_int,
) -> Result {
    let comm = comm::get(comm)?;
    let found = predefined(keyval)?.map_or_else(|| comm.attributes.get(keyval), Ok)?;
    // SAFETY: the program's pointers.
    unsafe { attributes::report(found, attribute_val, flag) }
}

pub fn comm_delete_attr(comm: MPI_Comm, keyval: c_int) -> Result {
    comm::get(comm)?.clone().attributes.delete(comm, keyval)
}
