//! Heat spreads through a square plate, while the ranks and hosts that compute it die.
//!
//! ```text
//! staunch run -n 4 heat --kill 2@550 --output plate.bin
//! staunch run -n 4 --spares 1 heat --rebuild --kill 2@550
//! ```
//!
//! Each rank has a [`slab`] of rows. The work goes in stages, each from one [`Checkpoint`] to the
//! next, and a stage counts only once every rank agrees that it succeeded. Otherwise the survivors
//! shrink the communicator, or rebuild it, and start again from the checkpoint. Recovery and the
//! final gather are stages too, so the one loop in [`solve`] deals with a death at any moment. A
//! replacement joins that loop at its top, as the survivors come round to it.
//!
//! The result has the same bits on any number of ranks, whichever of them die.

#![forbid(unsafe_code)]

mod checkpoint;
mod drill;
mod options;
mod slab;

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::Parser;
use staunch::zerocopy::IntoBytes;
use staunch::{Communicator, Job};

use crate::checkpoint::Checkpoint;
use crate::drill::Drill;
use crate::options::Options;

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Staunch(#[from] staunch::Error),
    #[error("rank {owner} and its buddy, rank {buddy}, both died before a new checkpoint")]
    Lost { owner: usize, buddy: usize },
    #[error("every rank that knew of the last checkpoint has died")]
    Forgotten,
    #[error("cannot write {}: {}", .0.display(), .1)]
    Output(PathBuf, io::Error),
    #[error("{0}")]
    Usage(String),
}

/// How a stage ended on this rank.
enum Stage {
    Saved(Checkpoint),
    Finished,
}

fn main() -> staunch::Result<()> {
    let options = Options::parse();
    let job = staunch::init()?;
    if let Err(failure) = solve(&job, &options) {
        eprintln!("heat: rank {}: {failure}", job.world().rank());
        // A rank that has been excluded ends only itself.
        job.abort(1);
    }
    job.finalize()
}

fn solve(job: &Job, options: &Options) -> Result<(), Failure> {
    let (mut world, mut saved) = match job.replaces() {
        Some(_) => (job.world(), Checkpoint::default()),
        None => begin(job, options)?,
    };
    let mut drill = Drill::new(job, options);
    loop {
        let stage = match run_stage(job, &world, &mut saved, options, &mut drill) {
            Ok(stage) => Some(stage),
            Err(Failure::Staunch(error)) if error.is_fault() => {
                drill.note_fault();
                world.revoke(); // Wakes the ranks that wait for this one.
                None
            }
            Err(failure) => return Err(failure),
        };
        // A stage can succeed on some ranks and fail on others, but all get the same answer here.
        let all_succeeded = world.agree(stage.is_some().into())?.into_result() == Ok(1);
        match stage.filter(|_| all_succeeded) {
            Some(Stage::Finished) => return Ok(()),
            Some(Stage::Saved(checkpoint)) => {
                saved = checkpoint;
                drill.note_checkpoint();
            }
            None => {
                drill.note_fault();
                world = repair(&world, options)?;
            }
        }
    }
}

fn begin(job: &Job, options: &Options) -> Result<(Communicator, Checkpoint), Failure> {
    options.check(job.world().size()).map_err(Failure::Usage)?;
    // The drill times a shrink over the first world, which must then never be revoked. Unlike a
    // duplicate, a shrink is made whoever dies.
    let world = if options.rebuild { job.world() } else { job.world().shrink()? };
    if world.rank() == 0 {
        let Options { size, steps, .. } = options;
        let (ranks, rail) = (world.size(), job.rail_to(job.world().size() - 1)?);
        println!("heat: {size} x {size} cells, {steps} steps, {ranks} ranks over {rail}");
    }
    let initial = Checkpoint::initial(job, &world, options.size)?;
    Ok((world, initial))
}

fn repair(world: &Communicator, options: &Options) -> staunch::Result<Communicator> {
    match options.rebuild.then(|| world.rebuild()) {
        None | Some(Err(staunch::Error::OutOfSpares)) => world.shrink(),
        Some(rebuilt) => rebuilt,
    }
}

/// Goes from `saved` to the next checkpoint, or to the end. A fault leaves its rows as they were.
fn run_stage(
    job: &Job,
    world: &Communicator,
    saved: &mut Checkpoint,
    options: &Options,
    drill: &mut Drill,
) -> Result<Stage, Failure> {
    if options.rebuild {
        saved.brief_replacements(world)?;
    }
    let mut slab = saved.restore(world)?;
    let lost = saved.lost_holders(world);
    if !lost.is_empty() {
        drill.note_loss(lost);
        // Some rows have only one copy left, so save them again before anything else.
        return Ok(Stage::Saved(Checkpoint::save(job, world, saved.step, &slab)?));
    }
    drill.report_recovery(world, saved.step)?;

    let end = saved.step.saturating_add(options.checkpoint_every.get()).min(options.steps);
    drill.begin_steps(end, options);
    for step in saved.step..end {
        drill.pause_if_due(step);
        drill.die_if_due(step);
        slab.exchange_halos(world)?;
        slab.diffuse();
    }
    if end < options.steps {
        return Ok(Stage::Saved(Checkpoint::save(job, world, end, &slab)?));
    }

    drill.die_if_due(end);
    if let Some(plate) = slab.gather(world)? {
        if let Some(path) = &options.output {
            write(path, plate.as_bytes()).map_err(|cause| Failure::Output(path.clone(), cause))?;
        }
        let mean = plate.iter().sum::<f64>() / plate.len() as f64;
        println!("heat: finished on {} ranks, at a mean temperature of {mean}", world.size());
    }
    Ok(Stage::Finished)
}

/// Never empties the file, so a writer that is dying cannot undo the work of its successor.
fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = OpenOptions::new().create(true).write(true).truncate(false).open(path)?;
    file.write_all(bytes)?;
    if file.metadata()?.len() > bytes.len() as u64 {
        file.set_len(bytes.len() as u64)?;
    }
    Ok(())
}
