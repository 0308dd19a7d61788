//! Kills ranks on request, and times the recovery. The solver would work without it.
//!
//! Times are nanoseconds on the monotonic clock, which the ranks of one machine share.

use std::collections::BTreeSet;
use std::time::Duration;

use rustix::process::{Signal, getpid, kill_process};
use rustix::time::{ClockId, clock_gettime};
use staunch::{Communicator, Job, Result};

use crate::options::Options;

/// A victim announces the time of its death this long before, so that the announcement arrives on
/// any rail and its cost is not counted. Only the report reads it: it helps no one detect the death.
const NOTICE: Duration = Duration::from_millis(100);
const NOTICE_TAG: u32 = 0;
/// A sleep may overrun, so the victim spins for the end of its notice.
const SPIN: Duration = Duration::from_millis(2);

fn now() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub struct Drill {
    /// This process's, in its world.
    rank: usize,
    /// Carries the announcements, and is never revoked. Replacements could not use it.
    everyone: Option<Communicator>,
    fatal_steps: Vec<u64>,
    /// It is a replacement, and has yet to take a step.
    is_new: bool,
    pause_step: Option<u64>,
    /// The processes that have been lost since the last report.
    lost: BTreeSet<usize>,
    /// When this rank first saw a fault, since the last report.
    detected: Option<u64>,
    /// When it last had a new checkpoint that all had agreed on.
    saved: u64,
}

impl Drill {
    pub fn new(job: &Job, options: &Options) -> Self {
        let (rank, is_new) = (job.world().rank(), job.replaces().is_some());
        let own_kills = options.kill.iter().filter(|kill| kill.rank == rank);
        Self {
            rank,
            everyone: (!options.rebuild).then(|| job.world()),
            fatal_steps: own_kills.map(|kill| kill.step).collect(),
            is_new,
            pause_step: options.pause.filter(|_| rank == 0 && !is_new),
            lost: BTreeSet::new(),
            detected: is_new.then(now),
            saved: 0,
        }
    }

    /// A stage is about to take steps until `end`. A replacement's first repeats the stage in which
    /// its predecessor died, and must not die of the same kill.
    pub fn begin_steps(&mut self, end: u64, options: &Options) {
        if std::mem::take(&mut self.is_new) {
            self.fatal_steps.retain(|&step| step >= end && end < options.steps);
        }
    }

    pub fn pause_if_due(&mut self, step: u64) {
        if self.pause_step.take_if(|due| *due == step).is_some() {
            println!("heat: paused at step {step}; press Enter to go on");
            _ = std::io::stdin().read_line(&mut String::new());
        }
    }

    /// Does not return if this rank is to die after `step` steps.
    pub fn die_if_due(&self, step: u64) {
        if !self.fatal_steps.contains(&step) {
            return;
        }
        println!("heat: rank {} sends itself SIGKILL at step {step}", self.rank);
        let time = now() + NOTICE.as_nanos() as u64;
        if let Some(everyone) = &self.everyone {
            for rank in 0..everyone.size() {
                _ = everyone.send(&[time], rank, NOTICE_TAG); // It may have died too.
            }
        }
        std::thread::sleep(Duration::from_nanos(time.saturating_sub(now())).saturating_sub(SPIN));
        while now() < time {}
        kill_process(getpid(), Signal::KILL).expect("a process may signal itself");
    }

    pub fn note_fault(&mut self) {
        self.detected.get_or_insert_with(now);
    }

    pub fn note_loss(&mut self, job_ranks: Vec<usize>) {
        self.lost.extend(job_ranks);
    }

    pub fn note_checkpoint(&mut self) {
        self.saved = now();
    }

    /// If the last stage was a recovery, has rank 0 say how long it took. It is a collective.
    pub fn report_recovery(&mut self, world: &Communicator, step: u64) -> Result<()> {
        let Some(detected) = self.detected.take() else { return Ok(()) };
        let dead = Vec::from_iter(std::mem::take(&mut self.lost));

        let (mut first, mut last) = ([0], [0; 2]);
        world.reduce(&[detected], &mut first, staunch::Op::min(), 0)?;
        world.reduce(&[detected, self.saved], &mut last, staunch::Op::max(), 0)?;
        if world.rank() != 0 {
            return Ok(());
        }
        let ([first_detected], [all_detected, all_saved]) = (first, last);
        let killed = self.time_of_first_kill(&dead);
        let origin = killed.unwrap_or(first_detected);
        let line = |what, time: u64| {
            println!("heat:   {what:<26} {:8.3} ms", time.saturating_sub(origin) as f64 / 1e6);
        };
        let since = if killed.is_some() { "the kill" } else { "the first detection" };
        println!(
            "heat: lost {dead:?}; {} ranks resume at step {step}. Since {since}:",
            world.size()
        );
        line("detected by one survivor", first_detected);
        line(
            if self.everyone.is_some() { "detected by all" } else { "known to all, old and new" },
            all_detected,
        );
        line("recovered and saved again", all_saved);
        Ok(())
    }

    /// It is unknown if any of `dead` was killed from outside.
    fn time_of_first_kill(&self, dead: &[usize]) -> Option<u64> {
        let announced = |&rank: &usize| {
            let mut time = [0];
            self.everyone.as_ref()?.receive(&mut time, rank, NOTICE_TAG).ok().map(|_| time[0])
        };
        dead.iter().map(announced).collect::<Option<Vec<_>>>()?.into_iter().min()
    }
}
