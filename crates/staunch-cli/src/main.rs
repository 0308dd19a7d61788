//! The `staunch` command, which is also `mpiexec`, `mpirun`, `mpicc` and `mpicxx`.

mod bench;
mod compile;
mod death;
mod doctor;
mod guard;
mod job;
mod mpiexec;
mod os;
mod run;
mod search;
mod status;
mod timeline;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use clap_complete::Shell;

/// Starts and supervises message-passing jobs.
#[derive(Parser)]
#[command(
    name = "staunch",
    version,
    after_help = "\
Examples:
  staunch doctor                Check this host
  staunch run -n 4 ./solver     Run a job
  staunch status                Ask a stuck job what it waits for"
)]
enum Command {
    /// Run a job on this machine
    #[command(after_help = "\
Examples:
  staunch run -n 4 ./solver input.dat
  staunch run -n 4 --spares 2 --timeline faults.jsonl ./solver
  STAUNCH_RAILS=tcp STAUNCH_LOG=info staunch run -n 2 ./solver")]
    Run(run::Arguments),
    /// Run one rank under another launcher, as the witness of its death
    #[command(after_help = "\
Examples:
  srun --mpi=pmi2 --kill-on-bad-exit=0 --wait=0 --no-kill staunch guard ./solver
  mpiexec.hydra -disable-auto-cleanup -hosts a,b staunch guard ./solver")]
    Guard(guard::Arguments),
    /// Show the rails, launchers and limits of this host, and how to fix what is wrong
    ///
    /// It opens each rail as a job would, with the present settings, and fails if a job could not start.
    #[command(after_help = "\
Examples:
  staunch doctor
  srun --mpi=pmi2 --ntasks-per-node=1 staunch doctor --json")]
    Doctor(doctor::Arguments),
    /// Print what each rank on this host waits for
    #[command(after_help = "\
Examples:
  staunch status
  srun --overlap --jobid=1234 --ntasks-per-node=1 staunch status")]
    Status(status::Arguments),
    /// Print the faults, failovers and recoveries that a job recorded
    #[command(after_help = "\
Examples:
  staunch timeline faults.jsonl
  staunch timeline --chrome trace.json faults.*.jsonl")]
    Timeline(timeline::Arguments),
    /// Measure latency, bandwidth and message rate between two ranks
    ///
    /// Alone, it starts two ranks on this machine. As the program of a job, it measures between
    /// rank 0 and the first rank on another host, or else rank 1.
    #[command(after_help = "\
Examples:
  staunch bench
  srun --mpi=pmi2 -N 2 -n 2 staunch bench --json")]
    Bench(bench::Arguments),
    /// Print the script that completes this command's words in a shell
    #[command(after_help = "\
Examples:
  source <(staunch completions bash)
  staunch completions fish >~/.config/fish/completions/staunch.fish")]
    Completions { shell: Shell },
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
            Command::Doctor(arguments) => arguments.run(),
            Command::Status(arguments) => arguments.run(),
            Command::Completions { shell } => complete(shell),
            Command::Timeline(arguments) => arguments.run(),
            Command::Bench(arguments) => arguments.run(),
            Command::Cc { arguments } => compile::C.main(arguments),
        },
    }
}

/// Prints a line in one write. If stderr takes none, the status is all that can be said.
fn say(line: impl std::fmt::Display) {
    _ = std::io::stderr().write_all(format!("staunch: {line}\n").as_bytes());
}

fn complete(shell: Shell) -> ExitCode {
    // It would panic if it wrote to a closed pipe itself.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "staunch", &mut script);
    u8::from(std::io::stdout().write_all(&script).is_err()).into()
}
