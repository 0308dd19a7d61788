//! One function for each supported call, with the call's own parameters.
//!
//! # Safety
//! The `unsafe` ones trust the program's pointers as far as the MPI standard lets them: each is
//! null, or valid for what the call reads or writes, for as long as the operation lasts.
#![allow(clippy::too_many_arguments, reason = "the standard fixes the parameters")]

mod attachment;
mod completion;
mod environment;
mod errors;
mod exchange;
mod integers;
mod receive;
mod requests;
mod send;

pub use attachment::*;
pub use completion::*;
pub use environment::*;
pub use errors::*;
pub use exchange::*;
pub use integers::*;
pub use receive::*;
pub use requests::*;
pub use send::*;
mod comm_attributes;
mod communicators;
mod constructors;
mod environment;
mod errors;
mod graphs;
mod grids;
mod groups;
mod idup;
mod info;
mod inquiries;
mod integers;
mod memory;

pub use comm_attributes::*;
pub use communicators::*;
pub use constructors::*;
pub use environment::*;
pub use errors::*;
pub use graphs::*;
pub use grids::*;
pub use groups::*;
pub use idup::*;
pub use info::*;
pub use inquiries::*;
pub use integers::*;
pub use memory::*;
