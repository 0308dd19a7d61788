//! Structures. Fields whose names start with `_` stand for members that Staunch does not use.

#![allow(missing_docs, non_camel_case_types)]

use std::ffi::{c_char, c_int, c_void};

/// Declares structures, and a table of their layout for the header check. A `whole` one is
/// allocated by the caller. Of a `front` one, which the library allocates, later members are left
/// out.
macro_rules! structures {
    ($table:ident: $($extent:ident $name:ident { $($field:ident: $type:ty,)* })*) => {
        $(
            #[repr(C)]
            pub struct $name { $(pub $field: $type,)* }
            structures!(@default $extent $name);
        )*

        #[cfg(feature = "header-check")]
        pub(crate) const $table: &[&[crate::Assumption]] = &[$(
            structures!(@size $extent $name),
            &[$(
                (
                    concat!("offsetof(struct ", stringify!($name), ", ", stringify!($field), ")"),
                    std::mem::offset_of!($name, $field),
                ),
                (
                    concat!("sizeof(((struct ", stringify!($name), " *)0)->", stringify!($field), ")"),
                    size_of::<$type>(),
                ),
            )*],
        )*];
    };
    (@default front $name:ident) => {};
    (@default whole $name:ident) => {
        impl Default for $name {
            #[inline]
            fn default() -> Self {
                // SAFETY: every field is made of integers and raw pointers.
                unsafe { std::mem::zeroed() }
            }
        }
    };
    (@size front $name:ident) => { &[] };
    (@size whole $name:ident) => {
        &[
            (concat!("sizeof(struct ", stringify!($name), ")"), size_of::<$name>()),
            (concat!("_Alignof(struct ", stringify!($name), ")"), align_of::<$name>()),
        ]
    };
}

pub type fi_addr_t = u64;
/// The caller's context for an object or an operation.
pub type Context = *mut c_void;

structures! { DATA:
    front fi_info {
        next: *mut fi_info,
        caps: u64,
        mode: u64,
        addr_format: u32,
        src_addrlen: usize,
        dest_addrlen: usize,
        src_addr: *mut c_void,
        dest_addr: *mut c_void,
        handle: *mut fid,
        tx_attr: *mut fi_tx_attr,
        rx_attr: *mut fi_rx_attr,
        ep_attr: *mut fi_ep_attr,
        domain_attr: *mut fi_domain_attr,
        fabric_attr: *mut fi_fabric_attr,
    }
    front fi_tx_attr {
        caps: u64,
        mode: u64,
        op_flags: u64,
        msg_order: u64,
        comp_order: u64,
        inject_size: usize,
        size: usize,
    }
    front fi_rx_attr {
        caps: u64,
        mode: u64,
        op_flags: u64,
        msg_order: u64,
        comp_order: u64,
        total_buffered_recv: usize,
        size: usize,
    }
    front fi_ep_attr {
        r#type: u32,
        protocol: u32,
        protocol_version: u32,
        max_msg_size: usize,
    }
    front fi_domain_attr {
        domain: *mut fid_domain,
        name: *mut c_char,
        threading: u32,
        control_progress: u32,
        data_progress: u32,
        resource_mgmt: u32,
        av_type: u32,
        mr_mode: c_int,
        mr_key_size: usize,
    }
    front fi_fabric_attr {
        fabric: *mut fid_fabric,
        name: *mut c_char,
        prov_name: *mut c_char,
    }
    whole fi_av_attr {
        r#type: u32,
        rx_ctx_bits: c_int,
        count: usize,
        ep_per_node: usize,
        name: *const c_char,
        map_addr: *mut c_void,
        flags: u64,
    }
    whole fi_cq_attr {
        size: usize,
        flags: u64,
        format: u32,
        wait_obj: u32,
        signaling_vector: c_int,
        wait_cond: u32,
        wait_set: *mut c_void,
    }
    whole fi_eq_attr {
        size: usize,
        flags: u64,
        wait_obj: u32,
        signaling_vector: c_int,
        wait_set: *mut c_void,
    }
    whole fi_eq_err_entry {
        fid: *mut fid,
        context: Context,
        data: u64,
        err: c_int,
        prov_errno: c_int,
        err_data: *mut c_void,
        err_data_size: usize,
    }
    whole fi_cq_msg_entry {
        op_context: Context,
        flags: u64,
        len: usize,
    }
    whole fi_cq_err_entry {
        op_context: Context,
        flags: u64,
        len: usize,
        buf: *mut c_void,
        data: u64,
        tag: u64,
        olen: usize,
        err: c_int,
        prov_errno: c_int,
        err_data: *mut c_void,
        err_data_size: usize,
        // Version 1.20 adds a member, which a provider might write whatever API was asked for.
        _src_addr: fi_addr_t,
    }
    whole fi_rma_iov {
        addr: u64,
        len: usize,
        key: u64,
    }
    whole fi_msg_rma {
        msg_iov: *const libc::iovec,
        desc: *mut *mut c_void,
        iov_count: usize,
        addr: fi_addr_t,
        rma_iov: *const fi_rma_iov,
        rma_iov_count: usize,
        context: Context,
        data: u64,
    }
    whole fi_context2 {
        internal: [*mut c_void; 8],
    }
}

