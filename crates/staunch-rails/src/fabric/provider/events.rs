//! An event queue, for the errors that belong to no operation.

use std::ffi::c_int;

use staunch_libfabric_sys::*;

use super::{Domain, Object};
use crate::fabric::FabricError;

pub struct Events(pub(super) Object<fid_eq>);

impl Events {
    /// # Safety
    /// `domain` outlives it.
    pub unsafe fn open(domain: &Domain) -> Result<Self, FabricError> {
        let mut attributes = fi_eq_attr { wait_obj: FI_WAIT_NONE, ..Default::default() };
        // SAFETY: the fabric is open, and the call stores a queue if it gives 0.
        unsafe {
            let open = |eq| fi_eq_open(domain.fabric.0, &mut attributes, eq);
            Object::open(domain.info.library, "fi_eq_open", open).map(Self)
        }
    }

    /// Takes the oldest error's number.
    pub fn next_error(&mut self) -> Option<c_int> {
        let mut entry = fi_eq_err_entry::default();
        // SAFETY: the queue is open, and the entry names no buffer to fill.
        (unsafe { fi_eq_readerr(self.0.0, &mut entry) } > 0).then_some(entry.err)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::fabric::provider::{Endpoint, Offers};

    #[test]
    #[ignore = "needs libfabric, which ci/fabric provides"]
    fn errors_of_no_operation_have_a_queue_and_do_not_pile_up() {
        /// libfabric's own mark for an error, with which efa writes one.
        const UTIL_FLAG_ERROR: u64 = 1 << 60;
        let offers = Offers::survey(2).unwrap();
        let on_loopback = offers.all.iter().position(|it| it.ip.is_none_or(|ip| ip.is_loopback()));
        let mut domain = Domain::open(&offers, on_loopback.unwrap()).unwrap();
        Arc::get_mut(&mut domain).unwrap().quirks.needs_event_queue = true;
        let mut endpoint = Endpoint::<()>::open(&domain, 2, true).unwrap();
        let events = endpoint.events.as_mut().unwrap();
        let entry = fi_eq_err_entry { err: libc::EHOSTUNREACH, ..Default::default() };
        let (queue, len) = (events.0.0, size_of_val(&entry));
        for _ in 0..3 {
            // SAFETY: the queue is open, and copies the entry.
            let written = unsafe {
                ((*(*queue).ops).write)(queue, 0, (&raw const entry).cast(), len, UTIL_FLAG_ERROR)
            };
            assert_eq!(written, len as isize);
        }
        assert_eq!(events.next_error(), Some(libc::EHOSTUNREACH));
        endpoint.discard_events();
        assert_eq!(endpoint.events.as_mut().unwrap().next_error(), None);
    }
}
