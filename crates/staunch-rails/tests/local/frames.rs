//! The rings and the active set.

use std::collections::VecDeque;

use staunch_core::memory::Source;
use staunch_core::rail::{Event, Rail};
use staunch_rails::Driven;

use crate::support::*;

#[test]
fn random_traffic_matches_a_queue_over_many_laps() {
    let hosts = hosts(64);
    let [sender, receiver] = &mut open(&hosts[..2])[..] else { unreachable!() };
    let max = sender.limits(1).max_payload;
    let mut random = fastrand::Rng::with_seed(1);
    let mut model = VecDeque::new();
    for number in 0..20_000 {
        let len = [random.usize(..=48), random.usize(..300), random.usize(..=max), max];
        // Every word resembles the commit word of an empty frame in this lap or one to come.
        let lap = counter(sender, "shm.frames_sent") / 18 + random.u64(..3);
        let mut payload = (lap << 32).to_ne_bytes().repeat(max / 8);
        payload.truncate(len[random.usize(..4)]);
        if send(sender, 1, number, &payload) {
            model.push_back((0, number, payload));
        } else {
            assert!(!model.is_empty(), "an idle ring refused a frame");
        }
        for _ in 0..random.usize(..3) {
            assert_eq!(frame(receiver.poll()), model.pop_front());
        }
    }
}

#[test]
fn old_payload_is_never_taken_for_a_frame() {
    let [(_, mut sender), (_, mut receiver)] = pair();
    let forged = (2u64 << 32).to_ne_bytes().repeat(8192);
    // One lap of payload that looks like the next lap's frames, then a lap of one-line frames.
    for (payload, count) in [(&forged[..], 15), (&[], 20_000)] {
        for number in 0..count {
            assert!(send(&mut sender, 1, number, payload));
            assert_eq!(frame(receiver.poll()), Some((0, number, payload.to_vec())));
            assert_eq!(frame(receiver.poll()), None);
        }
    }
}

