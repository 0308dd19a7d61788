//! The launcher's part in the timeline: it prepares the files, and writes what no rank can.

use std::collections::BTreeSet;
use std::io;

use rustix::process::Pid;
use staunch_runtime::timeline::{Line, Pattern, TimelineFile, What, Writer};

use super::{Error, Job};
use crate::death::Death;
use crate::os::process::Exit;

/// Checks that each rank's file can be opened, and gives their absolute name. The flag starts them
/// afresh, and the variable adds to them, as it does under any launcher.
pub fn prepare(job: &Job) -> Result<Option<Pattern>, Error> {
    let Some(given) = job.timeline.clone().map(Pattern).or_else(Pattern::from_env) else {
        return Ok(None);
    };
    let paths: BTreeSet<_> = (0..job.size() as u32).map(|rank| given.path(rank)).collect();
    for path in paths {
        TimelineFile::open(path, job.timeline.is_some())?;
    }
    Ok(Some(given.absolute()?))
}

/// Starts a new process's file afresh, if it has one of its own and the flag named it.
pub fn prepare_newcomer(job: &Job, rank: u32) -> Result<(), Error> {
    let pattern = job.timeline.clone().map(Pattern);
    if let Some(pattern) = pattern.filter(|pattern| pattern.path(rank) != pattern.path(0)) {
        TimelineFile::open(pattern.path(rank), true)?;
    }
    Ok(())
}

pub struct Journal(Writer);

impl Journal {
    /// A line goes to the file of the rank that it is about, or else to rank 0's.
    pub fn start(pattern: Pattern) -> io::Result<Self> {
        let append = move |line: &Line| {
            TimelineFile::open(pattern.path(line.rank.unwrap_or(0)), false)?.append(line)
        };
        Writer::spawn(append).map(Self)
    }

    pub fn record_death(&self, death: &Death) {
        let (status, signal) = match death.exit {
            Exit::Code(code) => (Some(code), None),
            Exit::Signal(number) => (None, Some(number)),
            Exit::Unknown => (None, None),
        };
        let (pid, message) = (death.pid.as_raw_pid() as u32, death.to_string());
        self.0.push(Line::now(None, Some(death.rank), What::Exit { pid, status, signal, message }));
    }

    /// Rank 0's process tells a reader which job it is, since a launcher does not know the id.
    pub fn end(&self, status: u8, first_rank: Option<Pid>) {
        let pid = first_rank.map(|pid| pid.as_raw_pid() as u32);
        self.0.push(Line::now(None, None, What::End { status, pid }));
        self.0.flush();
    }
}
