//! Asks libfabric which providers and domains can carry the rail.

use std::ffi::{CStr, c_char};
use std::net::IpAddr;
use std::ptr::null;

use staunch_libfabric_sys::*;

use super::check;
use crate::fabric::FabricError;
use crate::fabric::select::Offer;
use crate::fabric::tuning::{BUFFER_BYTES, MOST_SLOTS, POLL_BATCH};

/// A list of descriptions that libfabric allocated.
pub(super) struct Info {
    pub library: &'static Library,
    pub first: *mut fi_info,
}

// SAFETY: it is plain data, which nothing changes once it is shared.
unsafe impl Send for Info {}
// SAFETY: the same.
unsafe impl Sync for Info {}

impl Info {
    /// A copy of one description, or an empty one for null.
    ///
    /// # Safety
    /// `original` is null or valid.
    pub unsafe fn copy(
        library: &'static Library,
        original: *const fi_info,
    ) -> Result<Self, FabricError> {
        // SAFETY: the caller's promise.
        let first = unsafe { (library.fi_dupinfo)(original) };
        check(library, "fi_dupinfo", if first.is_null() { -FI_ENOMEM } else { 0 })?;
        Ok(Self { library, first })
    }
}

impl Drop for Info {
    fn drop(&mut self) {
        // SAFETY: the list is ours, and null is an empty one.
        unsafe { (self.library.fi_freeinfo)(self.first) };
    }
}

/// What the providers offer, in libfabric's order.
pub struct Offers {
    list: Info,
    entries: Vec<*mut fi_info>,
    pub all: Vec<Offer>,
}

impl Offers {
    /// Loads the library if need be, for a job of `size` ranks.
    pub fn survey(size: u32) -> Result<Self, FabricError> {
        let library = Library::get(&settings(size))?;
        // SAFETY: null is allowed.
        let hints = unsafe { Info::copy(library, null())? };
        let mut list = Info { library, first: std::ptr::null_mut() };
        // SAFETY: an empty description has all its attributes, and the call reads only the hints.
        let result = keeping_signal_handlers(|| unsafe {
            state_needs(&mut *hints.first);
            library.with_settings(|| {
                (library.fi_getinfo)(API_VERSION, null(), null(), 0, hints.first, &mut list.first)
            })
        });
        if result != -FI_ENODATA {
            check(library, "fi_getinfo", result)?;
        }
        let (mut entries, mut all, mut next) = (Vec::new(), Vec::new(), list.first);
        // SAFETY: each entry of the list is valid, and has all its attributes.
        unsafe {
            while let Some(entry) = next.as_ref() {
                if is_large_enough(entry) {
                    entries.push(next);
                    all.push(describe(entry));
                }
                next = entry.next;
            }
        }
        Ok(Self { list, entries, all })
    }

    pub(super) fn take(&self, index: usize) -> Result<Info, FabricError> {
        // SAFETY: the entry is in the list, which is alive.
        unsafe { Info::copy(self.list.library, self.entries[index]) }
    }
}

fn settings(size: u32) -> Vec<(&'static str, String)> {
    // A cached registration stays readable after it is closed. It also goes stale unless the
    // provider sees every unmapping, for which it would patch the C library.
    let needed =
        [("FI_MR_CACHE_MAX_COUNT", "0".into()), ("FI_MR_CACHE_MONITOR", "disabled".into())];
    let defaults = [
        // rxm sizes its completion queues by this.
        ("FI_UNIVERSE_SIZE", size.max(8).to_string()),
        // Without a shared queue, rxm may crash when a connection closes with a message unread: it
        // posts that message's buffer to the connection that it has just freed.
        ("FI_OFI_RXM_USE_SRX", "1".into()),
        // The shared queue would otherwise pin 64 MiB.
        ("FI_OFI_RXM_MSG_RX_SIZE", "256".into()),
        // In microseconds. Until rxm attends to a dial, its descriptor stays readable.
        ("FI_OFI_RXM_CM_PROGRESS_INTERVAL", "1000".into()),
    ];
    let defaults = defaults.into_iter().filter(|(name, _)| std::env::var_os(name).is_none());
    needed.into_iter().chain(defaults).collect()
}

