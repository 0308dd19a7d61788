//! Listing, opening and querying adapters, and their asynchronous events.

use std::ffi::CStr;
use std::net::Ipv6Addr;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use staunch_ibverbs_sys::*;

use super::{Handle, check, set_nonblocking};
use crate::verbs::VerbsError;
use crate::verbs::address::{Address, LocalPort};
use crate::verbs::select::{self, Choice, DeviceInfo, GidInfo, PortInfo};
use crate::verbs::tuning::READS_IN_FLIGHT;

/// Describes the host's adapters, opening only those whose names are `of_interest`.
pub fn survey(of_interest: impl Fn(&str) -> bool) -> Result<Vec<DeviceInfo>, VerbsError> {
    let list = DeviceList::get()?;
    let describe = |(name, device): (String, &ibv_device)| {
        let ports = if !of_interest(&name) {
            Ok(Vec::new())
        } else if device.transport_type != IBV_TRANSPORT_IB {
            Err("is neither InfiniBand nor RoCE".into())
        } else {
            match list.open(&name).and_then(|context| Ok((context.ports()?, context.limits()?))) {
                Ok((_, limits)) if limits.max_srq == 0 => Err("has no shared receive queue".into()),
                Ok((ports, _)) => Ok(ports),
                Err(error) => Err(format!("cannot be opened ({error})")),
            }
        };
        DeviceInfo { name, ports }
    };
    Ok(list.iter().map(describe).collect())
}

struct DeviceList {
    library: &'static Library,
    devices: Handle<*mut ibv_device>,
    count: usize,
}

impl DeviceList {
    fn get() -> Result<Self, VerbsError> {
        let library = Library::get()?;
        prepare_for_fork(library);
        let mut count = 0;
        // SAFETY: `count` is writable.
        let devices = unsafe { (library.ibv_get_device_list)(&mut count) };
        match Handle::new("ibv_get_device_list", devices) {
            Ok(devices) => Ok(Self { library, devices, count: count as usize }),
            Err(VerbsError::Call { source, .. }) if source.raw_os_error() == Some(libc::ENOSYS) => {
                Err(VerbsError::NoDevice)
            }
            Err(error) => Err(error),
        }
    }

    fn pointers(&self) -> &[*mut ibv_device] {
        // SAFETY: the list has `count` entries until it is freed.
        unsafe { std::slice::from_raw_parts(self.devices.get(), self.count) }
    }

    fn iter(&self) -> impl Iterator<Item = (String, &ibv_device)> {
        // SAFETY: the list keeps its devices alive, and their names are C strings.
        self.pointers().iter().map(|&device| unsafe {
            (CStr::from_ptr((*device).name.as_ptr()).to_string_lossy().into_owned(), &*device)
        })
    }

    fn open(&self, name: &str) -> Result<Context, VerbsError> {
        let index = self.iter().position(|(other, _)| other == name).ok_or(VerbsError::NoDevice)?;
        // SAFETY: the device is live, and an open context outlives the list.
        let context = unsafe { (self.library.ibv_open_device)(self.pointers()[index]) };
        Ok(Context { library: self.library, handle: Handle::new("ibv_open_device", context)? })
    }
}

impl Drop for DeviceList {
    fn drop(&mut self) {
        // SAFETY: the list is live, and nothing borrows from it.
        unsafe { (self.library.ibv_free_device_list)(self.devices.get()) }
    }
}

/// Where the kernel does not copy pinned pages on `fork`, has registered pages kept from children.
/// Otherwise the parent's next write would move it to a page that the adapter does not know.
fn prepare_for_fork(library: &Library) {
    static ONCE: std::sync::Once = std::sync::Once::new();
    // SAFETY: neither call takes an argument, and `ONCE` keeps our threads from racing in them.
    ONCE.call_once(|| unsafe {
        if library.ibv_is_fork_initialized.is_some_and(|status| status() == IBV_FORK_UNNEEDED) {
            return;
        }
        // A child would lack every buffer that had ever been sent.
        crate::keep_no_registrations();
        if let Err(error) = check("ibv_fork_init", (library.ibv_fork_init)()) {
            tracing::warn!(%error, "fork is unsafe in this process; set RDMAV_FORK_SAFE=1");
        }
    });
}

struct Context {
    library: &'static Library,
    handle: Handle<ibv_context>,
}

impl Context {
    fn limits(&self) -> Result<ibv_device_attr, VerbsError> {
        let mut limits = ibv_device_attr::default();
        // SAFETY: the context is live and `limits` is writable.
        let result = unsafe { (self.library.ibv_query_device)(self.handle.get(), &mut limits) };
        check("ibv_query_device", result).map(|()| limits)
    }

    fn port(&self, number: u8) -> Result<ibv_port_attr, VerbsError> {
        // Zeroed, since this symbol fills only the members that it has always had.
        let mut port = ibv_port_attr::default();
        // SAFETY: the context is live and `port` is writable.
        let result = unsafe { (self.library.ibv_query_port)(self.handle.get(), number, &mut port) };
        check("ibv_query_port", result).map(|()| port)
    }

    fn gid(&self, port: u8, index: u8) -> Option<GidInfo> {
        let (query, mut entry) = (self.library._ibv_query_gid_ex, ibv_gid_entry::default());
        let size = size_of_val(&entry);
        // SAFETY: the context is live, and `entry` is writable and of that size.
        let result =
            unsafe { query(self.handle.get(), port.into(), index.into(), &mut entry, 0, size) };
        let gid = Ipv6Addr::from(entry.gid.raw);
        let roce_v2 = entry.gid_type == IBV_GID_TYPE_ROCE_V2;
        (result == 0 && !gid.is_unspecified()).then_some(GidInfo { index, gid, roce_v2 })
    }

