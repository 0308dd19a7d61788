//! `libmpi_abi`: the MPI 5.0 standard ABI, with ULFM, translated onto the Staunch engine.
//!
//! `include/mpi.h` is the table of calls. The build exports each one, and has it run the function
//! of `calls` with the same name in lower case, without `MPI_` or `_c`. A call with no such
//! function raises `MPI_ERR_UNSUPPORTED_OPERATION`.

mod abi;
mod access;
mod args;
mod attributes;
mod buffer;
mod buffered;
mod calls;
mod codes;
mod collective;
mod comm;
mod datatype;
mod errhandler;
mod error;
mod exports;
mod group;
mod info;
mod level;
mod locked;
mod op;
mod plain;
mod policy;
mod process;
mod request;
mod settings;
mod status;
mod table;
mod tools;
mod transfer;
mod window;
