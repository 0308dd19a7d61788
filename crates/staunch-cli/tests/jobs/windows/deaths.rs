//! What deaths and revokes do to windows.

use rustix::process::{Pid, Signal, getpid, kill_process};
use staunch::{Capability, Error, Level, Op, Result, Window};

use super::{FLAVOURS, Flavour, local};
use crate::harness::{Program, checked, marker, run, scaled, setting};
use crate::rank::*;

#[test]
fn a_death_fails_the_calls_that_involve_the_victim_and_no_others() {
    let program = Program::at(Level::Interactive, |job| {
        let world = job.world();
        let windows = FLAVOURS.map(|flavour| flavour.make::<usize>(&world, 3));
        windows.iter().for_each(|window| _ = window.lock_all().unwrap());
        lose(&world, 1);
        let other = 2 - world.rank();
        for window in &windows {
            assert_eq!(window.failed(), [1]);
            assert_died(window.put(&[1], 1, 0), 1);
            assert_died(window.fetch_and_op(1, 1, 0, Op::sum()), 1);
            assert_died(window.flush(1), 1);
            window.put(&[5], other, 0).unwrap();
            window.flush(other).unwrap();
            assert_died(window.flush_all(), 1);
            assert_died(window.unlock_all(), 1);

            assert_died(window.lock(1), 1);
            _ = window.lock_all().unwrap();
            window.put(&[6], other, 1).unwrap();
            window.unlock_all().unwrap();

            window.post(&[1, other]).unwrap();
            window.start(&[1, other]).unwrap();
            window.put(&[7], other, 2).unwrap();
            assert_died(window.complete(), 1);
            assert_died(window.wait(), 1);
            assert_eq!(local(window, 0, 3), [5, 6, 7]);
            assert_died(window.fence(), 1);
        }
        let has = |capability| windows[0].supports(capability);
        assert!(has(Capability::Survive) && has(Capability::Events));
        assert!(!has(Capability::FailAtomic) && !has(Capability::Shrink));
        windows.into_iter().for_each(|window| window.free().unwrap());

        assert_died(world.allocate_window::<u8>(1), 1);
        world.recover().unwrap();
        let window = world.allocate_shared_window::<u8>(1).unwrap();
        window.fence().unwrap();
        window.put(&[9], other, 0).unwrap();
        assert_died(window.put(&[9], 1, 0), 1);
        window.fence().unwrap();
        assert_eq!(window.into_vec().unwrap(), [9]);
    });
    program.run(3).expect_survival(&[1]);
}

#[test]
fn the_lock_of_a_dead_holder_passes_on_with_a_warning() {
    let program = Program::new(|job| {
        let world = job.world();
        let windows = FLAVOURS.map(|flavour| flavour.make::<u8>(&world, 2));
        match world.rank() {
            0 => compute_until("mended"),
            1 => {
                for window in &windows {
                    _ = window.lock(0).unwrap();
                    window.put(&[1], 0, 0).unwrap();
                    window.flush(0).unwrap();
                }
                mark("locked");
                compute_until("asking");
                die();
            }
            _ => {
                compute_until("locked");
                mark("asking");
                for window in &windows {
                    let mut halves = [9; 2];
                    assert_eq!(window.lock(0).unwrap().orphaned_by, Some(1));
                    window.get(&mut halves, 0, 0).unwrap();
                    assert_eq!(halves, [1, 0]);
                    window.unlock(0).unwrap();
                    assert_eq!(window.lock(0).unwrap().orphaned_by, None);
                    window.unlock(0).unwrap();
                }
                mark("mended");
            }
        }
    });
    program.run(3).expect_survival(&[1]);
}

#[test]
fn a_revoke_ends_every_wait_and_then_free_needs_no_one() {
    run(&[4], |job| {
        let world = job.world();
        let window = world.create_window(vec![3_u8; LONG]).unwrap();
        if world.rank() == 0 {
            _ = window.lock(0).unwrap();
        }
        meet("locked", 0..4);
        let ended = match world.rank() {
            0 => {
                window.revoke();
                (1..4).for_each(|rank| compute_until(&format!("freed {rank}")));
                window.put(&[1], 0, 0)
            }
            1 => window.lock(0).map(drop),
            2 => window.start(&[0]),
            _ => window.fence(),
        };
        assert_eq!((ended, window.is_revoked()), (Err(Error::Revoked), true));
        assert!(is_all(&window.into_vec().unwrap(), 3));
        mark(&format!("freed {}", world.rank()));
        assert_works(&world);
    });
}

#[test]
fn a_rank_that_finalizes_gives_up_its_lock_and_its_part() {
    let program = Program::new(|job| {
        let window = job.world().allocate_window::<u8>(1).unwrap();
        if number() == 1 {
            _ = window.lock(0).unwrap();
            mark("locked");
            return std::mem::forget(window);
        }
        compute_until("locked");
        assert_eq!(window.lock(0).unwrap().orphaned_by, Some(1));
        window.unlock(0).unwrap();
        window.post(&[1]).unwrap();
        assert!(matches!(window.wait(), Err(Error::Left { rank: 1, .. })));
        window.free().unwrap();
    });
    program.run(2).expect_survival(&[]);
}

