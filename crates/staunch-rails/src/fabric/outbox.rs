//! Sends frames and the rail's own messages.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::time::Instant;

use staunch_core::Peer;
use staunch_core::memory::{Sink, Source};
use staunch_core::rail::{Full, Header};
use zerocopy::IntoBytes;
use zerocopy::little_endian::U32;

use super::link::{Debts, Link};
use super::provider::{Buffer, Endpoint, Pool, Refusal};
use super::shares::{Claim, Shares};
use super::tuning::{BRIEF_REFUSAL, CONTROL_SENDS, INJECT_BYTES, RETRY_PAUSES, SHARE, pause};
use super::wire::{Kind, Prefix, VERSION};
use super::{Fabric, Posted};
use crate::Interest;
use crate::stall::explain_stall;

/// Copies a message's parts to the front of `into`.
#[inline(always)]
fn assemble(into: Sink<'_>, parts: [Source<'_>; 3]) -> usize {
    parts.into_iter().fold(0, |len, part| {
        into.part(len, part.len()).fill_from(part);
        len + part.len()
    })
}

#[inline(always)]
fn inject(
    endpoint: &mut Endpoint<Posted>,
    link: &Link,
    parts: [Source<'_>; 3],
) -> Result<(), Refusal> {
    let mut space = MaybeUninit::<[u64; INJECT_BYTES / 8]>::uninit();
    // SAFETY: the space outlives the view, and only the part that is filled is read.
    let space = unsafe { Sink::from_raw(space.as_mut_ptr().cast(), INJECT_BYTES) };
    let len = assemble(space, parts);
    endpoint.inject(space.as_source().part(0, len), link.address.ok_or(Refusal::Again)?)
}

#[inline]
fn send_through_buffer(
    (endpoint, pool, shares): (&mut Endpoint<Posted>, &mut Pool, &mut Shares),
    (peer, link, share): (Peer, &mut Link, usize),
    parts: [Source<'_>; 3],
) -> Result<(), Refusal> {
    let has_slot = shares.allows_send(share, &link.holding);
    let to = link.address.filter(|_| has_slot).ok_or(Refusal::Again)?;
    let buffer = pool.take(endpoint).map_err(|error| {
        explain_stall!("messages wait for a buffer: {error}");
        Refusal::Again
    })?;
    let len = assemble(buffer.bytes, parts);
    let epoch = link.is_up.then_some(link.ours.epoch.get());
    let post = |claim| {
        // SAFETY: the rail drops its pool after its endpoint.
        unsafe { endpoint.send(buffer, len, to, Posted::Send { buffer, peer, epoch, claim }) }
    };
    shares.send(&mut link.holding, post).inspect_err(|_| pool.give_back(buffer))
}

impl Fabric {
    #[inline]
    pub(super) fn send_frame(
        &mut self,
        peer: Peer,
        header: Header,
        payload: Source<'_>,
    ) -> Result<(), Full> {
        let Some(link) = self.links.get(peer).filter(|link| link.takes_frames()) else {
            self.want(peer);
            return Err(Full);
        };
        let len = size_of::<Prefix>() + size_of::<Header>() + payload.len();
        let injects = len <= self.inject_bytes && self.shares.allows_inject(&link.holding);
        let awaits_completion =
            || link.holding.sends > 0 && !self.shares.allows_send(SHARE, &link.holding);
        if !link.flow.has_room() || (!injects && awaits_completion()) {
            link.was_full = true;
            return Err(Full);
        }
        let (number, taken) = (link.flow.sent, link.flow.taken);
        let prefix = Prefix::new(link.token_out, self.identity.me, Kind::Frame, number, taken);
        let parts = [prefix.as_bytes().into(), header.as_bytes().into(), payload];
        let result = if injects {
            inject(&mut self.endpoint, link, parts)
                .map(|()| self.shares.on_inject(&mut link.holding))
        } else {
            let means = (&mut self.endpoint, &mut self.pool, &mut self.shares);
            send_through_buffer(means, (peer, link, SHARE), parts)
        };
        if let Err(refusal) = result {
            link.was_full = true;
            self.on_refusal(peer, refusal);
            return Err(Full);
        }
        link.flow.sent = number.wrapping_add(1);
        link.flow.told_taken = taken;
        link.refused_since = None;
        if link.waiting_since.is_none() {
            self.watch(peer);
        }
        self.counters.frames_sent += 1;
        self.counters.frames_injected += u64::from(injects);
        self.counters.bytes_copied += payload.len() as u64;
        Ok(())
    }

    /// Sends the rail's own messages that are due to `peer`, unless they wait for a retry.
    pub(super) fn pay_debts(&mut self, peer: Peer) {
        while let Some(link) = self.links.get(peer).filter(|link| !link.is_resting) {
            let (kind, unpaid) = match link.debts {
                debts @ Debts { hello: true, .. } => (Kind::Hello, Debts { hello: false, ..debts }),
                _ if !link.is_up => return,
                debts @ Debts { door: true, .. } => (Kind::Door, Debts { door: false, ..debts }),
                Debts { probe: true, .. } => (Kind::Probe, Debts { probe: false, ..link.debts }),
                Debts { ack: true, .. } => (Kind::Ack, Debts::default()),
                _ => return,
            };
            let debts = std::mem::replace(&mut link.debts, unpaid);
            if let Err(refusal) = self.send_control(peer, kind) {
                self.links.get(peer).into_iter().for_each(|link| link.debts = debts);
                return self.on_refusal(peer, refusal);
            }
            if kind == Kind::Hello {
                self.note_room(peer);
            }
        }
    }

    fn send_control(&mut self, peer: Peer, kind: Kind) -> Result<(), Refusal> {
        let Some(link) = self.links.get(peer) else { return Ok(()) };
        let (arrived, taken) = (link.flow.arrived, link.flow.taken);
        let (generation, hello) = (U32::from(self.transfers.generation), kind == Kind::Hello);
        let hello = hello.then(|| self.identity.hello(peer, link, generation.get()));
        let their_generation = U32::from(link.generation);
        let (token, body): (_, [&[u8]; 2]) = match (kind, &hello, self.transfers.door()) {
            (_, Some(hello), _) => (VERSION, [hello.as_bytes(), &[]]),
            (Kind::Door, _, name) => (link.token_out, [generation.as_bytes(), name.unwrap_or(&[])]),
            (Kind::Ack, ..) => (link.token_out, [their_generation.as_bytes(), &[]]),
            _ => (link.token_out, [&[], &[]]),
        };
        let prefix = Prefix::new(token, self.identity.me, kind, arrived, taken);
        let parts = [prefix.as_bytes(), body[0], body[1]].map(Source::from);
        // The others ask for a completion, which may bring news of a lost connection.
        let is_short = parts.iter().map(|part| part.len()).sum::<usize>() <= self.inject_bytes;
        if kind == Kind::Ack && is_short && self.shares.allows_inject(&link.holding) {
            inject(&mut self.endpoint, link, parts)?;
            self.shares.on_inject(&mut link.holding);
        } else {
            let means = (&mut self.endpoint, &mut self.pool, &mut self.shares);
            send_through_buffer(means, (peer, link, SHARE + CONTROL_SENDS), parts)?;
        }
        if kind == Kind::Door {
            link.told_generation = self.transfers.door().map(|_| generation.get());
        }
        if kind != Kind::Hello {
            (link.flow.told_arrived, link.flow.told_taken) = (arrived, taken);
        }
        link.refused_since = None;
        self.counters.control_sent += 1;
        Ok(())
    }

    #[cold]
    fn on_refusal(&mut self, peer: Peer, refusal: Refusal) {
        let Some(link) = self.links.get(peer) else { return };
        if let (Refusal::Failed(error), true) = (refusal, link.is_up) {
            tracing::debug!(peer, error, "the provider refused a send");
            return self.break_connection(peer);
        }
        let now = Instant::now();
        let so_far = now - *link.refused_since.get_or_insert(now);
        link.is_resting = so_far > BRIEF_REFUSAL;
        if link.retry_at.is_none() {
            self.alarm.ring_by(*link.retry_at.insert(now + pause(so_far, RETRY_PAUSES)));
            self.timers.retries.push(peer);
        }
        self.counters.retries += 1;
        self.watch(peer);
    }

    /// The provider has finished a send, of the connection `epoch` if there was one.
    #[inline]
    pub(super) fn on_sent(
        &mut self,
        (buffer, peer, epoch, claim): (Buffer, Peer, Option<u32>, Claim),
        error: Option<c_int>,
    ) {
        self.pool.give_back(buffer);
        self.shares.on_completion(self.links.get(peer).map(|link| &mut link.holding), claim);
        let Some(link) = self.links.get(peer) else { return };
        if error.is_some() && link.is_up && epoch == Some(link.ours.epoch.get()) {
            tracing::debug!(peer, error, "a send failed");
            self.break_connection(peer);
        } else if link.is_up && link.flow.has_room() {
            self.note_room(peer);
        }
    }

    /// Wakes whoever waits to send to `peer`. The turn that found the room may have passed them by.
    #[inline]
    pub(super) fn note_room(&mut self, peer: Peer) {
        let was_full = self.links.get(peer).is_some_and(|link| std::mem::take(&mut link.was_full));
        if was_full && self.interest != Interest::Attended {
            self.alarm.ring();
        }
    }
}
