//! Enumerators and flags, each with the type of the field or argument that takes it.

#![allow(missing_docs)]

use std::ffi::c_int;

macro_rules! constants {
    ($($type:ty { $($name:ident = $value:expr,)* })*) => {
        $($(pub const $name: $type = $value;)*)*

        #[cfg(feature = "header-check")]
        pub(crate) const VALUES: &[crate::Assumption] =
            &[$($((stringify!($name), $name as usize),)*)*];
    };
}

constants! {
    u64 {
        FI_MSG = 1 << 1,
        FI_RMA = 1 << 2,
        FI_READ = 1 << 8,
        FI_WRITE = 1 << 9,
        FI_RECV = 1 << 10,
        FI_SEND = 1 << 11,
        FI_REMOTE_READ = 1 << 12,
        FI_REMOTE_WRITE = 1 << 13,
        FI_COMPLETION = 1 << 24,
        FI_INJECT = 1 << 25,
        FI_DELIVERY_COMPLETE = 1 << 28,
        FI_PROV_ATTR_ONLY = 1 << 54,

        FI_CONTEXT = 1 << 59,
        FI_CONTEXT2 = 1 << 52,

        FI_ORDER_SAS = 1 << 8,

        FI_ADDR_UNSPEC = u64::MAX,
        FI_ADDR_NOTAVAIL = u64::MAX,
    }
    u32 {
        FI_SOCKADDR = 1,
        FI_SOCKADDR_IN = 2,
        FI_SOCKADDR_IN6 = 3,
        FI_ADDR_STR = 9,

        FI_EP_RDM = 3,
        FI_THREAD_DOMAIN = 3,
        FI_PROGRESS_MANUAL = 2,
        FI_RM_ENABLED = 2,
        FI_AV_UNSPEC = 0,
        FI_AV_TABLE = 2,

        FI_CQ_FORMAT_MSG = 2,
        FI_WAIT_NONE = 0,
        FI_WAIT_FD = 3,
    }
    c_int {
        FI_MR_BASIC = 1,
        FI_MR_LOCAL = 1 << 2,
        FI_MR_VIRT_ADDR = 1 << 4,
        FI_MR_ALLOCATED = 1 << 5,
        FI_MR_PROV_KEY = 1 << 6,
        FI_MR_ENDPOINT = 1 << 9,

        FI_GETWAIT = 5,
        FI_ENABLE = 6,

        FI_EAGAIN = libc::EAGAIN,
        FI_EBUSY = libc::EBUSY,
        FI_EINVAL = libc::EINVAL,
        FI_ENOMEM = libc::ENOMEM,
        FI_ENODATA = libc::ENODATA,
        FI_EAVAIL = 259,
    }
}
