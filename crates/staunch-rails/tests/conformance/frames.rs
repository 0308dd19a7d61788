//! Frames: whole, once and in order; full; drain and close.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use staunch_core::rail::{BATCH_FRAMES, Event, Limits, Rail};
use staunch_rails::Driven;

use crate::Fixture;
use crate::job::{Frame, Job, connected, fresh, header, pattern, until};

macro_rules! tests {
    ($fixture:ty) => {
        crate::instantiate!($fixture, frames:
            limits_are_sound,
            every_size_arrives_whole_and_in_order,
            a_payload_is_not_used_after_send,
            a_reported_payload_lasts_until_the_next_poll,
            a_taken_frame_needs_no_more_calls,
            a_full_rail_recovers_and_loses_nothing,
            batches_are_taken_from_the_front_and_keep_their_order,
            stalled_receivers_hold_up_no_one_else,
            many_senders_keep_their_own_order,
            all_may_dial_at_once,
            a_flood_does_not_starve_another_peer,
            drain_reports_what_has_arrived,
            drain_ends_under_a_flood,
            a_closed_peer_is_heard_no_more,
            counters_have_distinct_names,
        );
    };
}
pub(crate) use tests;

/// Sends numbered frames from `from` to `to`, which takes no turn, until the rail stays full.
/// Returns how many.
pub fn fill<R: Driven>(job: &mut Job<R>, from: u32, to: u32, payload: &[u8]) -> u64 {
    // A network is also full for a moment now and then, and does not say which kind it is.
    const LASTING: Duration = Duration::from_millis(50);
    let (mut sent, mut last_taken) = (0, Instant::now());
    until(|| {
        while job[from].try_send(to, sent, payload) {
            (sent, last_taken) = (sent + 1, Instant::now());
            assert!(sent < 10_000_000, "the rail is never full");
        }
        let lasting = last_taken.elapsed() > LASTING;
        job[from].turn();
        lasting
    });
    sent
}

pub fn batches_are_taken_from_the_front_and_keep_their_order<F: Fixture>() {
    let mut job = fresh::<F>(2);
    let eager = job[0].rail.limits(1).eager;
    let payload =
        |number: u64| pattern(number, [8, 0, 100, eager, 1000][number as usize % 5].min(eager));
    let (mut sent, mut refusals) = (0, 0);
    until(|| {
        let payloads = Vec::from_iter((sent..).take(1 + sent as usize % BATCH_FRAMES).map(payload));
        let frames = Vec::from_iter(
            payloads.iter().zip(sent..).map(|(it, number)| (header(number), it[..].into())),
        );
        let taken = job[0].rail.send_batch(1, &frames);
        sent += taken as u64;
        // The receiver gets a turn only when the rail is full.
        if taken < frames.len() {
            refusals += u32::from(sent > 0);
            job.ends.iter_mut().for_each(|end| end.turn());
        }
        refusals >= 2 && sent > 300
    });
    for number in 0..sent {
        assert!(job.receive(1) == Frame { peer: 0, number, payload: payload(number) }, "{number}");
    }
}

pub fn limits_are_sound<F: Fixture>() {
    let job = fresh::<F>(2);
    let (out, back) = (job[0].rail.limits(1), job[1].rail.limits(0));
    for limits in [out, back] {
        assert!(limits.max_payload >= Limits::MIN_PAYLOAD && limits.eager <= limits.max_payload);
    }
    assert_eq!(out.lossless, back.lossless);
}

pub fn every_size_arrives_whole_and_in_order<F: Fixture>() {
    let mut job = fresh::<F>(2);
    let Limits { max_payload, eager, .. } = job[0].rail.limits(1);
    let around_powers =
        (8..32).flat_map(|bits| [-25, -24, -16, -1, 0, 1].map(|by| (1 << bits) + by));
    let sizes = (0..300).chain(around_powers.map(|len: i64| len as usize));
    let sizes: Vec<_> =
        sizes.filter(|&len| len < max_payload).chain([eager, max_payload]).collect();
    for (&len, number) in sizes.iter().zip(0..) {
        job.send(0, 1, number, &pattern(number, len));
    }
    for (&len, number) in sizes.iter().zip(0..) {
        assert_eq!(job.receive(1), Frame { peer: 0, number, payload: pattern(number, len) });
    }
    job.greet(0, 1);
    assert_eq!(job[1].numbers(), []);
}

pub fn a_payload_is_not_used_after_send<F: Fixture>() {
    let mut job = connected::<F>(2);
    for len in [8, job[0].rail.limits(1).max_payload] {
        let mut payload = pattern(1, len);
        job.send(0, 1, 0, &payload);
        std::hint::black_box(&mut payload).fill(0);
        assert_eq!(job.receive(1).payload, pattern(1, len));
    }
}

pub fn a_reported_payload_lasts_until_the_next_poll<F: Fixture>() {
    let mut job = connected::<F>(2);
    let len = job[0].rail.limits(1).eager;
    job.send(0, 1, 0, &pattern(1, len));
    let mut reported = None;
    until(|| {
        if let Some(Event::Frame { payload, .. }) = job[1].rail.poll() {
            // SAFETY: that it stays readable is the promise under test.
            reported = Some(unsafe { payload.detach() });
        }
        reported.is_some()
    });
    fill(&mut job, 0, 1, &vec![0; len]);
    job[1].rail.service();
    job[1].try_send(0, 0, &[]);
    assert_eq!(reported.unwrap().to_vec(), pattern(1, len));
}

pub fn a_taken_frame_needs_no_more_calls<F: Fixture>() {
    let mut job = fresh::<F>(2);
    job.send(0, 1, 7, &pattern(7, Limits::MIN_PAYLOAD));
    until(|| {
        job[1].turn();
        job[1].numbers() == [7]
    });
}

