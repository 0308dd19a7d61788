//! Choosing rails, and the rail from a rank to itself.

use std::sync::Arc;
use std::time::Duration;

use staunch_core::Peer;
use staunch_core::memory::Source;
use staunch_core::rail::{Declined, Header, Rail, ReadId, Urgency};
use staunch_rails::{Allocation, Host, Rails, RailsConfig, Secret};

use crate::support::*;

fn config(host: &Arc<Host>, me: Peer, size: u32, rails: Option<&str>) -> RailsConfig {
    let (rails, host, directory) = (rails.map(Into::into), host.clone(), Box::new(|_| None));
    let secret = Secret::from_bytes([1; Secret::LEN]);
    RailsConfig {
        me,
        size,
        job: 1,
        secret,
        rails,
        devices: None,
        interfaces: None,
        host,
        directory,
    }
}

fn error(config: RailsConfig) -> String {
    Rails::open(config).err().unwrap().to_string()
}

fn alone() -> (Arc<Host>, Rails) {
    let host = hosts(1).remove(0);
    (host.clone(), Rails::open(config(&host, 0, 1, None)).unwrap())
}

#[test]
fn what_threads_share_is_send_and_sync() {
    const fn shared<T: Send + Sync>() {}
    const { (shared::<Host>(), shared::<Allocation>()) };
    let (_, mut rails) = alone();
    let allocation = rails.allocate(3).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| assert_eq!(allocation.sink().as_source().to_vec(), [0; 3]));
    });
    rails.free(allocation);
}

#[test]
fn local_peers_use_shm_however_it_is_spelt() {
    for list in [None, Some(""), Some("shm"), Some(" SHM , shm,")] {
        let rails = Rails::open(config(&hosts(2)[0], 0, 2, list)).unwrap();
        assert_eq!([rails.rail_name(0), rails.rail_name(1)], ["self", "shm"]);
        assert!(rails.shares_memory(1) && rails.network_address().is_none());
    }
}

#[test]
fn bad_settings_are_named() {
    let host = &hosts_of([0, 1], 3)[0];
    assert_eq!(
        error(config(host, 0, 3, Some("shm,pigeon"))),
        "STAUNCH_RAILS names an unknown rail `pigeon`; the rails are shm, fabric, verbs, tcp"
    );
    assert!(error(config(host, 0, 3, Some("shm"))).starts_with("rank 2 is on another host"));
    let interfaces = Some("no_such_link".into());
    let message = error(RailsConfig { interfaces, ..config(&hosts(2)[0], 0, 2, None) });
    assert!(message.contains("no_such_link") && message.contains("lo 127.0.0.1/8"), "{message}");
    // An adapter that is asked for must exist, even if no peer needs it.
    for list in [None, Some("shm,verbs"), Some("verbs")] {
        let devices = Some("no_such_adapter".into());
        let message = error(RailsConfig { devices, ..config(&hosts(2)[0], 0, 2, list) });
        assert!(message.starts_with("the verbs rail is not available: "), "{message}");
    }
}

#[test]
fn self_and_a_peer_take_turns() {
    let hosts = hosts(2);
    let [mut first, mut second] =
        [0, 1].map(|me| Rails::open(config(&hosts[me], me as Peer, 2, None)).unwrap());
    for number in 0..5 {
        assert!(send(&mut first, 0, number, b"own") && send(&mut second, 0, number, b"peer"));
    }
    for number in 0..5 {
        let mut both = [frame(first.poll()).unwrap(), frame(first.poll()).unwrap()];
        both.sort();
        assert_eq!(both, [(0, number, b"own".to_vec()), (1, number, b"peer".to_vec())]);
    }
    assert!(first.poll().is_none());
    assert!(send(&mut second, 0, 5, &[]));
    assert_eq!(frame(first.poll()), Some((1, 5, vec![])));
}

#[test]
fn frames_to_self_are_bounded_ordered_and_can_ring() {
    let (host, mut rails) = alone();
    let taken = (0..10_000).take_while(|&n| send(&mut rails, 0, n, &pattern(n, 99))).count() as u64;
    assert!((1..10_000).contains(&taken));
    (0..taken).for_each(|n| assert_eq!(frame(rails.poll()), Some((0, n, pattern(n, 99)))));
    assert!(!readable(host.doorbell(), Duration::ZERO));
    rails.send(0, Header::default(), Source::EMPTY, Urgency::Urgent).unwrap();
    assert!(readable(host.doorbell(), Duration::ZERO));
}

#[test]
fn reads_from_self_go_in_slices_and_end_with_a_withdrawal() {
    let (_, mut rails) = alone();
    let len = 600_000;
    let key = rails.expose(0, forever(pattern(1, len))).unwrap();
    assert_eq!(read(&mut rails, 0, key, len), Ok(Some(pattern(1, len))));
    assert_eq!(read(&mut rails, 0, key, len + 1), Err(Declined));
    rails.read(0, key, sink(len), ReadId(1)).unwrap();
    assert!(rails.poll().is_none() && rails.is_copying());
    rails.withdraw(0, key);
    assert!(!finish_read(&mut rails));
}
