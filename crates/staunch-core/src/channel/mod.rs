//! The ordered, exactly-once stream of frames to and from one peer.
//!
//! Every frame has a sequence number, and the receiver takes only the next one. On a rail that can
//! break, the sender keeps each frame until it is acknowledged, and sends them all again after a
//! break or a change of way. So neither needs a handshake: duplicates fall away at the other end.

mod batch;
mod carrier;
mod credit;
pub mod gauge;
mod replay;
mod route;
mod store;

pub use batch::Cargo;
pub use carrier::{Carrier, Parcel, Probe};
pub use replay::{Lender, Loan};
pub use route::Way;

use zerocopy::IntoBytes;

use crate::datatype::ScatteredSource;
use crate::memory::{Sink, Source};
use crate::rail::{Full, Header, Limits, Rail, SHORTEST_STEP, Steps, Urgency};
use crate::tuning::Tuning;
use crate::wire::{Kind, Label, Sequence};
use crate::{Peer, Tag};
use credit::Credit;
use replay::Replay;
use route::Route;

/// The tag of a chunk of which no one keeps a copy: it is lent, and goes by no relay.
const LENT: Tag = 1;
/// Such chunks cost no memory, so this many times as much of them may be unacknowledged.
const LOAN_LEVERAGE: usize = 4;

/// What a frame's `len` bytes count for against the window, at both ends.
#[inline]
pub fn weight(label: Label, len: usize) -> usize {
    if (label.kind, label.tag) == (Kind::Chunk, LENT) { len / LOAN_LEVERAGE } else { len }
}

/// What only a channel that can lose frames has.
struct Lossy {
    replay: Replay,
    carrier: Carrier,
    /// The rail did not take all of the last batch.
    is_choked: bool,
}

pub struct Channel {
    peer: Peer,
    pub limits: Limits,
    pub credit: Credit,
    next_out: Sequence,
    next_in: Sequence,
    ack_due: bool,
    /// The tag of a ping that is due.
    ping_due: Option<Tag>,
    /// `next_in` when [`Self::take_heard`] was last called, unless an acknowledgement has come since.
    last_heard: Option<Sequence>,
    lossy: Option<Box<Lossy>>,
}

impl Channel {
    pub fn new(peer: Peer, rail: &impl Rail, tuning: &Tuning) -> Self {
        let limits = rail.limits(peer);
        let lossy = || Lossy {
            replay: Replay::new(tuning.replay_bytes),
            carrier: Carrier::new(peer, Route::new(rail.paths(peer))),
            is_choked: false,
        };
        Self {
            peer,
            limits,
            credit: Credit::new(tuning.credit_bytes),
            next_out: Sequence::FIRST,
            next_in: Sequence::FIRST,
            ack_due: false,
            ping_due: None,
            last_heard: Some(Sequence::FIRST),
            lossy: (!limits.lossless).then(|| Box::new(lossy())),
        }
    }

    /// Absent on a rail that loses nothing.
    pub fn carrier(&self) -> Option<&Carrier> {
        self.lossy.as_ref().map(|lossy| &lossy.carrier)
    }

    pub fn carrier_mut(&mut self) -> Option<&mut Carrier> {
        self.lossy.as_mut().map(|lossy| &mut lossy.carrier)
    }

    pub fn way(&self) -> Way {
        self.carrier().map_or(Way::BEST, |carrier| carrier.route.way)
    }

    /// Whether a message of `len` bytes may travel with its envelope.
    #[inline]
    pub fn may_send_eagerly(&self, len: usize) -> bool {
        len <= self.limits.eager && self.credit.covers(len)
    }

