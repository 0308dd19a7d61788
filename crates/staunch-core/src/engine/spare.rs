//! A spare's side of a rebuild: it is held, and then welcomed or released.
//!
//! It learns the end from the member that claimed it, and if that one dies, from each of the others
//! in turn. They all give the same answer. If none is left, another replacement may have heard that
//! this one has a place. So it never takes one, and to that replacement it is a member that has left.

use std::collections::VecDeque;

use super::creation::Heritage;
use super::dispatch::Frame;
use super::{CommId, Engine, Policy};
use crate::rail::{Rail, Urgency};
use crate::wire::{Context, Kind, Label, Malformed, Reader, RebuildKey, Recruitment, Welcome};
use crate::{Group, Peer};

/// What a process is to the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It has had its world from the start.
    Original,
    /// It has no world yet.
    Spare,
    /// It has taken the place of this process, and its world is the rebuilt communicator.
    Replacement(Peer),
    /// It was a spare, and no one will need it. Its owner has it leave the job.
    Unneeded,
}

struct Claim {
    key: RebuildKey,
    /// The member whose answer is awaited.
    sponsor: Peer,
    /// The members that have yet to be asked, from the last.
    others: Vec<Peer>,
}

#[derive(Default)]
pub(super) struct Claims {
    holding: Option<Claim>,
    waiting: VecDeque<Claim>,
    /// The process that had this one started, for a rebuild of its own.
    starter: Option<Peer>,
}

impl Claims {
    pub fn is_free(&self) -> bool {
        self.holding.is_none()
    }
}

impl<R: Rail> Engine<R> {
    /// What this process is to the program.
    pub fn role(&self) -> Role {
        self.role
    }

    /// A spare calls this once, and makes progress until its [role](Self::role) changes. One that
    /// has a `starter` is a new process, and serves only the rebuild that that one is in.
    pub fn stand_by(&mut self, starter: Option<Peer>) {
        self.claims.starter = starter;
        self.review_claims();
        self.settle_deaths();
    }

    /// Whether `peer` is outside the first world, and in no communicator of the program's here.
    pub fn is_bystander(&self, peer: Peer) -> bool {
        let own = [self.comm(CommId::JOB).context, Context::MUSTER];
        peer >= self.config.spares.start
            && self.comms.iter().all(|(_, it)| own.contains(&it.context) || it.is_stranger(peer))
    }

    pub(super) fn send_recruitment(
        &mut self,
        to: Peer,
        key: RebuildKey,
        message: &Recruitment,
        urgency: Urgency,
    ) {
        self.send_control(to, Label::new(Kind::Recruitment, 0), &message.to_bytes(key), urgency);
    }

    pub(super) fn on_recruitment(&mut self, frame: Frame<'_>) -> Result<(), Malformed> {
        let (from, (key, message)) = (frame.peer, Recruitment::read(&mut Reader(frame.payload))?);
        if !message.peers().all(|peer| self.meet(peer)) {
            return Err(Malformed);
        }
        let holding = self.claims.holding.as_ref().filter(|claim| claim.key == key);
        match (message, holding.map(|claim| claim.sponsor)) {
            (Recruitment::Held, _) => self.on_held(from, key),
            (Recruitment::Taken, _) => self.on_taken_spare(from, key),
            (Recruitment::Claim(_), Some(_)) => {
                self.send_recruitment(from, key, &Recruitment::Held, Urgency::Normal);
            }
            (Recruitment::Claim(members), None) => self.on_claim(from, key, &members),
            (Recruitment::Welcome(welcome), Some(_)) => self.on_welcome(welcome)?,
            (Recruitment::Release, Some(_)) => self.release_spare(),
            (Recruitment::Pass, Some(sponsor)) if sponsor == from => self.ask_next_member(),
            // More than one member was asked.
            _ => {}
        }
        Ok(())
    }

    fn on_claim(&mut self, sponsor: Peer, key: RebuildKey, members: &Group) {
        let mut others: Vec<_> = members.peers().filter(|&peer| peer != sponsor).collect();
        others.reverse();
        self.claims.waiting.push_back(Claim { key, sponsor, others });
        self.review_claims();
    }

    /// Does what a new claim, the end of one or a death has made due.
    pub(super) fn review_claims(&mut self) {
        match &self.claims.holding {
            Some(claim) if self.is_gone(claim.sponsor) => return self.ask_next_member(),
            Some(_) => return,
            None => {}
        }
        while let Some(claim) = self.claims.waiting.pop_front() {
            let (key, sponsor) = (claim.key, claim.sponsor);
            if self.role != Role::Spare || self.taken_spares.contains(self.config.me) {
                self.send_recruitment(sponsor, key, &Recruitment::Taken, Urgency::Normal);
            } else if !self.is_gone(sponsor) {
                // The other members' first frames may come before the welcome.
                self.begin_creation();
                self.stir_muster();
                self.claims.holding = Some(claim);
                // A later leader of the same rebuild must not wait for its end.
                for claim in std::mem::take(&mut self.claims.waiting) {
                    if claim.key == key {
                        self.send_recruitment(
                            claim.sponsor,
                            key,
                            &Recruitment::Held,
                            Urgency::Normal,
                        );
                    } else {
                        self.claims.waiting.push_back(claim);
                    }
                }
                return self.send_recruitment(sponsor, key, &Recruitment::Held, Urgency::Normal);
            }
        }
        if self.role == Role::Spare && self.claims.starter.is_some_and(|it| self.is_gone(it)) {
            self.role = Role::Unneeded;
        }
        self.answer_muster();
    }

    fn ask_next_member(&mut self) {
        let Some(mut claim) = self.claims.holding.take() else { return };
        let next = std::iter::from_fn(|| claim.others.pop()).find(|&peer| !self.is_gone(peer));
        let Some(sponsor) = next else {
            self.note_taken([self.config.me]);
            return self.release_spare();
        };
        // It may have ended the rebuild, and be computing.
        self.send_recruitment(sponsor, claim.key, &Recruitment::Held, Urgency::Urgent);
        self.claims.holding = Some(Claim { sponsor, ..claim });
    }

    fn release_spare(&mut self) {
        self.claims.holding = None;
        if !self.config.spares.contains(&self.config.me) {
            self.role = Role::Unneeded;
        }
        self.close_creation();
        self.review_claims();
    }

    fn on_welcome(&mut self, welcome: Welcome) -> Result<(), Malformed> {
        let Welcome { name, marks, predecessor, members, dead } = welcome;
        let policy = Policy::from_marks(marks).ok_or(Malformed)?;
        members.rank_of(self.config.me).ok_or(Malformed)?;
        dead.iter().try_for_each(|peer| self.hear_of_death(peer))?;
        (self.role, self.claims.holding) = (Role::Replacement(predecessor), None);
        self.note_taken(members.peers());
        // It leaves the only free handle, which the new communicator gets.
        self.forget_comm(CommId::WORLD);
        let heritage = Heritage { policy, ..Heritage::default() };
        self.end_creation_with(Some((name, members.into())), heritage);
        debug_assert!(self.comm_exists(CommId::WORLD));
        self.review_claims();
        Ok(())
    }
}
