//! The two contracts, in terms of the other files.

use std::os::fd::{AsRawFd, RawFd};
use std::time::{Duration, Instant};

use staunch_core::Peer;
use staunch_core::memory::{Sink, Source};
use staunch_core::rail::{
    Access, AccessId, Declined, Event, Full, Header, Health, Limits, Opening, Path, Rail, ReadId,
    RemoteKey, Urgency,
};

use super::counters::Counters;
use super::link::Connection;
use super::outbox::Refusal;
use super::progress::Ready;
use super::tuning::EAGER_BYTES;
use super::{Verbs, frame};
use crate::errand::Errand;
use crate::{Driven, Interest};

// SAFETY: a reported frame's buffer is reposted only after `take_back`, which only `poll`, `drain`
// and `drop` call. A send copies its payload. A transfer names only its own memory, and is reported
// or forgotten only once it has completed or its queue pair is destroyed. Peers may write only to a
// window, whose close ends its registration. A withdrawal destroys the queue pair that could read.
unsafe impl Rail for Verbs {
    #[inline]
    fn limits(&self, _: Peer) -> Limits {
        Limits { max_payload: frame::MAX_PAYLOAD, eager: EAGER_BYTES, lossless: false }
    }

    #[inline]
    fn send(
        &mut self,
        peer: Peer,
        header: Header,
        payload: Source<'_>,
        urgency: Urgency,
    ) -> Result<(), Full> {
        if urgency == Urgency::Normal
            && let Some(Connection { queue, .. }) = self.links.for_frames(peer)
            && self.outbox.is_plain(queue, payload)
        {
            let frame = (header, payload);
            let sent = self.outbox.send_inline(queue, frame, (0, false), &mut self.counters);
            return sent.map_err(|refusal| self.on_refusal(peer, refusal));
        }
        self.send_otherwise(peer, header, payload, urgency)
    }

    #[inline]
    fn poll(&mut self) -> Option<Event<'_>> {
        self.inbox.take_back();
        self.draining = None;
        if self.ready.is_empty()
            && let Some((peer, buffer, len)) = self.progress()
        {
            return self.report(peer, Ready::Frame { buffer, len });
        }
        let (peer, ready) = self.ready.pop_front()?;
        self.report(peer, ready)
    }

    fn drain(&mut self, peer: Peer) -> Option<Event<'_>> {
        self.inbox.take_back();
        if self.draining.replace(peer) != Some(peer) {
            self.harvest_all();
            self.leave_for_keeper();
        }
        let Some(index) = self.ready.iter().position(|&(from, _)| from == peer) else {
            self.draining = None;
            return None;
        };
        let (_, ready) = self.ready.remove(index)?;
        self.report(peer, ready)
    }

    fn close(&mut self, peer: Peer) {
        self.close_link(peer);
    }

    fn expose(&mut self, peer: Peer, bytes: Source<'static>) -> Option<RemoteKey> {
        self.expose_to(peer, bytes)
    }

    fn release(&mut self, peer: Peer, key: RemoteKey) {
        self.end_exposure(peer, key);
    }

    fn withdraw(&mut self, peer: Peer, key: RemoteKey) {
        self.void_key(peer, key);
    }

    fn read(
        &mut self,
        peer: Peer,
        key: RemoteKey,
        into: Sink<'static>,
        id: ReadId,
    ) -> Result<(), Declined> {
        self.start_read(peer, key, into, id)
    }

    fn cancel_read(&mut self, peer: Peer, id: ReadId) {
        self.stop_transfer(peer, Errand::Read(id));
        self.leave_for_keeper();
    }

    fn open_window(&mut self, bytes: Sink<'static>) -> Option<Opening> {
        self.register_window(bytes)
    }

    fn window_key(&mut self, window: Opening) -> Option<RemoteKey> {
        self.windows.key(window)
    }

    fn close_window(&mut self, window: Opening, _: bool) {
        self.deregister_window(window);
    }

    fn access(
        &mut self,
        peer: Peer,
        key: RemoteKey,
        offset: u64,
        access: Access,
        id: AccessId,
    ) -> Result<(), Declined> {
        self.start_access(peer, (key, offset), access, id)
    }

    fn cancel_access(&mut self, peer: Peer, id: AccessId) {
        self.stop_transfer(peer, Errand::Access(id));
        self.leave_for_keeper();
    }

    fn lost_puts(&mut self, peer: Peer) -> u64 {
        self.links.get(peer).lost_puts
    }

    fn shut_out(&mut self, peer: Peer, lost: u64) {
        self.end_attempt(peer, lost);
    }

    fn sever(&mut self, peer: Peer, _: Path) {
        if self.links.get(peer).connection.as_ref().is_some_and(Connection::is_up) {
            self.break_connection(peer);
        }
    }

    /// Most sends ask for no completion, so this asks for one, which a later call will count.
    fn health(&mut self, peer: Peer, _: Path) -> Option<Health> {
        self.settle(peer);
        let delivered = self.links.get(peer).usable()?.queue.delivered;
        Some(Health { delivered, ..Health::default() })
    }
}

