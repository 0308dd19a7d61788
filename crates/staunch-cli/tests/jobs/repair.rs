//! Collective abort, revoke, agree and shrink.

use staunch::{CompletionQueue, Error, Op};

use crate::harness::{Program, run};
use crate::rank::*;

#[test]
fn a_death_ends_a_collective_everywhere_with_no_revoke() {
    let program = Program::new(|job| {
        let world = job.world();
        let comms = [(); 4].map(|()| world.duplicate().unwrap());
        // The root's part of this is done before the death, and the last rank starts it after.
        let earlier = || comms[0].start_broadcast_owned(vec![world.rank() + 7], 0);
        let started = (world.rank() < 6).then(earlier).map(|it| it.into_buffer());
        meet_and_kill(&world, 3);

        let mut sum = vec![1_u8; LONG];
        assert_died(comms[1].allreduce_in_place(&mut sum[..1], Op::sum()), 3);
        assert_died(comms[2].allreduce_in_place(&mut sum, Op::sum()), 3);
        // Those before the victim do not need it, but none may succeed without its part.
        let mut below = [0];
        match comms[3].scan(&[1], &mut below, Op::sum()) {
            Ok(()) => assert!(world.rank() < 3 && below == [world.rank() + 1]),
            result => assert_died(result, 3),
        }
        if world.rank() == 0 {
            assert_died(comms[0].gather(&[0_u8], &mut [0; 7], 0), 3);
            mark("aborted");
        }
        compute_until("aborted");
        comms[1].agree(0).unwrap();
        assert_eq!(started.unwrap_or_else(|| earlier().into_buffer()), [7]);
        // Only the abort can end these, since rank 0 takes no part.
        if world.rank() > 0 {
            _ = comms[0].gather(&[0_u8], &mut [], 0);
            assert_died(comms[0].broadcast(&mut [0_u8], 0), 3);
        }
        comms.iter().for_each(|comm| assert_works(&comm.shrink().unwrap()));
    });
    program.run(7).expect_survival(&[3]);
}

#[test]
fn a_revoke_ends_every_operation_and_no_other_communicators() {
    run(&[2, 5], |job| {
        let world = job.world();
        let (comm, (next, previous)) = (world.duplicate().unwrap(), neighbours(&world));
        let mut receive = comm.start_receive_owned(vec![0_u8], previous, NEVER);
        let mut send = comm.start_send_owned(pattern(0, LONG), next, 0);
        let claimed = comm.claim(previous, 0).unwrap();
        assert!(!comm.is_revoked());
        world.barrier().unwrap();
        if world.rank() == 1 {
            comm.revoke();
        }
        assert_eq!(comm.barrier(), Err(Error::Revoked));
        assert_eq!((send.wait(), receive.wait()), (Err(Error::Revoked), Err(Error::Revoked)));
        assert_eq!(claimed.receive_vec::<u8>(), Err(Error::Revoked));
        assert_eq!(comm.send(&[0_u8], next, 0), Err(Error::Revoked));
        assert_eq!(comm.try_probe(previous, 0), Err(Error::Revoked));
        assert_eq!(comm.duplicate().err(), Some(Error::Revoked));
        assert_eq!(comm.agree(5).unwrap().into_result(), Ok(5));
        assert_works(&comm.shrink().unwrap());
        assert_works(&world);
    });
}

