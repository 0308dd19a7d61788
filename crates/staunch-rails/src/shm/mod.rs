//! The rail between ranks on one host.

mod geometry;
mod heap;
mod inbox;
mod memory;
mod outbox;
mod reads;
mod ring;
mod tray;
mod upkeep;
mod views;
mod windows;

use std::io;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::time::Duration;

use staunch_core::Peer;
use staunch_core::memory::{Sink, Source};
use staunch_core::rail::{
    Allotment, Declined, Event, Front, Full, Header, Limits, Mapping, Rail, ReadId, RemoteKey,
    Steps, Urgency,
};

use self::geometry::Geometry;
pub use self::heap::Allocation;
use self::heap::Heap;
use self::inbox::Inbox;
use self::memory::Memory;
use self::outbox::Outbox;
pub(crate) use self::reads::SLICE_BYTES;
use self::reads::{Key, Reads};
use self::upkeep::Upkeep;
use crate::stall::explain_stall;
use crate::{Driven, Host, Interest};

/// With frames shorter than this, a stream spends too long on each to beat the kernel's copy.
const STREAM_MIN_PAYLOAD: usize = 32 << 10;

/// The rail between ranks on one host. A [`Host`] carries one in its life.
///
/// Frames and room wake a caller in [`Host::sleep`] directly, not through the keeper.
pub struct Shm {
    outbox: Outbox,
    inbox: Inbox,
    reads: Reads,
    heap: Heap,
    upkeep: Upkeep,
    limits: Limits,
    kernel_copies: bool,
    host: Arc<Host>,
}

/// Where the rings come from.
#[derive(Clone)]
struct Rings {
    host: Arc<Host>,
    geometry: Geometry,
}

impl Rings {
    fn map(&self, from: usize, to: usize) -> Option<Memory> {
        self.try_map(from, to)
            .inspect_err(|cause| explain_stall!("cannot map a ring, so messages wait: {cause}"))
            .ok()
    }

    fn try_map(&self, from: usize, to: usize) -> io::Result<Memory> {
        let offset = self.geometry.offset(from, to);
        Memory::map(&self.host.board().file, offset, self.geometry.ring_bytes)
    }

    fn discard(&self, from: usize, to: usize) {
        self.host.board().file.discard(self.geometry.offset(from, to), self.geometry.ring_bytes);
    }
}

impl Shm {
    /// Opens the rail. It maps no ring yet.
    pub fn open(host: Arc<Host>) -> io::Result<Self> {
        if !host.take_rings() {
            return Err(io::Error::other("this rank has opened it before"));
        }
        let slots = host.board().slots().len();
        let geometry = Geometry::new(host.local_count() as usize, rustix::param::page_size());
        host.board().file.grow(geometry.file_len(slots))?;
        let rings = Rings { host: host.clone(), geometry };
        if host.has_grown() {
            // An earlier holder of the slot may have left frames for others that have gone too.
            for other in 0..slots {
                rings.discard(host.own_slot(), other);
                rings.discard(other, host.own_slot());
            }
        }
        let limits = geometry.limits();
        Ok(Self {
            outbox: Outbox::new(rings.clone()),
            inbox: Inbox::new(rings),
            reads: Reads::default(),
            heap: Heap::default(),
            upkeep: Upkeep::new(),
            limits,
            // Two copies on two cores at once beat one by the kernel, which pins each page.
            kernel_copies: host.crowded() || limits.max_payload < STREAM_MIN_PAYLOAD,
            host,
        })
    }

    /// Makes room for a job of `size`.
    pub(crate) fn grow(&mut self, size: u32) {
        self.outbox.grow(size);
    }

    /// Lets go of the slot of a peer that is closed or was never known. It may then be given to another.
    pub(crate) fn release_slot(&mut self, peer: Peer) {
        self.inbox.shun(peer);
        if let Some(slot) = self.host.slot_of(peer) {
            self.discard_rings(|closed| closed.slot == slot);
            self.inbox.reopen(slot);
            self.host.release(peer);
        }
    }

    /// Chooses whether ordinary memory is exposed, for the kernel to copy, or sent in frames. By
    /// default it is exposed when the host is crowded or frames are shorter than 32 KiB.
    pub fn set_kernel_copies(&mut self, enabled: bool) {
        self.kernel_copies = enabled;
    }

    /// Allocates memory that a reader maps, and so copies once with no system call.
    pub fn allocate(&mut self, len: usize) -> io::Result<Allocation> {
        self.heap.allocate(len, self.host.board().slot(self.host.own_slot()))
    }

    /// Whether a read is under way, which each `poll` advances even when it reports nothing.
    #[inline]
    pub fn is_copying(&self) -> bool {
        !self.reads.is_empty()
    }
}

// SAFETY: a ring's room is returned only by a later `pop`, and it is not unmapped before `close`. `send`
// copies. Reads write only within their sinks, and only during `poll` while they are queued.
// Readers never write, and discard what they read after a withdrawal.
unsafe impl Rail for Shm {
    #[inline]
    fn limits(&self, _: Peer) -> Limits {
        self.limits
    }

    #[inline(always)]
    fn send(
        &mut self,
        peer: Peer,
        header: Header,
        payload: Source<'_>,
        urgency: Urgency,
    ) -> Result<(), Full> {
        self.outbox.send((peer, self.inbox.frames_received), header, payload, urgency)
    }

