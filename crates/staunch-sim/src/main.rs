//! Runs a range of seeds, or replays one.

use std::process::ExitCode;

use clap::Parser;
use indicatif::{ProgressBar, ProgressIterator};
use staunch_sim::{Coverage, Failure};

/// Runs the Staunch engine on a simulated network, kills ranks, and checks its promises.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// How many seeds to run
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = 1..=i64::from(u32::MAX))]
    seeds: i64,
    /// The first of them
    #[arg(long, value_name = "S", default_value_t = 0)]
    first: u64,
    /// Run this seed alone, and print all that happens
    #[arg(long, value_name = "S", conflicts_with_all = ["seeds", "first"])]
    seed: Option<u64>,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let result = match arguments.seed {
        Some(seed) => staunch_sim::run(seed, true).map(|_| println!("seed {seed} passed")),
        None => run_range(arguments.first, arguments.seeds as u32),
    };
    result.inspect_err(|failure| eprintln!("{failure}")).map_or(ExitCode::FAILURE, |()| 0.into())
}

fn run_range(first: u64, count: u32) -> Result<(), Failure> {
    let mut coverage = Coverage::default();
    for index in (0..count).progress_with(ProgressBar::new(count.into())) {
        coverage.absorb(&staunch_sim::run(first.wrapping_add(index.into()), false)?.coverage);
    }
    println!("{coverage}{count} seeds from {first} passed");
    Ok(())
}
