//! The calls that the header defines inline, which go through the provider's table.

use std::ffi::c_int;
use std::ptr;

use crate::types::{ibv_cq, ibv_qp, ibv_recv_wr, ibv_send_wr, ibv_srq, ibv_wc};

/// Calls `$op` of the context that `$object` belongs to.
macro_rules! provider {
    ($object:ident.$op:ident($($argument:expr),*) else $missing:expr) => {
        // SAFETY: a live object has a live context, and the caller vouches for the arguments.
        unsafe {
            match (*(*$object).context).ops.$op {
                Some(op) => op($object, $($argument),*),
                None => $missing,
            }
        }
    };
}

/// Takes up to `count` completions, and returns how many, or a negative number.
///
/// # Safety
/// `cq` is live, and `wc` has room for `count` entries.
#[inline]
pub unsafe fn ibv_poll_cq(cq: *mut ibv_cq, count: c_int, wc: *mut ibv_wc) -> c_int {
    provider!(cq.poll_cq(count, wc) else -libc::EOPNOTSUPP)
}

/// Asks for one event on the queue's channel. Returns 0 or an `errno`.
///
/// # Safety
/// `cq` is live.
#[inline]
pub unsafe fn ibv_req_notify_cq(cq: *mut ibv_cq, solicited_only: c_int) -> c_int {
    provider!(cq.req_notify_cq(solicited_only) else libc::EOPNOTSUPP)
}

/// Posts one send request. Returns 0 or an `errno`.
///
/// # Safety
/// `qp` is live, and whatever `wr` names stays valid for as long as the adapter may use it.
#[inline]
pub unsafe fn ibv_post_send(qp: *mut ibv_qp, wr: *mut ibv_send_wr) -> c_int {
    provider!(qp.post_send(wr, &mut ptr::null_mut()) else libc::EOPNOTSUPP)
}

/// Posts one receive request. Returns 0 or an `errno`.
///
/// # Safety
/// As for [`ibv_post_send`].
#[inline]
pub unsafe fn ibv_post_recv(qp: *mut ibv_qp, wr: *mut ibv_recv_wr) -> c_int {
    provider!(qp.post_recv(wr, &mut ptr::null_mut()) else libc::EOPNOTSUPP)
}

/// Posts a chain of receive requests. Returns 0, or an `errno` with `bad` set to the first
/// request that was not taken.
///
/// # Safety
/// `srq` is live, and whatever the chain names stays valid for as long as the adapter may use it.
#[inline]
pub unsafe fn ibv_post_srq_recv(
    srq: *mut ibv_srq,
    wr: *mut ibv_recv_wr,
    bad: &mut *mut ibv_recv_wr,
) -> c_int {
    provider!(srq.post_srq_recv(wr, bad) else libc::EOPNOTSUPP)
}
