//! Large messages, at their owner, and the endpoint that carries them.
//!
//! libfabric cannot cancel a read, and closing a registration does not stop one that has begun: the
//! tcp provider checks the key once, and then streams from the address. Only closing the endpoint
//! does. So reads have an endpoint of their own, which is opened on first use and is *retired* to
//! stop them. Its name, the *door*, goes to readers in a message. A key is four words:
//!
//! ```text
//! | address | length | the provider's key | exposure's number: 32, endpoint's generation: 32 |
//! ```

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Instant;

use rustc_hash::{FxBuildHasher, FxHashMap};
use staunch_core::Peer;
use staunch_core::memory::Source;
use staunch_core::rail::RemoteKey;
use staunch_libfabric_sys::with_signals_blocked;
use zerocopy::little_endian::U32;

use super::Fabric;
use super::provider::{Endpoint, Region};
use super::reads::{Piece, Reads};
use super::registering::{Lasting, Purpose};
use super::tuning::{QUARANTINE, WORTH_REGISTERING_BYTES};
use super::voided::{Mark, Voided};
use super::windows::Windows;
use super::wire::Losses;
use crate::registrations::Registrations;

struct Exposure {
    peer: Peer,
    /// The connection on which it began.
    epoch: U32,
    region: Arc<Region>,
}

pub fn mark(door: Option<&[u8]>, region: &Region) -> Mark {
    (FxBuildHasher.hash_one(door), region.key)
}

#[derive(Default)]
pub struct Transfers {
    pub endpoint: Option<Endpoint<Piece>>,
    /// The provider has refused a second endpoint, so everything goes in frames.
    is_unavailable: bool,
    pub generation: u32,
    pub reads: Reads,
    exposures: FxHashMap<u32, Exposure>,
    last_exposure: u32,
    /// By first address.
    pub lasting: BTreeMap<usize, Lasting>,
    pub windows: Windows,
    pub kept: Registrations<Region>,
    pub voided: Voided,
    pub quarantined_until: Option<Instant>,
}

impl Transfers {
    /// `pins` says whether the provider pins what it registers.
    pub fn new(pins: bool) -> Self {
        Self { kept: Registrations::new(pins), ..Self::default() }
    }

    #[inline]
    pub fn is_reading(&self) -> bool {
        !self.reads.is_empty()
    }

    #[inline]
    pub fn is_busy(&self) -> bool {
        self.is_reading() || !self.exposures.is_empty() || self.windows.are_served()
    }

    pub fn door(&self) -> Option<&[u8]> {
        self.endpoint.as_ref().map(|endpoint| &endpoint.name[..])
    }

    fn mark(&self, region: &Region) -> Mark {
        mark(self.door(), region)
    }

    #[cfg(test)]
    pub fn exposed(&self) -> impl Iterator<Item = (&Region, Mark)> {
        self.exposures.values().map(|it| (&*it.region, self.mark(&it.region)))
    }

    /// Closes the endpoint and every registration, in the order that the provider needs.
    pub fn close(&mut self) {
        self.endpoint.iter_mut().for_each(Endpoint::prepare_to_close);
        if self.endpoint.as_ref().is_some_and(|it| !it.domain.binds_memory_to_endpoints()) {
            self.endpoint = None;
        }
        self.exposures.clear();
        self.windows.deregister();
        self.kept.clear();
        self.reads.deregister();
        self.lasting.values_mut().for_each(|lasting| lasting.region = None);
        self.endpoint = None;
    }
}

impl Fabric {
    pub(super) fn open_for_reads(&mut self) -> Option<&mut Endpoint<Piece>> {
        if self.endpoint.domain.has_failed_to_deregister() {
            return None;
        }
        let transfers = &mut self.transfers;
        if transfers.endpoint.is_none() && !transfers.is_unavailable {
            let (domain, waitable) = (&self.endpoint.domain, self.endpoint.descriptor().is_some());
            let open = || Endpoint::open(&domain.for_passing_endpoint()?, self.size, waitable);
            match with_signals_blocked(open) {
                Ok(endpoint) => transfers.endpoint = Some(endpoint),
                Err(error) => {
                    tracing::warn!(%error, "large messages are copied instead");
                    transfers.is_unavailable = true;
                }
            }
            // The keeper has yet to heed its descriptor.
            self.alarm.ring();
        }
        transfers.endpoint.as_mut()
    }

