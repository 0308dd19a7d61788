//! What a message costs, and what an idle rail does not.

use staunch_core::rail::{Rail, Urgency};
use staunch_rails::{Driven, Fabric, Interest};

use super::Provider;
use crate::job::{Job, LARGE, connected, header, holds, memory, pattern, until};
use crate::wakeups::fall_asleep;

/// How much `work` raises each counter, over the whole job.
pub fn rise<const N: usize>(
    job: &mut Job<Fabric>,
    names: [&str; N],
    work: impl FnOnce(&mut Job<Fabric>),
) -> [u64; N] {
    let total = |job: &Job<Fabric>, name| -> u64 {
        job.ends.iter().map(|end| end.counter(&format!("fabric.{name}"))).sum()
    };
    let before = names.map(|name| total(job, name));
    work(job);
    std::array::from_fn(|index| total(job, names[index]) - before[index])
}

/// A job with nothing left to acknowledge, and so no timer.
fn settled() -> Job<Fabric> {
    let mut job = connected::<Provider>(2);
    job.run_until(|job| job.ends.iter().all(|end| end.rail.next_service().is_none()));
    job
}

#[test]
fn eight_bytes_are_one_inject() {
    let names = ["frames_sent", "frames_injected", "bytes_copied", "registrations"];
    let rise = rise(&mut settled(), names, |job| {
        job.send(0, 1, 0, &[1; 8]);
        job.receive(1);
    });
    assert_eq!(rise, [1, 1, 16, 0]);
}

#[test]
fn a_mebibyte_is_one_read_and_no_frame() {
    let (contents, sink) = (pattern(1, LARGE), memory(vec![0; LARGE]));
    let rise =
        rise(&mut settled(), ["rdma_read_bytes", "bytes_copied", "endpoints_retired"], |job| {
            let key = job.expose(0, 1, memory(contents.clone()).as_source());
            assert_eq!(job.read(1, 0, key, sink), Ok(true));
            job[0].rail.release(1, key);
        });
    assert_eq!(rise, [LARGE as u64, 0, 0]);
    assert!(holds(sink, &contents));
}

#[test]
fn frames_do_not_wake_the_keeper_of_an_attended_rail() {
    let mut job = settled();
    fall_asleep(&mut job[1], Interest::Attended);
    for number in 0..20 {
        until(|| job[0].rail.send(1, header(number), [][..].into(), Urgency::Urgent).is_ok());
        until(|| {
            assert!(!job[1].is_readable());
            job[1].take_event(None)
        });
    }
}
