//! Windows: memory that peers' adapters write and read, for as long as it is open.
//!
//! An adapter may give a closed window's key to the next registration, and a program the same memory
//! to its next window. So the adapter knows each window by addresses that no other region has had,
//! and refuses a late access whatever its key has come to mean.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use staunch_core::Peer;
use staunch_core::memory::{Sink, Source};
use staunch_core::rail::{Access, AccessId, Declined, Opening, RemoteKey};
use staunch_ibverbs_sys::*;

use super::Verbs;
use super::adapter::Region;
use super::handshake::NONE;
use super::tuning::BUFFER_BYTES;
use crate::errand::{Errand, WindowKey};

const RAIL: [u8; 4] = *b"verb";

/// Windows' addresses start here, above any of a process's own, and wrap after as many bytes.
const FIRST_ADDRESS: u64 = 1 << 62;
/// Each keeps its place in the largest page, so that the adapter can still map such pages whole.
const HUGE_PAGE: u64 = 1 << 30;

#[derive(Default)]
pub struct Windows {
    open: FxHashMap<Opening, (Source<'static>, Arc<Region>)>,
    opened: u64,
    addresses_used: u64,
}

impl Windows {
    pub fn key(&self, window: Opening) -> Option<RemoteKey> {
        let (bytes, region) = self.open.get(&window)?;
        let (address, len) = (region.address_of(*bytes), bytes.len() as u64);
        Some(WindowKey { address, len, key: region.remote_key.into(), generation: 0 }.pack(RAIL))
    }

    /// The adapter's address for a new window of `len` bytes at the process's `start`.
    fn fresh_address(&mut self, start: u64, len: u64) -> u64 {
        let offset = self.addresses_used + start % HUGE_PAGE;
        self.addresses_used = (offset + len).next_multiple_of(HUGE_PAGE) % FIRST_ADDRESS;
        FIRST_ADDRESS + offset
    }

    fn around(&self, part: Source<'_>) -> Option<Arc<Region>> {
        let holds = |(bytes, _): &&(Source<'_>, _)| bytes.contains(part);
        self.open.values().find(holds).map(|(_, region)| region.clone())
    }
}

impl Verbs {
    pub(super) fn register_window(&mut self, bytes: Sink<'static>) -> Option<Opening> {
        let bytes = bytes.as_source();
        let access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
        let address = self.windows.fresh_address(bytes.as_ptr() as u64, bytes.len() as u64);
        // SAFETY: the engine lends the memory until `deregister_window`, which ends the region.
        let region = unsafe { self.register_for_long(bytes, address, access) };
        let region =
            region.inspect_err(|error| tracing::warn!(%error, "messages serve a window")).ok()?;
        self.windows.opened += 1;
        let window = Opening(self.windows.opened);
        self.windows.open.insert(window, (bytes, region));
        Some(window)
    }

    /// The adapter refuses a late access, which breaks only its own connection.
    pub(super) fn deregister_window(&mut self, window: Opening) {
        let Some((_, region)) = self.windows.open.remove(&window) else { return };
        if Arc::strong_count(&region) == 1 {
            return;
        }
        // Accesses to other windows have it as their local memory, and would keep it open.
        for peer in self.links.connected() {
            let connection = self.links.get(peer).connection.as_ref();
            if connection.is_some_and(|it| it.transfers.iter().any(|it| it.uses(&region))) {
                self.break_connection(peer);
            }
        }
    }

    pub(super) fn start_access(
        &mut self,
        peer: Peer,
        (key, offset): (RemoteKey, u64),
        access: Access,
        id: AccessId,
    ) -> Result<(), Declined> {
        let (bytes, is_get) = (access.bytes(), matches!(access, Access::Get(_)));
        let place = WindowKey::locate(key, RAIL, offset, bytes)?;
        let link = self.links.get(peer);
        let can_read = link.path.is_some_and(|path| path.reads_issued != 0);
        // A spare leads to the spare of the peer, whose keys are of its other adapter.
        if self.is_spare || link.usable().is_none() || (is_get && !can_read) {
            return Err(Declined);
        }
        let mut region = self.registered_around(bytes);
        if region.is_none() && bytes.len() > BUFFER_BYTES {
            let rights = if is_get { IBV_ACCESS_LOCAL_WRITE } else { 0 };
            let found = self.windows.around(bytes);
            region = found.or_else(|| self.register_for_transfer(bytes, rights));
            region.as_ref().ok_or(Declined)?;
        }
        let remote = ibv_send_rdma { remote_addr: place.address, rkey: place.key as u32 };
        self.start_transfer(peer, Errand::Access(id), (access, region), remote)
    }

    /// `lost` is the peer's last attempt whose connection broke with a put under way.
    pub(super) fn end_attempt(&mut self, peer: Peer, lost: u64) {
        let theirs = self.links.get(peer).attempts.theirs;
        if theirs != NONE && theirs <= lost {
            self.break_connection(peer);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_memory_gets_new_addresses_at_its_place_in_a_page() {
        let (mut windows, start) = (Windows::default(), 0x7f12_3456_789a);
        let mut last_end = FIRST_ADDRESS;
        for len in [1, 1, HUGE_PAGE, 5 * HUGE_PAGE + 1, 8] {
            let address = windows.fresh_address(start, len);
            assert!(address >= last_end);
            assert_eq!(address % HUGE_PAGE, start % HUGE_PAGE);
            last_end = address + len;
        }
    }
}
