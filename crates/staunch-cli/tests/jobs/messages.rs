//! Sends, receives and probes among living ranks.

use std::collections::BTreeSet;

use staunch::{ANY_SOURCE, ANY_TAG, Error, MAX_TAG, Op, Result, scope};

use crate::harness::{run, scaled};
use crate::rank::*;

/// Each side of every limit of a cache line, an inline send, a frame, a slice and a ring.
fn edges() -> BTreeSet<usize> {
    let limits = [40, 64, 204, 220, 4 * KIB, 8 * KIB, 64 * KIB, 128 * KIB, 256 * KIB, MIB];
    // A synchronous send puts 16 bytes before its data.
    let around = |limit| [limit - 17, limit - 16, limit - 15, limit - 1, limit, limit + 1];
    let lens = limits.into_iter().flat_map(around).filter(|&len| len <= scaled(6 * MIB));
    lens.chain([0, 1, 7, 8, 9, huge()]).collect()
}

/// Shared memory moves long messages in one way among two ranks, and in another when crowded.
pub fn both_ways() -> [usize; 2] {
    [2, std::thread::available_parallelism().unwrap().get().clamp(2, 15) + 1]
}

#[test]
fn every_size_arrives_whole_whether_it_is_expected_or_not() {
    run(&both_ways(), |job| {
        let world = job.world();
        let (next, previous) = neighbours(&world);
        for len in edges() {
            let data = pattern(len + world.rank(), len);
            for (is_expected, is_synchronous) in
                [(true, false), (false, false), (true, true), (false, true)]
            {
                let mut buffer = vec![0x55; len + 64];
                let status = scope(|scope| {
                    let send = || match is_synchronous {
                        true => world.start_send_synchronous(scope, &data, next, 3),
                        false => world.start_send(scope, &data, next, 3),
                    };
                    if !is_expected {
                        send()?;
                        world.probe(previous, 3)?;
                    }
                    let mut receive = world.start_receive(scope, &mut buffer[1..], previous, 3)?;
                    if is_expected {
                        world.barrier()?;
                        send()?;
                    }
                    receive.wait()
                })
                .unwrap();
                assert_eq!((status.source, status.tag, status.bytes), (previous, 3, len));
                assert_pattern(&buffer[1..=len], len + previous);
                assert!(buffer[0] == 0x55 && is_all(&buffer[len + 1..], 0x55));
            }
        }
        assert_eq!(counter(job, "engine.requests_held"), 0);
    });
}

#[test]
fn a_rank_can_send_every_size_to_itself() {
    run(&[1, 2], |job| {
        for comm in [job.world(), job.alone()] {
            for len in edges() {
                let (me, mut buffer) = (comm.rank(), vec![0; len]);
                comm.send_receive(&pattern(len, len), me, &mut buffer, me, 0).unwrap();
                assert_pattern(&buffer, len);
            }
        }
    });
}

#[test]
fn registered_and_plain_buffers_mix() {
    let program = |job: &staunch::Job| {
        let world = job.world();
        let (next, previous) = neighbours(&world);
        for len in [0, 8, 8 * KIB + 1, LONG, huge()] {
            let [mut data, mut buffer] = [(); 2].map(|()| job.allocate(len + 5).unwrap());
            assert!(is_all(&data, 0));
            let (plain_data, mut plain_buffer) = (pattern(world.rank(), len), vec![0; len]);
            data[5..].copy_from_slice(&plain_data);
            for data in [&data[5..], &plain_data] {
                for buffer in [&mut buffer[2..len + 2], &mut plain_buffer] {
                    buffer.copy_from_slice(&vec![0; len]);
                    world.send_receive(data, next, buffer, previous, 0).unwrap();
                    assert_pattern(buffer, previous);
                }
            }
        }
        if job.rail_to(next) == Ok("shm") {
            assert!(counter(job, "shm.bytes_read_mapped") >= 2 * huge() as u64);
        }
        for len in [usize::MAX, usize::MAX / 16] {
            assert!(matches!(job.allocate::<u64>(len), Err(Error::Memory(_))));
        }
    };
    run(&both_ways(), program);
}

#[test]
#[ignore = "needs 9 GiB of memory"]
fn a_message_can_be_over_4_gib() {
    const LEN: usize = (4 << 30) + 4099;
    run(&both_ways(), |job| {
        let world = job.world();
        if world.rank() == 0 {
            world.send(&pattern(1, LEN), 1, 0).unwrap();
        } else if world.rank() == 1 {
            let bytes = world.claim(0, 0).unwrap().receive_vec::<u8>().unwrap();
            assert_eq!(bytes.len(), LEN);
            assert_pattern(&bytes, 1);
        }
    });
}

