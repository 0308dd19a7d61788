//! One function for each supported call, with the call's own parameters.
//!
//! # Safety
//! The `unsafe` ones trust the program's pointers as far as the MPI standard lets them: each is
//! null, or valid for what the call reads or writes, for as long as the operation lasts.
#![allow(clippy::too_many_arguments, reason = "the standard fixes the parameters")]

mod accesses;
mod attachment;
mod collectives;
mod comm_attributes;
mod communicators;
mod completion;
mod constructors;
mod datatypes;
mod environment;
mod epochs;
mod errors;
mod events;
mod exchange;
mod graphs;
mod grids;
mod groups;
mod idup;
mod info;
mod inquiries;
mod integers;
mod keyvals;
mod levels;
mod memory;
mod network;
mod operations;
mod packing;
mod receive;
mod repair;
mod requests;
mod scattered;
mod send;
mod spawn;
mod statuses;
mod tool_lists;
mod tool_variables;
mod type_choices;
mod type_constructors;
mod type_queries;
mod windows;

pub use accesses::*;
pub use attachment::*;
pub use collectives::*;
pub use comm_attributes::*;
pub use communicators::*;
pub use completion::*;
pub use constructors::*;
pub use datatypes::*;
pub use environment::*;
pub use epochs::*;
pub use errors::*;
pub use events::*;
pub use exchange::*;
pub use graphs::*;
pub use grids::*;
pub use groups::*;
pub use idup::*;
pub use info::*;
pub use inquiries::*;
pub use integers::*;
pub use keyvals::*;
pub use levels::*;
pub use memory::*;
pub use network::*;
pub use operations::*;
pub use packing::*;
pub use receive::*;
pub use repair::*;
pub use requests::*;
pub use send::*;
pub use spawn::*;
pub use statuses::*;
pub use tool_lists::*;
pub use tool_variables::*;
pub use type_choices::*;
pub use type_constructors::*;
pub use type_queries::*;
pub use windows::*;
