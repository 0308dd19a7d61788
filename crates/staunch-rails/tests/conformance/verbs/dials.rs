//! Dials that go unanswered, astray or without a keeper, and the end of a rail's life.

use std::time::Duration;

use staunch_core::rail::Rail;
use staunch_rails::{Driven, Interest};

use super::{Adapters, Addresses};
use crate::job::{Job, connected, fresh, until};
use crate::wakeups::fall_asleep;

#[test]
fn polling_alone_makes_a_connection() {
    let mut job = fresh::<Adapters>(2);
    let mut sent = false;
    until(|| {
        sent = sent || job[0].try_send(1, 3, &[]);
        job.ends.iter_mut().for_each(|end| end.poll_all());
        job[1].numbers() == [3]
    });
}

#[test]
fn dialling_the_dead_backs_off_until_close() {
    let mut job = fresh::<Adapters>(3);
    job.ends.pop();
    job.run_until(|job| {
        assert!(!job[0].try_send(2, 0, &[]));
        job[0].rail.next_service().unwrap() > Duration::from_millis(500)
    });
    job.greet(0, 1);
    assert_eq!((job[0].counter("verbs.dials"), &job[0].breaks[..]), (2, &[][..]));
    job[0].rail.close(2);
    assert_eq!(job[0].rail.next_service(), None);
}

#[test]
fn a_peer_with_a_bad_address_can_still_dial_in() {
    let addresses = Addresses::default();
    let mut job = Job::of(addresses.open_all(2));
    addresses.publish(1, vec![1, 2, 3]);
    assert!(job[0].rail.check_address(&[1, 2, 3]).is_err());
    assert!(job[0].rail.check_address(&job[1].rail.address()).is_ok());
    assert!(!job[0].try_send(1, 0, &[]));
    job.greet(1, 0);
}

#[test]
fn frames_taken_before_a_drop_arrive() {
    let mut job = connected::<Adapters>(2);
    (0..20).for_each(|number| assert!(job[1].try_send(0, number, &[1; 8000])));
    job.ends.pop();
    job.run_until(|job| job[0].breaks == [1]);
    assert_eq!(job[0].numbers(), Vec::from_iter(0..20));
}

#[test]
fn a_rail_is_flushed_once_its_silent_sends_have_arrived() {
    let mut job = fresh::<Adapters>(2);
    assert!(job[0].rail.is_flushed());
    (0..3).for_each(|number| job.send(0, 1, number, &[]));
    assert!(!job[0].rail.is_flushed());
    assert!(job[0].is_readable(), "the keeper must take a turn");
    job.run_until(|job| job[0].rail.is_flushed());
    job.run_until(|job| job[1].numbers() == [0, 1, 2]);
}

#[test]
fn ordinary_frames_ring_the_keeper_only_when_buffers_run_low() {
    let mut job = connected::<Adapters>(2);
    fall_asleep(&mut job[1], Interest::Urgent);
    // More than the send queue holds, so the first have arrived.
    let mut sent = 0;
    until(|| {
        job[0].turn();
        sent += u64::from(job[0].try_send(1, sent, &[]));
        sent == 200
    });
    assert!(!job[1].is_readable());
    until(|| {
        job[0].turn();
        sent += u64::from(job[0].try_send(1, sent, &[]));
        job[1].is_readable()
    });
}
