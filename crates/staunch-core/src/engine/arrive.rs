//! The receiver's side of a message, from its first frame to its last byte.

use zerocopy::IntoBytes;

use super::dispatch::Frame;
use super::link::Outgoing;
use super::request::{Owner, State};
use super::stored::{Access, Arrival, Stored};
use super::{Engine, RequestId};
use crate::matching::{Pattern, Position};
use crate::memory::{Sink, Source};
use crate::rail::{Rail, ReadId, Urgency};
use crate::wire::{Context, Kind, Label, Malformed, OfferBody, PullBody, Reader};
use crate::{Fault, Outcome, Peer, Value, Way};

impl<R: Rail> Engine<R> {
    #[inline(always)]
    pub(super) fn on_eager(&mut self, frame: Frame<'_>) {
        let envelope = frame.envelope();
        match self.take_posted(envelope) {
            Some((id, into)) => self.land(id, envelope, frame.payload, into),
            None => self.on_unexpected(frame, Arrival::Eager(Stored::new(frame.payload))),
        }
    }

    /// Ends a receive whose message is whole in a frame.
    #[inline(always)]
    pub(super) fn land(
        &mut self,
        id: RequestId,
        envelope: Pattern,
        data: Source<'_>,
        into: Sink<'_>,
    ) {
        let done = if let State::Landing { done, .. } = self.request(id).state { done } else { 0 };
        let rest = into.part(done, usize::MAX);
        let room = done + self.room_of(id, rest);
        if data.len() <= room || !self.is_fail_atomic(self.comm_of(id)) {
            self.fill(id, rest, data.part(done, usize::MAX));
        }
        let outcome = self.outcome_of(id, envelope, data.len(), room);
        self.finish(id, outcome);
        self.consumed(envelope.address().0, data.len());
    }

    pub(super) fn on_offer(&mut self, frame: Frame<'_>) -> Result<(), Malformed> {
        self.arrive(frame, Arrival::offered(frame.label.kind, frame.payload)?);
        Ok(())
    }

    pub(super) fn arrive(&mut self, frame: Frame<'_>, arrival: Arrival) {
        if let Some(arrival) = self.match_posted(frame.envelope(), arrival) {
            self.on_unexpected(frame, arrival);
        }
    }

    /// Gives the message back if no receive takes it.
    pub(super) fn match_posted(&mut self, envelope: Pattern, arrival: Arrival) -> Option<Arrival> {
        while let Some((id, into)) = self.take_posted(envelope) {
            if let Err(fault) = self.reserve_scratch(self.stage_len_for(id, &arrival, into)) {
                self.finish(id, fault.into());
                continue;
            }
            self.deliver(id, envelope, arrival, into);
            return None;
        }
        Some(arrival)
    }

    #[inline(always)]
    pub(super) fn take_posted(&mut self, envelope: Pattern) -> Option<(RequestId, Sink<'static>)> {
        let id = self.posted.take(envelope)?;
        match self.request(id).state {
            State::Posted { into, .. } | State::Landing { into, .. } => Some((id, into)),
            _ => unreachable!("a request leaves the posted queue when it leaves that state"),
        }
    }

    #[inline(never)]
    fn on_unexpected(&mut self, frame: Frame<'_>, arrival: Arrival) {
        let (context, envelope) = (Context(frame.label.subject), frame.envelope());
        let Some(&comm) = self.contexts.get(&context.base()) else {
            if !self.park(frame) {
                self.refuse(envelope, &arrival);
            }
            return;
        };
        let comm = self.comm(comm);
        if comm.is_void(envelope) {
            // The sender hears of the cause, which says more than a refusal would.
            self.return_credit(envelope, &arrival);
        } else if self.leaving || comm.uses == 0 || comm.is_stranger(frame.peer) {
            self.refuse(envelope, &arrival);
        } else {
            self.counters.unexpected_messages += 1;
            self.unexpected.push(envelope, arrival);
        }
    }

