//! Puts and gets, and how a window is taken back. Peer 0 is the target.

use staunch_core::Peer;
use staunch_core::memory::Sink;
use staunch_core::rail::{Access, AccessId, Declined, Opening, Rail, RemoteKey};
use staunch_rails::{Driven, Interest};

use crate::Fixture;
use crate::job::{Job, LARGE, connected, fresh, holds, memory, pattern, until};

macro_rules! tests {
    ($fixture:ty) => {
        crate::instantiate!($fixture, windows:
            puts_and_gets_of_any_length_move_their_bytes_and_no_more,
            each_of_many_accesses_ends_once,
            a_window_may_be_the_local_memory_of_an_access,
            a_peer_that_connects_later_can_use_the_key,
            the_keeper_alone_serves_a_window,
            an_access_beyond_the_window_is_declined,
            a_garbled_key_does_no_harm,
            a_closed_window_is_not_touched,
            a_lost_put_does_not_land_once_it_is_shut_out,
            a_put_of_a_closed_peer_does_not_land,
            a_cancelled_get_is_not_reported_and_writes_no_more,
        );
    };
}
pub(crate) use tests;

/// Gives the window, its memory and its key.
fn open<R: Driven>(job: &mut Job<R>, len: usize) -> (Opening, Sink<'static>, RemoteKey) {
    let bytes = memory(vec![0; len]);
    let window = job[0].rail.open_window(bytes).expect("the rail has RDMA");
    (window, bytes, job[0].rail.window_key(window).unwrap())
}

fn put(contents: &[u8]) -> Access {
    Access::Put(memory(contents.into()).as_source())
}

fn take_end<R>(job: &mut Job<R>, origin: Peer, id: AccessId) -> Option<bool> {
    let index = job[origin].accesses.iter().position(|&(other, _)| other == id)?;
    Some(job[origin].accesses.remove(index).1)
}

#[track_caller]
fn await_end<R: Driven>(job: &mut Job<R>, origin: Peer, id: AccessId) -> bool {
    job.run_until(|job| job[origin].accesses.iter().any(|&(other, _)| other == id));
    take_end(job, origin, id).unwrap()
}

/// An access by peer 1, to its end.
#[track_caller]
fn access<R: Driven>(
    job: &mut Job<R>,
    (key, offset): (RemoteKey, usize),
    access: Access,
) -> Result<bool, Declined> {
    let id = AccessId(fastrand::u64(1 << 32..));
    job[1].rail.access(0, key, offset as u64, access, id)?;
    Ok(await_end(job, 1, id))
}

/// Waits until puts work again after a fault, with the key of the moment.
fn recover<R: Driven>(job: &mut Job<R>, window: Opening) -> RemoteKey {
    let mut working = None;
    until(|| {
        job.greet(1, 0);
        working = job[0].rail.window_key(window);
        working.is_some_and(|key| access(job, (key, 0), put(&[0])) == Ok(true))
    });
    working.unwrap()
}

fn counter<R: Driven>(job: &Job<R>, peer: Peer, name: &str) -> u64 {
    let mut total = 0;
    let is_named = |other: &str| other.split_once('.').is_some_and(|(_, rest)| rest == name);
    job[peer].rail.counters(&mut |other, value| total += if is_named(other) { value } else { 0 });
    total
}

pub fn puts_and_gets_of_any_length_move_their_bytes_and_no_more<F: Fixture>() {
    const LENGTHS: [usize; 8] = [1, 8, 600, 8192, 8320, 8321, 70_000, 5 * LARGE];
    let mut job = connected::<F>(2);
    let (window, bytes, key) = open(&mut job, 5 * LARGE + 14);
    let frames = counter(&job, 0, "frames_received");
    for len in LENGTHS {
        let contents = pattern(len as u64, len);
        let expected = [&[0; 7], &contents[..], &[0; 7]].concat();
        assert_eq!(access(&mut job, (key, 7), put(&contents)), Ok(true));
        assert!(holds(bytes.part(0, len + 14), &expected), "a put of {len}");
        let sink = memory(vec![0; len + 14]);
        assert_eq!(access(&mut job, (key, 7), Access::Get(sink.part(7, len))), Ok(true));
        assert!(holds(sink, &expected), "a get of {len}");
    }
    let (count, total) = (LENGTHS.len() as u64, LENGTHS.iter().sum::<usize>() as u64);
    let names = ["puts", "gets", "put_bytes", "get_bytes", "inline_puts"];
    assert_eq!(names.map(|name| counter(&job, 1, name)), [count, count, total, total, 2]);
    assert_eq!(counter(&job, 0, "frames_received"), frames);
    job[0].rail.close_window(window, true);
    job.greet(0, 1);
    assert_eq!((&job[0].breaks[..], &job[1].breaks[..]), (&[][..], &[][..]));
}

