//! The Staunch engine: matching, channels, collectives and membership.
//!
//! It has no I/O, no clock and no threads. It is given a [`Rail`](rail::Rail), deaths and the time,
//! so the same code runs in a process and in the simulator. Programs use the `staunch` crate; this
//! one's interface may change in any release.

// For the rail that the unit tests share with the others.
#[cfg(test)]
extern crate self as staunch_core;

pub mod collective;
pub mod datatype;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
pub mod matching;
pub mod memory;
pub mod rail;
pub mod reduce;
pub mod topology;
pub mod window;

mod channel;
mod engine;
mod group;
mod hosts;
mod membership;
mod outcome;
mod register;
mod tuning;
mod vigil;
mod wire;

pub use channel::Way;
pub use channel::gauge::{Gauge, Symptom};
pub use engine::{
    Census, Combine, CommId, Condition, Config, Counters, Description, Engine, ErrorRange,
    MessageId, MessageMode, Notice, Notify, Operation, Outlook, PeerState, Piggyback, Policy,
    RequestId, Role, SendMode, Series, SpawnFailure, SpawnStep, Spawning, Supply, Trace, Uniform,
    UserReduction, Witnesses,
};
pub use group::{Group, Membership};
pub use hosts::Hosts;
pub use membership::{Partition, RankSet};
pub use outcome::{Evidence, Fault, Outcome, Status, Value};
pub use register::{Ending, Place, Refusal, Register, Roster};
pub use tuning::Tuning;

/// A process's number in the whole job.
pub type Peer = u32;

/// A process's number in one communicator or group.
pub type Rank = u32;

/// A program's label for a message.
pub type Tag = u32;

/// The highest tag.
pub const MAX_TAG: Tag = i32::MAX as Tag;

/// The most processes in a job: a communicator's name on the wire holds one's number.
pub const MAX_JOB_SIZE: u32 = 1 << 23;
