//! The program's memory: taken back in the middle of a read, mapped anew, and registered for long.

use memmap2::MmapMut;
use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap_anonymous, mprotect};
use staunch_core::memory::Sink;
use staunch_core::rail::{Rail, ReadId, RemoteKey};
use staunch_rails::{Driven, Fabric, Interest};

use super::Provider;
use super::costs::rise;
use crate::job::{Job, LARGE, connected, fresh, holds, memory, pattern, until};
use crate::wakeups::fall_asleep;

/// More than a pair of sockets holds.
const HUGE: usize = 16 << 20;

fn pages(len: usize, byte: u8) -> Sink<'static> {
    let mapping = Box::leak(Box::new(MmapMut::map_anon(len).unwrap()));
    mapping.fill(byte);
    (&mut mapping[..]).into()
}

fn forbid(pages: Sink<'_>) {
    // SAFETY: the test owns the mapping, and does not touch it again.
    unsafe { mprotect(pages.as_ptr().cast(), pages.len(), MprotectFlags::empty()).unwrap() };
}

/// Peer 1 has the first bytes of a read of ones from peer 0.
fn in_mid_read() -> (Job<Fabric>, RemoteKey, [Sink<'static>; 2]) {
    let mut job = connected::<Provider>(2);
    let (source, sink) = (pages(HUGE, 1), pages(HUGE, 0));
    let key = job.expose(0, 1, source.as_source());
    assert_eq!(job[1].rail.read(0, key, sink, ReadId(0)), Ok(()));
    job.run_until(|_| holds(sink.part(0, 1), &[1]));
    (job, key, [source, sink])
}

#[test]
fn no_byte_is_read_after_a_withdrawal() {
    let (mut job, key, [source, sink]) = in_mid_read();
    job[0].rail.withdraw(1, key);
    source.fill_from(vec![2; HUGE][..].into());
    let is_whole = job.await_read(1, ReadId(0));
    job.greet(0, 1);
    assert!(!sink.as_source().to_vec().contains(&2));
    assert!(!is_whole || holds(sink, &vec![1; HUGE]));
}

#[test]
fn no_byte_is_written_after_a_cancel_nor_read_after_the_release() {
    let (mut job, key, [source, sink]) = in_mid_read();
    job[1].rail.cancel_read(0, ReadId(0));
    sink.fill_from(vec![0; HUGE][..].into());
    job.greet(1, 0);
    job[0].rail.release(1, key);
    forbid(source);
    let key = job.expose(0, 1, memory(vec![3; LARGE]).as_source());
    job.greet(0, 1);
    assert_eq!(job.read(1, 0, key, memory(vec![0; LARGE])), Ok(true));
    assert!(holds(sink, &vec![0; HUGE]));
}

#[test]
fn new_pages_at_an_old_address_are_the_ones_that_move() {
    let mut job = connected::<Provider>(2);
    let (source, sink) = (pages(LARGE, 0), pages(LARGE, 0));
    for round in 0..3 {
        for old in [source, sink] {
            let (rights, flags) =
                (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::FIXED);
            // SAFETY: the test owns the mapping, and no transfer is under way.
            unsafe { mmap_anonymous(old.as_ptr().cast(), LARGE, rights, flags).unwrap() };
        }
        source.fill_from(pattern(round, LARGE)[..].into());
        let key = job.expose(0, 1, source.as_source());
        assert_eq!(job.read(1, 0, key, sink), Ok(true));
        job[0].rail.release(1, key);
        assert!(holds(sink, &pattern(round, LARGE)));
    }
}

#[test]
fn transfers_inside_registered_buffers_register_nothing() {
    let mut job = connected::<Provider>(2);
    let contents = pattern(1, LARGE);
    let (source, sink) = (memory(contents.clone()).as_source(), memory(vec![0; LARGE]));
    // SAFETY: the memory is writable, and never freed.
    unsafe {
        job[0].rail.register(source).unwrap();
        job[1].rail.register(sink.as_source()).unwrap();
    }
    let registrations = rise(&mut job, ["registrations"], |job| {
        let key = job.expose(0, 1, source.part(100, 10_000));
        assert_eq!(job.read(1, 0, key, sink.part(9, 10_000)), Ok(true));
    });
    assert_eq!(registrations, [0]);
    assert!(holds(sink.part(9, 10_000), &contents[100..][..10_000]));
    job[0].rail.deregister(source);
    assert_eq!(job[0].rail.expose(1, source.part(0, 10_000)), None);
}

#[test]
fn a_key_to_a_registered_buffer_can_be_withdrawn() {
    let mut job = connected::<Provider>(2);
    let (source, sink) = (memory(pattern(2, LARGE)).as_source(), memory(vec![0; LARGE]));
    // SAFETY: the memory is writable, and never freed.
    unsafe { job[0].rail.register(source).unwrap() };
    let old = job.expose(0, 1, source);
    assert_eq!(job.read(1, 0, old, sink), Ok(true));
    job[0].rail.withdraw(1, old);
    let new = job.expose(0, 1, source);
    assert_ne!(job.read(1, 0, old, sink), Ok(true));
    job.greet(0, 1);
    assert_eq!(job.read(1, 0, new, sink), Ok(true));
}

#[test]
fn a_read_is_served_by_the_keeper_alone() {
    let mut job = connected::<Provider>(2);
    let (source, sink) = (pages(HUGE, 1), pages(HUGE, 0));
    fall_asleep(&mut job[0], Interest::Urgent);
    let key = job.expose(0, 1, source.as_source());
    assert_eq!(job[1].rail.read(0, key, sink, ReadId(0)), Ok(()));
    until(|| {
        if job[0].is_readable() {
            job[0].rail.service();
            job[0].rail.arm(Interest::Urgent);
            job[0].poll_all();
        }
        job[1].turn();
        job[1].reads == [(ReadId(0), true)]
    });
    assert!(holds(sink, &vec![1; HUGE]));
}

#[test]
fn an_exposure_that_ended_before_the_dial_does_not_hinder_the_next() {
    let mut job = fresh::<Provider>(2);
    let source = memory(vec![1; LARGE]).as_source();
    let key = job.expose(0, 1, source);
    job[0].rail.release(1, key);
    job.greet(0, 1);
    let key = job.expose(0, 1, source);
    assert_eq!(job.read(1, 0, key, memory(vec![0; LARGE])), Ok(true));
}
