//! What a death does, what is said about it, and the exit status.

use rustix::process::{Signal, kill_process};

use crate::harness::{Running, job, run, sorted};

#[test]
fn a_death_ends_the_job_and_only_the_victim_is_named() {
    let mut running = Running::start(job(4, "start end-job; idle"));
    let victim = running.idle::<4>()[2];
    kill_process(victim, Signal::KILL).unwrap();
    let outcome = running.finish();
    assert_eq!(outcome.err, format!("staunch: rank 2 (pid {victim}) was killed by SIGKILL\n"));
    assert_eq!(outcome.status, 137);
}

#[test]
fn a_program_that_never_announces_ends_on_a_death() {
    run(3, "init; barrier; is 1 && exit 9; idle")
        .expect(9, &["rank 1 exited with status 9 without finalizing"]);
}

#[test]
fn a_death_fails_the_job_even_if_another_rank_has_finalized() {
    run(2, "start end-job; if is 0; then finalize; mark done; else await_end done; fi")
        .expect(1, &["rank 1 exited with status 0 without finalizing"]);
}

#[test]
fn survivors_continue_when_that_was_announced() {
    let script = "start continue; is 1 && mark one && die; await_end one
                  is 2 && mark two && exit 4; await_end two; echo $PMI_RANK; finalize";
    let outcome = run(4, script);
    outcome.expect(
        0,
        &["rank 1 was killed by SIGKILL", "rank 2 exited with status 4 without finalizing"],
    );
    assert_eq!(sorted(&outcome.out), ["0", "3"]);
}

#[test]
fn the_first_failure_after_finalize_outranks_a_death() {
    let script = "start continue; mark $PMI_RANK; is 0 && die; await_end $((PMI_RANK - 1))
                  finalize; exit $((PMI_RANK * 5 - 5))";
    run(4, script).expect(5, &["rank 0 was killed by SIGKILL"]);
}

#[test]
fn when_all_die_the_first_death_gives_the_status() {
    run(2, "start continue; is 1 && mark one && die TERM; await_end one; die")
        .expect(143, &["rank 1 was killed by SIGTERM", "rank 0 was killed by SIGKILL"]);
}

#[test]
fn a_crash_after_finalize_fails_the_job_but_does_not_end_it() {
    let outcome =
        run(2, "start end-job; finalize; is 1 && mark one && die; await_end one; echo done");
    assert_eq!(
        outcome.expect(137, &["rank 1 was killed by SIGKILL after it finalized"]).out,
        "done\n"
    );
}

#[test]
fn the_policy_waits_for_the_barrier_after_it() {
    run(2, "init; barrier; is 0 && put staunch-on-death continue && die; idle")
        .expect(137, &["rank 0 was killed by SIGKILL"]);
}

#[test]
fn an_exit_before_anyone_speaks_pmi_ends_the_job_once_someone_does() {
    run(2, "is 1 && mark one && exit; await_end one; start continue; idle")
        .expect(1, &["rank 1 exited with status 0 without finalizing"]);
}

#[test]
fn a_barrier_that_can_never_release_ends_the_job() {
    run(2, "init; is 1 && finalize && exit; barrier; idle")
        .expect(1, &["a PMI barrier waits for rank 1, which has ended"]);
}

#[test]
fn programs_without_pmi_just_run() {
    let script = "mark $PMI_RANK; is 0 || await_end $((PMI_RANK - 1)); echo $PMI_RANK; exit $((PMI_RANK * 3))";
    assert_eq!(run(3, script).expect(3, &[]).out, "0\n1\n2\n");
}

#[test]
fn an_abort_gives_its_code_and_never_wraps_to_success() {
    for (code, status) in [(0, 0), (7, 7), (256, 1), (-1, 255), (258, 2)] {
        run(
            3,
            &format!("start continue; is 2 && tell 'cmd=abort exitcode={code}' && exit 99; idle"),
        )
        .expect(status, &[&format!("rank 2 aborted the job with code {code}")]);
    }
}

#[test]
fn aborts_from_every_rank_make_one_line() {
    let outcome = run(8, "start end-job; tell 'cmd=abort exitcode=3'; exit 3");
    assert_eq!((outcome.status, outcome.err.lines().count()), (3, 1), "{outcome:?}");
}

#[test]
fn a_report_ends_the_others_at_once_and_waits_for_the_victims_cause() {
    let script = "start end-job; mark $PMI_RANK; is 2 && await_end 1 && die TERM
                  is 0 && await 1 && tell 'cmd=abort exitcode=1 staunch_dead_rank=2' && exit 1; idle";
    run(3, script).expect(143, &["rank 2 was killed by SIGTERM"]);
}

#[test]
fn a_reported_rank_that_does_not_end_is_not_waited_for() {
    run(2, "start end-job; is 0 && tell 'cmd=abort exitcode=1 staunch_dead_rank=1'; idle")
        .expect(1, &["rank 1 ended with an unknown status without finalizing"]);
}
