//! The job, as an engine is told of it.

use std::ops::Range;
use std::time::Duration;

use crate::{Hosts, Partition, Peer, Tuning};

/// What an engine is told at start-up.
#[derive(Clone, Debug)]
pub struct Config {
    /// This process.
    pub me: Peer,
    /// One more than the highest number of a process. In a job that grows, the engine raises it.
    pub size: u32,
    /// The processes that started together with this one, and finalize together.
    pub cohort: Range<Peer>,
    /// The processes of this one's world. If it is not among them, it is a spare.
    pub world: Range<Peer>,
    /// The spares that the job started with, which are its last processes then.
    pub spares: Range<Peer>,
    /// Ranks outnumber cores. The same on every rank.
    pub crowded: bool,
    /// Tell others of each death, because some of them have no other way to learn of it.
    pub spread_deaths: bool,
    /// Which processes share a host.
    pub hosts: Hosts,
    /// How long a process may be silent before it is given up, if it ever is. The same on every rank.
    pub deadline: Option<Duration>,
    /// Who goes on after a split. The same on every rank.
    pub partition: Partition,
    /// A call that fails leaves its buffers as they were, unless its communicator opts out.
    pub fail_atomic: bool,
    /// Keep notices, which the owner then takes after every turn.
    pub notices: bool,
    /// Bounds and batch sizes.
    pub tuning: Tuning,
}

impl Config {
    /// For a job on one host, with no deadline.
    pub fn new(me: Peer, size: u32) -> Self {
        Self {
            me,
            size,
            cohort: 0..size,
            world: 0..size,
            spares: size..size,
            crowded: false,
            spread_deaths: false,
            hosts: Hosts::ONE,
            deadline: None,
            partition: Partition::Majority,
            fail_atomic: false,
            notices: false,
            tuning: Tuning::for_job(size),
        }
    }
}
