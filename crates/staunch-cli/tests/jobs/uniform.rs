//! Collectives that succeed on all survivors or on none.

use staunch::{Communicator, Op, Policy, Uniform, scope};

use crate::harness::{Program, run};
use crate::rank::*;

const UNIFORMS: [Uniform; 3] = [Uniform::Local, Uniform::Create, Uniform::Coll];

fn copies(world: &Communicator) -> [Communicator; 3] {
    UNIFORMS.map(|uniform| copy_with(world, Policy::default().with_uniform(uniform)))
}

/// Lets everything that the members can do for each other be done.
fn settle(comm: &Communicator) {
    for _ in 0..3 {
        for shift in 1..comm.size() {
            let [to, from] =
                [shift, comm.size() - shift].map(|by| (comm.rank() + by) % comm.size());
            comm.send_receive::<u8>(&[], to, &mut [], from, 0).unwrap();
        }
    }
}

fn count(comm: &Communicator, successes: [bool; 3]) -> [usize; 3] {
    let mut counts = successes.map(usize::from);
    comm.allreduce_in_place(&mut counts, Op::sum()).unwrap();
    counts
}

#[test]
fn a_gather_that_fails_at_its_root_fails_everywhere_only_where_collectives_are_uniform() {
    let program = Program::new(|job| {
        let world = job.world();
        let (comms, living) = (copies(&world), world.split((number() < 2).then_some(0), 0));
        let Some(living) = living.unwrap() else { return lose(&world, 2) };
        let mut outputs = [[0_u8; 3]; 3];
        let successes = scope(|scope| {
            let starts = comms.iter().zip(&mut outputs);
            let starts = starts.map(|(comm, output)| comm.start_gather(scope, &[1], output, 0));
            let mut requests = starts.collect::<Result<Vec<_>, _>>()?;
            settle(&living);
            lose(&world, 2);
            Ok([0, 1, 2].map(|at| requests[at].wait().is_ok()))
        });
        assert_eq!(count(&living, successes.unwrap()), [1, 1, 0]);
    });
    program.run(3).expect_survival(&[2]);
}

#[test]
fn a_duplicate_that_a_member_leaves_half_done_exists_everywhere_or_nowhere() {
    let program = Program::new(|job| {
        let world = job.world();
        let (comms, living) = (copies(&world), world.split((number() < 3).then_some(0), 0));
        let start = || comms.each_ref().map(Communicator::start_duplicate);
        let Some(living) = living.unwrap() else {
            // Its first round arrives, and it never does the second.
            let _requests = start();
            (0..3).for_each(|to| world.send_synchronous::<u8>(&[], to, 0).unwrap());
            stop();
        };
        world.receive::<u8>(&mut [], 3, 0).unwrap();
        await_stop(3);
        let requests = start();
        settle(&living);
        meet("settled", 0..3);
        if number() == 0 {
            world.kill(3).unwrap();
        }
        assert_eq!(count(&living, requests.map(|mut it| it.wait().is_ok())), [2, 0, 0]);
    });
    // On a crowded host it would go through one rank, and so be uniform anyway.
    let line = "rank 3 was aborted with code 137 by rank 0";
    program.on_hosts_of(1).run(4).expect(0, &[line]).expect_passed(3);
}

#[test]
fn uniform_collectives_succeed_without_faults() {
    run(&[1, 5], |job| {
        for comm in copies(&job.world()) {
            assert_works(&comm);
            assert_works(&comm.duplicate().unwrap());
            assert_works(&comm.split(Some(number() as u32 % 2), 0).unwrap().unwrap());
        }
    });
}
