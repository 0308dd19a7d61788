//! Structures. Fields whose names start with `_` stand for members that Staunch does not use.

#![allow(missing_docs, non_camel_case_types)]

use std::ffi::{c_char, c_int, c_void};

/// Declares structures, and a table of their layout for the header check. A `whole` one is
/// allocated by the caller. Of a `front` one, which the library allocates, later members are left
/// out.
macro_rules! structures {
    ($table:ident: $($extent:ident $name:ident { $($field:ident: $type:ty,)* })*) => {
        $(
            #[derive(Clone, Copy)]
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

#[repr(C)]
pub struct ibv_pd([u8; 0]);

#[repr(C)]
pub struct ibv_ah([u8; 0]);

#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub struct ibv_gid {
    pub raw: [u8; 16],
}

/// The union `wr` of [`ibv_send_wr`].
#[derive(Clone, Copy)]
#[repr(C)]
pub union ibv_send_target {
    pub rdma: ibv_send_rdma,
    pub ud: ibv_send_ud,
    pub _atomic: [u64; 4],
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct ibv_send_rdma {
    pub remote_addr: u64,
    pub rkey: u32,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct ibv_send_ud {
    pub ah: *mut ibv_ah,
    pub remote_qpn: u32,
    pub remote_qkey: u32,
}

#[cfg(feature = "header-check")]
pub(crate) const UNION_MEMBERS: &[crate::Assumption] = {
    macro_rules! offsets {
        ($($arm:ident.$field:ident),*) => {
            &[$((
                concat!("offsetof(struct ibv_send_wr, wr.", stringify!($arm.$field), ")"),
                std::mem::offset_of!(ibv_send_wr, wr.$arm.$field),
            )),*]
        };
    }
    offsets!(rdma.remote_addr, rdma.rkey, ud.ah, ud.remote_qpn, ud.remote_qkey)
};

type Post<Queue, Request> =
    Option<unsafe extern "C" fn(*mut Queue, *mut Request, *mut *mut Request) -> c_int>;

structures! { FRONTS:
    front ibv_device {
        _ops: [usize; 2], node_type: c_int, transport_type: c_int, name: [c_char; 64],
    }
    front ibv_context {
        device: *mut ibv_device, ops: ibv_context_ops, cmd_fd: c_int, async_fd: c_int,
    }
    whole ibv_context_ops {
        _query_to_create_cq: [usize; 11],
        poll_cq: Option<unsafe extern "C" fn(*mut ibv_cq, c_int, *mut ibv_wc) -> c_int>,
        req_notify_cq: Option<unsafe extern "C" fn(*mut ibv_cq, c_int) -> c_int>,
        _cq_event_to_destroy_srq: [usize; 7], post_srq_recv: Post<ibv_srq, ibv_recv_wr>,
        _create_to_destroy_qp: [usize; 4], post_send: Post<ibv_qp, ibv_send_wr>,
        post_recv: Post<ibv_qp, ibv_recv_wr>, _create_ah_to_async_event: [usize; 5],
    }
    front ibv_comp_channel {
        context: *mut ibv_context, fd: c_int,
    }
    front ibv_cq {
        context: *mut ibv_context,
    }
    front ibv_srq {
        context: *mut ibv_context,
    }
    front ibv_qp {
        context: *mut ibv_context, qp_context: *mut c_void, pd: *mut ibv_pd, send_cq: *mut ibv_cq,
        recv_cq: *mut ibv_cq, srq: *mut ibv_srq, handle: u32, qp_num: u32,
    }
    front ibv_mr {
        context: *mut ibv_context, pd: *mut ibv_pd, addr: *mut c_void, length: usize, handle: u32,
        lkey: u32, rkey: u32,
    }
}

structures! { WHOLE:
    whole ibv_device_attr {
        _fw_ver_to_hw_ver: [u32; 27], max_qp: c_int, max_qp_wr: c_int,
        _cap_flags_to_max_cq: [u32; 4], max_cqe: c_int, max_mr: c_int, max_pd: c_int,
        max_qp_rd_atom: c_int, _ee_and_res_rd_atom: [c_int; 2], max_qp_init_rd_atom: c_int,
        _ee_init_to_map_per_fmr: [c_int; 13], max_srq: c_int, max_srq_wr: c_int, max_srq_sge: c_int,
        max_pkeys: u16, local_ca_ack_delay: u8, phys_port_cnt: u8, _alignment: [u64; 0],
    }
    whole ibv_port_attr {
        state: u32, max_mtu: u32, active_mtu: u32, gid_tbl_len: c_int, port_cap_flags: u32,
        max_msg_sz: u32, _violation_counters: [u32; 2], pkey_tbl_len: u16, lid: u16, sm_lid: u16,
        _lmc_to_init_type_reply: [u8; 5], active_width: u8, active_speed: u8, phys_state: u8,
        link_layer: u8, flags: u8, port_cap_flags2: u16,
    }
    whole ibv_gid_entry {
        gid: ibv_gid, gid_index: u32, port_num: u32, gid_type: u32, ndev_ifindex: u32,
    }
    whole ibv_async_event {
        element: *mut c_void, event_type: u32,
    }
    whole ibv_wc {
        wr_id: u64, status: u32, opcode: u32, vendor_err: u32, byte_len: u32, imm_data: u32,
        qp_num: u32, src_qp: u32, wc_flags: u32, pkey_index: u16, slid: u16, sl: u8,
        dlid_path_bits: u8,
    }
    whole ibv_global_route {
        dgid: ibv_gid, flow_label: u32, sgid_index: u8, hop_limit: u8, traffic_class: u8,
    }
    whole ibv_ah_attr {
        grh: ibv_global_route, dlid: u16, sl: u8, src_path_bits: u8, static_rate: u8, is_global: u8,
        port_num: u8,
    }
    whole ibv_srq_attr {
        max_wr: u32, max_sge: u32, srq_limit: u32,
    }
    whole ibv_srq_init_attr {
        srq_context: *mut c_void, attr: ibv_srq_attr,
    }
    whole ibv_qp_cap {
        max_send_wr: u32, max_recv_wr: u32, max_send_sge: u32, max_recv_sge: u32,
        max_inline_data: u32,
    }
    whole ibv_qp_init_attr {
        qp_context: *mut c_void, send_cq: *mut ibv_cq, recv_cq: *mut ibv_cq, srq: *mut ibv_srq,
        cap: ibv_qp_cap, qp_type: u32, sq_sig_all: c_int,
    }
    whole ibv_qp_attr {
        qp_state: u32, cur_qp_state: u32, path_mtu: u32, path_mig_state: u32, qkey: u32,
        rq_psn: u32, sq_psn: u32, dest_qp_num: u32, qp_access_flags: u32, cap: ibv_qp_cap,
        ah_attr: ibv_ah_attr, alt_ah_attr: ibv_ah_attr, pkey_index: u16, alt_pkey_index: u16,
        en_sqd_async_notify: u8, sq_draining: u8, max_rd_atomic: u8, max_dest_rd_atomic: u8,
        min_rnr_timer: u8, port_num: u8, timeout: u8, retry_cnt: u8, rnr_retry: u8,
        alt_port_num: u8, alt_timeout: u8, rate_limit: u32,
    }
    whole ibv_sge {
        addr: u64, length: u32, lkey: u32,
    }
    whole ibv_send_wr {
        wr_id: u64, next: *mut ibv_send_wr, sg_list: *mut ibv_sge, num_sge: c_int, opcode: u32,
        send_flags: u32, imm_data: u32, wr: ibv_send_target, _qp_type_to_bind_mw: [u64; 7],
    }
    whole ibv_recv_wr {
        wr_id: u64, next: *mut ibv_recv_wr, sg_list: *mut ibv_sge, num_sge: c_int,
    }
}
