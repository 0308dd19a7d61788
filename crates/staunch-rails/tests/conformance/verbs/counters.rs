//! What a message costs, as the counters show it.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use staunch_core::rail::Rail;
use staunch_rails::Verbs;

use super::Adapters;
use crate::job::{Job, LARGE, connected, holds, memory, pattern, until};

/// How much `work` raises each counter, over the whole job.
pub fn rise<const N: usize>(
    job: &mut Job<Verbs>,
    names: [&str; N],
    work: impl FnOnce(&mut Job<Verbs>),
) -> [u64; N] {
    let total = |job: &Job<Verbs>, name| -> u64 {
        job.ends.iter().map(|end| end.counter(&format!("verbs.{name}"))).sum()
    };
    let before = names.map(|name| total(job, name));
    work(job);
    std::array::from_fn(|index| total(job, names[index]) - before[index])
}

#[test]
fn eight_bytes_are_one_inline_work_request() {
    let names = ["frames_sent", "work_requests", "inline_sends", "signalled_sends", "bytes_copied"];
    let rise = rise(&mut connected::<Adapters>(2), names, |job| {
        job.send(0, 1, 0, &[1; 8]);
        job.receive(1);
    });
    assert_eq!(rise, [1, 1, 1, 0, 16]);
}

#[test]
fn a_stream_signals_one_send_in_32() {
    for len in [8, 1024] {
        let rise =
            rise(&mut connected::<Adapters>(2), ["work_requests", "signalled_sends"], |job| {
                (0..640).for_each(|number| job.send(0, 1, number, &vec![0; len]));
            });
        assert_eq!(rise, [640, 20]);
    }
}

#[test]
fn receives_are_reposted_32_to_a_doorbell() {
    let mut job = connected::<Adapters>(2);
    let counts = |job: &Job<Verbs>| {
        [0, 1].map(|end| ["verbs.doorbells", "verbs.completions"].map(|it| job[end].counter(it)))
    };
    let mut number = 0;
    let mut stream = |job: &mut Job<Verbs>| {
        for _ in 0..128 {
            job.send(0, 1, number, &[1; 8]);
            assert_eq!(job.receive(1).number, number);
            number += 1;
        }
        job[1].poll_all();
        // Each work request that asked for a completion has had it.
        job.run_until(|job| {
            let count = |name| job[0].counter(name);
            count("verbs.completions")
                == count("verbs.frames_received") + count("verbs.signalled_sends")
        });
        counts(job)
    };
    let (before, after) = (stream(&mut job), stream(&mut job));
    let rise = [0, 1].map(|end| [0, 1].map(|at| after[end][at] - before[end][at]));
    assert_eq!(rise, [[128, 4], [4, 128]]);
}

#[test]
fn a_mebibyte_is_copied_by_no_cpu() {
    let names = ["bytes_copied", "rdma_read_bytes", "work_requests", "registrations"];
    let (source, sink) = (memory(pattern(1, LARGE)), memory(vec![0; LARGE]));
    let rise = rise(&mut connected::<Adapters>(2), names, |job| {
        let key = job.expose(0, 1, source.as_source());
        assert_eq!(job.read(1, 0, key, sink), Ok(true));
        job[0].rail.release(1, key);
    });
    assert_eq!(rise, [0, LARGE as u64, 1, 2]);
    assert!(holds(sink, &pattern(1, LARGE)));
}

#[test]
fn withdrawing_many_keys_costs_one_break_at_each_end() {
    let source = memory(vec![0; LARGE]).as_source();
    let rise = rise(&mut connected::<Adapters>(2), ["breaks", "dials"], |job| {
        for key in [(); 3].map(|()| job.expose(0, 1, source)) {
            job[0].rail.withdraw(1, key);
            job.greet(0, 1);
        }
    });
    assert_eq!(rise, [2, 2]);
}

#[test]
fn every_peer_gets_a_bounce_buffer_however_many_the_others_hold() {
    const PEERS: u32 = 18;
    let mut job = connected::<Adapters>(PEERS + 1);
    // Peer 0 takes no completion meanwhile, so to it each of the others has stalled.
    let send_all = |to| (0..).take_while(|&number| job[0].try_send(to, number, &[1; 1000])).count();
    let sent: Vec<_> = (1..=PEERS).map(send_all).collect();
    assert!(!sent.contains(&0), "{sent:?}");
    assert!(job[0].counter("verbs.bounce_buffers_added") > 0);
    job.run_until(|job| job.ends[1..].iter().map(|end| end.frames.len()).eq(sent.iter().copied()));
}

#[test]
fn small_messages_allocate_nothing() {
    let mut job = connected::<Adapters>(2);
    let before = ALLOCATIONS.get();
    for number in 0..700 {
        until(|| {
            job[0].poll_all();
            job[0].try_send(1, number, &[1; 8])
        });
        until(|| job[1].rail.poll().is_some());
    }
    assert_eq!(ALLOCATIONS.get(), before);
}

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}
