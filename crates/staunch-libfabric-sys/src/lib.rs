//! The part of libfabric that Staunch calls, loaded at run time.
//!
//! Types, constants and functions keep their C names, and libfabric's manual pages document them.
//! They follow version 1.17, whose ABI later versions keep under its symbol versions.
//! `cargo test -p staunch-libfabric-sys --features header-check` compares every size, offset and
//! constant here with the installed headers.

mod constants;
mod inline;
mod library;
mod manners;
mod settings;
mod types;

pub use constants::*;
pub use inline::*;
pub use library::{API_VERSION, Library, LoadError};
pub use manners::{keeping_signal_handlers, with_signals_blocked};
pub use types::*;

/// A C constant expression, and the value that this crate assumes for it.
#[cfg(feature = "header-check")]
pub type Assumption = (&'static str, usize);

/// Everything that this crate assumes of libfabric's headers.
#[cfg(feature = "header-check")]
pub fn assumptions() -> impl Iterator<Item = Assumption> {
    let layouts = types::DATA.iter().chain(types::OBJECTS).copied();
    std::iter::once(constants::VALUES).chain(layouts).flatten().copied()
}
