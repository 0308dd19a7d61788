//! A rank that has used up its descriptors.

use std::fs::File;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use staunch::Error;

use crate::harness::Program;
use crate::rank::*;

#[test]
fn a_first_send_with_no_descriptor_to_spare_is_refused_and_can_be_retried() {
    // Not a neighbour of rank 0, with which the library would make a connection of its own.
    const FAR: usize = 2;
    let program = Program::new(|job| {
        let world = job.world();
        if number() == 0 {
            let limit = Rlimit { current: Some(128), ..getrlimit(Resource::Nofile) };
            setrlimit(Resource::Nofile, limit).unwrap();
            let mut hoard: Vec<_> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
            for refused in [1u8, 2] {
                let sent = world.send(&[refused], FAR, 0);
                assert!(matches!(sent, Err(Error::Exhausted { .. })), "{sent:?}");
            }
            assert_eq!(counter(job, "tcp.dials"), 0);
            hoard.pop();
            world.send(&[3u8], FAR, 0).unwrap();
            compute_until("received");
            drop(hoard);
            mark("freed");
        } else if number() == FAR {
            // With no connection, a receive that waited would dial rank 0.
            wait_until(|| counter(job, "tcp.connections") > 0);
            let mut byte = [0u8];
            world.receive(&mut byte, 0, None).unwrap();
            assert_eq!(byte, [3]);
            mark("received");
        }
        // A rank that dialled rank 0 any sooner would make it say that it cannot accept.
        compute_until("freed");
        assert_works(&world);
    });
    program
        .with("STAUNCH_RAILS", "tcp")
        .with("STAUNCH_DEADLINE", "600s")
        .run(5)
        .expect_survival(&[]);
}