    #[inline]
    fn send_in_steps(
        &mut self,
        peer: Peer,
        header: Header,
        steps: Steps,
        fill: impl FnMut(usize, Sink<'_>),
    ) -> Result<(), Full> {
        self.outbox.send_in_steps((peer, self.inbox.frames_received), header, steps, fill)
    }

    #[inline(always)]
    fn poll(&mut self) -> Option<Event<'_>> {
        if self.is_copying() {
            std::hint::cold_path();
            if let Some(Event::Read { id, whole }) = self.reads.advance(&self.host, &mut self.inbox)
            {
                return Some(Event::Read { id, whole });
            }
            // There is more to copy, so whoever holds a ticket must not sleep.
            self.host.wake_self();
        }
        self.inbox.poll(
            #[inline(always)]
            || self.outbox.use_idle_poll(),
        )
    }

    #[inline(always)]
    fn take_while(
        &mut self,
        peer: Peer,
        most: usize,
        take: impl FnMut(Header, Source<'_>) -> bool,
    ) -> usize {
        self.inbox.take_while(peer, most, take)
    }

    fn front(&self) -> Option<Front<'_>> {
        self.inbox.front()
    }

    #[inline(always)]
    fn may_have_front(&self) -> bool {
        self.inbox.may_have_front()
    }

    fn drain(&mut self, peer: Peer) -> Option<Event<'_>> {
        self.inbox.drain(self.host.slot_of(peer)?)
    }

    fn close(&mut self, peer: Peer) {
        if let Some(slot) = self.host.slot_of(peer) {
            self.reads.close(slot);
            self.upkeep.retire(slot, [self.inbox.close(slot), self.outbox.close(peer)]);
        }
    }

    fn expose(&mut self, peer: Peer, bytes: Source<'static>) -> Option<RemoteKey> {
        let heap_offset = self.heap.offset_of(bytes);
        if heap_offset.is_none() && !self.kernel_copies {
            return None;
        }
        let (address, len) = (bytes.as_ptr() as u64, bytes.len() as u64);
        Some(Key { address, len, generation: self.outbox.generation(peer)?, heap_offset }.into())
    }

    /// An exposure holds nothing.
    fn release(&mut self, _: Peer, _: RemoteKey) {}

    fn withdraw(&mut self, peer: Peer, _: RemoteKey) {
        self.outbox.withdraw(peer);
    }

    fn read(
        &mut self,
        peer: Peer,
        key: RemoteKey,
        into: Sink<'static>,
        id: ReadId,
    ) -> Result<(), Declined> {
        let slot = self.host.slot_of(peer).ok_or(Declined)?;
        self.reads.start(&self.host, slot, key.into(), into, id)?;
        self.host.wake_self();
        Ok(())
    }

    fn cancel_read(&mut self, peer: Peer, id: ReadId) {
        if let Some(slot) = self.host.slot_of(peer) {
            self.reads.cancel(slot, id);
        }
    }

    fn allocate_window(&mut self, len: usize) -> io::Result<Allotment> {
        windows::allocate(len)
    }

    fn map_window(&mut self, peer: Peer, key: RemoteKey) -> Option<Mapping> {
        let mapping = windows::map(&self.host, peer, key);
        mapping.inspect_err(|cause| tracing::debug!(peer, %cause, "cannot map a window")).ok()
    }

    fn prefers_mapping(&self, _: Peer) -> bool {
        true
    }
}

impl Driven for Shm {
    fn descriptors(&self) -> Vec<RawFd> {
        vec![self.host.doorbell()]
    }

    /// The doorbell is always armed, and a sleeping caller needs no keeper.
    #[inline]
    fn arm(&mut self, _: Interest) {}

    fn service(&mut self) {
        self.host.answer_doorbell();
        self.host.audit();
        self.keep_up();
    }

    fn next_service(&self) -> Option<Duration> {
        self.is_copying().then_some(Duration::ZERO)
    }

    fn counters(&self, report: &mut dyn FnMut(&'static str, u64)) {
        report("shm.frames_sent", self.outbox.frames_sent);
        report("shm.sends_refused", self.outbox.sends_refused);
        report("shm.frames_received", self.inbox.frames_received);
        report("shm.rings_polled", self.inbox.polled() as u64);
        report("shm.bytes_read_mapped", self.reads.bytes_mapped);
        report("shm.bytes_read_by_kernel", self.reads.bytes_by_kernel);
        report("shm.reads_failed", self.reads.failed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_released_peer_that_still_runs_is_not_heard() {
        let job = u64::from_ne_bytes(crate::random_bytes().unwrap());
        let joining = [0, 1, 2].map(|me| Host::join(job, me, 3).unwrap());
        let [mut own, mut dismissed, mut member] =
            joining.map(|it| Shm::open(Arc::new(it.finish().unwrap())).unwrap());
        own.close(1);
        own.release_slot(1);
        for sender in [&mut dismissed, &mut member] {
            sender.send(0, Header::default(), Source::EMPTY, Urgency::Normal).unwrap();
        }
        assert!(matches!(own.poll(), Some(Event::Frame { peer: 2, .. })));
        assert!(own.poll().is_none());
    }
}
