//! The sender's side of a message.
//!
//! ```text
//!  short, with credit    Eager ───────────▶
//!  short, synchronous    OfferInline ─────▶  ◀── Taken
//!  readable by the rail  OfferExposed ────▶  (read)  ◀── Taken
//!  otherwise, and after  Offer ───────────▶  ◀── Pull   Chunk, Chunk, ... ──▶
//!  a read that failed                        (long, on a network)  ◀── Taken
//! ```

use zerocopy::IntoBytes;

use super::communicator::Gate;
use super::link::Outgoing;
use super::request::{Owner, State};
use super::{CommId, Engine, RequestId};
use crate::datatype::ScatteredSource;
use crate::memory::Source;
use crate::rail::{Full, Rail, RemoteKey, Steps, Urgency};
use crate::tuning::TURNS_IN_SEND;
use crate::wire::{Context, Kind, Label, OfferBody, PiggybackBody, PullBody};
use crate::{Fault, Outcome, Peer, Rank, Tag, Value, Way};

/// When a send may end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendMode {
    /// As soon as its buffer is free.
    Standard,
    /// Only once a receive has matched it.
    Synchronous,
}

#[derive(Clone, Copy)]
pub(super) struct Outbound {
    pub peer: Peer,
    pub tag: Tag,
    pub context: Context,
    pub data: Source<'static>,
    pub mode: SendMode,
    /// Its request has a piggyback.
    pub laden: bool,
}

impl Outbound {
    /// Whether an eager frame with its data alone would do.
    #[inline]
    pub fn is_simple(&self) -> bool {
        self.mode == SendMode::Standard && !self.laden
    }

    pub fn label(&self, kind: Kind) -> Label {
        Label { kind, tag: self.tag, subject: self.context.0 }
    }
}

impl<R: Rail> Engine<R> {
    /// Does a standard send at once and without a request, if it can. If not, nothing happened.
    #[inline(always)]
    pub fn try_send(&mut self, comm: CommId, to: Rank, tag: Tag, data: Source<'_>) -> bool {
        let comm = self.comm(comm);
        comm.gate == Gate::Open && self.try_eager(comm.peers.peer(to), comm.messages, tag, data)
    }

    /// Starts a send. Any fault is in its outcome.
    pub fn start_send(
        &mut self,
        comm: CommId,
        to: Rank,
        tag: Tag,
        data: Source<'static>,
        mode: SendMode,
    ) -> RequestId {
        let submit = |engine: &mut Self, message| engine.submit(comm, Owner::Caller, message);
        self.admit_send(comm, (to, tag), data, mode, submit)
    }

    /// Has `submit` make the request, unless the send fails at once.
    #[inline(always)]
    pub(super) fn admit_send(
        &mut self,
        comm: CommId,
        (to, tag): (Rank, Tag),
        data: Source<'static>,
        mode: SendMode,
        submit: impl FnOnce(&mut Self, Outbound) -> RequestId,
    ) -> RequestId {
        let state = self.comm(comm);
        let (peer, gate, context) = (state.peers.peer(to), state.gate, state.messages);
        let laden = gate != Gate::Open && state.is_laden();
        let mut admission = self.room_for(1).and_then(|()| self.reserve_link(peer));
        if gate == Gate::Wary {
            admission = admission.and_then(|()| self.use_peer(comm, peer, true));
        }
        if let Err(fault) = admission {
            return self.stillborn(comm, fault);
        }
        let message = Outbound { peer, context, tag, data, mode, laden };
        let id = self.unless_halted(comm, |engine| submit(engine, message));
        if !self.is_done(id) {
            self.serve_earlier_sends(id, peer, data.len());
        }
        id
    }

    /// Earlier sends may be waiting for this end to hear of a pull or of room. A long send can
    /// afford the poll, and they then travel while the program prepares its next.
    fn serve_earlier_sends(&mut self, id: RequestId, peer: Peer, len: usize) {
        let mut len = self.scattered_source(id).map_or(len, ScatteredSource::left);
        let (state, tuning) = (self.request(id).state, self.config.tuning);
        let is_held = self.link(peer).is_some_and(|it| it.held > 0);
        // On one host, huge messages do better in a burst, which is stored round the caches.
        let awaits_burst = tuning.is_huge(len) && self.carrier(peer).is_none();
        if !tuning.is_bulky(len)
            || awaits_burst
            || is_held
            || self.requests.len() == 1
            || matches!(state, State::Uncopied { .. })
        {
            return;
        }
        if let (State::Offered { key: Some(_), .. }, Some(link)) = (state, self.link(peer)) {
            // Exposed data mostly travels without this end's help, so a window of it shares turns.
            link.unserved += len;
            if link.unserved < tuning.replay_bytes {
                return;
            }
            len = std::mem::take(&mut link.unserved);
        }
        self.is_starting_send = true;
        // A turn moves about a slice. With fewer, the data would pile up and leave the caches.
        for _ in 0..len.div_ceil(tuning.slice_bytes).min(TURNS_IN_SEND) {
            self.catch_up();
        }
        self.is_starting_send = false;
    }

