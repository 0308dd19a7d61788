//! A sender that halts while it copies a frame into shared memory, whose front its receiver has seen.

use std::ffi::c_void;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use rustix::mm::{MprotectFlags, mprotect};
use staunch::{Communicator, Level};

use crate::harness::{Program, setting};
use crate::rank::*;

const LEN: usize = 256 * KIB;
const UNTOUCHED: u8 = 0x55;

/// An unreadable page in the second half of the message.
static TRAP: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());

fn protect_trap(flags: MprotectFlags) {
    // SAFETY: the page lies within the message, and `on_trap` answers any access to it.
    unsafe { mprotect(TRAP.load(Relaxed), rustix::param::page_size(), flags) }.unwrap();
}

/// It interrupts only a copy, so it may allocate.
extern "C" fn on_trap(_: libc::c_int) {
    mark("halted");
    compute_until("seen");
    if setting("DIES") == Some(true) {
        die();
    }
    protect_trap(MprotectFlags::READ | MprotectFlags::WRITE);
}

fn send_and_halt(comm: &Communicator) {
    let data = pattern(1, LEN);
    let page = |it: usize| it.next_multiple_of(rustix::param::page_size());
    TRAP.store(data[LEN / 2..].as_ptr().map_addr(page).cast_mut().cast(), Relaxed);
    // SAFETY: the handler has that signature.
    unsafe { libc::signal(libc::SIGSEGV, on_trap as *const () as libc::sighandler_t) };
    protect_trap(MprotectFlags::empty());
    comm.send(&data, 0, 0).unwrap();
}

#[test]
fn the_message_comes_whole_or_fails_and_only_staging_keeps_its_front_out() {
    let program = Program::at(Level::FailAtomic, |job| {
        let [dies, stages, blocks] = ["DIES", "STAGES", "BLOCKS"].map(|it| setting(it).unwrap());
        let world = job.world();
        world.set_staging(stages);
        world.barrier().unwrap();
        if number() == 1 {
            return send_and_halt(&world);
        }
        compute_until("halted");
        let mut buffer = vec![UNTOUCHED; LEN];
        let result = if blocks {
            mark("seen");
            world.receive(&mut buffer, 1, 0).map(drop)
        } else {
            let mut receive = world.start_receive_owned(buffer, 1, 0);
            assert_eq!(receive.test(), Ok(None));
            mark("seen");
            let result = receive.wait().map(drop);
            buffer = receive.into_buffer();
            result
        };
        if !dies {
            result.unwrap();
            return assert_pattern(&buffer, 1);
        }
        assert_died(result, 1);
        assert!(is_all(&buffer[if stages { 0 } else { LEN * 3 / 4 }..], UNTOUCHED));
        // A blocking receive may begin after the death.
        if !stages && !blocks {
            assert_pattern(&buffer[..LEN / 4], 1);
        }
    });
    for case in 0..8 {
        let [dies, stages, blocks] = [1, 2, 4].map(|bit| case & bit != 0);
        let program = program.with("STAUNCH_RAILS", "shm").with("DIES", dies);
        let outcome = program.with("STAGES", stages).with("BLOCKS", blocks).run(2);
        outcome.expect_survival(if dies { &[1] } else { &[] });
    }
}
