//! Ending a communicator's members, or one process, on purpose.

use staunch::{Communicator, Error, ErrorClass, Job, Level};

use crate::harness::{Outcome, Program, scaled, setting};
use crate::rank::*;

/// On one host, and across hosts of two ranks and of one.
fn placements(program: &Program) -> [Program; 3] {
    [program.clone(), program.on_hosts_of(2), program.on_hosts_of(1)]
}

/// The part of the world that has the same answer, once all have made it.
fn part(job: &Job, is_inside: bool) -> Communicator {
    let comm = job.world().split(Some(is_inside.into()), 0).unwrap().unwrap();
    meet("split", 0..job.world().size());
    comm
}

#[track_caller]
fn await_abort(comm: &Communicator, victim: usize) -> i32 {
    let error = comm.receive::<u8>(&mut [], victim, NEVER).unwrap_err();
    assert!(matches!(error, Error::ProcAborted { rank, .. } if rank == victim), "{error}");
    assert!(error.is_fault() && error.class() == Some(ErrorClass::ProcAborted));
    comm.abort_code(victim).unwrap().unwrap()
}

fn line(victim: usize, code: i32, by: usize) -> String {
    format!("rank {victim} was aborted with code {code} by rank {by}")
}

/// Checks for one line about each of the lowest ranks, which blames a rank in `askers`. Each of
/// those gives its own number, plus 20, as the code.
#[track_caller]
fn expect_aborted_by_any(outcome: &Outcome, victims: usize, askers: &[usize]) {
    let said = outcome.said();
    let fits = |at: usize| askers.iter().any(|&by| said[at] == line(at, 20 + by as i32, by));
    let is_expected = said.len() == victims && (0..victims).all(fits);
    assert!(is_expected && outcome.status == Some(0), "{outcome}");
}

#[test]
fn an_abort_ends_just_the_members_whether_they_wait_compute_or_are_stopped() {
    const VICTIMS: [usize; 4] = [0, 2, 3, 5];
    let program = Program::new(|job| {
        let (world, copy) = (job.world(), job.world().duplicate().unwrap());
        let comm = part(job, VICTIMS.contains(&number()));
        match number() {
            0 => _ = world.receive::<u8>(&mut [], 1, NEVER),
            2 => {
                await_stop(5);
                comm.abort(42)
            }
            3 => loop {
                std::hint::spin_loop();
            },
            5 => stop(),
            _ => {
                for comm in [&world, &copy] {
                    VICTIMS.iter().for_each(|&victim| assert_eq!(await_abort(comm, victim), 42));
                }
                assert_eq!(world.abort_code(1), Ok(None));
                assert_works(&comm);
                assert_eq!(members(&world.shrink().unwrap()), [1, 4]);
            }
        }
    });
    for program in placements(&program) {
        program.run(6).expect(0, &VICTIMS.map(|victim| line(victim, 42, 2))).expect_passed(2);
    }
}

#[test]
fn two_ranks_can_abort_overlapping_communicators_at_once() {
    let program = Program::new(|job| {
        let world = job.world();
        let [low, high] = [0..3, 1..4].map(|ranks| world.group().include(ranks).unwrap());
        let [low, high] = [low, high].map(|group| world.create(&group).unwrap());
        meet("made", 0..5);
        match number() {
            0 => low.unwrap().abort(20),
            3 => high.unwrap().abort(23),
            4 => {
                let codes = [0, 1, 2, 3].map(|victim| await_abort(&world, victim));
                assert!(matches!(codes, [20, 20 | 23, 20 | 23, 23]), "{codes:?}");
            }
            _ => compute_for_ever(),
        }
    });
    for program in placements(&program) {
        expect_aborted_by_any(program.run(5).expect_passed(1), 4, &[0, 3]);
    }
}

#[test]
fn every_member_can_abort_at_once() {
    let program = Program::new(|job| {
        let comm = part(job, number() < 3);
        if number() < 3 {
            comm.abort(20 + number() as i32);
        }
        (0..3).for_each(|victim| assert!((20..23).contains(&await_abort(&job.world(), victim))));
        assert_works(&comm);
    });
    for program in placements(&program) {
        expect_aborted_by_any(program.run(5).expect_passed(2), 3, &[0, 1, 2]);
    }
}

