//! A call that meets a limit changes nothing, and can be tried again.

use std::fmt::Debug;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use staunch::{CompletionQueue, Error, ErrorClass, Level, Op, Result, scope};

use crate::harness::Program;
use crate::rank::*;

const BOUND: usize = 8;

#[track_caller]
fn assert_exhausted<T: Debug>(result: Result<T>, naming: &str) {
    let error = result.unwrap_err();
    assert_eq!((error.class(), error.is_fault()), (Some(ErrorClass::Exhausted), false), "{error}");
    assert!(error.to_string().contains(naming), "{error}");
}

#[track_caller]
fn assert_full<T: Debug>(result: Result<T>) {
    assert_exhausted(result, "STAUNCH_MAX_REQUESTS");
}

fn with_limit<T>(resource: Resource, limit: usize, body: impl FnOnce() -> T) -> T {
    let usual = getrlimit(resource);
    setrlimit(resource, Rlimit { current: Some(limit as u64), ..usual }).unwrap();
    let value = body();
    setrlimit(resource, usual).unwrap();
    value
}

/// Runs `body` with room for only so many more bytes.
fn with_memory<T>(room: usize, body: impl FnOnce() -> T) -> T {
    let statm = std::fs::read_to_string("/proc/self/statm").unwrap();
    let pages: usize = statm.split(' ').next().unwrap().parse().unwrap();
    with_limit(Resource::As, pages * rustix::param::page_size() + room, body)
}

#[test]
fn a_full_request_table_refuses_every_start_but_a_repair_and_changes_nothing() {
    let program = Program::new(|job| {
        let (world, other) = (job.world(), 1 - number());
        if number() == 1 {
            world.send(&[7_u8], 0, 0).unwrap();
            world.agree(1).unwrap();
        } else {
            world.probe(1, 0).unwrap();
            let hold = |_| world.start_receive_owned(vec![0_u8], 1, NEVER);
            let mut held = Vec::from_iter((0..BOUND).map(hold));
            let (long, mut byte, mut sum) = (pattern(0, LONG), [0_u8], [1]);
            assert_full(world.send(&long, 1, 0));
            assert_full(world.send_synchronous(&[0_u8], 1, 0));
            assert_full(world.receive(&mut byte, 1, 0));
            assert_full(world.receive_piggybacked(&mut byte, 1, 0));
            assert_full(world.barrier());
            assert_full(world.allreduce_in_place(&mut sum, Op::sum()));
            assert_full(world.duplicate());
            assert_full(world.split(Some(0), 0));
            assert_full(world.start_barrier().wait());
            assert_full(world.start_duplicate().wait());
            let starts = scope(|scope| {
                assert_full(world.start_send(scope, &long, 1, 0));
                assert_full(world.start_receive(scope, &mut byte, 1, 0));
                assert_full(world.start_broadcast(scope, &mut sum, 0));
                Ok(())
            });
            assert_eq!((starts, byte, sum), (Ok(()), [0], [1]));

            let mut send = world.start_send_owned(long.clone(), 1, 0);
            let queue = CompletionQueue::new();
            queue.add(world.start_receive_owned(vec![3_u8], 1, 0), 0);
            assert_eq!(counter(job, "engine.requests_held"), BOUND as u64);
            assert_full(send.wait());
            let done = queue.pop().unwrap();
            assert_full(done.result);
            assert_eq!((send.into_buffer(), done.buffer), (long, vec![3]));
            assert_eq!(world.agree(1).unwrap().into_result(), Ok(1));

            // An exchange needs room for both its halves, and a receive for only one.
            held.pop();
            assert_full(world.send_receive(&[0_u8], 1, &mut byte, 1, 0));
            world.receive(&mut byte, 1, 0).unwrap();
            assert_eq!(byte, [7]);
        }
        // Nothing was sent, and no collective lost its place.
        assert_works(&world);
        assert_works(&world.duplicate().unwrap());
        assert_eq!(world.try_probe(other, 0), Ok(None));
        world.barrier().unwrap();
    });
    program.with("STAUNCH_MAX_REQUESTS", BOUND).run(2).expect_survival(&[]);
}

#[test]
fn a_bound_on_requests_that_makes_no_sense_is_named() {
    let program = Program::bare(|| {
        let Err(Error::Start(why)) = staunch::init() else { panic!("it started") };
        assert!(why.starts_with("STAUNCH_MAX_REQUESTS is `") && why.contains("from 2 to"), "{why}");
    });
    for bad in ["1", "-5", "many", "99999999999"] {
        program.with("STAUNCH_MAX_REQUESTS", bad).run(1).expect_passed(1);
    }
}

#[test]
fn an_allocation_at_a_limit_can_be_tried_again_and_an_impossible_one_cannot() {
    let program = Program::new(|job| {
        let allocate = || job.allocate::<u8>(80 * MIB).map(|memory| memory.len());
        // Only the first allocation needs a descriptor.
        assert_exhausted(with_limit(Resource::Nofile, 3, allocate), "open files");
        assert_exhausted(with_memory(8 * MIB, allocate), "cannot allocate");
        assert_eq!(allocate(), Ok(80 * MIB));
        assert!(matches!(job.allocate::<u8>(1 << 60), Err(Error::Memory(_))));
    });
    program.run(1).expect_survival(&[]);
}

#[test]
fn a_want_of_memory_for_staging_loses_no_message_and_no_collective() {
    // More than the allocator can have in reserve.
    const LEN: usize = 72 * MIB;
    let program = Program::at(Level::FailAtomic, |job| {
        let (world, mut buffer) = (job.world(), vec![0_u8; LEN]);
        if number() == 1 {
            buffer[LEN - 1] = 7;
            world.send(&buffer, 0, 0).unwrap();
        } else {
            world.probe(1, 0).unwrap();
            with_memory(8 * MIB, || {
                assert_exhausted(world.receive(&mut buffer, 1, 0), "memory");
                assert_exhausted(world.claim(1, 0).unwrap().receive(&mut buffer), "memory");
                assert_exhausted(world.send_receive(&[0], 1, &mut buffer, 1, 0), "memory");
                assert_exhausted(world.broadcast(&mut buffer, 1), "memory");
            });
            world.set_staging(false);
            assert_eq!(
                (world.receive(&mut buffer, 1, 0).unwrap().bytes, buffer[LEN - 1]),
                (LEN, 7)
            );
        }
        assert_works(&world);
    });
    program.run(2).expect_survival(&[]);
}
