//! A buffer is the program's again when its call returns, even from the middle of a transfer.

use std::thread;
use std::time::{Duration, Instant};

use staunch::{Communicator, Error, Job, Result};

use crate::harness::{Program, run, scaled, setting};
use crate::messages::both_ways;
use crate::rank::*;

const UNTOUCHED: u8 = 0x55;
const SCRIBBLE: u8 = 0xEE;

/// Calls `check` with plain memory, or with registered.
fn with_buffer(job: &Job, is_registered: bool, check: impl FnOnce(&mut [u8])) {
    if is_registered {
        check(&mut job.allocate(huge()).unwrap())
    } else {
        check(&mut vec![0; huge()])
    }
}

/// Sets bytes in one call, which is quick even without optimisation.
fn fill(buffer: &mut [u8], value: u8) {
    // SAFETY: the bytes are those of the slice.
    unsafe { buffer.as_mut_ptr().write_bytes(value, buffer.len()) }
}

/// Makes the buffer ready for the transfer from `sender`.
fn prepare(buffer: &mut [u8], comm: &Communicator, sender: usize) {
    if comm.rank() == sender {
        buffer.copy_from_slice(&pattern(sender, buffer.len()));
    } else {
        fill(buffer, UNTOUCHED);
    }
}

/// Moves the buffer, and overwrites it as soon as the call returns. Says whether this is the
/// receiver, and an error left it with only the front of the message.
fn transfer(buffer: &mut [u8], comm: &Communicator, from: usize, to: usize) -> (Result<()>, bool) {
    let mut result = Ok(());
    let mut is_partial = false;
    if comm.rank() == from {
        result = comm.send(buffer, to, 0);
    } else if comm.rank() == to {
        result = comm.receive(buffer, from, 0).map(drop);
        match result {
            Ok(()) => assert_pattern(buffer, from),
            Err(_) => is_partial = !is_all(&buffer[..64], UNTOUCHED),
        }
    }
    // The end goes first, because a transfer that still runs has yet to read it.
    buffer.rchunks_mut(LONG).for_each(|chunk| fill(chunk, SCRIBBLE));
    (result, is_partial)
}

/// About how long a transfer takes, which spreads the faults over it.
fn time_a_transfer(buffer: &mut [u8], comm: &Communicator, from: usize, to: usize) -> Duration {
    prepare(buffer, comm, from);
    comm.barrier().unwrap();
    let started = Instant::now();
    transfer(buffer, comm, from, to).0.unwrap();
    started.elapsed()
}

#[test]
fn a_revoke_in_the_middle_of_a_transfer_gives_both_buffers_back() {
    let check = |world: &Communicator, buffer: &mut [u8], revoker: usize| {
        let span = time_a_transfer(buffer, world, 0, 1);
        let mut caught_midway = 0;
        while caught_midway < scaled(2) {
            let comm = world.duplicate().unwrap();
            prepare(buffer, world, 0);
            world.barrier().unwrap();
            let (result, is_partial) = thread::scope(|threads| {
                if world.rank() == revoker {
                    threads.spawn(|| {
                        thread::sleep(span.mul_f64(fastrand::f64().powi(2)));
                        comm.revoke();
                    });
                }
                transfer(buffer, &comm, 0, 1)
            });
            assert!(matches!(result, Ok(()) | Err(Error::Revoked)), "{result:?}");
            // Whatever was still on its way comes before this.
            assert_works(world);
            assert!(is_all(buffer, SCRIBBLE));
            caught_midway += usize::from(world.agree((!is_partial).into()).unwrap().flag == 0);
        }
    };
    run(&both_ways(), |job| {
        for is_registered in [false, true] {
            with_buffer(job, is_registered, |buffer| {
                (0..2).for_each(|revoker| check(&job.world(), buffer, revoker));
            });
        }
    });
}

#[test]
fn a_death_in_the_middle_of_a_transfer_gives_the_other_buffer_back() {
    let program = Program::new(|job| {
        let (world, case) = (job.world(), setting::<usize>("CASE").unwrap());
        let (from, to) = if case % 3 == 2 { (0, 1) } else { (1, 0) };
        with_buffer(job, case % 2 == 1, |buffer| {
            let span = time_a_transfer(buffer, &world, from, to);
            if world.rank() > 1 {
                return;
            } else if world.rank() == 1 {
                thread::spawn(move || {
                    compute_until("under way");
                    thread::sleep(span.mul_f64(fastrand::f64()));
                    die()
                });
            } else {
                mark("under way");
            }
            // Transfers follow each other until the death, which can fall anywhere among them.
            let result = loop {
                prepare(buffer, &world, from);
                if let (Err(error), _) = transfer(buffer, &world, from, to) {
                    break Err::<(), _>(error);
                }
            };
            assert_died(result, 1);
            world.shrink().unwrap();
            assert!(is_all(buffer, SCRIBBLE));
        });
    });
    for case in 0..scaled(6).max(3) {
        for ranks in both_ways() {
            program.with("CASE", case).run(ranks).expect_survival(&[1]);
        }
    }
}
