//! The two contracts, in terms of the other files.

use std::os::fd::RawFd;
use std::time::{Duration, Instant};

use staunch_core::Peer;
use staunch_core::memory::{Sink, Source};
use staunch_core::rail::{
    Access, AccessId, Declined, Event, Full, Header, Limits, Opening, Path, Rail, ReadId,
    RemoteKey, Urgency,
};

use super::Fabric;
use super::alarm::Alarm;
use super::provider::Endpoint;
use super::tuning::{EAGER_BYTES, LOOK_PAUSES, POLLS_PER_CLOCK, pause};
use super::wire::MAX_PAYLOAD;
use crate::errand::Errand;
use crate::{Driven, Interest};

// SAFETY: a reported frame is freed only by `take_back`, which only `poll` and `drain` call. A send
// copies its payload. A transfer names only its own memory, and is reported or forgotten only once
// the provider has completed its pieces or its endpoint is closed. Peers may write only to a window.
// A window or an exposure that may be in use ends by closing the endpoint that serves it.
unsafe impl Rail for Fabric {
    #[inline]
    fn limits(&self, _: Peer) -> Limits {
        Limits { max_payload: MAX_PAYLOAD, eager: EAGER_BYTES, lossless: false }
    }

    #[inline]
    fn send(
        &mut self,
        peer: Peer,
        header: Header,
        payload: Source<'_>,
        _: Urgency,
    ) -> Result<(), Full> {
        assert!(payload.len() <= MAX_PAYLOAD, "the payload exceeds the rail's limit");
        self.send_frame(peer, header, payload)
    }

    #[inline]
    fn poll(&mut self) -> Option<Event<'_>> {
        self.inbox.take_back();
        self.draining = None;
        if self.ready.is_empty() {
            self.polls = self.polls.wrapping_add(1);
            if self.polls.is_multiple_of(POLLS_PER_CLOCK) && self.alarm.due().is_some() {
                self.run_timers(Instant::now());
            }
            self.progress();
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
        let Some(index) = self.ready.iter().position(|(from, _)| *from == peer) else {
            self.draining = None;
            return None;
        };
        let (_, ready) = self.ready.remove(index)?;
        self.report(peer, ready)
    }

    fn close(&mut self, peer: Peer) {
        // The provider may hold puts of its that have yet to land.
        if self.links.get(peer).is_some() && self.transfers.windows.are_served() {
            self.retire();
        }
        if let Some(link) = self.links.get(peer) {
            self.shares.forget_injects(&mut link.holding);
        }
        self.links.close(peer);
        self.forget_events(peer);
    }

    fn expose(&mut self, peer: Peer, bytes: Source<'static>) -> Option<RemoteKey> {
        self.expose_to(peer, bytes)
    }

    fn release(&mut self, _: Peer, key: RemoteKey) {
        self.end_exposure(key, true);
    }

    fn withdraw(&mut self, _: Peer, key: RemoteKey) {
        self.end_exposure(key, false);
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
        self.add_window(bytes)
    }

    fn window_key(&mut self, window: Opening) -> Option<RemoteKey> {
        self.key_of(window)
    }

    fn close_window(&mut self, window: Opening, is_settled: bool) {
        self.remove_window(window, is_settled);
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
        self.links.get(peer).map_or(0, |link| link.lost_puts)
    }

    fn shut_out(&mut self, _: Peer, lost: u64) {
        self.end_generation(lost);
    }

    fn sever(&mut self, peer: Peer, _: Path) {
        // Frames that have arrived outlive the break.
        self.harvest_all();
        if self.links.get(peer).is_some_and(|link| link.is_up) {
            self.break_connection(peer);
        }
        self.leave_for_keeper();
    }
}

/// Has an endpoint wake the keeper, or not. Gives what [`Endpoint::prepare_to_wait`] does.
fn listen<T: Copy>(alarm: &mut Alarm, endpoint: &mut Endpoint<T>, wanted: bool) -> Option<bool> {
    let state = if wanted { endpoint.prepare_to_wait() } else { None };
    let descriptor = endpoint.descriptor()?;
    if state.is_none() {
        alarm.ignore(descriptor);
    }
    state.filter(|_| alarm.heed(descriptor))
}

impl Fabric {
    /// After completions were taken outside `poll`, since the caller may never poll.
    fn leave_for_keeper(&self) {
        if !self.ready.is_empty() {
            self.alarm.ring();
        }
    }

    /// Whether both endpoints will wake the keeper, or `None` if one cannot.
    fn listen(&mut self, wanted: bool) -> Option<bool> {
        let frames = listen(&mut self.alarm, &mut self.endpoint, wanted);
        let reads = self.transfers.endpoint.as_mut();
        let reads = reads.map_or(Some(true), |reads| listen(&mut self.alarm, reads, wanted));
        Some(frames? & reads?)
    }

    /// Has the keeper look again by itself, the sooner the more lately something happened.
    fn look_again(&mut self) {
        let (now, activity) =
            (Instant::now(), self.counters.completions + self.counters.frames_sent);
        if activity != self.last_activity.0 || self.transfers.is_busy() {
            self.last_activity = (activity, now);
        }
        self.alarm.ring_by(now + pause(now - self.last_activity.1, LOOK_PAUSES));
    }
}

impl Driven for Fabric {
    fn descriptors(&self) -> Vec<RawFd> {
        vec![self.alarm.descriptor()]
    }

    fn arm(&mut self, interest: Interest) {
        self.interest = interest;
        if interest == Interest::Attended {
            self.listen(false);
            return;
        }
        self.post_receives();
        let mut is_armed = self.listen(true);
        if is_armed == Some(false) {
            self.harvest_all();
            is_armed = self.listen(true);
        }
        match is_armed {
            Some(true) => {}
            Some(false) => self.alarm.ring(),
            None => self.look_again(),
        }
    }

    fn service(&mut self) {
        // What has arrived comes before any verdict on its lateness.
        self.harvest_all();
        let now = Instant::now();
        self.alarm.quiet(now);
        self.run_timers(now);
        self.endpoint.discard_events();
        self.transfers.endpoint.iter_mut().for_each(Endpoint::discard_events);
        self.transfers.kept.tidy();
        self.retire_if_still_registered();
    }

    fn unpin(&mut self) {
        self.transfers.kept.clear();
        self.retire_if_still_registered();
    }

    fn next_service(&self) -> Option<Duration> {
        self.alarm.due().map(|due| due.saturating_duration_since(Instant::now()))
    }

    fn is_flushed(&self) -> bool {
        self.check_flushed()
    }

    fn counters(&self, report: &mut dyn FnMut(&'static str, u64)) {
        self.counters.report(report);
    }
}
