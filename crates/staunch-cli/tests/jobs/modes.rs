//! The message modes, and how a communicator gets its policy.

use staunch::{
    ANY_SOURCE, ANY_TAG, Communicator, Error, ErrorRange, MessageMode, Op, Policy, Uniform,
};

use crate::harness::{Program, run, scaled};
use crate::rank::*;

fn reset() -> Policy {
    Policy::default().with_mode(MessageMode::Reset)
}

#[test]
fn cont_drops_the_victims_messages_once_its_death_is_reported_and_no_others() {
    let program = Program::new(|job| {
        let (world, comm) = (job.world(), job.world().duplicate().unwrap());
        assert_eq!(comm.policy().mode, MessageMode::Cont);
        let mut sends = Vec::new();
        if number() > 0 {
            let lens = if number() == 1 { [8, LONG] } else { [8, 8] };
            sends.extend(lens.map(|len| comm.start_send_owned(pattern(len, len), 0, 0)));
            comm.send::<u8>(&[], 0, 1).unwrap();
        } else {
            (1..3).for_each(|from| _ = comm.receive::<u8>(&mut [], from, 1).unwrap());
        }
        lose(&world, 2);
        if number() == 0 {
            // It has been reported on the world only.
            assert_eq!(comm.receive(&mut [0_u8; 8], 2, 0).unwrap().bytes, 8);
            assert_eq!(comm.failed(), [2]);
            assert_died(comm.receive(&mut [0_u8; 8], 2, 0), 2);
        }
        comm.recover().unwrap();
        if number() == 0 {
            for len in [8, LONG] {
                let data = comm.claim(ANY_SOURCE, ANY_TAG).unwrap().receive_vec::<u8>().unwrap();
                assert_eq!(data, pattern(len, len));
            }
            assert_eq!(comm.try_probe(ANY_SOURCE, ANY_TAG), Ok(None));
        }
        sends.iter_mut().for_each(|send| send.wait().unwrap());
    });
    program.run(3).expect_survival(&[2]);
}

#[test]
fn reset_ends_everything_on_its_communicator_and_nothing_on_others() {
    let program = Program::new(|job| {
        let (world, comm) = (job.world(), copy_with(&job.world(), reset()));
        let without_victim = comm.split((number() < 2).then_some(0), 0).unwrap();
        let Some(without_victim) = without_victim else { return lose(&world, 2) };
        without_victim.set_policy(reset()).unwrap();
        let other = 1 - number();
        for comm in [&comm, &world, &without_victim] {
            (0..2).for_each(|_| comm.send(&[1_u8], other, 0).unwrap());
        }
        let claimed = comm.claim(other, 0).unwrap();
        comm.probe(other, 0).unwrap();
        let mut receives = [Some(other), Some(2), ANY_SOURCE]
            .map(|from| comm.start_receive_owned(vec![0_u8], from, NEVER));
        let mut send = comm.start_send_owned(pattern(0, LONG), other, 1);
        let mut barrier = comm.start_barrier();
        lose(&world, 2);

        receives.iter_mut().for_each(|receive| assert_eq!(receive.wait(), Err(Error::Reset)));
        let results = [
            send.wait(),
            barrier.wait(),
            comm.send(&[1_u8], other, 0),
            comm.send(&[1_u8], 2, 0),
            comm.receive(&mut [0_u8], other, 0).map(drop),
            comm.try_probe(other, 0).map(drop),
            comm.barrier(),
            comm.duplicate().map(drop),
            comm.set_policy(Policy::default()),
        ];
        assert_eq!(results, [const { Err(Error::Reset) }; 9]);
        assert_eq!(comm.acknowledge_failed(1), [2]);
        assert_eq!(comm.agree(1).unwrap().into_result(), Ok(1));
        assert_eq!(comm.send(&[1_u8], other, 0), Err(Error::Reset));

        assert!(comm.is_reset() && !without_victim.is_reset());
        comm.recover().unwrap();
        assert!(!comm.is_reset());
        assert_eq!(claimed.receive(&mut [0_u8]), Err(Error::Reset));
        comm.send(&[2_u8], other, 2).unwrap();
        assert_eq!(comm.receive(&mut [0_u8], ANY_SOURCE, ANY_TAG).unwrap().tag, 2);
        assert_died(comm.send(&[1_u8], 2, 0), 2);
        for comm in [&world, &without_victim] {
            (0..2).for_each(|_| assert_eq!(comm.receive(&mut [0_u8], other, 0).unwrap().bytes, 1));
        }
    });
    program.run(3).expect_survival(&[2]);
}