    /// Gives a new receive the message that waited for it, which stays if the receive is refused.
    pub(super) fn take_unexpected(
        &mut self,
        id: RequestId,
        position: Position,
        into: Sink<'static>,
    ) {
        let staged = self.stage_len_for(id, self.unexpected.get(position).1, into);
        if let Err(fault) = self.reserve_scratch(staged) {
            return self.finish(id, fault.into());
        }
        let (envelope, arrival) = self.unexpected.remove(position);
        self.deliver(id, envelope, arrival, into);
    }

    /// Gives a message to the receive that matched it.
    pub(super) fn deliver(
        &mut self,
        id: RequestId,
        envelope: Pattern,
        arrival: Arrival,
        into: Sink<'static>,
    ) {
        let (peer, _) = envelope.address();
        let arrival = match arrival {
            Arrival::Piggybacked(wrapped) => {
                self.extra_mut(id).piggyback = wrapped.0;
                wrapped.1
            }
            bare => bare,
        };
        let outcome = self.outcome_of(id, envelope, arrival.len(), self.room_of(id, into));
        let into = if self.may_stage(id) { self.stage(id, &arrival, into) } else { into };
        let into = into.part(0, arrival.len());
        self.scattered_sink_mut(id).into_iter().for_each(|sink| sink.truncate(arrival.len()));
        self.return_credit(envelope, &arrival);
        match arrival {
            Arrival::Eager(payload) => {
                self.fill(id, into, payload.as_source());
                self.finish(id, outcome);
            }
            Arrival::Offer { send, access: Access::Inline(payload), .. } => {
                self.fill(id, into, payload.as_source());
                self.confirm(id, peer, send, outcome);
            }
            Arrival::Offer { send, .. } if self.room_of(id, into) == 0 => {
                self.confirm(id, peer, send, outcome)
            }
            Arrival::Offer { .. } if self.job.gone.contains(peer) => {
                self.finish(id, Fault::ProcFailed(peer).into());
            }
            Arrival::Offer { send, access: Access::Read(key), .. }
                if !into.is_empty()
                    && self.way_to(peer) == Way::BEST
                    && self.rail.read(peer, key, into, ReadId(id.0)).is_ok() =>
            {
                if let Some(link) = self.link(peer).filter(|link| !link.channel.limits.lossless) {
                    link.transfers.push(id);
                }
                self.request_mut(id).state = State::Reading { peer, send, into, outcome };
            }
            Arrival::Offer { send, .. } => self.pull(id, peer, send, into, outcome, false),
            Arrival::Piggybacked(_) => unreachable!("a message has one piggyback"),
        }
    }

    /// How a receive ends if all goes well from here.
    #[inline(always)]
    fn outcome_of(&self, id: RequestId, envelope: Pattern, len: usize, room: usize) -> Outcome {
        let request = self.request(id);
        let (peer, tag) = envelope.address();
        let fault = match request.owner {
            Owner::Run(_) => (len != room).then_some(Fault::Mismatched(self.config.me)),
            _ => (len > room).then_some(Fault::Truncated),
        };
        Outcome { value: Value::Message(self.status(request.comm, peer, tag, len)), fault }
    }

    /// A receive ends only once the rail has the frame that ends the send. Otherwise a receiver
    /// that died straight after its call would fail a send that had succeeded.
    fn confirm(&mut self, id: RequestId, peer: Peer, send: u64, outcome: Outcome) {
        self.signal(peer, Kind::Taken, send);
        if self.link(peer).is_some_and(|link| !link.backlog.is_empty()) {
            self.request_mut(id).state = State::Confirming { peer, outcome };
            self.enqueue(peer, Outgoing::Confirmation(id));
        } else {
            self.finish(id, outcome);
        }
    }

