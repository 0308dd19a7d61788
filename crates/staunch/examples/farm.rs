//! A task farm that loses workers, and still gets each task's result exactly once.
//!
//! `staunch run -n 6 farm`. Rank 0 hands out ranges in which to count primes. In the default
//! message mode a death touches no message among the living, so nothing needs repair.

use std::error::Error;

use rustix::process::{Signal, getpid, kill_process};
use staunch::{ANY_SOURCE, Communicator, Error::ProcFailed};

const TASKS: usize = 100;
const NUMBERS_PER_TASK: usize = 1000;
const PRIMES: usize = 9592;
/// These kill the first worker that gets them.
const DEADLY: [usize; 2] = [20, 60];

fn main() -> Result<(), Box<dyn Error>> {
    let job = staunch::init()?;
    let world = job.world();
    if world.size() < DEADLY.len() + 2 {
        return Err("the farm needs at least 4 ranks".into());
    }
    if world.rank() == 0 { manage(&world) } else { work(&world) }
}

fn manage(world: &Communicator) -> Result<(), Box<dyn Error>> {
    // Each is a task, and how often it has been tried.
    let mut waiting = Vec::from_iter((0..TASKS).rev().map(|task| [task, 0]));
    let mut given = vec![None; world.size()];
    let mut idle = Vec::from_iter(1..world.size());
    let mut results = Vec::new();
    while results.len() < TASKS {
        while let Some(worker) = idle.pop_if(|_| !waiting.is_empty()) {
            given[worker] = waiting.pop();
            tell(world, worker, given[worker].as_slice())?;
        }
        let mut result = [[0; 2]];
        match world.receive(&mut result, ANY_SOURCE, 0) {
            Ok(status) => {
                results.extend(result);
                given[status.source] = None;
                idle.push(status.source);
            }
            // From now on nothing of theirs is delivered, so no result can come twice.
            Err(ProcFailed { .. }) => {
                for worker in world.acknowledge_failed(usize::MAX) {
                    waiting.extend(given[worker].take().map(|[task, tries]| [task, tries + 1]));
                    idle.retain(|&other| other != worker);
                }
            }
            Err(error) => return Err(error.into()),
        }
    }
    (1..world.size()).try_for_each(|worker| tell(world, worker, &[]))?;

    results.sort_unstable();
    let primes: usize = results.iter().map(|[_, primes]| primes).sum();
    if primes != PRIMES || !results.iter().map(|&[task, _]| task).eq(0..TASKS) {
        return Err(format!("wrong results: {results:?}").into());
    }
    println!("farm: {TASKS} tasks done once, {primes} primes, {} lost", world.failed().len());
    Ok(())
}

/// Sends one task, or none to end the worker. If it is dead, the next receive says so too.
fn tell(world: &Communicator, worker: usize, tasks: &[[usize; 2]]) -> staunch::Result<()> {
    match world.send(tasks, worker, 0) {
        Err(ProcFailed { .. }) => Ok(()),
        result => result,
    }
}

fn work(world: &Communicator) -> Result<(), Box<dyn Error>> {
    let mut order = [0; 2];
    while world.receive(&mut order, 0, 0)?.bytes > 0 {
        let [task, tries] = order;
        if tries == 0 && DEADLY.contains(&task) {
            kill_process(getpid(), Signal::KILL)?;
        }
        let is_prime = |&n: &usize| n > 1 && !(2..=n.isqrt()).any(|by| n.is_multiple_of(by));
        let numbers = task * NUMBERS_PER_TASK..(task + 1) * NUMBERS_PER_TASK;
        world.send(&[task, numbers.filter(is_prime).count()], 0, 0)?;
    }
    Ok(())
}
