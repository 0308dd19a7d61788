//! The settings that start-up checks, and the hosts that it finds.

use crate::harness::{Outcome, Running};
use crate::{as_rank, job, job_of};

fn start_with(first: &str, second: &str) -> Outcome {
    let script =
        format!(r#"if [ $PMI_RANK = 0 ]; then {first} exec "$@"; else {second} exec "$@"; fi"#);
    Running::start(job(&script)).finish()
}

#[test]
fn the_deadline_and_the_partition_must_be_valid_and_mean_the_same_everywhere() {
    as_rank(|| match staunch::init() {
        Ok(job) => job.finalize().unwrap(),
        Err(error) => {
            eprintln!("{error}");
            std::process::exit(5);
        }
    });
    for (first, second) in [
        ("STAUNCH_DEADLINE=' 1 M '", "STAUNCH_DEADLINE=60000ms"),
        (
            "STAUNCH_DEADLINE=Never STAUNCH_PARTITION=",
            "STAUNCH_DEADLINE=never STAUNCH_PARTITION=' MAJORITY'",
        ),
    ] {
        start_with(first, second).expect(0, &[]);
    }
    for (second, complaint) in [
        ("STAUNCH_DEADLINE=never", "STAUNCH_DEADLINE, but rank 0 has `30s` and rank 1 has `never`"),
        (
            "STAUNCH_PARTITION=both",
            "STAUNCH_PARTITION, but rank 0 has `majority` and rank 1 has `both`",
        ),
        ("STAUNCH_DEADLINE=99ms", "STAUNCH_DEADLINE is `99ms`, but must be from 100ms"),
        ("STAUNCH_PARTITION=all", "STAUNCH_PARTITION is `all`, but must be `majority` or `both`"),
    ] {
        let outcome = start_with("", second);
        assert!(outcome.status == 5 && outcome.err.contains(complaint), "{outcome:?}");
    }
}

#[test]
fn ranks_share_memory_only_within_their_host() {
    as_rank(|| {
        let job = staunch::init().unwrap();
        let (world, hosts) = (job.world(), std::env::var("HOSTS").unwrap().into_bytes());
        for peer in (0..world.size()).filter(|&peer| peer != world.rank()) {
            let is_near = hosts[peer] == hosts[world.rank()];
            assert_eq!(job.rail_to(peer).unwrap(), if is_near { "shm" } else { "tcp" });
        }
        // It runs in two levels, and so needs the map of the hosts.
        let mut sum = [0];
        world.allreduce(&[1_u32 << world.rank()], &mut sum, staunch::Op::sum()).unwrap();
        assert_eq!(sum, [(1 << world.size()) - 1]);
        job.finalize().unwrap();
    });
    for hosts in ["aaabb", "ababa", "cabac"] {
        let script = r#"STAUNCH_HOST=$(echo $HOSTS | cut -c$((PMI_RANK + 1))) exec "$@""#;
        let mut command = job_of(hosts.len(), script);
        command.envs([
            ("HOSTS", hosts),
            ("STAUNCH_RAILS", "shm,tcp"),
            ("STAUNCH_INTERFACE", "127.0.0.1"),
        ]);
        Running::start(command).finish().expect(0, &[]);
    }
}