#[test]
fn a_lock_of_all_takes_nothing_once_another_thread_has_entered_finalize() {
    let program = Program::bare(|| {
        let job = checked(staunch::init());
        let world = job.world();
        let window = world.allocate_window::<u8>(1).unwrap();
        let await_leaving = || {
            let received = world.receive(&mut [0_u8], 1, NEVER);
            assert!(matches!(received, Err(Error::Left { rank: 1, .. })), "{received:?}");
        };
        if number() == 0 {
            _ = window.lock(0).unwrap();
        }
        meet("locked", 0..3);
        // Rank 0 is stopped meanwhile, so its refusal reaches a rank that has left, which asks again.
        match number() {
            0 => {
                mark("stopping 0");
                kill_process(getpid(), Signal::STOP).unwrap();
                await_leaving();
                for target in [1, 2].repeat(20) {
                    window.unlock(0).unwrap();
                    _ = window.lock(0).unwrap();
                    _ = window.lock_shared(target).unwrap();
                    window.unlock(target).unwrap();
                }
                window.unlock(0).unwrap();
                mark("unlocked");
            }
            1 => {
                await_stop(0);
                return std::thread::scope(|scope| {
                    let locker = scope.spawn(|| window.lock_all());
                    wait_until(|| window.flush(1).is_ok());
                    job.finalize().unwrap();
                    assert_eq!(locker.join().unwrap(), Err(Error::Finalized));
                });
            }
            _ => {
                await_leaving();
                let stopped = marker("stopping 0".as_ref()).and_then(Pid::from_raw);
                kill_process(stopped.unwrap(), Signal::CONT).unwrap();
                compute_until("unlocked");
            }
        }
        std::mem::forget(window);
        job.finalize().unwrap();
    });
    program.run(3).expect_survival(&[]);
}

#[test]
fn a_window_that_is_dropped_after_a_death_does_not_pass_its_lock_on_as_sound() {
    let program = Program::new(|job| {
        let world = job.world();
        let window = world.allocate_window::<u8>(2).unwrap();
        lose(&world, 1);
        if world.rank() == 0 {
            _ = window.lock(2).unwrap();
            window.put(&[1], 2, 0).unwrap();
            mark("half written");
        } else {
            compute_until("half written");
            assert_eq!(window.lock(2), Err(Error::Revoked));
        }
    });
    program.run(3).expect_survival(&[1]);
}

#[test]
fn a_fence_fails_though_the_ranks_that_saw_the_death_have_gone_on_to_free() {
    let program = Program::new(|job| {
        let world = job.world();
        let window = world.allocate_window::<u8>(1).unwrap();
        lose(&world, 3);
        if world.rank() == 1 {
            assert_died(window.fence(), 3);
        }
        window.free().unwrap();
    });
    program.run(5).expect_survival(&[3]);
}

/// Each rank has a record, all of whose words are the same between two holders of its lock, and
/// before it a count of each origin's visits. Gives the count of this one's.
fn visit(window: &Window<u64>, target: usize, victim: usize) -> Result<u64> {
    let (start, mut record) = (window.size(), vec![0; RECORD]);
    let grant = window.lock(target)?;
    let mut work = || {
        window.get(&mut record, target, start)?;
        let is_whole = record[1..] == record[..RECORD - 1];
        assert!(grant.orphaned_by == Some(victim) || is_whole && grant.orphaned_by.is_none());
        for (at, part) in vec![record[0] + 1; RECORD].chunks(RECORD / 4).enumerate() {
            window.put(part, target, start + at * RECORD / 4)?;
        }
        window.fetch_and_op(1, target, window.rank(), Op::sum())
    };
    let visits = work();
    window.unlock(target).and(visits)
}

const RECORD: usize = 2 * KIB;

#[test]
fn a_kill_at_any_moment_leaves_the_others_their_locks_and_their_data() {
    const RANKS: usize = 4;
    let program = Program::new(|job| {
        let (world, victim) = (job.world(), setting("VICTIM").unwrap());
        let flavour: Flavour = FLAVOURS[setting::<usize>("RUN").unwrap() % 3];
        let window = flavour.make::<u64>(&world, RANKS + RECORD);
        meet("ready", 0..RANKS);
        let (mut visits, mut rounds_left) = ([0; RANKS], 5);
        while rounds_left > 0 {
            for target in (0..RANKS).map(|step| (world.rank() + step) % RANKS) {
                match visit(&window, target, victim) {
                    Ok(earlier) => {
                        assert_eq!(earlier, std::mem::replace(&mut visits[target], earlier + 1))
                    }
                    error => {
                        assert_died(error, victim);
                        assert_eq!(target, victim);
                        rounds_left -= 1;
                    }
                }
            }
        }
        window.free().unwrap();
        assert_works(&world.shrink().unwrap());
    });
    for run in 0..setting("STAUNCH_TEST_KILL_RUNS").unwrap_or(scaled(6).max(3)) {
        let victim = fastrand::usize(..RANKS);
        let mut job = program.with("VICTIM", victim).with("RUN", run).start(RANKS);
        let pids: Vec<_> = (0..RANKS).map(|rank| job.marked(&format!("ready {rank}"))).collect();
        std::thread::sleep(std::time::Duration::from_micros(fastrand::u64(..30_000)));
        kill_process(Pid::from_raw(pids[victim]).unwrap(), Signal::KILL).unwrap();
        job.finish().expect_survival(&[victim]);
    }
}
