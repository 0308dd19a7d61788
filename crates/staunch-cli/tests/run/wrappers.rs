//! Ranks that are children of the program that the launcher started.

use rustix::process::{Signal, kill_process};

use crate::harness::{Running, job, run, sorted};

#[test]
fn a_wrapper_that_lives_on_does_not_hide_a_death() {
    // `sleep` never reaps, so the victim's status can be read on any kernel.
    let mut running =
        Running::start(job(2, "sh -c '. ./rank.sh; start end-job; idle' & exec sleep 600"));
    let victim = running.idle::<2>()[1];
    kill_process(victim, Signal::KILL).unwrap();
    let outcome = running.finish();
    assert_eq!(outcome.err, format!("staunch: rank 1 (pid {victim}) was killed by SIGKILL\n"));
    assert_eq!(outcome.status, 137);
}

#[test]
fn a_wrapper_that_succeeds_does_not_hide_a_death() {
    let outcome = run(2, "wrap 'start end-job; is 1 && exit 5; idle'; exit 0");
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let version: Vec<u32> =
        release.split(['.', '-']).map_while(|part| part.trim().parse().ok()).collect();
    if version[..] < [6, 15][..] && outcome.status != 5 {
        outcome.expect(1, &["rank 1 ended with an unknown status without finalizing"]);
    } else {
        outcome.expect(5, &["rank 1 exited with status 5 without finalizing"]);
    }
}

#[test]
fn a_wrapper_may_finish_its_work_and_fail_the_job() {
    let outcome = run(2, "wrap 'start end-job; finalize'; echo after; exit 6");
    assert_eq!(outcome.expect(6, &[]).out, "after\nafter\n");
}

#[test]
fn a_rank_may_outlive_its_wrapper() {
    let script = "mark w$PMI_RANK
                  sh -c '. ./rank.sh; start end-job; mark up$PMI_RANK; await_end w$PMI_RANK; finalize; exit 4' &
                  await up$PMI_RANK";
    run(2, script).expect(4, &[]);
}

#[test]
fn a_wrapper_may_run_programs_in_turn() {
    let outcome = run(2, "for n in 1 2; do wrap \"start end-job; echo $n; finalize\"; done");
    assert_eq!(sorted(&outcome.expect(0, &[]).out), ["1", "1", "2", "2"]);
}

#[test]
fn a_wrapper_cannot_bring_a_dead_rank_back() {
    let script = "wrap 'start continue; is 1 && exit 3; await retried; finalize' ||
                  { wrap 'init' ; mark retried; }";
    let outcome = run(2, script);
    assert_eq!(
        (outcome.status, outcome.err.matches("staunch: rank 1 ").count()),
        (0, 1),
        "{outcome:?}"
    );
}

#[test]
fn signals_pass_the_wrapper_by_until_the_rank_has_died() {
    let mut running =
        Running::start(job(2, "wrap 'start end-job; trap \"echo got\" USR1; idle'; sleep 600"));
    running.idle::<2>();
    running.signal(Signal::USR1);
    running.await_lines("out", 2);
    running.signal(Signal::TERM);
    assert_eq!(running.finish().expect(143, &[]).out, "got\ngot\n");
}
