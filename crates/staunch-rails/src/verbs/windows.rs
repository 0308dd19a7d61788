//! Windows: memory that peers' adapters write and read, for as long as it is open.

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

#[derive(Default)]
pub struct Windows {
    open: FxHashMap<Opening, (Source<'static>, Arc<Region>)>,
    opened: u64,
}

impl Windows {
    pub fn key(&self, window: Opening) -> Option<RemoteKey> {
        let (bytes, region) = self.open.get(&window)?;
        let (address, len) = (bytes.as_ptr() as u64, bytes.len() as u64);
        Some(WindowKey { address, len, key: region.remote_key.into(), generation: 0 }.pack(RAIL))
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
        // SAFETY: the engine lends the memory until `deregister_window`, which ends the region.
        let region = self.kept.with_room(|| unsafe { Region::new(&self.device, bytes, access) });
        self.counters.registrations += u64::from(region.is_ok());
        self.counters.failed_registrations += u64::from(region.is_err());
        let region =
            region.inspect_err(|error| tracing::warn!(%error, "messages serve a window")).ok()?;
        self.windows.opened += 1;
        let window = Opening(self.windows.opened);
        self.windows.open.insert(window, (bytes, Arc::new(region)));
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
