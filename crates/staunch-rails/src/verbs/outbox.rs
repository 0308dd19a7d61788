//! Posts frames and reads, and keeps count of what the adapter has yet to finish.

use std::collections::VecDeque;
use std::sync::Arc;

use staunch_core::memory::{Sink, Source};
use staunch_core::rail::{Header, Urgency};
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
    Read { last_piece: bool },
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
    /// Each with its length in bytes.
    work: VecDeque<(Work, u32)>,
    /// The bytes of all that have completed.
    pub delivered: u64,
    requests: Holding,
    buffers: Holding,
    reads: usize,
}

impl SendQueue {
    pub fn new(pair: QueuePair) -> Self {
        Self {
            pair: Arc::new(pair),
            work: VecDeque::with_capacity(SEND_QUEUE_DEPTH),
            delivered: 0,
            requests: Holding::default(),
            buffers: Holding::default(),
            reads: 0,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.work.is_empty()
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
    #[inline]
    fn admit(&self, queue: &SendQueue, other: Grant) -> Result<bool, Refusal> {
        let grant = self.requests.grant(queue.requests).max(other);
        if queue.work.len() == SEND_QUEUE_DEPTH
            || self.requests.free() == 0
            || (grant == Grant::AsLastResort && queue.awaits_completion())
        {
            return Err(Refusal::NoRoom);
        }
        Ok(grant != Grant::Freely || queue.requests.silent + 1 >= SIGNAL_EVERY)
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
        let mut request = ibv_send_wr { opcode: IBV_WR_SEND, ..Default::default() };
        if urgency == Urgency::Urgent {
            request.send_flags = IBV_SEND_SOLICITED;
        }
        let signalled;
        if frame::HEADER_BYTES + payload.len() <= self.inline_bytes as usize {
            signalled = self.admit(queue, Grant::Freely)?;
            request.send_flags |= IBV_SEND_INLINE;
            let entry =
                |start: *const u8, len| ibv_sge { addr: start as u64, length: len, lkey: 0 };
            let mut entries = [
                entry((&raw const header).cast(), frame::HEADER_BYTES as u32),
                entry(payload.as_ptr(), payload.len() as u32),
            ];
            // To some adapters an entry of length 0 means 2 GiB.
            let entries = &mut entries[..if payload.is_empty() { 1 } else { 2 }];
            // SAFETY: an inline send copies both entries before it returns.
            unsafe { self.post(queue, Work::Plain, signalled, request, entries, counters)? };
            counters.inline_sends += 1;
        } else {
            signalled = self.admit(queue, self.buffers.grant(queue.buffers))?;
            if self.spare.is_empty() {
                // This connection has nothing to wait for, and must not wait on stalled ones.
                self.add_buffers(BOUNCE_GROWTH).map_err(|_| Refusal::NoRoom)?;
                counters.bounce_buffers_added += u64::from(BOUNCE_GROWTH);
            }
            let buffer = self.spare.pop().ok_or(Refusal::NoRoom)?;
            self.buffers.take(&mut queue.buffers);
            let entry = buffer.entry(frame::write(buffer.bytes, header, stamp, payload));
            // SAFETY: the buffer is not spare again until its work is retired.
            unsafe {
                self.post(queue, Work::Bounced(buffer), signalled, request, &mut [entry], counters)?
            };
        }
        counters.frames_sent += 1;
        counters.signalled_sends += u64::from(signalled);
        counters.bytes_copied += payload.len() as u64;
        Ok(())
    }

    /// Asks for one piece of a read.
    ///
    /// # Safety
    /// `region` covers `into`, and both last until the piece is retired or the queue pair has gone.
    pub unsafe fn read(
        &mut self,
        queue: &mut SendQueue,
        from: ibv_send_rdma,
        (into, region): (Sink<'_>, &Region),
        last_piece: bool,
        counters: &mut Counters,
    ) -> Result<(), Refusal> {
        if queue.reads == READS_IN_FLIGHT {
            return Err(Refusal::NoRoom);
        }
        self.admit(queue, Grant::Freely)?;
        queue.reads += 1;
        let wr = ibv_send_target { rdma: from };
        let request = ibv_send_wr { opcode: IBV_WR_RDMA_READ, wr, ..Default::default() };
        let entry = ibv_sge {
            addr: into.as_ptr() as u64,
            length: into.len() as u32,
            lkey: region.local_key,
        };
        // SAFETY: the caller's promise.
        unsafe {
            self.post(queue, Work::Read { last_piece }, true, request, &mut [entry], counters)
        }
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
        unsafe { self.post(queue, Work::Plain, true, request, &mut [], counters) }
    }

    /// Records the work even if posting fails, so that the break that follows frees what it holds.
    ///
    /// # Safety
    /// As for [`QueuePair::post`].
    #[inline]
    unsafe fn post(
        &mut self,
        queue: &mut SendQueue,
        work: Work,
        signalled: bool,
        mut request: ibv_send_wr,
        entries: &mut [ibv_sge],
        counters: &mut Counters,
    ) -> Result<(), Refusal> {
        queue.work.push_back((work, entries.iter().map(|entry| entry.length).sum()));
        self.requests.take(&mut queue.requests);
        request.wr_id = OUTGOING;
        if signalled {
            request.wr_id |= u64::from(queue.requests.silent);
            request.send_flags |= IBV_SEND_SIGNALED;
            self.requests.signal(&mut queue.requests);
            self.buffers.signal(&mut queue.buffers);
        }
        counters.work_requests += 1;
        // SAFETY: the caller's promise.
        unsafe { queue.pair.post(request, entries) }.map_err(Refusal::Failed)
    }

    /// Frees the oldest `count` requests, and says whether they finish a read.
    #[inline]
    pub fn retire(&mut self, queue: &mut SendQueue, count: usize) -> bool {
        let mut read_ended = false;
        for (work, len) in queue.work.drain(..count.min(queue.work.len())) {
            queue.delivered += u64::from(len);
            self.requests.give_back(&mut queue.requests);
            match work {
                Work::Plain => {}
                Work::Bounced(buffer) => {
                    self.buffers.give_back(&mut queue.buffers);
                    self.spare.push(buffer);
                }
                Work::Read { last_piece } => {
                    queue.reads -= 1;
                    read_ended = last_piece;
                }
            }
        }
        read_ended
    }

    /// Destroys a send queue, and frees all that it held.
    pub fn destroy(&mut self, mut queue: SendQueue) {
        self.requests.signal(&mut queue.requests);
        self.buffers.signal(&mut queue.buffers);
        self.retire(&mut queue, usize::MAX);
    }
}
