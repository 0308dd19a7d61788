//! The shm rail, alone and behind `Rails`.

use std::sync::Arc;

use staunch_core::memory::Sink;
use staunch_core::rail::{Rail, Steps};
use staunch_rails::{Host, Shm};

use crate::Fixture;
use crate::job::{Frame, Job, connected, header, pattern};

crate::conformance!(Rings: frames, reads);
// Frames and room wake a caller with no help from the keeper: `local::sleeping` checks those.
crate::instantiate!(Rings, wakeups:
    an_urgent_frame_rings_the_keeper,
    a_dial_is_answered_by_the_keeper_alone,
    the_end_of_a_read_wakes_a_sleeper,
    descriptors_stay_the_same,
);

/// Gives the lengths of the fronts that the receiver saw.
fn send_in_steps(job: &mut Job<Shm>, number: u64, steps: Steps) -> Vec<usize> {
    let (payload, mut seen) = (pattern(number, steps.len), Vec::new());
    let [sender, receiver] = &mut job.ends[..] else { panic!("there are two ends") };
    let fill = |at: usize, room: Sink<'_>| {
        assert!(!receiver.take_event(None) && !receiver.take_event(Some(0)));
        assert!(receiver.rail.may_have_front() || at == 0);
        if let Some(front) = receiver.rail.front() {
            assert_eq!((front.peer, front.header, front.len), (0, header(number), steps.len));
            assert_eq!(front.bytes.to_vec(), payload[..at]);
            seen.push(at);
        }
        room.fill_from(payload[at..].into());
    };
    sender.rail.send_in_steps(1, header(number), steps, fill).unwrap();
    assert_eq!(job.receive(1), Frame { peer: 0, number, payload });
    assert!(job[1].rail.front().is_none() && !job[1].rail.may_have_front());
    seen
}

#[test]
fn each_step_of_a_payload_is_shown_unless_it_is_part_of_a_stream() {
    let mut job = connected::<Rings>(2);
    // They go round the ring several times.
    for number in 0..100 {
        let len = [0, 40, 41, 5000, 256 << 10][number as usize % 5];
        let steps = Steps { step: 64.max(len / 7), ..Steps::one(len) };
        let ends: Vec<_> = (0..len).step_by(steps.step).skip(1).collect();
        assert_eq!(send_in_steps(&mut job, number, steps), ends);
        assert_eq!(send_in_steps(&mut job, number, steps), []);
        assert!(job[1].try_send(0, number, &[]));
        job.receive(0);
    }
}

#[test]
fn a_burst_is_taken_in_order_and_what_it_leaves_is_polled() {
    let mut job = connected::<Rings>(3);
    let payload =
        |number| pattern(number, if number % 61 == 0 { 41 } else { number as usize % 41 });
    let (mut next, mut in_bursts) = (0, 0);
    // They go round the ring twice.
    for end in (100..=33_000).step_by(100) {
        (next..end).for_each(|number| assert!(job[1].try_send(0, number, &payload(number))));
        while next < end {
            assert!(job[0].take_event(None));
            let polled = job[0].frames.pop_front();
            assert_eq!(polled, Some(Frame { peer: 1, number: next, payload: payload(next) }));
            next += 1;
            assert_eq!(job[0].rail.take_while(2, 20, |_, _| true), 0);
            let before = next;
            let taken = job[0].rail.take_while(1, 20, |found, data| {
                assert_eq!((found, data.to_vec()), (header(next), payload(next)));
                let is_wanted = next % 47 != 0;
                next += u64::from(is_wanted);
                is_wanted
            });
            assert!(taken <= 20 && taken as u64 == next - before);
            in_bursts += taken;
        }
    }
    assert!(in_bursts > 25_000 && !job[0].take_event(None));
}

/// The hosts of a job whose ranks are all in this process.
pub fn hosts(job: u64, count: u32) -> Vec<Arc<Host>> {
    let joining: Vec<_> = (0..count).map(|me| Host::join(job, me, count).unwrap()).collect();
    joining.into_iter().map(|joining| Arc::new(joining.finish().unwrap())).collect()
}

struct Rings;

impl Fixture for Rings {
    type Rail = Shm;

    fn endpoints(count: u32) -> Vec<Shm> {
        let open = |host| {
            let mut shm = Shm::open(host).unwrap();
            shm.set_kernel_copies(true);
            shm
        };
        hosts(fastrand::u64(..), count).into_iter().map(open).collect()
    }
}

mod routed {
    use staunch_rails::{Rails, RailsConfig, Secret};

    use super::*;

    crate::conformance!(Routed: frames);

    struct Routed;

    impl Fixture for Routed {
        type Rail = Rails;

        fn endpoints(size: u32) -> Vec<Rails> {
            let job = fastrand::u64(..);
            let open = |(me, host)| {
                let (rails, devices, directory) = (None, None, Box::new(|_| None));
                Rails::open(RailsConfig {
                    me,
                    size,
                    job,
                    secret: Secret::from_bytes([1; Secret::LEN]),
                    interfaces: None,
                    rails,
                    devices,
                    host,
                    directory,
                })
                .unwrap()
            };
            (0..).zip(hosts(job, size)).map(open).collect()
        }
    }
}
