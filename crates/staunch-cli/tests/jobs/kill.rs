//! Half of a job is killed from outside at random moments, while it works and while it recovers.

use std::collections::BTreeSet;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;

use fastrand::Rng;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use staunch::{ANY_SOURCE, Communicator, Error, Job, Op, Result, scope};

use crate::harness::{Program, scaled, setting};
use crate::rank::*;

const RANKS: usize = 8;
const VICTIMS: usize = 4;
const SEED: &str = "STAUNCH_TEST_SEED";
/// Ranks add a byte to this file before each step. It times the kills, however slow the machine.
const STEPS: &str = "steps";

fn victims(seed: u64) -> Vec<usize> {
    let mut ranks: Vec<_> = (0..RANKS).collect();
    Rng::with_seed(seed).shuffle(&mut ranks);
    ranks[..VICTIMS].into()
}

/// One checked exchange, which `step` chooses alike on every rank.
fn exchange(comm: &Communicator, step: usize) -> Result<()> {
    let mut random = Rng::with_seed(step as u64);
    let (me, size, tag) = (comm.rank(), comm.size(), step as u32 % NEVER);
    let (len, root) = ([8, 8, 3 * KIB, LONG][random.usize(..4)], random.usize(..size));
    let seed_of = |rank| step + members(comm)[rank];
    let own = pattern(seed_of(me), len);
    match random.u8(..6) {
        0 | 1 => {
            let shift = random.usize(1..size);
            let (to, from) = ((me + shift) % size, (me + size - shift) % size);
            let mut buffer = vec![0; len];
            let status = scope(|scope| {
                let source = if random.bool() { ANY_SOURCE } else { Some(from) };
                comm.start_send(scope, &own, to, tag)?;
                comm.start_receive(scope, &mut buffer, source, tag)?.wait()
            })?;
            assert_eq!((status.source, status.bytes), (from, len));
            assert_pattern(&buffer, seed_of(from));
        }
        2 => {
            let mut sums = vec![seed_of(me); len.div_ceil(32)];
            comm.allreduce_in_place(&mut sums, Op::sum())?;
            assert!(sums == vec![(0..size).map(seed_of).sum::<usize>(); sums.len()]);
        }
        3 => {
            let mut data = own;
            comm.broadcast(&mut data, root)?;
            assert_pattern(&data, seed_of(root));
        }
        4 => {
            let block = len.div_ceil(8);
            let mut all = vec![0; block * size];
            comm.alltoall(&own[..block].repeat(size), &mut all)?;
            all.chunks(block).zip(0..).for_each(|(got, from)| assert_pattern(got, seed_of(from)));
        }
        _ => comm.barrier()?,
    }
    Ok(())
}

/// Works and recovers until a round succeeds among the survivors alone.
fn survive(job: &Job, seed: u64) {
    const SUCCEEDED: u32 = 1 << RANKS;
    let (mut comm, mut history) = (job.world(), DefaultHasher::new());
    let (mut rounds, mut recoveries) = (0, 0);
    let steps = File::options().create(true).append(true).open(STEPS).unwrap();
    let count_step = || (&steps).write_all(&[0]).unwrap();
    mark(&format!("ready {}", number()));
    loop {
        let first = seed as u32 as usize + 4 * (rounds + recoveries);
        let work =
            (first..first + 4).inspect(|_| count_step()).try_for_each(|step| exchange(&comm, step));
        let duplicate = work.and_then(|()| comm.duplicate());
        match duplicate {
            Ok(_) | Err(Error::Revoked) => {}
            Err(Error::ProcFailed { job_rank, .. } | Error::ProcFailedPending { job_rank, .. }) => {
                assert!(victims(seed).contains(&job_rank), "rank {job_rank} was no victim");
                comm.revoke();
            }
            Err(error) => panic!("{error}"),
        }
        // Each rank clears a bit of its own, which shows whose flags were counted.
        let flag = !(1 << number()) & if duplicate.is_ok() { !0 } else { !SUCCEEDED };
        count_step();
        let agreement = comm.agree(flag).unwrap();
        let is_counted = |rank: &usize| agreement.flag >> rank & 1 == 0;
        let may_be_missing = |rank| agreement.fault.is_some() && victims(seed).contains(rank);
        assert!(members(&comm).iter().all(|rank| is_counted(rank) || may_be_missing(rank)));
        (agreement.flag, agreement.fault.as_ref().map(Error::rank)).hash(&mut history);

        if agreement.into_result().is_ok_and(|flag| flag & SUCCEEDED != 0) {
            (comm, rounds) = (duplicate.unwrap(), rounds + 1);
            if comm.size() == RANKS - VICTIMS {
                break;
            }
        } else {
            count_step();
            (comm, recoveries) = (comm.shrink().unwrap(), recoveries + 1);
        }
        members(&comm).hash(&mut history);
    }
    assert_eq!(counter(job, "engine.requests_held"), 0);
    assert_eq!(counter(job, "engine.malformed_frames"), 0);
    let (survivors, history) = (members(&comm), history.finish());
    println!(
        "result: {survivors:?}, {rounds} rounds, {recoveries} recoveries, history {history:x}"
    );
}

fn run_once(program: &Program, seed: u64) {
    let mut running = program.with(SEED, seed).start(RANKS);
    let open = |rank| {
        let pid = Pid::from_raw(running.marked(&format!("ready {rank}"))).unwrap();
        pidfd_open(pid, PidfdFlags::empty()).unwrap()
    };
    let ranks: Vec<_> = (0..RANKS).map(open).collect();
    let mut random = Rng::with_seed(!seed);
    for victim in victims(seed) {
        // The short gaps put a death inside the recovery from the one before.
        let longest = [8, 24, 100, 100 + scaled(400) as u64][random.usize(..4)];
        running.await_growth(STEPS, random.u64(..longest));
        // If the rank has gone already, the outcome says why.
        _ = pidfd_send_signal(&ranks[victim], Signal::KILL);
    }
    let outcome = running.finish();
    outcome.expect_survival(&victims(seed));
    let results = outcome.out.lines().filter_map(|line| line.strip_prefix("result: "));
    let results = Vec::from_iter(results.collect::<BTreeSet<_>>());
    let survivors: Vec<_> = (0..RANKS).filter(|rank| !victims(seed).contains(rank)).collect();
    assert!(results.len() == 1 && results[0].starts_with(&format!("{survivors:?}")), "{outcome}");
    println!("{SEED}={seed}: {}", results[0]);
}

#[test]
fn survivors_finish_with_right_values_and_one_history() {
    let program = Program::new(|job| survive(job, setting(SEED).unwrap()));
    let first: u64 = setting(SEED).unwrap_or(fastrand::u32(..).into());
    for run in 0..setting("STAUNCH_TEST_KILL_RUNS").unwrap_or(scaled(10).max(2)) {
        run_once(&program, first.wrapping_add(run as u64));
    }
}