    fn partition_key(&self, port: u8, index: u16) -> u16 {
        let mut key = 0;
        // SAFETY: the context is live and `key` is writable. A failure leaves it 0: no partition.
        unsafe { (self.library.ibv_query_pkey)(self.handle.get(), port, index.into(), &mut key) };
        u16::from_be(key)
    }

    fn ports(&self) -> Result<Vec<PortInfo>, VerbsError> {
        let describe = |number| {
            let port = self.port(number)?;
            let indices = (0..=u8::MAX).take(port.gid_tbl_len as usize);
            Ok(PortInfo {
                number,
                state: port.state,
                ethernet: port.link_layer == IBV_LINK_LAYER_ETHERNET,
                megabits: select::megabits(port.active_speed, port.active_width),
                gids: indices.filter_map(|index| self.gid(number, index)).collect(),
            })
        };
        (1..=self.limits()?.phys_port_cnt).map(describe).collect()
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: everything made from the context has gone.
        unsafe { (self.library.ibv_close_device)(self.handle.get()) };
    }
}

/// An asynchronous event that the rail acts on.
#[derive(Clone, Copy, Debug)]
pub enum Notice {
    /// The queue pair of this number is in error.
    Failed(u32),
    /// The queue pair of this number is in error, and will take no more shared receives.
    Flushed(u32),
    /// The shared receive queue has fallen below its limit.
    ReceivesLow,
    PortActive,
    /// The adapter, or a queue that all connections share, is beyond use.
    Fatal,
    Other,
}

/// An open adapter and its protection domain.
pub struct Device {
    context: Context,
    pub(super) domain: Handle<ibv_pd>,
    pub limits: ibv_device_attr,
}

impl Device {
    pub fn open(name: &str) -> Result<Arc<Self>, VerbsError> {
        let context = DeviceList::get()?.open(name)?;
        let limits = context.limits()?;
        // SAFETY: the context is live.
        let domain = unsafe { (context.library.ibv_alloc_pd)(context.handle.get()) };
        let device = Self { domain: Handle::new("ibv_alloc_pd", domain)?, context, limits };
        set_nonblocking(device.descriptor())?;
        Ok(Arc::new(device))
    }

    pub(super) fn library(&self) -> &'static Library {
        self.context.library
    }

    pub(super) fn context(&self) -> *mut ibv_context {
        self.context.handle.get()
    }

    /// The chosen port, with no dial queue in its address yet.
    pub fn local_port(&self, choice: Choice<'_>) -> Result<LocalPort, VerbsError> {
        let number = choice.port.number;
        let port = self.context.port(number)?;
        let keys = (0..port.pkey_tbl_len).map(|index| self.context.partition_key(number, index));
        let reads = |limit: i32| limit.clamp(0, READS_IN_FLIGHT as i32) as u8;
        let address = Address {
            gid: choice.gid.gid.octets(),
            dial_queue: 0.into(),
            max_message: port.max_msg_sz.into(),
            lid: port.lid.into(),
            network: match (choice.port.ethernet, choice.gid.roce_v2) {
                (false, _) => Address::INFINIBAND,
                (true, false) => Address::ROCE_V1,
                (true, true) => Address::ROCE_V2,
            },
            needs_grh: port.flags & IBV_QPF_GRH_REQUIRED,
            mtu: port.active_mtu as u8,
            reads_served: reads(self.limits.max_qp_rd_atom),
        };
        Ok(LocalPort {
            address,
            number,
            gid_index: choice.gid.index,
            pkey_index: select::partition(keys),
            reads_issued: reads(self.limits.max_qp_init_rd_atom),
        })
    }

    /// Readable while there is a notice.
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        // SAFETY: the context keeps its descriptor open.
        unsafe { BorrowedFd::borrow_raw((*self.context()).async_fd) }
    }

    pub fn next_notice(&self) -> Option<Notice> {
        let mut event = ibv_async_event::default();
        // SAFETY: the context is live and `event` is writable.
        if unsafe { (self.library().ibv_get_async_event)(self.context(), &mut event) } != 0 {
            return None;
        }
        // SAFETY: used only for events that name a queue pair, whose destruction waits for the
        // acknowledgement below.
        let queue_pair = || unsafe { (*event.element.cast::<ibv_qp>()).qp_num };
        let notice = match event.event_type {
            IBV_EVENT_QP_FATAL | IBV_EVENT_QP_REQ_ERR | IBV_EVENT_QP_ACCESS_ERR => {
                Notice::Failed(queue_pair())
            }
            IBV_EVENT_QP_LAST_WQE_REACHED => Notice::Flushed(queue_pair()),
            IBV_EVENT_SRQ_LIMIT_REACHED => Notice::ReceivesLow,
            IBV_EVENT_PORT_ACTIVE => Notice::PortActive,
            IBV_EVENT_DEVICE_FATAL | IBV_EVENT_CQ_ERR | IBV_EVENT_SRQ_ERR => Notice::Fatal,
            _ => Notice::Other,
        };
        // SAFETY: the event was just taken, and is acknowledged once.
        unsafe { (self.library().ibv_ack_async_event)(&mut event) };
        Some(notice)
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // SAFETY: everything made in the domain held this device, so it has gone.
        unsafe { (self.library().ibv_dealloc_pd)(self.domain.get()) };
    }
}