pub fn each_of_many_accesses_ends_once<F: Fixture>() {
    const COUNT: usize = 300;
    const LEN: usize = 700;
    let mut job = connected::<F>(3);
    let (_, bytes, key) = open(&mut job, 2 * COUNT * LEN);
    let (written, read) = (pattern(1, COUNT * LEN), pattern(2, COUNT * LEN));
    bytes.part(COUNT * LEN, usize::MAX).fill_from(read[..].into());
    let (source, sink) = (put(&written), memory(vec![0; COUNT * LEN]));
    let each = || (0..2 * COUNT).map(|it| (1 + it as Peer / 2 % 2, it, AccessId(it as u64)));
    for (origin, index, id) in each() {
        let (access, base) = [(source, 0), (Access::Get(sink), COUNT * LEN)][index % 2];
        let at = index / 2 * LEN;
        let started = job[origin].rail.access(0, key, (base + at) as u64, access.part(at, LEN), id);
        assert_eq!(started, Ok(()));
    }
    job.greet(1, 0);
    assert!(each().all(|(origin, _, id)| await_end(&mut job, origin, id)));
    assert!(holds(bytes.part(0, COUNT * LEN), &written) && holds(sink, &read));
    job.greet(1, 0);
    assert_eq!((&job[1].accesses[..], &job[2].accesses[..]), (&[][..], &[][..]));
}

pub fn a_window_may_be_the_local_memory_of_an_access<F: Fixture>() {
    let mut job = connected::<F>(2);
    let (target, bytes, key) = open(&mut job, LARGE);
    let contents = pattern(3, LARGE);
    let local = memory(contents.clone());
    let own = job[1].rail.open_window(local).unwrap();
    let registrations = counter(&job, 1, "registrations");
    assert_eq!(access(&mut job, (key, 0), Access::Put(local.as_source())), Ok(true));
    assert!(holds(bytes, &contents));
    assert_eq!(counter(&job, 1, "registrations"), registrations);

    // Such an access must not keep that window open.
    let own_key = job[1].rail.window_key(own).unwrap();
    assert_eq!(job[1].rail.access(0, key, 0, Access::Put(local.as_source()), AccessId(1)), Ok(()));
    job[1].rail.close_window(own, true);
    if job[0].rail.access(1, own_key, 0, put(&[0; 64]), AccessId(2)).is_ok() {
        assert!(!await_end(&mut job, 0, AccessId(2)));
    }
    await_end(&mut job, 1, AccessId(1));
    assert!(holds(local, &contents));
    recover(&mut job, target);
}

pub fn a_peer_that_connects_later_can_use_the_key<F: Fixture>() {
    let mut job = fresh::<F>(2);
    let (_, bytes, key) = open(&mut job, 8);
    assert_eq!(access(&mut job, (key, 0), put(&[1; 8])), Err(Declined));
    job.greet(1, 0);
    assert_eq!(access(&mut job, (key, 0), put(&[2; 8])), Ok(true));
    assert!(holds(bytes, &[2; 8]));
}

pub fn the_keeper_alone_serves_a_window<F: Fixture>() {
    let mut job = connected::<F>(2);
    let (_, bytes, key) = open(&mut job, LARGE);
    let (contents, sink) = (pattern(4, LARGE), memory(vec![0; LARGE]));
    job[0].rail.arm(Interest::Urgent);
    job[0].poll_all();
    for access in [put(&contents[..8]), put(&contents), Access::Get(sink)] {
        assert_eq!(job[1].rail.access(0, key, 0, access, AccessId(0)), Ok(()));
        until(|| {
            if job[0].is_roused() {
                job[0].rail.service();
                job[0].rail.arm(Interest::Urgent);
                job[0].poll_all();
            }
            job[1].turn();
            !job[1].accesses.is_empty()
        });
        assert_eq!(take_end(&mut job, 1, AccessId(0)), Some(true));
    }
    assert!(holds(bytes, &contents) && holds(sink, &contents));
}

pub fn an_access_beyond_the_window_is_declined<F: Fixture>() {
    let mut job = connected::<F>(2);
    let (_, bytes, key) = open(&mut job, 100);
    for (offset, len) in [(0, 101), (93, 8), (100, 1), (usize::MAX - 3, 8)] {
        assert_eq!(access(&mut job, (key, offset), put(&vec![1; len])), Err(Declined));
        assert_eq!(
            access(&mut job, (key, offset), Access::Get(memory(vec![0; len]))),
            Err(Declined)
        );
    }
    assert!(holds(bytes, &[0; 100]));
}

