//! Queue pairs, reliable and datagram, and their changes of state.

use std::ffi::c_int;
use std::sync::Arc;

use staunch_ibverbs_sys::*;

use super::{CompletionQueue, Device, Handle, Pool, SharedQueue, check};
use crate::verbs::VerbsError;
use crate::verbs::address::{LocalPort, Path};
use crate::verbs::tuning::{ACK_TIMEOUT, RETRIES, RNR_RETRIES, RNR_TIMER, SEND_QUEUE_DEPTH};

/// Lets dial packets in. Its top bit is clear, since keys that have it set are privileged.
const QUEUE_KEY: u32 = 0x5354_4e43;

/// What the other end must know of a reliable queue pair.
#[derive(Clone, Copy, Debug)]
pub struct QueuePairEnd {
    pub number: u32,
    /// The 24-bit sequence number of its first packet.
    pub first_packet: u32,
}

/// Once it is dropped, the adapter touches no memory on its behalf.
pub struct QueuePair {
    completions: Arc<CompletionQueue>,
    _receives: Option<Arc<SharedQueue>>,
    handle: Handle<ibv_qp>,
    pub number: u32,
}

impl QueuePair {
    /// A reliable queue pair in the INIT state, whose peer may do what each region's key allows.
    pub fn reliable(
        completions: &Arc<CompletionQueue>,
        receives: &Arc<SharedQueue>,
        port: &LocalPort,
        max_inline_data: u32,
    ) -> Result<Self, VerbsError> {
        let max_send_wr = SEND_QUEUE_DEPTH as u32;
        let cap =
            ibv_qp_cap { max_send_wr, max_send_sge: 2, max_inline_data, ..Default::default() };
        let pair = Self::create(completions, Some(receives), IBV_QPT_RC, cap)?;
        let qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
        let attr = ibv_qp_attr { qp_access_flags, ..on_port(port) };
        pair.modify(IBV_QPS_INIT, attr, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)?;
        Ok(pair)
    }

    /// A datagram queue pair, to be started.
    pub fn datagram(completions: &Arc<CompletionQueue>, depth: u32) -> Result<Self, VerbsError> {
        let cap = ibv_qp_cap {
            max_send_wr: depth,
            max_recv_wr: depth,
            max_send_sge: 1,
            max_recv_sge: 2,
            max_inline_data: 0,
        };
        Self::create(completions, None, IBV_QPT_UD, cap)
    }

    fn create(
        completions: &Arc<CompletionQueue>,
        receives: Option<&Arc<SharedQueue>>,
        qp_type: u32,
        cap: ibv_qp_cap,
    ) -> Result<Self, VerbsError> {
        let device = completions.device();
        let mut wanted = ibv_qp_init_attr {
            send_cq: completions.handle.get(),
            recv_cq: completions.handle.get(),
            srq: receives.map_or(std::ptr::null_mut(), |queue| queue.handle.get()),
            cap,
            qp_type,
            ..Default::default()
        };
        // SAFETY: the domain and the queues are live, and the result keeps them so.
        let pair = unsafe { (device.library().ibv_create_qp)(device.domain.get(), &mut wanted) };
        let handle = Handle::new("ibv_create_qp", pair).map_err(VerbsError::when_pinning)?;
        // SAFETY: the queue pair is live.
        let number = unsafe { (*pair).qp_num };
        Ok(Self { completions: completions.clone(), _receives: receives.cloned(), handle, number })
    }

    fn modify(&self, qp_state: u32, attr: ibv_qp_attr, mask: c_int) -> Result<(), VerbsError> {
        let modify = self.completions.device().library().ibv_modify_qp;
        let mut attr = ibv_qp_attr { qp_state, ..attr };
        // SAFETY: the queue pair is live and `attr` is writable.
        check("ibv_modify_qp", unsafe { modify(self.handle.get(), &mut attr, mask | IBV_QP_STATE) })
    }

    /// Takes a datagram queue pair from any state to RTS, with empty queues.
    pub fn start(&self, port: &LocalPort) -> Result<(), VerbsError> {
        let attr = ibv_qp_attr { qkey: QUEUE_KEY, ..on_port(port) };
        self.modify(IBV_QPS_RESET, attr, 0)?;
        self.modify(IBV_QPS_INIT, attr, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY)?;
        self.modify(IBV_QPS_RTR, attr, 0)?;
        self.modify(IBV_QPS_RTS, attr, IBV_QP_SQ_PSN)
    }

