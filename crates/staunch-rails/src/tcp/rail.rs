//! The two contracts, in terms of the other files.

use std::os::fd::RawFd;
use std::time::Duration;

use staunch_core::Peer;
use staunch_core::memory::{Sink, Source};
use staunch_core::rail::{
    BATCH_FRAMES, Declined, Event, Front, Full, Header, Health, Limits, Path, Rail, ReadId,
    RemoteKey, Scarce, Urgency,
};

use super::Tcp;
use super::tuning::{GATHERED_BYTES, MAX_PAYLOAD, STAND_IN_PAUSE};
use crate::{Driven, Interest};

impl Tcp {
    /// Makes one write of at most `MOST` frames, and gives how many were taken.
    #[inline]
    fn write_frames<const MOST: usize>(
        &mut self,
        peer: Peer,
        frames: &[(Header, Source<'_>)],
        is_in_run: bool,
    ) -> usize {
        let fit = frames.iter().all(|(_, payload)| payload.len() <= MAX_PAYLOAD);
        assert!(fit, "the payload exceeds the rail's limit");
        let Some(connection) = self.links.get(peer).usable() else {
            self.want(peer);
            return 0;
        };
        let len = frames.first().map_or(0, |(_, payload)| payload.len());
        let may_wait = is_in_run && len <= GATHERED_BYTES;
        if may_wait {
            self.burst.gather(peer, connection, &mut self.poller.push);
        }
        if is_in_run {
            self.burst.before_write(&mut connection.run, len);
        }
        let taken =
            match connection.outbox.send::<MOST>(&connection.stream, frames, &mut self.counters) {
                Ok(taken) => taken,
                Err(error) => {
                    self.reset_after(peer, &error);
                    return 0;
                }
            };
        if taken < frames.len() || !connection.outbox.is_idle() {
            connection.watch_room(&self.poller, peer, true);
        }
        self.burst.after_write();
        if may_wait {
            self.counters.frames_gathered += u64::from(taken > 0 && connection.run.is_corked);
        } else if connection.run.is_corked {
            self.uncork();
        }
        taken
    }
}

// SAFETY: a reported payload lies in a buffer that only `poll`, `drain` and `close` touch. A send
// copies what the kernel did not take. Sinks and exposures are used only within calls: a read is
// forgotten as it is reported or cancelled, and an exposure, with any piece of it, as it ends.
unsafe impl Rail for Tcp {
    #[inline]
    fn limits(&self, _: Peer) -> Limits {
        Limits { max_payload: MAX_PAYLOAD, eager: MAX_PAYLOAD, lossless: false }
    }

    fn send(
        &mut self,
        peer: Peer,
        header: Header,
        payload: Source<'_>,
        urgency: Urgency,
    ) -> Result<(), Full> {
        let taken = self.write_frames::<1>(peer, &[(header, payload)], urgency == Urgency::Normal);
        if taken == 1 { Ok(()) } else { Err(Full) }
    }

    #[inline]
    fn prefers_batch(&mut self, peer: Peer) -> bool {
        let connection = self.links.get(peer).usable();
        connection.is_some_and(|it| self.burst.claims(peer, &it.run, &mut self.poller.push))
    }

    fn send_batch(&mut self, peer: Peer, frames: &[(Header, Source<'_>)]) -> usize {
        self.counters.batches += 1;
        self.burst.prolong(peer, &mut self.poller.push);
        self.write_frames::<BATCH_FRAMES>(peer, frames, false)
    }

    fn poll(&mut self) -> Option<Event<'_>> {
        self.end_burst();
        self.draining = None;
        self.help_handshakes();
        self.next_event()
    }

    fn front(&self) -> Option<Front<'_>> {
        let peer = self.unfinished?;
        let (header, len, bytes) = self.links.live(peer)?.inbox.front()?;
        Some(Front { peer, header, len, bytes })
    }

    fn drain(&mut self, peer: Peer) -> Option<Event<'_>> {
        self.next_event_from(peer)
    }

    fn close(&mut self, peer: Peer) {
        self.close_link(peer);
    }

    fn expose(&mut self, peer: Peer, bytes: Source<'static>) -> Option<RemoteKey> {
        self.last_exposure += 1;
        self.links.get(peer).exposures.insert(self.last_exposure, bytes);
        Some(RemoteKey([self.last_exposure, 0, 0, 0]))
    }

    fn foresee_read(&mut self, peer: Peer, RemoteKey([exposure, ..]): RemoteKey) {
        let link = self.links.get(peer);
        let bytes = link.exposures.get(&exposure).copied().filter(|bytes| !bytes.is_empty());
        let is_lone = link.exposures.len() == 1;
        if let Some((connection, bytes)) = link.usable().zip(bytes) {
            connection.outbox.lead_with(exposure, bytes, is_lone);
        }
    }

    fn release(&mut self, peer: Peer, key: RemoteKey) {
        // The peer's word that it has finished is not needed for safety.
        self.withdraw(peer, key);
    }

    fn withdraw(&mut self, peer: Peer, RemoteKey([exposure, ..]): RemoteKey) {
        let link = self.links.get(peer);
        link.exposures.remove(&exposure);
        if let Some(connection) = &mut link.live {
            connection.outbox.let_go(exposure);
        }
    }

    fn read(
        &mut self,
        peer: Peer,
        RemoteKey([exposure, ..]): RemoteKey,
        into: Sink<'static>,
        id: ReadId,
    ) -> Result<(), Declined> {
        let connection = self.links.get(peer).usable();
        let connection = connection.filter(|it| it.inbox.can_read()).ok_or(Declined)?;
        let missing = connection.inbox.expect(id, exposure, into);
        if !missing.is_empty() {
            connection.outbox.ask(exposure, missing);
            self.write_waiting(peer);
            self.uncork();
        }
        Ok(())
    }

    fn cancel_read(&mut self, peer: Peer, id: ReadId) {
        let link = self.links.get(peer);
        link.live.iter_mut().chain(&mut link.ended).for_each(|it| it.inbox.cancel(id));
    }

    fn reserve(&mut self, peer: Peer) -> Result<(), Scarce> {
        self.reserve_socket(peer)
    }

    fn sever(&mut self, peer: Peer, _: Path) {
        self.reset(peer);
    }

    fn health(&mut self, peer: Peer, _: Path) -> Option<Health> {
        self.links.live(peer)?.stream.health()
    }
}

impl Driven for Tcp {
    fn descriptors(&self) -> Vec<RawFd> {
        vec![self.poller.descriptor()]
    }

    fn arm(&mut self, interest: Interest) {
        self.poller.wake_for_data(interest != Interest::Attended);
        match interest {
            Interest::Attended => self.unlist_connections(),
            _ => self.enlist_connections(),
        }
    }

    fn service(&mut self) {
        self.stand_in.begin_turn(self.burst.polls, self.counters.copied());
        self.end_burst();
        self.tend_handshakes();
        // Only epoll can say that room has come, and need be watched for no longer.
        self.ask_epoll();
    }

    fn next_service(&self) -> Option<Duration> {
        // The other timers are among the descriptors.
        self.stand_in
            .wants_another(self.burst.polls, self.counters.copied())
            .then_some(STAND_IN_PAUSE)
    }

    fn is_flushed(&self) -> bool {
        let connections = self.connected.iter().filter_map(|&peer| self.links.live(peer));
        // Every stream is asked, because that also hastens its own acknowledgements.
        connections.filter(|it| !it.stream.is_settled() || it.outbox.is_mid_record()).count() == 0
    }

    fn counters(&self, report: &mut dyn FnMut(&'static str, u64)) {
        self.counters.report(report);
    }
}
