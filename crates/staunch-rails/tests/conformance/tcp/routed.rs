//! The tcp rail behind `Rails`.

use std::sync::{Arc, Mutex};

use staunch_core::Peer;
use staunch_core::rail::Rail;
use staunch_rails::{Driven, Host, Rails, RailsConfig};

use super::Launcher;
use super::support::in_own_process;
use crate::job::{Job, LARGE, holds, memory, pattern};

/// Who looked up whose card.
type Lookups = Arc<Mutex<Vec<(Peer, Peer)>>>;

/// A job with each rank on the host that its label names.
fn open(labels: &[u64], rails: Option<&str>) -> (Launcher, Job<Rails>, Lookups) {
    let (launcher, lookups) = (Launcher::new(labels.len() as u32), Lookups::default());
    let Launcher { size, job, ref secret, .. } = launcher;
    let join = |(me, label)| Host::join(job ^ label, me, size).unwrap();
    let joining: Vec<_> = (0..).zip(labels).map(join).collect();
    let open = |(me, joining): (Peer, staunch_rails::Joining)| {
        let (mut directory, lookups) = (launcher.directory(), lookups.clone());
        let config = RailsConfig {
            me,
            size,
            job,
            secret: secret.clone(),
            rails: rails.map(Into::into),
            devices: None,
            interfaces: Some("lo".into()),
            host: Arc::new(joining.finish().unwrap()),
            directory: Box::new(move |peer| {
                lookups.lock().unwrap().push((me, peer));
                directory(peer)
            }),
        };
        let rails = Rails::open(config).unwrap_or_else(|error| panic!("{error}"));
        rails.network_address().into_iter().for_each(|card| launcher.publish(me, card));
        rails
    };
    let job = Job::of((0..).zip(joining).map(open).collect());
    (launcher, job, lookups)
}

#[test]
fn the_first_listed_rail_that_reaches_a_peer_is_used() {
    for (list, name) in [("shm,tcp", "shm"), ("TCP, shm", "tcp")] {
        let (_, mut job, _) = open(&[0, 0], Some(list));
        assert_eq!(job[0].rail.rail_name(1), name);
        assert_eq!(job[0].rail.network_address().is_some(), name == "tcp");
        job.greet(0, 1);
    }
}

#[test]
fn rails_mix_and_only_the_cards_in_use_are_fetched() {
    let (_, mut job, lookups) = open(&[0, 0, 1, 2], Some("shm,tcp"));
    job.greet(0, 1);
    job.greet(0, 2);
    assert_eq!([0, 1, 2].map(|peer| job[0].rail.rail_name(peer)), ["self", "shm", "tcp"]);

    let allocation = job[0].rail.allocate(LARGE).unwrap();
    // SAFETY: the allocation is freed after the last use of this.
    let source = unsafe { allocation.sink().detach() };
    source.fill_from(pattern(1, LARGE)[..].into());
    for reader in [1, 2] {
        let (key, sink) = (job.expose(0, reader, source.as_source()), memory(vec![0; LARGE]));
        assert_eq!(job.read(reader, 0, key, sink), Ok(true));
        assert!(holds(sink, &pattern(1, LARGE)));
        job[0].rail.release(reader, key);
    }
    job[0].rail.free(allocation);
    job.run_until(|job| job[0].rail.is_flushed());

    // The death of a rank that this one never talked to.
    assert!(!job[0].take_event(Some(3)));
    job[0].rail.close(3);
    assert_eq!(*lookups.lock().unwrap(), [(0, 2), (2, 0)]);
}

#[test]
fn by_default_a_peer_with_no_adapter_is_reached_by_tcp() {
    let (launcher, mut job, _) = open(&[0, 1], None);
    // Where there are adapters, each rank is made to see the other without.
    let (_, plain, _) = open(&[0, 1], Some("tcp"));
    let tcp_bytes = plain[0].rail.network_address().unwrap().len();
    for me in 0..2 {
        let card = job[me].rail.network_address().unwrap();
        launcher.publish(me, card[card.len() - tcp_bytes..].to_vec());
    }
    job.greet(0, 1);
    assert_eq!([job[0].rail.rail_name(1), job[1].rail.rail_name(0)], ["tcp"; 2]);
}

#[test]
fn ranks_with_no_rail_in_common_say_what_each_has() {
    let said = in_own_process(&[], || {
        let (launcher, mut job, _) = open(&[0, 1], Some("tcp"));
        launcher.publish(1, Vec::new());
        assert!(!job[0].try_send(1, 0, &[]) && !job[0].try_send(1, 0, &[]));
        assert_eq!(job[0].rail.rail_name(1), "none");
    });
    let line =
        "no rail joins this rank, which has tcp, to rank 1, which has none, so messages wait";
    assert_eq!(said, [line]);
}