pub fn a_full_rail_recovers_and_loses_nothing<F: Fixture>() {
    let mut job = connected::<F>(2);
    for len in [8, job[0].rail.limits(1).max_payload, 0] {
        let payload = pattern(0, len);
        let sent = fill(&mut job, 0, 1, &payload);
        job.send(0, 1, sent, &payload);
        for number in 0..=sent {
            assert_eq!(job.receive(1), Frame { peer: 0, number, payload: payload.clone() });
        }
    }
    assert_eq!(job[0].breaks, []);
}

pub fn stalled_receivers_hold_up_no_one_else<F: Fixture>() {
    let mut job = connected::<F>(5);
    let payload = pattern(0, Limits::MIN_PAYLOAD);
    for stalled in 2..5 {
        fill(&mut job, 0, stalled, &payload);
    }
    let mut sent = 0;
    until(|| {
        while sent < 300 && job[0].try_send(1, sent, &payload) {
            sent += 1;
        }
        job.ends[..2].iter_mut().for_each(|end| end.turn());
        job[1].frames.len() == 300
    });
}

pub fn many_senders_keep_their_own_order<F: Fixture>() {
    const EACH: u64 = 400;
    let mut job = fresh::<F>(6);
    let payload = |number| pattern(number, (number * 37) as usize % Limits::MIN_PAYLOAD);
    let mut sent = [0; 6];
    job.run_until(|job| {
        for (from, next) in (0..).zip(&mut sent).skip(1) {
            while *next < EACH && job[from].try_send(0, *next, &payload(*next)) {
                *next += 1;
            }
        }
        job[0].frames.len() as u64 == 5 * EACH
    });
    let mut expected = [0; 6];
    for frame in &job[0].frames {
        let next = &mut expected[frame.peer as usize];
        assert_eq!((frame.number, &frame.payload), (*next, &payload(*next)));
        *next += 1;
    }
}

pub fn all_may_dial_at_once<F: Fixture>() {
    let mut job = fresh::<F>(4);
    let pairs = (0..4).flat_map(|from| (0..4).map(move |to| (from, to)));
    let mut unsent: Vec<_> = pairs.filter(|(from, to)| from != to).collect();
    job.run_until(|job| {
        unsent.retain(|&(from, to)| !job[from].try_send(to, from.into(), &[]));
        job.ends.iter().all(|end| end.frames.len() == 3)
    });
    for (end, me) in job.ends.iter().zip(0..) {
        let senders: HashSet<_> = end.frames.iter().map(|frame| frame.peer).collect();
        assert_eq!(senders, (0..4).filter(|&peer| peer != me).collect());
        assert!(end.frames.iter().all(|frame| frame.number == u64::from(frame.peer)));
        assert_eq!(end.breaks, []);
    }
}

/// Has peer 2 send to peer 0 as fast as it can.
fn flood<R: Driven>(job: &mut Job<R>) {
    job[2].turn();
    (0..4).for_each(|_| _ = job[2].try_send(0, 0, &[]));
}

pub fn a_flood_does_not_starve_another_peer<F: Fixture>() {
    let mut job = connected::<F>(3);
    fill(&mut job, 2, 0, &[]);
    assert!(job[1].try_send(0, 1, &[]));
    until(|| {
        flood(&mut job);
        job[0].take_event(None);
        job[0].frames.pop_back().is_some_and(|frame| frame.peer == 1)
    });
}

pub fn drain_reports_what_has_arrived<F: Fixture>() {
    let mut job = connected::<F>(3);
    (0..20).for_each(|number| assert!(job[1].try_send(0, number, &[1; 8])));
    assert!(job[2].try_send(0, 99, &[]));
    // A network does not say when a frame has arrived, so drain until the last one has.
    until(|| {
        while job[0].take_event(Some(1)) {}
        job[0].numbers().contains(&19)
    });
    job.run_until(|job| job[0].frames.len() == 21);
    job[0].frames.retain(|frame| frame.peer == 1);
    assert_eq!(job[0].numbers(), Vec::from_iter(0..20));
}

pub fn drain_ends_under_a_flood<F: Fixture>() {
    let mut job = connected::<F>(3);
    assert!(job[1].try_send(0, 1, &[]));
    fill(&mut job, 2, 0, &[]);
    until(|| {
        until(|| {
            flood(&mut job);
            !job[0].take_event(Some(1))
        });
        job[0].numbers().contains(&1) || {
            // The flood may have left no room for it.
            job[0].take_event(None);
            false
        }
    });
}

pub fn a_closed_peer_is_heard_no_more<F: Fixture>() {
    let mut job = connected::<F>(3);
    fill(&mut job, 1, 0, &[1; Limits::MIN_PAYLOAD]);
    job[0].rail.close(1);
    // More than any rail has buffers for, so those of the closed peer must have come back.
    for number in 0..1500 {
        job[1].try_send(0, number, &[]);
        job.send(2, 0, number, &[]);
    }
    job.greet(2, 0);
    assert_eq!(job[0].numbers(), Vec::from_iter(0..1500));
    assert!(job[0].frames.iter().all(|frame| frame.peer == 2));
    assert_eq!(job[0].breaks, []);
}

pub fn counters_have_distinct_names<F: Fixture>() {
    let job = connected::<F>(2);
    let mut names = HashSet::new();
    job[0]
        .rail
        .counters(&mut |name, _| assert!(name.contains('.') && names.insert(name), "{name}"));
    assert!(names.iter().any(|name| name.ends_with(".frames_sent")));
}
