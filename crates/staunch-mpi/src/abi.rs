//! The types and constants of `mpi.h`, by their C names.
#![allow(non_camel_case_types, dead_code, reason = "it mirrors the whole header")]

pub use std::ffi::{c_char, c_double, c_int, c_void};

pub type MPI_Aint = isize;
pub type MPI_Offset = i64;
pub type MPI_Count = i64;
pub type uint64_t = u64;

#[derive(Clone, Copy, Debug)]
#[repr(C)]
#[allow(non_snake_case)]
pub struct MPI_Status {
    pub MPI_SOURCE: c_int,
    pub MPI_TAG: c_int,
    pub MPI_ERROR: c_int,
    pub MPI_internal: [c_int; 5],
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct MPIX_Event {
    pub kind: c_int,
    pub rank: c_int,
    pub code: c_int,
    pub lost: c_int,
    pub comm: MPI_Comm,
    pub time: c_double,
    pub rail: [u8; 32],
    pub reason: [u8; 128],
    pub advice: [u8; 128],
    pub other_rank: c_int,
    pub symptom: c_int,
    pub is_global: c_int,
    pub reserved: [c_int; 13],
}

/// A pointer to C, and a number that fits an `int` to us.
pub trait Handle: Copy + Eq {
    fn new(value: usize) -> Self;
    fn value(self) -> usize;
}

macro_rules! handles {
    ($($name:ident)*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub struct $name(pub usize);

        impl Handle for $name {
            #[inline(always)]
            fn new(value: usize) -> Self {
                Self(value)
            }

            #[inline(always)]
            fn value(self) -> usize {
                self.0
            }
        }
    )*};
}

handles! {
    MPI_Comm MPI_Datatype MPI_Errhandler MPI_File MPI_Group MPI_Info MPI_Message MPI_Op MPI_Request
    MPI_Session MPI_Win
    MPI_T_cvar_handle MPI_T_enum MPI_T_event_instance MPI_T_event_registration MPI_T_pvar_handle
    MPI_T_pvar_session
}

pub type MPI_T_cb_safety = c_int;
pub type MPI_T_source_order = c_int;

pub type MPI_User_function =
    Option<unsafe extern "C" fn(*mut c_void, *mut c_void, *mut c_int, *mut MPI_Datatype)>;
pub type MPI_User_function_c =
    Option<unsafe extern "C" fn(*mut c_void, *mut c_void, *mut MPI_Count, *mut MPI_Datatype)>;
pub type MPI_Grequest_query_function =
    Option<unsafe extern "C" fn(*mut c_void, *mut MPI_Status) -> c_int>;
pub type MPI_Grequest_free_function = Option<unsafe extern "C" fn(*mut c_void) -> c_int>;
pub type MPI_Grequest_cancel_function = Option<unsafe extern "C" fn(*mut c_void, c_int) -> c_int>;
pub type MPI_Comm_errhandler_function =
    Option<unsafe extern "C" fn(*mut MPI_Comm, *mut c_int, ...)>;
/// The two differ only in the type of the handle, which is one word in both.
pub type MPI_Win_errhandler_function = MPI_Comm_errhandler_function;
pub type MPIX_Event_function = Option<unsafe extern "C" fn(*const MPIX_Event, *mut c_void)>;

/// A function's address, where it may also be a constant such as `MPI_COMM_DUP_FN`, or is never
/// called.
macro_rules! addresses {
    ($($name:ident)*) => {$(pub type $name = usize;)*};
}

addresses! {
    MPI_Copy_function MPI_Delete_function MPI_Comm_copy_attr_function MPI_Comm_delete_attr_function
    MPI_Type_copy_attr_function MPI_Type_delete_attr_function MPI_Win_copy_attr_function
    MPI_Win_delete_attr_function MPI_File_errhandler_function
    MPI_Session_errhandler_function MPI_Datarep_extent_function MPI_Datarep_conversion_function
    MPI_Datarep_conversion_function_c MPI_T_event_cb_function MPI_T_event_free_cb_function
    MPI_T_event_dropped_cb_function
}

include!(concat!(env!("OUT_DIR"), "/constants.rs"));
