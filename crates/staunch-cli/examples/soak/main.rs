//! Works in rounds, checks every value, and repairs its communicator after each loss.
//!
//! `cluster-tests/soak` runs it, makes the faults, and compares the lines that the ranks print.

mod exchange;
mod window;

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use staunch::{Communicator, Error, Job, Level, MessageMode, Op, Result};

use crate::exchange::Step;

const STEPS_IN_A_ROUND: u64 = 4;
/// Bits of an agreement. The lower ones are the members' own.
const SUCCEEDED: u32 = 1 << 31;
const GOES_ON: u32 = 1 << 30;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Repair {
    Shrink,
    Recover,
    /// It shrinks once the spares have run out.
    Rebuild,
}

#[derive(Parser)]
struct Options {
    /// While this folder has a file called `hurry` no rank pauses. One called `finish` ends the job.
    orders: PathBuf,
    #[arg(long)]
    seed: u32,
    #[arg(long)]
    repair: Repair,
    #[arg(long)]
    fail_atomic: bool,
    #[arg(long)]
    longest_bytes: usize,
    /// The longest pause in a step.
    #[arg(long, value_parser = humantime::parse_duration)]
    pause: Duration,
}

impl Options {
    fn is_ordered(&self, order: &str) -> bool {
        self.orders.join(order).exists()
    }
}

fn main() -> Result<()> {
    let options = Options::parse();
    let level = if options.fail_atomic { Level::FailAtomic } else { Level::Return };
    let job = staunch::init_ft(level)?;
    let me = job.alone().group().job_rank(0).expect("it has one member");
    println!("ready {me} pid {}", std::process::id());
    let worked = work(&job, me, &options);
    assert_eq!(job.counters()["engine.malformed_frames"], 0);
    match worked.and_then(|()| job.finalize()) {
        Ok(()) => println!("finished {me}"),
        Err(Error::Excluded) => println!("excluded {me}"),
        Err(error) => return Err(error),
    }
    Ok(())
}

fn work(job: &Job, me: usize, options: &Options) -> Result<()> {
    // A replacement has to ask which round it is.
    let (mut comm, mut round) = (job.world(), job.replaces().is_none().then_some(1));
    if options.repair == Repair::Recover {
        comm.set_policy(comm.policy().with_mode(MessageMode::Reset))?;
    }
    loop {
        let worked =
            align(&comm, round).and_then(|it| run_round(&comm, *round.insert(it), options));
        match &worked {
            Ok(()) => {}
            Err(error) if !error.is_fault() => return worked,
            Err(_) if options.repair == Repair::Recover => {}
            Err(_) => comm.revoke(),
        }
        let mut flag = !(1 << comm.rank());
        flag &= if worked.is_ok() { !0 } else { !SUCCEEDED };
        flag &= if options.is_ordered("finish") { !GOES_ON } else { !0 };
        let agreement = comm.agree(flag)?;
        assert_eq!(agreement.flag & !flag, 0, "wrong value: an agreement left this rank out");
        let before = processes(&comm);
        if agreement.fault.is_none() && agreement.flag & SUCCEEDED != 0 {
            let counted = (agreement.flag | SUCCEEDED | GOES_ON).count_zeros() as usize;
            assert_eq!(counted, before.len(), "wrong value: an agreement left a rank out");
            let round = round.expect("it has succeeded");
            println!("round {round} of {me} among {before:?}");
            if agreement.flag & GOES_ON == 0 {
                return Ok(());
            }
        } else {
            println!("repair {round:?} of {me} after {worked:?} and {:?}", agreement.fault);
            match options.repair {
                Repair::Shrink => comm = comm.shrink()?,
                Repair::Recover => comm.recover()?,
                Repair::Rebuild => match comm.rebuild() {
                    Err(Error::OutOfSpares) => comm = comm.shrink()?,
                    rebuilt => comm = rebuilt?,
                },
            }
            assert_ne!(processes(&comm), before, "a round failed, and no one had");
        }
        round = round.map(|it| it + 1);
    }
}

/// Gives the round, on which all who know it must agree.
fn align(comm: &Communicator, round: Option<u64>) -> Result<u64> {
    let mut bounds = round.map_or([0; 2], |it| [it, !it]);
    comm.allreduce_in_place(&mut bounds, Op::max())?;
    if bounds == [0; 2] {
        // Only replacements are left. They go on from a round that no one has reached.
        return Ok(comm.group().job_ranks().sum::<usize>() as u64 * 1_000_000);
    }
    assert_eq!(bounds[0], !bounds[1], "wrong value: the ranks are in different rounds");
    Ok(bounds[0])
}

fn run_round(comm: &Communicator, round: u64, options: &Options) -> Result<()> {
    let first = u64::from(options.seed) + round * STEPS_IN_A_ROUND;
    for number in first..first + STEPS_IN_A_ROUND {
        let mut step = Step::new(comm, number, options.longest_bytes);
        // The others meanwhile wait inside their calls, which is where a fault should find them.
        let is_late = step.living[step.dice.usize(..step.living.len())] == comm.rank();
        let delay = options.pause.mul_f64(step.dice.f64());
        let pause = || {
            if is_late && !options.is_ordered("hurry") {
                std::thread::sleep(delay);
            }
        };
        pause();
        if step.dice.u8(..8) == 0 { window::visit(step, pause)? } else { step.exchange()? }
    }
    Ok(())
}

/// The job's ranks of the members that are not blanks.
fn processes(comm: &Communicator) -> Vec<usize> {
    let members = comm.group().exclude(comm.blanks()).expect("blanks are members");
    members.job_ranks().collect()
}
