//! Nonblocking calls: scopes, owned requests and cancellation.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use staunch::{ANY_TAG, Error, Request, scope};

use crate::harness::{run, scaled};
use crate::messages::both_ways;
use crate::rank::*;

#[test]
fn a_scope_waits_for_dropped_and_forgotten_requests() {
    run(&[2], |job| {
        let world = job.world();
        let other = 1 - world.rank();
        let (data, mut buffers) = (pattern(world.rank(), LONG), [vec![0; LONG], vec![0; LONG]]);
        let [dropped, forgotten] = &mut buffers;
        let value = scope(|scope| {
            world.start_receive(scope, dropped, other, 0)?;
            std::mem::forget(world.start_receive(scope, forgotten, other, 1)?);
            std::mem::forget(world.start_send(scope, &data, other, 0)?);
            world.start_send(scope, &data, other, 1)?;
            Ok(7)
        });
        assert_eq!((value, counter(job, "engine.requests_held")), (Ok(7), 0));
        buffers.iter().for_each(|buffer| assert_pattern(buffer, other));

        // An error that no one waited for is the scope's.
        world.send(&[0_u8; 2], other, 2).unwrap();
        let short = &mut [0_u8];
        let result = scope(|scope| world.start_receive(scope, short, other, 2).map(drop));
        assert!(matches!(result, Err(Error::Truncated { .. })), "{result:?}");
    });
}

#[test]
fn a_scope_that_fails_or_panics_withdraws_its_requests_while_the_peer_computes() {
    run(&both_ways(), |job| {
        let world = job.world();
        for panics in [false, true] {
            let (comm, left) = (world.duplicate().unwrap(), format!("left {panics}"));
            let (data, mut buffer, mut shared) = (pattern(0, LONG), [0_u8; 8], [0_u8; 8]);
            if world.rank() == 0 {
                let result = catch_unwind(AssertUnwindSafe(|| {
                    scope::<()>(|scope| {
                        std::mem::forget(comm.start_receive(scope, &mut buffer, 1, 0)?);
                        comm.start_send(scope, &data, 1, 0)?;
                        comm.start_broadcast(scope, &mut shared, 1)?;
                        if panics { resume_unwind(Box::new(())) } else { Err(Error::Cancelled) }
                    })
                }));
                assert_eq!(result.ok(), (!panics).then_some(Err(Error::Cancelled)));
                assert_eq!(counter(job, "engine.requests_held"), 0);
                mark(&left);
                let mut later = [0_u8; 8];
                comm.receive(&mut later, 1, 0).unwrap();
                assert_eq!((buffer, later), ([0; 8], [1; 8]));
            } else {
                compute_until(&left);
                assert_eq!(comm.try_probe(0, ANY_TAG), Ok(None));
                if world.rank() == 1 {
                    comm.send(&[1_u8; 8], 0, 0).unwrap();
                }
                let result = comm.barrier();
                assert!(matches!(result, Err(Error::Abandoned { rank: 0, .. })), "{result:?}");
            }
            assert_works(&comm.shrink().unwrap());
        }
    });
}

#[test]
fn a_cancelled_request_has_no_effect() {
    run(&both_ways(), |job| {
        let world = job.world();
        let (next, previous) = neighbours(&world);
        let mut receive = world.start_receive_owned(vec![0_u8], previous, 0);
        let mut send = world.start_send_owned(pattern(0, LONG), next, 1);
        world.probe(previous, 1).unwrap();
        world.barrier().unwrap();
        receive.cancel();
        send.cancel();
        assert_eq!((receive.wait(), send.wait()), (Err(Error::Cancelled), Err(Error::Cancelled)));
        world.barrier().unwrap();
        for tag in [0, 1] {
            let mut buffer = [0_u8];
            world.send_receive(&[9], next, &mut buffer, previous, tag).unwrap();
            assert_eq!(buffer, [9]);
        }
        assert_eq!(receive.into_buffer(), [0]);
    });
}

#[test]
fn both_ends_agree_on_a_cancel_that_races_with_the_match() {
    run(&both_ways(), |job| {
        let world = job.world();
        for round in 0..scaled(200) {
            let (tag, mut sent) = (round as u32, [0_u8]);
            world.barrier().unwrap();
            let dawdle = || (0..fastrand::u32(..20)).for_each(|_| _ = world.is_revoked());
            if world.rank() == 0 {
                let mut send = world.start_send_owned(pattern(round, LONG), 1, tag);
                dawdle();
                send.cancel();
                let result = send.wait();
                assert!(matches!(result, Ok(()) | Err(Error::Cancelled)), "{result:?}");
                world.send(&[u8::from(result.is_ok())], 1, NEVER - 1).unwrap();
            } else if world.rank() == 1 {
                dawdle();
                let mut receive = world.start_receive_owned(vec![0; LONG], 0, tag);
                world.receive(&mut sent, 0, NEVER - 1).unwrap();
                receive.cancel();
                assert_eq!(receive.wait().err(), (sent == [0]).then_some(Error::Cancelled));
                let expected = if sent == [0] { vec![0; LONG] } else { pattern(round, LONG) };
                assert!(receive.into_buffer() == expected);
            }
        }
    });
}

