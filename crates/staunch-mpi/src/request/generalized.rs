//! The functions of a generalized request. They run without the lock.

use crate::abi::*;
use crate::error::{Result, ensure};
use crate::status;

#[derive(Clone, Copy)]
pub struct Callbacks {
    query: MPI_Grequest_query_function,
    free: MPI_Grequest_free_function,
    cancel: MPI_Grequest_cancel_function,
    state: *mut c_void,
}

// SAFETY: the standard runs them on whichever thread makes the call that they belong to.
unsafe impl Send for Callbacks {}

fn check(name: &str, code: Option<c_int>) -> Result {
    let code = code.unwrap_or(MPI_SUCCESS);
    ensure!(code == MPI_SUCCESS, code, "a generalized request's {name} returned {code}");
    Ok(())
}

impl Callbacks {
    /// # Safety
    /// The functions accept `state` until `free` has been called.
    pub unsafe fn new(
        query: MPI_Grequest_query_function,
        free: MPI_Grequest_free_function,
        cancel: MPI_Grequest_cancel_function,
        state: *mut c_void,
    ) -> Result<Self> {
        ensure!(query.is_some(), MPI_ERR_ARG, "query_fn is a null pointer");
        Ok(Self { query, free, cancel, state })
    }

    /// # Safety
    /// `status` is `MPI_STATUS_IGNORE`, or writable.
    pub unsafe fn query(self, status: *mut MPI_Status) -> Result {
        let mut own = MPI_Status { MPI_SOURCE: 0, MPI_TAG: 0, MPI_ERROR: 0, MPI_internal: [0; 5] };
        // SAFETY: the caller's promise, and the one made to `new`.
        unsafe {
            status::set_empty(&mut own);
            let code = self.query.map(|query| query(self.state, &mut own));
            if !status.is_null() {
                (*status).MPI_SOURCE = own.MPI_SOURCE;
                (*status).MPI_TAG = own.MPI_TAG;
                (*status).MPI_internal = own.MPI_internal;
            }
            check("query_fn", code)
        }
    }

    pub fn free(self) -> Result {
        // SAFETY: the promise made to `new`.
        check("free_fn", self.free.map(|free| unsafe { free(self.state) }))
    }

    pub fn cancel(self, is_complete: bool) -> Result {
        // SAFETY: the promise made to `new`.
        let code = self.cancel.map(|cancel| unsafe { cancel(self.state, is_complete.into()) });
        check("cancel_fn", code)
    }
}