pub fn a_garbled_key_does_no_harm<F: Fixture>() {
    let mut job = connected::<F>(2);
    let (window, bytes, _) = open(&mut job, 64);
    for (word, bits) in [(0, 1 << 40), (2, u64::MAX), (3, 1 << 40)] {
        let mut key = recover(&mut job, window);
        key.0[word] ^= bits;
        assert_ne!(access(&mut job, (key, 0), put(&[1; 64])), Ok(true), "{key:x?}");
    }
    recover(&mut job, window);
    assert!(holds(bytes, &[0; 64]));
}

/// Starts a long put by peer 1, and lets it get a varying way.
fn start_long_put<R: Driven>(job: &mut Job<R>, key: RemoteKey, polls: usize) {
    assert_eq!(job[1].rail.access(0, key, 0, put(&vec![1; 2 * LARGE]), AccessId(0)), Ok(()));
    for _ in 0..polls {
        job[1].take_event(None);
        job[0].take_event(None);
    }
}

/// Clears a window's memory, and sees that it stays so while the job goes on.
#[track_caller]
fn stays_clear<R: Driven>(job: &mut Job<R>, bytes: Sink<'_>, go_on: impl FnOnce(&mut Job<R>)) {
    let zeros = vec![0; bytes.len()];
    bytes.fill_from(zeros[..].into());
    go_on(job);
    assert!(holds(bytes, &zeros));
}

pub fn a_closed_window_is_not_touched<F: Fixture>() {
    let mut job = connected::<F>(2);
    let (other, ..) = open(&mut job, 8);
    for polls in [0, 1, 3, 100] {
        recover(&mut job, other);
        let (window, bytes, key) = open(&mut job, 2 * LARGE);
        start_long_put(&mut job, key, polls);
        job[0].rail.close_window(window, false);
        stays_clear(&mut job, bytes, |job| {
            await_end(job, 1, AccessId(0));
            recover(job, other);
            assert_ne!(access(job, (key, 0), put(&[1; 8])), Ok(true));
        });
    }
}

pub fn a_lost_put_does_not_land_once_it_is_shut_out<F: Fixture>() {
    let mut job = connected::<F>(2);
    let (window, bytes, _) = open(&mut job, 2 * LARGE);
    for polls in [0, 1, 3] {
        let key = recover(&mut job, window);
        start_long_put(&mut job, key, polls);
        if take_end(&mut job, 1, AccessId(0)).is_none() {
            job[1].rail.cancel_access(0, AccessId(0));
        }
        let lost = job[1].rail.lost_puts(0);
        job[0].rail.shut_out(1, lost);
        stays_clear(&mut job, bytes, |job| _ = recover(job, window));
        assert_eq!(job[1].accesses, []);

        // A repeat must not fail newer puts, or their own repair would never end.
        let key = recover(&mut job, window);
        job[0].rail.shut_out(1, lost);
        assert_eq!(access(&mut job, (key, 0), put(&[0; 8])), Ok(true));
    }
}

pub fn a_put_of_a_closed_peer_does_not_land<F: Fixture>() {
    for polls in [0, 2] {
        let mut job = connected::<F>(3);
        let (window, bytes, _) = open(&mut job, 2 * LARGE);
        let key = recover(&mut job, window);
        start_long_put(&mut job, key, polls);
        job[0].rail.close(1);
        stays_clear(&mut job, bytes, |job| {
            until(|| {
                job.greet(2, 0);
                let Some(key) = job[0].rail.window_key(window) else { return false };
                job[2].rail.access(0, key, 0, put(&[0]), AccessId(1)).is_ok()
                    && await_end(job, 2, AccessId(1))
            });
        });
    }
}

pub fn a_cancelled_get_is_not_reported_and_writes_no_more<F: Fixture>() {
    let mut job = connected::<F>(2);
    let (window, bytes, _) = open(&mut job, LARGE);
    bytes.fill_from(pattern(5, LARGE)[..].into());
    for (len, polls) in [(8, 0), (LARGE, 0), (LARGE, 3)] {
        let (key, sink) = (recover(&mut job, window), memory(vec![0; len]));
        assert_eq!(job[1].rail.access(0, key, 0, Access::Get(sink), AccessId(0)), Ok(()));
        (0..polls).for_each(|_| _ = job[0].take_event(None) | job[1].take_event(None));
        if take_end(&mut job, 1, AccessId(0)).is_none() {
            job[1].rail.cancel_access(0, AccessId(0));
        }
        stays_clear(&mut job, sink, |job| _ = recover(job, window));
        assert_eq!(job[1].accesses, []);
    }
}
