//! Takes completions, and turns what has arrived into events.

use std::time::Instant;

use staunch_core::Peer;
use staunch_core::memory::Source;
use staunch_core::rail::{Event, Header};
use zerocopy::little_endian::U32;

use super::provider::{Buffer, Completion, Harvest};
use super::tuning::{BATCHES_PER_POLL, EMPTY_BATCHES, NAME_BYTES, POLL_BATCH, WINDOW};
use super::wire::{Kind, Prefix};
use super::{Fabric, Posted};
use crate::errand::Errand;

/// Where a frame's header and payload wait.
pub enum Held {
    /// In a receive buffer, after the prefix.
    Buffer(Buffer, Source<'static>),
    Copy(Box<[u8]>),
}

/// An event that has yet to be reported.
pub enum Ready {
    /// Of the connection `epoch`.
    Frame {
        held: Held,
        epoch: U32,
    },
    Ended {
        errand: Errand,
        whole: bool,
    },
    Broken,
}

/// The receive buffers. Each is posted, or holds a frame, or is spare.
#[derive(Default)]
pub struct Inbox {
    pub capacity: usize,
    pub posted: usize,
    pub spare: Vec<Buffer>,
    /// The frame that was reported last.
    lent: Option<Held>,
    batch: Vec<Completion<Posted>>,
}

impl Inbox {
    pub fn new(buffers: Vec<Buffer>) -> Self {
        Self { capacity: buffers.len(), spare: buffers, ..Self::default() }
    }

    #[inline]
    pub fn take_back(&mut self) {
        if let Some(Held::Buffer(buffer, _)) = self.lent.take() {
            self.spare.push(buffer);
        }
    }
}

impl Fabric {
    #[inline]
    pub(super) fn post_receives(&mut self) {
        while let Some(&buffer) = self.inbox.spare.last() {
            // SAFETY: the rail drops its pool after its endpoint.
            if unsafe { self.endpoint.receive(buffer, Posted::Receive(buffer)) }.is_err() {
                return;
            }
            self.inbox.spare.pop();
            self.inbox.posted += 1;
        }
    }

    /// Takes one batch of completions, and says whether there was any.
    #[inline(always)]
    fn harvest(&mut self) -> bool {
        self.post_receives();
        match self.endpoint.poll(&mut self.inbox.batch) {
            Harvest::Nothing => return false,
            Harvest::Lone(completion) => self.on_completion(completion),
            Harvest::Appended => self.on_batch(),
        }
        true
    }

    #[inline(never)]
    fn on_batch(&mut self) {
        let mut batch = std::mem::take(&mut self.inbox.batch);
        batch.drain(..).for_each(|completion| self.on_completion(completion));
        self.inbox.batch = batch;
    }

    #[inline(always)]
    fn on_completion(&mut self, Completion { tag, result }: Completion<Posted>) {
        self.counters.completions += 1;
        match tag {
            Posted::Receive(buffer) => self.on_received(buffer, result.unwrap_or(0)),
            Posted::Send { buffer, peer, epoch, claim } => {
                self.on_sent((buffer, peer, epoch, claim), result.err());
            }
        }
    }

    /// Harvests until there is an event, or nothing more.
    #[inline(always)]
    pub(super) fn progress(&mut self) {
        for _ in 0..BATCHES_PER_POLL {
            let found = self.harvest() | (self.transfers.is_busy() && self.harvest_reads());
            if !found || !self.ready.is_empty() {
                break;
            }
        }
    }

    /// Takes in all that has arrived. Peers cannot prolong it, as no room is made meanwhile.
    pub(super) fn harvest_all(&mut self) {
        let most = BATCHES_PER_POLL + 2 * self.links.open.len() * usize::from(WINDOW);
        let mut empty = 0;
        for _ in 0..most {
            empty = if self.harvest() | self.harvest_reads() { 0 } else { empty + 1 };
            if empty == EMPTY_BATCHES {
                break;
            }
        }
        self.post_receives();
    }

    #[inline(always)]
    fn on_received(&mut self, buffer: Buffer, len: usize) {
        self.inbox.posted -= 1;
        match self.on_message(buffer, buffer.bytes.as_source().part(0, len)) {
            Some(true) => return,
            Some(false) => {}
            None => self.counters.messages_refused += 1,
        }
        self.inbox.spare.push(buffer);
    }

    /// Says whether the buffer is kept, or gives `None` for a message that is refused.
    #[inline(always)]
    fn on_message(&mut self, buffer: Buffer, message: Source<'static>) -> Option<bool> {
        let (prefix, body) = message.split_value::<Prefix>()?;
        let (peer, kind) = (prefix.sender(), prefix.kind()?);
        if kind == Kind::Hello {
            return self.on_hello(&prefix, body).then_some(false);
        }
        let link = self.links.get(peer).filter(|it| prefix.token == it.token_in)?;
        if !link.is_up {
            link.theirs?;
            return self.on_first_message(peer, buffer, message);
        }
        let has_taken_more = link.flow.on_taken(prefix.taken.get());
        if link.flow.arrived_there == link.flow.sent {
            self.shares.forget_injects(&mut link.holding);
        }
        if has_taken_more {
            link.has_advanced = true;
            self.note_room(peer);
        }
        match kind {
            Kind::Frame => self.on_frame(peer, prefix.number.get(), buffer, body),
            _ => self.on_control(peer, kind, prefix.number.get(), body).map(|()| false),
        }
    }

