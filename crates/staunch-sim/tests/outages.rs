//! A short batch of runs in which hosts fall silent. The binary runs more.

use staunch_sim::outage::{self, Tally};

fn run(seed: u64) -> Tally {
    outage::run(seed, false).unwrap_or_else(|failure| panic!("{failure}"))
}

#[test]
fn a_batch_loses_only_those_that_it_must_and_never_splits_the_job() {
    let tallies: Vec<_> = (0..60).map(run).collect();
    for rare in ["votes passed", "ranks excluded", "faults during a vote", "stays in a debugger"] {
        let reached = tallies.iter().any(|tally| tally.get(rare) > Some(&0));
        assert!(reached, "there were no {rare}");
    }
    assert_eq!(tallies[..4], [0, 1, 2, 3].map(run), "a seed gave another run");
}

#[test]
fn a_job_that_grows_ends_whoever_dies_and_never_splits() {
    let run = |seed| outage::growth::run(seed, false).unwrap_or_else(|failure| panic!("{failure}"));
    let mut tallies: Vec<_> = (0..20).map(run).collect();
    for rare in [
        "returns to full size",
        "disconnects",
        "cohorts that lost a process",
        "cohorts whose asker died",
        "children that were not wanted",
        "spawns that met a fault",
        "votes passed",
    ] {
        while !tallies.iter().any(|tally| tally.get(rare) > Some(&0)) {
            assert!(tallies.len() < 1000, "there were no {rare}");
            tallies.push(run(tallies.len() as u64));
        }
    }
    assert_eq!(tallies[..4], [0, 1, 2, 3].map(run), "a seed gave another run");
}