#[test]
fn a_revoke_reaches_all_through_ranks_that_compute_or_die() {
    /// Every neighbour of rank 0 but one, and of rank 3.
    const VICTIMS: [usize; 5] = [1, 2, 4, 5, 7];
    let program = Program::new(|job| {
        let world = job.world();
        let queue = CompletionQueue::new();
        queue.add(world.start_receive_owned(vec![0_u8], 0, NEVER), 0);
        mark(&format!("posted {}", world.rank()));
        (0..world.size()).for_each(|rank| compute_until(&format!("posted {rank}")));
        if VICTIMS.contains(&world.rank()) {
            die();
        } else if world.rank() == 0 {
            world.revoke();
        }
        let is_revoked = |result| assert_eq!(result, Err(Error::Revoked));
        wait_until(|| queue.pop().map(|done| is_revoked(done.result)).is_some());
        mark(&format!("revoked {}", world.rank()));
        for survivor in (0..world.size()).filter(|rank| !VICTIMS.contains(rank)) {
            compute_until(&format!("revoked {survivor}"));
        }
    });
    program.run(10).expect_survival(&VICTIMS);
}

#[test]
fn an_agreement_has_a_fault_until_all_have_acknowledged_the_death() {
    let program = Program::new(|job| {
        let world = job.world();
        let flag = !(1 << world.rank());
        assert_eq!(world.agree(flag).unwrap().into_result(), Ok(!0b11_1111));
        meet_and_kill(&world, 0);
        for acknowledgers in [0..0, 1..5] {
            if acknowledgers.contains(&world.rank()) {
                assert_eq!(world.acknowledge_failed(1), [0]);
            }
            let agreement = world.start_agree(flag).wait().unwrap();
            assert_eq!(agreement.flag, !0b11_1110);
            assert_died(agreement.into_result(), 0);
            assert_eq!(world.failed(), [0]);
        }
        world.acknowledge_failed(1);
        assert_eq!(world.agree(flag).unwrap().into_result(), Ok(!0b11_1110));
    });
    program.run(6).expect_survival(&[0]);
}

#[test]
fn an_agreement_survives_the_deaths_of_its_leaders_one_after_another() {
    let program = Program::new(|job| {
        let (world, me) = (job.world(), number());
        // The last rank holds it open until the first three have died inside it.
        if me == 5 {
            await_death(&world, 2);
        }
        let mut request = world.start_agree(!(1 << me));
        if me < 3 {
            (0..me).for_each(|victim| await_death(&world, victim));
            assert_eq!(request.test(), Ok(None));
            die();
        }
        let agreement = request.wait().unwrap();
        assert_eq!(agreement.flag | 0b111, !0b11_1000);
        (0..3).for_each(|victim| await_death(&world, victim));
        let culprit = agreement.fault.and_then(|fault| fault.rank());
        let (own, mut all) = ([agreement.flag as usize, culprit.unwrap_or(9)], [[0; 2]; 3]);
        world.shrink().unwrap().allgather(&[own], &mut all).unwrap();
        assert_eq!(all, [own; 3]);
    });
    program.run(6).expect_survival(&[0, 1, 2]);
}

#[test]
fn shrink_keeps_the_order_and_drops_what_any_member_knew_to_be_dead() {
    let program = Program::new(|job| {
        let world = job.world();
        let comm = world.split(Some(0), -(world.rank() as i64)).unwrap().unwrap();
        assert_eq!(members(&comm.shrink().unwrap()), [5, 4, 3, 2, 1, 0]);
        // The victim takes part, so only what rank 2 knows on entry keeps it out.
        let early = (world.rank() != 2).then(|| comm.start_shrink());
        meet_and_kill(&world, 1);
        if world.rank() == 2 {
            await_death(&world, 1);
        }
        let shrunk = early.unwrap_or_else(|| comm.start_shrink()).wait().unwrap();
        assert_eq!((members(&shrunk), shrunk.failed()), (vec![5, 4, 3, 2, 0], vec![]));
        assert_works(&shrunk);
        assert_eq!(comm.failed(), [4]);

        meet_and_kill(&shrunk, 0);
        await_death(&shrunk, 0);
        assert_eq!((comm.failed(), comm.acknowledge_failed(1)), (vec![4, 0], vec![4]));
        comm.revoke();
        assert_eq!(members(&comm.shrink().unwrap()), [4, 3, 2, 0]);
    });
    program.run(6).expect_survival(&[1, 5]);
}
