//! Handles and addresses as integers.

use crate::abi::*;

macro_rules! conversions {
    ($($handle:ident $to:ident $from:ident;)*) => {$(
        pub fn $to(handle: $handle) -> c_int {
            handle.0 as c_int
        }

        pub fn $from(value: c_int) -> $handle {
            $handle(value as usize)
        }
    )*};
}

conversions! {
    MPI_Comm comm_toint comm_fromint;
    MPI_Datatype type_toint type_fromint;
    MPI_Errhandler errhandler_toint errhandler_fromint;
    MPI_File file_toint file_fromint;
    MPI_Group group_toint group_fromint;
    MPI_Info info_toint info_fromint;
    MPI_Message message_toint message_fromint;
    MPI_Op op_toint op_fromint;
    MPI_Request request_toint request_fromint;
    MPI_Session session_toint session_fromint;
    MPI_Win win_toint win_fromint;
}

pub fn aint_add(base: MPI_Aint, displacement: MPI_Aint) -> MPI_Aint {
    base.wrapping_add(displacement)
}

pub fn aint_diff(first: MPI_Aint, second: MPI_Aint) -> MPI_Aint {
    first.wrapping_sub(second)
}
