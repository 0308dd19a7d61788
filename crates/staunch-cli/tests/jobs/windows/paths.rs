//! Passive targets, ranks on different rails, and connections that break.

use staunch::{Communicator, Job, Op, Window};

use super::{FLAVOURS, Flavour, local};
use crate::harness::{Program, rail, run, scaled};
use crate::rank::*;

fn has_rdma() -> bool {
    matches!(&*rail(), "verbs" | "fabric")
}

#[test]
fn a_target_that_computes_is_served() {
    run(&[2], |job| {
        let world = job.world();
        for flavour in FLAVOURS {
            let (window, done) = (flavour.make::<u8>(&world, LONG), format!("{flavour:?}"));
            if world.rank() == 0 {
                compute_until(&done);
                assert_eq!(local(&window, 0, 2), [3, 9]);
            } else {
                let mut back = vec![0; LONG];
                _ = window.lock(0).unwrap();
                window.put(&pattern(1, LONG), 0, 0).unwrap();
                window.flush(0).unwrap();
                window.get(&mut back, 0, 0).unwrap();
                assert_pattern(&back, 1);
                window.accumulate(&[1, 5], 0, 0, Op::replace()).unwrap();
                assert_eq!(window.fetch_and_op(2, 0, 0, Op::sum()), Ok(1));
                assert_eq!(window.compare_and_swap(4, 8, 0, 1), Ok(5));
                assert_eq!(window.compare_and_swap(5, 9, 0, 1), Ok(5));
                assert_eq!(window.fetch_and_op(0, 0, 1, Op::keep()), Ok(9));
                window.unlock(0).unwrap();
                mark(&done);
            }
            window.free().unwrap();
        }
    });
}

#[test]
fn puts_and_gets_cost_the_target_nothing_where_the_rail_allows() {
    const ROUNDS: u64 = 8;
    run(&[2], |job| {
        let world = job.world();
        for flavour in FLAVOURS {
            let window = flavour.make::<u8>(&world, LONG);
            let mut back = vec![0; LONG];
            let mut round = |seed: u64| {
                let len = [8, LONG][seed as usize % 2];
                window.put(&pattern(seed as usize, len), 0, 0).unwrap();
                window.flush(0).unwrap();
                window.get(&mut back[..len], 0, 0).unwrap();
                assert_pattern(&back[..len], seed as usize);
            };
            _ = window.lock_all().unwrap();
            // The first may have to fetch a key.
            (0..world.rank() as u64).for_each(&mut round);
            let counts = |when| {
                meet(&format!("{flavour:?} {when}"), 0..2);
                let counts = ["window_accesses", "failed_accesses", "pieces_served"];
                let counts = counts.map(|name| counter(job, &format!("engine.{name}")));
                meet(&format!("{flavour:?} {when} read"), 0..2);
                counts
            };
            let before = counts("before");
            (0..ROUNDS * world.rank() as u64).for_each(&mut round);
            let after = counts("after");
            let [taken, failed, served] = std::array::from_fn(|at| after[at] - before[at]);
            let is_mapped = rail() == "shm" && matches!(flavour, Flavour::Allocated);
            if world.rank() == 1 {
                assert_eq!(
                    [taken, failed],
                    [if has_rdma() { 2 * ROUNDS } else { 0 }, 0],
                    "{flavour:?}"
                );
            } else {
                assert_eq!(served == 0, has_rdma() || is_mapped, "{flavour:?}: {served}");
            }
            window.unlock_all().unwrap();
            window.free().unwrap();
        }
    });
}

