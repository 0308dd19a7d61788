//! Collectives, as schedules of send, receive and reduce steps.

mod check;
mod description;
pub mod schedule;

pub use self::check::{Invalid, Lengths};
pub use self::description::{Collective, Extent, Reduction};
