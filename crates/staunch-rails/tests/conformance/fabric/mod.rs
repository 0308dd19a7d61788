//! The fabric rail on the provider that `FI_PROVIDER` names. `ci/fabric` and `hw-tests/run` run these.

mod costs;
mod deadlines;
mod pages;
mod retirements;
mod strangers;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use staunch_core::Peer;
use staunch_rails::{Fabric, FabricConfig, Secret};

use crate::Fixture;

crate::conformance!(Provider: frames, reads, wakeups, breaks, reuse, windows);

/// As on a provider that has no descriptor to wait on.
mod on_timers {
    use super::Timed;

    crate::conformance!(Timed: wakeups);
    crate::instantiate!(Timed, windows: the_keeper_alone_serves_a_window);
}

/// Stands where a launcher would: it holds the job's secret and the published addresses.
#[derive(Clone)]
struct Launcher {
    job: u64,
    secret: Secret,
    addresses: Arc<Mutex<HashMap<Peer, Vec<u8>>>>,
}

impl Launcher {
    fn new() -> Self {
        Self {
            job: fastrand::u64(..),
            secret: Secret::random().unwrap(),
            addresses: Arc::default(),
        }
    }

    fn config(&self, me: Peer, size: u32) -> FabricConfig {
        let addresses = self.addresses.clone();
        FabricConfig {
            me,
            size,
            job: self.job,
            secret: self.secret.clone(),
            local_index: me,
            devices: std::env::var("STAUNCH_DEVICE").ok(),
            interfaces: None,
            one_host: true,
            // One thread drives all ends, and a slow one must not make the others give up.
            patience: 6 * Fabric::PATIENCE,
            uses_wait_objects: true,
            directory: Box::new(move |peer| addresses.lock().unwrap().get(&peer).cloned()),
        }
    }

    fn publish(&self, peer: Peer, address: Vec<u8>) {
        self.addresses.lock().unwrap().insert(peer, address);
    }

    fn open_all(&self, count: u32, adjust: impl Fn(&mut FabricConfig)) -> Vec<Fabric> {
        let open = |me| {
            let mut config = self.config(me, count);
            adjust(&mut config);
            let rail = Fabric::open(config).unwrap_or_else(|error| panic!("{error}"));
            self.publish(me, rail.address());
            rail
        };
        (0..count).map(open).collect()
    }
}

struct Provider;

impl Fixture for Provider {
    type Rail = Fabric;

    fn endpoints(count: u32) -> Vec<Fabric> {
        Launcher::new().open_all(count, |_| {})
    }
}

struct Timed;

impl Fixture for Timed {
    type Rail = Fabric;

    fn endpoints(count: u32) -> Vec<Fabric> {
        Launcher::new().open_all(count, |config| config.uses_wait_objects = false)
    }
}
