//! The `staunch` command, which is also `mpiexec`, `mpirun`, `mpicc` and `mpicxx`.

mod bench;
mod compile;
mod death;
mod guard;
mod job;
mod mpiexec;
mod os;
mod run;
mod timeline;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

/// Starts and supervises message-passing jobs.
#[derive(Parser)]
#[command(name = "staunch", version)]
enum Command {
    /// Run a job on this machine
    Run(run::Arguments),
    /// Run one rank under another launcher, as the witness of its death
    Guard(guard::Arguments),
    /// Print the faults, failovers and recoveries that a job recorded
    Timeline(timeline::Arguments),
    /// Measure latency, bandwidth and message rate between two ranks
    ///
    /// Alone, it starts two ranks on this machine. As the program of a job, it measures between
    /// rank 0 and the first rank on another host, or else rank 1.
    Bench(bench::Arguments),
    /// Compile and link an MPI program in C, as mpicc does
    #[command(disable_help_flag = true)]
    Cc {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        arguments: Vec<OsString>,
    },
}

fn main() -> ExitCode {
    let mut arguments = std::env::args_os();
    let path = PathBuf::from(arguments.next().unwrap_or_default());
    match path.file_name().and_then(|name| name.to_str()) {
        Some("mpiexec" | "mpirun") => mpiexec::main(arguments.collect()),
        Some("mpicc") => compile::C.main(arguments.collect()),
        Some("mpicxx") => compile::CXX.main(arguments.collect()),
        _ => match Command::parse() {
            Command::Run(arguments) => arguments.into_job().run(),
            Command::Guard(arguments) => arguments.run(),
            Command::Timeline(arguments) => arguments.run(),
            Command::Bench(arguments) => arguments.run(),
            Command::Cc { arguments } => compile::C.main(arguments),
        },
    }
}
