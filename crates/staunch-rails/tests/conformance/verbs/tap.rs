//! A datagram queue pair of the test's own, which stands between two of its rails.

use std::ffi::CStr;
use std::ptr::null_mut;

use staunch_ibverbs_sys::*;
use staunch_rails::Verbs;

use crate::job::until;

const QUEUE_KEY: u32 = 0x5354_4e43;
const ROUTE_HEADER_BYTES: usize = 40;
/// Where a rail's address has the number of its queue pair for dials, and its LID.
const DIAL_QUEUE_AT: usize = 16;
const LID_AT: usize = 24;
const SLOT_BYTES: usize = 512;
/// Each is used once. One more slot is for sends.
const RECEIVES: usize = 128;

/// It shares a port with one rail, and sends only to that rail. Its objects are never freed.
pub struct Tap {
    pair: *mut ibv_qp,
    sent: *mut ibv_cq,
    received: *mut ibv_cq,
    memory: *mut u8,
    key: u32,
    target: ibv_send_ud,
    /// The rail's address, but for the queue pair.
    pub address: Vec<u8>,
}

fn made<T>(object: *mut T) -> *mut T {
    assert!(!object.is_null(), "{}", std::io::Error::last_os_error());
    object
}

impl Tap {
    pub fn before(rail: &Verbs) -> Self {
        let place: Vec<_> = rail.device().split(':').collect();
        let [port_num, sgid_index] = [place[1], place[2]].map(|it| it.parse().unwrap());
        let (verbs, mut address) = (Library::get().unwrap(), rail.address());
        let remote_qpn = u32::from_le_bytes(*address[DIAL_QUEUE_AT..].first_chunk().unwrap());
        let dgid = ibv_gid { raw: *address.first_chunk().unwrap() };
        let mut vector = ibv_ah_attr {
            grh: ibv_global_route { dgid, sgid_index, hop_limit: 1, ..Default::default() },
            dlid: u16::from_le_bytes(*address[LID_AT..].first_chunk().unwrap()),
            is_global: 1,
            port_num,
            ..Default::default()
        };
        let len = (RECEIVES + 1) * SLOT_BYTES;
        let memory = vec![0_u8; len].leak().as_mut_ptr();

        // SAFETY: each object is checked before it is used, and they and the memory live for ever.
        unsafe {
            let mut count = 0;
            let list = made((verbs.ibv_get_device_list)(&mut count));
            let is_named = |device: &*mut ibv_device| {
                CStr::from_ptr((**device).name.as_ptr()).to_str() == Ok(place[0])
            };
            let device = (0..count as usize).map(|index| *list.add(index)).find(is_named).unwrap();
            let context = made((verbs.ibv_open_device)(device));
            let domain = made((verbs.ibv_alloc_pd)(context));
            let region = (verbs.ibv_reg_mr_iova)(
                domain,
                memory.cast(),
                len,
                memory as u64,
                IBV_ACCESS_LOCAL_WRITE,
            );
            let [sent, received] = [1, RECEIVES as i32].map(|depth| {
                made((verbs.ibv_create_cq)(context, depth, null_mut(), null_mut(), 0))
            });
            let cap = ibv_qp_cap {
                max_send_wr: 1,
                max_recv_wr: RECEIVES as u32,
                max_send_sge: 1,
                max_recv_sge: 1,
                max_inline_data: 0,
            };
            let (send_cq, recv_cq, qp_type) = (sent, received, IBV_QPT_UD);
            let mut wanted =
                ibv_qp_init_attr { send_cq, recv_cq, cap, qp_type, ..Default::default() };
            let pair = made((verbs.ibv_create_qp)(domain, &mut wanted));
            for (qp_state, mask) in [
                (IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY),
                (IBV_QPS_RTR, 0),
                (IBV_QPS_RTS, IBV_QP_SQ_PSN),
            ] {
                let mut attr =
                    ibv_qp_attr { qp_state, port_num, qkey: QUEUE_KEY, ..Default::default() };
                assert_eq!((verbs.ibv_modify_qp)(pair, &mut attr, mask | IBV_QP_STATE), 0);
            }
            address[DIAL_QUEUE_AT..][..4].copy_from_slice(&(*pair).qp_num.to_le_bytes());
            let ah = made((verbs.ibv_create_ah)(domain, &mut vector));
            let target = ibv_send_ud { ah, remote_qpn, remote_qkey: QUEUE_KEY };
            let tap =
                Self { pair, sent, received, memory, key: (*made(region)).lkey, target, address };
            for slot in 0..RECEIVES {
                let (wr_id, sg_list) = (slot as u64, &mut tap.entry(slot, SLOT_BYTES));
                let mut request = ibv_recv_wr { wr_id, sg_list, num_sge: 1, ..Default::default() };
                assert_eq!(ibv_post_recv(pair, &mut request), 0);
            }
            tap
        }
    }

    /// The next datagram that was meant for the rail.
    pub fn take(&self) -> Option<Vec<u8>> {
        let done = completion(self.received)?;
        let entry = self.entry(done.wr_id as usize, done.byte_len as usize);
        // SAFETY: the adapter has filled that much of the slot, and is not given it again.
        let bytes =
            unsafe { std::slice::from_raw_parts(entry.addr as *const u8, entry.length as usize) };
        Some(bytes[ROUTE_HEADER_BYTES..].to_vec())
    }

    /// Sends `bytes` to the rail.
    pub fn pass(&self, bytes: &[u8]) {
        let mut entry = self.entry(RECEIVES, bytes.len());
        let mut request = ibv_send_wr {
            opcode: IBV_WR_SEND,
            send_flags: IBV_SEND_SIGNALED,
            sg_list: &mut entry,
            num_sge: (!bytes.is_empty()).into(),
            wr: ibv_send_target { ud: self.target },
            ..Default::default()
        };
        // SAFETY: the bytes fit the slot, and the last send from it has completed.
        unsafe {
            (entry.addr as *mut u8).copy_from(bytes.as_ptr(), bytes.len());
            assert_eq!(ibv_post_send(self.pair, &mut request), 0);
        }
        until(|| completion(self.sent).is_some());
    }

    fn entry(&self, slot: usize, len: usize) -> ibv_sge {
        assert!(len <= SLOT_BYTES);
        let addr = self.memory.wrapping_add(slot * SLOT_BYTES) as u64;
        ibv_sge { addr, length: len as u32, lkey: self.key }
    }
}

fn completion(queue: *mut ibv_cq) -> Option<ibv_wc> {
    let mut done = ibv_wc::default();
    // SAFETY: a tap's queues live for ever, and there is room for one.
    let count = unsafe { ibv_poll_cq(queue, 1, &mut done) };
    assert!(count >= 0 && done.status == IBV_WC_SUCCESS);
    (count == 1).then_some(done)
}
