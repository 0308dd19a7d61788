//! A reliable datagram endpoint, with a completion queue and an address vector of its own.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;
use std::ptr::null_mut;
use std::sync::Arc;
use std::time::Instant;

use staunch_core::memory::Source;
use staunch_core::rail::Access;
use staunch_libfabric_sys::*;

use super::events::Events;
use super::{Buffer, Domain, Object, check, old_tcp};
use crate::fabric::FabricError;
use crate::fabric::tuning::{INJECT_BYTES, LINGER, NAME_BYTES, POLL_BATCH};

/// Why an operation was not posted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// It may work later, or never.
    Again,
    /// The provider's error number.
    Failed(c_int),
}

/// The end of an operation.
#[derive(Clone, Copy)]
pub struct Completion<T> {
    pub tag: T,
    /// The length of a receive, or the provider's error number.
    pub result: Result<usize, c_int>,
}

/// What one read of a completion queue gave.
pub enum Harvest<T> {
    Nothing,
    Lone(Completion<T>),
    /// Entries, of which any that were ours are in the batch.
    Appended,
}

/// The context of an operation. Its front is the provider's, as the context modes demand.
#[repr(C)]
struct Operation<T> {
    scratch: fi_context2,
    tag: Option<T>,
}

/// Contexts never move, and outlive the endpoint.
struct Operations<T> {
    all: Vec<*mut Operation<T>>,
    free: Vec<*mut Operation<T>>,
}

// SAFETY: they are boxes that this owns.
unsafe impl<T: Send> Send for Operations<T> {}

impl<T> Drop for Operations<T> {
    fn drop(&mut self) {
        // SAFETY: each came from a box, and the endpoint is closed.
        self.all.iter().for_each(|&operation| drop(unsafe { Box::from_raw(operation) }));
    }
}

/// An endpoint whose operations each carry a `T`. Once it is dropped, the provider touches no
/// memory that they named.
pub struct Endpoint<T> {
    pub(super) endpoint: Object<fid_ep>,
    addresses: Object<fid_av>,
    completions: Object<fid_cq>,
    pub(super) events: Option<Events>,
    operations: Operations<T>,
    descriptor: Option<c_int>,
    /// The names that were resolved, where `prepare_to_close` needs them.
    contacts: Vec<Vec<u8>>,
    pub name: Vec<u8>,
    pub domain: Arc<Domain>,
}

