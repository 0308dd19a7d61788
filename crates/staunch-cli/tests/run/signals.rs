//! Signals that are sent to the launcher.

use rustix::process::{Signal, kill_process_group};

use crate::harness::{Running, job, run_shell, shell, sorted, state, wait_until};

#[test]
fn a_terminating_signal_ends_the_job_quietly() {
    for signal in [Signal::INT, Signal::TERM, Signal::QUIT] {
        let mut running = Running::start(job(
            3,
            "ulimit -c 0; start end-job; mark ready$PMI_RANK; exec sleep 600",
        ));
        for pid in running.idle::<3>() {
            let name = || std::fs::read_to_string(format!("/proc/{pid}/comm")).unwrap();
            wait_until("the rank sleeps", || name() == "sleep\n");
        }
        running.signal(signal);
        running.finish().expect(128 + signal.as_raw(), &[]);
    }
}

#[test]
fn a_signal_for_the_whole_group_reaches_each_rank_once() {
    let script = "for s in USR1 USR2 INT; do trap \"echo $s\" $s; done; mark ready$PMI_RANK
                  until [ -e stop ]; do :; done";
    let mut running = Running::start(job(2, script));
    running.idle::<2>();
    for (round, signal) in [Signal::USR1, Signal::USR2, Signal::INT].into_iter().enumerate() {
        kill_process_group(running.pid(), signal).unwrap();
        running.await_lines("out", 2 * (round + 1));
    }
    running.create("stop");
    assert_eq!(
        sorted(&running.finish().expect(0, &[]).out),
        ["INT", "INT", "USR1", "USR1", "USR2", "USR2"]
    );
}

#[test]
fn a_rank_that_holds_out_is_killed_by_a_second_signal() {
    let mut running = Running::start(job(
        2,
        "start end-job; is 0 && trap 'await_end ready1; echo saved' TERM; idle",
    ));
    running.idle::<2>();
    running.signal(Signal::TERM);
    running.await_lines("out", 1);
    running.signal(Signal::INT);
    running.finish().expect(130, &["killing the job on a second signal (SIGINT)"]);
}

#[test]
fn the_job_stops_and_continues_as_a_whole() {
    let mut running =
        Running::start(job(2, "setsid sh -c '. ./rank.sh; idle' & mark r$PMI_RANK; wait"));
    let mut pids = vec![running.pid(), running.marked("r0"), running.marked("r1")];
    pids.extend(running.idle::<2>());
    running.signal(Signal::TSTP);
    wait_until("all have stopped", || pids.iter().all(|&pid| state(pid) == Some('T')));
    running.signal(Signal::CONT);
    wait_until("all go on", || pids.iter().all(|&pid| state(pid) == Some('S')));
    running.signal(Signal::TERM);
    running.finish().expect(143, &[]);
}

#[test]
fn ranks_start_with_no_signal_blocked_and_ours_at_their_defaults() {
    let outcome = run_shell(
        r#"trap '' INT CHLD; exec "$STAUNCH" run -n 1 grep -E 'Sig(Blk|Ign)' /proc/self/status"#,
    );
    let mask = |line: &str| u64::from_str_radix(line.split_once('\t').unwrap().1, 16).unwrap();
    let masks: Vec<_> = outcome.expect(0, &[]).out.lines().map(mask).collect();
    let ours: u64 =
        [Signal::INT, Signal::CHILD, Signal::PIPE].iter().map(|s| 1 << (s.as_raw() - 1)).sum();
    assert_eq!((masks[0], masks[1] & ours), (0, 0));
}

#[test]
fn a_hangup_is_ignored_under_nohup() {
    let line = r#"exec nohup "$STAUNCH" run -n 1 sh -c '. ./rank.sh; kill -HUP $$; idle'"#;
    let mut running = Running::start(shell(line));
    running.idle::<1>();
    running.signal(Signal::HUP);
    running.signal(Signal::TERM);
    running.finish().expect(143, &[]);
}
