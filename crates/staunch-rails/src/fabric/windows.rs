//! Windows: memory that peers write and read through the endpoint for reads.
//!
//! Only retiring that endpoint stops a put that has begun. It takes every window's registration
//! with it, so a window is registered anew, for another key, when its key is next asked for.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use staunch_core::Peer;
use staunch_core::memory::{Sink, Source};
use staunch_core::rail::{Access, AccessId, Declined, Opening, RemoteKey};

use super::Fabric;
use super::provider::Region;
use super::registering::Purpose;
use crate::errand::{Errand, WindowKey};

const RAIL: [u8; 4] = *b"fabr";

#[derive(Default)]
pub struct Windows {
    open: FxHashMap<Opening, Source<'static>>,
    /// Those that the present endpoint serves.
    registered: FxHashMap<Opening, Arc<Region>>,
    opened: u64,
}

impl Windows {
    /// Whether any peer may be accessing one.
    #[inline]
    pub fn are_served(&self) -> bool {
        !self.registered.is_empty()
    }

    pub fn regions(&self) -> impl Iterator<Item = &Region> {
        self.registered.values().map(|region| &**region)
    }

    pub fn deregister(&mut self) {
        self.registered.clear();
    }

    pub fn around(&self, part: Source<'_>) -> Option<Arc<Region>> {
        let found = self.registered.iter().find(|(window, _)| self.open[window].contains(part));
        found.map(|(_, region)| region.clone())
    }
}

impl Fabric {
    pub(super) fn add_window(&mut self, bytes: Sink<'static>) -> Option<Opening> {
        let windows = &mut self.transfers.windows;
        windows.opened += 1;
        let window = Opening(windows.opened);
        windows.open.insert(window, bytes.as_source());
        if self.key_of(window).is_none() {
            self.transfers.windows.open.remove(&window);
            return None;
        }
        Some(window)
    }

    pub(super) fn key_of(&mut self, window: Opening) -> Option<RemoteKey> {
        let bytes = *self.transfers.windows.open.get(&window)?;
        if !self.transfers.windows.registered.contains_key(&window) {
            // SAFETY: the engine lends the memory until `remove_window`, which ends the region.
            let region = unsafe { self.new_region(bytes, Purpose::Window) };
            let region =
                region.inspect_err(|error| tracing::warn!(%error, "messages serve a window"));
            self.transfers.windows.registered.insert(window, region.ok()??);
            self.show_door();
        }
        let region = self.transfers.windows.registered.get(&window)?;
        let (address, len) = (region.remote_address(bytes), bytes.len() as u64);
        let generation = self.transfers.generation;
        Some(WindowKey { address, len, key: region.key, generation }.pack(RAIL))
    }

    /// The rail does not know who is given a window's key, so all its peers learn of the endpoint.
    fn show_door(&mut self) {
        for peer in self.links.open.clone() {
            let generation = Some(self.transfers.generation);
            if let Some(link) = self.links.get(peer).filter(|it| it.told_generation != generation) {
                link.debts.door = true;
                self.pay_debts(peer);
            }
        }
    }

    pub(super) fn remove_window(&mut self, window: Opening, is_settled: bool) {
        // Accesses to other windows may have it as their local memory, and would keep it open.
        let region = self.transfers.windows.registered.get(&window);
        if region.is_some_and(|region| !is_settled || Arc::strong_count(region) > 1) {
            self.retire();
        }
        self.transfers.windows.registered.remove(&window);
        self.transfers.windows.open.remove(&window);
        self.retire_if_still_registered();
    }

    pub(super) fn start_access(
        &mut self,
        peer: Peer,
        (key, offset): (RemoteKey, u64),
        access: Access,
        id: AccessId,
    ) -> Result<(), Declined> {
        let WindowKey { address, key, generation, .. } =
            WindowKey::locate(key, RAIL, offset, access.bytes())?;
        self.start_transfer(peer, Errand::Access(id), access, (address, key, generation))
    }

    /// `lost` is one more than the newest generation to which a peer has lost a put.
    pub(super) fn end_generation(&mut self, lost: u64) {
        if lost == u64::from(self.transfers.generation) + 1 && self.transfers.windows.are_served() {
            self.retire();
        }
    }
}
