//! Posts frames and transfers, and keeps count of what the adapter has yet to finish.

use std::collections::VecDeque;
use std::sync::Arc;

use staunch_core::memory::Source;
use staunch_core::rail::{Access, Header, Urgency};
use staunch_ibverbs_sys::*;

use super::adapter::{Buffer, Device, Pool, QueuePair, Region};
use super::budget::{Budget, Grant, Holding};
use super::counters::Counters;
use super::tuning::*;
use super::{VerbsError, frame};

/// Marks the id of a request on a send queue. The rest of it counts the requests that its
/// completion stands for.
pub const OUTGOING: u64 = 1 << 63;

/// A request that has yet to complete.
pub enum Work {
    Plain,
    Bounced(Buffer),
    /// Of a read or a write.
    Piece {
        is_last: bool,
        bounce: Option<Buffer>,
    },
}

/// A request that holds something, or asked for a completion. The others are only counted.
struct Noted {
    work: Work,
    is_signalled: bool,
    /// The queue's `posted` after it.
    end: u64,
}

/// Why a request was not posted.
pub enum Refusal {
    /// A completion is on its way that will make room.
    NoRoom,
    /// The connection is beyond use.
    Failed(VerbsError),
}

/// One connection's send queue.
pub struct SendQueue {
    pub pair: Arc<QueuePair>,
    noted: VecDeque<Noted>,
    /// The bytes of all requests, and of those that have completed.
    posted: u64,
    pub delivered: u64,
    requests: Holding,
    buffers: Holding,
    transfers: usize,
}

impl SendQueue {
    pub fn new(pair: QueuePair) -> Self {
        Self {
            pair: Arc::new(pair),
            noted: VecDeque::with_capacity(SEND_QUEUE_DEPTH),
            posted: 0,
            delivered: 0,
            requests: Holding::default(),
            buffers: Holding::default(),
            transfers: 0,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.requests.held == 0
    }

    #[inline]
    pub fn awaits_completion(&self) -> bool {
        self.requests.held > self.requests.silent
    }
}

/// What the send queues share.
pub struct Outbox {
    device: Arc<Device>,
    pub inline_bytes: u32,
    /// Room in the completion queue. Every request counts, since an error completes silent ones.
    requests: Budget,
    buffers: Budget,
    spare: Vec<Buffer>,
    pools: Vec<Pool>,
}

impl Outbox {
    pub fn new(
        device: &Arc<Device>,
        inline_bytes: u32,
        requests: u32,
        buffers: u32,
    ) -> Result<Self, VerbsError> {
        let mut outbox = Self {
            device: device.clone(),
            inline_bytes,
            requests: Budget::new(requests),
            buffers: Budget::new(0),
            spare: Vec::new(),
            pools: Vec::new(),
        };
        outbox.add_buffers(buffers)?;
        Ok(outbox)
    }

    #[cold]
    fn add_buffers(&mut self, count: u32) -> Result<(), VerbsError> {
        let pool = Pool::new(&self.device, count, BUFFER_BYTES)?;
        // SAFETY: only this outbox writes to the buffers, and it keeps the pool.
        self.spare.extend((0..count).map(|index| unsafe { pool.buffer(index) }));
        self.buffers.total += count;
        self.pools.push(pool);
        Ok(())
    }

    /// Whether one more request must be signalled, given what another resource has to say.
    #[inline(always)]
    fn admit(&self, queue: &SendQueue, other: Grant) -> Result<bool, Refusal> {
        let grant = self.requests.grant(queue.requests).max(other);
        if queue.requests.held as usize == SEND_QUEUE_DEPTH
            || (grant == Grant::AsLastResort
                && (self.requests.free() == 0 || queue.awaits_completion()))
        {
            return Err(Refusal::NoRoom);
        }
        Ok(grant != Grant::Freely || queue.requests.silent >= SIGNAL_EVERY - 1)
    }

    /// Whether a frame can go as one inline request that needs no record, as most short ones can.
    #[inline(always)]
    pub fn is_plain(&self, queue: &SendQueue, payload: Source<'_>) -> bool {
        self.fits_inline(payload) && matches!(self.admit(queue, Grant::Freely), Ok(false))
    }

    #[inline(always)]
    fn fits_inline(&self, payload: Source<'_>) -> bool {
        frame::HEADER_BYTES + payload.len() <= self.inline_bytes as usize
    }

