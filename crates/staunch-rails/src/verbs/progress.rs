//! Turns what the adapter reports into events, and into chores for the rail itself.

use std::time::Instant;

use staunch_core::Peer;
use staunch_core::rail::Event;
use staunch_ibverbs_sys::{IBV_WC_SUCCESS, ibv_wc};

use super::adapter::{Notice, status_name};
use super::outbox::OUTGOING;
use super::seal::Sealed;
use super::tuning::{COMPLETIONS, POLL_BATCH, POLLS_PER_CLOCK};
use super::{Verbs, VerbsError, frame};
use crate::errand::Errand;
use crate::stall::explain_stall;

/// An event that waits to be reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ready {
    Frame { buffer: u32, len: u32 },
    Ended { errand: Errand, whole: bool },
    Broken,
}

/// Work that may destroy a queue pair. That takes completions, so it cannot be done while they are
/// being taken.
pub(super) enum Chore {
    Datagram(Sealed),
    /// The queue pair of this number has failed.
    Sever(u32),
}

impl Verbs {
    /// Does what there is to do, until there is an event or the completion queue is empty. A frame
    /// that comes alone is not queued, but given as its sender, buffer and length.
    #[inline(always)]
    pub(super) fn progress(&mut self) -> Option<(Peer, u32, u32)> {
        let count = self.completions.poll(&mut self.batch);
        let ibv_wc { wr_id, status, qp_num, byte_len, .. } = self.batch[0];
        if count == 1
            && status == IBV_WC_SUCCESS
            && wr_id & OUTGOING == 0
            && byte_len as usize >= frame::HEADER_BYTES
            && let Some(peer) = self.links.known_sender(qp_num)
        {
            self.counters.completions += 1;
            self.inbox.complete(wr_id as u32);
            return Some((peer, wr_id as u32, byte_len));
        }
        self.go_on(count);
        None
    }

    /// `taken` completions are in the batch.
    #[inline(never)]
    fn go_on(&mut self, mut taken: usize) {
        self.complete_batch(taken);
        loop {
            self.tend();
            if taken < POLL_BATCH || !self.ready.is_empty() {
                return;
            }
            taken = self.harvest();
        }
    }

    #[inline]
    fn tend(&mut self) {
        if self.next_dial.is_some() {
            self.polls += 1;
            if self.polls == POLLS_PER_CLOCK {
                self.polls = 0;
                self.redial(Instant::now());
            }
        }
        if self.has_chores() || self.resolver.is_busy() {
            self.do_chores();
        }
    }

    #[inline]
    pub(super) fn has_chores(&self) -> bool {
        !self.chores.is_empty()
            || !self.waiting_to_post.is_empty()
            || self.datagrams.needs_start()
            || self.must_settle.get()
    }

    #[inline(never)]
    pub(super) fn do_chores(&mut self) {
        while let Some((peer, resolved)) = self.resolver.next_result() {
            self.take_resolved(peer, resolved);
        }
        if self.must_settle.take() {
            self.settle_all();
        }
        loop {
            self.resume_transfers();
            if self.chores.is_empty() {
                break;
            }
            while let Some(chore) = self.chores.pop_front() {
                match chore {
                    Chore::Datagram(datagram) => self.take_datagram(&datagram),
                    Chore::Sever(number) => match self.links.find(number) {
                        Some((peer, connection)) if connection.failed => {
                            self.break_connection(peer)
                        }
                        _ => {}
                    },
                }
            }
        }
        if self.datagrams.needs_start()
            && let Err(error) = self.datagrams.start(&self.port)
        {
            explain_stall!("cannot restart the queue pair for dials, so messages wait: {error}");
        }
    }

    /// Takes one batch of completions, and says how many.
    #[inline]
    fn harvest(&mut self) -> usize {
        let count = self.completions.poll(&mut self.batch);
        self.complete_batch(count);
        count
    }

    #[inline]
    fn complete_batch(&mut self, count: usize) {
        for index in 0..count {
            self.complete(self.batch[index]);
        }
    }

    /// Takes at least the completions that are there now.
    pub(super) fn harvest_all(&mut self) {
        for _ in 0..(COMPLETIONS as usize).div_ceil(POLL_BATCH) {
            if self.harvest() == 0 {
                return;
            }
        }
    }

