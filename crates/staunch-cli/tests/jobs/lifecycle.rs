//! The start of a job, its levels, its idle time and its end.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::process::exit;
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use rustix::time::{ClockId, clock_gettime};
use staunch::{ANY_SOURCE, CompletionQueue, Error, Level};

use crate::harness::{Program, checked, rail, run, setting};
use crate::rank::*;

#[test]
fn at_level_fatal_a_death_ends_the_job_while_the_others_compute() {
    let program = Program::bare(|| {
        let job = checked(staunch::init_ft(Level::Fatal));
        assert_eq!(job.level(), Level::Fatal);
        assert_works(&job.world().shrink().unwrap());
        mark(&format!("ready {}", number()));
        match setting::<String>("ENDING").unwrap().as_str() {
            "finalize" => job.finalize().unwrap(),
            "exit" if number() == 2 => {
                (0..4).for_each(|rank| compute_until(&format!("ready {rank}")));
                exit(3)
            }
            _ => compute_for_ever(),
        }
    });
    program.with("ENDING", "finalize").run(4).expect_survival(&[]);
    let line = "rank 2 exited with status 3 without finalizing";
    program.with("ENDING", "exit").run(4).expect(3, &[line]);

    let mut running = program.with("ENDING", "kill").start(4);
    let pids = [0, 1, 2, 3].map(|rank| running.marked(&format!("ready {rank}")));
    kill_process(Pid::from_raw(pids[1]).unwrap(), Signal::KILL).unwrap();
    running.finish().expect(137, &["rank 1 was killed by SIGKILL"]);
}

#[test]
fn at_level_fatal_no_call_returns_a_death() {
    let program = Program::bare(|| {
        let job = checked(staunch::init_ft(Level::Fatal));
        meet_and_kill(&job.world(), 1);
        _ = job.world().barrier();
    });
    let outcome = program.run(3);
    outcome.expect(137, &["rank 1 was killed by SIGKILL"]).expect_passed(0);
}

/// Joins as `level`, or says why not and fails.
fn join_or_exit(level: Level) {
    if let Err(error) = staunch::init_ft(level) {
        eprintln!("{error}");
        exit(5);
    }
}

#[test]
fn ranks_that_ask_for_different_levels_cannot_start() {
    let program = Program::bare(|| join_or_exit([Level::Return, Level::Fatal][number() / 2]));
    let outcome = program.run(3);
    assert!(outcome.err.contains("rank 0 has `Return` and rank 2 has `Fatal`"), "{outcome}");
    assert_eq!(outcome.expect_passed(0).status, Some(5), "{outcome}");
}

#[test]
fn a_rail_or_device_that_is_absent_is_named() {
    let program = Program::bare(|| join_or_exit(Level::Return));
    let outcome = program.with("STAUNCH_RAILS", "pigeon").run(2);
    assert!(
        outcome.err.contains("pigeon") && outcome.err.contains("shm, fabric, verbs"),
        "{outcome}"
    );
    assert_eq!(outcome.expect_passed(0).status, Some(5), "{outcome}");

    let outcome = program.with("STAUNCH_RAILS", "verbs").with("STAUNCH_DEVICE", "absent0").run(2);
    // What is missing first depends on the machine.
    let is_named = outcome.err.contains("asks for device absent0")
        || (rail() != "verbs" && outcome.err.contains("libibverbs"));
    assert!(is_named, "{outcome}");
    assert_eq!(outcome.expect_passed(0).status, Some(5), "{outcome}");
}

#[test]
fn a_death_during_start_up_ends_the_job() {
    let program = Program::bare(|| if number() == 1 { die() } else { drop(staunch::init()) });
    program.run(3).expect(137, &["rank 1 was killed by SIGKILL"]).expect_passed(0);
}

#[test]
fn an_abort_ends_ranks_that_compute_or_wait_and_gives_its_code() {
    let program = Program::new(|job| {
        job.world().barrier().unwrap();
        match number() {
            0 => compute_for_ever(),
            1 => job.abort(42),
            _ => _ = job.world().receive(&mut [0_u8], 0, NEVER),
        }
    });
    program.run(3).expect(42, &["rank 1 aborted the job with code 42"]).expect_passed(0);
}

#[test]
fn the_exit_status_is_that_of_ranks_that_finalized_or_else_of_the_first_death() {
    let program = Program::bare(|| {
        let job = checked(staunch::init());
        let mut victim = [std::process::id()];
        job.world().broadcast(&mut victim, 0).unwrap();
        meet_and_kill(&job.world(), 0);
        // The launcher has seen the death once it has reaped the process.
        wait_until(|| !std::fs::exists(format!("/proc/{}", victim[0])).unwrap());
        if setting("FINALIZE").unwrap() {
            job.finalize().unwrap();
        }
        exit(6);
    });
    let lines = ["rank 0 was killed by SIGKILL", "rank 1 exited with status 6 without finalizing"];
    program.with("FINALIZE", true).run(2).expect(6, &lines[..1]);
    program.with("FINALIZE", false).run(2).expect(137, &lines);
}

