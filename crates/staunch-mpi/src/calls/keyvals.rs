//! The keys of attributes, which are made and freed alike for each kind of object.

use crate::abi::*;
use crate::args::Out;
use crate::attributes::{create_keyval, free_keyval};
use crate::error::Result;

pub use {comm_create_keyval as keyval_create, comm_free_keyval as keyval_free};

macro_rules! keyvals {
    ($($owner:ident $name:literal => $create:ident $free:ident;)*) => {$(
        pub unsafe fn $create(
            copy: MPI_Copy_function, delete: MPI_Delete_function,
            keyval: *mut c_int, extra_state: *mut c_void,
        ) -> Result {
            // SAFETY: the program's pointer and callbacks.
            unsafe {
                let keyval = Out::new(keyval, $name)?;
                create_keyval::<$owner>(copy, delete, extra_state).map(|it| keyval.set(it))
            }
        }

        pub unsafe fn $free(keyval: *mut c_int) -> Result {
            // SAFETY: the program's pointer.
            let keyval = unsafe { Out::new(keyval, $name) }?;
            free_keyval::<$owner>(keyval.get()).map(|()| keyval.set(MPI_KEYVAL_INVALID))
        }
    )*};
}

keyvals! {
    MPI_Comm "keyval" => comm_create_keyval comm_free_keyval;
    MPI_Datatype "type_keyval" => type_create_keyval type_free_keyval;
    MPI_Win "win_keyval" => win_create_keyval win_free_keyval;
}
