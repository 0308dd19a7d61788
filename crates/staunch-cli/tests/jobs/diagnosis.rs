//! What a job tells its user: its log, and what it waits for.

use std::process::Command;

use crate::harness::{Program, Running, rail, setting};
use crate::rank::*;

/// Asks until the ranks have got as far as `expected`, which has no process ids.
fn await_status(job: &mut Running, expected: &str) {
    let launcher = job.launcher().to_string();
    let mut said = String::new();
    while said != expected {
        job.assert_running(&said);
        let status =
            Command::new(env!("CARGO_BIN_EXE_staunch")).args(["status", &launcher]).output();
        let text = String::from_utf8(status.unwrap().stdout).unwrap();
        said = text.split(['(', ')']).filter(|part| !part.starts_with("pid ")).collect();
    }
}

#[test]
fn a_stuck_job_says_what_each_rank_waits_for() {
    let program = Program::new(|job| {
        let world = job.world();
        assert_works(&world);
        meet("ready", 0..6);
        match number() {
            0 => _ = world.receive(&mut [0_u8], 1, 7),
            1 => {
                (0..3).for_each(|_| world.send(&[1_u8], 0, 8).unwrap());
                _ = world.send(&pattern(0, LONG), 2, 9);
            }
            2 => compute_for_ever(),
            3 => _ = world.agree(1),
            4 => {
                await_death(&world, 5);
                stop();
            }
            _ => die(),
        }
    });
    let mut job = program.with("STAUNCH_DEADLINE", "never").start(6);
    let death = "    knows of the death of rank 5";
    let expected = [
        "rank 0  waits in a call",
        death,
        "    a receive from rank 1 with tag 7 on the world waits for a message",
        "    a message from rank 1 with tag 8 on the world has no receive 3 times",
        "rank 1  waits in a call",
        death,
        "    a send to rank 2 with tag 9 on the world waits for its receiver",
        "rank 2  is outside the library",
        death,
        "    a message from rank 1 with tag 9 on the world has no receive",
        "rank 3  waits in a call",
        death,
        "    agreement number 1 on the world waits for rank 0",
        "rank 4  is stopped\n",
    ];
    await_status(&mut job, &expected.join("\n"));
}

#[test]
fn a_collective_and_a_finalize_name_those_that_they_wait_for() {
    let program = Program::new(|job| match (number(), setting("IS_BARRIER")) {
        (0, _) => compute_for_ever(),
        (_, Some(true)) => _ = job.world().barrier(),
        _ => {}
    });
    let expected = [
        "rank 0  is outside the library",
        "    rank 1 is ahead in a collective on the world",
        "rank 1  waits in a call",
        "    collective number 1 on the world waits for rank 0\n",
    ];
    await_status(&mut program.with("IS_BARRIER", true).start(2), &expected.join("\n"));
    let expected =
        "rank 0  is outside the library\nrank 1  waits in a call\n    finalize waits for rank 0\n";
    await_status(&mut program.start(2), expected);
}

#[test]
fn the_log_gives_choices_and_faults_and_is_silent_unless_asked() {
    let program = Program::new(|job| {
        let world = job.world();
        assert_works(&world);
        lose(&world, 2);
    });
    let outcome = program.on_hosts_of(2).with("STAUNCH_LOG", " Info").run(3);
    outcome.expect_survival(&[2]);
    let network = if rail() == "shm" { "tcp".into() } else { rail() };
    for line in [
        format!("staunch[0] INFO: has opened {network} on "),
        format!("staunch[0] INFO: reaches rank 2 by {network}"),
        "staunch[1] INFO: is one of 2 ranks on its host".into(),
        "staunch[1] INFO: death evidence=".into(),
    ] {
        assert!(outcome.err.contains(&line), "no `{line}` in {outcome}");
    }
    let outcome = program.run(3);
    assert!(!outcome.expect_survival(&[2]).err.contains("staunch["), "{outcome}");
}
