//! Makes and breaks connections, which the provider knows nothing of.
//!
//! Both ends do the same. A hello carries its sender's challenge, the receiver's as last seen, and a
//! proof of the job's secret over both. An end is up once it sees its own challenge come back, and
//! answers every hello until both are. The two challenges then give each direction a token.
//!
//! To break, an end takes a new challenge and says hello. Challenges are ordered, so a hello that is
//! late, repeated or replayed changes nothing.

use std::time::Instant;

use staunch_core::memory::Source;
use staunch_core::{MAX_JOB_SIZE, Peer};
use zerocopy::{FromBytes, IntoBytes};

use super::inbox::Ready;
use super::link::{Debts, Flow, Link};
use super::wire::{Challenge, Hello, Prefix, SignedHello, VERSION, is_older};
use super::{Fabric, name_in};
use crate::Secret;
use crate::stall::explain_stall;

const HELLO: &str = "fabric hello";
const TOKEN: &str = "fabric token";

/// Who this process is, and its means to prove it.
pub struct Identity {
    pub me: Peer,
    pub job: u64,
    pub secret: Secret,
    pub nonce: [u8; 16],
}

impl Identity {
    fn context(&self, from: Peer, to: Peer) -> [[u8; 8]; 4] {
        [VERSION, self.job, from.into(), to.into()].map(u64::to_le_bytes)
    }

    pub fn hello(&self, to: Peer, link: &Link, generation: u32) -> SignedHello {
        let hello = Hello {
            challenge: link.ours,
            echo: link.theirs.unwrap_or_default(),
            generation: generation.into(),
            losses: link.losses,
            is_up: u32::from(link.is_up).into(),
        };
        let proof =
            self.secret.prove(HELLO, &[self.context(self.me, to).as_bytes(), hello.as_bytes()]);
        SignedHello { hello, proof }
    }

    pub fn verify(&self, prefix: &Prefix, body: Source<'_>) -> Option<Hello> {
        let (SignedHello { hello, proof }, rest) = body.split_value()?;
        let context = self.context(prefix.sender(), self.me);
        let is_proven = prefix.token == VERSION
            && rest.is_empty()
            && self.secret.accepts(HELLO, &[context.as_bytes(), hello.as_bytes()], &proof);
        is_proven.then_some(hello)
    }

    fn make_tokens(&self, peer: Peer, link: &mut Link) {
        let Some(theirs) = link.theirs else { return };
        let token = |from, to, challenges: [Challenge; 2]| {
            let proof = self
                .secret
                .prove(TOKEN, &[self.context(from, to).as_bytes(), challenges.as_bytes()]);
            <[[u8; 8]; 2]>::read_from_bytes(&proof)
                .map_or(0, |[front, _]| u64::from_le_bytes(front))
        };
        link.token_out = token(self.me, peer, [link.ours, theirs]);
        link.token_in = token(peer, self.me, [theirs, link.ours]);
    }
}

impl Fabric {
    /// Makes room for a job of `size`, and from now on lets in any process that proves itself.
    pub(crate) fn grow(&mut self, size: u32) {
        self.may_grow = true;
        self.links.grow(size);
    }

    /// The link to a peer that is not closed, which looks up its address on first use.
    pub(super) fn link(&mut self, peer: Peer) -> Option<&mut Link> {
        if self.links.is_unused(peer) {
            let address = self.look_up(peer).inspect_err(|cause| {
                explain_stall!("rank {} cannot reach rank {peer}: {cause}", self.identity.me);
            });
            let ours = Challenge { nonce: self.identity.nonce, epoch: 0.into() };
            self.links.insert(peer, Link { address: address.ok(), ours, ..Link::default() });
        }
        self.links.get(peer)
    }

    fn look_up(&mut self, peer: Peer) -> Result<u64, Box<dyn std::error::Error>> {
        let published = (self.directory)(peer).ok_or("it has published no fabric address")?;
        let name = name_in(&self.dialect, &published)?;
        Ok(self.endpoint.resolve(name)?)
    }

    /// A send has found that the link takes no frames.
    #[cold]
    pub(super) fn want(&mut self, peer: Peer) {
        let Some(link) = self.link(peer) else { return };
        link.was_full = true;
        if !link.is_up && !link.is_broken && !std::mem::replace(&mut link.is_wanted, true) {
            link.debts.hello |= link.holding.sends == 0;
            self.watch(peer);
            self.pay_debts(peer);
        }
    }

    /// Says whether the hello was genuine.
    #[cold]
    pub(super) fn on_hello(&mut self, prefix: &Prefix, body: Source<'_>) -> bool {
        let peer = prefix.sender();
        let Some(hello) = self.identity.verify(prefix, body) else { return false };
        if self.may_grow && peer < MAX_JOB_SIZE {
            self.links.grow(peer + 1);
        }
        let Some(link) = self.link(peer) else { return true };
        if link.theirs.is_some_and(|theirs| hello.challenge.epoch < theirs.epoch) {
            return true;
        }
        let is_new = link.theirs != Some(hello.challenge);
        if is_new && link.is_up {
            self.end_connection(peer);
        }
        self.note_generation(peer, hello.generation.get());
        let Some(link) = self.links.get(peer) else { return true };
        if is_new {
            link.theirs = Some(hello.challenge);
            self.identity.make_tokens(peer, link);
        }
        self.on_losses(peer, hello.losses);
        let Some(link) = self.links.get(peer) else { return true };
        let is_answered = hello.echo == link.ours;
        link.debts.hello |= !is_answered || hello.is_up == 0;
        if is_answered && !link.is_up {
            self.establish(peer);
        }
        self.pay_debts(peer);
        true
    }

    /// Voids the keys of the peer's earlier endpoints for reads.
    pub(super) fn note_generation(&mut self, peer: Peer, generation: u32) {
        if let Some(link) = self.links.get(peer).filter(|it| is_older(it.generation, generation)) {
            (link.generation, link.door) = (generation, None);
            self.fail_reads(peer, Some(generation));
        }
    }

    /// The peer has shown that it knows this end's challenge.
    #[cold]
    pub(super) fn establish(&mut self, peer: Peer) {
        let Some(link) = self.links.get(peer) else { return };
        (link.is_up, link.is_wanted, link.has_advanced) = (true, false, true);
        link.debts.door |= link.exposures > 0 || self.transfers.windows.are_served();
        self.counters.connections += 1;
        self.note_room(peer);
        self.pay_debts(peer);
    }

    /// Breaks the connection, and tells the peer.
    #[cold]
    pub(super) fn break_connection(&mut self, peer: Peer) {
        self.end_connection(peer);
        self.pay_debts(peer);
    }

    fn end_connection(&mut self, peer: Peer) {
        self.fail_reads(peer, None);
        let Some(link) = self.links.get(peer) else { return };
        link.ours.epoch += 1;
        self.identity.make_tokens(peer, link);
        link.flow = Flow::default();
        link.debts = Debts { hello: link.theirs.is_some(), ..Debts::default() };
        (link.told_generation, link.lacking_since) = (None, None);
        link.waiting_since = link.waiting_since.map(|_| Instant::now());
        if std::mem::take(&mut link.is_up) {
            self.counters.breaks += 1;
            self.report_break(peer);
        }
    }

    pub(super) fn report_break(&mut self, peer: Peer) {
        if let Some(link) = self.links.get(peer).filter(|link| !link.is_broken) {
            link.is_broken = true;
            self.ready.push_back((peer, Ready::Broken));
            self.alarm.ring();
        }
    }
}