    /// It has overtaken the last hello, and its token proves as much.
    #[cold]
    #[inline(never)]
    fn on_first_message(
        &mut self,
        peer: Peer,
        buffer: Buffer,
        message: Source<'static>,
    ) -> Option<bool> {
        self.establish(peer);
        self.on_message(buffer, message)
    }

    #[inline(always)]
    fn on_frame(
        &mut self,
        peer: Peer,
        number: u16,
        buffer: Buffer,
        body: Source<'static>,
    ) -> Option<bool> {
        let link = self.links.get(peer)?;
        let (flow, epoch) = (&mut link.flow, link.ours.epoch);
        if !flow.expects(number) || body.len() < size_of::<Header>() {
            return None;
        }
        // Frames that wait to be reported must not keep out other peers', or the rail's own.
        let keeps =
            self.inbox.posted + self.inbox.spare.len() >= POLL_BATCH.max(self.inbox.capacity / 4);
        if number == flow.arrived && keeps && flow.early.is_empty() {
            flow.arrived = number.wrapping_add(1);
            self.ready.push_back((peer, Ready::Frame { held: Held::Buffer(buffer, body), epoch }));
            return Some(true);
        }
        self.on_unusual_frame(peer, number, keeps.then_some(buffer), body)
    }

    /// It is early, or fills a gap, or cannot stay in its buffer.
    #[inline(never)]
    fn on_unusual_frame(
        &mut self,
        peer: Peer,
        number: u16,
        buffer: Option<Buffer>,
        body: Source<'static>,
    ) -> Option<bool> {
        let link = self.links.get(peer)?;
        let (flow, epoch) = (&mut link.flow, link.ours.epoch);
        if number != flow.arrived {
            self.counters.frames_reordered += 1;
            flow.early.insert(number, body.to_vec().into());
            return Some(false);
        }
        self.counters.frames_spilled += u64::from(buffer.is_none());
        let copy = || Held::Copy(body.to_vec().into());
        let mut next = Some(buffer.map_or_else(copy, |buffer| Held::Buffer(buffer, body)));
        while let Some(held) = next.take() {
            self.ready.push_back((peer, Ready::Frame { held, epoch }));
            flow.arrived = flow.arrived.wrapping_add(1);
            if !flow.early.is_empty() {
                next = flow.early.remove(&flow.arrived).map(Held::Copy);
            }
        }
        Some(buffer.is_some())
    }

    #[inline(never)]
    fn on_control(&mut self, peer: Peer, kind: Kind, arrived: u16, body: Source<'_>) -> Option<()> {
        let link = self.links.get(peer)?;
        if link.flow.on_arrived(arrived) || arrived == link.flow.sent {
            link.has_advanced = true;
        } else if kind == Kind::Ack {
            link.lacking_since.get_or_insert_with(Instant::now);
        }
        if kind == Kind::Ack {
            let (known, _) = body.split_value::<U32>()?;
            self.transfers.voided.forget(peer, known.get());
            return Some(());
        }
        link.debts.ack = true;
        if kind == Kind::Door {
            let (generation, name) =
                body.split_value::<U32>().filter(|it| it.1.len() <= NAME_BYTES)?;
            self.note_generation(peer, generation.get());
            let link = self.links.get(peer)?;
            if generation == link.generation && !name.is_empty() {
                link.door = Some(name.to_vec());
            }
            self.post_reads(peer);
        }
        self.pay_debts(peer);
        Some(())
    }

    #[inline(always)]
    pub(super) fn report(&mut self, peer: Peer, ready: Ready) -> Option<Event<'_>> {
        let link = self.links.get(peer)?;
        let held = match ready {
            Ready::Ended { errand, whole } => return Some(errand.end(whole)),
            Ready::Broken => {
                link.is_broken = false;
                return Some(Event::Broken { peer });
            }
            Ready::Frame { held, epoch } if epoch != link.ours.epoch => held,
            Ready::Frame { held, .. } => {
                link.flow.taken = link.flow.taken.wrapping_add(1);
                if link.flow.taken.wrapping_sub(link.flow.told_taken) >= WINDOW / 2 {
                    link.debts.ack = true;
                    self.pay_debts(peer);
                }
                held
            }
        };
        let body = match &*self.inbox.lent.insert(held) {
            Held::Buffer(_, body) => *body,
            Held::Copy(bytes) => Source::from(&bytes[..]),
        };
        let (header, payload) = body.split_value()?;
        self.counters.frames_received += 1;
        self.counters.bytes_copied += payload.len() as u64;
        Some(Event::Frame { peer, header, payload })
    }

    /// Drops the events of a peer that is closed.
    pub(super) fn forget_events(&mut self, peer: Peer) {
        let spare = &mut self.inbox.spare;
        self.ready.retain(|(from, ready)| {
            if let (true, Ready::Frame { held: Held::Buffer(buffer, _), .. }) =
                (*from == peer, ready)
            {
                spare.push(*buffer);
            }
            *from != peer
        });
    }
}
