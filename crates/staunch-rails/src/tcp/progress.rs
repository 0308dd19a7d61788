//! Visits connections in turn. A visit receives once, reports all that came, and writes what waits.

use std::time::Instant;

use staunch_core::Peer;
use staunch_core::memory::Sink;
use staunch_core::rail::Event;

use super::Tcp;
use super::inbox::{Arrival, Garbled};
use super::poller::Token;
use super::tuning::{DIRECT_CONNECTIONS, DRAIN_SLACK_BYTES, LOOK_PAUSE, STEP_PAUSE};

impl Tcp {
    /// Accepts, takes every handshake as far as it can go, and runs their timers.
    pub(super) fn tend_handshakes(&mut self) {
        let now = Instant::now();
        self.tended_at = now;
        for token in self.poller.ready_tokens() {
            match token {
                Token::Wake => {}
                Token::Listener(index) => self.accept(index, now),
                Token::Guest(id) => self.hear_guest(id),
                Token::Dial(peer) => self.run_dial(peer, now),
            }
        }
        if self.dials.is_empty() && self.guests.is_empty() && self.listeners_rest_until.is_none() {
            self.poller.alarm.clear();
        } else if self.poller.alarm.is_due(now) {
            self.poller.alarm.clear();
            self.time_guests(now);
            let dialled: Vec<_> = self.dials.keys().copied().collect();
            dialled.into_iter().for_each(|peer| self.run_dial(peer, now));
        }
    }

    /// Callers tend them too, now and then: several busy threads can keep the keeper from the lock.
    #[inline]
    pub(super) fn help_handshakes(&mut self) {
        let is_shaking = !(self.dials.is_empty() && self.guests.is_empty());
        let pause = if is_shaking { STEP_PAUSE } else { LOOK_PAUSE };
        if (is_shaking || !self.connected.is_empty()) && self.tended_at.elapsed() >= pause {
            self.tend_handshakes();
        }
    }

    #[inline]
    pub(super) fn enqueue(&mut self, peer: Peer) {
        let link = self.links.get(peer);
        link.allowance = link.allowance.max(1);
        if !std::mem::replace(&mut link.is_queued, true) {
            self.queue.push_back(peer);
        }
    }

    /// Queues the connections that epoll names.
    pub(super) fn ask_epoll(&mut self) {
        for (peer, has_room) in self.poller.ready_peers() {
            let live = self.links.get(peer).live.as_mut();
            if let Some(connection) = live.filter(|it| has_room && it.outbox.is_idle()) {
                connection.watch_room(&self.poller, peer, false);
            }
            self.enqueue(peer);
        }
    }

