//! What a death does, and how the program learns of it.

use super::{CommId, Engine, Notice};
use crate::matching::Pattern;
use crate::rail::Rail;
use crate::wire::Malformed;
use crate::{Evidence, Fault, Peer};

impl<R: Rail> Engine<R> {
    /// Acts on proof that another process has stopped for good, of which nothing more is known. It
    /// may be given more than once.
    pub fn peer_failed(&mut self, peer: Peer) {
        if self.meet(peer) && peer != self.config.me {
            self.note_death(peer, Evidence::Proof);
            self.settle_deaths();
        }
    }

    /// As [`Self::peer_failed`], with what its witness knows: how many ranks its last vote was against,
    /// and the code if it was aborted or killed on request.
    pub fn peer_died(&mut self, peer: Peer, last_vote: Option<u32>, abort: Option<i32>) {
        if !self.meet(peer) || peer == self.config.me {
            return;
        }
        let is_struck = self.liveness.vigil.electorate.strike(peer, last_vote);
        // Even where all see the code for themselves, a frame of this process may come sooner.
        let is_sentenced = abort.is_some_and(|code| self.sentences.add(peer, code, peer));
        if is_sentenced || is_struck && self.config.spread_deaths {
            self.tolls.renew();
        }
        self.peer_failed(peer);
        self.spread_toll();
    }

    /// Whether the job has given this process up. Everything fails from then on.
    pub fn is_excluded(&self) -> bool {
        self.is_excluded
    }

    /// Whether this process knows `peer` to be dead.
    pub fn has_failed(&self, peer: Peer) -> bool {
        self.job.dead.contains(peer)
    }

    /// The lowest process that is known to be dead, and did not start as one of the job's spares.
    pub fn first_failed(&self) -> Option<Peer> {
        self.job.dead.iter().find(|peer| !self.config.spares.contains(peer))
    }

    /// The process whose death was the last to be learnt of, among those that started with this one.
    pub fn last_failed(&self) -> Option<Peer> {
        self.comm(CommId::JOB).failed.last().copied()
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
            let from_victim = Pattern::new(state.messages.0, Some(peer), None);
            self.drop_unexpected(from_victim, |_| true);
        }
    }

    /// Notes a death that a frame tells of.
    pub(super) fn hear_of_death(&mut self, peer: Peer) -> Result<(), Malformed> {
        if !self.meet(peer) {
            return Err(Malformed);
        }
        self.note_death(peer, Evidence::Report);
        Ok(())
    }

    /// Leaves a death for `settle_deaths`. A handler cannot act on it, because that drains the rail.
    pub(super) fn note_death(&mut self, peer: Peer, evidence: Evidence) {
        if !self.is_excluded && !self.job.gone.contains(peer) {
            // The same frame may hold a decision that was made without this process.
            self.is_excluded = peer == self.config.me;
            self.reported_deaths.push((peer, evidence));
        }
    }

    /// Says whether there were any.
    pub(super) fn settle_deaths(&mut self) -> bool {
        let mut any = false;
        while let Some((peer, evidence)) = self.reported_deaths.pop() {
            if peer == self.config.me {
                self.fail_everything();
                return true;
            }
            if self.job.gone.contains(peer) {
                continue;
            }
            self.liveness.buried.push((peer, evidence));
            if self.growth.left.contains(peer) {
                self.see_off(peer);
            } else {
                self.record_notice(Notice::Failed { peer, evidence });
                self.bury(peer);
            }
            any = true;
        }
        if any && (self.config.spread_deaths || self.tolls.is_spreading()) {
            self.tolls.renew();
            self.spread_toll();
        }
        any
    }

    /// Fails every operation, now and later, and takes no more part in any protocol.
    pub(super) fn exclude(&mut self) {
        self.note_death(self.config.me, Evidence::Vote);
        self.settle_deaths();
    }

    #[cold]
    fn fail_everything(&mut self) {
        self.record_notice(Notice::Excluded);
        self.reported_deaths.clear();
        self.setbacks += 1;
        for (_, comm) in &mut self.comms {
            comm.revoked = true;
            comm.update_gate();
        }
        self.end_everything(Fault::Excluded);
    }

    /// Drops the channel to a peer that has gone.
    pub(super) fn unlink(&mut self, peer: Peer) {
        self.setbacks += 1;
        self.make_late_copies(peer);
        self.links[peer as usize] = None;
        self.linked.retain(|&other| other != peer);
        self.lossy_peers.retain(|&other| other != peer);
        self.lose_relay(peer);
        self.forget_weather(peer);
        self.respread_reports();
    }

    #[cold]
    fn bury(&mut self, peer: Peer) {
        // A death comes after the victim's last delivered message.
        self.drain(peer);
        self.job.mark_dead(peer);
        self.unlink(peer);
        self.apply_policies(peer);
        self.fail_lanes(peer);
        self.interrupt_all(Fault::ProcFailed(peer), |request| request.state.peer() == Some(peer));
        self.rail.close(peer);
        self.release_locks(peer);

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
        self.review_rebuilds();
        self.review_claims();
    }

    /// Mends the floods and agreements of a communicator that has lost a member.
    pub(super) fn on_view_changed(&mut self, comm: CommId) {
        self.spread_notice(comm);
        self.repair_polls(comm);
        self.run_agreements(comm, |agreements, view, effects| {
            agreements.on_view_changed(view, effects);
        });
    }
}
