//! Broken connections and redials, for rails that are not lossless.

use staunch_core::rail::{Rail, ReadId};
use staunch_rails::{Driven, Interest};

use crate::Fixture;
use crate::frames::fill;
use crate::job::{LARGE, connected, fresh, holds, memory, pattern, until};
use crate::wakeups::fall_asleep;

macro_rules! tests {
    ($fixture:ty) => {
        crate::instantiate!($fixture, breaks:
            no_frame_is_taken_until_the_break_is_reported,
            both_ends_hear_of_a_break_and_either_may_redial,
            a_break_rings_both_keepers,
            frames_that_had_arrived_outlive_a_break,
            a_break_ends_every_read,
            severing_leaves_a_dial_alone,
            a_break_leaves_other_peers_alone,
            only_the_last_frames_before_a_break_are_lost,
        );
    };
}
pub(crate) use tests;

pub fn no_frame_is_taken_until_the_break_is_reported<F: Fixture>() {
    let mut job = connected::<F>(2);
    assert!(!job[0].rail.limits(1).lossless);
    job[0].rail.sever(1, 0);
    // The other end redials, and this one's keeper answers, but nothing is polled.
    until(|| {
        job[1].turn();
        job[0].rail.service();
        assert!(!job[0].try_send(1, 0, &[]));
        job[1].breaks == [0] && job[1].try_send(0, 1, &[])
    });
    assert_eq!(job.receive(0).number, 1);
    assert_eq!(job[0].breaks, [1]);
    job.greet(0, 1);
}

pub fn both_ends_hear_of_a_break_and_either_may_redial<F: Fixture>() {
    let mut job = connected::<F>(2);
    for (round, dialler) in [(1, 0), (2, 1)] {
        job[0].rail.sever(1, 0);
        job.greet(dialler, 1 - dialler);
        assert_eq!((&job[0].breaks, &job[1].breaks), (&vec![1; round], &vec![0; round]));
    }
}

pub fn a_break_rings_both_keepers<F: Fixture>() {
    let mut job = connected::<F>(2);
    job.ends.iter_mut().for_each(|end| fall_asleep(end, Interest::Urgent));
    job[0].rail.sever(1, 0);
    until(|| job[0].is_readable() && job[1].is_readable());
    job.run_until(|job| job[0].breaks == [1] && job[1].breaks == [0]);
}

pub fn frames_that_had_arrived_outlive_a_break<F: Fixture>() {
    for draining in [None, Some(1)] {
        let mut job = connected::<F>(2);
        fall_asleep(&mut job[0], Interest::Everything);
        fill(&mut job, 1, 0, &[1; 256]);
        until(|| job[0].is_readable());
        job[0].rail.sever(1, 0);
        while job[0].take_event(draining) {}
        let arrived = job[0].numbers();
        assert!(!arrived.is_empty());
        assert_eq!(arrived, Vec::from_iter(0..arrived.len() as u64));
        job.greet(1, 0);
        assert_eq!(job[0].numbers(), arrived);
    }
}

pub fn a_break_ends_every_read<F: Fixture>() {
    let mut job = connected::<F>(2);
    let contents = pattern(1, LARGE);
    let source = memory(contents.clone()).as_source();
    for severed_at in [0, 1] {
        let key = job.expose(0, 1, source);
        let sinks: Vec<_> = (0..24).map(|_| memory(vec![0; LARGE / 8])).collect();
        for (&sink, id) in sinks.iter().zip(0..) {
            assert_eq!(job[1].rail.read(0, key, sink, ReadId(id)), Ok(()));
        }
        job[severed_at].rail.sever(1 - severed_at, 0);
        for (&sink, id) in sinks.iter().zip(0..) {
            assert!(!job.await_read(1, ReadId(id)) || holds(sink, &contents[..sink.len()]));
        }
        job.greet(0, 1);
        assert_eq!(job[1].reads, []);
    }
}

pub fn severing_leaves_a_dial_alone<F: Fixture>() {
    let mut job = fresh::<F>(2);
    job[0].rail.sever(1, 0);
    assert!(!job[0].try_send(1, 0, &[]));
    job[0].rail.sever(1, 0);
    job.greet(0, 1);
    assert_eq!((job[0].breaks.len(), job[1].breaks.len()), (0, 0));
}

pub fn a_break_leaves_other_peers_alone<F: Fixture>() {
    let mut job = connected::<F>(3);
    for number in 0..40 {
        job.send(2, 0, number, &pattern(number, 256));
        if number == 20 {
            job[0].rail.sever(1, 0);
        }
    }
    job.greet(2, 0);
    assert_eq!(job[0].numbers(), Vec::from_iter(0..40));
    assert_eq!((&job[0].breaks[..], &job[2].breaks[..]), (&[1][..], &[][..]));
}

pub fn only_the_last_frames_before_a_break_are_lost<F: Fixture>() {
    let mut job = connected::<F>(2);
    let len = job[0].rail.limits(1).max_payload;
    let mut random = fastrand::Rng::with_seed(1);
    // A number is the count of breaks that the sender has heard of, then a count since the last.
    let mut next = 0;
    for round in 0..12 {
        let mut left = random.u32(1..60);
        job.run_until(|job| {
            next = next.max((job[0].breaks.len() as u64) << 32);
            while left > 0 && job[0].try_send(1, next, &pattern(next, len)) {
                (next, left) = (next + 1, left - 1);
            }
            left == 0
        });
        // A sever may drop all that the receiver has not taken, which would leave nothing to check.
        if round == 0 {
            job.run_until(|job| !job[1].frames.is_empty());
        }
        let severed_at = random.u32(..2);
        job[severed_at].rail.sever(1 - severed_at, 0);
    }
    job.greet(0, 1);
    let mut expected = 0;
    for frame in &job[1].frames {
        let starts_anew = frame.number > expected && frame.number as u32 == 0;
        assert!(frame.number == expected || starts_anew, "{:x} for {expected:x}", frame.number);
        assert_eq!(frame.payload, pattern(frame.number, len));
        expected = frame.number + 1;
    }
    assert!(expected > 0);
}
