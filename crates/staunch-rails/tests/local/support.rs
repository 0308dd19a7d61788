//! Jobs within this process, and small helpers.

use std::os::fd::{BorrowedFd, RawFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use staunch_core::Peer;
use staunch_core::memory::{Sink, Source};
use staunch_core::rail::{Declined, Event, Header, Rail, ReadId, RemoteKey, Urgency};
use staunch_rails::{Driven, Host, Shm};

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(30);

pub fn job_id() -> u64 {
    u64::from(std::process::id()) << 40 ^ fastrand::u64(..)
}

/// The ranks `local` of a job of `size`, all in this process.
pub fn hosts_of(local: impl IntoIterator<Item = Peer>, size: u32) -> Vec<Arc<Host>> {
    let job = job_id();
    let joining: Vec<_> = local.into_iter().map(|me| Host::join(job, me, size).unwrap()).collect();
    joining.into_iter().map(|joining| Arc::new(joining.finish().unwrap())).collect()
}

pub fn hosts(size: u32) -> Vec<Arc<Host>> {
    hosts_of(0..size, size)
}

pub fn open(hosts: &[Arc<Host>]) -> Vec<Shm> {
    hosts.iter().map(|host| Shm::open(host.clone()).unwrap()).collect()
}

pub fn pair() -> [(Arc<Host>, Shm); 2] {
    let hosts = hosts(2);
    [0, 1].map(|me| (hosts[me].clone(), Shm::open(hosts[me].clone()).unwrap()))
}

#[track_caller]
pub fn until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "the condition never held");
        std::thread::yield_now();
    }
}

/// Sleeps between attempts, and fails if a wake-up is lost.
#[track_caller]
pub fn sleep_until(host: &Host, mut condition: impl FnMut() -> bool) {
    while !condition() {
        let ticket = host.prepare_sleep();
        if condition() {
            return;
        }
        let start = Instant::now();
        host.sleep(ticket, PATIENCE);
        assert!(start.elapsed() < PATIENCE, "nothing ended the sleep");
    }
}

pub fn readable(descriptor: RawFd, within: Duration) -> bool {
    // SAFETY: the callers keep the descriptor's host alive.
    let descriptor = unsafe { BorrowedFd::borrow_raw(descriptor) };
    let timeout = Timespec::try_from(within).unwrap();
    poll(&mut [PollFd::new(&descriptor, PollFlags::IN)], Some(&timeout)).unwrap() == 1
}

pub fn pattern(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

pub fn send(rail: &mut impl Rail, peer: Peer, number: u64, payload: &[u8]) -> bool {
    rail.send(peer, Header([number, !number]), payload.into(), Urgency::Normal).is_ok()
}

/// The sender, number and payload of a frame from `send`.
pub fn frame(event: Option<Event<'_>>) -> Option<(Peer, u64, Vec<u8>)> {
    match event? {
        Event::Frame { peer, header: Header([number, check]), payload } => {
            assert_eq!(check, !number);
            Some((peer, number, payload.to_vec()))
        }
        other => panic!("expected a frame, not {other:?}"),
    }
}

pub fn counter(rail: &impl Driven, name: &str) -> u64 {
    let mut found = None;
    rail.counters(&mut |counter, value| found = found.or((counter == name).then_some(value)));
    found.unwrap()
}

pub fn forever(bytes: Vec<u8>) -> Source<'static> {
    Source::from(&*bytes.leak())
}

pub fn sink(len: usize) -> Sink<'static> {
    Sink::from(vec![0; len].leak())
}

/// Polls to the end of the only read, and says whether it was whole.
pub fn finish_read(rail: &mut impl Rail) -> bool {
    let mut outcome = None;
    until(|| {
        if let Some(Event::Read { whole, .. }) = rail.poll() {
            outcome = Some(whole);
        }
        outcome.is_some()
    });
    outcome.unwrap()
}

/// The bytes, if the read is whole.
pub fn read(
    rail: &mut impl Rail,
    peer: Peer,
    key: RemoteKey,
    len: usize,
) -> Result<Option<Vec<u8>>, Declined> {
    let into = sink(len);
    rail.read(peer, key, into, ReadId(0))?;
    Ok(finish_read(rail).then(|| into.as_source().to_vec()))
}
