//! Real cuts and repairs of the guest's links. Peer N is on device `rxeN`, behind port `swN`.
//!
//! They disturb every other test, so the suite runs on one thread in the guest.

use std::process::Command;
use std::time::Duration;

use staunch_core::rail::{Rail, ReadId};
use staunch_rails::{Driven, Interest, Verbs};

use super::opening::{open_on, refusal};
use super::{Adapters, Addresses};
use crate::job::{Job, LARGE, connected, fresh, memory, until};

fn in_guest(command: &mut Command) {
    assert!(std::env::var_os("RXE_GUEST").is_some(), "only the guest's network may be changed");
    assert!(command.status().unwrap().success());
}

fn ip(arguments: &str) {
    in_guest(Command::new("ip").args(arguments.split(' ')));
}

fn nft(script: &str) {
    in_guest(Command::new("nft").arg(script));
}

/// Undoes a change to the network when it is dropped.
struct Fault(&'static str);

impl Fault {
    /// Cuts peer 1 off, and tells no one.
    fn cut() -> Self {
        ip("link set sw1 nomaster");
        Self("link set sw1 master sw")
    }

    /// Takes peer 1's own interface down.
    fn down() -> Self {
        ip("link set h1 down");
        Self("link set h1 up")
    }
}

impl Drop for Fault {
    fn drop(&mut self) {
        ip(self.0);
        until(|| Verbs::probe(Some("rxe1:1:1")).is_ok());
    }
}

fn dial_in_vain(job: &mut Job<Verbs>, from: u32, to: u32) {
    job.run_until(|job| {
        assert!(!job[from].try_send(to, 0, &[]));
        job[from].rail.next_service().is_some_and(|wait| wait > Duration::from_millis(700))
    });
}

#[test]
#[ignore = "needs the soft-RoCE guest"]
fn ranks_take_the_listed_devices_in_turn() {
    let place = |index| open_on(Some("rxe2,rxe0:1:0"), index).unwrap().device().to_owned();
    assert_eq!([0, 1, 2].map(place), ["rxe2:1:1", "rxe0:1:0", "rxe2:1:1"]);
}

#[test]
#[ignore = "needs the soft-RoCE guest"]
fn a_port_that_is_down_is_named() {
    let _down = Fault::down();
    until(|| Verbs::probe(Some("rxe1")).is_err());
    assert_eq!(refusal("rxe1"), "no usable RDMA port: rxe1:1 is down");
}

#[test]
#[ignore = "needs the soft-RoCE guest"]
fn a_cut_breaks_the_busy_end_and_its_redial_tells_the_idle_end() {
    let mut job = connected::<Adapters>(3);
    let key = job.expose(1, 0, memory(vec![1; LARGE]).as_source());
    let cut = Fault::cut();
    job.send(0, 1, 1, &[]);
    job[0].rail.read(1, key, memory(vec![0; LARGE]), ReadId(1)).unwrap();
    assert!(!job.await_read(0, ReadId(1)));
    job.run_until(|job| job[0].breaks == [1]);
    dial_in_vain(&mut job, 0, 1);
    job.greet(0, 2);
    assert_eq!(job[1].breaks, []);

    drop(cut);
    job.send(0, 1, 2, &[]);
    assert_eq!(job.receive(1).number, 2);
    assert_eq!((&job[0].breaks[..], &job[1].breaks[..]), (&[1][..], &[0][..]));
    assert_eq!(job.read(0, 1, key, memory(vec![0; LARGE])), Ok(true));
}

#[test]
#[ignore = "needs the soft-RoCE guest"]
fn a_first_dial_during_a_cut_succeeds_after_the_repair() {
    let mut job = fresh::<Adapters>(3);
    let cut = Fault::cut();
    ip("neigh flush all");
    dial_in_vain(&mut job, 0, 1);
    job.greet(0, 2);
    drop(cut);
    job.greet(0, 1);
    assert_eq!(job[0].breaks, []);
}

fn dial_threads() -> usize {
    let threads = std::fs::read_dir("/proc/self/task").unwrap();
    let names = threads.filter_map(|it| std::fs::read_to_string(it.ok()?.path().join("comm")).ok());
    names.filter(|name| name.trim() == "staunch-dial").count()
}

#[test]
#[ignore = "needs the soft-RoCE guest"]
fn dials_to_a_silent_host_pile_up_nothing() {
    const SIZE: u32 = 64;
    let addresses = Addresses::default();
    let open = |me| addresses.open(addresses.config(1, me, SIZE)).unwrap();
    let mut job = Job::of((0..4).map(open).collect());
    // The other ranks are on peer 1's host.
    (4..SIZE).for_each(|peer| addresses.publish(peer, job[1].rail.address()));
    (1..3).for_each(|peer| job.greet(0, peer));
    let cut = Fault::cut();
    ip("neigh flush all");
    job.send(0, 1, 0, &[]);
    let beat = |job: &mut Job<Verbs>| {
        assert!((4..SIZE).all(|peer| !job[0].try_send(peer, 0, &[])));
        assert!(job[0].breaks.is_empty() || !job[0].try_send(1, 0, &[]));
        job.greet(0, 2);
        dial_threads()
    };
    // First dials may take 32 threads, and repeated ones take 16.
    until(|| {
        let threads = beat(&mut job);
        assert!(threads <= 2 * 32, "{threads} threads, counting those that are ending");
        assert!(!job[0].rail.is_flushed() || job[0].breaks == [1]);
        (1..=16).contains(&threads) && job[0].breaks == [1]
    });
    job.greet(0, 3);
    assert!(job[0].counter("verbs.dials") <= 4);
    drop(cut);
    job.greet(0, 1);
}

#[test]
#[ignore = "needs the soft-RoCE guest"]
fn a_cut_in_mid_handshake_is_survived() {
    let mut job = fresh::<Adapters>(2);
    // Peer 1 has a hello waiting, but will be able neither to answer nor to pair.
    until(|| {
        job[1].rail.arm(Interest::Urgent);
        job[0].try_send(1, 0, &[]);
        job[0].turn();
        job[1].is_readable()
    });
    let cut = Fault::cut();
    ip("neigh flush all");
    dial_in_vain(&mut job, 1, 0);
    drop(cut);
    job.greet(0, 1);
}

#[test]
#[ignore = "needs the soft-RoCE guest"]
fn dials_work_again_after_the_interface_was_down() {
    let mut job = connected::<Adapters>(2);
    let down = Fault::down();
    job.send(1, 0, 0, &[]);
    job.run_until(|job| job[1].breaks == [0]);
    dial_in_vain(&mut job, 1, 0);
    drop(down);
    job.greet(1, 0);
}

#[test]
#[ignore = "needs the soft-RoCE guest"]
fn frames_cut_off_between_packets_leak_no_receive_buffer() {
    let mut job = connected::<Adapters>(2);
    for round in 1..=3 {
        // Drops the last packet of a SEND: the opcode follows the UDP header.
        nft("add table ip cut; add chain ip cut in { type filter hook input priority 0; }; \
             add rule ip cut in udp dport 4791 @th,64,8 2 drop");
        job.send(1, 0, 0, &[1; 8000]);
        job.run_until(|job| job[1].breaks.len() == round);
        nft("delete table ip cut");
        job.greet(1, 0);
        assert_eq!(job[0].numbers(), []);
        assert_eq!(job[0].counter("verbs.receive_buffers_recovered"), round as u64);
    }
}
