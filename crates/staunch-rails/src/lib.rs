//! The transports under the Staunch engine.

mod driven;

pub use driven::{Directory, Driven, Interest};
