//! Registered buffers, keys that are reused, and reads that the adapter cannot do in one piece.

use staunch_core::rail::{Access, AccessId, Declined, Rail};

use super::counters::rise;
use super::{Adapters, Addresses};
use crate::job::{Job, LARGE, connected, holds, memory, pattern};

#[test]
fn transfers_inside_registered_buffers_register_nothing() {
    let mut job = connected::<Adapters>(2);
    let contents = pattern(1, LARGE);
    let (source, sink) = (memory(contents.clone()).as_source(), memory(vec![0; LARGE]));
    // SAFETY: the memory is writable, and never freed.
    unsafe {
        job[0].rail.register(source).unwrap();
        job[1].rail.register(sink.as_source()).unwrap();
    }
    let transfer = |job: &mut Job<_>, len| {
        let key = job.expose(0, 1, source.part(100, len));
        assert_eq!(job.read(1, 0, key, sink.part(9, len)), Ok(true));
        assert!(holds(sink.part(9, len), &contents[100..][..len]));
    };
    assert_eq!(rise(&mut job, ["registrations"], |job| transfer(job, 10_000)), [0]);

    job[0].rail.deregister(source);
    job[1].rail.deregister(sink.as_source());
    assert_eq!(job[0].rail.expose(1, source.part(0, 10_000)), None);
    assert_eq!(rise(&mut job, ["registrations"], |job| transfer(job, LARGE / 2)), [2]);
}

#[test]
fn a_key_to_a_registered_buffer_can_be_withdrawn() {
    let mut job = connected::<Adapters>(2);
    let (source, sink) = (memory(pattern(2, LARGE)).as_source(), memory(vec![0; LARGE]));
    // SAFETY: the memory is writable, and never freed.
    unsafe { job[0].rail.register(source).unwrap() };
    let old = job.expose(0, 1, source);
    job[0].rail.withdraw(1, old);
    let new = job.expose(0, 1, source);
    assert_eq!(job.read(1, 0, old, sink), Ok(false));
    job.greet(0, 1);
    assert_eq!(job.read(1, 0, old, sink), Err(Declined));
    assert_eq!(job.read(1, 0, new, sink), Ok(true));
}

#[test]
fn a_late_put_misses_a_new_window_that_has_the_same_memory_and_key() {
    const ADAPTERS_KEY: usize = 2;
    let mut job = connected::<Adapters>(2);
    let bytes = memory(vec![0; 8]);
    let old = job[0].rail.open_window(bytes).unwrap();
    let mut key = job[0].rail.window_key(old).unwrap();
    job[0].rail.close_window(old, false);
    let new = job[0].rail.open_window(bytes).unwrap();
    // Soft-RoCE seldom reuses a key by itself.
    key.0[ADAPTERS_KEY] = job[0].rail.window_key(new).unwrap().0[ADAPTERS_KEY];

    let put = Access::Put(memory(vec![1; 8]).as_source());
    assert_eq!(job[1].rail.access(0, key, 0, put, AccessId(0)), Ok(()));
    job.run_until(|job| !job[1].accesses.is_empty());
    assert_eq!(job[1].accesses, [(AccessId(0), false)]);
    assert!(holds(bytes, &[0; 8]));
}

#[test]
fn a_read_is_split_at_the_longest_message() {
    const MAX_MESSAGE: std::ops::Range<usize> = 20..24;
    let addresses = Addresses::default();
    let mut job = Job::of(addresses.open_all(2));
    let mut modest = job[0].rail.address();
    modest[MAX_MESSAGE].copy_from_slice(&10_000u32.to_le_bytes());
    addresses.publish(0, modest);
    job.greet(1, 0);

    let key = job.expose(0, 1, memory(pattern(3, LARGE)).as_source());
    let sink = memory(vec![0; LARGE]);
    let rise =
        rise(&mut job, ["work_requests"], |job| assert_eq!(job.read(1, 0, key, sink), Ok(true)));
    assert_eq!(rise, [LARGE.div_ceil(10_000) as u64]);
    assert!(holds(sink, &pattern(3, LARGE)));
}