    /// For a frame that fits, and has been admitted.
    #[inline(always)]
    pub fn send_inline(
        &mut self,
        queue: &mut SendQueue,
        (header, payload): (Header, Source<'_>),
        (send_flags, signalled): (u32, bool),
        counters: &mut Counters,
    ) -> Result<(), Refusal> {
        let send_flags = send_flags | IBV_SEND_INLINE;
        let request = ibv_send_wr { opcode: IBV_WR_SEND, send_flags, ..Default::default() };
        let entry = |start: *const u8, len| ibv_sge { addr: start as u64, length: len, lkey: 0 };
        let mut entries = [
            entry((&raw const header).cast(), frame::HEADER_BYTES as u32),
            entry(payload.as_ptr(), payload.len() as u32),
        ];
        // To some adapters an entry of length 0 means 2 GiB.
        let entries = &mut entries[..if payload.is_empty() { 1 } else { 2 }];
        let work = (Work::Plain, frame::HEADER_BYTES + payload.len());
        // SAFETY: an inline send copies both entries before it returns.
        unsafe { self.post(queue, work, signalled, request, entries, counters)? };
        counters.inline_sends += 1;
        counters.count_send(payload, signalled);
        Ok(())
    }

    /// `payload` is at most [`frame::MAX_PAYLOAD`] long.
    #[inline]
    pub fn send(
        &mut self,
        queue: &mut SendQueue,
        (header, stamp, payload): (Header, u64, Source<'_>),
        urgency: Urgency,
        counters: &mut Counters,
    ) -> Result<(), Refusal> {
        let send_flags = if urgency == Urgency::Urgent { IBV_SEND_SOLICITED } else { 0 };
        if self.fits_inline(payload) {
            let signalled = self.admit(queue, Grant::Freely)?;
            return self.send_inline(queue, (header, payload), (send_flags, signalled), counters);
        }
        let (buffer, signalled) = self.take_buffer(queue, counters)?;
        let len = frame::write(buffer.bytes, header, stamp, payload);
        let request = ibv_send_wr { opcode: IBV_WR_SEND, send_flags, ..Default::default() };
        let (work, entries) = ((Work::Bounced(buffer), len), &mut [buffer.entry(len)]);
        // SAFETY: the buffer is not spare again until its work is retired.
        unsafe { self.post(queue, work, signalled, request, entries, counters)? };
        counters.count_send(payload, signalled);
        Ok(())
    }

    /// Asks for one piece of a read or a write. Without a region it goes inline or through a buffer,
    /// which it must fit. That buffer is given, and is good until the piece is retired.
    ///
    /// # Safety
    /// `region` covers `local`, and both last until the piece is retired or the queue pair has gone.
    pub unsafe fn transfer(
        &mut self,
        queue: &mut SendQueue,
        remote: ibv_send_rdma,
        (local, region): (Access, Option<&Region>),
        last_piece: bool,
        counters: &mut Counters,
    ) -> Result<Option<Buffer>, Refusal> {
        let (bytes, is_put) = (local.bytes(), matches!(local, Access::Put(_)));
        if queue.transfers >= if is_put { TRANSFERS_IN_FLIGHT } else { READS_IN_FLIGHT } {
            return Err(Refusal::NoRoom);
        }
        let is_inline = is_put && bytes.len() <= self.inline_bytes as usize;
        let (addr, lkey) = match region {
            Some(region) if !is_inline => (region.address_of(bytes), region.local_key),
            // The CPU copies inline data, so it goes by the process's address.
            _ => (bytes.as_ptr() as u64, 0),
        };
        let mut entry = ibv_sge { addr, length: bytes.len() as u32, lkey };
        let mut bounce = None;
        if is_inline || region.is_some() {
            self.admit(queue, Grant::Freely)?;
        } else {
            let (buffer, _) = self.take_buffer(queue, counters)?;
            if is_put {
                buffer.bytes.fill_from(bytes);
            }
            (entry, bounce) = (buffer.entry(bytes.len()), Some(buffer));
        }
        queue.transfers += 1;
        counters.inline_puts += u64::from(is_inline);
        let request = ibv_send_wr {
            opcode: if is_put { IBV_WR_RDMA_WRITE } else { IBV_WR_RDMA_READ },
            send_flags: if is_inline { IBV_SEND_INLINE } else { 0 },
            wr: ibv_send_target { rdma: remote },
            ..Default::default()
        };
        let work = (Work::Piece { is_last: last_piece, bounce }, bytes.len());
        // SAFETY: the caller's promise, and a buffer is not spare again until its work is retired.
        unsafe { self.post(queue, work, true, request, &mut [entry], counters) }.map(|()| bounce)
    }

    /// Admits a request that needs a buffer. Gives that, and whether the request must be signalled.
    #[inline(always)]
    fn take_buffer(
        &mut self,
        queue: &mut SendQueue,
        counters: &mut Counters,
    ) -> Result<(Buffer, bool), Refusal> {
        let signalled = self.admit(queue, self.buffers.grant(queue.buffers))?;
        if self.spare.is_empty() {
            // This connection has nothing to wait for, and must not wait on stalled ones.
            self.add_buffers(BOUNCE_GROWTH).map_err(|_| Refusal::NoRoom)?;
            counters.bounce_buffers_added += u64::from(BOUNCE_GROWTH);
        }
        let buffer = self.spare.pop().ok_or(Refusal::NoRoom)?;
        self.buffers.take(&mut queue.buffers);
        Ok((buffer, signalled))
    }

    /// Follows silent sends with an empty message, whose completion shows that they have arrived.
    pub fn settle(
        &mut self,
        queue: &mut SendQueue,
        counters: &mut Counters,
    ) -> Result<(), Refusal> {
        if queue.requests.silent == 0 {
            return Ok(());
        }
        self.admit(queue, Grant::Freely)?;
        let request = ibv_send_wr { opcode: IBV_WR_SEND, ..Default::default() };
        // SAFETY: it names no memory.
        unsafe { self.post(queue, (Work::Plain, 0), true, request, &mut [], counters) }
    }

    /// Records the work even if posting fails, so that the break that follows frees what it holds.
    ///
    /// # Safety
    /// As for [`QueuePair::post`].
    #[inline(always)]
    unsafe fn post(
        &mut self,
        queue: &mut SendQueue,
        (work, len): (Work, usize),
        signalled: bool,
        mut request: ibv_send_wr,
        entries: &mut [ibv_sge],
        counters: &mut Counters,
    ) -> Result<(), Refusal> {
        queue.posted += len as u64;
        if signalled || !matches!(work, Work::Plain) {
            queue.noted.push_back(Noted { work, is_signalled: signalled, end: queue.posted });
        }
        self.requests.take(&mut queue.requests);
        request.wr_id = OUTGOING;
        if signalled {
            request.wr_id |= u64::from(queue.requests.silent);
            request.send_flags |= IBV_SEND_SIGNALED;
            self.requests.signal(&mut queue.requests);
            self.buffers.signal(&mut queue.buffers);
        }
        counters.work_requests += 1;
        counters.doorbells += 1;
        // SAFETY: the caller's promise.
        unsafe { queue.pair.post(request, entries) }.map_err(Refusal::Failed)
    }

    /// Frees the oldest `count` requests, of which only the last asked for a completion. Says whether
    /// they finish a transfer.
    #[inline]
    pub fn retire(&mut self, queue: &mut SendQueue, count: u32) -> bool {
        self.requests.give_back(&mut queue.requests, count);
        let mut has_ended = false;
        while let Some(Noted { work, is_signalled, end }) = queue.noted.pop_front() {
            queue.delivered = end;
            let buffer = match work {
                Work::Plain => None,
                Work::Bounced(buffer) => Some(buffer),
                Work::Piece { is_last, bounce } => {
                    queue.transfers -= 1;
                    has_ended = is_last;
                    bounce
                }
            };
            if let Some(buffer) = buffer {
                self.buffers.give_back(&mut queue.buffers, 1);
                self.spare.push(buffer);
            }
            if is_signalled {
                break;
            }
        }
        has_ended
    }

    /// Destroys a send queue, and frees all that it held.
    pub fn destroy(&mut self, mut queue: SendQueue) {
        self.requests.signal(&mut queue.requests);
        self.buffers.signal(&mut queue.buffers);
        while !queue.is_idle() || !queue.noted.is_empty() {
            let held = queue.requests.held;
            self.retire(&mut queue, held);
        }
    }
}
