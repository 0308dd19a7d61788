//! Nothing outlives the launcher.

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::harness::{Running, has_ended, job, run_shell, wait_until};

/// Two ranks, each with a child, and an orphan in a session of its own.
fn start_brood() -> (Running, Vec<Pid>) {
    let script =
        "mark supervisor$PMI_RANK $PPID; mark rank$PMI_RANK; sleep 600 & mark child$PMI_RANK $!
                  (setsid sh -c '. ./rank.sh; trap \"\" TERM HUP; idle' &); await stop";
    let running = Running::start(job(2, script));
    let names = ["supervisor0", "rank0", "rank1", "child0", "child1", "ready0", "ready1"];
    let pids = names.map(|name| running.marked(name)).into();
    (running, pids)
}

#[test]
fn a_finished_job_leaves_nothing() {
    let (mut running, pids) = start_brood();
    running.create("stop");
    running.finish().expect(0, &[]);
    assert!(pids.into_iter().all(has_ended));
}

#[test]
fn killing_the_launchers_group_leaves_nothing() {
    let (running, pids) = start_brood();
    kill_process_group(running.pid(), Signal::KILL).unwrap();
    wait_until("all have ended", || pids.iter().copied().all(has_ended));
}

#[test]
fn killing_a_suspended_launcher_leaves_nothing() {
    let (running, pids) = start_brood();
    running.signal(Signal::TSTP);
    wait_until("it has stopped", || crate::harness::state(running.pid()) == Some('T'));
    running.signal(Signal::KILL);
    wait_until("all have ended", || pids.iter().copied().all(has_ended));
}

#[test]
fn killing_the_supervisor_leaves_nothing() {
    let (mut running, pids) = start_brood();
    kill_process(pids[0], Signal::KILL).unwrap();
    running.finish().expect(137, &["the job's supervisor was killed by SIGKILL"]);
    assert!(pids.into_iter().all(has_ended));
}

#[test]
fn children_that_the_launcher_inherited_are_spared() {
    let line = r#". ./rank.sh; mkfifo pipe
                  ( { cat pipe; await exited; mark spared; } & exec "$STAUNCH" run -n 1 echo hello >pipe )
                  mark exited; await spared"#;
    assert_eq!(run_shell(line).expect(0, &[]).out, "hello\n");
}