    /// Takes a reliable queue pair to RTS. On Ethernet this blocks while the kernel looks for the
    /// peer's hardware address.
    pub fn connect(
        &self,
        path: &Path,
        first_packet: u32,
        remote: QueuePairEnd,
    ) -> Result<(), VerbsError> {
        let attr = ibv_qp_attr {
            ah_attr: path.vector,
            path_mtu: path.mtu,
            dest_qp_num: remote.number,
            rq_psn: remote.first_packet,
            max_dest_rd_atomic: path.reads_served,
            min_rnr_timer: RNR_TIMER,
            sq_psn: first_packet,
            max_rd_atomic: path.reads_issued,
            timeout: ACK_TIMEOUT,
            retry_cnt: RETRIES,
            rnr_retry: RNR_RETRIES,
            ..Default::default()
        };
        let route = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN;
        let receive = IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
        self.modify(IBV_QPS_RTR, attr, route | receive)?;
        let retry = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
        self.modify(IBV_QPS_RTS, attr, IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | retry)
    }

    /// Moves to the error state, in which everything that was posted completes.
    pub fn flush(&self) -> Result<(), VerbsError> {
        self.modify(IBV_QPS_ERR, ibv_qp_attr::default(), 0)
    }

    /// Posts `request` with `entries` as its list.
    ///
    /// # Safety
    /// The adapter may use what `entries` and `request` name until the request completes or the
    /// queue pair is dropped; for an inline send, until this returns.
    #[inline]
    pub unsafe fn post(
        &self,
        request: ibv_send_wr,
        entries: &mut [ibv_sge],
    ) -> Result<(), VerbsError> {
        let (sg_list, num_sge) = (entries.as_mut_ptr(), entries.len() as c_int);
        let mut request = ibv_send_wr { sg_list, num_sge, ..request };
        // SAFETY: the queue pair is live, and the caller vouches for the rest.
        check("ibv_post_send", unsafe { ibv_post_send(self.handle.get(), &mut request) })
    }

    /// Posts one receive to a datagram queue pair, which fills a buffer of each pool in turn.
    pub fn post_receive(&self, wr_id: u64, buffers: [(&Pool, u32); 2]) -> Result<(), VerbsError> {
        let mut entries = buffers.map(|(pool, buffer)| pool.entry(buffer, usize::MAX));
        let sg_list = entries.as_mut_ptr();
        let mut request = ibv_recv_wr { wr_id, sg_list, num_sge: 2, ..Default::default() };
        // SAFETY: the queue pair is live, and a pool's key dies before its memory.
        check("ibv_post_recv", unsafe { ibv_post_recv(self.handle.get(), &mut request) })
    }
}

impl Drop for QueuePair {
    fn drop(&mut self) {
        // SAFETY: the queue pair is live, and its events were acknowledged as they were taken.
        unsafe { (self.completions.device().library().ibv_destroy_qp)(self.handle.get()) };
    }
}

fn on_port(port: &LocalPort) -> ibv_qp_attr {
    ibv_qp_attr { port_num: port.number, pkey_index: port.pkey_index, ..Default::default() }
}

/// The way to a peer's datagram queue pair.
pub struct AddressHandle {
    device: Arc<Device>,
    handle: Handle<ibv_ah>,
    dial_queue: u32,
}

impl AddressHandle {
    /// On Ethernet this blocks while the kernel looks for the peer's hardware address.
    pub fn new(device: &Arc<Device>, path: &Path) -> Result<Self, VerbsError> {
        let mut vector = path.vector;
        // SAFETY: the domain is live and `vector` is writable.
        let handle = unsafe { (device.library().ibv_create_ah)(device.domain.get(), &mut vector) };
        let handle = Handle::new("ibv_create_ah", handle)?;
        Ok(Self { device: device.clone(), handle, dial_queue: path.dial_queue })
    }

    pub fn target(&self) -> ibv_send_target {
        let (ah, remote_qpn) = (self.handle.get(), self.dial_queue);
        ibv_send_target { ud: ibv_send_ud { ah, remote_qpn, remote_qkey: QUEUE_KEY } }
    }
}

impl Drop for AddressHandle {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and each send that names it holds it.
        unsafe { (self.device.library().ibv_destroy_ah)(self.handle.get()) };
    }
}
