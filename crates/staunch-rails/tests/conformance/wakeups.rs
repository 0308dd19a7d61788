//! A rail's descriptors wake its keeper whenever they should, and can be quieted.

use staunch_core::rail::{Rail, ReadId, Urgency};
use staunch_rails::{Driven, Interest};

use crate::Fixture;
use crate::frames::fill;
use crate::job::{End, LARGE, connected, fresh, header, memory, until};

macro_rules! tests {
    ($fixture:ty) => {
        crate::instantiate!($fixture, wakeups:
            an_urgent_frame_rings_the_keeper,
            any_frame_wakes_a_sleeper,
            a_dial_is_answered_by_the_keeper_alone,
            room_wakes_a_sleeper,
            the_end_of_a_read_wakes_a_sleeper,
            descriptors_stay_the_same,
        );
    };
}
pub(crate) use tests;

/// A keeper's turn, and the polls that must follow `arm`.
fn doze<R: Driven>(end: &mut End<R>, interest: Interest) {
    end.rail.service();
    end.rail.arm(interest);
    end.poll_all();
}

/// Leaves `end` armed, with no descriptor readable.
pub fn fall_asleep<R: Driven>(end: &mut End<R>, interest: Interest) {
    until(|| {
        doze(end, interest);
        !end.is_readable()
    });
}

fn a_frame_wakes<F: Fixture>(urgency: Urgency, interest: Interest) {
    let mut job = connected::<F>(2);
    for number in 0..20 {
        fall_asleep(&mut job[1], interest);
        until(|| job[0].rail.send(1, header(number), [0; 8][..].into(), urgency).is_ok());
        until(|| job[1].is_readable());
        assert_eq!(job.receive(1).number, number);
    }
}

pub fn an_urgent_frame_rings_the_keeper<F: Fixture>() {
    a_frame_wakes::<F>(Urgency::Urgent, Interest::Urgent);
}

pub fn any_frame_wakes_a_sleeper<F: Fixture>() {
    a_frame_wakes::<F>(Urgency::Normal, Interest::Everything);
    a_frame_wakes::<F>(Urgency::Urgent, Interest::Everything);
}

pub fn a_dial_is_answered_by_the_keeper_alone<F: Fixture>() {
    let mut job = fresh::<F>(2);
    fall_asleep(&mut job[0], Interest::Everything);
    fall_asleep(&mut job[1], Interest::Urgent);
    let send = |end: &mut End<F::Rail>| end.rail.send(1, header(5), [][..].into(), Urgency::Urgent);
    let mut sent = send(&mut job[0]).is_ok();
    until(|| {
        if job[0].is_roused() {
            doze(&mut job[0], Interest::Everything);
            sent = sent || send(&mut job[0]).is_ok();
        }
        if job[1].is_roused() {
            doze(&mut job[1], Interest::Urgent);
        }
        job[1].numbers() == [5]
    });
}

pub fn room_wakes_a_sleeper<F: Fixture>() {
    let mut job = connected::<F>(2);
    for len in [8, job[0].rail.limits(1).max_payload] {
        let payload = vec![0; len];
        fill(&mut job, 0, 1, &payload);
        until(|| {
            fall_asleep(&mut job[0], Interest::Everything);
            !job[0].try_send(1, 0, &payload)
        });
        until(|| {
            job[1].turn();
            job[0].is_readable() && {
                doze(&mut job[0], Interest::Everything);
                job[0].try_send(1, 0, &payload)
            }
        });
        job.greet(0, 1);
    }
}

pub fn the_end_of_a_read_wakes_a_sleeper<F: Fixture>() {
    let mut job = connected::<F>(2);
    let key = job.expose(0, 1, memory(vec![1; LARGE]).as_source());
    assert_eq!(job[1].rail.read(0, key, memory(vec![0; LARGE]), ReadId(1)), Ok(()));
    doze(&mut job[1], Interest::Everything);
    until(|| {
        job[0].turn();
        if job[1].is_roused() {
            doze(&mut job[1], Interest::Everything);
        }
        job[1].reads == [(ReadId(1), true)]
    });
}

pub fn descriptors_stay_the_same<F: Fixture>() {
    let mut job = fresh::<F>(2);
    let before = job[0].rail.descriptors();
    job.greet(0, 1);
    job[0].rail.close(1);
    assert!(!before.is_empty());
    assert_eq!(job[0].rail.descriptors(), before);
}
