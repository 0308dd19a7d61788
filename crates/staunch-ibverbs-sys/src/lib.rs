//! The part of libibverbs that Staunch calls, loaded at run time.
//!
//! Types, constants and functions keep their C names, and the manual pages of rdma-core document
//! them. `cargo test -p staunch-ibverbs-sys --features header-check` compares every size, offset
//! and constant here with the installed `<infiniband/verbs.h>`.

mod constants;
mod inline;
mod library;
mod types;

pub use constants::*;
pub use inline::*;
pub use library::{Library, LoadError};
pub use types::*;

/// A C constant expression, and the value that this crate assumes for it.
#[cfg(feature = "header-check")]
pub type Assumption = (&'static str, usize);

/// Everything that this crate assumes of `<infiniband/verbs.h>`.
#[cfg(feature = "header-check")]
pub fn assumptions() -> impl Iterator<Item = Assumption> {
    let tables = [constants::VALUES, types::UNION_MEMBERS].into_iter();
    tables
        .chain(types::WHOLE.iter().copied())
        .chain(types::FRONTS.iter().copied())
        .flatten()
        .copied()
}
