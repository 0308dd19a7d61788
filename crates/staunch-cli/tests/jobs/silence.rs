//! Who is given up for being silent, and who never is.

use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use staunch::{Job, Level};

use crate::harness::{Program, checked, scaled, setting};
use crate::rank::{self, NEVER, assert_died, assert_works, compute_until, mark};

const KILLED: &str = "was killed: it was stopped or hung for STAUNCH_DEADLINE";

/// Longer on a machine so slow that tests are scaled down.
fn deadline() -> Duration {
    Duration::from_secs(if scaled(100) < 100 { 5 } else { 1 })
}

/// Time is what these tests are about.
fn let_three_deadlines_pass() {
    std::thread::sleep(3 * deadline());
}

fn with_deadline(program: Program) -> Program {
    program.with("STAUNCH_DEADLINE", format!("{:?}", deadline()))
}

fn signal(pid: i32, signal: Signal) {
    kill_process(Pid::from_raw(pid).unwrap(), signal).unwrap();
}

/// Every rank is marked, and waits for rank 0, which waits for the mark `go`.
fn stand_by(job: &Job) {
    let world = job.world();
    assert_works(&world);
    mark(&world.rank().to_string());
    if world.rank() == 0 {
        compute_until("go");
    }
    assert_works(&world);
    assert_eq!(world.failed(), [0_usize; 0]);
}

#[test]
fn a_rank_that_computes_for_three_deadlines_is_not_given_up() {
    let program = Program::new(|job| {
        let world = job.world();
        assert_works(&world);
        if world.rank() < 2 {
            let_three_deadlines_pass();
        }
        assert_works(&world);
        assert!(rank::counter(job, "engine.pings") > 0);
    });
    with_deadline(program).run(4).expect_survival(&[]);
}

#[test]
fn a_job_that_is_stopped_and_continued_loses_no_one() {
    let mut job = with_deadline(Program::new(stand_by)).start(4);
    let pids = ["0", "1", "2", "3"].map(|rank| job.marked(rank));
    pids.iter().for_each(|&pid| signal(pid, Signal::STOP));
    let_three_deadlines_pass();
    pids.iter().for_each(|&pid| signal(pid, Signal::CONT));
    job.mark("go");
    job.finish().expect_survival(&[]);
}

#[test]
fn a_rank_in_a_debugger_is_not_given_up() {
    let mut job = with_deadline(Program::new(stand_by)).start(3);
    let pid = job.marked("1");
    let name = |task: std::io::Result<std::fs::DirEntry>| task.unwrap().file_name();
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().map(name);
    let threads: Vec<i32> = threads.map(|id| id.to_str().unwrap().parse().unwrap()).collect();
    let trace = |request, thread: i32| {
        // SAFETY: none of these requests uses an address.
        let result = unsafe { libc::ptrace(request, thread, 0_usize, 0_usize) };
        assert_eq!(result, 0, "{}", std::io::Error::last_os_error());
    };
    for &thread in &threads {
        trace(libc::PTRACE_SEIZE, thread);
        trace(libc::PTRACE_INTERRUPT, thread);
        // SAFETY: the status may be null.
        assert_eq!(unsafe { libc::waitpid(thread, std::ptr::null_mut(), libc::__WALL) }, thread);
    }
    let_three_deadlines_pass();
    threads.iter().for_each(|&thread| trace(libc::PTRACE_DETACH, thread));
    job.mark("go");
    job.finish().expect_survival(&[]);
}

#[test]
fn ranks_that_stay_stopped_are_killed_even_if_they_are_the_majority() {
    let program = Program::new(|job| {
        let (world, stopped) = (job.world(), setting::<usize>("STOPPED").unwrap());
        assert_works(&world);
        // On a network, a rank's last frames may not have left when its call returns.
        rank::meet("working", 0..world.size());
        if world.rank() < stopped {
            signal(std::process::id() as i32, Signal::STOP);
        }
        (0..stopped).for_each(|rank| assert_died(world.receive::<u8>(&mut [], rank, NEVER), rank));
        let survivors = world.shrink().unwrap();
        assert_eq!(rank::members(&survivors), Vec::from_iter(stopped..world.size()));
        assert_works(&survivors);
    });
    for stopped in [1, 3] {
        let lines: Vec<_> = (0..stopped).map(|rank| format!("rank {rank} {KILLED}")).collect();
        let outcome = with_deadline(program.with("STOPPED", stopped)).run(4);
        outcome.expect(0, &lines).expect_passed(4 - stopped);
    }
}

#[test]
fn a_rank_that_stays_stopped_ends_a_job_at_fatal() {
    let program = Program::bare(|| {
        let job = checked(staunch::init_ft(Level::Fatal));
        if job.world().rank() == 1 {
            signal(std::process::id() as i32, Signal::STOP);
        }
        rank::compute_for_ever();
    });
    with_deadline(program).run(3).expect(137, &[format!("rank 1 {KILLED}")]);
}

#[test]
fn without_a_deadline_a_stopped_rank_is_waited_for() {
    let mut job = Program::new(stand_by).with("STAUNCH_DEADLINE", "Never").start(3);
    let pid = job.marked("1");
    signal(pid, Signal::STOP);
    let_three_deadlines_pass();
    signal(pid, Signal::CONT);
    job.mark("go");
    job.finish().expect_survival(&[]);
}