/// Sends more than is received, all of it stamped with `epoch`, until something fails.
fn chatter(comm: &Communicator, epoch: u64, mut each_round: impl FnMut()) -> staunch::Result<()> {
    let blanks = comm.blanks();
    loop {
        for to in (0..comm.size()).filter(|rank| !blanks.contains(rank)) {
            let len = if fastrand::u8(..8) == 0 { LONG / 8 } else { 1 };
            [len, 1]
                .into_iter()
                .for_each(|len| drop(comm.start_send_owned(vec![epoch; len], to, 0)));
        }
        let stamps = comm.claim(ANY_SOURCE, ANY_TAG)?.receive_vec::<u64>()?;
        assert_eq!((stamps[0], stamps[stamps.len() - 1]), (epoch, epoch));
        each_round();
        comm.barrier()?;
    }
}

#[test]
fn no_message_of_an_old_epoch_is_delivered_whenever_ranks_die() {
    let program = Program::new(|job| {
        let comm = copy_with(&job.world(), reset());
        meet("made", 0..6);
        // Two die in the first epoch, or one of them in the second, and then one more.
        let mut rounds = fastrand::u32(1..8) + if number() == 4 { 12 } else { 0 };
        let mut epoch = 0;
        while comm.blanks().len() < 3 {
            let result = chatter(&comm, epoch, || {
                rounds = rounds.saturating_sub(1);
                if rounds == 0 && [0, 3, 4].contains(&number()) {
                    die();
                }
            });
            assert_eq!(result, Err(Error::Reset));
            comm.recover().unwrap();
            epoch += 1;
        }
        assert_eq!(comm.try_probe(ANY_SOURCE, ANY_TAG), Ok(None));
        let mut epochs = [epoch];
        comm.allreduce_in_place(&mut epochs, Op::sum()).unwrap();
        assert_eq!((epochs, comm.blanks()), ([3 * epoch], vec![0, 3, 4]));
    });
    (0..scaled(4)).for_each(|_| _ = program.run(6).expect_survival(&[0, 3, 4]));
}

#[test]
fn a_duplicate_and_a_shrink_inherit_the_policy_and_a_split_does_not() {
    let program = Program::new(|job| {
        let world = job.world();
        let comm = copy_with(&world, reset().with_uniform(Uniform::Coll));
        let (copy, shrunk) = (comm.duplicate().unwrap(), comm.shrink().unwrap());
        let split = comm.split(Some(0), 0).unwrap().unwrap();
        assert_eq!([copy.policy(), shrunk.policy()], [comm.policy(); 2]);
        assert_eq!([split.policy(), world.policy()], [Policy::default(); 2]);
        lose(&world, 1);
        let results = [copy, shrunk, split].map(|comm| comm.send(&[0_u8], 0, 0));
        assert_eq!(results, [Err(Error::Reset), Err(Error::Reset), Ok(())]);
    });
    program.run(2).expect_survival(&[1]);
}

#[test]
fn members_that_give_different_policies_all_fail_and_change_nothing() {
    run(&[3], |job| {
        let (world, usual) = (job.world(), Policy::default());
        let ranged = usual.with_error_range(ErrorRange::Global);
        for odd in [reset(), usual.with_uniform(Uniform::Create), ranged] {
            for odd_rank in 0..3 {
                let result = world.set_policy(if number() == odd_rank { odd } else { usual });
                assert!(matches!(result, Err(Error::Mismatched { .. })), "{result:?}");
                assert_eq!(world.policy(), usual);
            }
        }
        assert_works(&world);
    });
}
