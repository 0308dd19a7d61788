//! The shared receive queue.

use std::sync::Arc;

use staunch_ibverbs_sys::*;

use super::{Device, Handle, Pool, check};
use crate::verbs::VerbsError;
use crate::verbs::tuning::REPOST_BATCH;

pub struct SharedQueue {
    device: Arc<Device>,
    pub(super) handle: Handle<ibv_srq>,
}

impl SharedQueue {
    pub fn new(device: &Arc<Device>, depth: u32) -> Result<Arc<Self>, VerbsError> {
        let attr = ibv_srq_attr { max_wr: depth, max_sge: 1, srq_limit: 0 };
        let mut wanted = ibv_srq_init_attr { attr, ..Default::default() };
        // SAFETY: the domain is live and `wanted` is writable.
        let queue = unsafe { (device.library().ibv_create_srq)(device.domain.get(), &mut wanted) };
        let handle = Handle::new("ibv_create_srq", queue).map_err(VerbsError::when_pinning)?;
        Ok(Arc::new(Self { device: device.clone(), handle }))
    }

    /// Posts a batch from the front of `buffers` in one call, and says how many were taken. The id
    /// of each request is its buffer's index.
    pub fn post(&self, pool: &Pool, buffers: &[u32]) -> usize {
        let count = buffers.len().min(REPOST_BATCH);
        if count == 0 {
            return 0;
        }
        let mut entries = [ibv_sge::default(); REPOST_BATCH];
        let mut chain = [ibv_recv_wr::default(); REPOST_BATCH];
        let (entries, chain) = (entries.as_mut_ptr(), chain.as_mut_ptr());
        let mut refused = chain;
        // SAFETY: every index is below the arrays' length. The pool's key dies before its memory.
        unsafe {
            for (at, &buffer) in buffers[..count].iter().enumerate() {
                let next = if at + 1 < count { chain.add(at + 1) } else { std::ptr::null_mut() };
                let sg_list = entries.add(at);
                sg_list.write(pool.entry(buffer, usize::MAX));
                chain.add(at).write(ibv_recv_wr {
                    wr_id: buffer.into(),
                    next,
                    sg_list,
                    num_sge: 1,
                });
            }
            match ibv_post_srq_recv(self.handle.get(), chain, &mut refused) {
                0 => count,
                _ => refused.offset_from_unsigned(chain),
            }
        }
    }

    /// Asks for one asynchronous event when fewer than `limit` receives are left.
    pub fn warn_below(&self, limit: u32) -> Result<(), VerbsError> {
        let modify = self.device.library().ibv_modify_srq;
        let mut attr = ibv_srq_attr { srq_limit: limit, ..Default::default() };
        // SAFETY: the queue is live and `attr` is writable.
        check("ibv_modify_srq", unsafe { modify(self.handle.get(), &mut attr, IBV_SRQ_LIMIT) })
    }
}

impl Drop for SharedQueue {
    fn drop(&mut self) {
        // SAFETY: its queue pairs held it, so they have gone.
        unsafe { (self.device.library().ibv_destroy_srq)(self.handle.get()) };
    }
}
