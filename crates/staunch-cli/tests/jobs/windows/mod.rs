//! One-sided windows: what they do, what deaths do to them, and what each rail makes of them.

mod deaths;
mod paths;

use staunch::{Communicator, Element, Error, Op, Window, scope};

use crate::harness::{Program, run, scaled};
use crate::rank::*;

#[derive(Clone, Copy, Debug)]
enum Flavour {
    Allocated,
    Created,
    Dynamic,
}

const FLAVOURS: [Flavour; 3] = [Flavour::Allocated, Flavour::Created, Flavour::Dynamic];

impl Flavour {
    /// A window of `len` zeros here, which every member may use at once.
    fn make<T: Element>(self, comm: &Communicator, len: usize) -> Window<T> {
        match self {
            Self::Allocated => comm.allocate_window(len).unwrap(),
            Self::Created => comm.create_window(vec![T::new_zeroed(); len]).unwrap(),
            Self::Dynamic => {
                let window = comm.create_dynamic_window().unwrap();
                window.attach(vec![T::new_zeroed(); len], 0).unwrap();
                comm.barrier().unwrap();
                window
            }
        }
    }
}

fn local<T: Element>(window: &Window<T>, offset: usize, len: usize) -> Vec<T> {
    let mut elements = vec![T::new_zeroed(); len];
    window.read_local(&mut elements, offset).unwrap();
    elements
}

#[track_caller]
fn assert_invalid<T: std::fmt::Debug>(result: staunch::Result<T>) {
    assert!(matches!(result, Err(Error::InvalidArgument(_))), "{result:?}");
}

#[test]
fn puts_and_gets_of_any_length_are_complete_after_a_fence() {
    run(&[1, 3], |job| {
        let (world, long) = (job.world(), scaled(2 * MIB).max(600 * KIB) + 3);
        let (next, previous) = neighbours(&world);
        for flavour in FLAVOURS {
            let window = flavour.make::<u8>(&world, long + 2);
            for len in [0, 1, 8, KIB + 1, 70 * KIB, long] {
                window.fence().unwrap();
                window.put(&pattern(world.rank() + len, len), next, 1).unwrap();
                window.fence().unwrap();
                assert_pattern(&local(&window, 1, len), previous + len);
                assert_eq!((local(&window, 0, 1), local(&window, len + 1, 1)), (vec![0], vec![0]));
                let mut back = vec![0; len];
                window.get(&mut back, next, 1).unwrap();
                assert_pattern(&back, world.rank() + len);
            }
            window.free().unwrap();
        }
    });
}

#[test]
fn post_and_start_involve_only_the_ranks_that_they_name() {
    run(&[3], |job| {
        let world = job.world();
        for flavour in FLAVOURS {
            let window = flavour.make::<usize>(&world, 1);
            for round in (1..20).filter(|_| world.rank() < 2) {
                let other = 1 - world.rank();
                window.post(&[other]).unwrap();
                window.start(&[other]).unwrap();
                window.put(&[round], other, 0).unwrap();
                assert_invalid(window.put(&[round], 2, 0));
                window.complete().unwrap();
                if round % 2 == 0 {
                    window.wait().unwrap();
                } else {
                    wait_until(|| window.test().unwrap());
                }
                assert_eq!(local(&window, 0, 1), [round]);
            }
            window.free().unwrap();
        }
    });
}

#[test]
fn a_shared_window_is_one_array_to_every_member() {
    run(&[3], |job| {
        let world = job.world();
        let window = world.allocate_shared_window::<u16>([3, 0, 2][world.rank()]).unwrap();
        let own = vec![world.rank() as u16 + 1; window.len_of(world.rank()).unwrap()];
        window.write_local(&own, 0).unwrap();
        window.fence().unwrap();
        assert_eq!(window.as_ptr(2).unwrap().len(), 2);
        // SAFETY: the window has five elements from there, which no one changes any more.
        assert_eq!(unsafe { window.as_ptr(0).unwrap().cast::<[u16; 5]>().read() }, [1, 1, 1, 3, 3]);
        assert_eq!(window.into_vec().unwrap(), own);
    });
}

