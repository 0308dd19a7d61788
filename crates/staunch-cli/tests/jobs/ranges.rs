//! Revokes that reach further than one call: by error range, and down a family.

use staunch::{Communicator, Error, ErrorRange, Policy};

use crate::harness::{Program, run};
use crate::rank::*;

/// No one sends this, and the sender that it names is alive.
fn await_revoke(comm: &Communicator) {
    assert_eq!(comm.receive::<u8>(&mut [], neighbours(comm).0, NEVER), Err(Error::Revoked));
}

#[test]
fn a_death_revokes_the_communicators_whose_range_it_is_in() {
    let program = Program::new(|job| {
        let world = job.world();
        let Some(three) = world.split((number() < 3).then_some(0), 0).unwrap() else {
            return lose(&world, 3);
        };
        let [operation, group, global] =
            [ErrorRange::Operation, ErrorRange::Group, ErrorRange::Global]
                .map(|range| copy_with(&three, Policy::default().with_error_range(range)));
        lose(&world, 3);
        await_revoke(&global);
        assert_works(&operation);
        assert_works(&group);
        // A death that all knew of does not revoke the repair.
        meet("known", 0..3);
        let global = global.shrink().unwrap();
        assert_works(&global);

        lose(&world, 2);
        for comm in [group, global] {
            assert_eq!(comm.receive::<u8>(&mut [], 1 - number(), NEVER), Err(Error::Revoked));
            let shrunk = comm.shrink().unwrap();
            assert_eq!(shrunk.policy(), comm.policy());
            assert_works(&shrunk);
        }
        operation.send_receive::<u8>(&[], 1 - number(), &mut [], 1 - number(), 0).unwrap();
    });
    program.run(4).expect_survival(&[2, 3]);
}

#[test]
fn a_revoke_takes_descendants_only_when_asked_and_spares_the_rest() {
    run(&[4], |job| {
        let world = job.world();
        let [parent, sibling] = [(); 2].map(|()| world.duplicate().unwrap());
        let (child, nephew) = (parent.duplicate().unwrap(), sibling.duplicate().unwrap());
        // The revoker is not in one of these halves, and their own parent is freed.
        let half = parent.duplicate().unwrap().split(Some(number() as u32 / 2), 0);
        let (half, shrunk) = (half.unwrap().unwrap(), parent.shrink().unwrap());
        meet("made", 0..4);
        if number() == 0 {
            sibling.revoke();
        }
        await_revoke(&sibling);
        [&nephew, &parent].into_iter().for_each(assert_works);
        meet("checked", 0..4);
        if number() == 0 {
            parent.revoke_with_descendants();
        }
        [&half, &child, &parent].into_iter().for_each(await_revoke);
        [&world, &nephew, &shrunk, &child.shrink().unwrap()].into_iter().for_each(assert_works);
    });
}