impl<T: Copy> Endpoint<T> {
    /// Opens one for `peers` peers, with a descriptor to wait on if `waitable` and the provider can.
    pub fn open(domain: &Arc<Domain>, peers: u32, waitable: bool) -> Result<Self, FabricError> {
        let (library, parent) = (domain.info.library, domain.domain.0);
        let waitable = waitable && domain.quirks.signals_arrivals;
        // SAFETY: the domain is open, each call gets the structure that its manual page names, and
        // a failure closes the endpoint before what is bound to it.
        library.with_settings(|| unsafe {
            let queue = |wait_obj| {
                let size = domain.send_slots + domain.receive_slots;
                let format = FI_CQ_FORMAT_MSG;
                let mut attributes = fi_cq_attr { size, format, wait_obj, ..Default::default() };
                Object::open(library, "fi_cq_open", |cq| fi_cq_open(parent, &mut attributes, cq))
            };
            let waitable_queue = || {
                let (queue, mut descriptor) = (queue(FI_WAIT_FD).ok()?, -1);
                let result = fi_control(queue.fid(), FI_GETWAIT, (&raw mut descriptor).cast());
                (result == 0 && descriptor >= 0).then_some((queue, Some(descriptor)))
            };
            let (completions, descriptor) = match waitable.then(waitable_queue).flatten() {
                Some(both) => both,
                None => (queue(FI_WAIT_NONE)?, None),
            };
            let mut attributes =
                fi_av_attr { r#type: domain.av_type, count: peers as usize, ..Default::default() };
            let addresses =
                Object::open(library, "fi_av_open", |av| fi_av_open(parent, &mut attributes, av))?;
            let events =
                domain.quirks.needs_event_queue.then(|| Events::open(domain)).transpose()?;
            let endpoint = Object::open(library, "fi_endpoint", |ep| {
                fi_endpoint(parent, domain.info.first, ep)
            })?;
            let always = [(addresses.fid(), 0), (completions.fid(), FI_SEND | FI_RECV)];
            for (object, flags) in always.into_iter().chain(events.iter().map(|it| (it.0.fid(), 0)))
            {
                check(library, "fi_ep_bind", fi_ep_bind(endpoint.fid(), object, flags))?;
            }
            check(library, "fi_enable", fi_control(endpoint.fid(), FI_ENABLE, null_mut()))?;
            let (mut name, mut len) = (vec![0; NAME_BYTES], NAME_BYTES);
            check(library, "fi_getname", fi_getname(endpoint.0, name.as_mut_ptr(), &mut len))?;
            name.truncate(len);
            let operations = Operations { all: Vec::new(), free: Vec::new() };
            let domain = domain.clone();
            Ok(Self {
                endpoint,
                addresses,
                completions,
                events,
                operations,
                descriptor,
                contacts: Vec::new(),
                name,
                domain,
            })
        })
    }

    /// The address by which to reach the endpoint called `name`.
    pub fn resolve(&mut self, name: &[u8]) -> Result<fi_addr_t, FabricError> {
        // The provider takes the length from the name itself, so it must find zeros after it.
        let (mut padded, mut address) = ([0u64; NAME_BYTES / 4], FI_ADDR_NOTAVAIL);
        let padded = zerocopy::IntoBytes::as_mut_bytes(&mut padded[..]);
        let is_text = self.domain.address_format == FI_ADDR_STR;
        let mut inserted = 0;
        if name.len() == self.name.len() || (is_text && name.len() <= NAME_BYTES) {
            padded[..name.len()].copy_from_slice(name);
            // SAFETY: there is one name, and room for one address.
            inserted = unsafe { fi_av_insert(self.addresses.0, padded.as_ptr(), 1, &mut address) };
        }
        if self.domain.quirks.is_old_tcp {
            self.contacts.push(name.into());
        }
        let result = if inserted == 0 { -FI_EINVAL } else { inserted.min(0) };
        check(self.domain.info.library, "fi_av_insert", result).map(|()| address)
    }

    /// Sends no more than the provider's inject size, with no completion.
    #[inline]
    pub fn inject(&mut self, bytes: Source<'_>, to: fi_addr_t) -> Result<(), Refusal> {
        // SAFETY: the provider is done with the bytes when the call returns.
        posted(unsafe { fi_inject(self.endpoint.0, bytes.as_ptr(), bytes.len(), to) })
    }

    /// # Safety
    /// The buffer is of this endpoint's pool, which outlives the endpoint.
    #[inline]
    pub unsafe fn send(
        &mut self,
        Buffer { bytes, descriptor }: Buffer,
        len: usize,
        to: fi_addr_t,
        tag: T,
    ) -> Result<(), Refusal> {
        let len = len.min(bytes.len());
        // SAFETY: the caller's promise.
        self.post(tag, |ep, context| unsafe {
            fi_send(ep, bytes.as_ptr(), len, descriptor, to, context)
        })
    }

    /// # Safety
    /// As for [`Self::send`].
    #[inline]
    pub unsafe fn receive(&mut self, buffer: Buffer, tag: T) -> Result<(), Refusal> {
        let Buffer { bytes, descriptor } = buffer;
        // SAFETY: the caller's promise.
        self.post(tag, |ep, context| unsafe {
            fi_recv(ep, bytes.as_ptr(), bytes.len(), descriptor, FI_ADDR_UNSPEC, context)
        })
    }

    /// Reads or writes a peer's memory, at an address and with a key. A write completes only when
    /// its bytes are there.
    ///
    /// # Safety
    /// `local`, and its registration where the provider needs one, last until the completion or the
    /// drop.
    pub unsafe fn transfer(
        &mut self,
        (local, mut descriptor): (Access, *mut c_void),
        (peer, address, key): (fi_addr_t, u64, u64),
        tag: T,
    ) -> Result<(), Refusal> {
        let (start, len) = (local.bytes().as_ptr().cast_mut(), local.bytes().len());
        if let Access::Get(_) = local {
            let into = std::ptr::slice_from_raw_parts_mut(start, len);
            // SAFETY: the caller's promise.
            return self.post(tag, |ep, context| unsafe {
                fi_read(ep, into, descriptor, peer, address, key, context)
            });
        }
        let inject = if self.injects_put(len) { FI_INJECT } else { 0 };
        let from = libc::iovec { iov_base: start.cast(), iov_len: len };
        let to = fi_rma_iov { addr: address, len, key };
        self.post(tag, |ep, context| {
            let message = fi_msg_rma {
                msg_iov: &from,
                desc: &mut descriptor,
                iov_count: 1,
                addr: peer,
                rma_iov: &to,
                rma_iov_count: 1,
                context,
                data: 0,
            };
            // SAFETY: the caller's promise. The provider is done with the lists when this returns.
            unsafe { fi_writemsg(ep, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE | inject) }
        })
    }

    /// Whether the provider copies a write of this length as it is posted.
    pub fn injects_put(&self, len: usize) -> bool {
        len < self.domain.inject_bytes.min(INJECT_BYTES)
    }

    #[inline(always)]
    fn post(
        &mut self,
        tag: T,
        call: impl FnOnce(*mut fid_ep, Context) -> isize,
    ) -> Result<(), Refusal> {
        let Operations { all, free } = &mut self.operations;
        let operation = free.pop().unwrap_or_else(|| {
            let new = Box::into_raw(Box::new(Operation { scratch: Default::default(), tag: None }));
            all.push(new);
            new
        });
        let result = posted(call(self.endpoint.0, operation.cast()));
        match result {
            // SAFETY: the context is alive, and the provider uses only its front.
            Ok(()) => unsafe { (*operation).tag = Some(tag) },
            Err(_) => free.push(operation),
        }
        result
    }

    /// Drives the provider, and appends a batch of completions. Says whether it gave any entry.
    pub fn harvest(&mut self, into: &mut Vec<Completion<T>>) -> bool {
        match self.poll(into) {
            Harvest::Nothing => return false,
            Harvest::Lone(completion) => into.push(completion),
            Harvest::Appended => {}
        }
        true
    }

    /// The same, but a completion that comes alone is not appended.
    #[inline(always)]
    pub fn poll(&mut self, into: &mut Vec<Completion<T>>) -> Harvest<T> {
        let mut entries = [const { MaybeUninit::<fi_cq_msg_entry>::uninit() }; POLL_BATCH];
        // SAFETY: the queue writes entries of this format, and says how many.
        unsafe {
            let count = fi_cq_read(self.completions.0, entries.as_mut_ptr().cast(), POLL_BATCH);
            if count == 1 {
                let entry = entries[0].assume_init_ref();
                let completion = self.complete(entry.op_context, Ok(entry.len));
                completion.map_or(Harvest::Appended, Harvest::Lone)
            } else if count != -FI_EAGAIN as isize && self.append(count, &entries, into) {
                Harvest::Appended
            } else {
                Harvest::Nothing
            }
        }
    }

    /// # Safety
    /// `count` and `entries` are from a read of this endpoint's queue.
    #[inline(never)]
    unsafe fn append(
        &mut self,
        count: isize,
        entries: &[MaybeUninit<fi_cq_msg_entry>],
        into: &mut Vec<Completion<T>>,
    ) -> bool {
        // SAFETY: the caller's promise, and the queue is open.
        unsafe {
            if count == -FI_EAVAIL as isize {
                let mut entry = fi_cq_err_entry::default();
                if fi_cq_readerr(self.completions.0, &mut entry) > 0 {
                    into.extend(self.complete(entry.op_context, Err(entry.err)));
                    return true;
                }
            }
            for entry in &entries[..count.max(0) as usize] {
                let entry = entry.assume_init_ref();
                into.extend(self.complete(entry.op_context, Ok(entry.len)));
            }
        }
        count > 0
    }

    /// # Safety
    /// `context` came from this endpoint's queue.
    #[inline(always)]
    unsafe fn complete(
        &mut self,
        context: Context,
        result: Result<usize, c_int>,
    ) -> Option<Completion<T>> {
        let operation = context.cast::<Operation<T>>();
        // An error may be of an inject, or of the provider's own traffic.
        if operation.is_null() || (result.is_err() && !self.operations.all.contains(&operation)) {
            return None;
        }
        // SAFETY: it is one of ours, which live as long as the endpoint.
        let tag = unsafe { (*operation).tag.take()? };
        self.operations.free.push(operation);
        Some(Completion { tag, result })
    }

    /// Empties the event queue. Its errors name no peer, so the rail's deadlines find what was lost.
    pub fn discard_events(&mut self) {
        while let Some(error) = self.events.as_mut().and_then(Events::next_error) {
            tracing::debug!(error, "the provider's own traffic failed");
        }
    }

    /// Must come before the drop of an endpoint that may have reads under way. It waits for no peer.
    pub fn prepare_to_close(&mut self) {
        let is_idle = |it: &Self| it.operations.free.len() == it.operations.all.len();
        if self.domain.quirks.is_old_tcp && !is_idle(self) {
            old_tcp::end_input(&self.name, &self.contacts);
            let mut last_found = Instant::now();
            loop {
                let is_late = last_found.elapsed() > LINGER;
                if self.harvest(&mut Vec::new()) {
                    last_found = Instant::now();
                } else if is_late || is_idle(self) {
                    break;
                }
            }
        }
    }

    /// Asks that the descriptor become readable at the next event. `false` means that there is work
    /// to harvest first, and `None` that the provider cannot do this.
    pub fn prepare_to_wait(&mut self) -> Option<bool> {
        self.descriptor?;
        // SAFETY: the queue is open, and of this fabric.
        match -unsafe { fi_trywait(self.domain.fabric.0, &mut self.completions.fid(), 1) } {
            0 => Some(true),
            FI_EAGAIN | FI_EAVAIL => Some(false),
            _ => None,
        }
    }
}

impl<T> Endpoint<T> {
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        // SAFETY: the completion queue keeps it open.
        self.descriptor.map(|descriptor| unsafe { BorrowedFd::borrow_raw(descriptor) })
    }

    /// The provider's queue slots that are not taken, on an endpoint that only reads and writes.
    #[inline]
    pub fn free_slots(&self) -> usize {
        let Operations { all, free } = &self.operations;
        (self.domain.send_slots + free.len()).saturating_sub(all.len())
    }
}

impl<T> Drop for Endpoint<T> {
    fn drop(&mut self) {
        let result = self.endpoint.close();
        if result != 0 {
            // To go on would leave an adapter writing to memory that the program has back.
            let reason = self.domain.info.library.describe(result);
            eprintln!("staunch: libfabric cannot close an endpoint: {reason}");
            std::process::abort();
        }
    }
}

#[inline(always)]
fn posted(result: isize) -> Result<(), Refusal> {
    match -result as c_int {
        0 => Ok(()),
        FI_EAGAIN => Err(Refusal::Again),
        error => Err(Refusal::Failed(error)),
    }
}
