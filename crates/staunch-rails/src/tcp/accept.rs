//! The listener's side of a new connection, which is a guest until it is proven.

use std::io;
use std::time::Instant;

use rustix::event::epoll::EventFlags;

use super::Tcp;
use super::handshake::{Challenge, Exchange, Hello, Objection, Preamble, Response, Verdict};
use super::poller::Token;
use super::stream::Stream;
use super::tuning::{ACCEPT_BATCH, ACCEPT_PAUSE, GUEST_GRACE, HANDSHAKE_TIME, MAX_GUESTS};

pub struct Guest {
    exchange: Exchange,
    challenged: Option<(Hello, Challenge)>,
    /// When its next packet became due.
    since: Instant,
}

enum Hearing {
    Pending,
    Proven(Hello, Response),
    Refused,
}

impl Tcp {
    pub(super) fn accept(&mut self, listener: u32, now: Instant) {
        for taken in 0..ACCEPT_BATCH {
            if !self.make_place(now) {
                return self.rest_listeners(now);
            }
            let accepted = Stream::accept(&self.listeners[listener as usize]);
            match accepted.and_then(|stream| self.admit(stream, now)) {
                Ok(()) => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                // The kernel wants a free descriptor even to say that no one else waits. If someone
                // does, the listener is still readable.
                Err(_) if taken > 0 => return,
                Err(error) => {
                    self.note_shortage(&error);
                    return self.rest_listeners(now);
                }
            }
        }
    }

    /// Connections stay in the kernel's queue meanwhile, and do not keep the keeper awake.
    fn rest_listeners(&mut self, now: Instant) {
        self.watch_listeners(EventFlags::empty());
        self.listeners_rest_until = Some(now + ACCEPT_PAUSE);
        self.poller.alarm.ring_by(now + ACCEPT_PAUSE);
    }

    fn watch_listeners(&self, flags: EventFlags) {
        for (listener, index) in self.listeners.iter().zip(0..) {
            self.poller.change(listener, Token::Listener(index), flags);
        }
    }

    /// Says whether another guest may come in. A member says hello at once, and dials again if it
    /// is put out.
    fn make_place(&mut self, now: Instant) -> bool {
        if self.guests.len() >= MAX_GUESTS {
            let slow = self.guests.iter().filter(|(_, guest)| guest.since + GUEST_GRACE <= now);
            let worst = slow.min_by_key(|(_, guest)| (guest.challenged.is_some(), guest.since));
            if let Some(guest) = worst.map(|(&id, _)| id).and_then(|id| self.guests.remove(&id)) {
                self.counters.refused_excess += 1;
                self.poller.dismiss(guest.exchange.stream);
            }
        }
        self.guests.len() < MAX_GUESTS
    }

    fn admit(&mut self, stream: Stream, now: Instant) -> io::Result<()> {
        self.last_guest = self.last_guest.wrapping_add(1);
        let id = self.last_guest;
        self.poller.watch(&stream, Token::Guest(id), EventFlags::IN)?;
        self.guests
            .insert(id, Guest { exchange: Exchange::new(stream), challenged: None, since: now });
        self.poller.alarm.ring_by(now + HANDSHAKE_TIME);
        self.hear_guest(id);
        Ok(())
    }

    pub(super) fn hear_guest(&mut self, id: u32) {
        let Some(mut guest) = self.guests.remove(&id) else { return };
        match self.examine(&mut guest) {
            Ok(Hearing::Pending) => _ = self.guests.insert(id, guest),
            Ok(Hearing::Proven(hello, response)) => {
                self.give_verdict(guest.exchange, &hello, &response)
            }
            // A guest that hangs up may be a member that has found a better connection.
            Ok(Hearing::Refused) | Err(_) => self.poller.dismiss(guest.exchange.stream),
        }
    }

    fn examine(&mut self, guest: &mut Guest) -> io::Result<Hearing> {
        if let Some((hello, challenge)) = &guest.challenged {
            let Some(response) = guest.exchange.receive()? else { return Ok(Hearing::Pending) };
            if self.identity.accepts(hello, challenge, &response) {
                return Ok(Hearing::Proven(*hello, response));
            }
            self.counters.refused_proofs += 1;
            return Ok(Hearing::Refused);
        }
        let hello = guest.exchange.receive()?;
        let judgement = match &hello {
            Some(hello) => self.identity.judge(hello, guest.exchange.stream.local_address()?),
            // Another version's hello may be shorter.
            None => guest.exchange.front().map_or(Ok(()), Preamble::judge),
        };
        if let Err(objection) = judgement {
            *match objection {
                Objection::Stranger => &mut self.counters.refused_strangers,
                Objection::Version => &mut self.counters.refused_versions,
                Objection::Job => &mut self.counters.refused_jobs,
                Objection::Relayed => &mut self.counters.refused_relays,
            } += 1;
            return Ok(Hearing::Refused);
        }
        let Some(hello) = hello else { return Ok(Hearing::Pending) };
        let challenge = self.identity.challenge(&hello)?;
        guest.exchange.send(&challenge)?;
        (guest.challenged, guest.since) = (Some((hello, challenge)), Instant::now());
        Ok(Hearing::Pending)
    }

    fn give_verdict(&mut self, exchange: Exchange, hello: &Hello, response: &Response) {
        let (peer, serial) = (hello.from.get(), response.serial.get());
        let ours_wins = self.identity.me < peer
            && self.dials.get(&peer).is_some_and(|dial| dial.has_responded());
        self.links.grow(peer + 1);
        let link = self.links.get(peer);
        let taken = !ours_wins && !link.closed && serial > link.void_serial;
        let verdict = Verdict { taken: taken.into(), serial: self.last_serial.into() };
        if exchange.send(&verdict).is_ok() && taken {
            self.stop_dial(peer);
            self.establish(peer, exchange.stream, serial);
        } else {
            self.poller.dismiss(exchange.stream);
        }
    }

    /// Ends the waits that are over, and sets the alarm for the others.
    pub(super) fn time_guests(&mut self, now: Instant) {
        for (_, guest) in self.guests.extract_if(|_, guest| guest.since + HANDSHAKE_TIME <= now) {
            self.counters.refused_idle += 1;
            self.poller.dismiss(guest.exchange.stream);
        }
        if self.listeners_rest_until.take_if(|until| *until <= now).is_some() {
            self.watch_listeners(EventFlags::IN);
        }
        let deadlines = self.guests.values().map(|guest| guest.since + HANDSHAKE_TIME);
        if let Some(next) = deadlines.chain(self.listeners_rest_until).min() {
            self.poller.alarm.ring_by(next);
        }
    }
}
