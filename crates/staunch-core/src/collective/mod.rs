//! Collectives, as schedules of send, receive and reduce steps.

mod algorithms;
mod blocks;
mod builder;
mod check;
mod description;
pub mod inter;
mod layout;
mod packed;
mod plan;
pub mod schedule;
#[cfg(test)]
mod tests;
mod thresholds;

pub use self::check::{Invalid, Lengths};
pub use self::description::{Collective, Extent, Reduction};
pub use self::layout::{Layout, NeedsBlank};
