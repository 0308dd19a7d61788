//! Collectives, as schedules of send, receive and reduce steps.

mod algorithms;
mod blocks;
mod builder;
mod check;
mod description;
mod plan;
pub mod schedule;
mod thresholds;

pub use self::check::{Invalid, Lengths};
pub use self::description::{Collective, Extent, Reduction};
