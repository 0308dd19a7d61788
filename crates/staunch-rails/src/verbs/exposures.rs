//! Large messages: the sender exposes its buffer, and the receiver's adapter reads it.
//!
//! A key is four words:
//!
//! ```text
//! | address | length | exposure's number: 32, remote key: 32 | withdrawals |
//! ```
//!
//! Adapters reuse remote keys, and a buffer that stays registered keeps its own, so a key that was withdrawn
//! might work again. A withdrawal therefore breaks the connection and raises a count, which the
//! handshake carries, and a reader declines a key whose count is not its connection's.

use std::sync::Arc;

use staunch_core::Peer;
use staunch_core::memory::{Sink, Source};
use staunch_core::rail::{Access, Declined, ReadId, RemoteKey};
use staunch_ibverbs_sys::{IBV_ACCESS_LOCAL_WRITE, IBV_ACCESS_REMOTE_READ, ibv_send_rdma};

use super::adapter::Region;
use super::tuning::WORTH_REGISTERING_BYTES;
use super::{Verbs, VerbsError};
use crate::errand::Errand;

impl Verbs {
    /// Registers a long-lived buffer, so that transfers to and from any part of it need no
    /// registration of their own. A peer that is given a key to a part could read the whole.
    ///
    /// # Safety
    /// `bytes` is writable, and stays mapped to the same pages until [`Self::deregister`] is called
    /// or the rail is dropped.
    pub unsafe fn register(&mut self, bytes: Source<'static>) -> Result<(), VerbsError> {
        if !bytes.is_empty() {
            let access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ;
            // SAFETY: the caller's promise.
            let region = unsafe { self.register_for_long(bytes, bytes.as_ptr() as u64, access)? };
            self.registered.insert(bytes.as_ptr().addr(), region);
        }
        Ok(())
    }

    /// # Safety
    /// As for [`Region::at`].
    pub(super) unsafe fn register_for_long(
        &mut self,
        bytes: Source<'static>,
        address: u64,
        access: u32,
    ) -> Result<Arc<Region>, VerbsError> {
        // SAFETY: the caller's promise.
        let register = || unsafe { Region::at(&self.device, bytes, address, access) };
        let region = self.kept.with_room(register);
        self.counters.registrations += u64::from(region.is_ok());
        self.counters.failed_registrations += u64::from(region.is_err());
        region.map(Arc::new)
    }

    /// Undoes [`Self::register`], and does nothing for a buffer that is not registered. Transfers
    /// under way keep the registration until they end.
    pub fn deregister(&mut self, bytes: Source<'static>) {
        self.registered.remove(&bytes.as_ptr().addr());
    }

    pub(super) fn registered_around(&self, bytes: Source<'_>) -> Option<Arc<Region>> {
        let start = bytes.as_ptr().addr();
        let (_, region) = self.registered.range(..=start).next_back()?;
        (start + bytes.len() <= region.end).then(|| region.clone())
    }

    /// `access` lets peers read, or the adapter write, or neither.
    pub(super) fn register_for_transfer(
        &mut self,
        bytes: Source<'static>,
        access: u32,
    ) -> Option<Arc<Region>> {
        let region = self.kept.get(bytes, access == IBV_ACCESS_REMOTE_READ, |is_kept| {
            let access = if is_kept { access | IBV_ACCESS_LOCAL_WRITE } else { access };
            // SAFETY: the engine lends the memory until the transfer ends. After that no request names
            // the region until another transfer finds that it has the same pages, and a key that a
            // peer has kept can only read pages that the region pins.
            unsafe { Region::new(&self.device, bytes, access) }
                .inspect(|_| self.counters.registrations += 1)
        });
        self.counters.failed_registrations += u64::from(region.is_err());
        if let (Err(error), 1) = (&region, self.counters.failed_registrations) {
            tracing::warn!(%error, "a large message is copied instead");
        }
        region.ok()
    }

    pub(super) fn expose_to(&mut self, peer: Peer, bytes: Source<'static>) -> Option<RemoteKey> {
        let region = match self.registered_around(bytes) {
            Some(region) => region,
            None if bytes.len() < WORTH_REGISTERING_BYTES => return None,
            None => self.register_for_transfer(bytes, IBV_ACCESS_REMOTE_READ)?,
        };
        let link = self.links.get(peer);
        let name = loop {
            self.last_exposure = self.last_exposure.wrapping_add(1);
            let name = u64::from(self.last_exposure) << 32 | u64::from(region.remote_key);
            if !link.exposures.contains_key(&name) {
                break name;
            }
        };
        link.exposures.insert(name, region);
        Some(RemoteKey([bytes.as_ptr() as u64, bytes.len() as u64, name, link.withdrawals]))
    }

    pub(super) fn end_exposure(&mut self, peer: Peer, RemoteKey([_, _, name, _]): RemoteKey) {
        self.links.get(peer).exposures.remove(&name);
    }

    pub(super) fn void_key(&mut self, peer: Peer, key: RemoteKey) {
        let (link, RemoteKey([_, _, name, withdrawals])) = (self.links.get(peer), key);
        link.exposures.get(&name).into_iter().for_each(|region| self.kept.forget(region));
        // An earlier withdrawal has voided this key too, so withdrawing many costs one break.
        if link.exposures.contains_key(&name) && withdrawals == link.withdrawals {
            link.withdrawals += 1;
            self.break_connection(peer);
        }
        self.end_exposure(peer, key);
    }

    pub(super) fn start_read(
        &mut self,
        peer: Peer,
        RemoteKey([remote_addr, len, name, withdrawals]): RemoteKey,
        into: Sink<'static>,
        id: ReadId,
    ) -> Result<(), Declined> {
        let link = self.links.get(peer);
        let can_read = link.path.is_some_and(|path| path.reads_issued != 0);
        let current = link.usable().is_some_and(|c| c.theirs.withdrawals == withdrawals);
        let fits =
            (1..=len).contains(&(into.len() as u64)) && remote_addr.checked_add(len).is_some();
        if !(can_read && current && fits) {
            return Err(Declined);
        }
        let region = self.registered_around(into.as_source());
        let region =
            region.or_else(|| self.register_for_transfer(into.as_source(), IBV_ACCESS_LOCAL_WRITE));
        let (local, remote) = (Access::Get(into), ibv_send_rdma { remote_addr, rkey: name as u32 });
        self.start_transfer(peer, Errand::Read(id), (local, Some(region.ok_or(Declined)?)), remote)
    }
}