#[test]
fn wrong_calls_are_refused_and_change_nothing() {
    run(&[2], |job| {
        let (world, other) = (job.world(), 1 - number());
        assert!(matches!(
            world.allocate_window::<u64>([1, usize::MAX][other]),
            Err(Error::Memory(_))
        ));
        assert_invalid([Communicator::allocate_window::<u8>, Communicator::allocate_shared_window]
            [other](&world, 1));
        for flavour in FLAVOURS {
            let window = flavour.make::<u32>(&world, 4 + world.rank());
            let closers = [Window::complete, Window::wait, Window::unlock_all, Window::flush_all];
            closers.iter().for_each(|close| assert_invalid(close(&window)));
            assert_invalid(window.put(&[1], other, 0));
            assert_invalid(window.unlock(other));
            assert_invalid(window.lock(2));
            assert_invalid(window.detach(1));
            assert_invalid(window.attach(vec![0], 3));

            _ = window.lock(other).unwrap();
            assert_invalid(window.lock_shared(other));
            assert_invalid(window.lock_all());
            assert_invalid(window.fence());
            assert_invalid(window.start(&[]));
            assert_invalid(window.flush(world.rank()));
            assert_invalid(window.accumulate(&[1], other, 0, Op::custom(|it, _| it)));
            assert_invalid(window.get_accumulate(&[1], &mut [], other, 0, Op::sum()));
            for offset in [3 + other, 1 << 40, usize::MAX / 4, usize::MAX] {
                assert_eq!(window.get(&mut [0; 2], other, offset), Err(Error::OutOfWindow));
                // Only the target knows what a dynamic window has.
                let put = window.put(&[1; 2], other, offset).and_then(|()| window.flush(other));
                assert_eq!(put, Err(Error::OutOfWindow));
            }
            window.unlock(other).unwrap();
            world.barrier().unwrap();
            assert_eq!(local(&window, 0, 4), [0; 4]);
            assert_eq!(window.read_local(&mut [0; 6], 0), Err(Error::OutOfWindow));
            window.free().unwrap();
        }
    });
}

#[test]
fn memory_that_is_detached_is_left_alone() {
    run(&[2], |job| {
        let (world, other) = (job.world(), 1 - number());
        let window = world.create_dynamic_window::<u8>().unwrap();
        _ = window.lock_all().unwrap();
        for round in 0..4 {
            window.attach(vec![0; LONG], 100).unwrap();
            world.barrier().unwrap();
            // The first brings the key, with which a rail can do the second.
            for _ in 0..2 {
                window.put(&pattern(round, LONG), other, 100).unwrap();
                window.flush(other).unwrap();
            }
            world.barrier().unwrap();
            let detached = window.detach(100).unwrap();
            world.barrier().unwrap();
            window.put(&[1; 8], other, 100).unwrap();
            assert_eq!(window.flush(other), Err(Error::OutOfWindow));
            world.barrier().unwrap();
            assert_pattern(&detached, round);
        }
        window.unlock_all().unwrap();
    });
}

#[test]
fn a_window_that_is_dropped_serves_the_others_until_they_are_done() {
    run(&[2], |job| {
        let (world, held) = (job.world(), counter(job, "engine.communicators_held"));
        let window = world.create_window(vec![7_u8; LONG]).unwrap();
        if world.rank() == 0 {
            drop(window);
            mark("dropped");
        } else {
            compute_until("dropped");
            let mut bytes = vec![0; LONG];
            _ = window.lock(0).unwrap();
            window.get(&mut bytes, 0, 0).unwrap();
            window.unlock(0).unwrap();
            assert!(is_all(&bytes, 7));
            assert!(matches!(window.fence(), Err(Error::Left { rank: 0, .. })));
            window.free().unwrap();
        }
        wait_until(|| counter(job, "engine.communicators_held") == held);
        assert_eq!(counter(job, "engine.requests_held"), 0);
    });
}

#[test]
fn a_flood_of_operations_takes_bounded_memory_and_loses_none() {
    let peak_kib = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim_end_matches("kB").trim().parse::<usize>().unwrap()
    };
    let program = Program::new(|job| {
        let (world, count) = (job.world(), scaled(40_000) as u64);
        let window = world.create_window(vec![0_u64; 128]).unwrap();
        _ = window.lock_all().unwrap();
        let flood =
            |count| (0..count).for_each(|_| window.accumulate(&[1; 128], 0, 0, Op::sum()).unwrap());
        flood(count / 8);
        let before = peak_kib();
        flood(count);
        window.unlock_all().unwrap();
        world.barrier().unwrap();
        // To keep them all would take 50 MiB.
        assert!(peak_kib() < before + 12 * KIB, "{before} KiB became {}", peak_kib());
        let total = if world.rank() == 0 { 2 * (count + count / 8) } else { 0 };
        assert_eq!(window.into_vec().unwrap(), [total; 128]);
    });
    program.run(2).expect_survival(&[]);
}

#[test]
fn threads_share_an_epoch() {
    run(&[2], |job| {
        let (world, rounds) = (job.world(), scaled(100));
        for flavour in FLAVOURS {
            let window = &flavour.make::<usize>(&world, 4);
            _ = window.lock_all().unwrap();
            let work = |thread: usize| {
                for round in 0..rounds {
                    let (other, data, mut back) = (1 - number(), [round], [0]);
                    scope(|scope| {
                        window.start_put(scope, &data, other, thread)?;
                        window.start_accumulate(scope, &[1], 0, 0, Op::sum()).map(drop)
                    })
                    .unwrap();
                    window.flush(other).unwrap();
                    scope(|scope| window.start_get(scope, &mut back, other, thread)?.wait())
                        .unwrap();
                    assert_eq!(back, data);
                }
            };
            std::thread::scope(|all| (1..4).for_each(|it| _ = all.spawn(move || work(it))));
            window.unlock_all().unwrap();
            world.barrier().unwrap();
            assert_eq!(local(window, 0, 1), [[6 * rounds, 0][number()]]);
        }
    });
}
