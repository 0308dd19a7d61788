//! The Staunch engine on a simulated network and clock.
//!
//! One thread runs a real engine for each rank, under a program, a network and deaths that all
//! derive from one seed. Faults are finite, so every run must come to its end. Checkers assert,
//! and [`run`] turns their panics and the engine's into a [`Failure`].

pub mod outage;
pub mod scale;

mod agenda;
mod buffer;
mod check;
mod coverage;
mod dice;
mod launcher;
mod network;
mod process;
mod reaper;
mod scenario;
mod simulation;
mod workload;
mod world;

use std::{fmt, panic};

pub use coverage::{Coverage, Path};
use scenario::Scenario;

/// What a run that passed has to show.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    /// A hash of every frame and the time at which it was sent.
    pub fingerprint: u64,
    /// The rare paths that it took.
    pub coverage: Coverage,
}

/// A run in which a checker objected, the job hung or the engine panicked.
#[derive(Clone, Debug)]
pub struct Failure {
    seed: u64,
    /// The flags that choose its kind of run.
    flags: &'static str,
    reason: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, flags, reason } = self;
        writeln!(out, "seed {seed} failed: {reason}")?;
        write!(out, "replay: cargo run --profile checked -p staunch-sim -- {flags}--seed {seed}")
    }
}

impl std::error::Error for Failure {}

/// Runs the job that `seed` stands for. With `tracing`, it prints all that happens.
pub fn run(seed: u64, tracing: bool) -> Result<Report, Failure> {
    catch(seed, "", || simulation::Simulation::new(seed, Scenario::draw, tracing).run())
}

/// As [`run`], for a job that has spares and replaces its dead.
pub fn run_rebuilds(seed: u64, tracing: bool) -> Result<Report, Failure> {
    let draw = |dice: &_| Scenario::draw(dice).with_rebuilds(dice);
    catch(seed, "--rebuilds ", || simulation::Simulation::new(seed, draw, tracing).run())
}

/// As [`run`], for a job that uses windows.
pub fn run_windows(seed: u64, tracing: bool) -> Result<Report, Failure> {
    let draw = |dice: &_| Scenario::draw(dice).with_windows(dice);
    catch(seed, "--windows ", || simulation::Simulation::new(seed, draw, tracing).run())
}

fn catch<T>(
    seed: u64,
    flags: &'static str,
    run: impl FnOnce() -> T + panic::UnwindSafe,
) -> Result<T, Failure> {
    panic::catch_unwind(run).map_err(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let reason = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        Failure { seed, flags, reason: reason.to_owned() }
    })
}