    /// Ends the visits under way, and then makes at most one round.
    #[inline]
    pub(super) fn next_event(&mut self) -> Option<Event<'static>> {
        if let Some(event) = self.visit_queued() {
            return Some(event);
        }
        if self.connected.len() > DIRECT_CONNECTIONS {
            self.ask_epoll();
        } else {
            (0..self.connected.len()).for_each(|index| self.enqueue(self.connected[index]));
        }
        self.visit_queued()
    }

    #[inline]
    fn visit_queued(&mut self) -> Option<Event<'static>> {
        while let Some(&peer) = self.queue.front() {
            if let Some(event) = self.take_in(peer) {
                return Some(event);
            }
            self.queue.pop_front();
            self.links.get(peer).is_queued = false;
            // A write that fails queues the link again.
            self.write_waiting(peer);
        }
        None
    }

    pub(super) fn next_event_from(&mut self, peer: Peer) -> Option<Event<'static>> {
        if self.draining.replace(peer) != Some(peer) {
            // The peer may have sent frames behind a verdict that this end has yet to read.
            if self.dials.get(&peer).is_some_and(|dial| dial.has_responded()) {
                self.run_dial(peer, Instant::now());
            }
            self.enqueue(peer);
            let link = self.links.get(peer);
            link.allowance =
                link.live.as_ref().map_or(0, |it| it.stream.unread() + DRAIN_SLACK_BYTES);
        }
        let event = self.take_in(peer);
        self.draining = event.map(|_| peer);
        event
    }

    /// The next event from `peer`, whose payload lasts until this is next called or the link closes.
    #[inline]
    fn take_in(&mut self, peer: Peer) -> Option<Event<'static>> {
        loop {
            let link = self.links.get(peer);
            let has_ended = !link.ended.is_empty();
            let connection = link.ended.front_mut().or(link.live.as_mut())?;
            if connection.is_spent {
                return self.report_end(peer);
            }
            let inbox = &mut connection.inbox;
            let sound = match inbox.next(&mut self.counters) {
                Ok(Some(Arrival::Frame(header, payload))) => {
                    // SAFETY: only this function and a close touch or free the inbox's buffer.
                    let payload = unsafe { payload.detach() };
                    return Some(Event::Frame { peer, header, payload });
                }
                Ok(Some(Arrival::Read { id, whole })) => {
                    self.counters.failed_reads += u64::from(!whole);
                    return Some(Event::Read { id, whole });
                }
                Ok(Some(Arrival::Request { exposure, range })) => {
                    connection.outbox.serve(exposure, range)
                }
                Ok(Some(Arrival::UnwantedLead { exposure })) => {
                    connection.outbox.report_waste(exposure);
                    Ok(())
                }
                Ok(Some(Arrival::Waste { exposure })) => {
                    connection.outbox.on_waste(exposure);
                    Ok(())
                }
                Ok(None) if link.allowance == 0 && !has_ended => {
                    self.unfinished = inbox.front().map_or(self.unfinished, |_| Some(peer));
                    inbox.tidy(&mut self.buffers);
                    return None;
                }
                Ok(None) => {
                    let stream = &connection.stream;
                    let read = |first: Sink<'_>, second: Sink<'_>| stream.read(first, second);
                    match inbox.receive(read, &mut self.buffers, &mut self.counters) {
                        Ok(0) | Err(_) if has_ended => connection.is_spent = true,
                        Ok(0) => {
                            link.allowance = 0;
                            inbox.tidy(&mut self.buffers);
                            return None;
                        }
                        Ok(_) if has_ended => {}
                        Ok(len) => link.allowance = link.allowance.saturating_sub(len),
                        Err(error) => self.reset_after(peer, &error),
                    }
                    Ok(())
                }
                Err(Garbled) => Err(Garbled),
            };
            if sound.is_err() {
                self.discard_garbled(peer, has_ended);
            }
        }
    }

    #[cold]
    fn discard_garbled(&mut self, peer: Peer, has_ended: bool) {
        tracing::warn!(peer, "a tcp connection carried a garbled record, and is reset");
        self.counters.garbled_records += 1;
        if !has_ended {
            self.reset(peer);
        }
        self.links.get(peer).ended.iter_mut().take(1).for_each(|ended| ended.is_spent = true);
    }

    /// Fails the reads of the oldest ended connection one by one, and then reports its break.
    #[cold]
    fn report_end(&mut self, peer: Peer) -> Option<Event<'static>> {
        let ended = &mut self.links.get(peer).ended;
        if let Some(id) = ended.front_mut()?.inbox.abandon() {
            self.counters.failed_reads += 1;
            return Some(Event::Read { id, whole: false });
        }
        let mut connection = ended.pop_front()?;
        connection.inbox.tidy(&mut self.buffers);
        self.poller.remove(&connection.stream);
        Some(Event::Broken { peer })
    }

    #[inline]
    pub(super) fn write_waiting(&mut self, peer: Peer) {
        let link = self.links.get(peer);
        let Some(connection) = link.live.as_mut().filter(|it| !it.outbox.is_idle()) else { return };
        match connection.outbox.advance(&connection.stream, &link.exposures, &mut self.counters) {
            Ok(()) if connection.outbox.is_idle() => {}
            Ok(()) => connection.watch_room(&self.poller, peer, true),
            Err(error) => self.reset_after(peer, &error),
        }
    }
}
