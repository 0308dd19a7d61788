//! Waking callers and keepers.

use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use staunch_core::memory::Source;
use staunch_core::rail::{Header, Rail, Urgency};
use staunch_rails::Driven;

use crate::support::*;

#[test]
fn no_wake_is_lost_in_a_ping_pong() {
    thread::scope(|scope| {
        for (me, (host, mut shm)) in (0..).zip(pair()) {
            scope.spawn(move || {
                for turn in 0..4000 {
                    if turn % 2 == me {
                        assert!(send(&mut shm, 1 - me, turn.into(), &[]));
                    } else {
                        sleep_until(&host, || shm.poll().is_some());
                    }
                }
            });
        }
    });
}

#[test]
fn room_wakes_a_sender() {
    let [(sender_host, mut sender), (_, mut receiver)] = pair();
    let payload = vec![0; sender.limits(1).max_payload];
    while send(&mut sender, 1, 0, &payload) {}
    // The first sleep is short whatever happens.
    sender_host.sleep(sender_host.prepare_sleep(), PATIENCE);
    let (ticket, start) = (sender_host.prepare_sleep(), Instant::now());
    while receiver.poll().is_some() {}
    sender_host.sleep(ticket, PATIENCE);
    assert!(start.elapsed() < PATIENCE);
    assert!(send(&mut sender, 1, 0, &payload));
}

#[test]
fn an_idle_caller_settles_into_full_sleeps() {
    let host = &hosts(1)[0];
    host.sleep(host.prepare_sleep(), PATIENCE);
    let (start, timeout) = (Instant::now(), Duration::from_millis(20));
    host.sleep(host.prepare_sleep(), timeout);
    assert!(start.elapsed() >= timeout);
}

#[test]
fn one_wake_reaches_every_thread() {
    let (host, round) = (&hosts(1)[0], &Mutex::new((0, 0)));
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for next in 1..=50 {
                    sleep_until(host, || round.lock().unwrap().0 == next);
                    round.lock().unwrap().1 += 1;
                }
            });
        }
        for next in 1..=50 {
            round.lock().unwrap().0 = next;
            drop(host.prepare_sleep());
            host.wake_self();
            until(|| round.lock().unwrap().1 == 4 * next);
        }
    });
}

#[test]
fn only_urgent_frames_ring_the_keeper() {
    let [(_, mut sender), (host, mut receiver)] = pair();
    let rung = || readable(host.doorbell(), Duration::ZERO);
    assert_eq!(receiver.descriptors(), [host.doorbell()]);
    assert!(send(&mut sender, 1, 0, &[]));
    assert!(!rung());
    for _ in 0..2 {
        // A cancelled sleep is no sleeping caller.
        drop(host.prepare_sleep());
        for _ in 0..2000 {
            sender.send(1, Header::default(), Source::EMPTY, Urgency::Urgent).unwrap();
        }
        assert!(rung());
        receiver.service();
        assert!(!rung());
    }
    host.ring_own_keeper();
    assert!(rung());
}

#[test]
fn a_caller_that_covers_for_its_keeper_gets_the_urgent_frames_and_deaths() {
    let [(other, mut sender), (host, mut receiver)] = pair();
    let mut send = |urgency| sender.send(1, Header::default(), Source::EMPTY, urgency).unwrap();
    let rung = || readable(host.doorbell(), Duration::ZERO);
    assert!(!host.cover(|| send(Urgency::Normal)));
    assert!(host.cover(|| send(Urgency::Urgent)));
    assert!(!host.cover(|| ()) && !rung());
    send(Urgency::Urgent);
    assert!(rung());
    receiver.service();
    assert!(host.cover(|| drop((sender, other))));
    assert!(host.departures() == 1 && !rung());
}

#[test]
fn a_rank_can_ring_more_keepers_than_its_socket_buffers() {
    let mut hosts = hosts(2);
    let mut rails = open(&hosts);
    let least: libc::c_int = 1;
    // SAFETY: the option's value is an `int`, and this is one.
    let shrunk = unsafe {
        let (socket, value) = (hosts[0].doorbell(), (&raw const least).cast());
        libc::setsockopt(socket, libc::SOL_SOCKET, libc::SO_SNDBUF, value, 4)
    };
    assert_eq!(shrunk, 0);
    // Fill that buffer with a datagram that nobody reads.
    let own = hosts.remove(0);
    // SAFETY: `own` keeps the descriptor open.
    let socket = unsafe { std::os::fd::BorrowedFd::borrow_raw(own.doorbell()) };
    let (name, flags) =
        (rustix::net::getsockname(socket).unwrap(), rustix::net::SendFlags::empty());
    while rustix::net::sendto(socket, &[0; 2048], flags, &name).is_ok() {}

    rails[0].send(1, Header::default(), Source::EMPTY, Urgency::Urgent).unwrap();
    assert!(readable(hosts[0].doorbell(), Duration::ZERO));
}
