//! The verbs rail on the adapters that `STAUNCH_DEVICE` names. `hw-tests/run` runs these.

mod counters;
mod dials;
mod links;
mod opening;
mod registered;
mod routed;
mod strangers;
mod tap;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use staunch_core::Peer;
use staunch_rails::{Secret, Verbs, VerbsConfig, VerbsError};

use crate::Fixture;

crate::conformance!(Adapters: frames, reads, wakeups, breaks, reuse, windows);

/// Stands where a launcher would: it holds the published addresses.
#[derive(Clone, Default)]
struct Addresses(Arc<Mutex<HashMap<Peer, Vec<u8>>>>);

impl Addresses {
    fn config(&self, job: u64, me: Peer, size: u32) -> VerbsConfig {
        let addresses = self.clone();
        let directory = Box::new(move |peer| addresses.0.lock().unwrap().get(&peer).cloned());
        let devices = std::env::var("STAUNCH_DEVICE").ok();
        let secret = Secret::from_bytes([1; Secret::LEN]);
        VerbsConfig { me, size, job, secret, local_index: me, devices, directory }
    }

    fn open(&self, config: VerbsConfig) -> Result<Verbs, VerbsError> {
        let me = config.me;
        Verbs::open(config).inspect(|rail| self.publish(me, rail.address()))
    }

    fn publish(&self, peer: Peer, address: Vec<u8>) {
        self.0.lock().unwrap().insert(peer, address);
    }

    fn open_all(&self, count: u32) -> Vec<Verbs> {
        let job = fastrand::u64(..);
        let open = |me| self.open(self.config(job, me, count));
        (0..count).map(|me| open(me).unwrap_or_else(|error| panic!("{error}"))).collect()
    }
}

struct Adapters;

impl Fixture for Adapters {
    type Rail = Verbs;

    fn endpoints(count: u32) -> Vec<Verbs> {
        Addresses::default().open_all(count)
    }
}
