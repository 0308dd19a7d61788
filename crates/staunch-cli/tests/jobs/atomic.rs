//! At the level FailAtomic, a call that fails has left its buffers as they were.

use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use staunch::{Communicator, Error, Level, Op, Result, scope};

use crate::harness::{Program, scaled};
use crate::messages::both_ways;
use crate::rank::*;

const UNTOUCHED: u8 = 0x55;

/// Receives what `pattern` gives for the sender, and has a `fault` happen after `delay` if it has
/// not ended by then. Gives the result, and whether a failure changed the buffer.
fn receive_until(
    comm: &Communicator,
    from: usize,
    delay: Duration,
    fault: impl FnOnce(),
) -> (Result<()>, bool) {
    let buffer = vec![UNTOUCHED; huge()];
    comm.probe(from, 0).unwrap();
    let mut receive = comm.start_receive_owned(buffer, from, 0);
    let started = Instant::now();
    while started.elapsed() < delay && receive.test() == Ok(None) {}
    fault();
    let (result, buffer) = (receive.wait().map(drop), receive.into_buffer());
    if result.is_ok() {
        assert_pattern(&buffer, from);
    }
    let is_spoilt = result.is_err() && !is_all(&buffer, UNTOUCHED);
    (result, is_spoilt)
}

/// About how long a receive takes without staging, which spreads the faults over it.
fn time_a_receive(comm: &Communicator, from: usize) -> Duration {
    let mut buffer = vec![UNTOUCHED; huge()];
    comm.set_staging(false);
    comm.probe(from, 0).unwrap();
    let started = Instant::now();
    comm.receive(&mut buffer, from, 0).unwrap();
    comm.set_staging(true);
    started.elapsed()
}

#[test]
fn a_revoke_in_the_middle_of_a_receive_spoils_its_buffer_only_without_staging() {
    let program = Program::at(Level::FailAtomic, |job| {
        let world = job.world();
        let data = if number() == 1 { pattern(1, huge()) } else { Vec::new() };
        let mut span = Duration::ZERO;
        match number() {
            0 => span = time_a_receive(&world, 1),
            1 => world.send(&data, 0, 0).unwrap(),
            _ => {}
        }
        // Failures without staging show that the same delays fall within a transfer.
        let mut spoilt = [0];
        while spoilt[0] < scaled(3) {
            let delay = span.mul_f64(fastrand::f64().powi(2));
            for staging in [true, false] {
                let comm = world.duplicate().unwrap();
                comm.set_staging(staging);
                if number() == 0 {
                    let (result, is_spoilt) = receive_until(&comm, 1, delay, || comm.revoke());
                    assert!(matches!(result, Ok(()) | Err(Error::Revoked)), "{result:?}");
                    assert!(!(staging && is_spoilt));
                    spoilt[0] += usize::from(is_spoilt);
                } else if number() == 1 {
                    assert!(matches!(comm.send(&data, 0, 0), Ok(()) | Err(Error::Revoked)));
                }
            }
            world.broadcast(&mut spoilt, 0).unwrap();
        }
    });
    both_ways().into_iter().for_each(|ranks| _ = program.run(ranks).expect_survival(&[]));
}

#[test]
fn a_death_in_the_middle_of_a_receive_leaves_its_buffer_alone() {
    let program = Program::at(Level::FailAtomic, |job| {
        let world = job.world();
        let mut pids = vec![0; world.size()];
        world.gather(&[std::process::id() as i32], &mut pids, 0).unwrap();
        if number() > 0 {
            let data = pattern(number(), huge());
            loop {
                world.send(&data, 0, 0).unwrap();
            }
        }
        for (victim, &pid) in pids.iter().enumerate().skip(1) {
            let delay = time_a_receive(&world, victim).mul_f64(fastrand::f64() / 2.0);
            let kill = || kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).unwrap();
            let (result, is_spoilt) = receive_until(&world, victim, delay, kill);
            assert!(!is_spoilt);
            if result.is_err() {
                assert_died(result, victim);
            }
        }
    });
    program.run(5).expect_survival(&[1, 2, 3, 4]);
}

#[test]
fn collectives_that_a_death_fails_leave_results_and_operands_alone() {
    const SIZE: usize = 4;
    let program = Program::at(Level::FailAtomic, |job| {
        let world = job.world();
        let comms = [(); 2].map(|()| [(); 7].map(|()| world.duplicate().unwrap()));
        comms.iter().for_each(|comms| comms[6].set_staging(false));
        if number() == 3 {
            return lose(&world, 3);
        }
        let inputs = [4, LONG].map(|len| vec![1_u8; len * SIZE]);
        let mut outputs = inputs.each_ref().map(|it| [(); 7].map(|()| vec![UNTOUCHED; it.len()]));
        let results = scope(|scope| {
            let mut requests = Vec::new();
            for ((comms, all), outputs) in comms.iter().zip(&inputs).zip(&mut outputs) {
                let (block, [a, b, c, d, e, f, g]) = (&all[..all.len() / SIZE], outputs);
                requests.extend([
                    comms[0].start_allreduce_in_place(scope, a, Op::sum())?,
                    comms[1].start_allreduce(scope, all, b, Op::sum())?,
                    comms[2].start_allgather(scope, block, c)?,
                    comms[3].start_alltoall(scope, all, d)?,
                    comms[4].start_gather(scope, block, e, 0)?,
                    comms[5].start_reduce(scope, all, f, Op::sum(), 0)?,
                    comms[6].start_allgather(scope, block, g)?,
                ]);
            }
            lose(&world, 3);
            Ok(Vec::from_iter(requests.iter_mut().map(|request| request.wait())))
        });
        for (at, (result, output)) in results.unwrap().iter().zip(outputs.concat()).enumerate() {
            let is_rooted = matches!(at % 7, 4 | 5);
            assert!(result.is_err() || (is_rooted && number() != 0), "{at}");
            // The unstaged one of the long ones shows that they had begun to write.
            assert!(at == 6 || is_all(&output, UNTOUCHED) == (at != 13), "{at}");
        }
    });
    program.run(SIZE).expect_survival(&[3]);
}

#[test]
fn a_message_that_does_not_fit_is_not_written() {
    let program = Program::at(Level::FailAtomic, |job| {
        let world = job.world();
        for (len, staging) in [(9, true), (9, false), (LONG, true), (LONG, false)] {
            world.set_staging(staging);
            if number() == 1 {
                world.send(&vec![0_u8; len], 0, 0).unwrap();
                continue;
            }
            let mut buffer = vec![UNTOUCHED; len - 1];
            let result = world.receive(&mut buffer, 1, 0);
            assert!(matches!(result, Err(Error::Truncated { status, .. }) if status.bytes == len));
            assert!(is_all(&buffer, if staging { UNTOUCHED } else { 0 }));
        }
    });
    program.run(2).expect_survival(&[]);
}

#[test]
fn an_exchange_whose_send_fails_leaves_its_buffer_alone() {
    let program = Program::at(Level::FailAtomic, |job| {
        let world = job.world();
        assert_works(&world);
        lose(&world, 2);
        for len in [8, LONG] {
            if number() == 1 {
                world.send(&pattern(1, len), 0, 0).unwrap();
            } else {
                let mut buffer = vec![UNTOUCHED; len];
                assert_died(world.send_receive(&[0], 2, &mut buffer, 1, 0), 2);
                assert!(is_all(&buffer, UNTOUCHED));
            }
        }
    });
    program.run(3).expect_survival(&[2]);
}