#[test]
fn a_dropped_request_keeps_its_buffer_just_as_long_as_it_is_used() {
    run(&both_ways(), |job| {
        let world = job.world();
        let (next, previous) = neighbours(&world);
        let data: Arc<[u8]> = pattern(1, LONG).into();
        let mut registered = job.allocate(LONG).unwrap();
        registered.copy_from_slice(&data);
        drop(world.start_receive_owned(job.allocate::<u8>(LONG).unwrap(), previous, 0));
        world.barrier().unwrap();
        drop(world.start_send_owned(data.clone(), next, 0));
        drop(world.start_send_owned(registered, next, 0));
        drop(world.start_duplicate());
        assert_eq!(Arc::strong_count(&data), 2);
        world.barrier().unwrap();
        for _ in 0..2 {
            assert!(world.claim(previous, 0).unwrap().receive_vec::<u8>().unwrap() == *data);
        }
        wait_until(|| Arc::strong_count(&data) == 1);
        wait_until(|| counter(job, "engine.requests_held") == 0);
        wait_until(|| counter(job, "engine.communicators_held") == 3);
    });
}

#[test]
fn a_forgotten_request_goes_on_in_memory_that_is_never_reused() {
    run(&[2], |job| {
        let world = job.world();
        let other = 1 - world.rank();
        std::mem::forget(world.start_receive_owned(vec![0_u8; LONG], other, 0));
        std::mem::forget(world.start_receive_owned(vec![0_u8; LONG], other, NEVER));
        std::mem::forget(world.start_send_owned(pattern(1, LONG), other, 1));
        let bystanders = [(); 8].map(|()| vec![0x55; LONG]);
        world.barrier().unwrap();
        world.send(&pattern(0, LONG), other, 0).unwrap();
        assert_pattern(&world.claim(other, 1).unwrap().receive_vec().unwrap(), 1);
        world.barrier().unwrap();
        assert!(bystanders.iter().all(|bytes| is_all(bytes, 0x55)));
    });
}

#[test]
fn wait_any_gives_each_request_once_as_it_ends() {
    const ORDER: [usize; 5] = [3, 0, 4, 2, 1];
    run(&[2], |job| {
        let world = job.world();
        if world.rank() == 1 {
            for tag in ORDER {
                world.send(&[tag], 0, tag as u32).unwrap();
                world.barrier().unwrap();
            }
            return;
        }
        let mut buffers = [[9]; 5];
        scope(|scope| {
            let post = |(buffer, tag): (_, u32)| world.start_receive(scope, buffer, 1, tag);
            let buffers = buffers.iter_mut().map(|buffer| &mut buffer[..]);
            let mut requests = buffers.zip(0..).map(post).collect::<Result<Vec<_>, _>>()?;
            for expected in ORDER {
                let (index, status) = Request::wait_any(&mut requests).unwrap();
                assert_eq!((index, status?.tag as usize), (expected, expected));
                world.barrier()?;
            }
            assert!(Request::wait_any(&mut requests).is_none());
            Ok(())
        })
        .unwrap();
        assert_eq!(buffers, [[0_usize], [1], [2], [3], [4]]);
    });
}

#[test]
fn wait_any_gives_sends_that_ended_as_they_started() {
    const SENDS: usize = 20;
    run(&[2], |job| {
        let world = job.world();
        let other = 1 - world.rank();
        world.barrier().unwrap();
        scope(|scope| {
            let start = |_| world.start_send(scope, &[1_u8], other, 0);
            let mut sends = (0..SENDS).map(start).collect::<Result<Vec<_>, _>>()?;
            sends[0].wait()?;
            let ended = std::iter::from_fn(|| Request::wait_any(&mut sends));
            let mut ended: Vec<_> = ended.map(|(index, result)| (index, result.is_ok())).collect();
            ended.sort_unstable();
            assert!(ended.into_iter().eq((1..SENDS).map(|index| (index, true))));
            (0..SENDS).try_for_each(|_| world.receive(&mut [0_u8], other, 0).map(drop))
        })
        .unwrap();
    });
}

#[test]
fn requests_make_progress_while_their_rank_computes() {
    run(&both_ways(), |job| {
        let world = job.world();
        let mut sum = world.start_allreduce_owned(vec![1_u64; LONG / 8], staunch::Op::sum());
        if world.rank() == 0 {
            let receive = world.start_receive_owned(vec![0; huge()], 1, 0);
            let mut send = world.start_send_owned(pattern(0, huge()), 1, 0);
            mark("posted");
            compute_until("done");
            send.wait().unwrap();
            assert_pattern(&receive.into_buffer(), 1);
        } else if world.rank() == 1 {
            compute_until("posted");
            world.send(&pattern(1, huge()), 0, 0).unwrap();
            assert_pattern(&world.claim(0, 0).unwrap().receive_vec().unwrap(), 0);
            sum.wait().unwrap();
            mark("done");
        }
        assert!(sum.into_buffer() == vec![world.size() as u64; LONG / 8]);
    });
}

#[test]
fn the_keeper_does_not_doze_while_a_request_has_no_caller() {
    let keepers_turns = || -> Option<u32> {
        let threads = std::fs::read_dir("/proc/self/task").ok()?.flatten();
        let status = threads
            .filter_map(|thread| std::fs::read_to_string(thread.path().join("status")).ok())
            .find(|status| status.contains("staunch-keeper"))?;
        let sleeps = status.lines().find_map(|it| it.strip_prefix("voluntary_ctxt_switches:"))?;
        sleeps.trim().parse().ok()
    };
    run(&[1], |job| {
        let _posted = job.world().start_receive_owned(vec![0_u8], 0, NEVER);
        // A keeper that dozes takes longer over these than a job may.
        wait_until(|| keepers_turns() > Some(50));
    });
}
