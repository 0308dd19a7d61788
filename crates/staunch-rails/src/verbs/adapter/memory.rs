//! Registered memory: regions of others' memory, and pools of our own buffers.

use std::sync::Arc;

use memmap2::{MmapMut, MmapRaw};
use staunch_core::memory::{Sink, Source};
use staunch_ibverbs_sys::{IBV_ACCESS_LOCAL_WRITE, ibv_mr, ibv_sge};

use super::{Device, Handle};
use crate::verbs::VerbsError;

/// A registration. The adapter has no access through it once it is dropped.
pub struct Region {
    device: Arc<Device>,
    handle: Handle<ibv_mr>,
    pub local_key: u32,
    pub remote_key: u32,
    /// The address after its last byte.
    pub end: usize,
    /// What the adapter's addresses for it have more than the process's.
    shift: u64,
}

impl Region {
    /// # Safety
    /// The adapter may use `bytes` as `access` allows, for as long as the region lives.
    pub unsafe fn new(
        device: &Arc<Device>,
        bytes: Source<'_>,
        access: u32,
    ) -> Result<Self, VerbsError> {
        // SAFETY: the caller's promise.
        unsafe { Self::at(device, bytes, bytes.as_ptr() as u64, access) }
    }

    /// A region that the adapter knows by `address`, whose place in a page is that of `bytes`.
    ///
    /// # Safety
    /// As for [`Self::new`].
    pub unsafe fn at(
        device: &Arc<Device>,
        bytes: Source<'_>,
        address: u64,
        access: u32,
    ) -> Result<Self, VerbsError> {
        let (register, start) =
            (device.library().ibv_reg_mr_iova, bytes.as_ptr().cast_mut().cast());
        // SAFETY: the domain is live, and the caller vouches for the memory.
        let region = unsafe { register(device.domain.get(), start, bytes.len(), address, access) };
        let handle = Handle::new("ibv_reg_mr", region).map_err(VerbsError::when_pinning)?;
        // SAFETY: the region is live.
        let ibv_mr { lkey, rkey, .. } = unsafe { *region };
        let (end, shift) = (start.addr() + bytes.len(), address.wrapping_sub(start as u64));
        Ok(Self { device: device.clone(), handle, local_key: lkey, remote_key: rkey, end, shift })
    }

    /// The adapter's address for a `part` of the region, with either key.
    pub fn address_of(&self, part: Source<'_>) -> u64 {
        (part.as_ptr() as u64).wrapping_add(self.shift)
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: the region is live, and no window is ever bound to it.
        unsafe { (self.device.library().ibv_dereg_mr)(self.handle.get()) };
    }
}

/// One buffer of a [`Pool`], valid while the pool lives.
#[derive(Clone, Copy)]
pub struct Buffer {
    pub bytes: Sink<'static>,
    local_key: u32,
}

impl Buffer {
    /// Names up to `len` bytes from the front to the adapter.
    #[inline]
    pub fn entry(&self, len: usize) -> ibv_sge {
        let length = len.min(self.bytes.len()) as u32;
        ibv_sge { addr: self.bytes.as_ptr() as u64, length, lkey: self.local_key }
    }
}

/// Equal buffers in one mapping, to which peers have no access.
pub struct Pool {
    // Dropped before the mapping, so that the adapter cannot outlive the memory.
    region: Region,
    mapping: MmapRaw,
    buffer_bytes: usize,
}

impl Pool {
    pub fn new(device: &Arc<Device>, count: u32, buffer_bytes: usize) -> Result<Self, VerbsError> {
        let mapping = MmapMut::map_anon(count as usize * buffer_bytes);
        let mapping = MmapRaw::from(mapping.map_err(VerbsError::from_call("mmap"))?);
        // SAFETY: the mapping outlives the region, and is never seen through a reference.
        let region = unsafe {
            let bytes = Source::from_raw(mapping.as_ptr(), mapping.len());
            Region::new(device, bytes, IBV_ACCESS_LOCAL_WRITE)?
        };
        Ok(Self { region, mapping, buffer_bytes })
    }

    /// # Safety
    /// The buffer's bytes are not used after the pool is dropped.
    #[inline]
    pub unsafe fn buffer(&self, index: u32) -> Buffer {
        // SAFETY: the mapping is writable, and the caller keeps it alive.
        let all = unsafe { Sink::from_raw(self.mapping.as_mut_ptr(), self.mapping.len()) };
        let bytes = all.part(index as usize * self.buffer_bytes, self.buffer_bytes);
        Buffer { bytes, local_key: self.region.local_key }
    }

    /// The bytes of one buffer, or none if there is no such buffer.
    #[inline]
    pub fn bytes(&self, index: u32) -> Sink<'_> {
        // SAFETY: the result borrows the pool.
        unsafe { self.buffer(index).bytes }
    }

    /// Names up to `len` bytes of one buffer to the adapter.
    #[inline]
    pub fn entry(&self, index: u32, len: usize) -> ibv_sge {
        // SAFETY: the bytes are not used.
        unsafe { self.buffer(index).entry(len) }
    }
}