/// Leaving out a mode, such as `FI_MSG_PREFIX` or `FI_MR_RAW`, declines the providers that need it.
///
/// # Safety
/// `hints` has all its attributes.
unsafe fn state_needs(hints: &mut fi_info) {
    hints.caps = FI_MSG | FI_SEND | FI_RECV;
    hints.caps |= FI_RMA | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
    hints.mode = FI_CONTEXT | FI_CONTEXT2;
    // SAFETY: the caller's promise.
    let domain = unsafe {
        (*hints.ep_attr).r#type = FI_EP_RDM;
        (*hints.tx_attr).msg_order = FI_ORDER_SAS;
        (*hints.rx_attr).msg_order = FI_ORDER_SAS;
        &mut *hints.domain_attr
    };
    domain.threading = FI_THREAD_DOMAIN;
    domain.data_progress = FI_PROGRESS_MANUAL;
    domain.resource_mgmt = FI_RM_ENABLED;
    domain.mr_mode =
        FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
}

/// # Safety
/// `entry` has all its attributes.
unsafe fn is_large_enough(entry: &fi_info) -> bool {
    // SAFETY: the caller's promise.
    let (longest, slots) = unsafe { ((*entry.ep_attr).max_msg_size, slots(entry)) };
    longest >= BUFFER_BYTES && slots.iter().all(|&count| count >= POLL_BATCH)
}

/// The sends and the receives that may be posted at once.
///
/// # Safety
/// `entry` has all its attributes.
pub(super) unsafe fn slots(entry: &fi_info) -> [usize; 2] {
    // SAFETY: the caller's promise.
    unsafe { [(*entry.tx_attr).size, (*entry.rx_attr).size] }.map(|size| size.min(MOST_SLOTS))
}

/// # Safety
/// `entry` came from `fi_getinfo`.
unsafe fn describe(entry: &fi_info) -> Offer {
    // SAFETY: a name is null or a C string, and the source address is as long as it is said to be.
    unsafe {
        let text = |name: *mut c_char| match name.is_null() {
            true => String::new(),
            false => CStr::from_ptr(name).to_string_lossy().into_owned(),
        };
        let is_socket = [FI_SOCKADDR, FI_SOCKADDR_IN, FI_SOCKADDR_IN6].contains(&entry.addr_format);
        let source = (is_socket && !entry.src_addr.is_null())
            .then(|| std::slice::from_raw_parts(entry.src_addr.cast(), entry.src_addrlen));
        Offer {
            provider: text((*entry.fabric_attr).prov_name),
            domain: text((*entry.domain_attr).name),
            ip: source.and_then(ip_of),
        }
    }
}

pub fn ip_of(sockaddr: &[u8]) -> Option<IpAddr> {
    match i32::from(u16::from_ne_bytes(*sockaddr.first_chunk()?)) {
        libc::AF_INET => Some((*sockaddr.get(4..)?.first_chunk::<4>()?).into()),
        libc::AF_INET6 => Some((*sockaddr.get(8..)?.first_chunk::<16>()?).into()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fabric::shares::{Holding, Shares};
    use crate::fabric::tuning::SHARE;

    #[test]
    #[ignore = "needs libfabric, which ci/fabric provides"]
    fn queues_without_a_bound_overflow_no_count() {
        let info = Offers::survey(2).unwrap().take(0).unwrap();
        // SAFETY: the copy is this test's own, and has all its attributes.
        let [sends, receives] = unsafe {
            let entry = &*info.first;
            ((*entry.tx_attr).size, (*entry.rx_attr).size) = (usize::MAX, usize::MAX);
            slots(entry)
        };
        assert!(sends.checked_add(receives).is_some());
        let (mut shares, mut holding) = (Shares::new(sends), Holding::default());
        for _ in 0..SHARE / 2 {
            assert!(shares.allows_inject(&holding));
            shares.on_inject(&mut holding);
        }
    }
}
