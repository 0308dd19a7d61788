//! The verbs rail behind `Rails`.

use std::sync::Arc;

use staunch_core::Peer;
use staunch_core::rail::{Health, Rail, Urgency};
use staunch_rails::{Host, Rails, RailsConfig, Secret, VerbsConfig};

use super::Addresses;
use crate::job::{Job, LARGE, header, holds, pattern};
use crate::shm::hosts;

fn open(hosts: Vec<Arc<Host>>, rails: Option<&str>) -> Job<Rails> {
    let (addresses, job, size) = (Addresses::default(), fastrand::u64(..), hosts.len() as u32);
    let open = |(me, host)| {
        let VerbsConfig { devices, directory, .. } = addresses.config(job, me, size);
        let rails = rails.map(Into::into);
        let rails = Rails::open(RailsConfig {
            me,
            size,
            job,
            secret: Secret::from_bytes([1; Secret::LEN]),
            interfaces: None,
            rails,
            devices,
            host,
            directory,
        });
        let rails = rails.unwrap_or_else(|error| panic!("{error}"));
        if let Some(address) = rails.network_address() {
            addresses.publish(me, address);
        }
        rails
    };
    Job::of((0..).zip(hosts).map(open).collect())
}

#[test]
fn the_first_listed_rail_that_reaches_a_peer_is_used() {
    for (list, name) in [("shm,verbs", "shm"), ("Verbs, shm", "verbs")] {
        let mut job = open(hosts(fastrand::u64(..), 2), Some(list));
        assert_eq!(job[0].rail.rail_name(1), name);
        assert_eq!(job[0].rail.network_address().is_some(), name == "verbs");
        job.greet(0, 1);
    }
}

#[test]
fn every_path_carries_the_longest_frame_and_breaks_alone() {
    let mut job = open(hosts(fastrand::u64(..), 2), Some("verbs,tcp"));
    let has_spare = std::env::var("STAUNCH_DEVICE").is_ok_and(|list| list.contains(','));
    let names = ["verbs", "verbs.spare", "tcp"].into_iter();
    let names: Vec<_> = names.filter(|&name| has_spare || name != "verbs.spare").collect();
    assert_eq!(usize::from(job[0].rail.paths(1)), names.len());
    let payload = pattern(1, job[0].rail.limits(1).max_payload);
    for (&name, path) in names.iter().zip(0..) {
        assert_eq!([job[0].rail.path_name(1, path), job[1].rail.path_name(0, path)], [name; 2]);
        job.run_until(|job| {
            job[0].rail.send_by(1, path, header(7), payload[..].into(), Urgency::Normal).is_ok()
        });
        assert_eq!(job.receive(1).payload, payload);
        assert_eq!(job[1].counter(&format!("{name}.frames_received")), 1);
        let is_delivered = |it: Health| it.delivered >= payload.len() as u64;
        job.run_until(|job| job[0].rail.health(1, path).is_some_and(is_delivered));
    }
    for (severed, path) in (1..=names.len()).zip(0..) {
        job[0].rail.sever(1, path);
        job.run_until(|job| job.ends.iter().all(|end| end.breaks.len() == severed));
        let breaks = |name: &&str| job[0].counter(&format!("{name}.breaks")) as usize;
        assert_eq!(names.iter().map(breaks).sum::<usize>(), severed);
    }
}

#[test]
fn one_allocation_is_read_by_a_local_and_by_a_remote_peer() {
    let [near, far] = [fastrand::u64(..), fastrand::u64(..)];
    let joining = [(near, 0), (near, 1), (far, 2)].map(|(id, me)| Host::join(id, me, 3).unwrap());
    let mut job = open(joining.map(|joining| Arc::new(joining.finish().unwrap())).into(), None);
    assert_eq!([0, 1, 2].map(|peer| job[0].rail.rail_name(peer)), ["self", "shm", "verbs"]);

    let allocations = [0, 1, 2].map(|me: Peer| job[me].rail.allocate(LARGE).unwrap());
    // SAFETY: the allocations are freed after the last use of these.
    let sinks = allocations.each_ref().map(|allocation| unsafe { allocation.sink().detach() });
    sinks[0].fill_from(pattern(1, LARGE)[..].into());
    for reader in [1, 2] {
        job.greet(0, reader);
        let key = job.expose(0, reader, sinks[0].as_source());
        assert_eq!(job.read(reader, 0, key, sinks[reader as usize]), Ok(true));
        assert!(holds(sinks[reader as usize], &pattern(1, LARGE)));
        job[0].rail.release(reader, key);
    }
    assert_eq!(job[1].counter("shm.bytes_read_mapped"), LARGE as u64);
    assert_eq!([0, 2].map(|me| job[me].counter("verbs.registrations")), [1, 1]);
    (0..).zip(allocations).for_each(|(me, allocation)| job[me].rail.free(allocation));
}
