//! What `staunch guard` does besides answering.

use std::fs;
use std::net::UdpSocket;

use rustix::process::{Pid, Signal, getppid, kill_process};
use staunch_pmi::OnDeath;
use staunch_witness::Testimony;

use crate::harness::{Outcome, Running, has_ended, run_shell, wait_until};
use crate::rank::{APART, Rank, await_mark, idle, mark, raise};
use crate::{GUARD, Judge, as_rank, job};

/// What rank 1's guard said, with the job's status.
fn guard_said(mut running: Running) -> Outcome {
    let outcome = running.finish();
    Outcome { err: running.read("guard-said1"), ..outcome }
}

#[test]
fn with_no_job_or_under_staunch_run_it_steps_aside() {
    run_shell(r#"exec "$STAUNCH" guard sh -c "[ \$\$ = $$ ] && exit 9""#).expect(9, &[]);
    let line = r#"exec "$STAUNCH" run -n 1 "$STAUNCH" guard sh -c 'cat /proc/$PPID/comm'"#;
    assert_eq!(run_shell(line).expect(0, &[]).out, "staunch-job\n");
    let missing = "cannot run ./absent: No such file or directory (os error 2)";
    run_shell(r#"exec "$STAUNCH" guard ./absent"#).expect(127, &[missing]);
}

#[test]
fn a_program_that_fails_before_start_up_ends_the_job() {
    for (program, status, line) in [
        ("sh -c 'exit 5'", 5, "rank 1 exited with status 5 without finalizing"),
        ("./absent", 127, "cannot run ./absent: No such file or directory (os error 2)"),
    ] {
        let script =
            format!("[ $PMI_RANK = 0 ] && exec sleep 600; {GUARD} {program} 2>guard-said1");
        guard_said(Running::start(job(&script))).expect(status, &[line]);
    }
}

#[test]
fn at_level_fatal_a_death_ends_the_job() {
    as_rank(|| {
        let rank = Rank::join(OnDeath::EndJob);
        if rank.me == 1 {
            // The launcher then leaves the job to the guard.
            rank.launcher.finalize().unwrap();
            raise(Signal::KILL);
        }
        idle();
    });
    guard_said(Running::start(Judge::Guard.job())).expect(137, &["rank 1 was killed by SIGKILL"]);
}

#[test]
fn the_status_is_that_of_a_rank_that_finalized_or_of_the_last_to_die() {
    as_rank(|| {
        let mut rank = Rank::join(OnDeath::Continue);
        if rank.me == 1 {
            raise(Signal::KILL);
        }
        rank.await_end();
        if std::env::var("ENDING").unwrap() == "finalize" {
            rank.finalize();
            std::process::exit(6);
        }
        await_mark("status1");
        raise(Signal::TERM);
    });
    for (ending, is_apart, status) in [("finalize", true, "6\n"), ("die", false, "143\n")] {
        let mut command = Judge::Guard.job();
        if !is_apart {
            command.env_remove(APART);
        }
        command.env("ENDING", ending);
        let mut running = Running::start(command);
        running.finish();
        assert_eq!([running.read("status0"), running.read("status1")], [status, "0\n"]);
        assert_eq!(running.read("guard1").is_empty(), !is_apart);
    }
}

#[test]
fn garbage_is_ignored_and_signals_are_forwarded() {
    as_rank(|| {
        let mut rank = Rank::join(OnDeath::Continue);
        if rank.me == 1 {
            await_mark("subscribed");
            kill_process(getppid().unwrap(), Signal::USR2).unwrap();
            idle();
        }
        let (socket, guard) = (UdpSocket::bind("127.0.0.1:0"), fs::read_to_string("guard1"));
        let (socket, guard) = (socket.unwrap(), guard.unwrap());
        for len in 0..200 {
            socket.send_to(&Vec::from_iter((0..len).map(|_| fastrand::u8(..))), &guard).unwrap();
        }
        rank.subscribe();
        mark("subscribed");
        assert_eq!(rank.await_end(), Testimony::Died { last_vote: None, abort: None });
        socket.set_nonblocking(true).unwrap();
        assert!(socket.recv(&mut [0]).is_err());
        rank.finalize();
    });
    Judge::Guard.expect(Some("rank 1 was killed by SIGUSR2"));
}

#[test]
fn a_wrapped_rank_is_reported_and_what_it_left_is_ended() {
    as_rank(|| {
        let mut rank = Rank::join(OnDeath::Continue);
        if rank.me == 1 {
            await_mark("subscribed");
            raise(Signal::KILL);
        }
        rank.subscribe();
        mark("subscribed");
        rank.await_end();
        mark("told");
        let stray = fs::read_to_string("stray1").unwrap();
        wait_until("the stray ends", || !fs::exists(format!("/proc/{}", stray.trim())).unwrap());
        rank.finalize();
    });
    let wrapper =
        r#"sleep 600 & echo $! >stray$PMI_RANK; "$@"; until [ -e told ]; do sleep 0.01; done"#;
    let mut command =
        job(&format!(r#"exec {GUARD} sh -c '{wrapper}' sh "$@" 2>guard-said$PMI_RANK"#));
    command.env(APART, "1");
    let outcome = guard_said(Running::start(command));
    // Its status is lost where the wrapper reaps it first and the kernel keeps none.
    assert!(outcome.status == 0 && outcome.err.contains("staunch: rank 1 (pid"), "{outcome:?}");
}

#[test]
fn a_wrapper_may_run_one_program_after_another() {
    as_rank(|| Rank::join(OnDeath::EndJob).finalize());
    let script = format!(r#"exec {GUARD} sh -c '"$@" && "$@" && echo both' sh "$@""#);
    let outcome = Running::start(crate::job_of(1, &script)).finish();
    assert!(outcome.expect(0, &[]).out.contains("both"));
}

#[test]
fn a_wrapped_rank_ends_itself_when_its_guard_is_killed() {
    as_rank(|| {
        let mut rank = Rank::join(OnDeath::Continue);
        if rank.me == 1 {
            let guard = std::env::var("GUARD_PID").unwrap().parse().unwrap();
            kill_process(Pid::from_raw(guard).unwrap(), Signal::KILL).unwrap();
            wait_until("this rank is killed", || rank.witnesses.next_testimony().is_some());
        }
        assert_eq!(rank.await_end(), Testimony::Died { last_vote: None, abort: None });
        rank.finalize();
    });
    let script = format!(r#"GUARD_PID=$$ exec {GUARD} sh -c '"$@"; exit $?' sh "$@""#);
    Running::start(job(&script)).finish().expect(0, &["rank 1 was killed by SIGKILL"]);
}

#[test]
fn a_guard_that_is_killed_takes_its_rank_along() {
    as_rank(|| {
        let rank = Rank::join(OnDeath::Continue);
        if rank.me == 1 {
            kill_process(getppid().unwrap(), Signal::KILL).unwrap();
            idle();
        }
        wait_until("rank 1 ends", || has_ended(rank.pid_of(1)));
        rank.finalize();
    });
    assert_eq!(Running::start(Judge::Guard.job()).finish().status, 0);
}
