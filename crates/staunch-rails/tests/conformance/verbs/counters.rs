//! What a message costs, as the counters show it.

use staunch_core::rail::Rail;
use staunch_rails::Verbs;

use super::Adapters;
use crate::job::{Job, LARGE, connected, holds, memory, pattern};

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
