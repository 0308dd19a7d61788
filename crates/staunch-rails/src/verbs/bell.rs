//! Wakes the keeper for what the adapter's descriptors do not show.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use rustix::event::{EventfdFlags, eventfd};

use super::VerbsError;

pub struct Bell(OwnedFd);

impl Bell {
    pub fn new() -> Result<Arc<Self>, VerbsError> {
        let descriptor = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
        let descriptor =
            descriptor.map_err(Into::into).map_err(VerbsError::from_call("eventfd"))?;
        Ok(Arc::new(Self(descriptor)))
    }

    pub fn ring(&self) {
        // It fails only if the count is so high that the bell is ringing anyway.
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }

    pub fn quiet(&self) {
        // It fails only if the bell was quiet.
        let _ = rustix::io::read(&self.0, &mut [0; 8]);
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
