//! Registers the program's memory with the endpoint for reads.

use std::sync::Arc;

use staunch_core::memory::Source;
use staunch_libfabric_sys::{FI_READ, FI_REMOTE_READ, FI_REMOTE_WRITE, FI_WRITE};

use super::exposures::{Transfers, mark};
use super::provider::Region;
use super::{Fabric, FabricError};

/// A long-lived buffer. It is registered anew for each generation, and so gets a new key.
pub struct Lasting {
    bytes: Source<'static>,
    pub region: Option<Arc<Region>>,
}

/// What memory is registered for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Source,
    Sink,
    /// The local memory of a put.
    Put,
    /// All three, for as long as the program says.
    Lasting,
    /// That, and for peers to write to.
    Window,
}

impl Fabric {
    /// Registers a long-lived buffer, so that transfers to and from any part of it need no
    /// registration of their own. A peer that is given a key to a part could read the whole.
    ///
    /// # Safety
    /// `bytes` is writable, and stays mapped to the same pages until [`Self::deregister`] is called
    /// or the rail is dropped.
    pub unsafe fn register(&mut self, bytes: Source<'static>) -> Result<(), FabricError> {
        if !bytes.is_empty() && self.open_for_reads().is_some() {
            // SAFETY: the caller's promise.
            let region = unsafe { self.new_region(bytes, Purpose::Lasting)? };
            self.transfers.lasting.insert(bytes.as_ptr().addr(), Lasting { bytes, region });
        }
        Ok(())
    }

    /// Undoes [`Self::register`], and does nothing for a buffer that is not registered. Transfers
    /// under way keep the registration until they end.
    pub fn deregister(&mut self, bytes: Source<'static>) {
        self.transfers.lasting.remove(&bytes.as_ptr().addr());
        self.retire_if_still_registered();
    }

    /// Gives `None` if there is no endpoint for reads, or the key is one that was voided.
    ///
    /// # Safety
    /// As for [`Region::new`], but for the endpoint, and for one that is kept after its transfer.
    pub(super) unsafe fn new_region(
        &mut self,
        bytes: Source<'_>,
        purpose: Purpose,
    ) -> Result<Option<Arc<Region>>, FabricError> {
        if self.open_for_reads().is_none() {
            return Ok(None);
        }
        let Transfers { endpoint: Some(endpoint), voided, kept, .. } = &mut self.transfers else {
            return Ok(None);
        };
        let is_exposed = !matches!(purpose, Purpose::Sink | Purpose::Put);
        let mut register = |may_write| {
            let remote = match purpose {
                Purpose::Window => FI_REMOTE_READ | FI_REMOTE_WRITE,
                Purpose::Source | Purpose::Lasting => FI_REMOTE_READ,
                Purpose::Sink | Purpose::Put => 0,
            };
            // The verbs provider may need writable pages even for `FI_WRITE`.
            let local = match purpose {
                _ if may_write => FI_READ | FI_WRITE,
                Purpose::Sink => FI_READ,
                Purpose::Put => FI_WRITE,
                Purpose::Source | Purpose::Lasting | Purpose::Window => 0,
            };
            // SAFETY: the caller's promise, and `Transfers::close` drops regions in time.
            let region = unsafe { Region::new(endpoint, bytes, remote | local) }.map_err(Some)?;
            self.counters.registrations += 1;
            let is_voided = is_exposed && voided.contains(mark(Some(&endpoint.name), &region));
            if is_voided { Err(None) } else { Ok(region) }
        };
        let region = match purpose {
            Purpose::Lasting | Purpose::Window => kept.with_room(|| register(true)).map(Arc::new),
            Purpose::Source | Purpose::Sink | Purpose::Put => kept.get(bytes, is_exposed, register),
        };
        // Making room may have left an old one registered. The new one must go before its endpoint.
        let is_usable = !self.endpoint.domain.has_failed_to_deregister();
        let region = region.map(|region| is_usable.then_some(region));
        self.retire_if_still_registered();
        match region {
            Err(Some(error)) => {
                self.counters.failed_registrations += 1;
                Err(error)
            }
            region => Ok(region.ok().flatten()),
        }
    }

    pub(super) fn lasting_region(&mut self, part: Source<'_>) -> Option<Arc<Region>> {
        let start = part.as_ptr().addr();
        let (&first, lasting) = self.transfers.lasting.range(..=start).next_back()?;
        let (bytes, mut region) = (lasting.bytes, lasting.region.clone());
        if start + part.len() > first + bytes.len() {
            return None;
        }
        if region.is_none() {
            // SAFETY: the promise that was made to `register`.
            region = unsafe { self.new_region(bytes, Purpose::Lasting) }.ok()?;
            self.transfers.lasting.insert(first, Lasting { bytes, region: region.clone() });
        }
        region
    }

    pub(super) fn register_for_transfer(
        &mut self,
        bytes: Source<'static>,
        purpose: Purpose,
    ) -> Option<Arc<Region>> {
        // SAFETY: the engine lends the memory until the transfer ends. After that no operation or
        // key names the region, until another transfer finds that it has the same pages.
        let region = unsafe { self.new_region(bytes, purpose) };
        if let (Err(error), 1) = (&region, self.counters.failed_registrations) {
            tracing::warn!(%error, "a large message is copied instead");
        }
        region.ok()?
    }
}
