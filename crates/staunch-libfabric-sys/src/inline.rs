//! The calls that the headers define inline, through each object's table of operations. Arguments
//! for which Staunch has no use are zero.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use crate::types::*;

macro_rules! calls {
    ($($name:ident($object:ident: $kind:ty $(, $argument:ident: $type:ty)*) -> $result:ty
        = $table:ident.$operation:ident($($passed:expr),*);)*) => {$(
        #[doc = concat!("See `", stringify!($name), "`(3).")]
        ///
        /// # Safety
        /// The object is open, and the arguments are as the manual page demands.
        #[inline(always)]
        pub unsafe fn $name($object: *mut $kind $(, $argument: $type)*) -> $result {
            // SAFETY: the caller's promise.
            unsafe { ((*(*$object).$table).$operation)($($passed),*) }
        }
    )*};
}

calls! {
    fi_close(object: fid) -> c_int = ops.close(object);
    fi_control(object: fid, command: c_int, argument: *mut c_void) -> c_int
        = ops.control(object, command, argument);
    fi_ep_bind(ep: fid, to: *mut fid, flags: u64) -> c_int = ops.bind(ep, to, flags);
    fi_mr_bind(mr: fid, to: *mut fid) -> c_int = ops.bind(mr, to, 0);

    fi_domain(fabric: fid_fabric, info: *mut fi_info, domain: *mut *mut fid_domain) -> c_int
        = ops.domain(fabric, info, domain, null_mut());
    fi_eq_open(fabric: fid_fabric, attributes: *mut fi_eq_attr, eq: *mut *mut fid_eq) -> c_int
        = ops.eq_open(fabric, attributes, eq, null_mut());
    fi_trywait(fabric: fid_fabric, objects: *mut *mut fid, count: c_int) -> c_int
        = ops.trywait(fabric, objects, count);

    fi_av_open(domain: fid_domain, attributes: *mut fi_av_attr, av: *mut *mut fid_av) -> c_int
        = ops.av_open(domain, attributes, av, null_mut());
    fi_cq_open(domain: fid_domain, attributes: *mut fi_cq_attr, cq: *mut *mut fid_cq) -> c_int
        = ops.cq_open(domain, attributes, cq, null_mut());
    fi_endpoint(domain: fid_domain, info: *mut fi_info, ep: *mut *mut fid_ep) -> c_int
        = ops.endpoint(domain, info, ep, null_mut());
    fi_mr_reg(
        domain: fid_domain, start: *const u8, len: usize, access: u64, key: u64,
        mr: *mut *mut fid_mr
    ) -> c_int = mr.reg(domain.cast(), start.cast(), len, access, 0, key, 0, mr, null_mut());

    fi_av_insert(av: fid_av, names: *const u8, count: usize, addresses: *mut fi_addr_t) -> c_int
        = ops.insert(av, names.cast(), count, addresses, 0, null_mut());

    fi_eq_readerr(eq: fid_eq, entry: *mut fi_eq_err_entry) -> isize = ops.readerr(eq, entry, 0);

    fi_cq_read(cq: fid_cq, entries: *mut c_void, count: usize) -> isize
        = ops.read(cq, entries, count);
    fi_cq_readerr(cq: fid_cq, entry: *mut fi_cq_err_entry) -> isize = ops.readerr(cq, entry, 0);

    fi_getname(ep: fid_ep, name: *mut u8, len: *mut usize) -> c_int
        = cm.getname(ep.cast(), name.cast(), len);
    fi_recv(
        ep: fid_ep, start: *mut u8, len: usize, descriptor: *mut c_void, from: fi_addr_t,
        context: Context
    ) -> isize = msg.recv(ep, start.cast(), len, descriptor, from, context);
    fi_send(
        ep: fid_ep, start: *const u8, len: usize, descriptor: *mut c_void, to: fi_addr_t,
        context: Context
    ) -> isize = msg.send(ep, start.cast_mut().cast(), len, descriptor, to, context);
    fi_inject(ep: fid_ep, start: *const u8, len: usize, to: fi_addr_t) -> isize
        = msg.inject(ep, start.cast(), len, to);
    fi_read(
        ep: fid_ep, into: *mut [u8], descriptor: *mut c_void, from: fi_addr_t, address: u64,
        key: u64, context: Context
    ) -> isize = rma.read(ep, into.cast(), into.len(), descriptor, from, address, key, context);
    fi_writemsg(ep: fid_ep, message: *const fi_msg_rma, flags: u64) -> isize
        = rma.writemsg(ep, message, flags);
}
