//! A second kind of run, in which time matters: hosts are cut off, ranks are stopped, and the engines'
//! own heartbeats must find out. The clock moves in steps, and every rank has a turn in most.

pub mod growth;

mod chaos;
mod cluster;
mod episodes;
mod inbox;
mod job;
mod program;
mod rail;
#[cfg(test)]
mod scripts;
mod witness;

use std::collections::BTreeMap;

use crate::Failure;
use job::Job;

/// How often each kind of event happened in some runs.
pub type Tally = BTreeMap<&'static str, u64>;

/// Runs the job that `seed` stands for. Even seeds have one fault at a time, whose exact effect is
/// checked. Odd ones have many at once, and then heal.
pub fn run(seed: u64, tracing: bool) -> Result<Tally, Failure> {
    crate::catch(seed, "--outages ", || {
        let mut job = Job::draw(seed, tracing);
        if seed.is_multiple_of(2) {
            episodes::play(&mut job)
        } else {
            chaos::play(&mut job)
        }
        job.finish()
    })
}