#[test]
fn a_panic_is_a_death_and_dropping_the_job_is_not() {
    let program = Program::bare(|| {
        let job = checked(staunch::init());
        if number() == 1 {
            _ = catch_unwind(AssertUnwindSafe(move || {
                let _job = job;
                resume_unwind(Box::new(()))
            }));
            exit(7);
        }
        await_death(&job.world(), 1);
    });
    let line = "rank 1 exited with status 7 without finalizing";
    program.run(3).expect(0, &[line]).expect_passed(2);
}

#[test]
fn a_panic_of_the_library_in_a_wait_ends_the_rank_rather_than_free_its_buffers() {
    use staunch_runtime::{Level, Options, Runtime};
    let program = Program::bare(|| {
        if number() == 0 {
            return await_death(&checked(staunch::init()).world(), 1);
        }
        let runtime = Runtime::start(Options { level: Level::Return, serial: false }).unwrap();
        let wait = || runtime.lock().wait_until::<()>(|_, _| resume_unwind(Box::new(())));
        _ = catch_unwind(AssertUnwindSafe(wait));
    });
    let outcome = program.run(2);
    assert!(outcome.err.contains("was killed by SIGABRT"), "{outcome}");
    outcome.expect_passed(1);
}

#[test]
fn finalize_waits_for_the_living_and_succeeds_whoever_dies() {
    let program = Program::bare(|| {
        let job = checked(staunch::init());
        let world = job.world();
        let has_left = |rank: usize| {
            let result = world.probe(rank, NEVER);
            assert!(matches!(result, Err(Error::Left { .. })), "{result:?}");
        };
        match number() {
            0 => {
                std::thread::spawn(|| {
                    compute_until("all have entered");
                    die()
                });
            }
            1 => die(),
            2 => {
                [0, 3, 4].into_iter().for_each(has_left);
                mark("all have entered");
                wait_until(|| world.failed().len() == 2);
                mark("last has entered");
            }
            _ => {}
        }
        job.finalize().unwrap();
        assert!(is_marked("last has entered"));
    });
    program.run(5).expect_survival(&[0, 1]);
}

#[test]
fn waiting_for_a_rank_that_has_finalized_is_an_error() {
    #[track_caller]
    fn assert_left<T: std::fmt::Debug>(result: staunch::Result<T>) {
        assert!(matches!(result, Err(Error::Left { rank: 1, .. })), "{result:?}");
    }
    run(&[2, 4], |job| {
        let world = job.world();
        if world.rank() == 1 {
            world.send(&[7_u8], 0, 0).unwrap();
            return;
        }
        assert_left(world.receive(&mut [0_u8], 1, NEVER));
        assert_left(world.probe(1, NEVER));
        assert_left(world.send(&pattern(0, LONG), 1, 0));
        assert_left(world.send_synchronous(&[0_u8], 1, 0));
        let queue = CompletionQueue::new();
        queue.add(world.start_receive_owned(vec![0_u8], 1, NEVER), 0);
        assert_left(queue.wait().unwrap().unwrap().result);
        assert_left(world.barrier());
        assert_left(world.agree(1).unwrap().into_result());
        assert_eq!(world.shrink().unwrap().size(), world.size() - 1);
        if world.rank() == 0 {
            assert_eq!(world.claim(1, 0).unwrap().receive_vec::<u8>().unwrap(), [7]);
        }
    });
}

#[test]
fn a_wildcard_receive_that_no_one_is_left_to_match_is_an_error() {
    let program = Program::bare(|| {
        // Any other thread might yet send the message, so the rank must be free of the harness's.
        // SAFETY: the harness's thread holds no lock while it waits for this one.
        if let Some(child) = Pid::from_raw(unsafe { libc::fork() }) {
            let (_, status) = waitpid(Some(child), WaitOptions::empty()).unwrap().unwrap();
            exit(status.exit_status().unwrap());
        }
        let job = checked(staunch::init());
        if number() == 0 {
            let result = job.world().receive(&mut [0_u8], ANY_SOURCE, NEVER);
            assert!(matches!(result, Err(Error::Left { .. })), "{result:?}");
        }
    });
    program.run(3).expect_survival(&[]);
    // The thread that writes it is not the program's.
    program.with("STAUNCH_TIMELINE", "timeline").run(3).expect_survival(&[]);
}

#[test]
fn an_idle_job_sleeps() {
    const IDLE: Duration = Duration::from_secs(1);
    let processor_time = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap();
    run(&[2], |job| {
        let world = job.world();
        assert_works(&world);
        let before = processor_time();
        std::thread::scope(|threads| {
            if world.rank() == 0 {
                std::thread::sleep(IDLE);
                (0..2).for_each(|_| world.send(&[0_u8], 1, 0).unwrap());
            } else {
                // Two sleepers must not keep waking each other.
                (0..2).for_each(|_| _ = threads.spawn(|| world.claim(0, 0).map(drop).unwrap()));
            }
        });
        let used = processor_time() - before;
        assert!(used < IDLE / 10, "{used:?}");
    });
}