#[test]
fn messages_do_not_overtake_whatever_their_sizes() {
    run(&[2, 4], |job| {
        let (world, count) = (job.world(), scaled(600));
        let len = |index: usize| [8, LONG, 0, 3 * KIB, 20 * KIB, 1][index % 6];
        if world.rank() > 0 {
            let send = |index| {
                world.start_send_owned(pattern(index + world.rank(), len(index)), 0, index as u32)
            };
            let sends: Vec<_> = (0..count).map(send).collect();
            return sends.into_iter().for_each(|mut send| send.wait().unwrap());
        }
        let (mut seen, mut buffer) = (vec![0; world.size()], vec![0; LONG]);
        for _ in 0..count * (world.size() - 1) {
            let status = world.receive(&mut buffer, ANY_SOURCE, ANY_TAG).unwrap();
            let index = seen[status.source];
            assert_eq!((status.tag as usize, status.bytes), (index, len(index)));
            assert_pattern(&buffer[..status.bytes], index + status.source);
            seen[status.source] += 1;
        }
    });
}

#[test]
fn the_earliest_receive_that_fits_wins() {
    run(&[2], |job| {
        let world = job.world();
        let filters = [(Some(1), Some(5)), (None, Some(5)), (Some(1), None), (None, None)];
        for first in 0..filters.len() {
            if world.rank() == 1 {
                world.barrier().unwrap();
                (0..8_u32).for_each(|index| world.send(&[index], 0, 5).unwrap());
                continue;
            }
            let post = |&(from, tag)| world.start_receive_owned(vec![99_u32], from, tag);
            let misfits = [post(&(Some(0), None)), post(&(None, Some(6)))];
            let fits: Vec<_> = filters.iter().cycle().skip(first).take(8).map(post).collect();
            world.barrier().unwrap();
            let got: Vec<_> = fits.into_iter().map(|it| it.into_buffer()[0]).collect();
            assert_eq!(got, [0, 1, 2, 3, 4, 5, 6, 7]);
            misfits.into_iter().for_each(|mut misfit| assert_eq!(misfit.test(), Ok(None)));
        }
    });
}

#[test]
fn deep_queues_match_in_any_order() {
    run(&[2], |job| {
        let (world, depth) = (job.world(), scaled(10_000) as u32);
        let other = 1 - world.rank();
        let post = |tag| world.start_receive_owned(vec![u32::MAX], other, tag);
        let posted: Vec<_> = (0..depth).map(post).collect();
        world.barrier().unwrap();
        (0..2 * depth).rev().for_each(|tag| world.send(&[tag], other, tag).unwrap());
        assert!(posted.into_iter().map(|it| it.into_buffer()[0]).eq(0..depth));
        assert!(counter(job, "engine.messages_held") >= depth.into());
        assert!((depth..2 * depth).all(|tag| post(tag).into_buffer() == [tag]));
    });
}

#[test]
fn a_short_buffer_gets_the_front_and_an_error() {
    run(&both_ways(), |job| {
        let world = job.world();
        let (next, previous) = neighbours(&world);
        for (len, room) in [(8, 7), (8, 0), (4 * KIB, 1), (LONG, 0), (LONG, 9), (LONG, LONG - 1)] {
            let mut buffer = vec![0x55; len];
            let mut send = world.start_send_owned(pattern(len, len), next, 2);
            let result = world.receive(&mut buffer[..room], previous, 2);
            let Err(Error::Truncated { status, .. }) = result else { panic!("{result:?}") };
            assert_eq!((status.source, status.tag, status.bytes), (previous, 2, len));
            assert_pattern(&buffer[..room], len);
            assert!(is_all(&buffer[room..], 0x55));
            send.wait().unwrap();
        }
    });
}

#[test]
fn a_synchronous_send_ends_only_once_it_has_matched() {
    run(&[2], |job| {
        let world = job.world();
        for len in [0, 8, LONG] {
            let mut bytes = pattern(world.rank(), len);
            let matching = format!("matching {len}");
            if world.rank() == 0 {
                world.send_synchronous(&bytes, 1, 0).unwrap();
                assert!(is_marked(&matching));
            } else {
                // Time for a send that wrongly ends on arrival to do so.
                (0..scaled(2000)).for_each(|_| _ = world.probe(0, 0).unwrap());
                mark(&matching);
                world.receive(&mut bytes, 0, 0).unwrap();
                assert_pattern(&bytes, 0);
            }
        }
    });
}

#[test]
fn a_probe_leaves_a_message_and_a_claim_takes_it() {
    run(&[2], |job| {
        let world = job.world();
        let other = 1 - world.rank();
        for len in [5, LONG] {
            assert_eq!(world.try_probe(ANY_SOURCE, ANY_TAG), Ok(None));
            assert!(world.try_claim(ANY_SOURCE, ANY_TAG).unwrap().is_none());
            world.barrier().unwrap();
            let sends = [0, 1, 2].map(|at| world.start_send_owned(pattern(at, len + at), other, 4));

            let status = world.probe(ANY_SOURCE, ANY_TAG).unwrap();
            assert_eq!((status.source, status.tag, status.bytes), (other, 4, len));
            assert_eq!(world.try_probe(other, 4), Ok(Some(status)));
            let first = world.try_claim(other, ANY_TAG).unwrap().unwrap();
            let second = world.claim(ANY_SOURCE, 4).unwrap();
            assert_eq!((first.status(), second.status().bytes), (status, len + 1));

            let mut third = vec![0; len + 2];
            world.receive(&mut third, other, 4).unwrap();
            assert_pattern(&third, 2);
            drop(second);
            assert!(first.receive_vec::<u8>().unwrap() == pattern(0, len));
            sends.into_iter().for_each(|mut send| send.wait().unwrap());
        }
        assert_eq!(counter(job, "engine.requests_held"), 0);
    });
}

