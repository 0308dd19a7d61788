//! The shm rail, alone and behind `Rails`.

use std::sync::Arc;

use staunch_rails::{Host, Shm};

use crate::Fixture;

crate::conformance!(Rings: frames, reads);
// Frames and room wake a caller with no help from the keeper: `local::sleeping` checks those.
crate::instantiate!(Rings, wakeups:
    an_urgent_frame_rings_the_keeper,
    a_dial_is_answered_by_the_keeper_alone,
    the_end_of_a_read_wakes_a_sleeper,
    descriptors_stay_the_same,
);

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
