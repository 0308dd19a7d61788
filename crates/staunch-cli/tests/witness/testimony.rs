//! What is said of a rank, whoever judges it.

use std::time::Instant;

use rustix::process::{PTracer, Signal, set_ptracer};
use staunch_pmi::OnDeath;
use staunch_witness::Testimony;

use crate::harness::{Running, state, wait_until};
use crate::rank::{DEADLINE, Rank, await_mark, idle, mark, raise};
use crate::{Judge, as_rank, job};

const DIED: Testimony = Testimony::Died { last_vote: None, abort: None };

/// Rank 0 runs `asker` and finalizes. Rank 1 runs `subject`.
fn roles(asker: impl FnOnce(&mut Rank), subject: impl FnOnce(Rank)) {
    as_rank(|| {
        let mut rank = Rank::join(OnDeath::Continue);
        if rank.me == 1 {
            return subject(rank);
        }
        asker(&mut rank);
        rank.finalize();
    });
}

#[track_caller]
fn expect_of_each_judge(line: Option<&str>) {
    Judge::ALL.into_iter().for_each(|judge| judge.expect(line));
}

#[test]
fn a_subscriber_is_told_of_a_death_and_the_last_vote() {
    roles(
        |rank| {
            rank.subscribe();
            mark("subscribed");
            assert_eq!(rank.await_end(), Testimony::Died { last_vote: Some(0), abort: None });
        },
        |rank| {
            await_mark("subscribed");
            [5, 0].into_iter().for_each(|size| rank.witnesses.record_vote(size));
            raise(Signal::KILL);
        },
    );
    expect_of_each_judge(Some("rank 1 was killed by SIGKILL"));
}

#[test]
fn one_who_asks_only_after_the_death_is_told_too() {
    roles(
        |rank| {
            wait_until("rank 1 is reaped", || state(rank.pid_of(1)).is_none());
            assert_eq!(rank.inquire(false), DIED);
        },
        |_rank| std::process::exit(3),
    );
    expect_of_each_judge(Some("rank 1 exited with status 3 without finalizing"));
}

#[test]
fn finalizing_and_the_last_vote_are_told_while_the_process_lives() {
    roles(
        |rank| {
            rank.subscribe();
            mark("subscribed");
            assert_eq!(rank.await_end(), Testimony::Finalized { last_vote: Some(2) });
            mark("told");
        },
        |rank| {
            await_mark("subscribed");
            rank.witnesses.record_vote(2);
            rank.finalize();
            await_mark("told");
        },
    );
    expect_of_each_judge(None);
}

#[test]
fn an_exec_is_a_death() {
    use std::os::unix::process::CommandExt;
    roles(
        |rank| assert_eq!(rank.inquire(false), DIED),
        |_rank| panic!("{}", std::process::Command::new("sleep").arg("600").exec()),
    );
    expect_of_each_judge(Some("rank 1 was killed by SIGKILL"));
}

#[test]
fn a_stopped_rank_is_killed_on_request() {
    roles(
        |rank| {
            wait_until("rank 1 stops", || state(rank.pid_of(1)) == Some('T'));
            rank.witnesses.kill(1, -7, 0);
            assert_eq!(rank.await_end(), Testimony::Died { last_vote: None, abort: Some(-7) });
        },
        |_rank| {
            raise(Signal::STOP);
            idle()
        },
    );
    expect_of_each_judge(Some("rank 1 was aborted with code -7 by rank 0"));
}

#[test]
fn a_rank_with_no_pulse_is_killed_only_once_it_is_overdue() {
    roles(
        |rank| {
            let began = Instant::now();
            wait_until("a deadline has passed", || {
                rank.witnesses.inquire(1, false);
                assert_eq!(rank.witnesses.next_testimony(), None);
                began.elapsed() > DEADLINE
            });
            assert_eq!(rank.inquire(true), DIED);
        },
        |_rank| idle(),
    );
    expect_of_each_judge(Some("rank 1 was killed: it was stopped or hung for STAUNCH_DEADLINE"));
}

#[test]
fn a_rank_that_runs_is_left_to_be_excluded() {
    roles(
        |rank| {
            await_mark("pulsed");
            for _ in 0..10 {
                rank.witnesses.inquire(1, true);
            }
            // The acknowledgement comes after the inquiries have been dealt with.
            rank.subscribe();
            mark("asked");
            assert_eq!(rank.await_end(), DIED);
        },
        |rank| {
            // No delay in scheduling can then make the pulse stale.
            rank.host.set_deadline(Some(DEADLINE * 10_000));
            mark("pulsed");
            await_mark("asked");
            rank.witnesses.record_excluded();
            std::process::exit(4);
        },
    );
    expect_of_each_judge(Some("rank 1 was excluded from the job, and exited with status 4"));
}

#[test]
fn a_rank_in_a_debugger_is_held() {
    roles(
        |rank| {
            await_mark("traceable");
            let pid = rank.pid_of(1).as_raw_pid();
            // SAFETY: these requests take no memory, and `waitpid` may be given a null status.
            unsafe {
                assert_eq!(libc::ptrace(libc::PTRACE_ATTACH, pid, 0_usize, 0_usize), 0);
                assert_eq!(libc::waitpid(pid, std::ptr::null_mut(), libc::__WALL), pid);
                let began = Instant::now();
                while began.elapsed() < DEADLINE {
                    assert_eq!(rank.inquire(true), Testimony::Held);
                }
                // A question that is still on its way would find it out of the debugger.
                rank.witnesses.subscribe(1);
                wait_until("all is answered", || {
                    rank.witnesses.next_testimony().is_none()
                        && rank.witnesses.next_service().is_none()
                });
                assert_eq!(libc::ptrace(libc::PTRACE_DETACH, pid, 0_usize, 0_usize), 0);
            }
            mark("detached");
        },
        |rank| {
            // It fails where the kernel has no such restriction to lift.
            _ = set_ptracer(PTracer::Any);
            mark("traceable");
            await_mark("detached");
            rank.finalize();
        },
    );
    expect_of_each_judge(None);
}

#[test]
fn a_rank_that_kills_itself_gives_the_job_its_code() {
    as_rank(|| {
        let mut rank = Rank::join(OnDeath::EndJob);
        if rank.me == 1 {
            rank.witnesses.kill(1, 42, 1);
        }
        idle();
    });
    let outcome = Running::start(Judge::Peer.job()).finish();
    outcome.expect(42, &["rank 1 was aborted with code 42 by rank 1"]);
}

#[test]
fn with_no_witness_the_peer_says_why_it_kills() {
    roles(|rank| assert_eq!(rank.inquire(true), DIED), |_rank| idle());
    let outcome = Running::start(job(r#"exec env -u STAUNCH_WITNESS "$@""#)).finish();
    let why = "rank 1 was killed: it was stopped or hung for STAUNCH_DEADLINE";
    let mut lines = [why, "rank 1 was killed by SIGKILL"];
    if outcome.err.starts_with("staunch: rank 1 (pid") {
        lines.reverse();
    }
    outcome.expect(0, &lines);
}
