//! The shm rail, alone and behind `Rails`.

use std::sync::Arc;

use staunch_core::rail::{Rail, Urgency};
use staunch_rails::{Host, Shm};

use crate::Fixture;
use crate::job::{Frame, connected, header, pattern};

crate::conformance!(Rings: frames, reads);
// Frames and room wake a caller with no help from the keeper: `local::sleeping` checks those.
crate::instantiate!(Rings, wakeups:
    an_urgent_frame_rings_the_keeper,
    a_dial_is_answered_by_the_keeper_alone,
    the_end_of_a_read_wakes_a_sleeper,
    descriptors_stay_the_same,
);

#[test]
fn a_payload_can_be_made_in_the_ring_and_one_that_is_never_sent_does_no_harm() {
    let mut job = connected::<Rings>(2);
    // They go round the ring several times.
    for number in 0..400 {
        let payload = pattern(number, [0, 40, 41, 5000, 65_536][number as usize % 5]);
        // Each word looks like a frame's start in the first lap or the second.
        let decoy = ((1 + number % 2) << 32 | 8).to_ne_bytes().repeat(1000);
        job[0].rail.frame_room(1, decoy.len()).unwrap().fill_from(decoy[..].into());
        let room = job[0].rail.frame_room(1, payload.len()).unwrap();
        room.fill_from(payload[..].into());
        job[0].rail.send(1, header(number), room.as_source(), Urgency::Normal).unwrap();
        assert_eq!(job.receive(1), Frame { peer: 0, number, payload });
        assert!(job[1].frames.is_empty());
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
