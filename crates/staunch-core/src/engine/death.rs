//! What a death does, and how the program learns of it.

use super::{CommId, Engine};
use crate::matching::Pattern;
use crate::membership::RankSet;
use crate::memory::Source;
use crate::rail::{Rail, Urgency};
use crate::wire::{Kind, Label, Malformed, Reader};
use crate::{Fault, Peer};

impl<R: Rail> Engine<R> {
    /// Acts on proof that another process has stopped for good. It may be given more than once.
    pub fn peer_failed(&mut self, peer: Peer) {
        if self.hear_of_death(peer).is_ok() {
            self.settle_deaths();
        }
    }

    /// Whether this process knows `peer` to be dead.
    pub fn has_failed(&self, peer: Peer) -> bool {
        self.job.dead.contains(peer)
    }

    /// The members known to be dead. The list only grows, at its end.
    pub fn failed(&mut self, comm: CommId) -> &[Peer] {
        for peer in self.comm(comm).failed.clone() {
            self.report_death(comm, peer);
        }
        &self.comm(comm).failed
    }

    /// Acknowledges the first `count` of [`Self::failed`], or all if there are fewer, and gives
    /// those acknowledged so far. They no longer disturb wildcards or agreements.
    pub fn acknowledge(&mut self, comm: CommId, count: usize) -> &[Peer] {
        let state = self.comm_mut(comm);
        let known = state.acknowledged;
        state.acknowledged = count.clamp(known, state.failed.len());
        for index in known..state.acknowledged {
            self.report_death(comm, self.comm(comm).failed[index]);
        }
        let state = self.comm(comm);
        &state.failed[..state.acknowledged]
    }

    /// Once the program knows of a death, it gets no more messages from the victim. Taking a
    /// request that failed does this, but a peek at it does not.
    #[cold]
    pub fn report_death(&mut self, comm: CommId, peer: Peer) {
        let state = self.comm_mut(comm);
        if !state.reported.contains(peer) {
            state.reported.insert(peer);
            let from_victim = Pattern::new(state.context.0, Some(peer), None);
            self.drop_unexpected(from_victim, |_| true);
        }
    }

    /// Notes a death for `settle_deaths`. A handler cannot act on it, because that drains the rail.
    pub(super) fn hear_of_death(&mut self, peer: Peer) -> Result<(), Malformed> {
        if peer >= self.config.size || peer == self.config.me {
            return Err(Malformed);
        }
        if !self.job.dead.contains(peer) {
            self.reported_deaths.push(peer);
        }
        Ok(())
    }

    pub(super) fn on_deaths(&mut self, body: Source<'_>) -> Result<(), Malformed> {
        let dead = RankSet::read(&mut Reader(body), self.config.size)?;
        dead.iter().try_for_each(|peer| self.hear_of_death(peer))
    }

    /// Says whether there were any.
    pub(super) fn settle_deaths(&mut self) -> bool {
        let mut any = false;
        while let Some(peer) = self.reported_deaths.pop() {
            if !self.job.dead.contains(peer) {
                self.bury(peer);
                any = true;
            }
        }
        if any && self.config.spread_deaths {
            self.spread_deaths();
        }
        any
    }

    #[cold]
    fn bury(&mut self, peer: Peer) {
        // A death comes after the victim's last delivered message.
        self.drain(peer);
        self.job.mark_dead(peer);
        self.setbacks += 1;
        self.links[peer as usize] = None;
        self.interrupt_all(Fault::ProcFailed(peer), |request| request.state.peer() == Some(peer));
        self.rail.close(peer);

        let affected = self.find_comms(|comm| comm.members.all.contains(peer));
        // Every view changes first, because a repair can end one agreement and so start another.
        for &comm in &affected {
            let state = self.comm_mut(comm);
            state.failed.push(peer);
            state.members.all.rank_of(peer).into_iter().for_each(|rank| state.view.mark_dead(rank));
        }
        for comm in affected {
            if self.comm_exists(comm) {
                self.on_view_changed(comm);
            }
        }
    }

    fn spread_deaths(&mut self) {
        let mut body = Vec::new();
        self.job.dead.write(&mut body);
        self.death_flood.renew();
        for peer in self.death_flood.next_targets(&self.job) {
            self.send_control(peer, Label::new(Kind::Deaths, 0), &body, Urgency::Urgent);
        }
    }
}
