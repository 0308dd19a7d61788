//! The endpoint for reads is replaced when it must be, and that does not feed on itself.

use staunch_core::rail::{Declined, Rail, ReadId};

use super::Provider;
use super::costs::rise;
use crate::job::{LARGE, connected, fresh, memory, until};

#[test]
fn a_release_after_a_whole_read_retires_nothing_despite_a_break() {
    let mut job = connected::<Provider>(2);
    let retired = rise(&mut job, ["endpoints_retired"], |job| {
        let key = job.expose(0, 1, memory(vec![1; LARGE]).as_source());
        job[0].rail.sever(1, 0);
        job.greet(0, 1);
        assert_eq!(job.read(1, 0, key, memory(vec![0; LARGE])), Ok(true));
        job[0].rail.release(1, key);
    });
    assert_eq!(retired, [0]);
}

#[test]
fn a_withdrawal_breaks_no_idle_readers_connection() {
    let mut job = connected::<Provider>(3);
    let (source, sink) = (memory(vec![1; LARGE]).as_source(), memory(vec![0; LARGE]));
    let rise = rise(&mut job, ["endpoints_retired", "breaks"], |job| {
        let keys = [1, 2].map(|reader| job.expose(0, reader, source));
        job[0].rail.withdraw(1, keys[0]);
        job.greet(0, 2);
        assert_ne!(job.read(2, 0, keys[1], sink), Ok(true));
        let key = job.expose(0, 2, source);
        assert_eq!(job.read(2, 0, key, sink), Ok(true));
    });
    assert_eq!(rise, [1, 0]);
}

/// Each peer in turn starts a read from the next, and then releases what the last one has read, so
/// every release finds its caller in the middle of a read. One read is cancelled.
fn retirements_in_a_ring(count: u32) -> u64 {
    const LEN: usize = 5 * LARGE;
    let mut job = fresh::<Provider>(count);
    let (source, sink) = (memory(vec![1; LEN]).as_source(), memory(vec![0; LEN]));
    let [retired] = rise(&mut job, ["endpoints_retired"], |job| {
        let mut exposed = None;
        for turn in 0..10 * count {
            let [last, me, next] = [count - 1, 0, 1].map(|step| (turn + step) % count);
            job.greet(last, me);
            let key = job.expose(next, me, source);
            job.greet(next, me);
            let is_reading = job[me].rail.read(next, key, sink, ReadId(0)).is_ok();
            if let Some(key) = exposed.replace(key) {
                job[me].rail.release(last, key);
            }
            if turn == 2 * count {
                job[me].rail.cancel_read(next, ReadId(0));
            } else if is_reading {
                job.await_read(me, ReadId(0));
            }
        }
    });
    retired
}

#[test]
fn overlapping_transfers_do_not_retire_each_other_without_end() {
    for count in [2, 3] {
        let retired = retirements_in_a_ring(count);
        assert!(retired <= 2 * u64::from(count), "{retired} among {count}");
    }
}

#[test]
fn a_peer_that_passes_a_retirement_on_declines_reads_for_a_while() {
    let mut job = connected::<Provider>(3);
    let (source, sink) = (memory(vec![1; LARGE]).as_source(), memory(vec![0; LARGE]));
    let keys = [(0, 1), (2, 0)].map(|(owner, reader)| {
        let key = job.expose(owner, reader, source);
        assert_eq!(job.read(reader, owner, key, sink), Ok(true));
        key
    });
    // Peer 2 takes no turn, so the read from it is still under way when peer 0 hears of the loss.
    assert_eq!(job[0].rail.read(2, keys[1], sink, ReadId(0)), Ok(()));
    assert_eq!(job[1].rail.read(0, keys[0], memory(vec![0; LARGE]), ReadId(0)), Ok(()));
    job[1].rail.cancel_read(0, ReadId(0));
    until(|| {
        (0..2).for_each(|peer| job[peer].turn());
        !job[0].reads.is_empty()
    });
    // An adapter serves a read without a turn, and then there was nothing to pass on.
    let was_lost = job[0].reads == [(ReadId(0), false)];
    assert!(was_lost || !job[0].rail.provider().starts_with("tcp"));
    job.greet(0, 1);
    let key = job.expose(1, 0, source);
    assert_eq!(job.read(0, 1, key, sink), if was_lost { Err(Declined) } else { Ok(true) });
    until(|| job.read(0, 1, key, sink) == Ok(true));
}

#[test]
fn both_ends_may_give_up_a_read_at_any_moment() {
    const LEN: usize = 16 * LARGE;
    let mut job = connected::<Provider>(2);
    let (source, sink) = (memory(vec![1; LEN]).as_source(), memory(vec![0; LEN]));
    for _ in 0..30 {
        let key = job.expose(0, 1, source);
        job.greet(0, 1);
        assert_eq!(job[1].rail.read(0, key, sink, ReadId(0)), Ok(()));
        let first = fastrand::u32(..2);
        for end in [first, 1 - first] {
            for _ in 0..fastrand::u32(..40) >> fastrand::u32(..4) {
                job[fastrand::u32(..2)].take_event(None);
            }
            if end == 0 {
                job[0].rail.withdraw(1, key);
            } else if job[1].reads.pop().is_none() {
                job[1].rail.cancel_read(0, ReadId(0));
            }
        }
        job.greet(1, 0);
        assert_eq!(job[1].reads, []);
    }
    let key = job.expose(0, 1, source);
    assert_eq!(job.read(1, 0, key, sink), Ok(true));
}