#[test]
fn a_flood_is_bounded_and_holds_up_its_sender() {
    const LEN: usize = 4 * KIB;
    /// The most that a peer may have unreceived, in these messages.
    const CREDIT: usize = 4 * MIB / LEN;
    run(&[2], |job| {
        let (world, count) = (job.world(), CREDIT + scaled(4 * CREDIT));
        if world.rank() == 0 {
            return std::thread::scope(|threads| {
                let flood = threads.spawn(|| {
                    (0..count).for_each(|at| world.send(&pattern(at, LEN), 1, 0).unwrap());
                });
                wait_until(|| counter(job, "engine.sends_without_credit") > 0);
                // Other traffic still gets through.
                world.send_synchronous(&[1_u8], 1, 1).unwrap();
                assert!(!flood.is_finished());
                world.barrier().unwrap();
            });
        }
        world.receive(&mut [0_u8], 0, 1).unwrap();
        world.barrier().unwrap();
        let mut buffer = [0; LEN];
        for at in 0..count {
            assert!(at % 64 > 0 || counter(job, "engine.messages_held") <= CREDIT as u64);
            world.receive(&mut buffer, 0, 0).unwrap();
            assert_pattern(&buffer, at);
        }
    });
}

#[test]
fn a_bad_argument_is_named_and_has_no_effect() {
    #[track_caller]
    fn refused<T: std::fmt::Debug>(result: Result<T>, cause: &str) {
        let is_named = matches!(&result, Err(Error::InvalidArgument(text)) if text.contains(cause));
        assert!(is_named, "{result:?}");
    }
    run(&[2], |job| {
        let world = job.world();
        let (one, room) = (&[0_u8], &mut [0_u8; 2]);
        // On one rank only, so that a collective which counted would put the two out of step.
        if world.rank() == 0 {
            refused(world.send(one, 2, 0), "rank 2");
            refused(world.send(one, 1 << 32, 0), "rank 4294967296");
            refused(world.send(one, 1, MAX_TAG + 1), "tag");
            refused(world.receive(room, 2, 0), "rank 2");
            refused(world.probe(1, u32::MAX), "tag");
            refused(world.send_receive(one, 2, room, 1, 0), "rank 2");
            refused(world.send_receive(one, 1, room, 2, 0), "rank 2");
            refused(world.start_send_owned(vec![0_u8], 7, 0).wait(), "rank 7");
            refused(scope(|scope| world.start_send(scope, one, 7, 0).map(drop)), "rank 7");
            refused(world.broadcast(room, 2), "rank 2");
            refused(world.allreduce(&[0; 3], room, Op::sum()), "3");
            refused(world.allgather(&[0; 2], room), "4");
            refused(world.alltoall(one, room), "divide");
            refused(world.allgather_varying(one, room, &[0..1, 5..6]), "6");
            refused(world.allgather_varying(one, room, &[0..1, 1..2, 2..2]), "3");
            refused(world.group().include([0, 0]), "twice");
            refused(job.alone().create(&world.group()), "rank 1");
            refused(job.rail_to(2), "rank 2");
            assert!(matches!(staunch::init(), Err(Error::Start(text)) if text.contains("once")));
        }
        assert_eq!(counter(job, "engine.requests_held"), 0);
        assert_works(&world);
        let other = 1 - world.rank();
        assert_eq!(world.send_receive(one, other, room, other, MAX_TAG).unwrap().tag, MAX_TAG);
    });
}

#[test]
fn a_burst_of_started_sends_arrives_in_order_while_its_sender_computes() {
    const COUNT: usize = 300;
    run(&[2], |job| {
        let world = job.world();
        let len = |at: usize| if at % 100 == 99 { LONG } else { [8, 0, 8, 3000][at % 4] };
        for round in ["first", "second", "third"] {
            world.barrier().unwrap();
            if world.rank() == 0 {
                let messages = Vec::from_iter((0..COUNT).map(|at| pattern(at, len(at))));
                let start = |(data, tag)| world.start_send_owned(data, 1, tag);
                let sends: Vec<_> = messages.into_iter().zip(0..).map(start).collect();
                compute_until(round);
                sends.into_iter().for_each(|mut send| send.wait().unwrap());
            } else {
                let mut buffer = vec![0; LONG];
                for at in 0..COUNT {
                    let status = world.receive(&mut buffer, 0, ANY_TAG).unwrap();
                    assert_eq!((status.tag as usize, status.bytes), (at, len(at)));
                    assert_pattern(&buffer[..len(at)], at);
                }
                mark(round);
            }
        }
    });
}
