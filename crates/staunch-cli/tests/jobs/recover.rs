//! Repair in place, and collectives round the blanks that it leaves.

use std::ops::Range;

use staunch::{ANY_SOURCE, Communicator, Error, MessageMode, Op, Policy};

use crate::harness::{Program, scaled, setting};
use crate::rank::*;

const UNTOUCHED: u64 = u64::MAX;

/// Checks every collective, with blocks of `len` elements. In the vector forms they are reversed.
fn check_collectives(comm: &Communicator, len: usize) {
    let (me, size, blanks) = (comm.rank(), comm.size(), comm.blanks());
    let living = Vec::from_iter((0..size).filter(|rank| !blanks.contains(rank)));
    let root = living[living.len() - 1];
    let value = |from: usize, to: usize| (100 * (from + 1) + to) as u64;
    let blocks = |value: &dyn Fn(usize) -> u64| {
        (0..size).map(|rank| vec![value(rank); len]).collect::<Vec<_>>().concat()
    };
    let from = |rank, to| if blanks.contains(&rank) { UNTOUCHED } else { value(rank, to) };
    let sum = |ranks: Range<usize>, to| -> u64 {
        living.iter().filter(|rank| ranks.contains(rank)).map(|&rank| value(rank, to)).sum()
    };
    let mirror = |rank| size - 1 - rank;
    let reversed = Vec::from_iter((0..size).map(mirror).map(|at| at * len..(at + 1) * len));
    let (own, row) = (vec![value(me, 0); len], blocks(&|to| value(me, to)));
    let check = |name: &str, expected: Vec<u64>, call: &dyn Fn(&mut [u64]) -> Result<(), Error>| {
        let mut output = vec![UNTOUCHED; expected.len()];
        call(&mut output).unwrap();
        assert!(output == expected, "{name} of {len} round {blanks:?}");
    };
    let one = |value| vec![value; len];
    let at_root = |result| if me == root { result } else { Vec::new() };

    comm.barrier().unwrap();
    check("broadcast", one(value(root, 0)), &|out| {
        out.copy_from_slice(&own);
        comm.broadcast(out, root)
    });
    let total = one(sum(0..size, 0));
    check("reduce", at_root(total.clone()), &|out| comm.reduce(&own, out, Op::sum(), root));
    check("allreduce", total.clone(), &|out| comm.allreduce(&own, out, Op::sum()));
    check("allreduce in place", total, &|out| {
        out.copy_from_slice(&own);
        comm.allreduce_in_place(out, Op::sum())
    });
    let first = Op::custom(|lower, _| lower);
    check("in order", one(value(living[0], 0)), &|out| comm.allreduce(&own, out, first.clone()));
    check("scan", one(sum(0..me + 1, 0)), &|out| comm.scan(&own, out, Op::sum()));
    let below = if me == living[0] { UNTOUCHED } else { sum(0..me, 0) };
    check("exclusive scan", one(below), &|out| comm.exclusive_scan(&own, out, Op::sum()));
    let column = one(sum(0..size, me));
    check("reduce-scatter", column.clone(), &|out| comm.reduce_scatter(&row, out, Op::sum()));
    check("reduce-scatter varying", column, &|out| {
        comm.reduce_scatter_varying(&row, out, Op::sum(), &vec![len; size])
    });

    let (all, mirrored) = (blocks(&|rank| from(rank, 0)), blocks(&|at| from(mirror(at), 0)));
    check("gather", at_root(all.clone()), &|out| comm.gather(&own, out, root));
    check("gather varying", at_root(mirrored.clone()), &|out| {
        comm.gather_varying(&own, out, &reversed, root)
    });
    check("allgather", all, &|out| comm.allgather(&own, out));
    check("allgather varying", mirrored, &|out| comm.allgather_varying(&own, out, &reversed));
    check("scatter", one(value(root, me)), &|out| comm.scatter(&row, out, root));
    check("scatter varying", one(value(root, mirror(me))), &|out| {
        comm.scatter_varying(&row, out, &reversed, root)
    });
    check("alltoall", blocks(&|rank| from(rank, me)), &|out| comm.alltoall(&row, out));
    check("alltoall varying", blocks(&|at| from(mirror(at), mirror(me))), &|out| {
        comm.alltoall_varying(&row, out, &reversed, &reversed)
    });

    let (blank, mut output) = (blanks[0], vec![UNTOUCHED; len]);
    assert_died(comm.broadcast(&mut output, blank), blank);
    assert_died(comm.reduce(&own, &mut output, Op::sum(), blank), blank);
    assert_died(comm.gather(&own, &mut [], blank), blank);
    assert_died(comm.scatter(&[], &mut output, blank), blank);
    assert_eq!(output, one(UNTOUCHED));
}

