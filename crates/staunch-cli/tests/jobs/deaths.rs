//! What a death does to messages, and who learns of it.

use std::os::unix::process::CommandExt;
use std::process::Command;

use staunch::{ANY_SOURCE, ANY_TAG, CompletionQueue, Error, Request, scope};

use crate::harness::{Program, rail, scaled};
use crate::rank::*;

#[test]
fn a_death_fails_the_calls_that_it_touches_and_no_others() {
    let program = Program::new(|job| {
        let world = job.world();
        let living = world.split((world.rank() != 1).then_some(0), 0).unwrap();
        let reversed = world.split(Some(0), -(world.rank() as i64)).unwrap().unwrap();
        let mut receive = world.start_receive_owned(vec![0_u8], 1, NEVER);
        let mut send = world.start_send_owned(pattern(0, LONG), 1, 0);
        meet_and_kill(&world, 1);
        assert_died(receive.wait(), 1);
        assert_died(send.wait(), 1);
        let error = reversed.send(&[0_u8], 2, 0).unwrap_err();
        assert!(matches!(error, Error::ProcFailed { rank: 2, job_rank: 1, .. }), "{error}");
        assert_eq!(world.failed(), [1]);

        let living = living.unwrap();
        assert_works(&living);
        let (next, previous) = neighbours(&living);
        let [to, from] = [next, previous].map(|rank| members(&living)[rank]);
        let mut buffer = vec![0; LONG];
        world.send_receive(&pattern(world.rank(), LONG), to, &mut buffer, from, 1).unwrap();
        assert_pattern(&buffer, from);
    });
    program.run(4).expect_survival(&[1]);
}

#[test]
fn a_rank_that_never_spoke_to_the_victim_learns_of_it_while_it_computes() {
    let program = Program::new(|job| {
        let world = job.world();
        if world.rank() == 3 {
            (0..3).chain([4]).for_each(|rank| compute_until(&format!("posted {rank}")));
            die();
        }
        let queue = CompletionQueue::new();
        queue.add(world.start_receive_owned(vec![0_u8], 3, 0), 0);
        mark(&format!("posted {}", world.rank()));
        wait_until(|| queue.pop().map(|done| assert_died(done.result, 3)).is_some());
    });
    program.run(5).expect_survival(&[3]);
}

#[test]
fn a_forked_child_does_not_hide_its_parents_death() {
    let program = Program::new(|job| {
        let world = job.world();
        assert_works(&world);
        // SAFETY: the child makes no call but `pause`, until the launcher ends it.
        unsafe {
            if world.rank() == 1 && libc::fork() == 0 {
                loop {
                    libc::pause();
                }
            }
        }
        meet_and_kill(&world, 1);
        await_death(&world, 1);
    });
    program.run(3).expect_survival(&[1]);
}

#[test]
fn running_another_program_is_no_death_but_becoming_one_is() {
    let program = Program::new(|job| {
        let world = job.world();
        assert!(Command::new("true").status().unwrap().success());
        assert_works(&world);
        if world.rank() == 1 {
            compute_until("checked 0");
            compute_until("checked 2");
            panic!("{}", Command::new("sleep").arg("1000").exec());
        }
        mark(&format!("checked {}", world.rank()));
        await_death(&world, 1);
    });
    program.run(3).expect_survival(&[1]);
}

#[test]
fn a_call_that_the_victim_finished_succeeds_everywhere() {
    const RANKS: usize = 8;
    let program = Program::new(|job| {
        let mut comm = job.world();
        while comm.size() > 1 {
            let victim = comm.size() * 5 / 8 * (comm.size() % 3) % comm.size();
            let result = match comm.size() % 2 {
                0 => comm.barrier().map(|()| None),
                _ => comm.duplicate().map(Some),
            };
            if comm.rank() == victim {
                die();
            }
            // On a network, only the frames that arrive count.
            let is_lost = rail() != "shm" && matches!(result, Err(Error::ProcFailed { .. }));
            assert!(result.is_ok() || is_lost, "{result:?}");
            await_death(&comm, victim);
            comm = comm.shrink().unwrap();
        }
    });
    let mut survivors: Vec<_> = (0..RANKS).collect();
    let victims: Vec<_> =
        (2..=RANKS).rev().map(|size| survivors.remove(size * 5 / 8 * (size % 3) % size)).collect();
    for _ in 0..scaled(10) {
        program.run(RANKS).expect_survival(&victims);
    }
}

