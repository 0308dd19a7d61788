//! What the library and its host are. These calls work at any time.

use super::info::give_info;
use crate::abi::*;
use crate::args::{self, Out, give_string};
use crate::error::{Error, Result, ensure};
use crate::info::{self, Info};
use crate::settings;

/// The Fortran datatypes have gfortran's layout, which a program can read but not change.
const FORTRAN_SIZES: [(&str, usize); 4] =
    [("logical", 4), ("integer", 4), ("real", 4), ("double_precision", 8)];
const FORTRAN_KINDS: [(&str, &[usize]); 4] = [
    ("logical", &LOGICAL_SIZES),
    ("integer", &[1, 2, 4, 8, 16]),
    ("real", &[2, 4, 8, 16]),
    ("complex", &[4, 8, 16, 32]),
];
const LOGICAL_SIZES: [usize; 5] = [1, 2, 4, 8, 16];

pub unsafe fn get_version(version: *mut c_int, subversion: *mut c_int) -> Result {
    // SAFETY: the program's pointers.
    unsafe {
        args::give_all([
            (version, "version", MPI_VERSION),
            (subversion, "subversion", MPI_SUBVERSION),
        ])
    }
}

pub unsafe fn abi_get_version(major: *mut c_int, minor: *mut c_int) -> Result {
    // SAFETY: the program's pointers.
    unsafe {
        args::give_all([
            (major, "abi_major", MPI_ABI_VERSION),
            (minor, "abi_minor", MPI_ABI_SUBVERSION),
        ])
    }
}

pub unsafe fn get_library_version(version: *mut c_char, resultlen: *mut c_int) -> Result {
    let text = concat!("Staunch ", env!("CARGO_PKG_VERSION")).as_bytes();
    // SAFETY: the program's pointers.
    unsafe { give_string(version, MPI_MAX_LIBRARY_VERSION_STRING, resultlen, text, "version") }
}

pub unsafe fn get_processor_name(name: *mut c_char, resultlen: *mut c_int) -> Result {
    // SAFETY: the program's pointers.
    unsafe { give_string(name, MPI_MAX_PROCESSOR_NAME, resultlen, &settings::host_name(), "name") }
}

/// The one resource that `MPI_Comm_split_type` knows is a host's memory.
pub unsafe fn get_hw_resource_info(hw_info: *mut MPI_Info) -> Result {
    // SAFETY: the program's pointer.
    unsafe { give_info(hw_info, "hw_info", Info::from_iter([(settings::SHARED_MEMORY, "true")])) }
}

pub unsafe fn abi_get_info(info: *mut MPI_Info) -> Result {
    let sizes = [
        ("mpi_aint_size", size_of::<MPI_Aint>()),
        ("mpi_count_size", size_of::<MPI_Count>()),
        ("mpi_offset_size", size_of::<MPI_Offset>()),
    ];
    let sizes = sizes.into_iter().map(|(key, size)| (key, size.to_string())).collect();
    // SAFETY: the program's pointer.
    unsafe { give_info(info, "info", sizes) }
}

pub unsafe fn abi_get_fortran_info(info: *mut MPI_Info) -> Result {
    let mut facts = Info::default();
    for (name, size) in FORTRAN_SIZES {
        facts.set(format!("mpi_{name}_size"), size.to_string());
    }
    for (name, sizes) in FORTRAN_KINDS {
        sizes.iter().for_each(|size| facts.set(format!("mpi_{name}{size}_supported"), "true"));
    }
    facts.set("mpi_double_complex_supported", "true");
    // SAFETY: the program's pointer.
    unsafe { give_info(info, "info", facts) }
}

pub unsafe fn abi_get_fortran_booleans(
    logical_size: c_int,
    logical_true: *mut c_void,
    logical_false: *mut c_void,
    is_set: *mut c_int,
) -> Result {
    let size = logical_size as usize;
    ensure!(LOGICAL_SIZES.contains(&size), MPI_ERR_ARG, "no LOGICAL has {logical_size} bytes");
    // SAFETY: the program's pointers.
    unsafe {
        let is_set = Out::new(is_set, "is_set")?;
        let yes = args::slice_mut(logical_true.cast::<u8>(), size, "logical_true")?;
        args::slice_mut(logical_false.cast::<u8>(), size, "logical_false")?.fill(0);
        yes.fill(0);
        yes[if cfg!(target_endian = "little") { 0 } else { size - 1 }] = 1;
        is_set.set(1);
    }
    Ok(())
}

fn already_set() -> Error {
    Error::new(MPI_ERR_ABI, "the Fortran datatypes are already set, to gfortran's defaults")
}

pub fn abi_set_fortran_info(info: MPI_Info) -> Result {
    info::read(info, |_| Err(already_set()))?
}

pub fn abi_set_fortran_booleans(_: c_int, _: *mut c_void, _: *mut c_void) -> Result {
    Err(already_set())
}
