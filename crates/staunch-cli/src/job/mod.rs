//! Runs a job on this machine. A front end describes a [`Job`] and calls [`Job::run`].
//!
//! ```text
//! staunch            the front: takes the shell's signals and the terminal's input
//! └─ staunch-job     the supervisor, in a session of its own: PMI, deaths and output
//!    ├─ rank 0       each in a process group of its own
//!    └─ rank 1
//! ```
//!
//! Both adopt orphans, and whichever outlives the other kills all that is left.

mod binding;
mod cohort;
mod connection;
mod front;
mod journal;
mod launch;
mod ledger;
mod lines;
mod output;
mod rank;
mod recipes;
mod signals;
mod supervisor;

use std::ffi::OsString;
use std::io::{self, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::process::ExitCode;

pub use binding::Binding;
pub use launch::{LOWEST_WITNESS_FD, most_ranks};
pub use signals::intercept;
use staunch_runtime::settings::SPARES;

/// Programs that run together as one world. Ranks are numbered through them in order.
pub struct Job {
    pub programs: Vec<Program>,
    pub binding: Binding,
    /// A timeline to start afresh.
    pub timeline: Option<PathBuf>,
}

/// One program of a job.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Program {
    pub ranks: u32,
    /// Looked up in `PATH` if it has no slash.
    pub path: OsString,
    pub arguments: Vec<OsString>,
    /// Variables to add to the launcher's own.
    pub environment: Vec<(OsString, OsString)>,
    /// The working directory, if not the launcher's.
    pub directory: Option<PathBuf>,
}

impl Job {
    /// Runs the job to its end. It forks and returns in both processes, so call it last in `main`,
    /// before any thread has been started.
    pub fn run(&self) -> ExitCode {
        ExitCode::from(front::run(self).unwrap_or_else(|error| {
            // If stderr is closed, the status is all that can be said.
            let _ = io::stderr().write_all(format!("staunch: {error}\n").as_bytes());
            error.status()
        }))
    }

    /// Adds spares, which run the last program.
    pub fn add_spares(&mut self, count: u32) {
        for program in &mut self.programs {
            program.environment.push((SPARES.name.into(), count.to_string().into()));
        }
        if let Some(last) = self.programs.last_mut() {
            last.ranks = last.ranks.saturating_add(count);
        }
    }

    /// The processes that will take themselves for spares. They report a bad setting.
    fn spares(&self) -> Range<u32> {
        let variables = self.programs.last().into_iter().flat_map(|it| it.environment.iter().rev());
        let own = variables.filter(|it| it.0 == SPARES.name).find_map(|it| it.1.to_str());
        let count = own.map_or_else(|| SPARES.current(), String::from).trim().parse().ok();
        let size = self.size() as u32;
        size - count.filter(|&count| count < size).unwrap_or(0)..size
    }

    fn size(&self) -> usize {
        self.programs.iter().map(|program| program.ranks as usize).sum()
    }

    /// Each rank's program, with its index.
    fn ranks(&self) -> impl Iterator<Item = (u32, &Program)> {
        (0..).zip(&self.programs).flat_map(|item| std::iter::repeat_n(item, item.1.ranks as usize))
    }
}

/// A failure of the launcher itself.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", crate::search::cannot_run(path, source))]
    Program { path: OsString, source: io::Error },
    #[error("cannot work in {}: it is not a directory", .0.display())]
    Directory(PathBuf),
    #[error(
        "--bind-to core needs a core for each rank, but there are {ranks} ranks and {cores} usable cores"
    )]
    TooFewCores { ranks: usize, cores: usize },
    #[error(
        "{ranks} ranks need {needed} open files, but the hard limit is {limit} (ulimit -Hn); {}",
        staunch_runtime::RAISE_DESCRIPTOR_LIMIT
    )]
    TooFewDescriptors { ranks: usize, needed: u64, limit: u64 },
    #[error("a host can have at most {} ranks, and this job has {}", staunch_runtime::MAX_LOCAL_RANKS, .0)]
    TooManyRanks(usize),
    #[error(transparent)]
    Timeline(#[from] staunch_runtime::timeline::FileError),
    #[error("the job's supervisor {0}")]
    SupervisorLost(crate::os::process::Exit),
    #[error("cannot supervise the job: {0}")]
    System(#[from] io::Error),
}

impl Error {
    pub fn status(&self) -> u8 {
        match self {
            Self::Program { source, .. } if source.kind() == io::ErrorKind::NotFound => 127,
            Self::Program { .. } => 126,
            Self::SupervisorLost(exit) => exit.status(),
            _ => 1,
        }
    }
}

impl From<rustix::io::Errno> for Error {
    fn from(errno: rustix::io::Errno) -> Self {
        Self::System(errno.into())
    }
}
