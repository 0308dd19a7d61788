//! Several threads of a rank in the library at once.

use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use staunch::{ANY_SOURCE, ANY_TAG, CompletionQueue, Error, Op};

use crate::harness::{Program, checked, run, scaled};
use crate::rank::*;

const THREADS: usize = 4;

fn on_threads(work: impl Fn(usize) + Sync) {
    thread::scope(|threads| {
        let work = &work;
        (0..THREADS).for_each(|index| _ = threads.spawn(move || work(index)));
    });
}

#[test]
fn threads_send_receive_and_reduce_at_once() {
    run(&[2, 3], |job| {
        let world = job.world();
        let (next, previous) = neighbours(&world);
        let own = [(); THREADS].map(|()| world.duplicate().unwrap());
        on_threads(|index| {
            for round in 0..scaled(120) {
                let len = [8, 5 * KIB, LONG][(round + index) % 3];
                let (data, mut buffer) = (pattern(round + index, len), vec![0; len]);
                world.send_receive(&data, next, &mut buffer, previous, index as u32).unwrap();
                assert_pattern(&buffer, round + index);

                let op = if round % 2 == 0 { Op::sum() } else { Op::custom(|a, b| a + b) };
                let mut sum = [round + index];
                own[index].duplicate().unwrap().allreduce_in_place(&mut sum, op).unwrap();
                assert_eq!(sum, [(round + index) * world.size()]);
            }
        });
    });
}

#[test]
fn threads_that_claim_get_each_message_once() {
    run(&[2], |job| {
        let (world, each) = (job.world(), scaled(500));
        if world.rank() == 1 {
            let send = |at| world.send(&pattern(at, at * 997 % LONG), 0, at as u32).unwrap();
            return on_threads(|index| (index * each..(index + 1) * each).for_each(send));
        }
        let seen = Mutex::new(Vec::new());
        on_threads(|_| {
            for _ in 0..each {
                let message = world.claim(ANY_SOURCE, ANY_TAG).unwrap();
                let at = message.status().tag as usize;
                assert!(message.receive_vec::<u8>().unwrap() == pattern(at, at * 997 % LONG));
                seen.lock().unwrap().push(at);
            }
        });
        let mut seen = seen.into_inner().unwrap();
        seen.sort_unstable();
        assert!(seen.into_iter().eq(0..THREADS * each));
    });
}

#[test]
fn threads_drain_one_completion_queue() {
    run(&[2, 3], |job| {
        let (world, count) = (job.world(), scaled(1000));
        let (next, previous) = neighbours(&world);
        let len = |at: usize| if at.is_multiple_of(10) { LONG } else { at };
        let (queue, seen) = (CompletionQueue::new(), Mutex::new(Vec::new()));
        for at in 0..count {
            queue.add(world.start_receive_owned(vec![0; len(at)], previous, at as u32), at as u64);
        }
        on_threads(|index| {
            for at in (index..count).step_by(THREADS) {
                let send = world.start_send_owned(pattern(at, len(at)), next, at as u32);
                queue.add(send, at as u64);
            }
            while let Some(done) = queue.poll().or_else(|| queue.wait().unwrap()) {
                let (at, status) = (done.token as usize, done.result.unwrap());
                assert!(done.buffer == pattern(at, len(at)));
                seen.lock().unwrap().push(2 * at + usize::from(status.is_some()));
            }
        });
        let mut seen = seen.into_inner().unwrap();
        seen.sort_unstable();
        assert!(seen.into_iter().eq(0..2 * count));
    });
}

#[test]
fn a_queue_fills_with_no_call_and_cancels_what_it_is_told_to() {
    run(&[2], |job| {
        let world = job.world();
        let other = 1 - world.rank();
        let queue = CompletionQueue::new();
        for tag in 0..3 {
            let buffer = job.allocate::<u32>(1).unwrap();
            queue.add(world.start_receive_owned(buffer, other, tag), tag.into());
        }
        world.send(&[7_u32], other, 0).unwrap();
        wait_until(|| queue.pop().is_some_and(|done| (done.token, done.buffer[0]) == (0, 7)));
        queue.cancel(1);
        let done = queue.wait().unwrap().unwrap();
        assert_eq!((done.token, done.result), (1, Err(Error::Cancelled)));
        drop(queue);
        assert_eq!(counter(job, "engine.requests_held"), 0);
    });
}

/// A wait looks again every few seconds, so a lost wake-up shows as a timeout only when repeated.
#[test]
fn a_sleeping_thread_is_woken_by_a_peer_or_by_another_thread() {
    run(&[2], |job| {
        let world = job.world();
        let (me, other) = (world.rank(), 1 - world.rank());
        for round in 0..scaled(40) {
            let comm = world.duplicate().unwrap();
            on_threads(|index| match index {
                0 => _ = world.receive(&mut [0_u8], other, 0).unwrap(),
                1 => _ = world.claim(me, 0).unwrap(),
                2 => assert_eq!(comm.receive(&mut [0_u8], other, NEVER), Err(Error::Revoked)),
                _ => {
                    // Long enough for the others to fall into their deepest sleep.
                    thread::sleep(Duration::from_millis(12));
                    match round % 3 {
                        0 => world.send(&[0_u8], other, 0).unwrap(),
                        1 => world.send(&[0_u8], me, 0).unwrap(),
                        _ => comm.revoke(),
                    }
                    thread::sleep(Duration::from_millis(2));
                    match round % 3 {
                        0 => world.send(&[0_u8], me, 0).unwrap(),
                        1 => world.send(&[0_u8], other, 0).unwrap(),
                        _ => [me, other].map(|to| world.send(&[0_u8], to, 0).unwrap())[0],
                    }
                    comm.revoke();
                }
            });
        }
    });
}

#[test]
fn finalize_ends_the_calls_of_other_threads() {
    let program = Program::bare(|| {
        let job = checked(staunch::init());
        let world = job.world();
        let me = world.rank();
        let mut owned = world.start_receive_owned(job.allocate::<u8>(8).unwrap(), me, NEVER);
        thread::scope(|threads| {
            let receive = threads.spawn(|| {
                let result = world.receive(&mut [0_u8], me, NEVER);
                mark(&format!("ended {me}"));
                result
            });
            let probe = threads.spawn(|| world.probe(me, NEVER));
            wait_until(|| counter(&job, "engine.requests_held") == 2);
            // The others wait in finalize until their threads have seen that it is hopeless.
            if me == 0 {
                (1..3).for_each(|rank| compute_until(&format!("ended {rank}")));
            }
            job.finalize().unwrap();
            assert_eq!(receive.join().unwrap(), Err(Error::Finalized));
            assert_eq!(probe.join().unwrap(), Err(Error::Finalized));
        });
        assert_eq!(owned.wait(), Err(Error::Finalized));
        assert_eq!(*owned.into_buffer(), [0; 8]);
        assert_eq!(world.barrier(), Err(Error::Finalized));
    });
    program.run(3).expect_survival(&[]);
}
