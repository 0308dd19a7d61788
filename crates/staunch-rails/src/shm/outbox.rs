//! The rings that this rank writes.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{compiler_fence, fence};

use staunch_core::Peer;
use staunch_core::memory::{Sink, Source};
use staunch_core::rail::{Full, Header, Steps, Urgency};

use super::Rings;
use super::memory::Memory;
use super::ring::{LONGEST_FETCHING_COPY, Producer};
use super::tray::Tray;
use crate::host::{Shared, Slot};

pub(super) struct Outbox {
    rings: Rings,
    /// By peer, from the first frame until `close`.
    links: Vec<Option<Box<Outbound>>>,
    tray: Tray,
    /// The peer of the last long frame, until its ring is ready for another.
    unready: Option<Peer>,
    /// What this rank had heard when it sent that frame.
    heard: u64,
    pub frames_sent: u64,
    pub sends_refused: u64,
}

struct Outbound {
    ring: Producer,
    receiver: Shared<Slot>,
    own_slot: usize,
    /// See [`crate::host::SETTLE`] for what takes the place of the fence.
    fenced: bool,
    generation: u64,
    /// What this rank had heard at the last call of `send_in_steps`.
    heard: Option<u64>,
}

impl Outbox {
    pub fn new(rings: Rings) -> Self {
        let links = (0..rings.host.job_size()).map(|_| None).collect();
        Self {
            rings,
            links,
            tray: Tray::new(),
            unready: None,
            heard: 0,
            frames_sent: 0,
            sends_refused: 0,
        }
    }

    pub fn grow(&mut self, size: u32) {
        self.links.resize_with(self.links.len().max(size as usize), || None);
    }

    /// `heard` counts the frames that this rank has received.
    #[inline(always)]
    pub fn send(
        &mut self,
        (peer, heard): (Peer, u64),
        header: Header,
        payload: Source<'_>,
        urgency: Urgency,
    ) -> Result<(), Full> {
        if urgency == Urgency::Normal
            && let Some(Some(link)) = self.links.get_mut(peer as usize)
            && link.ring.push(header, payload)
        {
            link.show(link.fenced);
            link.receiver.sleep.wake();
            self.frames_sent += 1;
            if payload.len() > LONGEST_FETCHING_COPY {
                self.expect_another((peer, heard), payload.len());
            }
            return Ok(());
        }
        self.send_slowly(peer, header.0[0], header.0[1], payload, urgency)
    }

    /// It takes the header in two words, so that the fast path can keep it in registers.
    #[cold]
    #[inline(never)]
    fn send_slowly(
        &mut self,
        peer: Peer,
        first: u64,
        second: u64,
        payload: Source<'_>,
        urgency: Urgency,
    ) -> Result<(), Full> {
        assert!(payload.len() <= self.rings.geometry.limits().max_payload, "oversized frame");
        let header = Header([first, second]);
        let link = connect(&mut self.links, &self.rings, peer).ok_or(Full)?;
        let ring = &mut link.ring;
        if !(ring.push(header, payload)
            || ring.make_room(payload.len()) && ring.push(header, payload))
        {
            self.sends_refused += 1;
            return Err(Full);
        }
        link.show(true);
        // Before the wake, after which the caller may no longer cover for its keeper.
        let needs_keeper = urgency == Urgency::Urgent && !link.receiver.cover.leave_news();
        link.receiver.sleep.wake();
        if needs_keeper {
            self.rings.host.ring_keeper(&link.receiver);
        }
        self.frames_sent += 1;
        Ok(())
    }

