//! Making communicators, and freeing them.

use staunch::{ANY_SOURCE, ANY_TAG, Error};

use crate::harness::{run, scaled};
use crate::rank::*;

#[test]
fn a_duplicate_has_its_own_messages() {
    run(&[2, 3], |job| {
        let world = job.world();
        let (next, previous) = neighbours(&world);
        let (mut first, mut second) = (world.start_duplicate(), world.start_duplicate());
        let comms = [second.wait().unwrap(), first.wait().unwrap(), world];
        comms.iter().zip(0_u8..).for_each(|(comm, at)| comm.send(&[at], next, 0).unwrap());
        for (at, comm) in comms.iter().enumerate().rev() {
            let mut buffer = [9_u8];
            let status = comm.receive(&mut buffer, ANY_SOURCE, ANY_TAG).unwrap();
            assert_eq!((status.source, buffer), (previous, [at as u8]));
        }
        comms.iter().for_each(assert_works);
    });
}

#[test]
fn split_orders_by_key_and_then_by_rank() {
    run(&[7], |job| {
        let world = job.world();
        let (colour, key) = [
            (Some(u32::MAX), 5),
            (Some(0), 0),
            (Some(u32::MAX), i64::MIN),
            (None, 0),
            (Some(0), 0),
            (Some(u32::MAX), 5),
            (Some(3), 0),
        ][world.rank()];
        let part = world.split(colour, key).unwrap();
        let expected = colour.map(|colour| match colour {
            0 => vec![1, 4],
            3 => vec![6],
            _ => vec![2, 0, 5],
        });
        assert_eq!(part.as_ref().map(members), expected);
        if let Some(part) = part {
            assert_works(&part);
            let reversed = part.split(Some(0), -(part.rank() as i64)).unwrap().unwrap();
            assert_eq!(reversed.rank(), part.size() - 1 - part.rank());
            assert_works(&reversed);
        }
    });
}

#[test]
fn groups_make_communicators() {
    run(&[5], |job| {
        let world = job.world();
        let all = world.group();
        let (some, rest) = (all.include([4, 0, 2]).unwrap(), all.exclude([0, 2, 4]).unwrap());
        for (group, expected) in [
            (some.clone(), vec![4, 0, 2]),
            (rest.union(&some), vec![1, 3, 4, 0, 2]),
            (all.intersection(&some), vec![0, 2, 4]),
            (all.difference(&some), vec![1, 3]),
            (some.intersection(&rest), vec![]),
        ] {
            let made = world.create(&group).unwrap();
            assert_eq!(made.as_ref().map(|made| made.rank()), group.rank_of(world.rank()));
            assert_eq!(
                made.as_ref().map(members),
                expected.contains(&number()).then_some(expected)
            );
            made.iter().for_each(assert_works);
        }
        let own = if world.rank() % 2 == 0 { some } else { rest };
        let made = world.create(&own).unwrap().unwrap();
        assert_eq!(made.group(), own);
        assert_works(&made);
    });
}

#[test]
fn thousands_of_communicators_leave_nothing_behind() {
    run(&[2, 3], |job| {
        let world = job.world();
        let floor = counter(job, "engine.communicators_held");
        let mut kept = Vec::new();
        for round in 0..scaled(3000) {
            let comm = match round % 3 {
                0 => world.duplicate().unwrap(),
                1 => world.split(Some(world.rank() as u32 / 2), 0).unwrap().unwrap(),
                _ => world.shrink().unwrap(),
            };
            // No one receives this, and each rank frees in an order of its own.
            comm.send(&[round], neighbours(&comm).0, 0).unwrap();
            kept.push(comm);
            if kept.len() > 100 {
                kept.swap_remove(fastrand::usize(..kept.len()));
            }
        }
        assert!(counter(job, "engine.communicators_held") >= floor + kept.len() as u64);
        drop(kept);
        wait_until(|| !world.is_revoked() && counter(job, "engine.communicators_held") == floor);
        assert_eq!(counter(job, "engine.messages_held"), 0);
    });
}

#[test]
fn freeing_lets_requests_finish_and_tells_a_later_sender() {
    run(&[2], |job| {
        let comm = job.world().duplicate().unwrap();
        if comm.rank() == 0 {
            let receive = comm.start_receive_owned(vec![0; LONG], 1, 0);
            drop(comm);
            mark("freed");
            assert_pattern(&receive.into_buffer(), 1);
        } else {
            compute_until("freed");
            comm.send(&pattern(1, LONG), 0, 0).unwrap();
            let result = comm.send(&pattern(1, LONG), 0, 0);
            assert!(matches!(result, Err(Error::Left { rank: 0, .. })), "{result:?}");
        }
        job.world().barrier().unwrap();
    });
}