#[test]
fn a_victims_messages_last_until_its_death_is_reported() {
    let program = Program::new(|job| {
        let world = job.world();
        let [other, asked] = [(); 2].map(|()| world.duplicate().unwrap());
        if world.rank() > 0 {
            for comm in [&world, &asked] {
                (0..100).for_each(|tag| comm.send(&[tag], 0, tag).unwrap());
            }
        }
        if world.rank() == 2 {
            return;
        } else if world.rank() == 1 {
            if rail() != "shm" {
                other.send_synchronous::<u8>(&[], 0, 0).unwrap();
            }
            die();
        }
        if rail() != "shm" {
            other.receive::<u8>(&mut [], 1, 0).unwrap();
        }
        await_death(&other, 1);
        let expect = |from: usize, tag| {
            let mut buffer = [u32::MAX];
            world.receive(&mut buffer, from, ANY_TAG).unwrap();
            assert_eq!(buffer, [tag]);
        };
        (0..50).for_each(|tag| expect(1, tag));
        assert_eq!(world.probe(1, 99).unwrap().tag, 99);
        await_death(&world, 1);
        assert_died(world.receive(&mut [0_u32], 1, 50), 1);
        (0..100).for_each(|tag| expect(2, tag));

        // Asking who has died is a report too.
        assert_eq!(asked.probe(1, 0).unwrap().tag, 0);
        assert_eq!(asked.failed(), [1]);
        assert_died(asked.probe(1, 0), 1);
    });
    program.run(3).expect_survival(&[1]);
}

#[test]
fn a_fault_comes_from_the_call_that_completes_and_from_probes() {
    let program = Program::new(|job| {
        let world = job.world();
        meet_and_kill(&world, 1);
        assert_died(world.probe(1, ANY_TAG), 1);
        assert_died(world.try_probe(1, 0), 1);
        assert_died(world.claim(1, 0), 1);
        assert_died(world.try_claim(1, 0), 1);
        let (mut buffer, mut shared) = ([0_u8], [0_u8]);
        scope(|scope| {
            assert_died(world.start_send(scope, &[0_u8], 1, 0).unwrap().wait(), 1);
            assert_died(world.start_receive(scope, &mut buffer, 1, 0).unwrap().test(), 1);
            assert_died(world.start_broadcast(scope, &mut shared, 1).unwrap().wait(), 1);
            Ok(())
        })
        .unwrap();
    });
    program.run(2).expect_survival(&[1]);
}

#[test]
fn a_scope_reports_a_death_behind_a_request_that_waits_for_the_living() {
    let program = Program::new(|job| {
        let world = job.world();
        meet_and_kill(&world, 2);
        if world.rank() == 0 {
            let (mut first, mut second) = ([0_u8], [0_u8]);
            let result = scope(|scope| {
                world.start_receive(scope, &mut first, 1, NEVER)?;
                world.start_receive(scope, &mut second, 2, NEVER).map(drop)
            });
            assert_died(result, 2);
            world.revoke();
        }
        assert_eq!(world.probe(0, NEVER), Err(Error::Revoked));
    });
    program.run(3).expect_survival(&[2]);
}

#[test]
fn a_death_disturbs_wildcards_until_it_is_acknowledged() {
    #[track_caller]
    fn assert_pending<T: std::fmt::Debug>(result: staunch::Result<T>) {
        assert!(matches!(result, Err(Error::ProcFailedPending { rank: 2, .. })), "{result:?}");
    }
    let program = Program::new(|job| {
        let world = job.world();
        meet_and_kill(&world, 2);
        if world.rank() == 1 {
            world.send(&[1_u8], 0, 1).unwrap();
            compute_until("interrupted");
            (2..6).for_each(|tag| world.send(&[tag as u8], 0, tag).unwrap());
            compute_until("acknowledged");
            return world.send(&[6_u8], 0, 6).unwrap();
        }
        let mut withdrawn = [0_u8];
        assert_died(world.receive(&mut withdrawn, ANY_SOURCE, 2), 2);
        assert_died(world.probe(ANY_SOURCE, 2), 2);
        world.probe(1, 1).unwrap();
        assert_eq!(world.receive(&mut [0_u8], ANY_SOURCE, 1).unwrap().source, 1);

        let mut posted = world.start_receive_owned(vec![0_u8], ANY_SOURCE, 3);
        assert_pending(posted.wait());
        assert_pending(posted.test());
        let queue = CompletionQueue::new();
        queue.add(world.start_receive_owned(vec![0_u8], ANY_SOURCE, 4), 0);
        assert_pending(queue.wait());
        let left_to_the_scope = scope(|scope| {
            let mut requests = [world.start_receive(scope, &mut withdrawn, ANY_SOURCE, 5)?];
            assert_pending(Request::wait_any(&mut requests).unwrap().1);
            Ok(())
        });
        assert_died(left_to_the_scope, 2);

        mark("interrupted");
        world.probe(1, 5).unwrap();
        world.probe(1, 2).unwrap();
        assert_eq!(posted.wait().unwrap().tag, 3);
        assert_eq!((queue.wait().unwrap().unwrap().buffer, withdrawn), (vec![4], [0]));

        assert_eq!(world.acknowledge_failed(0), [0_usize; 0]);
        assert_died(world.try_probe(ANY_SOURCE, 6), 2);
        assert_eq!(world.acknowledge_failed(usize::MAX), [2]);
        assert_eq!(world.try_probe(ANY_SOURCE, 6), Ok(None));
        mark("acknowledged");
        assert_eq!(world.receive(&mut [0_u8], ANY_SOURCE, 6).unwrap().source, 1);
    });
    program.run(3).expect_survival(&[2]);
}
