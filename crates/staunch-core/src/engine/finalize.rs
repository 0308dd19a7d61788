//! Leaving the job.

use super::agree::Purpose;
use super::request::State;
use super::{CommId, Engine, RequestId};
use crate::membership::{Agreements, Ballot, FAREWELL, Message, PARTING};
use crate::rail::Rail;
use crate::wire::{Context, Kind};
use crate::{Fault, Partition, Peer};

impl<R: Rail> Engine<R> {
    /// Starts the agreement that ends once every living process of this cohort has started it, and
    /// every other that shares a communicator with this one has freed that. Until then this
    /// engine goes on answering the others. The program starts nothing more.
    pub fn start_finalize(&mut self) -> RequestId {
        self.leave_windows();
        self.leaving = true;
        for claimed in std::mem::take(&mut self.claimed).drain() {
            self.refuse(claimed.envelope, &claimed.arrival);
        }
        self.abandon_rebuilds();
        for comm in self.find_comms(|comm| comm.context != Context::MUSTER) {
            self.refuse_unexpected(comm);
            self.review_polls(comm);
            self.run_agreements(comm, |agreements, _, effects| agreements.close(effects));
        }
        for peer in self.linked.clone() {
            self.tell_leaving(peer);
        }
        self.answer_muster();
        let request = self.await_decision(CommId::JOB, FAREWELL, Purpose::Finalize);
        self.take_leave();
        request
    }

    /// Follows finalize on a network, where one rank's exit can cost another the news that it may
    /// go. It ends once all have that news, or never if one leaves early: wait only a while.
    pub fn start_parting(&mut self) -> RequestId {
        let request = self.await_decision(CommId::JOB, PARTING, Purpose::Finalize);
        self.run_agreements(CommId::JOB, Agreements::part);
        request
    }

    /// Acts on proof that another process has finalized, as it can only once all that it knows to
    /// live have entered finalize. Its last vote was against `last_vote` ranks.
    pub fn peer_finalized(&mut self, peer: Peer, last_vote: Option<u32>) {
        if self.has_failed(peer) || self.is_excluded || self.has_parted {
            return;
        }
        let Some(rank) = self.group(CommId::JOB).rank_of(peer) else {
            self.note_leaving(peer);
            self.settle_deaths();
            return;
        };
        // A vote whose result never came here may have been against this process.
        let electorate = &self.liveness.vigil.electorate;
        if self.leaving && last_vote.is_none_or(|count| electorate.is_settled(count)) {
            let decision = Message::Decision(Ballot::of(rank));
            self.run_agreements(CommId::JOB, |agreements, view, effects| {
                agreements.on_message(view, rank, FAREWELL, decision, effects);
            });
        } else if self.config.partition == Partition::Both {
            self.peer_failed(peer);
        } else {
            self.exclude();
        }
    }

    /// Ends every request that is left, so that no buffer is in use. Only a user reduction that is
    /// out must still be given back.
    pub fn shut_down(&mut self) {
        self.end_everything(Fault::Finalized);
    }

    pub(super) fn end_everything(&mut self, fault: Fault) {
        self.halt_windows(fault);
        self.interrupt_all(fault, |_| true);
        for id in self.find_requests(|_| true) {
            match self.request(id).state {
                State::Collective { run } => self.fail_run(run, fault),
                State::Agreeing { .. } => self.finish(id, fault.into()),
                _ => {}
            }
        }
        self.comms.iter_mut().for_each(|(_, comm)| comm.agreeing.clear());
        self.rebuilds.clear();
        self.growth.disconnects.clear();
        self.advance_runs();
    }

    pub(super) fn tell_leaving(&mut self, peer: Peer) {
        // If a fault made this process leave, the peer should report that fault, not the leaving.
        for comm in self.find_comms(|comm| comm.has_notice() && comm.members.all.contains(peer)) {
            self.send_notice(comm, peer);
        }
        self.signal(peer, Kind::Leaving, 0);
    }

    pub(super) fn on_leaving(&mut self, peer: Peer) {
        if let Some(link) = self.link(peer) {
            link.is_leaving = true;
        }
        self.strand_collectives(peer, self.find_requests(|it| it.state.peer() == Some(peer)));
        self.forfeit_locks(peer);
    }
}
