//! The command line of `staunch run`.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::job::{Binding, Job, Program};

#[derive(clap::Args)]
pub struct Arguments {
    /// How many ranks to start
    #[arg(short = 'n', value_name = "N", value_parser = rank_count)]
    ranks: u32,

    /// How many more processes to start, which wait to replace ranks that die
    #[arg(long, value_name = "N")]
    spares: Option<u32>,

    /// Which CPUs each rank may use
    #[arg(long, value_enum, ignore_case = true, value_name = "WHAT", default_value_t)]
    bind_to: Binding,

    /// Record faults, failovers and recoveries in FILE, in which %r stands for the rank
    #[arg(long, value_name = "FILE")]
    timeline: Option<PathBuf>,

    /// The program that each rank runs, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_names = ["PROGRAM", "ARGS"], num_args = 1..)]
    command: Vec<OsString>,
}

fn rank_count(text: &str) -> Result<u32, &'static str> {
    match text.trim().parse() {
        Ok(count @ 1..) => Ok(count),
        _ if text == "p" => Err("-np is mpiexec's flag; did you mean `-n`?"),
        _ => Err("it must be a number from 1 up"),
    }
}

impl Arguments {
    pub fn into_job(mut self) -> Job {
        let path = self.command.remove(0);
        let program =
            Program { ranks: self.ranks, path, arguments: self.command, ..Program::default() };
        let mut job =
            Job { programs: vec![program], binding: self.bind_to, timeline: self.timeline };
        self.spares.into_iter().for_each(|count| job.add_spares(count));
        job
    }
}
