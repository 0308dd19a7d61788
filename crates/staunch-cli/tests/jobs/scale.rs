//! Many more ranks than cores.

use staunch::Op;

use crate::harness::{Program, setting};
use crate::rank::*;

/// This process's resident memory, less the pages of files, which depend on how the test was built.
fn resident_bytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let field = |name| {
        let line = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        line.trim_end_matches("kB").trim().parse::<usize>().unwrap() * KIB
    };
    field("RssAnon:") + field("RssShmem:")
}

#[test]
fn a_large_job_starts_reduces_loses_a_rank_and_recovers_in_little_memory() {
    // Half of a rank's 8 MiB, which leaves the rest for code.
    const MOST_BYTES: usize = 4 * MIB;
    let program = Program::new(|job| {
        let (world, mut sum) = (job.world(), [0]);
        let everyone: usize = (0..world.size()).sum();
        world.allreduce(&[number()], &mut sum, Op::sum()).unwrap();
        assert_eq!(sum, [everyone]);

        meet_and_kill(&world, 0);
        assert!(world.allreduce(&[number()], &mut sum, Op::sum()).unwrap_err().is_fault());
        world.revoke();
        let survivors = world.shrink().unwrap();
        survivors.allreduce(&[number() + 1], &mut sum, Op::sum()).unwrap();
        assert_eq!(sum, [everyone + world.size() - 1]);
        assert_eq!(members(&survivors), Vec::from_iter(1..world.size()));

        let resident = resident_bytes();
        assert!(resident < MOST_BYTES, "{resident} bytes are resident");
    });
    let ranks = setting("STAUNCH_TEST_RANKS").unwrap_or(64);
    program.with("STAUNCH_RAILS", "shm").run(ranks).expect_survival(&[0]);
}
