//! Peers that are dead or stuck, which a provider would wait for without end.

use std::time::Duration;

use staunch_core::rail::{Rail, ReadId};
use staunch_rails::{Driven, Fabric, Interest};

use super::{Launcher, Provider};
use crate::frames::fill;
use crate::job::{End, Job, LARGE, connected, holds, memory, pattern, until};
use crate::wakeups::fall_asleep;

/// Only peer 0 gives up soon.
fn impatient(count: u32) -> Job<Fabric> {
    Job::of(Launcher::new().open_all(count, |config| {
        if config.me == 0 {
            config.patience = Duration::from_millis(500);
        }
    }))
}

/// Takes turns as a keeper does, only when woken, until `done`.
fn keep_until(end: &mut End<Fabric>, done: impl Fn(&End<Fabric>) -> bool) {
    fall_asleep(end, Interest::Urgent);
    until(|| {
        if end.is_readable() {
            fall_asleep(end, Interest::Urgent);
        }
        done(end)
    });
}

#[test]
fn a_dial_to_a_dead_peer_ends_in_a_break() {
    let mut job = impatient(2);
    job.ends.pop();
    assert!(!job[0].try_send(1, 0, &[]));
    keep_until(&mut job[0], |end| end.breaks == [1]);
    assert_eq!(job[0].counter("fabric.deadlines_passed"), 1);
    until(|| {
        job[0].turn();
        job[0].rail.next_service().is_none()
    });
}

#[test]
fn a_frame_to_a_dead_peer_ends_in_a_break() {
    let mut job = impatient(2);
    job.greet(0, 1);
    job.ends.pop();
    let breaks = job[0].breaks.len();
    job[0].try_send(1, 0, &[]);
    keep_until(&mut job[0], |end| end.breaks.len() > breaks);
    assert!(job[0].rail.is_flushed());
}

#[test]
fn a_stuck_peer_is_given_up_and_can_come_back() {
    let mut job = impatient(2);
    job.greet(0, 1);
    job.send(0, 1, 0, &[]);
    let breaks = job[0].breaks.len();
    keep_until(&mut job[0], |end| end.breaks.len() > breaks);
    job.greet(0, 1);
    assert_eq!(job[1].numbers(), [0]);
}

#[test]
fn a_read_from_a_dead_peer_ends() {
    let mut job = impatient(2);
    job.greet(0, 1);
    let key = job.expose(1, 0, memory(vec![1; LARGE]).as_source());
    job.greet(1, 0);
    job.ends.pop();
    assert_eq!(job[0].rail.read(1, key, memory(vec![0; LARGE]), ReadId(1)), Ok(()));
    keep_until(&mut job[0], |end| end.reads == [(ReadId(1), false)]);
}

#[test]
fn stuck_and_dead_peers_hold_up_neither_long_frames_nor_reads() {
    let mut job = connected::<Provider>(4);
    let (contents, len) = (pattern(1, LARGE), job[0].rail.limits(1).max_payload);
    let source = memory(contents.clone()).as_source();
    for stuck in 2..4 {
        let key = job.expose(stuck, 0, source);
        for id in 0..20 {
            assert_eq!(
                job[0].rail.read(stuck, key, memory(vec![0; LARGE / 8]), ReadId(id)),
                Ok(())
            );
        }
        fill(&mut job, 0, stuck, &contents[..len]);
    }
    job.ends.pop();
    let _stuck = job.ends.pop();
    (0..300).for_each(|number| job.send(0, 1, number, &contents[..len]));
    job.greet(0, 1);
    assert_eq!(job[1].numbers(), Vec::from_iter(0..300));
    // The dead peer's reads may take this one with them, once.
    let sink = memory(vec![0; LARGE]);
    let is_whole = |_| {
        job.greet(0, 1);
        let key = job.expose(1, 0, source);
        job.read(0, 1, key, sink) == Ok(true)
    };
    assert!((0..2).any(is_whole) && holds(sink, &contents));
}

#[test]
fn a_rail_is_flushed_once_both_ends_know_that_all_has_arrived() {
    let mut job = connected::<Provider>(2);
    job.send(0, 1, 0, &[]);
    job[0].turn();
    assert!(!job[0].rail.is_flushed());
    job.run_until(|job| job.ends.iter().all(|end| end.rail.is_flushed()));
    job.ends.remove(0);
    assert_eq!(job[0].numbers(), [0]);
}

#[test]
fn a_peer_that_has_gone_keeps_a_rail_from_being_flushed_only_until_the_break() {
    let mut job = impatient(2);
    job.greet(0, 1);
    job.send(0, 1, 0, &[]);
    job.ends.pop();
    job.run_until(|job| job[0].rail.is_flushed());
}