    pub(super) fn expose_to(&mut self, peer: Peer, bytes: Source<'static>) -> Option<RemoteKey> {
        let region = match self.lasting_region(bytes) {
            Some(region) => region,
            None if bytes.len() < WORTH_REGISTERING_BYTES => return None,
            None => self.register_for_transfer(bytes, Purpose::Source)?,
        };
        let generation = self.transfers.generation;
        let link = self.link(peer)?;
        link.exposures += 1;
        link.debts.door |= link.told_generation != Some(generation);
        let (epoch, transfers) = (link.ours.epoch, &mut self.transfers);
        let number = loop {
            transfers.last_exposure = transfers.last_exposure.wrapping_add(1);
            if !transfers.exposures.contains_key(&transfers.last_exposure) {
                break transfers.last_exposure;
            }
        };
        let name = u64::from(number) << 32 | u64::from(generation);
        let key = RemoteKey([region.remote_address(bytes), bytes.len() as u64, region.key, name]);
        transfers.exposures.insert(number, Exposure { peer, epoch, region });
        self.pay_debts(peer);
        Some(key)
    }

    /// An exposure that the peer is `done` with is out of the provider's hands, because a loss would
    /// have retired it. Only in the middle of a break may the news of one be yet to come.
    pub(super) fn end_exposure(&mut self, RemoteKey([.., name]): RemoteKey, done: bool) {
        let number = (name >> 32) as u32;
        let is_current = |rail: &Self| name as u32 == rail.transfers.generation;
        let Some(exposure) = self.transfers.exposures.get(&number).filter(|_| is_current(self))
        else {
            return;
        };
        match self.links.get(exposure.peer) {
            Some(link) if done && (link.is_up || link.ours.epoch == exposure.epoch) => {
                link.exposures -= 1;
                self.transfers.exposures.remove(&number);
                self.retire_if_still_registered();
            }
            _ => {
                self.harvest_all();
                if is_current(self) {
                    self.retire();
                }
            }
        }
    }

    /// Retires the endpoint if the peer has lost a read that it may be serving.
    ///
    /// Our own reads are then lost, and their owners retire in turn. That ends at once between two
    /// processes, because this comes before any read of the peer's next generation. Round a ring of
    /// more it ends at a process that is in quarantine, and so has no read to lose.
    pub(super) fn on_losses(&mut self, peer: Peer, Losses { count, generation }: Losses) {
        let Some(link) = self.links.get(peer) else { return };
        let is_news = std::mem::replace(&mut link.losses_there, count.get()) != count.get();
        let may_serve = link.exposures > 0 || self.transfers.windows.are_served();
        if is_news && generation == self.transfers.generation && may_serve {
            if !self.owners_being_read().is_empty() {
                self.transfers.quarantined_until = Some(Instant::now() + QUARANTINE);
            }
            self.retire();
        }
    }

    /// Must follow the drop of a region that peers may read, before the program has its memory back.
    #[inline]
    pub(super) fn retire_if_still_registered(&mut self) {
        if self.endpoint.domain.has_failed_to_deregister() && self.transfers.endpoint.is_some() {
            self.retire();
        }
    }

    fn owners_being_read(&mut self) -> Vec<Peer> {
        let (reads, mut peers) = (&self.transfers.reads, self.transfers.reads.peers());
        peers.retain(|&it| {
            self.links.get(it).is_some_and(|link| reads.has_pieces(it, link.generation))
        });
        peers
    }

    /// Stops every read to and from this process. Readers are sent the new generation, and owners
    /// hear of their loss by a break.
    #[cold]
    pub(super) fn retire(&mut self) {
        let (owners, transfers) = (self.owners_being_read(), &mut self.transfers);
        let mut readers = Vec::new();
        for Exposure { peer, region, .. } in transfers.exposures.values() {
            let mark = transfers.mark(region);
            transfers.voided.insert(mark, *peer, transfers.generation);
            readers.push(*peer);
        }
        for region in transfers.windows.regions() {
            let mark = mark(transfers.endpoint.as_ref().map(|it| &it.name[..]), region);
            transfers.voided.extend(mark, &self.links.open, transfers.generation);
        }
        if transfers.windows.are_served() {
            readers.extend(&self.links.open);
        }
        readers.sort_unstable();
        readers.dedup();
        if let Some(descriptor) = transfers.endpoint.as_ref().and_then(Endpoint::descriptor) {
            self.alarm.ignore(descriptor);
        }
        transfers.close();
        self.endpoint.domain.deregister_again();
        transfers.generation = transfers.generation.wrapping_add(1);
        self.counters.endpoints_retired += 1;
        self.end_all_reads();
        for peer in owners {
            self.count_loss(peer);
            self.break_connection(peer);
        }
        for peer in readers {
            if let Some(link) = self.links.get(peer) {
                (link.exposures, link.debts.door) = (0, true);
                self.pay_debts(peer);
            }
        }
        self.alarm.ring();
    }
}
