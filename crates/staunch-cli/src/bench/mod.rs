//! `staunch bench`: the speed of the rail between two ranks.

mod patterns;
mod report;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use staunch::{Level, Op};
use staunch_runtime::settings::HOST;

use self::patterns::{BUFFER_BYTES, LARGEST, Pair};
use self::report::{End, Report};
use crate::job::{Binding, Job, Program};

/// Below this size a stream is a matter of messages, and above it of bytes.
const SMALL: usize = 1 << 10;
const HOST_NAME_BYTES: usize = 256;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(clap::Args)]
pub struct Arguments {
    /// Print the figures as JSON at the end. The tables then go to stderr, to show progress
    #[arg(long)]
    json: bool,

    /// About how long to spend on each figure
    #[arg(long, default_value = "100ms", value_parser = humantime::parse_duration)]
    time: Duration,
}

impl Arguments {
    pub fn run(&self) -> ExitCode {
        let is_rank = std::env::var_os("PMI_FD").is_some();
        let outcome = if is_rank { self.take_part().map(|()| ExitCode::SUCCESS) } else { launch() };
        outcome.unwrap_or_else(|error| {
            crate::say(format_args!("bench: {error}"));
            ExitCode::FAILURE
        })
    }

    fn take_part(&self) -> Result<()> {
        let job = staunch::init_ft(Level::Fatal)?;
        let world = job.world();
        if world.size() < 2 {
            return Err("it takes two ranks, and this job has one".into());
        }
        let mut others = (1..world.size()).map(|rank| (rank, job.host_of(rank)));
        let home = job.host_of(0);
        let partner = others.find(|(_, host)| *host != home).map_or(1, |(rank, _)| rank);
        let colour = [0, partner].contains(&world.rank()).then_some(0);
        if let Some(pair) = world.split(colour, world.rank() as i64)?
            && let Err(error) = self.measure(&job, &Pair::new(pair, self.time), partner)
        {
            // To finalize would wait for a partner that is waiting for this rank.
            std::mem::forget(job);
            return Err(error);
        }
        Ok(job.finalize()?)
    }

    fn measure(&self, job: &staunch::Job, pair: &Pair, partner: usize) -> Result<()> {
        let tables: Box<dyn Write> = match (pair.leads(), self.json) {
            (false, _) => Box::new(io::sink()),
            (true, false) => Box::new(io::stdout()),
            (true, true) => Box::new(io::stderr()),
        };
        let [here, there] = host_names(pair)?;
        let ends = [End { rank: 0, host: here }, End { rank: partner, host: there }];
        let mut report = Report::start(tables, job.rail_to(partner)?, ends)?;

        let mut ordinary = vec![1; BUFFER_BYTES];
        let mut allocated = job.allocate::<u8>(BUFFER_BYTES).ok();
        let mut both_have_it = [0];
        pair.communicator.allreduce(
            &[u8::from(allocated.is_some())],
            &mut both_have_it,
            Op::min(),
        )?;
        allocated.take_if(|_| both_have_it == [0]);

        let sizes = || (0..=LARGEST.ilog2()).map(|power| 1 << power);
        for bytes in std::iter::once(0).chain(sizes()) {
            report.latency(bytes, pair.ping_pong(&mut ordinary, bytes)?)?;
        }
        for bytes in sizes().filter(|&bytes| bytes >= SMALL) {
            let usual = pair.stream(&mut ordinary, bytes)?;
            let special = allocated.as_mut().map(|buffer| pair.stream(buffer, bytes));
            report.bandwidth(bytes, usual, special.transpose()?)?;
        }
        for bytes in sizes().filter(|&bytes| bytes <= SMALL) {
            report.message_rate(bytes, pair.stream(&mut ordinary, bytes)?)?;
        }
        if self.json && pair.leads() {
            writeln!(io::stdout(), "{}", report.into_json())?;
        }
        Ok(())
    }
}

/// Runs this same command as two ranks.
fn launch() -> Result<ExitCode> {
    // Under a launcher that does not speak PMI-1, each process would time a pair of its own.
    staunch_pmi::Client::from_env()?;
    let program = Program {
        ranks: 2,
        path: std::env::current_exe()?.into(),
        arguments: std::env::args_os().skip(1).collect(),
        ..Program::default()
    };
    Ok(Job { programs: vec![program], binding: Binding::default(), timeline: None }.run())
}

fn host_names(pair: &Pair) -> Result<[String; 2]> {
    let system = || rustix::system::uname().nodename().to_string_lossy().into_owned();
    let mut own = HOST.given().unwrap_or_else(system).into_bytes();
    own.resize(HOST_NAME_BYTES, 0);
    let mut names = [[0; HOST_NAME_BYTES]; 2];
    pair.communicator.allgather(&own, names.as_flattened_mut())?;
    Ok(names.map(|name| String::from_utf8_lossy(&name).trim_end_matches('\0').into()))
}