    /// Whether the window has room for a new frame. The rail may still have none.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.lossy.as_ref().is_none_or(|lossy| lossy.replay.has_room())
    }

    /// As [`Self::send`], for the front of `data`. It is packed where it would otherwise be copied to.
    #[inline]
    pub fn send_packed(
        &mut self,
        rail: &mut impl Rail,
        label: Label,
        data: &ScatteredSource,
        steps: Steps,
    ) -> Result<(), Full> {
        let header = label.pack(self.next_out);
        match &mut self.lossy {
            None => {
                let pack = |at, room: Sink<'_>| _ = data.pack_ahead(at, room);
                let steps = Steps { run: data.some_run(), ..steps };
                rail.send_in_steps(self.peer, header, steps, pack)?;
            }
            Some(lossy) if lossy.replay.has_room() => {
                let payload = data.pack_ahead(0, lossy.replay.room(steps.len));
                lossy.send(rail, header.0[0], header.0[1], payload, Urgency::Normal)?;
            }
            Some(_) => return Err(Full),
        }
        self.next_out = self.next_out.next();
        Ok(())
    }

    /// Hands the next frame to the rail.
    #[inline(always)]
    pub fn send(
        &mut self,
        rail: &mut impl Rail,
        label: Label,
        payload: Source<'_>,
        urgency: Urgency,
    ) -> Result<(), Full> {
        let header = label.pack(self.next_out);
        match &mut self.lossy {
            None if label.kind == Kind::Eager && payload.len() > SHORTEST_STEP => {
                send_in_steps(rail, self.peer, header.0[0], header.0[1], payload)?;
            }
            None => rail.send(self.peer, header, payload, urgency)?,
            Some(lossy) => lossy.send(rail, header.0[0], header.0[1], payload, urgency)?,
        }
        self.next_out = self.next_out.next();
        Ok(())
    }

    /// As [`Self::send`], but the payload must stay until [`Self::make_late_copies`].
    pub fn send_uncopied(
        &mut self,
        rail: &mut impl Rail,
        label: Label,
        payload: Source<'static>,
    ) -> Result<(), Full> {
        let (header, replay) = self.send_unkept(rail, label, payload)?;
        replay.keep_later(header, payload);
        Ok(())
    }

    /// Copies those of the last `count` such payloads that have not been acknowledged.
    pub fn make_late_copies(&mut self, count: usize) {
        self.lossy.iter_mut().for_each(|lossy| lossy.replay.make_late_copies(count));
    }

    /// Sends a chunk for `receive`, and keeps no copy. The loan holds until [`Self::end_loans`].
    pub fn lend(
        &mut self,
        rail: &mut impl Rail,
        receive: u64,
        payload: Source<'_>,
        (lender, loan): (Lender, impl FnOnce() -> Loan),
    ) -> Result<(), Full> {
        let tag = if matches!(self.way(), Way::Direct(_)) { LENT } else { 0 };
        let label = Label { kind: Kind::Chunk, tag, subject: receive };
        let (header, replay) = self.send_unkept(rail, label, payload)?;
        replay.borrow(header, weight(label, payload.len()), lender, loan());
        Ok(())
    }

    /// The caller must keep the frame in some way.
    fn send_unkept(
        &mut self,
        rail: &mut impl Rail,
        label: Label,
        payload: Source<'_>,
    ) -> Result<(Header, &mut Replay), Full> {
        let Lossy { replay, carrier, .. } =
            self.lossy.as_deref_mut().filter(|it| it.replay.has_room()).ok_or(Full)?;
        let header = label.pack(self.next_out);
        carrier.send(rail, header, payload, Urgency::Normal)?;
        self.next_out = self.next_out.next();
        Ok((header, replay))
    }

    pub fn end_loans(&mut self, lender: Lender) {
        self.lossy.iter_mut().for_each(|lossy| lossy.replay.end_loans(lender));
    }

    /// Whether a frame that arrived is the next one. Any other is a duplicate, or lies beyond a
    /// gap that the sender is about to fill.
    #[inline(always)]
    pub fn accept(&mut self, sequence: Sequence, weight: usize) -> bool {
        if sequence != self.next_in {
            self.ack_due = true;
            return false;
        }
        self.next_in = sequence.next();
        if let Some(lossy) = &mut self.lossy {
            self.ack_due |= lossy.replay.count_received(weight);
        }
        true
    }

    /// The label of a frame that would be accepted, and holds a whole message.
    #[inline(always)]
    pub fn as_next_message(&self, header: Header) -> Option<Label> {
        Label::unpack_if(header, Kind::Eager, self.next_in)
    }

    /// Accepts such a frame, and consumes its `len` bytes. Says if an ack is due.
    #[inline(always)]
    pub fn consume_next(&mut self, len: usize) -> bool {
        self.accept(self.next_in, len);
        self.consumed(len)
    }

    /// An eager message of `len` bytes no longer takes up memory here. Says if an ack is due.
    #[inline(always)]
    pub fn consumed(&mut self, len: usize) -> bool {
        if self.credit.release(len) {
            std::hint::cold_path();
            self.ack_due = true;
        }
        self.ack_due
    }

    /// `echoed` is the probe that it answers, if it answers one.
    pub fn on_ack(&mut self, ack: Label, echoed: Option<Probe>) {
        self.last_heard = None;
        self.credit.on_returned(ack.subject);
        let Some(Lossy { replay, carrier, .. }) = self.lossy.as_deref_mut() else { return };
        let unacknowledged = self.next_out.since(Sequence::new(ack.tag));
        let has_advanced = replay.keep_last(unacknowledged) || replay.is_empty();
        let is_life = match echoed {
            Some(probe) => probe.way() == Some(carrier.route.way),
            // Frames behind one that a relay dropped are acknowledged too, and only a probe tells.
            None => has_advanced || matches!(carrier.route.way, Way::Direct(_)),
        };
        if !is_life {
            return;
        }
        carrier.awaits_answer = false;
        carrier.route.on_life();
        if let Some(probe) = echoed.filter(|probe| probe.rewinds == replay.rewinds) {
            carrier.route.is_announcing &= probe.is_announcement == 0;
            // The probe has overtaken frames on the same way, so a relay has dropped them.
            if unacknowledged > self.next_out.since(Sequence::new(probe.unsent)) {
                replay.rewind();
            }
        }
    }

    /// Asks for an acknowledgement, as a sign of life. Pings that cannot go yet become one.
    pub fn ping(&mut self, alarm: bool) {
        self.ping_due = Some(self.ping_due.unwrap_or(0) | Tag::from(alarm));
        self.carrier_mut().into_iter().for_each(|carrier| carrier.awaits_answer = true);
    }

    pub fn on_ping(&mut self) {
        self.ack_due = true;
    }

    /// Asks for an acknowledgement by `way`, if there is room now.
    pub fn probe(&mut self, rail: &mut impl Rail, way: Way) {
        let Some(Lossy { replay, carrier, .. }) = self.lossy.as_deref_mut() else { return };
        let is_own = way == carrier.route.way;
        let unsent = self.next_out.number().wrapping_sub(replay.unsent() as u32);
        let probe = Probe::new(way, is_own && carrier.route.is_announcing, unsent, replay.rewinds);
        let header = Label::new(Kind::Ping, 0).pack(Sequence::default());
        let sent = carrier.send_by(rail, way, header, probe.as_bytes().into(), Urgency::Urgent);
        if sent.is_err() && is_own {
            self.ping(false);
        }
    }

    pub fn echo(&mut self, rail: &mut impl Rail, way: Way, probe: Probe) {
        let (header, payload) = (self.ack(), probe.as_bytes().into());
        if let Some(carrier) = self.carrier_mut() {
            let sent = carrier.send_by(rail, way, header, payload, Urgency::Urgent);
            self.ack_due |= sent.is_err() && way == self.way();
        }
    }

    /// Whether a frame or an acknowledgement has come since the last call.
    pub fn take_heard(&mut self) -> bool {
        self.last_heard.replace(self.next_in) != Some(self.next_in)
    }

    /// Whether frames may not have arrived.
    pub fn is_unacknowledged(&self) -> bool {
        self.lossy.as_ref().is_some_and(|lossy| !lossy.replay.is_empty())
    }

    /// What the peer gives to [`Self::has_outlived`].
    pub fn age(&self) -> u64 {
        self.lossy.as_ref().map_or(0, |lossy| lossy.replay.age)
    }

    /// Whether a frame that was sent at `age` is so late that its number could have come round.
    pub fn has_outlived(&self, age: u64) -> bool {
        self.lossy.as_ref().is_some_and(|lossy| lossy.replay.has_outlived(age))
    }

    /// Sends everything again that has not been acknowledged.
    pub fn rewind(&mut self) {
        if let Some(lossy) = &mut self.lossy {
            lossy.replay.rewind();
            // The last acknowledgement may be among the lost frames.
            self.ack_due = true;
        }
    }

    #[inline]
    pub fn owes_ack(&self) -> bool {
        self.ack_due
    }

    /// Sends the acknowledgement, the ping and the replay that are due, and counts replayed frames.
    pub fn flush(&mut self, rail: &mut impl Rail, replayed: &mut u64) -> Result<(), Full> {
        if self.ack_due {
            self.send_aside(rail, self.ack(), Source::EMPTY, Urgency::Normal)?;
            self.ack_due = false;
        }
        if let Some(tag) = self.ping_due {
            let header = Label { kind: Kind::Ping, tag, subject: 0 }.pack(Sequence::default());
            self.send_aside(rail, header, Source::EMPTY, Urgency::Urgent)?;
            self.ping_due = None;
        }
        let Some(Lossy { replay, carrier, .. }) = self.lossy.as_deref_mut() else { return Ok(()) };
        replay.resend(|header, payload, urgency| {
            carrier.send(rail, header, payload, urgency).inspect(|()| *replayed += 1)
        })
    }

    fn ack(&self) -> Header {
        let (tag, subject) = (self.next_in.number(), self.credit.released());
        Label { kind: Kind::Ack, tag, subject }.pack(Sequence::default())
    }

    /// Sends a frame that has no sequence number.
    pub fn send_aside(
        &mut self,
        rail: &mut impl Rail,
        header: Header,
        payload: Source<'_>,
        urgency: Urgency,
    ) -> Result<(), Full> {
        match &mut self.lossy {
            None => rail.send(self.peer, header, payload, urgency),
            Some(lossy) => lossy.carrier.send(rail, header, payload, urgency),
        }
    }
}

/// Lets the receiver copy a long message out while it is copied in.
#[inline(never)]
fn send_in_steps(
    rail: &mut impl Rail,
    peer: Peer,
    first: u64,
    second: u64,
    payload: Source<'_>,
) -> Result<(), Full> {
    let fill = |at, room: Sink<'_>| room.fill_from(payload.part(at, room.len()));
    rail.send_in_steps(peer, Header([first, second]), Steps::copying(payload.len()), fill)
}

impl Lossy {
    /// It takes the header in two words, so that the other path can keep it in registers.
    #[inline(never)]
    fn send(
        &mut self,
        rail: &mut impl Rail,
        first: u64,
        second: u64,
        payload: Source<'_>,
        urgency: Urgency,
    ) -> Result<(), Full> {
        if !self.replay.has_room() {
            return Err(Full);
        }
        self.carrier.send(rail, Header([first, second]), payload, urgency)?;
        self.replay.keep(Header([first, second]), payload, urgency);
        Ok(())
    }
}
