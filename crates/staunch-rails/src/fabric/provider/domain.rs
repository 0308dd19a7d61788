//! One provider on one device, and the memory that is registered with it.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use staunch_core::memory::Source;
use staunch_libfabric_sys::*;

use super::info::{Info, slots};
use super::quirks::Quirks;
use super::{Endpoint, Object, Offers, check};
use crate::fabric::FabricError;
use crate::random_bytes;

/// An open domain, and what its provider allows and demands.
pub struct Domain {
    /// Registrations that cannot close before their endpoint has.
    busy: Mutex<Vec<Object<fid_mr>>>,
    has_failed_to_deregister: Arc<AtomicBool>,
    pub(super) domain: Object<fid_domain>,
    pub(super) fabric: Object<fid_fabric>,
    pub(super) info: Info,
    pub(super) av_type: u32,
    pub quirks: Quirks,
    mr_mode: c_int,
    key_bytes: usize,
    pub address_format: u32,
    pub protocol: u32,
    pub inject_bytes: usize,
    pub max_message: usize,
    pub send_slots: usize,
    pub receive_slots: usize,
}

impl Domain {
    /// Opens the offer at `index`.
    pub fn open(offers: &Offers, index: usize) -> Result<Arc<Self>, FabricError> {
        let info = offers.take(index)?;
        // SAFETY: it takes no arguments, and only gives a number.
        let version = unsafe { (info.library.fi_version)() };
        Self::of(info, Quirks::of(&offers.all[index].provider, version), Arc::default())
    }

    /// The domain for an endpoint that may close while this one is in use.
    pub fn for_passing_endpoint(self: &Arc<Self>) -> Result<Arc<Self>, FabricError> {
        if !self.quirks.keeps_half_dials {
            return Ok(self.clone());
        }
        // SAFETY: the description is alive.
        let info = unsafe { Info::copy(self.info.library, self.info.first)? };
        Self::of(info, self.quirks, self.has_failed_to_deregister.clone())
    }

    fn of(
        info: Info,
        quirks: Quirks,
        has_failed_to_deregister: Arc<AtomicBool>,
    ) -> Result<Arc<Self>, FabricError> {
        let library = info.library;
        // SAFETY: the description came from `fi_getinfo`, and outlives both objects.
        library.with_settings(|| unsafe {
            let fabric = Object::open(library, "fi_fabric", |fabric| {
                (library.fi_fabric)((*info.first).fabric_attr, fabric, null_mut())
            })?;
            let domain = Object::open(library, "fi_domain", |domain| {
                fi_domain(fabric.0, info.first, domain)
            })?;
            let offer = &*info.first;
            let &fi_domain_attr { av_type, mr_mode, mr_key_size, .. } = &*offer.domain_attr;
            let [send_slots, receive_slots] = slots(offer);
            let basic = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
            Ok(Arc::new(Self {
                busy: Mutex::default(),
                has_failed_to_deregister,
                domain,
                fabric,
                av_type: if av_type == FI_AV_UNSPEC { FI_AV_TABLE } else { av_type },
                quirks,
                mr_mode: if mr_mode & FI_MR_BASIC != 0 { mr_mode | basic } else { mr_mode },
                key_bytes: mr_key_size.clamp(1, 8),
                address_format: offer.addr_format,
                protocol: (*offer.ep_attr).protocol,
                inject_bytes: (*offer.tx_attr).inject_size,
                max_message: (*offer.ep_attr).max_msg_size,
                send_slots,
                receive_slots,
                info,
            }))
        })
    }

    /// Whether this end's own side of a transfer must be registered.
    pub fn registers_local_memory(&self) -> bool {
        self.mr_mode & FI_MR_LOCAL != 0
    }

    /// Whether a registration serves one endpoint only.
    pub fn binds_memory_to_endpoints(&self) -> bool {
        self.mr_mode & FI_MR_ENDPOINT != 0
    }

    pub fn chooses_keys(&self) -> bool {
        self.mr_mode & FI_MR_PROV_KEY != 0
    }

    /// Whether the drop of a region has ever left its memory registered.
    #[inline]
    pub fn has_failed_to_deregister(&self) -> bool {
        self.has_failed_to_deregister.load(Ordering::Relaxed)
    }

    /// Closes the registrations that were busy, once their endpoint is closed.
    pub fn deregister_again(&self) {
        self.busy.lock().unwrap_or_else(PoisonError::into_inner).clear();
    }
}

/// Registered memory.
pub struct Region {
    region: Object<fid_mr>,
    domain: Arc<Domain>,
    start: usize,
    pub key: u64,
}

impl Region {
    /// The memory is not pinned or read after the drop, unless an operation on it is under way or
    /// [`Domain::has_failed_to_deregister`].
    ///
    /// # Safety
    /// `bytes` has the same pages whenever the region is used, and is writable if `access` lets
    /// the provider write. Where memory is bound to endpoints, `endpoint` outlives the region.
    pub unsafe fn new<T>(
        endpoint: &Endpoint<T>,
        bytes: Source<'_>,
        access: u64,
    ) -> Result<Self, FabricError> {
        let domain = endpoint.domain.clone();
        let library = domain.info.library;
        let key = match domain.chooses_keys() {
            true => 0,
            // All ones means "no key".
            false => (u64::from_ne_bytes(random_bytes()?) >> (64 - 8 * domain.key_bytes)).min(!1),
        };
        // SAFETY: the caller's promises, and all three objects are open.
        unsafe {
            let region = Object::open(library, "fi_mr_reg", |region| {
                fi_mr_reg(domain.domain.0, bytes.as_ptr(), bytes.len(), access, key, region)
            })?;
            let mut new = Self { key: 0, region, domain, start: bytes.as_ptr().addr() };
            if new.domain.binds_memory_to_endpoints() {
                let region = new.region.fid();
                check(library, "fi_mr_bind", fi_mr_bind(region, endpoint.endpoint.fid()))?;
                check(library, "fi_mr_enable", fi_control(region, FI_ENABLE, null_mut()))?;
            }
            new.key = (*new.region.0).key;
            Ok(new)
        }
    }

    /// Has the provider seem to refuse the close, which tcp never does.
    #[cfg(test)]
    pub fn refuse_to_close(&self) {
        extern "C" fn refuse(_: *mut fid) -> c_int {
            -FI_EBUSY
        }
        // SAFETY: the region is open, and nothing but its close is called hereafter.
        unsafe {
            let operations = &mut (*self.region.fid()).ops;
            *operations = Box::leak(Box::new(fi_ops { close: refuse, ..operations.read() }));
        }
    }

    pub fn descriptor(&self) -> *mut c_void {
        // SAFETY: the region is open.
        unsafe { (*self.region.0).mem_desc }
    }

    /// How a peer names the start of `bytes`, which lie in the region.
    pub fn remote_address(&self, bytes: Source<'_>) -> u64 {
        let base = if self.domain.mr_mode & FI_MR_VIRT_ADDR != 0 { 0 } else { self.start };
        (bytes.as_ptr().addr() - base) as u64
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        let (region, domain) = (self.region.0, &self.domain);
        let result = self.region.close();
        if result == 0 {
            return;
        }
        if !domain.has_failed_to_deregister.swap(true, Ordering::Relaxed) {
            let reason = domain.info.library.describe(result);
            tracing::warn!(reason, "cannot close a registration, so large messages are copied");
        }
        // Only this failure is documented to leave the object open. After another it may be freed.
        if result == -FI_EBUSY && domain.binds_memory_to_endpoints() {
            domain.busy.lock().unwrap_or_else(PoisonError::into_inner).push(Object(region));
        }
    }
}
