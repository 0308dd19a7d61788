//! `staunch status`: what the ranks on this host wait for.

use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::process::ExitCode;
use std::time::Duration;

use rustix::process::{Pid, getuid};
use staunch_runtime::status::Address;
use staunch_witness::Stat;

use crate::os::tree;

/// A keeper answers between two slices of work, unless its process gets no processor.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Arguments {
    /// Only this rank, or the ranks that this launcher has started [default: all of yours]
    #[arg(value_parser = clap::value_parser!(i32).range(1..))]
    pid: Option<i32>,
}

impl Arguments {
    pub fn run(self) -> ExitCode {
        self.report().unwrap_or_else(|error| {
            crate::say(error);
            ExitCode::FAILURE
        })
    }

    fn report(&self) -> io::Result<ExitCode> {
        let ranks: Vec<_> = Address::all()?.into_iter().filter(|it| self.wants(it.pid)).collect();
        if ranks.is_empty() {
            let under = self.pid.map(|pid| format!(" under process {pid}")).unwrap_or_default();
            return Err(io::Error::other(format!("no rank of yours runs on this host{under}")));
        }
        for (index, job) in ranks.chunk_by(|one, next| one.board == next.board).enumerate() {
            if index > 0 {
                writeln!(io::stdout())?;
            }
            for rank in job {
                let answer = answer(*rank).replace('\n', "\n    ");
                writeln!(io::stdout(), "rank {} (pid {}) {answer}", rank.rank, rank.pid)?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }

    fn wants(&self, pid: u32) -> bool {
        let owner = std::fs::metadata(format!("/proc/{pid}")).map(|process| process.uid());
        let is_ours = owner.is_ok_and(|uid| uid == getuid().as_raw() || getuid().is_root());
        let mut line = Pid::from_raw(pid as i32).into_iter().flat_map(tree::lineage);
        is_ours && self.pid.is_none_or(|top| line.any(|pid| pid.as_raw_pid() == top))
    }
}

fn answer(rank: Address) -> String {
    if Pid::from_raw(rank.pid as i32)
        .is_some_and(|pid| Stat::read(pid).is_ok_and(|it| it.is_stopped))
    {
        return "is stopped".into();
    }
    rank.ask(PATIENCE).unwrap_or_else(|error| match error.kind() {
        io::ErrorKind::WouldBlock => "does not answer".into(),
        _ => format!("cannot be asked: {error}"),
    })
}