fn payload(event: Option<Event<'_>>) -> Source<'static> {
    let Some(Event::Frame { payload, .. }) = event else { panic!("no frame") };
    // SAFETY: the callers keep the ring mapped.
    unsafe { payload.detach() }
}

#[test]
fn small_payloads_share_the_headers_line_and_others_start_one() {
    let [(_, mut sender), (_, mut receiver)] = pair();
    for (len, offset) in [(8, 24), (40, 24), (41, 0), (16384, 0)] {
        assert!(send(&mut sender, 1, 0, &vec![0; len]));
        assert_eq!(payload(receiver.poll()).as_ptr() as usize % 64, offset);
    }
}

#[test]
fn a_payload_stays_while_its_sender_fills_the_ring() {
    let [(_, mut sender), (_, mut receiver)] = pair();
    let bytes = |number| pattern(number % 3, 60_000);
    let mut sent = 0;
    for number in 0..40 {
        assert!(sent > 0 || send(&mut sender, 1, 0, &bytes(0)));
        sent = sent.max(1);
        let held = payload(receiver.poll());
        while send(&mut sender, 1, sent, &bytes(sent)) {
            sent += 1;
        }
        assert!(held.to_vec() == bytes(number));
    }
}

#[test]
fn senders_take_turns() {
    let mut rails = open(&hosts(4));
    for sender in &mut rails[1..] {
        (0..10).for_each(|number| assert!(send(sender, 0, number, &[])));
    }
    let numbers: Vec<_> = std::iter::from_fn(|| frame(rails[0].poll())).map(|f| f.1).collect();
    assert_eq!(numbers, (0..30).map(|index| index / 3).collect::<Vec<_>>());
}

#[test]
fn idle_rings_leave_the_active_set_and_come_back() {
    let mut rails = open(&hosts(40));
    let (receiver, senders) = rails.split_first_mut().unwrap();
    assert_eq!(counter(receiver, "shm.rings_polled"), 0);
    // Each round interrupts the leaving at another point.
    for number in 0..100 {
        senders.iter_mut().for_each(|sender| assert!(send(sender, 0, number, &[])));
        (0..39).for_each(|_| assert_eq!(frame(receiver.poll()).unwrap().1, number));
        (0..number).for_each(|_| assert!(receiver.poll().is_none()));
    }
    until(|| receiver.poll().is_none() && counter(receiver, "shm.rings_polled") <= 8);
    assert!(send(&mut senders[20], 0, 7, &[]));
    assert_eq!(frame(receiver.poll()), Some((21, 7, vec![])));
}

#[test]
fn close_frees_the_inbound_ring_and_spares_frames_on_their_way() {
    let [(_, mut first), (_, mut second)] = pair();
    assert!(send(&mut first, 1, 1, b"last words") && send(&mut second, 0, 2, b"unheard"));
    first.close(1);
    assert!(first.poll().is_none() && first.drain(1).is_none());
    let words = payload(second.poll());
    assert_eq!(words.to_vec(), b"last words");
    // A sender to a closed ring is refused in the end, and nothing worse.
    until(|| !send(&mut second, 0, 3, &[0; 4096]));
    assert!(first.poll().is_none());
}

#[test]
fn closing_a_departed_rank_frees_its_rings() {
    let [(host, mut departed), (_, mut survivor)] = pair();
    assert!(send(&mut survivor, 0, 1, b"still mapped"));
    let view = payload(departed.poll());
    host.leave();
    survivor.close(0);
    assert_eq!(view.to_vec(), b"still mapped");
    until(|| {
        survivor.service();
        view.to_vec() == [0; 12]
    });
}

#[test]
fn rings_are_prepared_for_a_recovery_but_not_polled() {
    let hosts = hosts(4);
    let mut rails = open(&hosts);
    let board = rustix::fs::fstat(hosts[0].place().0).unwrap().st_ino.to_string();
    let mapped_bytes = || -> u64 {
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        let ours = maps.lines().filter(|line| {
            line.contains("staunch-board") && line.split(' ').nth(4) == Some(&board)
        });
        let bounds = ours.map(|line| line.split([' ', '-']).map(|it| u64::from_str_radix(it, 16)));
        bounds.map(|mut it| it.next().unwrap().unwrap().abs_diff(it.next().unwrap().unwrap())).sum()
    };
    let before = mapped_bytes();
    assert!(send(&mut rails[0], 1, 0, &[]));
    let ring = mapped_bytes() - before;
    until(|| {
        rails[0].service();
        mapped_bytes() == before + 6 * ring
    });
    assert_eq!(counter(&rails[0], "shm.rings_polled"), 0);
    assert!(send(&mut rails[3], 0, 7, &[]));
    assert_eq!(frame(rails[0].poll()), Some((3, 7, vec![])));
}

#[test]
fn a_rank_that_corrupts_its_ring_is_ended() {
    commit_impossible_length(1 << 30);
}

#[test]
fn a_front_that_is_longer_than_the_ring_is_corruption() {
    commit_impossible_length(3 << 30);
}

fn commit_impossible_length(len: u64) {
    let (host, [mut culprit]) = crate::process::job();
    let mut shm = staunch_rails::Shm::open(host.clone()).unwrap();
    culprit.ask("send 2");
    let first = payload(shm.poll());
    // SAFETY: the first frame is empty, so the next commit word is on the next line of the ring.
    unsafe { first.as_ptr().add(40).cast::<u64>().cast_mut().write_volatile(1 << 32 | len) };
    assert!(shm.poll().is_none());
    assert_eq!(host.departures(), 1);
    assert_eq!(culprit.status(), -libc::SIGKILL);
}

#[test]
fn an_empty_lap_is_corruption() {
    const WRAP: u64 = u32::MAX as u64;
    let (host, [mut culprit]) = crate::process::job();
    let mut shm = staunch_rails::Shm::open(host.clone()).unwrap();
    culprit.ask("send 2");
    let first = payload(shm.poll());
    // SAFETY: the first frame is empty, so these are the commit words of the ring's first two lines.
    unsafe {
        first.as_ptr().add(40).cast::<u64>().cast_mut().write_volatile(1 << 32 | WRAP);
        first.as_ptr().sub(24).cast::<u64>().cast_mut().write_volatile(2 << 32 | WRAP);
    }
    assert!(shm.poll().is_none());
    assert_eq!(host.departures(), 1);
    assert_eq!(culprit.status(), -libc::SIGKILL);
}