    fn pull(
        &mut self,
        id: RequestId,
        peer: Peer,
        send: u64,
        into: Sink<'static>,
        outcome: Outcome,
        was_read: bool,
    ) {
        let len = self.room_of(id, into);
        let is_lent = self.is_lent(peer, len);
        self.link(peer).into_iter().for_each(|link| link.influx.expect(len));
        self.request_mut(id).state = State::Pulling { peer, send, is_lent, rest: into, outcome };
        let body = PullBody { receive: id.0, len: len as u64 };
        let label = Label { kind: Kind::Pull, tag: was_read.into(), subject: send };
        self.send_control(peer, label, body.as_bytes(), Urgency::Normal);
    }

    /// A failed read is never tried again, because its key may have been withdrawn. If the send
    /// still stands, its data comes in frames; if not, the reason is on its way.
    pub(super) fn on_read(&mut self, id: RequestId, whole: bool) {
        match self.state_of(id) {
            Some(State::Reading { peer, send, outcome, .. }) if whole => {
                self.commit(id);
                self.confirm(id, peer, send, outcome);
            }
            Some(State::Reading { peer, send, into, outcome }) => {
                self.counters.failed_reads += 1;
                self.pull(id, peer, send, into, outcome, true);
            }
            _ => {}
        }
    }

    pub(super) fn on_chunk(
        &mut self,
        from: Peer,
        id: RequestId,
        chunk: Source<'_>,
    ) -> Result<(), Malformed> {
        let Some(State::Pulling { peer, send, is_lent, rest, outcome }) = self.state_of(id) else {
            return Ok(());
        };
        let room = self.room_of(id, rest);
        if peer != from || chunk.len() > room {
            return Err(Malformed);
        }
        if self.settle_chunk(peer, chunk.len(), outcome) && !rest.is_empty() {
            rest.fill_uncached_from(chunk);
        } else {
            self.fill(id, rest, chunk);
        }
        if chunk.len() < room {
            let rest = rest.part(chunk.len(), usize::MAX);
            self.request_mut(id).state = State::Pulling { peer, send, is_lent, rest, outcome };
            return Ok(());
        }
        self.commit(id);
        if is_lent {
            self.confirm(id, peer, send, outcome);
        } else {
            self.finish(id, outcome);
        }
        Ok(())
    }

    pub(super) fn on_retract(&mut self, frame: Frame<'_>) -> Result<(), Malformed> {
        let offer: OfferBody = Reader(frame.payload).read()?;
        if !self.contexts.contains_key(&Context(frame.label.subject)) {
            self.park(frame);
            return Ok(());
        }
        if let Some(found) =
            self.unexpected.find_named(frame.envelope(), offer.send, Arrival::offer)
        {
            let (envelope, arrival) = self.unexpected.remove(found);
            self.return_credit(envelope, &arrival);
            self.signal(frame.peer, Kind::Retracted, offer.send);
        }
        Ok(())
    }

    /// Drops a message that no receive will match, and tells a sender that waits for one.
    pub(super) fn refuse(&mut self, envelope: Pattern, arrival: &Arrival) {
        self.return_credit(envelope, arrival);
        if let Some(send) = arrival.offer() {
            self.signal(envelope.address().0, Kind::Refused, send);
        }
    }

    /// Drops the unmatched messages that `pattern` accepts and `doomed` picks, for a reason that
    /// their senders learn by other means.
    pub(super) fn drop_unexpected(&mut self, pattern: Pattern, doomed: impl Fn(Pattern) -> bool) {
        for (envelope, arrival) in self.unexpected.remove_all(pattern, |it, _| doomed(it)) {
            self.return_credit(envelope, &arrival);
        }
    }

    pub(super) fn return_credit(&mut self, envelope: Pattern, arrival: &Arrival) {
        if arrival.holds_payload() {
            self.consumed(envelope.address().0, arrival.len());
        }
    }

    #[inline(always)]
    pub(super) fn consumed(&mut self, peer: Peer, len: usize) {
        if self.links[peer as usize].as_mut().is_some_and(|link| link.channel.consumed(len)) {
            self.mark_busy(peer);
        }
    }
}