#[test]
fn aborts_that_leave_no_one_give_the_job_one_of_their_codes() {
    let program = Program::new(|job| part(job, number() < 2).abort(30 + number() as i32 / 2));
    for program in placements(&program) {
        let outcome = program.run(4);
        assert!(matches!(outcome.expect_passed(0).status, Some(30 | 31)), "{outcome}");
    }
}

#[test]
fn an_abort_of_the_self_communicator_ends_only_the_caller() {
    let program = Program::new(|job| {
        if number() == 1 {
            print!("unfinished line");
            job.alone().abort(-3);
        }
        assert_eq!(await_abort(&job.world(), 1), -3);
        assert_works(&job.world().shrink().unwrap());
    });
    for program in placements(&program) {
        let outcome = program.run(3);
        outcome.expect(0, &[line(1, -3, 1)]).expect_passed(2);
        assert!(outcome.out.contains("unfinished line"), "{outcome}");
    }
}

#[test]
fn an_abort_of_everyone_ends_the_job_with_its_code() {
    let program = Program::new(|job| {
        let comms = [job.world(), job.world().duplicate().unwrap()];
        meet("made", 0..3);
        match number() {
            0 => stop(),
            1 => {
                await_stop(0);
                comms[setting::<usize>("COMM").unwrap()].abort(9)
            }
            _ => compute_for_ever(),
        }
    });
    for program in [program.with("COMM", 0), program.with("COMM", 1).on_hosts_of(1)] {
        program.run(3).expect(9, &["rank 1 aborted the job with code 9"]).expect_passed(0);
    }
}

#[test]
fn at_level_fatal_any_abort_or_kill_ends_the_job() {
    let program = Program::at(Level::Fatal, |job| {
        meet("started", 0..3);
        match number() {
            0 if setting("KILL").unwrap() => _ = job.world().kill(2),
            0 => job.alone().abort(9),
            _ => compute_for_ever(),
        }
    });
    for program in placements(&program) {
        let outcome = program.with("KILL", false).run(3);
        outcome.expect(9, &["rank 0 aborted the job with code 9"]).expect_passed(0);
        program.with("KILL", true).run(3).expect(137, &[line(2, 137, 0)]).expect_passed(0);
    }
}

#[test]
fn a_kill_ends_one_process_whatever_it_is_doing() {
    let program = Program::new(|job| {
        let world = job.world();
        let reversed = world.split(Some(0), -(number() as i64)).unwrap().unwrap();
        meet("made", 0..7);
        match number() {
            0 => {
                await_stop(3);
                await_death(&world, 6);
                assert!(matches!(world.kill(7), Err(Error::InvalidArgument(_))));
                for victim in [1, 2, 3, 1, 6] {
                    reversed.kill(6 - victim).unwrap();
                    assert!(world.failed().contains(&victim));
                }
            }
            1 => _ = world.receive::<u8>(&mut [], 0, NEVER),
            2 => compute_for_ever(),
            3 => stop(),
            4 => _ = world.kill(4),
            6 => die(),
            _ => {}
        }
        (1..5).for_each(|victim| assert_eq!(await_abort(&world, victim), 137));
        // A kill that came too late does not change the cause.
        assert_eq!(members(&world.shrink().unwrap()), [0, 5]);
        await_death(&world, 6);
        assert_eq!(world.abort_code(6), Ok(None));
    });
    let mut lines = [(1, 0), (2, 0), (3, 0), (4, 4)].map(|(it, by)| line(it, 137, by)).to_vec();
    lines.push("rank 6 was killed by SIGKILL".into());
    for program in placements(&program) {
        program.run(7).expect(0, &lines).expect_passed(2);
    }
}

#[test]
fn two_ranks_that_kill_each_other_leave_no_one_waiting() {
    let program = Program::new(|job| {
        let world = job.world();
        meet("started", 0..3);
        if number() < 2 {
            world.kill(1 - number()).unwrap();
        }
        // One that has heard of its own sentence may still get this far.
        wait_until(|| !world.failed().is_empty());
        assert!(members(&world.shrink().unwrap()).len() < 3);
    });
    for program in placements(&program).iter().cycle().take(scaled(6).max(3)) {
        let outcome = program.run(3);
        assert!(outcome.status == Some(0) && matches!(outcome.said().len(), 1 | 2), "{outcome}");
    }
}
