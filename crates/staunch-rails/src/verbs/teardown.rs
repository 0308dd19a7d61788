//! Ends connections, so that the adapter lets go of their memory and no buffer is lost.

use std::os::fd::BorrowedFd;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use staunch_core::Peer;

use super::Verbs;
use super::outbox::Refusal;
use super::progress::Ready;
use super::transfer::Transfer;
use super::tuning::{FLUSH_WAIT, LINGER};

impl Verbs {
    /// Destroys the queue pair for `peer`, if there is one. What had arrived is reported, then the
    /// transfers that failed, then the break. It waits for the local adapter, and never for the peer.
    #[cold]
    pub(super) fn break_connection(&mut self, peer: Peer) {
        self.flush(peer);
        let link = self.links.get(peer);
        let Some(connection) = link.connection.take() else { return };
        let (attempts, was_up) = (link.attempts, connection.is_up());
        link.attempts.end();
        if connection.transfers.iter().any(Transfer::is_posted_put) {
            link.lost_puts = attempts.ours;
        }
        let newly_broken = was_up && !std::mem::replace(&mut link.broken, true);
        if was_up || !link.wanted {
            self.stop_dialling(peer);
        }

        // Only a queue pair that the peer cannot yet use may live on, in the resolver's hands.
        self.links.forget_queue_pair(connection.queue.pair.number);
        self.outbox.destroy(connection.queue);
        // Its last completions go now, before a new queue pair can have its number.
        self.harvest_all();
        self.counters.receive_buffers_recovered += self.inbox.recover(connection.ours.stamp.get());

        let failed = connection.transfers.into_iter();
        self.ready
            .extend(failed.map(|it| (peer, Ready::Ended { errand: it.errand, whole: false })));
        if newly_broken {
            self.ready.push_back((peer, Ready::Broken));
        }
        self.counters.breaks += u64::from(was_up && !self.links.get(peer).closed);
        self.send_reset(peer, attempts.ours, attempts.theirs);
        self.bell.ring();
    }

    /// Takes all the completions of a queue pair that is about to be destroyed. Providers may drop
    /// those that are left, and with them shared receive buffers and frames that had arrived.
    fn flush(&mut self, peer: Peer) {
        let paired = self.links.get(peer).connection.as_mut().filter(|c| c.paired);
        let Some(connection) = paired else { return };
        connection.failed = true;
        if connection.queue.pair.flush().is_ok() {
            let deadline = Instant::now() + FLUSH_WAIT;
            loop {
                self.take_notices();
                let flushed = self.links.get(peer).connection.as_ref().is_some_and(|c| c.flushed);
                if flushed || !await_readable(self.device.descriptor(), deadline) {
                    break;
                }
            }
        }
        self.harvest_all();
    }

    pub(super) fn close_link(&mut self, peer: Peer) {
        self.links.get(peer).closed = true;
        self.break_connection(peer);
        self.stop_dialling(peer);
        self.links.close(peer);
        self.discard_ready(|from| from == peer);
        self.inbox.repost();
    }

    fn discard_ready(&mut self, unwanted: impl Fn(Peer) -> bool) {
        self.ready.retain(|&(peer, ready)| {
            if let (true, Ready::Frame { buffer, .. }) = (unwanted(peer), ready) {
                self.inbox.discard(buffer);
            }
            !unwanted(peer)
        });
    }

    /// Gives the frames that were taken a while to arrive, then tells each peer that we have gone.
    pub(super) fn shut_down(&mut self) {
        let deadline = Instant::now() + LINGER;
        self.linger(deadline, Self::settle_all);
        for peer in self.links.connected() {
            let attempts = self.links.get(peer).attempts;
            self.send_reset(peer, attempts.ours, attempts.theirs);
        }
        self.linger(deadline, |rail| !rail.datagrams.is_sending());
    }

    /// Sees to it that a completion will follow every frame, and says whether none is awaited.
    pub(super) fn settle_all(&mut self) -> bool {
        self.links.connected().into_iter().filter(|&peer| !self.settle(peer)).count() == 0
    }

    /// Whether nothing more can be done for the frames to `peer`.
    pub(super) fn settle(&mut self, peer: Peer) -> bool {
        let Some(connection) = self.links.get(peer).usable() else { return true };
        match self.outbox.settle(&mut connection.queue, &mut self.counters) {
            Ok(()) | Err(Refusal::NoRoom) => connection.queue.is_idle(),
            Err(Refusal::Failed(error)) => {
                self.sever_after(peer, &error);
                true
            }
        }
    }

    fn linger(&mut self, deadline: Instant, mut done: impl FnMut(&mut Self) -> bool) {
        loop {
            self.completions.quiet();
            let armed = self.completions.arm(false).is_ok();
            self.harvest_all();
            self.do_chores();
            // A peer that lingers too may be waiting for a buffer.
            self.discard_ready(|_| true);
            self.inbox.repost();
            if done(self) || !armed || !await_readable(self.completions.descriptor(), deadline) {
                return;
            }
        }
    }
}

/// Sleeps until `descriptor` may be readable, or returns false at once if `deadline` has passed.
fn await_readable(descriptor: BorrowedFd<'_>, deadline: Instant) -> bool {
    let left = deadline.checked_duration_since(Instant::now());
    let Some(left) = left.and_then(|left| Timespec::try_from(left).ok()) else { return false };
    // After a signal the caller looks again, as it does after a wake-up.
    let _ = poll(&mut [PollFd::from_borrowed_fd(descriptor, PollFlags::IN)], Some(&left));
    true
}
