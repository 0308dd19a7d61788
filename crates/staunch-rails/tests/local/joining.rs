//! Meeting on a host.

use std::sync::Barrier;
use std::thread;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use staunch_rails::{Departure, Host, HostError, Shm};

use crate::support::*;

#[test]
fn a_job_of_one_is_whole() {
    let host = &hosts(1)[0];
    assert_eq!((host.local_count(), host.local_index(), host.crowded()), (1, 0, false));
    host.leave();
    host.leave();
    assert_eq!(host.departed().count(), 0);
}

#[test]
fn local_ranks_are_numbered_in_rank_order() {
    let hosts = hosts_of([7, 2, 5], 9);
    assert_eq!(hosts.iter().map(|host| host.local_index()).collect::<Vec<_>>(), [2, 0, 1]);
    assert_eq!((0..20).filter(|&peer| hosts[0].is_local(peer)).collect::<Vec<_>>(), [2, 5, 7]);
}

#[test]
fn ranks_that_race_to_meet_share_one_board() {
    let (job, barrier) = (job_id(), &Barrier::new(16));
    thread::scope(|scope| {
        for me in 0..16 {
            scope.spawn(move || {
                barrier.wait();
                let joining = Host::join(job, me, 16);
                barrier.wait();
                assert_eq!(joining.unwrap().finish().unwrap().local_count(), 16);
            });
        }
    });
}

#[test]
fn ranks_bound_to_one_core_are_crowded() {
    let allowed = sched_getaffinity(None).unwrap();
    let mut one = CpuSet::new();
    one.set((0..).find(|&cpu| allowed.is_set(cpu)).unwrap());
    sched_setaffinity(None, &one).unwrap();
    assert!(hosts(2).iter().all(|host| host.crowded()));
    assert!(sched_getaffinity(None).unwrap() == one);
    sched_setaffinity(None, &allowed).unwrap();
}

#[test]
fn bad_ranks_are_refused() {
    let job = job_id();
    assert!(matches!(Host::join(job, 2, 2), Err(HostError::NotInJob { rank: 2, size: 2 })));
    let first = Host::join(job, 0, 2).unwrap();
    assert!(matches!(Host::join(job, 0, 2), Err(HostError::RankTaken(0))));
    let _confused = Host::join(job, 5, 6).unwrap();
    assert!(matches!(first.finish(), Err(HostError::NotInJob { rank: 5, size: 2 })));
}

#[test]
fn a_host_carries_one_rail() {
    let host = &hosts(1)[0];
    drop(Shm::open(host.clone()).unwrap());
    assert!(Shm::open(host.clone()).is_err());
}

#[test]
fn a_host_dropped_without_leaving_has_died() {
    let mut hosts = hosts(2);
    hosts.pop();
    assert_eq!(hosts[0].departed().collect::<Vec<_>>(), [(1, Departure::Died)]);
    assert!(hosts[0].has_exited(1));
}