    #[inline(always)]
    pub(super) fn try_eager(
        &mut self,
        peer: Peer,
        context: Context,
        tag: Tag,
        data: Source<'_>,
    ) -> bool {
        let Some(link) = &mut self.links[peer as usize] else { return false };
        let label = Label { kind: Kind::Eager, tag, subject: context.0 };
        let sent = link.backlog.is_empty()
            && link.channel.may_send_eagerly(data.len())
            && link.channel.send(&mut self.rail, label, data, Urgency::Normal).is_ok();
        if sent {
            link.channel.credit.spend(data.len());
        }
        sent
    }

    pub(super) fn submit(&mut self, comm: CommId, owner: Owner, message: Outbound) -> RequestId {
        let id = self.add_request(comm, owner, State::Queued { message, key: None });
        self.dispatch_send(id, message);
        id
    }

    /// Sends a new request's envelope, now or in its turn.
    pub(super) fn dispatch_send(&mut self, id: RequestId, message: Outbound) {
        if message.laden {
            self.extra_mut(id).piggyback = self.comm(self.comm_of(id)).piggyback;
        }
        let may_batch = self.request(id).owner == Owner::Caller && message.is_simple();
        match self.link(message.peer).map(|link| link.backlog.is_empty()) {
            None => self.finish(id, Fault::ProcFailed(message.peer).into()),
            Some(_) if may_batch && self.hold_for_batch(id, message.peer, message.data.len()) => {}
            Some(true) if self.send_envelope(id, message, None).is_ok() => {}
            Some(_) => {
                // No batch can take this along, so the one before it has nothing to wait for.
                self.link(message.peer).into_iter().for_each(|link| link.held = 0);
                self.enqueue(message.peer, Outgoing::Message(id));
            }
        }
    }

    /// Sends a queued message's first frame, by the protocol that suits it now.
    pub(super) fn send_envelope(
        &mut self,
        id: RequestId,
        message: Outbound,
        mut key: Option<RemoteKey>,
    ) -> Result<(), Full> {
        let Outbound { peer, data, .. } = message;
        let scattered = self.scattered_source(id).map(ScatteredSource::left);
        let len = scattered.unwrap_or(data.len());
        let is_costly_to_keep = self.config.tuning.is_bulky(len) && self.carrier(peer).is_some();
        let may_copy_late = is_costly_to_keep && self.request(id).owner == Owner::Caller;
        let link = &mut **self.links[peer as usize].as_mut().ok_or(Full)?;
        let channel = &mut link.channel;
        if !channel.has_room() {
            // Before any data is packed in vain.
            return Err(Full);
        }
        let is_short = len <= channel.limits.eager;
        let has_credit = channel.may_send_eagerly(len);
        // One that an earlier attempt exposed stays an offer, though credit may have come since.
        let may_bring_data = has_credit && key.is_none();
        if may_bring_data && message.is_simple() {
            let label = message.label(Kind::Eager);
            match self.requests.extra(id).and_then(|extra| extra.source.as_ref()) {
                Some(data) => {
                    channel.send_packed(&mut self.rail, label, data, Steps::packing(len))?
                }
                None if may_copy_late => return self.send_uncopied(id, message),
                None => channel.send(&mut self.rail, label, data, Urgency::Normal)?,
            }
            channel.credit.spend(len);
            self.finish(id, Outcome::DONE);
            return Ok(());
        }

        // These bodies cost a copy more, so where an offer is cheap it pays from two chunks on.
        let is_offer_cheaper = channel.limits.lossless && len > 2 * self.config.tuning.piece_bytes;
        let with_data = may_bring_data && !is_offer_cheaper;
        let is_standard = message.mode == SendMode::Standard;
        let body = &mut self.frame_buffer;
        body.clear();
        if message.laden {
            body.resize(size_of::<PiggybackBody>(), 0);
        }
        let max_payload = channel.limits.max_payload;
        let is_eager = with_data && is_standard && body.len() + len <= max_payload;
        if !is_eager {
            body.extend(OfferBody { send: id.0, len: len as u64 }.as_bytes());
        }
        let inline = with_data && body.len() + len <= max_payload;
        let may_expose = !is_short || is_offer_cheaper || is_costly_to_keep && !inline;
        if may_expose && scattered.is_none() && key.is_none() && channel.way() == Way::BEST {
            key = self.rail.expose(peer, data);
            if self.config.notices && !channel.limits.lossless {
                link.transfers.push(id);
            }
        }
        let kind = if inline {
            match self.requests.extra(id).and_then(|extra| extra.source.as_ref()) {
                Some(source) => source.append_to(body),
                None => data.append_to(body),
            }
            if is_eager { Kind::Eager } else { Kind::OfferInline }
        } else if let Some(key) = key {
            body.extend(key.as_bytes());
            if channel.way() == Way::BEST {
                self.rail.foresee_read(peer, key);
            }
            Kind::OfferExposed
        } else {
            Kind::Offer
        };
        let kind = match self.requests.extra(id).filter(|_| message.laden) {
            Some(extra) => extra.piggyback.wrap(kind, body),
            None => kind,
        };
        let sent =
            channel.send(&mut self.rail, message.label(kind), body[..].into(), Urgency::Normal);
        if sent.is_ok() && inline {
            channel.credit.spend(len);
        }
        if sent.is_ok() && is_eager {
            self.finish(id, Outcome::DONE);
            return Ok(());
        }
        self.counters.sends_without_credit += u64::from(sent.is_ok() && is_short && !has_credit);
        self.request_mut(id).state = match sent {
            Ok(()) => State::Offered { message, key, refused: false, retracting: false },
            // The exposure is kept for the next attempt, because it may have cost a registration.
            Err(Full) => State::Queued { message, key },
        };
        if sent.is_ok() && !inline && scattered.is_some() && self.carrier(peer).is_some() {
            self.pack_early(peer, id);
        }
        sent
    }

