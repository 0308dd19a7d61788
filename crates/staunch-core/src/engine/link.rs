//! What waits to go to one peer, and the sending of it when the rail has room.

use std::collections::VecDeque;

use super::influx::Influx;
use super::request::State;
use super::stored::Scratch;
use super::{Engine, RequestId};
use crate::channel::Channel;
use crate::rail::{Full, Rail, Scarce, Urgency};
use crate::window::WindowId;
use crate::wire::{Kind, Label};
use crate::{Fault, Peer};

pub(super) struct Link {
    pub channel: Channel,
    /// Envelopes and control frames, in order. Entries of requests that ended are skipped.
    pub backlog: VecDeque<Outgoing>,
    /// Bytes that have been left there for a batch that is not yet whole.
    pub held: usize,
    /// Sends that go in chunks, behind everything else.
    pub streams: VecDeque<RequestId>,
    /// The next chunk of the first of them, if its data is scattered.
    pub packed: Scratch,
    /// The send whose first chunk was put there while its offer travelled.
    pub packed_early: Option<RequestId>,
    /// Sends whose frames have gone, and have yet to be copied for a replay.
    pub uncopied: VecDeque<RequestId>,
    /// Bytes that have been exposed since the start of a send last took turns.
    pub unserved: usize,
    pub influx: Influx,
    /// Reads and exposures that were under way at the last beat, or have begun since.
    pub transfers: Vec<RequestId>,
    /// Puts and gets that the rail has.
    pub accesses: usize,
    /// The windows whose lanes to this peer have work for a later turn.
    pub lanes: Vec<WindowId>,
    /// The front of a long control frame that is arriving.
    pub fragments: Vec<u8>,
    /// It is in the engine's busy list.
    busy: bool,
    pub is_leaving: bool,
    /// The last edition of the toll that it was sent.
    pub toll: u32,
    /// It has been told that this process has given up.
    pub has_resignation: bool,
}

impl Link {
    /// Whether frames are stuck or lost for as long as the peer is out of reach.
    pub fn is_owed(&self) -> bool {
        self.channel.is_unacknowledged()
            || !self.backlog.is_empty()
            || !self.streams.is_empty()
            || self.accesses > 0
    }
}

pub(super) enum Outgoing {
    Message(RequestId),
    Control {
        label: Label,
        body: Vec<u8>,
        urgency: Urgency,
    },
    /// Ends a receive once the frames before it have gone.
    Confirmation(RequestId),
}

impl<R: Rail> Engine<R> {
    /// The link to a peer, made on first use. A dead peer has none.
    #[inline(always)]
    pub(super) fn link(&mut self, peer: Peer) -> Option<&mut Link> {
        if !matches!(self.links.get(peer as usize), Some(Some(_))) {
            self.open_link(peer);
        }
        self.links.get_mut(peer as usize)?.as_deref_mut()
    }

    #[cold]
    fn open_link(&mut self, peer: Peer) {
        // To read the roster may be to send the newcomer something.
        if !self.meet(peer) || self.job.gone.contains(peer) || self.links[peer as usize].is_some() {
            return;
        }
        let channel = Channel::new(peer, &self.rail, &self.config.tuning);
        if !channel.limits.lossless {
            self.lossy_peers.push(peer);
        }
        self.links[peer as usize] = Some(Box::new(Link {
            channel,
            transfers: Vec::new(),
            accesses: 0,
            lanes: Vec::new(),
            backlog: VecDeque::new(),
            held: 0,
            streams: VecDeque::new(),
            packed: Scratch::default(),
            packed_early: None,
            uncopied: VecDeque::new(),
            unserved: 0,
            influx: Influx::default(),
            fragments: Vec::new(),
            busy: false,
            is_leaving: false,
            toll: 0,
            has_resignation: false,
        }));
        self.linked.push(peer);
        if self.leaving {
            self.tell_leaving(peer);
        }
    }

    /// Whether a first message to `peer` can have what its connection needs. If so, it will.
    #[inline]
    pub(super) fn reserve_link(&mut self, peer: Peer) -> Result<(), Fault> {
        if self.links[peer as usize].is_some() || self.job.gone.contains(peer) {
            return Ok(());
        }
        self.rail.reserve(peer).map_err(|Scarce| Fault::Exhausted)?;
        self.open_link(peer);
        Ok(())
    }

