//! A short batch of seeds. The binary runs more.

use std::process::Command;

use staunch_sim::{Coverage, Path, Report};

fn run(seed: u64) -> Report {
    staunch_sim::run(seed, false).unwrap_or_else(|failure| panic!("{failure}"))
}

#[test]
fn a_batch_keeps_every_promise_and_reaches_every_rare_path() {
    let mut coverage = Coverage::default();
    // Any change to the engine changes what each seed does, so the batch has no fixed end.
    for seed in 0..1000 {
        coverage.absorb(&run(seed).coverage);
        let rebuilds = staunch_sim::run_rebuilds(seed, false);
        coverage.absorb(&rebuilds.unwrap_or_else(|failure| panic!("{failure}")).coverage);
        let windows = staunch_sim::run_windows(seed, false);
        coverage.absorb(&windows.unwrap_or_else(|failure| panic!("{failure}")).coverage);
        if seed >= 50 && Path::ALL.iter().all(|&path| coverage.count(path) > 0) {
            return;
        }
    }
    panic!("some paths were never reached:\n{coverage}");
}

#[test]
fn a_seed_gives_the_same_run_every_time() {
    let reports = || [0, 1, 2, 3].map(run);
    let first = reports();
    assert_eq!(first, reports());
    assert!(first.windows(2).all(|pair| pair[0].fingerprint != pair[1].fingerprint));
}

#[test]
fn a_replay_prints_the_same_trace_in_every_process() {
    let trace = || {
        let mut command = Command::new(env!("CARGO_BIN_EXE_staunch-sim"));
        let output = command.args(["--seed", "1"]).output().unwrap();
        assert!(output.status.success());
        String::from_utf8(output.stdout).unwrap()
    };
    let first = trace();
    assert!(first.contains("Ballot") && first.ends_with("seed 1 passed\n"));
    assert!(first == trace());
}