    /// Goes by the request's id and the queue pair's number, since an error has no valid opcode.
    #[inline]
    fn complete(&mut self, completion: ibv_wc) {
        if completion.qp_num == self.datagrams.number() {
            let datagram = self.datagrams.complete(&completion, &mut self.counters);
            return self.chores.extend(datagram.map(Chore::Datagram));
        }
        self.counters.completions += 1;
        if completion.status != IBV_WC_SUCCESS {
            self.fail(completion.qp_num, &status_name(&self.device, completion.status));
        }
        let found = self.links.find(completion.qp_num);
        let found = found.filter(|_| completion.status == IBV_WC_SUCCESS);
        if completion.wr_id & OUTGOING != 0 {
            if let Some((peer, connection)) = found
                && self.outbox.retire(&mut connection.queue, completion.wr_id as u32)
                && let Some(transfer) = connection.transfers.pop_front()
            {
                let errand = transfer.finish(&mut self.counters);
                self.ready.push_back((peer, Ready::Ended { errand, whole: true }));
            }
            return;
        }
        let (buffer, len) = (completion.wr_id as u32, completion.byte_len);
        self.inbox.complete(buffer);
        match found {
            Some((peer, connection)) if len as usize >= frame::HEADER_BYTES => {
                self.ready.push_back((peer, Ready::Frame { buffer, len }));
                let is_first = !std::mem::replace(&mut connection.confirmed, true);
                self.links.note_sender(completion.qp_num, peer);
                if is_first {
                    self.check_up(peer);
                }
            }
            _ => self.inbox.discard(buffer),
        }
    }

    /// Stops using a queue pair, and leaves breaking its connection as a chore.
    #[cold]
    fn fail(&mut self, queue_pair: u32, reason: &dyn std::fmt::Display) {
        if queue_pair == self.datagrams.number() {
            self.datagrams.stop();
        } else if let Some((peer, connection)) = self.links.find(queue_pair)
            && !std::mem::replace(&mut connection.failed, true)
        {
            tracing::debug!(peer, %reason, "a connection failed");
            self.chores.push_back(Chore::Sever(queue_pair));
        }
    }

    /// The same for one whose break need not wait for the adapter to flush it.
    fn fail_as_flushed(&mut self, queue_pair: u32, reason: &str) {
        self.fail(queue_pair, &reason);
        if let Some((_, connection)) = self.links.find(queue_pair) {
            connection.flushed = true;
        }
    }

    /// Leaves a break for the next poll, when the adapter has refused a request.
    #[cold]
    pub(super) fn sever_after(&mut self, peer: Peer, error: &VerbsError) {
        if let Some(connection) = &self.links.get(peer).connection {
            let number = connection.queue.pair.number;
            self.fail(number, error);
            self.bell.ring();
        }
    }

    pub(super) fn take_notices(&mut self) {
        while let Some(notice) = self.device.next_notice() {
            match notice {
                Notice::Failed(number) => self.fail(number, &"an asynchronous error"),
                Notice::Flushed(number) => self.fail_as_flushed(number, "an asynchronous error"),
                Notice::ReceivesLow => self.inbox.ran_low(),
                Notice::PortActive => self.hasten_dials(),
                Notice::Fatal => {
                    explain_stall!("the RDMA adapter {} has failed, so messages wait", self.place);
                    self.has_failed = true;
                    for number in self.links.by_queue_pair.keys().copied().collect::<Vec<_>>() {
                        self.fail_as_flushed(number, "the adapter has failed");
                    }
                }
                Notice::Other => {}
            }
        }
    }

    #[inline(always)]
    pub(super) fn report(&mut self, peer: Peer, ready: Ready) -> Option<Event<'_>> {
        Some(match ready {
            Ready::Frame { buffer, len } => {
                let (header, payload) = frame::read(self.inbox.lend(buffer, len))?;
                self.counters.frames_received += 1;
                self.counters.bytes_copied += payload.len() as u64;
                Event::Frame { peer, header, payload }
            }
            Ready::Ended { errand, whole } => errand.end(whole),
            Ready::Broken => {
                self.links.get(peer).broken = false;
                Event::Broken { peer }
            }
        })
    }
}
