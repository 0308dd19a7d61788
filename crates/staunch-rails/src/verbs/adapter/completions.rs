//! The completion queue, and the channel through which it wakes a sleeper.

use std::ffi::CStr;
use std::os::fd::BorrowedFd;
use std::ptr;
use std::sync::Arc;

use staunch_ibverbs_sys::*;

use super::{Device, Handle, check, mute_if_ended, set_nonblocking};
use crate::verbs::VerbsError;

struct Channel {
    device: Arc<Device>,
    handle: Handle<ibv_comp_channel>,
}

impl Drop for Channel {
    fn drop(&mut self) {
        // SAFETY: the channel is live, and its queue has gone.
        unsafe { (self.device.library().ibv_destroy_comp_channel)(self.handle.get()) };
    }
}

pub struct CompletionQueue {
    channel: Channel,
    pub(super) handle: Handle<ibv_cq>,
}

impl CompletionQueue {
    pub fn new(device: &Arc<Device>, entries: u32) -> Result<Arc<Self>, VerbsError> {
        let (library, context) = (device.library(), device.context());
        // SAFETY: the context is live.
        let channel = unsafe { (library.ibv_create_comp_channel)(context) };
        let handle = Handle::new("ibv_create_comp_channel", channel)?;
        let owner = Channel { device: device.clone(), handle };
        // SAFETY: the context and the channel are live.
        let queue = unsafe {
            (library.ibv_create_cq)(context, entries as i32, ptr::null_mut(), channel, 0)
        };
        let handle = Handle::new("ibv_create_cq", queue).map_err(VerbsError::when_pinning)?;
        let queue = Self { channel: owner, handle };
        set_nonblocking(queue.descriptor())?;
        Ok(Arc::new(queue))
    }

    pub(super) fn device(&self) -> &Arc<Device> {
        &self.channel.device
    }

    /// Fills the front of `batch`, and says how much of it.
    #[inline]
    pub fn poll(&self, batch: &mut [ibv_wc]) -> usize {
        // SAFETY: the queue is live and `batch` is writable.
        let count =
            unsafe { ibv_poll_cq(self.handle.get(), batch.len() as i32, batch.as_mut_ptr()) };
        // A queue that has failed says so through an asynchronous event too.
        count.max(0) as usize
    }

    /// Has the next completion make the descriptor readable, or only the next that is solicited
    /// or an error.
    pub fn arm(&self, solicited_only: bool) -> Result<(), VerbsError> {
        // SAFETY: the queue is live.
        let result = unsafe { ibv_req_notify_cq(self.handle.get(), solicited_only.into()) };
        check("ibv_req_notify_cq", result)
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        // SAFETY: the channel keeps its descriptor open.
        unsafe { BorrowedFd::borrow_raw((*self.channel.handle.get()).fd) }
    }

    /// When the kernel takes an adapter away, as a driver's reset does, this descriptor and the
    /// device's show an error for ever.
    pub fn mute_if_removed(&self) {
        for descriptor in [self.descriptor(), self.device().descriptor()] {
            // SAFETY: libibverbs only reads events from these, and closes them.
            unsafe { mute_if_ended(descriptor) };
        }
    }

    /// Takes the events that make the descriptor readable.
    pub fn quiet(&self) {
        let library = self.device().library();
        let (mut queue, mut context) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the channel is live, and each event is acknowledged once.
        unsafe {
            while (library.ibv_get_cq_event)(self.channel.handle.get(), &mut queue, &mut context)
                == 0
            {
                (library.ibv_ack_cq_events)(queue, 1);
            }
        }
    }
}

impl Drop for CompletionQueue {
    fn drop(&mut self) {
        // SAFETY: its queue pairs held it, so they have gone, and every event was acknowledged.
        unsafe { (self.device().library().ibv_destroy_cq)(self.handle.get()) };
    }
}

/// The library's words for the status of a completion.
pub fn status_name(device: &Device, status: u32) -> &'static str {
    // SAFETY: it returns a static C string for any value.
    let name = unsafe { CStr::from_ptr((device.library().ibv_wc_status_str)(status)) };
    name.to_str().unwrap_or_default()
}
