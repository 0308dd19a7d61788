//! The tcp rail, on loopback.

mod dials;
mod intruders;
mod leads;
#[cfg(feature = "netns-tests")]
mod namespaces;
mod routed;
pub mod support;
mod traffic;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use staunch_core::Peer;
use staunch_rails::{Directory, Secret, Tcp, TcpConfig};

use crate::Fixture;

crate::conformance!(Sockets: frames, reads, wakeups, breaks);

/// With so many connections that the rail asks epoll which of them to read.
mod crowded {
    use super::*;
    use crate::job::Job;

    crate::instantiate!(Crowded, frames:
        every_size_arrives_whole_and_in_order,
        a_flood_does_not_starve_another_peer,
        drain_reports_what_has_arrived,
    );
    crate::instantiate!(Crowded, reads: each_of_many_reads_ends_once);
    crate::instantiate!(Crowded, wakeups: room_wakes_a_sleeper, the_end_of_a_read_wakes_a_sleeper);
    crate::instantiate!(Crowded, breaks: only_the_last_frames_before_a_break_are_lost);

    struct Crowded;

    impl Fixture for Crowded {
        type Rail = Tcp;

        fn endpoints(count: u32) -> Vec<Tcp> {
            const EXTRAS: u32 = 5;
            let mut job = Job::of(Sockets::endpoints(count + EXTRAS));
            for extra in count..count + EXTRAS {
                (0..2).for_each(|peer| job.greet(peer, extra));
            }
            let mut rails: Vec<_> = job.ends.into_iter().map(|end| end.rail).collect();
            // Their connections must stay up.
            std::mem::forget(rails.split_off(count as usize));
            rails
        }
    }
}

/// Stands where a launcher would: it holds the job's id, its secret and the published addresses.
#[derive(Clone)]
struct Launcher {
    size: u32,
    job: u64,
    secret: Secret,
    addresses: Arc<Mutex<HashMap<Peer, Vec<u8>>>>,
}

impl Launcher {
    fn new(size: u32) -> Self {
        let secret = Secret::random().unwrap();
        Self { size, job: fastrand::u64(..), secret, addresses: Arc::default() }
    }

    fn directory(&self) -> Directory {
        let addresses = self.addresses.clone();
        Box::new(move |peer| addresses.lock().unwrap().get(&peer).cloned())
    }

    fn config(&self, me: Peer) -> TcpConfig {
        let Self { size, job, secret, .. } = self.clone();
        TcpConfig {
            me,
            size,
            job,
            secret,
            interfaces: None,
            one_host: true,
            directory: self.directory(),
        }
    }

    fn publish(&self, peer: Peer, address: Vec<u8>) {
        self.addresses.lock().unwrap().insert(peer, address);
    }

    fn open(&self, config: TcpConfig) -> Tcp {
        let me = config.me;
        let rail = Tcp::open(config).unwrap_or_else(|error| panic!("{error}"));
        self.publish(me, rail.address());
        rail
    }

    fn open_all(&self) -> Vec<Tcp> {
        (0..self.size).map(|me| self.open(self.config(me))).collect()
    }
}

struct Sockets;

impl Fixture for Sockets {
    type Rail = Tcp;

    fn endpoints(count: u32) -> Vec<Tcp> {
        Launcher::new(count).open_all()
    }
}
