//! A solver that rolls back to its last checkpoint when a rank dies.
//!
//! `staunch run -n 5 rollback`. Heat spreads round a ring of cells. In the reset mode a death
//! interrupts every rank and drops the halos in flight, so none can turn up after the rollback.

use std::error::Error;
use std::ops::Range;

use rustix::process::{Signal, getpid, kill_process};
use staunch::{Communicator, MessageMode, Uniform};

const CELLS: usize = 1024;
const STEPS: usize = 400;
const CHECKPOINT_EVERY: usize = 50;
/// The ranks that die, and at which steps.
const DEATHS: [(usize, usize); 2] = [(2, 130), (0, 270)];

fn main() -> Result<(), Box<dyn Error>> {
    let job = staunch::init()?;
    let world = job.world();
    if !(3..=CELLS).contains(&world.size()) {
        return Err(format!("the solver needs from 3 to {CELLS} ranks").into());
    }
    // A uniform checkpoint is on all survivors or on none, so they all roll back to the same one.
    world.set_policy(world.policy().with_mode(MessageMode::Reset).with_uniform(Uniform::Coll))?;

    let start = Vec::from_iter((0..CELLS).map(|cell| (cell % 100) as f64));
    let (mut checkpoint, mut step) = (start.clone(), 0);
    while step < STEPS {
        match advance(&world, &checkpoint, step) {
            Ok(next) => (checkpoint, step) = (next, step + CHECKPOINT_EVERY),
            Err(staunch::Error::Reset) => world.recover()?,
            Err(error) => return Err(error.into()),
        }
    }

    let serial = (0..STEPS).fold(start, |cells, _| relax(cells[CELLS - 1], &cells, cells[0]));
    if checkpoint != serial {
        return Err("the result differs from that of one process".into());
    }
    if world.rank() == 1 {
        println!("rollback: {STEPS} steps, exactly right, with blanks {:?}", world.blanks());
    }
    Ok(())
}

/// Takes the ring from one checkpoint to the next, shared among the living.
fn advance(world: &Communicator, checkpoint: &[f64], first: usize) -> staunch::Result<Vec<f64>> {
    let blanks = world.blanks();
    let living = Vec::from_iter((0..world.size()).filter(|rank| !blanks.contains(rank)));
    let place = |rank| living.partition_point(|&other| other < rank);
    let edge = |rank| place(rank) * CELLS / living.len();
    let shares: Vec<Range<_>> = (0..world.size()).map(|rank| edge(rank)..edge(rank + 1)).collect();
    let [left, right] =
        [living.len() - 1, 1].map(|by| living[(place(world.rank()) + by) % living.len()]);

    let mut own = checkpoint[shares[world.rank()].clone()].to_vec();
    for step in first..first + CHECKPOINT_EVERY {
        if DEATHS.contains(&(world.rank(), step)) {
            kill_process(getpid(), Signal::KILL).expect("a process may kill itself");
        }
        let (mut before, mut after) = ([0.0], [0.0]);
        world.send_receive(&own[own.len() - 1..], right, &mut before, left, 0)?;
        world.send_receive(&own[..1], left, &mut after, right, 1)?;
        own = relax(before[0], &own, after[0]);
    }
    let mut next = vec![0.0; CELLS];
    world.allgather_varying(&own, &mut next, &shares)?;
    Ok(next)
}

fn relax(before: f64, cells: &[f64], after: f64) -> Vec<f64> {
    let padded = [&[before], cells, &[after]].concat();
    padded.windows(3).map(|near| (near[0] + 2.0 * near[1] + near[2]) / 4.0).collect()
}
