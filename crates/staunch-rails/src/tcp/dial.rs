//! The dialler's side of a new connection. A peer's addresses race, each a little behind the one
//! before, and each is tried again and again until one of them is proven.

use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use rustix::event::epoll::EventFlags;
use staunch_core::Peer;
use staunch_core::rail::Scarce;

use super::handshake::{Exchange, Hello, Verdict};
use super::link::is_shortage;
use super::poller::{Poller, Token};
use super::stream::{Stream, socket_for};
use super::tuning::{
    FIRST_PAUSE, HANDSHAKE_TIME, LONGEST_PAUSE, PAUSES_IN_AGE, QUIET_TIME, REDIAL_STEP_TIME,
    STAGGER,
};
use super::{Tcp, TcpError, address};
use crate::stall::explain_stall;

pub struct Dial {
    since: Instant,
    candidates: Vec<Candidate>,
}

struct Candidate {
    address: SocketAddr,
    attempt: Option<Attempt>,
    /// When the attempt is given up, or if there is none, when the next starts.
    due: Instant,
    pause: Duration,
    /// How long each step after the connect may take.
    step_time: Duration,
    failure: Option<io::Error>,
}

struct Attempt {
    exchange: Exchange,
    hello: Hello,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Connecting,
    Greeted,
    Responded,
}

impl Dial {
    /// While it has, that attempt is the only one.
    pub fn has_responded(&self) -> bool {
        self.candidates.iter().any(Candidate::has_responded)
    }

    fn longest_pause(&self, now: Instant) -> Duration {
        ((now - self.since) / PAUSES_IN_AGE).clamp(LONGEST_PAUSE[0], LONGEST_PAUSE[1])
    }

    fn abandon(&mut self, poller: &Poller, spare: impl Fn(&Candidate) -> bool) {
        for candidate in self.candidates.iter_mut().filter(|candidate| !spare(candidate)) {
            candidate.rest(poller, self.since);
        }
    }

    /// What went wrong with each address, if something has with all.
    fn failures(&self) -> Option<String> {
        let describe = |candidate: &Candidate| match candidate.failure.as_ref()? {
            error if error.kind() == io::ErrorKind::UnexpectedEof => Some(format!(
                "{} hung up, as another job or version would, or a rank behind a proxy",
                candidate.address
            )),
            error => Some(format!("{}: {error}", candidate.address)),
        };
        Some(self.candidates.iter().map(describe).collect::<Option<Vec<_>>>()?.join("; "))
    }
}

impl Candidate {
    fn has_responded(&self) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| attempt.stage == Stage::Responded)
    }

    fn rest(&mut self, poller: &Poller, until: Instant) {
        if let Some(attempt) = self.attempt.take() {
            poller.dismiss(attempt.exchange.stream);
        }
        self.due = until;
    }

    fn back_off(&mut self, poller: &Poller, now: Instant, longest: Duration) {
        // An attempt that ran out of time has waited long enough.
        let has_waited = self.attempt.is_some() && self.due <= now;
        self.rest(poller, if has_waited { now } else { now + self.pause });
        self.pause = (2 * self.pause).min(longest);
    }
}

impl Tcp {
    /// What `peer` published, in the order of trying.
    fn addresses_of(&mut self, peer: Peer) -> &[SocketAddr] {
        let link = self.links.get(peer);
        let published = link.addresses.get_or_insert_with(|| {
            (self.directory)(peer).and_then(|bytes| address::decode(&bytes)).unwrap_or_default()
        });
        address::sort(published, &self.subnets, link.winner);
        published
    }

    /// Makes the socket that a dial to `peer` will begin with, unless none is needed.
    pub(super) fn reserve_socket(&mut self, peer: Peer) -> Result<(), Scarce> {
        let link = self.links.get(peer);
        if link.live.is_some() || link.reserved.is_some() || self.dials.contains_key(&peer) {
            return Ok(());
        }
        let Some(&address) = self.addresses_of(peer).first() else { return Ok(()) };
        match socket_for(address) {
            Ok(socket) => self.links.get(peer).reserved = Some((address, socket)),
            Err(error) if is_shortage(&error) => {
                self.counters.descriptor_shortages += 1;
                return Err(Scarce);
            }
            // The dial goes on to the other addresses, and reports this if none works.
            Err(_) => {}
        }
        Ok(())
    }

    /// Sees to it that `peer`, which has no connection, is being dialled.
    #[cold]
    pub(super) fn want(&mut self, peer: Peer) {
        let link = self.links.get(peer);
        if link.closed || !link.ended.is_empty() || self.dials.contains_key(&peer) {
            return;
        }
        let step_time = if link.was_reached { REDIAL_STEP_TIME } else { HANDSHAKE_TIME };
        let published = self.addresses_of(peer);
        if published.is_empty() {
            return explain_stall!(
                "cannot dial rank {peer}, so messages wait: {}",
                TcpError::Address
            );
        }
        let since = Instant::now();
        let candidate = |(&address, place): (_, u32)| {
            let due = since + STAGGER * place;
            Candidate { address, attempt: None, due, pause: FIRST_PAUSE, step_time, failure: None }
        };
        let candidates = published.iter().zip(0..).map(candidate).collect();
        self.dials.insert(peer, Dial { since, candidates });
        self.run_dial(peer, since);
    }

