//! The `staunch` command.

mod job;
mod os;
mod run;

use std::process::ExitCode;

use clap::Parser;

/// Starts and supervises message-passing jobs.
#[derive(Parser)]
#[command(name = "staunch", version)]
enum Command {
    /// Run a job on this machine
    Run(run::Arguments),
}

fn main() -> ExitCode {
    match Command::parse() {
        Command::Run(arguments) => arguments.into_job().run(),
    }
}
