//! Runs a range of seeds, or replays one.

use std::process::ExitCode;

use clap::Parser;
use indicatif::{ProgressBar, ProgressIterator};
use staunch_sim::{Coverage, Failure, outage, scale};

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
    /// Cut hosts off and stop ranks, on a clock, so that heartbeats and votes decide who goes on
    #[arg(long)]
    outages: bool,
    /// Give the job spares, and have it replace its dead
    #[arg(long, conflicts_with = "outages")]
    rebuilds: bool,
    /// Spawn processes on that clock, to replace the dead and as helpers that leave early
    #[arg(long, conflicts_with_all = ["outages", "rebuilds"])]
    growth: bool,
    /// Have the job use one-sided windows
    #[arg(long, conflicts_with_all = ["outages", "rebuilds", "growth"])]
    windows: bool,
    /// Count the rounds and frames of each protocol in larger and larger jobs, and check their growth
    #[arg(long, exclusive = true)]
    scale: bool,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let result =
        if arguments.scale { tabulate() } else { run(arguments).map_err(|it| it.to_string()) };
    result.inspect_err(|failure| eprintln!("{failure}")).map_or(ExitCode::FAILURE, |()| 0.into())
}

fn tabulate() -> Result<(), String> {
    let table = scale::Table::measure(&scale::SIZES);
    print!("{table}");
    table.check()
}

fn run(arguments: Arguments) -> Result<(), Failure> {
    let Arguments { seeds, first, seed, outages, rebuilds, growth, windows, .. } = arguments;
    let (mut coverage, mut tally) = (Coverage::default(), outage::Tally::new());
    let mut run = |seed, tracing| {
        if outages || growth {
            let counts = if growth { outage::growth::run } else { outage::run }(seed, tracing)?;
            counts.into_iter().for_each(|(what, count)| *tally.entry(what).or_default() += count);
        } else {
            let run = match (rebuilds, windows) {
                (true, _) => staunch_sim::run_rebuilds,
                (_, true) => staunch_sim::run_windows,
                _ => staunch_sim::run,
            };
            coverage.absorb(&run(seed, tracing)?.coverage);
        }
        Ok(())
    };
    if let Some(seed) = seed {
        return run(seed, true).map(|()| println!("seed {seed} passed"));
    }
    let mut indices = (0..seeds as u64).progress_with(ProgressBar::new(seeds as u64));
    indices.try_for_each(|index| run(first.wrapping_add(index), false))?;
    if outages || growth {
        tally.iter().for_each(|(what, count)| println!("{count:>12} {what}"));
    } else {
        print!("{coverage}");
    }
    println!("{seeds} seeds from {first} passed");
    Ok(())
}