/// Every rank changes three counters of rank 0 so many times, each in another way, and calls
/// `disturb` now and then. No change may be lost, or made twice.
fn count_together(world: &Communicator, window: Window<u64>, rounds: usize, disturb: impl Fn()) {
    let mut tickets = Vec::new();
    for round in 0..rounds {
        _ = window.lock_all().unwrap();
        window.accumulate(&[1; 40], 0, 8, Op::sum()).unwrap();
        if round % 8 == 3 {
            disturb();
        }
        tickets.push(window.fetch_and_op(1, 0, 0, Op::sum()).unwrap());
        let mut expected = 0;
        while let found = window.compare_and_swap(expected, expected + 1, 0, 1).unwrap()
            && found != expected
        {
            expected = found;
        }
        window.unlock_all().unwrap();

        let mut plain = [0];
        assert_eq!(window.lock(0).unwrap().orphaned_by, None);
        window.get(&mut plain, 0, 2).unwrap();
        window.put(&[plain[0] + 1], 0, 2).unwrap();
        if round % 8 == 7 {
            disturb();
        }
        window.unlock(0).unwrap();
    }
    let mut all = vec![0; rounds * world.size()];
    world.allgather(&tickets, &mut all).unwrap();
    all.sort_unstable();
    let total = all.len() as u64;
    assert!(all.into_iter().eq(0..total));
    if world.rank() == 0 {
        assert_eq!(
            (local(&window, 0, 3), local(&window, 8, 40)),
            (vec![total; 3], vec![total; 40])
        );
    }
    window.free().unwrap();
}

#[test]
fn atomics_and_locks_hold_among_ranks_on_different_rails() {
    let program = Program::bare(|| {
        let job = staunch::init().unwrap();
        let world = job.world();
        let neighbour = job.rail_to(world.rank() ^ 1).unwrap();
        assert!(neighbour == "shm" && job.rail_to(world.rank() ^ 2).unwrap() != "shm");
        for flavour in FLAVOURS {
            count_together(&world, flavour.make(&world, 48), scaled(20).max(8), || ());
        }
        assert!(world.allocate_shared_window::<u8>(1).is_err());
        job.finalize().unwrap();
    });
    let network = if rail() == "shm" { "tcp".into() } else { rail() };
    let program = program.on_hosts_of(2).with("STAUNCH_RAILS", format!("shm,{network}"));
    program.run(4).expect_survival(&[]);
}

/// Breaks this rank's connections: it shuts their sockets, or withdraws what an adapter may read.
fn break_connections(job: &Job, window: &Window<u8>) {
    if has_rdma() {
        let target = (job.world().rank() + 1) % window.size();
        let data = pattern(0, LONG);
        _ = staunch::scope(|scope| {
            window.start_put(scope, &data, target, 0)?;
            window.revoke();
            Ok(())
        });
        return;
    }
    for descriptor in std::fs::read_dir("/proc/self/fd").unwrap().flatten() {
        let descriptor = descriptor.file_name().to_str().unwrap().parse().unwrap();
        // SAFETY: the address has the room that is stated, and a shutdown closes no descriptor.
        unsafe {
            let mut peer: libc::sockaddr_storage = std::mem::zeroed();
            let mut len = size_of_val(&peer) as libc::socklen_t;
            if libc::getpeername(descriptor, (&raw mut peer).cast(), &raw mut len) == 0
                && matches!(peer.ss_family.into(), libc::AF_INET | libc::AF_INET6)
            {
                libc::shutdown(descriptor, libc::SHUT_RDWR);
            }
        }
    }
}

#[test]
fn connections_that_break_apply_nothing_twice() {
    const ROUNDS: usize = 16;
    let program = Program::new(|job| {
        let world = job.world();
        let doomed = |_| {
            let window = Flavour::Created.make::<u8>(&world, LONG);
            _ = window.lock_all().unwrap();
            window
        };
        // A put that ends before its revoke breaks nothing.
        let mut breaks = [0];
        while breaks == [0] {
            // Each rank has its own share of these to revoke.
            let doomed: Vec<_> = (0..world.size() * ROUNDS / 4).map(doomed).collect();
            let own =
                std::cell::RefCell::new(doomed.iter().skip(world.rank()).step_by(world.size()));
            let disturb = || break_connections(job, own.borrow_mut().next().unwrap());
            count_together(&world, Flavour::Allocated.make(&world, 48), ROUNDS, disturb);
            breaks = [counter(job, "engine.breaks") + counter(job, "engine.failed_accesses")];
            world.allreduce_in_place(&mut breaks, Op::sum()).unwrap();
        }
    });
    let network = if rail() == "shm" { "tcp".into() } else { rail() };
    program.with("STAUNCH_RAILS", network).run(3).expect_survival(&[]);
}