#[test]
fn every_collective_goes_round_the_blanks() {
    let program = Program::new(|job| {
        let (world, mode) = (job.world(), setting::<usize>("MODE").unwrap());
        let mode = [MessageMode::Cont, MessageMode::Reset][mode];
        let comm = copy_with(&world, Policy::default().with_mode(mode));
        for (victim, blanks) in [(2, &[2][..]), (0, &[0, 2])] {
            lose(&world, victim);
            assert!(comm.barrier().unwrap_err().is_fault());
            comm.recover().unwrap();
            assert_eq!((comm.rank(), comm.size(), &comm.blanks()[..]), (number(), 5, blanks));
            [1, scaled(8_000)].into_iter().for_each(|len| check_collectives(&comm, len));

            let (copy, split) = (comm.duplicate().unwrap(), comm.split(Some(0), 0).unwrap());
            assert_eq!(copy.blanks(), blanks);
            check_collectives(&copy, 1);
            assert_eq!(split.as_ref().unwrap().size(), 5 - blanks.len());
            assert_works(&split.unwrap());
        }
    });
    program.with("MODE", 0).run(5).expect_survival(&[0, 2]);
    program.with("MODE", 1).on_hosts_of(2).run(5).expect_survival(&[0, 2]);
}

#[test]
fn a_recover_restores_wildcards_and_agreements_whoever_had_noticed_the_death() {
    let program = Program::new(|job| {
        let world = job.world();
        let mut wildcard = world.start_receive_owned(vec![0_usize], ANY_SOURCE, 1);
        meet_and_kill(&world, 3);
        if number() == 0 {
            assert!(matches!(wildcard.wait(), Err(Error::ProcFailedPending { rank: 3, .. })));
        }
        let mut recover = world.start_recover();
        wait_until(|| recover.test().unwrap().is_some());
        assert_eq!((world.blanks(), world.failed()), (vec![3], vec![3]));
        assert_eq!(world.try_probe(ANY_SOURCE, NEVER), Ok(None));
        assert_eq!(world.agree(1).unwrap().into_result(), Ok(1));
        world.send(&[number()], (number() + 1) % 3, 1).unwrap();
        assert_eq!(wildcard.wait().unwrap().source, (number() + 2) % 3);
        assert_died(world.send(&[0_u8], 3, 0), 3);
        assert_died(world.receive(&mut [0_u8], 3, 0), 3);
        assert_eq!(members(&world.shrink().unwrap()), [0, 1, 2]);
    });
    program.run(4).expect_survival(&[3]);
}

#[test]
fn a_recover_frees_members_that_wait_in_a_collective_and_makes_a_blank_of_one_that_left() {
    let program = Program::new(|job| {
        let world = job.world();
        match number() {
            1 => assert!(world.barrier().unwrap_err().is_fault()),
            2 => return,
            _ => {}
        }
        world.recover().unwrap();
        assert_eq!((world.blanks(), world.failed()), (vec![2], vec![]));
        world.barrier().unwrap();
    });
    program.run(3).expect_survival(&[]);
}

#[test]
fn a_recover_does_not_undo_a_revoke() {
    let program = Program::new(|job| {
        let world = job.world();
        lose(&world, 1);
        meet("reported", [0, 2]);
        if number() == 2 {
            world.revoke();
        }
        assert_eq!(world.recover(), Err(Error::Revoked));
        assert_eq!(world.barrier(), Err(Error::Revoked));
        assert_works(&world.shrink().unwrap());
    });
    program.run(3).expect_survival(&[1]);
}
