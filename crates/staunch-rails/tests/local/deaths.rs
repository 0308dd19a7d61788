//! Every way for a process to go, and what the others then see.

use staunch_core::Peer;
use staunch_core::rail::Rail;
use staunch_rails::Departure::{self, Died, Finalized};
use staunch_rails::{Driven, Host, Shm};

use crate::process::{flood_payload, job};
use crate::support::*;

fn departed(host: &Host, count: u32) -> Vec<(Peer, Departure)> {
    sleep_until(host, || host.departures() >= count);
    assert_eq!(host.departures(), count);
    host.departed().collect()
}

#[test]
fn a_kill_wakes_every_caller_and_keeper() {
    let (host, [mut first, mut victim, mut last]) = job();
    first.tell("await 1");
    last.tell("await 1");
    assert_eq!((host.departures(), host.has_exited(2)), (0, false));
    victim.kill();
    assert_eq!(departed(&host, 1), [(2, Died)]);
    assert!(readable(host.doorbell(), PATIENCE));
    assert_eq!([first.hear(), last.hear()], ["[2]", "[2]"]);
    until(|| host.has_exited(2));
    victim.status();
    assert!(host.has_exited(2) && !host.has_exited(1));
}

#[test]
fn an_exit_is_a_death_and_keeps_its_code() {
    let (host, [mut victim]) = job();
    victim.tell("exit 3");
    assert_eq!(departed(&host, 1), [(1, Died)]);
    assert_eq!(victim.status(), 3);
}

#[test]
fn an_exec_is_a_death_and_the_new_program_is_killed() {
    let (host, [mut victim]) = job();
    victim.tell("exec");
    assert_eq!(departed(&host, 1), [(1, Died)]);
    assert_eq!(victim.status(), -libc::SIGKILL);
}

#[test]
fn a_forked_child_does_not_hide_a_death() {
    let (host, [mut victim]) = job();
    victim.ask("fork");
    victim.kill();
    assert_eq!(departed(&host, 1), [(1, Died)]);
    until(|| host.has_exited(1));
}

#[test]
fn a_forked_child_cannot_end_its_parents_part() {
    let (host, [mut parent]) = job();
    let mut shm = Shm::open(host.clone()).unwrap();
    let key = parent.ask_for_key("expose-allocation 9000");
    assert_eq!(parent.ask("fork-and-drop"), "Some(0)");
    assert_eq!(host.departures(), 0);
    assert_eq!(read(&mut shm, 1, key, 9000), Ok(Some(pattern(1, 9000))));
}

#[test]
fn a_rank_that_leaves_lives_on_and_hands_over_its_watch() {
    let (host, [mut leaver, mut victim]) = job();
    leaver.ask("leave");
    assert_eq!(departed(&host, 1), [(1, Finalized)]);
    victim.kill();
    assert_eq!(departed(&host, 2), [(1, Finalized), (2, Died)]);
    assert!(!host.has_exited(1));
    leaver.tell("exit 0");
    assert_eq!(leaver.status(), 0);
    assert_eq!(departed(&host, 2), [(1, Finalized), (2, Died)]);
}

#[test]
fn deaths_of_observers_hide_no_other() {
    for _ in 0..5 {
        let (host, mut others) = job::<9>();
        let mut order: Vec<usize> = (0..9).collect();
        fastrand::shuffle(&mut order);
        let survivor = order.pop().unwrap();
        others[survivor].tell("await 8");
        order.iter().for_each(|&victim| others[victim].kill());
        let dead: Vec<Peer> = (1..=9).filter(|&peer| peer != survivor as Peer + 1).collect();
        assert_eq!(departed(&host, 8), dead.iter().map(|&peer| (peer, Died)).collect::<Vec<_>>());
        assert_eq!(others[survivor].hear(), format!("{dead:?}"));
    }
}

#[test]
fn the_keeper_stands_in_for_a_stopped_observer() {
    let (host, [mut observer, mut victim]) = job();
    let mut shm = Shm::open(host.clone()).unwrap();
    observer.stop();
    victim.tell("exec");
    until(|| {
        shm.service();
        host.departures() > 0
    });
    assert_eq!(departed(&host, 1), [(2, Died)]);
    assert_eq!(victim.status(), -libc::SIGKILL);
}

#[test]
fn frames_outlive_their_sender() {
    let (host, [mut victim]) = job();
    let mut shm = Shm::open(host.clone()).unwrap();
    victim.ask("send 500");
    victim.kill();
    departed(&host, 1);
    for number in 0..500 {
        assert_eq!(frame(shm.drain(1)), Some((1, number, flood_payload(number))));
    }
    assert_eq!(frame(shm.drain(1)), None);
}

#[test]
fn a_sender_killed_in_full_flow_leaves_only_whole_frames() {
    let (host, mut victims) = job::<6>();
    let mut shm = Shm::open(host.clone()).unwrap();
    for (peer, victim) in (1..).zip(&mut victims) {
        victim.tell("flood");
        let mut expected = (0..).map(|number| (peer, number, flood_payload(number)));
        for _ in 0..fastrand::u32(1..3000) {
            let mut next = None;
            sleep_until(&host, || {
                next = frame(shm.poll());
                next.is_some()
            });
            assert_eq!(next, expected.next());
        }
        victim.kill();
        until(|| host.has_exited(peer));
        while let Some(next) = frame(shm.drain(peer)) {
            assert_eq!(Some(next), expected.next());
        }
        shm.close(peer);
    }
}

#[test]
fn a_read_of_a_rank_that_dies_is_not_whole() {
    let (host, mut victims) = job::<2>();
    let mut shm = Shm::open(host.clone()).unwrap();
    let len = 1 << 20;
    for ((peer, victim), order) in (1..).zip(&mut victims).zip(["expose", "expose-allocation"]) {
        let key = victim.ask_for_key(&format!("{order} {len}"));
        assert_eq!(read(&mut shm, peer, key, len), Ok(Some(pattern(peer.into(), len))));
        shm.read(peer, key, sink(len), staunch_core::rail::ReadId(1)).unwrap();
        assert!(shm.poll().is_none());
        victim.tell("exec");
        departed(&host, peer);
        assert!(!finish_read(&mut shm));
    }
}