    pub(super) fn stop_dial(&mut self, peer: Peer) {
        if let Some(mut dial) = self.dials.remove(&peer) {
            dial.abandon(&self.poller, |_| false);
        }
    }

    /// Takes every attempt as far as it can go, and starts those that are due.
    pub(super) fn run_dial(&mut self, peer: Peer, now: Instant) {
        let Some(mut dial) = self.dials.remove(&peer) else { return };
        let longest = dial.longest_pause(now);
        for index in 0..dial.candidates.len() {
            if dial.has_responded() && !dial.candidates[index].has_responded() {
                continue;
            }
            let candidate = &mut dial.candidates[index];
            match self.advance_attempt(peer, candidate, now, longest) {
                Ok(None) if candidate.has_responded() => {
                    dial.abandon(&self.poller, Candidate::has_responded);
                }
                Ok(None) => {}
                Ok(Some(verdict)) => {
                    self.links.get(peer).winner = Some(candidate.address);
                    if let Some(attempt) = candidate.attempt.take_if(|_| verdict.taken != 0) {
                        return self.establish(peer, attempt.exchange.stream, verdict.serial.get());
                    }
                    // The peer's own dial is about to arrive, or else it has given this rank up.
                    candidate.back_off(&self.poller, now, longest);
                    let (due, failure) = (candidate.due, io::Error::other("it declined"));
                    candidate.failure = Some(failure);
                    dial.candidates.iter_mut().for_each(|other| other.due = due);
                    break;
                }
                Err(error) => {
                    self.counters.failed_dials += 1;
                    self.note_shortage(&error);
                    candidate.back_off(&self.poller, now, longest);
                    candidate.failure = Some(error);
                    let mut later = dial.candidates[index + 1..].iter_mut();
                    if let Some(next) =
                        later.find(|it| it.attempt.is_none() && it.failure.is_none())
                    {
                        next.due = now;
                    }
                }
            }
        }
        if now - dial.since >= QUIET_TIME
            && !self.links.get(peer).was_reached
            && !dial.has_responded()
            && let Some(failures) = dial.failures()
        {
            explain_stall!(
                "rank {} cannot reach rank {peer} by tcp, and keeps trying; STAUNCH_INTERFACE \
                 chooses the network. It tried {failures}",
                self.identity.me
            );
        }
        let running =
            dial.candidates.iter().filter(|it| it.has_responded() == dial.has_responded());
        running.for_each(|candidate| self.poller.alarm.ring_by(candidate.due));
        self.dials.insert(peer, dial);
    }

    fn advance_attempt(
        &mut self,
        peer: Peer,
        candidate: &mut Candidate,
        now: Instant,
        connect_time: Duration,
    ) -> io::Result<Option<Verdict>> {
        if candidate.attempt.is_none() && candidate.due <= now {
            self.counters.dials += 1;
            let address = candidate.address;
            let is_own = address::is_own(address.ip(), &self.subnets);
            let hello = self.identity.hello(peer, address, is_own)?;
            let reserved = self.links.get(peer).reserved.take().filter(|(to, _)| *to == address);
            let socket = reserved.map_or_else(|| socket_for(address), |(_, socket)| Ok(socket))?;
            let exchange = Exchange::new(Stream::connect(socket, address)?);
            self.poller.watch(&exchange.stream, Token::Dial(peer), EventFlags::OUT)?;
            candidate.attempt = Some(Attempt { exchange, hello, stage: Stage::Connecting });
            candidate.due = now + connect_time;
        }
        let Some(Attempt { exchange, hello, stage }) = &mut candidate.attempt else {
            return Ok(None);
        };
        match *stage {
            Stage::Connecting => {
                if exchange.try_send(hello)? {
                    self.poller.change(&exchange.stream, Token::Dial(peer), EventFlags::IN);
                    (*stage, candidate.due) = (Stage::Greeted, now + candidate.step_time);
                }
            }
            Stage::Greeted => {
                if let Some(challenge) = exchange.receive()? {
                    self.last_serial += 1;
                    let response = self.identity.respond(hello, &challenge, self.last_serial);
                    let unproven = || io::Error::other("it did not prove the job's secret");
                    exchange.send(&response.ok_or_else(unproven)?)?;
                    (*stage, candidate.due) = (Stage::Responded, now + candidate.step_time);
                }
            }
            Stage::Responded => {
                if let Some(verdict) = exchange.receive()? {
                    return Ok(Some(verdict));
                }
            }
        }
        match *stage {
            _ if now < candidate.due => Ok(None),
            Stage::Connecting => Err(io::Error::other("no answer")),
            _ => {
                candidate.step_time = (2 * candidate.step_time).min(HANDSHAKE_TIME);
                Err(io::Error::other("connected, but then no answer"))
            }
        }
    }
}
