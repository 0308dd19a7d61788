//! The rail's own buffers, for frames and for short puts and gets.

use std::ffi::c_void;
use std::ptr::null_mut;

use memmap2::{MmapOptions, MmapRaw};
use staunch_core::memory::{Sink, Source};
use staunch_libfabric_sys::{FI_READ, FI_RECV, FI_SEND, FI_WRITE};

use super::{Endpoint, Region};
use crate::fabric::FabricError;
use crate::fabric::tuning::{BUFFER_BYTES, BUFFER_GROWTH};

/// One buffer, which is valid while its pool lives.
#[derive(Clone, Copy)]
pub struct Buffer {
    pub bytes: Sink<'static>,
    pub descriptor: *mut c_void,
}

// SAFETY: the descriptor is only handed back to the provider, on any thread.
unsafe impl Send for Buffer {}

/// Buffers for one endpoint. They are added as needed and never unmapped, so those that a provider
/// holds for a dead peer are not missed.
#[derive(Default)]
pub struct Pool {
    regions: Vec<Region>,
    memory: Vec<MmapRaw>,
    free: Vec<Buffer>,
}

impl Pool {
    #[inline]
    pub fn take<T>(&mut self, endpoint: &Endpoint<T>) -> Result<Buffer, FabricError> {
        loop {
            match self.free.pop() {
                Some(buffer) => return Ok(buffer),
                None => self.grow(endpoint)?,
            }
        }
    }

    #[inline]
    pub fn give_back(&mut self, buffer: Buffer) {
        self.free.push(buffer);
    }

    /// For an endpoint that is about to close, and refuses to while memory is bound to it.
    pub fn deregister(&mut self) {
        self.regions.clear();
    }

    #[cold]
    fn grow<T>(&mut self, endpoint: &Endpoint<T>) -> Result<(), FabricError> {
        let memory =
            MmapRaw::from(MmapOptions::new().len(BUFFER_GROWTH * BUFFER_BYTES).map_anon()?);
        // SAFETY: the pool keeps the mapping, and drops its region first.
        let all = unsafe { Sink::from_raw(memory.as_mut_ptr(), memory.len()) };
        let mut descriptor = null_mut();
        if endpoint.domain.registers_local_memory() {
            let all: Source<'_> = all.as_source();
            // SAFETY: the same, and the rail calls `deregister` where the endpoint must outlive it.
            let region =
                unsafe { Region::new(endpoint, all, FI_SEND | FI_RECV | FI_READ | FI_WRITE)? };
            descriptor = region.descriptor();
            self.regions.push(region);
        }
        self.memory.push(memory);
        let buffer =
            |index| Buffer { bytes: all.part(index * BUFFER_BYTES, BUFFER_BYTES), descriptor };
        self.free.extend((0..BUFFER_GROWTH).map(buffer));
        Ok(())
    }
}