    /// Asks the receiver to drop an offer that it has not matched.
    pub(super) fn retract(&mut self, id: RequestId) {
        let State::Offered { message, refused, retracting, .. } = &mut self.request_mut(id).state
        else {
            return;
        };
        if *refused {
            self.finish(id, Value::Cancelled.into());
        } else if !std::mem::replace(retracting, true) {
            let message = *message;
            let len = self.scattered_source(id).map_or(message.data.len(), ScatteredSource::left);
            let (label, body) =
                (message.label(Kind::Retract), OfferBody { send: id.0, len: len as u64 });
            self.send_control(message.peer, label, body.as_bytes(), Urgency::Urgent);
        }
    }

    /// The receiver has answered an offer, and will not read it again. `None` if the send has
    /// ended meanwhile.
    fn close_offer(
        &mut self,
        peer: Peer,
        id: RequestId,
        is_read_lost: bool,
    ) -> Option<(Outbound, bool)> {
        let Some(State::Offered { message, key, retracting, .. }) = self.state_of(id) else {
            return None;
        };
        if message.peer != peer {
            return None;
        }
        match key {
            // The adapter here may still be serving it, if the answer has come by another path.
            Some(key) if is_read_lost => self.rail.withdraw(peer, key),
            Some(key) => self.rail.release(peer, key),
            None => {}
        }
        Some((message, retracting))
    }

    pub(super) fn on_taken(&mut self, from: Peer, id: RequestId) {
        match self.state_of(id) {
            Some(State::Streaming { peer, is_lent: true, .. }) if peer == from => {
                self.interrupt(id, Outcome::DONE);
            }
            _ => self.on_answer(from, id, Outcome::DONE),
        }
    }

    pub(super) fn on_answer(&mut self, peer: Peer, id: RequestId, outcome: Outcome) {
        if self.close_offer(peer, id, false).is_some() {
            self.finish(id, outcome);
        }
    }

    pub(super) fn on_refused(&mut self, peer: Peer, id: RequestId) {
        let Some((message, retracting)) = self.close_offer(peer, id, false) else { return };
        let request = self.request_mut(id);
        if retracting {
            self.finish(id, Value::Cancelled.into());
        } else if request.owner == Owner::Caller {
            // Not an error yet: the program may still cancel it.
            request.state = State::Offered { message, key: None, refused: true, retracting };
        } else {
            self.finish(id, Fault::Left(peer).into());
        }
    }

    pub(super) fn on_pull(&mut self, peer: Peer, id: RequestId, pull: PullBody, was_read: bool) {
        let is_read_lost = was_read && self.carrier(peer).is_some();
        let Some((message, _)) = self.close_offer(peer, id, is_read_lost) else { return };
        let rest = message.data.part(0, pull.len as usize);
        let mut len = rest.len();
        if let Some(source) = self.requests.extra_mut(id).and_then(|extra| extra.source.as_mut()) {
            source.truncate(pull.len as usize);
            len = source.left();
        }
        let (receive, is_lent) = (pull.receive, self.is_lent(peer, len));
        self.request_mut(id).state = State::Streaming { peer, receive, rest, is_lent };
        if let Some(link) = self.link(peer) {
            link.streams.push_back(id);
        }
        self.mark_busy(peer);
    }
}