structures! { OBJECTS:
    whole fid {
        fclass: usize,
        context: Context,
        ops: *mut fi_ops,
    }
    front fi_ops {
        size: usize,
        close: unsafe extern "C" fn(*mut fid) -> c_int,
        bind: unsafe extern "C" fn(*mut fid, *mut fid, u64) -> c_int,
        control: unsafe extern "C" fn(*mut fid, c_int, *mut c_void) -> c_int,
    }
    front fid_fabric {
        fid: fid,
        ops: *mut fi_ops_fabric,
    }
    front fi_ops_fabric {
        size: usize,
        domain: Open<fid_fabric, fi_info, fid_domain>,
        _passive_ep: usize,
        eq_open: Open<fid_fabric, fi_eq_attr, fid_eq>,
        _wait_open: usize,
        trywait: unsafe extern "C" fn(*mut fid_fabric, *mut *mut fid, c_int) -> c_int,
    }
    front fid_domain {
        fid: fid,
        ops: *mut fi_ops_domain,
        mr: *mut fi_ops_mr,
    }
    front fi_ops_domain {
        size: usize,
        av_open: Open<fid_domain, fi_av_attr, fid_av>,
        cq_open: Open<fid_domain, fi_cq_attr, fid_cq>,
        endpoint: Open<fid_domain, fi_info, fid_ep>,
    }
    front fi_ops_mr {
        size: usize,
        reg: unsafe extern "C" fn(
            *mut fid, *const c_void, usize, u64, u64, u64, u64, *mut *mut fid_mr, Context,
        ) -> c_int,
    }
    front fid_mr {
        fid: fid,
        mem_desc: *mut c_void,
        key: u64,
    }
    front fid_av {
        fid: fid,
        ops: *mut fi_ops_av,
    }
    front fi_ops_av {
        size: usize,
        insert: unsafe extern "C" fn(
            *mut fid_av, *const c_void, usize, *mut fi_addr_t, u64, Context,
        ) -> c_int,
    }
    front fid_eq {
        fid: fid,
        ops: *mut fi_ops_eq,
    }
    front fi_ops_eq {
        size: usize,
        _read: usize,
        readerr: unsafe extern "C" fn(*mut fid_eq, *mut fi_eq_err_entry, u64) -> isize,
        write: unsafe extern "C" fn(*mut fid_eq, u32, *const c_void, usize, u64) -> isize,
    }
    front fid_cq {
        fid: fid,
        ops: *mut fi_ops_cq,
    }
    front fi_ops_cq {
        size: usize,
        read: unsafe extern "C" fn(*mut fid_cq, *mut c_void, usize) -> isize,
        _readfrom: usize,
        readerr: unsafe extern "C" fn(*mut fid_cq, *mut fi_cq_err_entry, u64) -> isize,
    }
    front fid_ep {
        fid: fid,
        ops: *mut c_void,
        cm: *mut fi_ops_cm,
        msg: *mut fi_ops_msg,
        rma: *mut fi_ops_rma,
    }
    front fi_ops_cm {
        size: usize,
        _setname: usize,
        getname: unsafe extern "C" fn(*mut fid, *mut c_void, *mut usize) -> c_int,
    }
    front fi_ops_msg {
        size: usize,
        recv: Transfer,
        _other_receives: [usize; 2],
        send: Transfer,
        _other_sends: [usize; 2],
        inject: unsafe extern "C" fn(*mut fid_ep, *const c_void, usize, fi_addr_t) -> isize,
    }
    front fi_ops_rma {
        size: usize,
        read: unsafe extern "C" fn(
            *mut fid_ep, *mut c_void, usize, *mut c_void, fi_addr_t, u64, u64, Context,
        ) -> isize,
        _others: [usize; 4],
        writemsg: unsafe extern "C" fn(*mut fid_ep, *const fi_msg_rma, u64) -> isize,
    }
}

/// A call that makes an object from its parent and its attributes.
pub type Open<Parent, Attributes, Object> =
    unsafe extern "C" fn(*mut Parent, *mut Attributes, *mut *mut Object, Context) -> c_int;

/// A send or receive: endpoint, buffer, length, descriptor, address and context.
pub type Transfer =
    unsafe extern "C" fn(*mut fid_ep, *mut c_void, usize, *mut c_void, fi_addr_t, Context) -> isize;
