//! Takes events from the rail, and hands each frame to its protocol.

use super::{Engine, RequestId};
use crate::matching::Pattern;
use crate::memory::Source;
use crate::rail::{Event, Header, Rail};
use crate::wire::{Context, Kind, Label, Malformed, Reader};
use crate::{Outcome, Peer, Value};

#[derive(Clone, Copy)]
pub(super) struct Frame<'a> {
    pub peer: Peer,
    pub label: Label,
    pub payload: Source<'a>,
}

impl Frame<'_> {
    #[inline]
    pub fn envelope(&self) -> Pattern {
        Pattern::new(self.label.subject, Some(self.peer), Some(self.label.tag))
    }
}

/// A frame for a communicator that may be about to exist here.
pub(super) struct Parked {
    peer: Peer,
    label: Label,
    payload: Vec<u8>,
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
        Event::Broken { peer } => Event::Broken { peer },
    }
}

impl<R: Rail> Engine<R> {
    #[inline(always)]
    pub(super) fn take_event(&mut self) -> bool {
        let Some(event) = self.rail.poll() else { return false };
        // SAFETY: no handler polls, drains or closes. They leave deaths in `reported_deaths`.
        let event = unsafe { detach(event) };
        self.on_event(event);
        true
    }

    /// Takes in everything that has arrived from `peer`.
    pub(super) fn drain(&mut self, peer: Peer) {
        while let Some(event) = self.rail.drain(peer) {
            // SAFETY: as in `take_event`.
            let event = unsafe { detach(event) };
            self.on_event(event);
        }
    }

    #[inline(always)]
    fn on_event(&mut self, event: Event<'_>) {
        match event {
            Event::Frame { peer, header, payload } => {
                if self.on_frame(peer, header, payload).is_err() {
                    self.counters.malformed_frames += 1;
                }
            }
            Event::Read { id, whole } => self.on_read(RequestId(id.0), whole),
            Event::Broken { peer } => self.on_broken(peer),
        }
    }

    #[cold]
    fn on_broken(&mut self, peer: Peer) {
        self.counters.breaks += 1;
        if let Some(link) = &mut self.links[peer as usize] {
            link.channel.on_broken();
            self.mark_busy(peer);
        }
    }

    #[inline(always)]
    fn on_frame(
        &mut self,
        peer: Peer,
        header: Header,
        payload: Source<'_>,
    ) -> Result<(), Malformed> {
        let (label, sequence) = Label::unpack(header)?;
        // Nothing is accepted from a peer once it is known to be dead.
        let Some(link) = self.link(peer) else { return Ok(()) };
        if label.kind == Kind::Ack {
            link.channel.on_ack(label);
            return Ok(());
        }
        let is_next = link.channel.accept(sequence, payload.len());
        if link.channel.owes_ack() {
            self.mark_busy(peer);
        }
        let frame = Frame { peer, label, payload };
        if !is_next {
            self.counters.duplicates_dropped += 1;
        } else if label.kind == Kind::Eager {
            self.on_eager(frame);
        } else {
            self.reassemble(frame)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn reassemble(&mut self, frame: Frame<'_>) -> Result<(), Malformed> {
        // The longest control frame is a ballot: three sets of at most a word for each rank.
        let longest = 64 + 16 * self.config.size as usize;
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

    fn dispatch(&mut self, frame: Frame<'_>) -> Result<(), Malformed> {
        let Frame { peer, label, payload } = frame;
        let request = RequestId(label.subject);
        match label.kind {
            Kind::Eager => self.on_eager(frame),
            Kind::Offer | Kind::OfferExposed | Kind::OfferInline => self.on_offer(frame)?,
            Kind::Retract => self.on_retract(frame)?,
            Kind::Pull => self.on_pull(peer, request, Reader(payload).read()?),
            Kind::Chunk => self.on_chunk(peer, request, payload)?,
            Kind::Taken => self.on_answer(peer, request, Outcome::DONE),
            Kind::Retracted => self.on_answer(peer, request, Value::Cancelled.into()),
            Kind::Refused => self.on_refused(peer, request),
            Kind::Notice | Kind::Ballot | Kind::Decision | Kind::Query | Kind::Decline => {
                match self.contexts.get(&Context(label.subject)).copied() {
                    Some(comm) if label.kind == Kind::Notice => self.on_notice(comm, payload)?,
                    Some(comm) => self.on_agreement_frame(comm, frame)?,
                    None if self.park(frame) => {}
                    None => self.signal(peer, Kind::Absent, label.subject),
                }
            }
            Kind::Absent => self.on_absent(peer, Context(label.subject)),
            Kind::Deaths => self.on_deaths(payload)?,
            Kind::Leaving => self.on_leaving(peer),
            Kind::Watch => {}
            Kind::Fragment | Kind::Ack => return Err(Malformed),
        }
        Ok(())
    }

    /// Keeps a frame whose context is unknown, if it can still become known. No one has a
    /// communicator before all its members have begun to create it.
    pub(super) fn park(&mut self, Frame { peer, label, payload }: Frame<'_>) -> bool {
        if self.creations > 0 {
            self.parked.push(Parked { peer, label, payload: payload.to_vec() });
        }
        self.creations > 0
    }

    pub(super) fn unpark(&mut self) {
        for Parked { peer, label, payload } in std::mem::take(&mut self.parked) {
            if self.dispatch(Frame { peer, label, payload: payload[..].into() }).is_err() {
                self.counters.malformed_frames += 1;
            }
        }
    }
}