    /// Has the next turn flush the link.
    pub(super) fn mark_busy(&mut self, peer: Peer) {
        if let Some(link) = self.links[peer as usize].as_mut().filter(|link| !link.busy) {
            link.busy = true;
            self.busy.push(peer);
        }
    }

    pub(super) fn enqueue(&mut self, peer: Peer, outgoing: Outgoing) {
        if let Some(link) = self.link(peer) {
            link.backlog.push_back(outgoing);
            self.mark_busy(peer);
        }
    }

    /// Sends a control frame of any length, now or in its turn. To a dead peer it does nothing.
    pub(super) fn send_control(&mut self, peer: Peer, label: Label, body: &[u8], urgency: Urgency) {
        if !self.sentences.is_empty() && label.kind != Kind::Toll {
            // The frame may tell of a death, which must not come before the news that it was a kill.
            self.send_toll(peer);
        }
        let Some(link) = self.link(peer) else { return };
        let max_payload = link.channel.limits.max_payload;
        let (front, last) = body.split_at(body.len().saturating_sub(max_payload));
        for fragment in front.chunks(max_payload) {
            self.counters.fragments_sent += 1;
            self.send_frame(peer, Label::new(Kind::Fragment, 0), fragment, Urgency::Normal);
        }
        self.send_frame(peer, label, last, urgency);
    }

    /// Sends a control frame that has a subject and nothing else.
    pub(super) fn signal(&mut self, peer: Peer, kind: Kind, subject: u64) {
        self.send_control(peer, Label::new(kind, subject), &[], Urgency::Normal);
    }

    fn send_frame(&mut self, peer: Peer, label: Label, body: &[u8], urgency: Urgency) {
        // Messages that were held back for a batch must not hold this back.
        _ = self.send_batches(peer, &mut false);
        let sent = self.links[peer as usize].as_mut().is_some_and(|link| {
            link.backlog.is_empty()
                && link.channel.send(&mut self.rail, label, body.into(), urgency).is_ok()
        });
        if !sent {
            self.enqueue(peer, Outgoing::Control { label, body: body.to_vec(), urgency });
        }
    }

    /// Says whether anything was sent.
    pub(super) fn flush_links(&mut self) -> bool {
        let mut progressed = false;
        let mut next = 0;
        while let Some(&peer) = self.busy.get(next) {
            self.carrier(peer).into_iter().for_each(|carrier| carrier.is_collecting = true);
            let flushed = self.flush_link(peer, &mut progressed).is_ok();
            self.post_parcels(peer);
            progressed |= !self.is_starting_send && self.make_late_copies(peer);
            match &mut self.links[peer as usize] {
                Some(link) if !(flushed && link.streams.is_empty() && link.uncopied.is_empty()) => {
                    next += 1
                }
                link => {
                    link.iter_mut().for_each(|link| link.busy = false);
                    self.busy.swap_remove(next);
                }
            }
        }
        progressed
    }

    fn flush_link(&mut self, peer: Peer, progressed: &mut bool) -> Result<(), Full> {
        let Some(link) = &mut self.links[peer as usize] else { return Ok(()) };
        link.held = 0;
        link.channel.flush(&mut self.rail, &mut self.counters.frames_replayed)?;
        self.send_batches(peer, progressed)?;
        while let Some(link) = &mut self.links[peer as usize] {
            match link.backlog.front() {
                None => break,
                Some(Outgoing::Control { label, body, urgency }) => {
                    link.channel.send(&mut self.rail, *label, body[..].into(), *urgency)?;
                }
                Some(&Outgoing::Message(id)) => {
                    if let Some(State::Queued { message, key }) = self.state_of(id) {
                        self.send_envelope(id, message, key)?;
                    }
                }
                Some(&Outgoing::Confirmation(id)) => {
                    if let Some(State::Confirming { outcome, .. }) = self.state_of(id) {
                        self.finish(id, outcome);
                    }
                }
            }
            self.link(peer).and_then(|link| link.backlog.pop_front());
            *progressed = true;
        }
        self.pump_lanes(peer, progressed).and(self.send_chunks(peer, progressed))
    }
}
