//! The bytes that a program attaches to its messages.

use staunch::{Communicator, CompletionQueue, Error, Level, Piggyback, Policy, Status, scope};

use crate::harness::Program;
use crate::messages::both_ways;
use crate::rank::*;

const WAYS: usize = 5;

fn laden(comm: &Communicator) -> Communicator {
    copy_with(comm, Policy::default().with_piggyback(true))
}

/// Receives from rank 1 in one of the ways that give a piggyback. `posted` runs as soon as the
/// receive is, or before it if it blocks.
fn receive(
    comm: &Communicator,
    way: usize,
    mut buffer: Vec<u8>,
    posted: impl FnOnce(),
) -> ((Status, Piggyback), Vec<u8>) {
    let received = match way {
        0 => {
            posted();
            comm.receive_piggybacked(&mut buffer, 1, 0)
        }
        1 => scope(|scope| {
            let mut request = comm.start_receive_piggybacked(scope, &mut buffer, 1, 0)?;
            posted();
            request.wait()
        }),
        2 => {
            let mut request = comm.start_receive_piggybacked_owned(buffer, 1, 0);
            posted();
            return (request.wait().unwrap(), request.into_buffer());
        }
        3 => {
            let queue = CompletionQueue::new();
            queue.add(comm.start_receive_piggybacked_owned(buffer, 1, 0), 0);
            posted();
            let done = queue.wait().unwrap().unwrap();
            return ((done.result.unwrap().unwrap(), done.piggyback), done.buffer);
        }
        _ => {
            posted();
            let message = comm.claim(1, 0).unwrap();
            let piggyback = message.piggyback();
            message.receive(&mut buffer).map(|status| (status, piggyback))
        }
    };
    (received.unwrap(), buffer)
}

#[test]
fn a_piggyback_comes_with_a_message_of_any_size_however_it_is_received() {
    let program = Program::at(Level::Interactive, |job| {
        let (world, comm) = (job.world(), laden(&job.world()));
        // Each rail's longest frame is a power of two, or just under one.
        let edges = (10..=16).flat_map(|power| [(1 << power) - 20, 1 << power]);
        let lens = [0, 1, LONG].into_iter().chain(edges);
        for (case, len) in lens.flat_map(|len| [len; 2 * WAYS]).enumerate() {
            let (bytes, is_expected) = (pattern(case, case % 17), case % 2 == 0);
            if number() == 1 {
                comm.set_piggyback(&bytes).unwrap();
                if is_expected {
                    world.receive::<u8>(&mut [], 0, 0).unwrap();
                }
                match case % 3 {
                    0 => comm.send_synchronous(&pattern(case, len), 0, 0).unwrap(),
                    _ => comm.send(&pattern(case, len), 0, 0).unwrap(),
                }
            } else if number() == 0 {
                if !is_expected {
                    assert_eq!(comm.probe(1, 0).unwrap().bytes, len);
                }
                let posted = || _ = is_expected.then(|| world.send::<u8>(&[], 1, 0).unwrap());
                let ((status, piggyback), data) = receive(&comm, case % WAYS, vec![0; len], posted);
                assert_eq!((status.bytes, &*piggyback), (len, &bytes[..]), "{case}");
                assert_pattern(&data, case);
            }
        }
    });
    both_ways().into_iter().for_each(|ranks| _ = program.run(ranks).expect_survival(&[]));
}

#[test]
fn a_send_carries_what_its_communicator_had_when_it_started() {
    const SENDS: u32 = 300;
    let program = Program::at(Level::Interactive, |job| {
        let (world, comm) = (job.world(), laden(&job.world()));
        let (other, copy) = (1 - number(), comm.duplicate().unwrap());
        let piggyback_on = |comm: &Communicator| {
            comm.receive_piggybacked(&mut [0_u8; KIB], other, 0).unwrap().1.to_vec()
        };
        // So many that some wait behind others.
        let sends = Vec::from_iter((0..SENDS).map(|count| {
            comm.set_piggyback(&count.to_le_bytes()).unwrap();
            comm.start_send_owned(vec![0_u8; KIB], other, 0)
        }));
        (0..SENDS).for_each(|count| assert_eq!(piggyback_on(&comm), count.to_le_bytes()));
        sends.into_iter().for_each(|mut send| send.wait().unwrap());

        assert!(matches!(comm.set_piggyback(&[0; 17]), Err(Error::InvalidArgument(_))));
        assert!(matches!(world.set_piggyback(&[0]), Err(Error::Unsupported(_))));
        assert_works(&comm);
        comm.send(&[0_u8], other, 0).unwrap();
        assert_eq!(piggyback_on(&comm), (SENDS - 1).to_le_bytes());

        comm.set_policy(Policy::default()).unwrap();
        for bare in [&world, &copy, &comm] {
            bare.send(&[0_u8], other, 0).unwrap();
            assert_eq!(piggyback_on(bare), b"");
        }
    });
    program.run(2).expect_survival(&[]);
}

#[test]
fn a_piggybacked_receive_reports_a_death_as_any_other_does() {
    let program = Program::at(Level::Interactive, |job| {
        let comm = laden(&job.world());
        meet_and_kill(&comm, 1);
        assert_died(comm.receive_piggybacked(&mut [0_u8], None, 0), 1);
        assert_died(comm.receive_piggybacked(&mut [0_u8], 1, 0), 1);
        assert_eq!(counter(job, "engine.requests_held"), 0);
    });
    program.run(2).expect_survival(&[1]);
}