impl Verbs {
    #[inline(never)]
    fn send_otherwise(
        &mut self,
        peer: Peer,
        header: Header,
        payload: Source<'_>,
        urgency: Urgency,
    ) -> Result<(), Full> {
        assert!(payload.len() <= frame::MAX_PAYLOAD, "the payload exceeds the rail's limit");
        let Some(connection) = self.links.for_frames(peer) else {
            self.want(peer);
            return Err(Full);
        };
        let frame = (header, connection.theirs.stamp.get(), payload);
        let sent = self.outbox.send(&mut connection.queue, frame, urgency, &mut self.counters);
        sent.map_err(|refusal| self.on_refusal(peer, refusal))
    }

    #[cold]
    fn on_refusal(&mut self, peer: Peer, refusal: Refusal) -> Full {
        if let Refusal::Failed(error) = refusal {
            self.sever_after(peer, &error);
        }
        Full
    }

    /// After completions were taken outside `poll`, since the caller may never poll.
    fn leave_for_keeper(&self) {
        if self.has_chores() || !self.ready.is_empty() {
            self.bell.ring();
        }
    }
}

impl Driven for Verbs {
    fn descriptors(&self) -> Vec<RawFd> {
        let all = [self.completions.descriptor(), self.device.descriptor(), self.bell.descriptor()];
        all.iter().map(AsRawFd::as_raw_fd).collect()
    }

    fn arm(&mut self, interest: Interest) {
        self.inbox.watch();
        if let Err(error) = self.completions.arm(interest != Interest::Everything) {
            tracing::error!(%error, "frames will wait for the keeper's timer");
        }
    }

    fn service(&mut self) {
        self.bell.quiet();
        self.completions.quiet();
        self.take_notices();
        if self.has_failed {
            self.completions.mute_if_removed();
        }
        // An answer that has arrived saves repeating its dial.
        self.harvest_all();
        self.do_chores();
        self.kept.tidy();
        if self.next_dial.is_some() {
            self.redial(Instant::now());
        }
    }

    fn unpin(&mut self) {
        self.kept.clear();
    }

    fn next_service(&self) -> Option<Duration> {
        self.next_dial.map(|due| due.saturating_duration_since(Instant::now()))
    }

    /// Most sends ask for no completion, so this has the next turn ask for one after them.
    fn is_flushed(&self) -> bool {
        let mut busy = self.links.connections().filter(|it| !it.queue.is_idle()).peekable();
        let any_busy = busy.peek().is_some();
        let is_silent = busy.any(|it| !it.failed && !it.queue.awaits_completion());
        if is_silent && !self.must_settle.replace(true) {
            self.bell.ring();
        }
        // The engine has yet to learn that it must send a broken connection's frames again.
        !any_busy && !self.ready.iter().any(|&(_, ready)| ready == Ready::Broken)
    }

    fn counters(&self, report: &mut dyn FnMut(&'static str, u64)) {
        let doorbells = self.counters.doorbells + self.inbox.chains_posted;
        Counters { doorbells, ..self.counters }.report(self.is_spare, report);
    }
}
