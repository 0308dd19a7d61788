//! The ordered, exactly-once stream of frames to and from one peer.
//!
//! Every frame has a sequence number, and the receiver takes only the next one. On a rail that can
//! break, the sender keeps each frame until it is acknowledged and sends them all again after a
//! break. So a redial needs no handshake: duplicates fall away at the other end.

mod credit;
pub mod gauge;
mod replay;

use credit::Credit;
use replay::Replay;

use crate::memory::Source;
use crate::rail::{Full, Limits, Rail, Urgency};
use crate::tuning::Tuning;
use crate::wire::{Kind, Label, Sequence};
use crate::{Peer, Tag};

#[derive(Debug)]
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
    /// Absent on a rail that loses nothing.
    replay: Option<Box<Replay>>,
}

impl Channel {
    pub fn new(peer: Peer, limits: Limits, tuning: &Tuning) -> Self {
        Self {
            peer,
            limits,
            credit: Credit::new(tuning.credit_bytes),
            next_out: Sequence::default(),
            next_in: Sequence::default(),
            ack_due: false,
            ping_due: None,
            last_heard: Some(Sequence::default()),
            replay: (!limits.lossless).then(|| Box::new(Replay::new(tuning.replay_bytes))),
        }
    }

    /// Whether a message of `len` bytes may travel with its envelope.
    #[inline]
    pub fn may_send_eagerly(&self, len: usize) -> bool {
        len <= self.limits.eager && self.credit.covers(len)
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
        if self.replay.as_ref().is_some_and(|replay| !replay.has_room()) {
            return Err(Full);
        }
        let header = label.pack(self.next_out);
        rail.send(self.peer, header, payload, urgency)?;
        self.next_out = self.next_out.next();
        if let Some(replay) = &mut self.replay {
            replay.keep(header, payload, urgency);
        }
        Ok(())
    }

    /// Whether a frame that arrived is the next one. Any other is a duplicate, or lies beyond a
    /// gap that the sender is about to fill.
    #[inline(always)]
    pub fn accept(&mut self, sequence: Sequence, len: usize) -> bool {
        if sequence != self.next_in {
            self.ack_due = true;
            return false;
        }
        self.next_in = sequence.next();
        if let Some(replay) = &mut self.replay {
            self.ack_due |= replay.count_received(len);
        }
        true
    }

    /// An eager message of `len` bytes no longer takes up memory here. Says if an ack is due.
    #[inline]
    pub fn consumed(&mut self, len: usize) -> bool {
        self.ack_due |= self.credit.release(len);
        self.ack_due
    }

    pub fn on_ack(&mut self, ack: Label) {
        self.last_heard = None;
        self.credit.on_returned(ack.subject);
        if let Some(replay) = &mut self.replay {
            replay.keep_last(self.next_out.since(Sequence::new(ack.tag)));
        }
    }

    /// Asks for an acknowledgement, as a sign of life. Pings that cannot go yet become one.
    pub fn ping(&mut self, alarm: bool) {
        self.ping_due = Some(alarm.into());
    }

    pub fn on_ping(&mut self) {
        self.ack_due = true;
    }

    /// Whether a frame or an acknowledgement has come since the last call.
    pub fn take_heard(&mut self) -> bool {
        self.last_heard.replace(self.next_in) != Some(self.next_in)
    }

    /// Whether frames may not have arrived.
    pub fn is_unacknowledged(&self) -> bool {
        self.replay.as_ref().is_some_and(|replay| !replay.is_empty())
    }

    pub fn on_broken(&mut self) {
        if let Some(replay) = &mut self.replay {
            replay.rewind();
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
            let (tag, subject) = (self.next_in.number(), self.credit.released());
            let header = Label { kind: Kind::Ack, tag, subject }.pack(Sequence::default());
            rail.send(self.peer, header, Source::EMPTY, Urgency::Normal)?;
            self.ack_due = false;
        }
        if let Some(tag) = self.ping_due {
            let header = Label { kind: Kind::Ping, tag, subject: 0 }.pack(Sequence::default());
            rail.send(self.peer, header, Source::EMPTY, Urgency::Urgent)?;
            self.ping_due = None;
        }
        let Some(replay) = &mut self.replay else { return Ok(()) };
        replay.resend(|header, payload, urgency| {
            rail.send(self.peer, header, payload, urgency).inspect(|()| *replayed += 1)
        })
    }
}