    /// As [`Self::send`].
    #[inline]
    pub fn send_in_steps(
        &mut self,
        (peer, heard): (Peer, u64),
        header: Header,
        steps: Steps,
        mut fill: impl FnMut(usize, Sink<'_>),
    ) -> Result<(), Full> {
        let link = connect(&mut self.links, &self.rings, peer).ok_or(Full)?;
        // In a stream the receiver has the last frame to copy meanwhile, so steps would only cost.
        let is_streaming = link.heard.replace(heard) == Some(heard);
        let steps = if is_streaming { Steps { step: steps.len, ..steps } } else { steps };
        let mut fill = |at, room: Sink<'_>| self.tray.fill((at, room), steps.run, &mut fill);
        while !link.ring.push_in_steps(header, steps, &mut fill) {
            assert!(steps.len <= self.rings.geometry.limits().max_payload, "oversized frame");
            if !link.ring.make_room(steps.len) {
                self.sends_refused += 1;
                return Err(Full);
            }
        }
        link.show(link.fenced);
        link.receiver.sleep.wake();
        self.frames_sent += 1;
        if steps.len > LONGEST_FETCHING_COPY {
            self.expect_another((peer, heard), steps.len);
        }
        Ok(())
    }

    #[cold]
    #[inline(never)]
    fn expect_another(&mut self, (peer, heard): (Peer, u64), len: usize) {
        // A stream has no time to spare, and on a crowded host idle time is another rank's.
        let is_streaming = std::mem::replace(&mut self.heard, heard) == heard;
        self.unready = (!is_streaming && !self.rings.host.crowded()).then_some(peer);
        if let Some(link) = &mut self.links[peer as usize] {
            link.ring.expect(len);
        }
    }

    /// Does a little to speed the next long frame.
    #[inline(always)]
    pub fn use_idle_poll(&mut self) {
        if self.unready.is_some() {
            self.blank_ahead();
        }
    }

    #[cold]
    #[inline(never)]
    fn blank_ahead(&mut self) {
        let link = self.unready.and_then(|peer| self.links[peer as usize].as_mut());
        if !link.is_some_and(|it| it.ring.blank_ahead()) {
            self.unready = None;
        }
    }

    /// The number that makes a key good for `peer`, until `withdraw`.
    pub fn generation(&mut self, peer: Peer) -> Option<u64> {
        connect(&mut self.links, &self.rings, peer).map(|link| link.generation)
    }

    /// Voids every key that `peer` has been given.
    pub fn withdraw(&mut self, peer: Peer) {
        if let Some(Some(link)) = self.links.get_mut(peer as usize) {
            link.next_generation();
        }
    }

    /// Maps the ring to `peer`.
    pub fn prepare(&mut self, peer: Peer) {
        connect(&mut self.links, &self.rings, peer);
    }

    /// Forgets the ring to `peer`, and gives its mapping.
    pub fn close(&mut self, peer: Peer) -> Option<Memory> {
        self.links[peer as usize].take().map(|link| link.ring.memory)
    }

    /// Frees the pages of a ring that has been closed.
    pub fn discard(&self, slot: usize) {
        // A peer that is still here may have frames to read, and frees the ring when it closes.
        if self.rings.host.board().slot(slot).life.has_departed() {
            self.rings.discard(self.rings.host.own_slot(), slot);
        }
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        if !self.rings.host.is_forked() {
            self.links.iter_mut().flatten().for_each(|link| link.next_generation());
        }
    }
}

fn connect<'a>(
    links: &'a mut [Option<Box<Outbound>>],
    rings: &Rings,
    peer: Peer,
) -> Option<&'a mut Outbound> {
    let link = links.get_mut(peer as usize)?;
    if link.is_none() {
        let host = &rings.host;
        let (own_slot, slot) = (host.own_slot(), host.slot_of(peer)?);
        let mut outbound = Outbound {
            ring: Producer::new(rings.map(own_slot, slot)?),
            receiver: host.board().share_slot(slot),
            own_slot,
            fenced: host.crowded() || !cfg!(target_arch = "x86_64"),
            // No two rings share a generation, so a key is good for one reader only.
            generation: (own_slot as u64) << 52 | (slot as u64) << 40,
            heard: None,
        };
        outbound.next_generation();
        *link = Some(Box::new(outbound));
    }
    link.as_deref_mut()
}

impl Outbound {
    /// Makes sure that the receiver finds what was pushed, once it looks.
    #[inline(always)]
    fn show(&self, fenced: bool) {
        if fenced {
            fence(SeqCst);
        }
        compiler_fence(SeqCst);
        if self.ring.memory.control().signs.watched.load(Relaxed) == 0 {
            self.knock();
        }
    }

    #[cold]
    #[inline(never)]
    fn knock(&self) {
        self.receiver.knocks.add(self.own_slot);
        fence(SeqCst);
    }

    fn next_generation(&mut self) {
        self.generation += 1;
        self.ring.memory.control().signs.generation.store(self.generation, Relaxed);
        // A reader that sees a later write to exposed memory then sees this: see `Inbox::is_good`.
        fence(SeqCst);
    }
}
