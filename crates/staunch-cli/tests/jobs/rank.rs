//! What a rank's program needs besides the library: data to check, and other ways to meet.

use std::fmt::Debug;
use std::sync::LazyLock;
use std::time::Duration;

use rustix::process::{Signal, getpid, kill_process};
use staunch::{Communicator, Error, Job, Policy, Result};

use crate::harness::{marker, scaled, setting};

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;
/// On every rail, a message of this length waits for its receive, and is read where that can be.
pub const LONG: usize = 300 * KIB;
/// No one sends with this tag.
pub const NEVER: u32 = 999_999;

/// This process's rank in the job, even before init.
pub fn number() -> usize {
    setting("PMI_RANK").unwrap()
}

/// A length that takes many turns of the engine.
pub fn huge() -> usize {
    scaled(16 * MIB).max(MIB) + 3
}

/// Random bytes. Their number is prime, so a misplaced chunk never lines up.
static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut noise = vec![0; 65_521];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    noise
});

fn pieces(seed: usize) -> impl Iterator<Item = &'static [u8]> {
    let first = &NOISE[seed % NOISE.len() * 7919 % NOISE.len()..];
    std::iter::once(first).chain(std::iter::repeat(&NOISE[..]))
}

pub fn pattern(seed: usize, len: usize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(len);
    for piece in pieces(seed) {
        if bytes.len() == len {
            break;
        }
        bytes.extend_from_slice(&piece[..piece.len().min(len - bytes.len())]);
    }
    bytes
}

#[track_caller]
pub fn assert_pattern(bytes: &[u8], seed: usize) {
    let (mut rest, mut pieces) = (bytes, pieces(seed));
    while !rest.is_empty() {
        let (piece, at) = (pieces.next().unwrap(), bytes.len() - rest.len());
        let len = piece.len().min(rest.len());
        assert!(rest[..len] == piece[..len], "{} bytes are wrong after {at}", bytes.len());
        rest = &rest[len..];
    }
}

/// Whether every byte is `value`. It is quick even without optimisation.
pub fn is_all(bytes: &[u8], value: u8) -> bool {
    bytes.is_empty() || (bytes[0] == value && bytes[1..] == bytes[..bytes.len() - 1])
}

/// Makes a mark that other ranks and the test can wait for without calling the library.
pub fn mark(name: &str) {
    std::os::unix::fs::symlink(std::process::id().to_string(), name).unwrap();
}

pub fn is_marked(name: &str) -> bool {
    marker(name.as_ref()).is_some()
}

/// Stays out of the library, as a rank that computes does, until the mark is made.
pub fn compute_until(name: &str) {
    wait_until(|| is_marked(name));
}

/// The job's time limit ends a wait that is in vain.
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    while !condition() {
        std::thread::sleep(Duration::from_millis(1));
    }
}

pub fn compute_for_ever() -> ! {
    loop {
        std::thread::park();
    }
}

pub fn die() -> ! {
    kill_process(getpid(), Signal::KILL).unwrap();
    compute_for_ever()
}

/// Stops all of this process's threads, having made a mark for [`await_stop`].
pub fn stop() -> ! {
    mark(&format!("stopping {}", number()));
    kill_process(getpid(), Signal::STOP).unwrap();
    compute_for_ever()
}

pub fn await_stop(job_rank: usize) {
    let name = format!("stopping {job_rank}");
    compute_until(&name);
    let status = format!("/proc/{}/status", marker(name.as_ref()).unwrap());
    wait_until(|| std::fs::read_to_string(&status).unwrap().contains("(stopped)"));
}

/// Meets the others without the library, so that all have finished their earlier calls, whatever
/// the deaths and revokes that follow.
pub fn meet(name: &str, job_ranks: impl IntoIterator<Item = usize>) {
    mark(&format!("{name} {}", number()));
    job_ranks.into_iter().for_each(|rank| compute_until(&format!("{name} {rank}")));
}

/// Meets the others, and then dies if it is `victim`. On a network, a barrier would not do:
/// the victim's last frames may be lost.
pub fn meet_and_kill(comm: &Communicator, victim: usize) {
    const TAG: u32 = NEVER - 1;
    if comm.rank() == victim {
        for _ in 1..comm.size() {
            comm.receive::<u8>(&mut [], None, TAG).unwrap();
        }
        die();
    }
    comm.send::<u8>(&[], victim, TAG).unwrap();
}

/// Waits for a death, which is thereby reported on `comm`.
#[track_caller]
pub fn await_death(comm: &Communicator, victim: usize) {
    assert_died(comm.receive::<u8>(&mut [], victim, NEVER), victim);
}

#[track_caller]
pub fn assert_died<T: Debug>(result: Result<T>, victim: usize) {
    assert!(matches!(result, Err(Error::ProcFailed { rank, .. }) if rank == victim), "{result:?}");
}

/// A duplicate with its own policy.
pub fn copy_with(comm: &Communicator, policy: Policy) -> Communicator {
    let copy = comm.duplicate().unwrap();
    copy.set_policy(policy).unwrap();
    copy
}

/// Has `victim` die once every member has come this far, and waits until that is known here.
pub fn lose(comm: &Communicator, victim: usize) {
    let living = members(comm).into_iter().filter(|&rank| !is_marked(&format!("lost {rank}")));
    let job_rank = members(comm)[victim];
    let living: Vec<_> = living.collect();
    meet(&format!("losing {job_rank}"), living);
    if comm.rank() == victim {
        mark(&format!("lost {job_rank}"));
        die();
    }
    await_death(comm, victim);
}

pub fn counter(job: &Job, name: &str) -> u64 {
    job.counters()[name]
}

/// The ranks after and before this one, in a ring.
pub fn neighbours(comm: &Communicator) -> (usize, usize) {
    ((comm.rank() + 1) % comm.size(), (comm.rank() + comm.size() - 1) % comm.size())
}

pub fn members(comm: &Communicator) -> Vec<usize> {
    comm.group().job_ranks().collect()
}

/// Checks that a communicator carries messages and collectives among the members that it claims.
#[track_caller]
pub fn assert_works(comm: &Communicator) {
    let (expected, (next, previous)) = (members(comm), neighbours(comm));
    let (mut all, mut one) = (vec![0; comm.size()], [0]);
    comm.allgather(&[number()], &mut all).unwrap();
    comm.send_receive(&[number()], next, &mut one, previous, 0).unwrap();
    assert_eq!((one[0], all), (expected[previous], expected));
}
