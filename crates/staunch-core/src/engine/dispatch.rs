//! Takes events from the rail, and hands each frame to its protocol.

use super::creation::Origin;
use super::{Engine, RequestId, Trace};
use crate::channel::weight;
use crate::matching::Pattern;
use crate::memory::Source;
use crate::rail::{Event, Header, Limits, Rail};
use crate::tuning::LONGEST_FRAME;
use crate::wire::{Context, Kind, Label, Malformed, Reader};
use crate::{Peer, Value};

#[derive(Clone, Copy)]
pub(super) struct Frame<'a> {
    pub peer: Peer,
    pub label: Label,
    pub payload: Source<'a>,
}

impl Frame<'_> {
    #[inline]
    pub fn envelope(&self) -> Pattern {
        Pattern::of_message(self.label.subject, self.peer, self.label.tag)
    }
}

/// Frees an event from its borrow of the rail, so that handlers can send.
///
/// # Safety
/// The event is not used after the rail's next `poll`, `drain` or `close`.
#[inline(always)]
unsafe fn detach(event: Event<'_>) -> Event<'static> {
    match event {
        Event::Frame { peer, header, payload } => {
            // SAFETY: `Rail` promises the payload until one of those calls.
            Event::Frame { peer, header, payload: unsafe { payload.detach() } }
        }
        Event::Read { id, whole } => Event::Read { id, whole },
        Event::Access { id, whole } => Event::Access { id, whole },
        Event::Broken { peer } => Event::Broken { peer },
    }
}

/// Whether it is a whole message, whose handling can only end a receive or keep the message.
#[inline(always)]
pub(super) fn is_eager(event: &Event<'_>) -> bool {
    let is_eager = |(label, _): (Label, _)| label.kind == Kind::Eager;
    matches!(*event, Event::Frame { header, .. } if Label::unpack(header).is_ok_and(is_eager))
}

/// What an event turned out to be.
pub(super) enum Taken {
    /// A whole message, which ended a receive of the program's.
    Landed {
        peer: Peer,
        is_short: bool,
    },
    /// A long, whole message that the shortcut could not take, as when its front has landed.
    LongMessage,
    Other,
}

impl<R: Rail> Engine<R> {
    /// The rail's next event, for a shortcut or for [`Self::on_event`].
    ///
    /// # Safety
    /// As for [`detach`]. No handler polls, drains or closes: they leave deaths in `reported_deaths`.
    #[inline(always)]
    pub(super) unsafe fn next_event(&mut self) -> Option<Event<'static>> {
        // SAFETY: the caller's promise.
        Some(unsafe { detach(self.rail.poll()?) })
    }

    /// Handles an event, if there is one.
    #[inline(always)]
    pub(super) fn take_event(&mut self) -> Option<Taken> {
        // SAFETY: it is handled at once.
        let event = unsafe { self.next_event() }?;
        let Some((peer, len)) = self.try_land(&event) else {
            return Some(self.take_otherwise(event));
        };
        Some(Taken::Landed { peer, is_short: len <= Limits::MIN_PAYLOAD })
    }

    #[inline(always)]
    fn take_otherwise(&mut self, event: Event<'_>) -> Taken {
        self.on_event(event);
        match event {
            Event::Frame { payload, .. }
                if self.config.tuning.is_bulky(payload.len()) && is_eager(&event) =>
            {
                Taken::LongMessage
            }
            _ => Taken::Other,
        }
    }

    /// It passes the event on in pieces, so that a caller's shortcut can keep them in registers.
    #[inline(always)]
    pub(super) fn on_event(&mut self, event: Event<'_>) {
        match event {
            Event::Frame { peer, header: Header([first, second]), payload } => {
                self.take_pieces(peer, first, second, payload);
            }
            Event::Read { id, whole } => self.on_read(RequestId(id.0), whole),
            Event::Access { id, whole } => self.on_access(id, whole),
            Event::Broken { peer } => self.on_broken(peer),
        }
    }

    #[inline(never)]
    fn take_pieces(&mut self, peer: Peer, first: u64, second: u64, payload: Source<'_>) {
        if let Some(frame) = self.sequence(peer, Header([first, second]), payload) {
            self.on_frame(frame);
        }
    }

    /// Takes in everything that has arrived from `peer`.
    pub(super) fn drain(&mut self, peer: Peer) {
        while let Some(event) = self.rail.drain(peer) {
            // SAFETY: it is handled at once.
            let event = unsafe { detach(event) };
            self.on_event(event);
        }
    }

    /// Takes in a frame that has come by way of a relay.
    pub(super) fn take_frame(&mut self, peer: Peer, header: Header, payload: Source<'_>) {
        self.on_event(Event::Frame { peer, header, payload });
    }

    #[cold]
    fn on_broken(&mut self, peer: Peer) {
        self.counters.breaks += 1;
        if let Some(Some(link)) = self.links.get_mut(peer as usize) {
            link.channel.rewind();
            self.mark_busy(peer);
            self.trace(Trace::Broken(peer));
        }
    }

    #[inline(always)]
    fn sequence<'a>(
        &mut self,
        peer: Peer,
        header: Header,
        payload: Source<'a>,
    ) -> Option<Frame<'a>> {
        let Ok((label, sequence)) = Label::unpack(header) else {
            self.counters.malformed_frames += 1;
            return None;
        };
        let is_relayed = self.parcel_depth > 0;
        // Nothing is accepted from a peer once it is known to be dead.
        let link = self.link(peer)?;
        if matches!(label.kind, Kind::Scout | Kind::Ping | Kind::Ack) {
            self.on_unsequenced(Frame { peer, label, payload });
            return None;
        }
        // By way of a relay, which may be slow, acknowledgements are the sender's only sign of life.
        let weight = if is_relayed { 4 * payload.len() } else { weight(label, payload.len()) };
        let is_next = link.channel.accept(sequence, weight);
        if link.channel.owes_ack() {
            self.mark_busy(peer);
        }
        if !is_next {
            self.counters.duplicates_dropped += 1;
        }
        is_next.then_some(Frame { peer, label, payload })
    }

    #[inline(always)]
    fn on_frame(&mut self, frame: Frame<'_>) {
        if frame.label.kind == Kind::Eager {
            self.on_eager(frame);
        } else if self.reassemble(frame).is_err() {
            self.counters.malformed_frames += 1;
        }
    }

    #[inline(never)]
    fn reassemble(&mut self, frame: Frame<'_>) -> Result<(), Malformed> {
        if self.is_excluded {
            return Ok(());
        }
        // The longest are a parcel, and a toll in which each rank was killed with a code of its own.
        let longest = LONGEST_FRAME + 24 * self.config.size as usize;
        let Some(link) = self.link(frame.peer) else { return Ok(()) };
        if frame.label.kind != Kind::Fragment && link.fragments.is_empty() {
            return self.dispatch(frame);
        }
        let mut whole = std::mem::take(&mut link.fragments);
        frame.payload.append_to(&mut whole);
        if whole.len() > longest {
            Err(Malformed)
        } else if frame.label.kind == Kind::Fragment {
            link.fragments = whole;
            Ok(())
        } else {
            self.dispatch(Frame { payload: whole[..].into(), ..frame })
        }
    }

    pub(super) fn dispatch(&mut self, frame: Frame<'_>) -> Result<(), Malformed> {
        let Frame { peer, label, payload } = frame;
        let request = RequestId(label.subject);
        if matches!(label.kind, Kind::Report | Kind::Toll | Kind::Vigil) {
            self.keep_up_with(label.subject);
        }
        match label.kind {
            Kind::Eager => self.on_eager(frame),
            Kind::Offer | Kind::OfferExposed | Kind::OfferInline => self.on_offer(frame)?,
            Kind::Piggybacked => self.on_piggybacked(frame)?,
            Kind::Retract => self.on_retract(frame)?,
            Kind::Pull => self.on_pull(peer, request, Reader(payload).read()?, label.tag != 0),
            Kind::Chunk => self.on_chunk(peer, request, payload)?,
            Kind::Taken => self.on_taken(peer, request),
            Kind::Retracted => self.on_answer(peer, request, Value::Cancelled.into()),
            Kind::Refused => self.on_refused(peer, request),
            Kind::Ballot | Kind::Decision | Kind::Query | Kind::Decline
                if Context(label.subject).is_collective() =>
            {
                self.on_poll_frame(frame)?;
            }
            Kind::Notice
            | Kind::Ballot
            | Kind::Decision
            | Kind::Query
            | Kind::Decline
            | Kind::Watch => match self.contexts.get(&Context(label.subject)).copied() {
                Some(comm) if label.kind == Kind::Watch || self.comm(comm).is_stranger(peer) => {}
                Some(comm) if label.kind == Kind::Notice => self.on_notice(comm, frame)?,
                Some(comm) => self.on_agreement_frame(comm, frame)?,
                None if !self.is_stillborn(frame)? && self.park(frame) => {}
                None => self.signal(peer, Kind::Absent, label.subject),
            },
            Kind::Absent => self.on_absent(peer, Context(label.subject)),
            Kind::Relay | Kind::Relayed => self.on_parcel(frame)?,
            Kind::Window => self.on_window_frame(frame)?,
            Kind::Report => self.on_report(payload)?,
            Kind::Toll => self.on_toll(payload)?,
            Kind::Vigil => self.on_vigil_frame(peer, payload)?,
            Kind::Recruitment => self.on_recruitment(frame)?,
            Kind::Leaving => self.on_leaving(peer),
            Kind::Fragment | Kind::Scout | Kind::Ping | Kind::Ack => return Err(Malformed),
        }
        Ok(())
    }

    /// Whether a watch is for a communicator whose creation failed here. Its answer cannot wait for
    /// other creations, which may themselves wait for the watcher.
    fn is_stillborn(&self, frame: Frame<'_>) -> Result<bool, Malformed> {
        Ok(frame.label.kind == Kind::Watch
            && self.failed_creations.contains(&Reader(frame.payload).read::<Origin>()?))
    }
}
