//! The Staunch engine: matching, channels, collectives and membership, with no I/O.

pub mod collective;
pub mod memory;
pub mod rail;
pub mod reduce;

/// A process's number in the whole job.
pub type Peer = u32;

/// A process's number in one communicator or group.
pub type Rank = u32;
