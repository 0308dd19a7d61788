//! Leaving the job, and waiting for a process that has.

use zerocopy::IntoBytes;

use super::agree::Purpose;
use super::creation::Origin;
use super::link::Link;
use super::request::{Owner, State};
use super::{CommId, Engine, RequestId};
use crate::membership::{Agreements, Ballot, FAREWELL, Message, PARTING};
use crate::rail::{Rail, Urgency};
use crate::wire::{Context, Kind, Label};
use crate::{Fault, Partition, Peer, Rank};

/// Whether waiting can still succeed.
///
/// A receive from a process that has left is no error in itself, because the program may go on to
/// cancel it. So only a caller that would otherwise block for ever turns this into a fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outlook {
    /// It can, as far as is known.
    Hopeful,
    /// It cannot.
    Stranded(Fault),
    /// It can only if another thread of this process sends the message.
    OnlySelf(Fault),
}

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

    /// For a caller that has waited a while. It also asks the processes that the requests depend
    /// on to say if they have left, so a later call may know more.
    pub fn outlooks(
        &mut self,
        ids: impl IntoIterator<Item = RequestId>,
    ) -> Vec<(RequestId, Outlook)> {
        self.ask_after_members();
        ids.into_iter().map(|id| (id, self.outlook(id))).collect()
    }

    fn outlook(&mut self, id: RequestId) -> Outlook {
        let request = self.request(id);
        match request.state {
            State::Posted { source, .. } => self.sender_outlook(request.comm, source),
            State::Offered { message, refused: true, .. } => {
                Outlook::Stranded(Fault::Left(message.peer))
            }
            _ => Outlook::Hopeful,
        }
    }

    /// As [`Self::outlooks`], for a probe that found nothing.
    pub fn probe_outlook(&mut self, comm: CommId, from: Option<Rank>) -> Outlook {
        self.ask_after_members();
        self.sender_outlook(comm, from.map(|rank| self.comm(comm).peers.peer(rank)))
    }

    /// Ends a send or receive with the fault of its outlook, or of its interruption.
    pub fn give_up(&mut self, id: RequestId, fault: Fault) {
        self.interrupt(id, fault.into());
    }

    /// Asks those that any collective or agreement waits for whether they have left. The caller's
    /// own request may depend on one of the others, by way of a member that waits for it.
    fn ask_after_members(&mut self) {
        self.awaited_farewells().into_iter().for_each(|comm| self.watch_tree(comm, FAREWELL));
        for id in self.find_requests(|_| true) {
            let request = self.request(id);
            let comm = request.comm;
            match (request.owner, request.state) {
                (Owner::Run(_), State::Posted { source: Some(peer), .. }) => {
                    self.watch(request.comm, peer)
                }
                (_, State::Collective { run }) => self.ask_after_voters(run),
                (_, State::Agreeing { number }) => {
                    self.run_agreements(request.comm, |agreements, view, effects| {
                        agreements.query(view, number, Urgency::Normal, effects);
                    });
                    self.watch_tree(comm, number);
                }
                _ => {}
            }
        }
    }

    /// Watches those that an agreement on a new communicator waits for.
    fn watch_tree(&mut self, comm: CommId, number: u64) {
        let state = self.comm(comm);
        if state.origin != Origin::default() {
            let ranks = state.agreements.awaited(&state.view, number);
            for peer in ranks.map(|rank| state.members.all.peer(rank)).collect::<Vec<_>>() {
                self.watch(comm, peer);
            }
        }
    }

    fn sender_outlook(&mut self, comm: CommId, source: Option<Peer>) -> Outlook {
        let me = self.config.me;
        let peers = self.comm(comm).peers.clone();
        // Starting after this process spreads the watchers over the members.
        let others = peers.peers().filter(|&it| it > me).chain(peers.peers().filter(|&it| it < me));
        let hope = match source {
            Some(peer) if self.has_left(comm, peer) => return Outlook::Stranded(Fault::Left(peer)),
            Some(peer) => Some(peer),
            None => {
                others.clone().find(|&peer| !self.has_left(comm, peer) && !self.has_failed(peer))
            }
        };
        if let Some(peer) = hope {
            self.watch(comm, peer);
            return Outlook::Hopeful;
        }
        let left = others.clone().find(|&peer| self.has_left(comm, peer)).map(Fault::Left);
        match left.or(others.map(Fault::ProcFailed).next()) {
            Some(fault) if peers.contains(me) => Outlook::OnlySelf(fault),
            Some(fault) => Outlook::Stranded(fault),
            None => Outlook::Hopeful,
        }
    }

    /// Whether a living member has entered finalize, or has said that it lacks the communicator.
    #[inline]
    pub(super) fn has_left(&self, comm: CommId, peer: Peer) -> bool {
        let is_leaving = |link: &Link| link.is_leaving || self.comm(comm).absent.contains(peer);
        self.links[peer as usize]
            .as_deref()
            .map_or_else(|| self.growth.left.contains(peer), is_leaving)
    }

    /// A process tells only the peers that it has heard from that it is leaving, and only those
    /// that ask that its creation of a communicator failed.
    pub(super) fn watch(&mut self, comm: CommId, peer: Peer) {
        let comm = self.comm_mut(comm);
        if !comm.watched.contains(peer) {
            comm.watched.insert(peer);
            let (label, origin) = (Label::new(Kind::Watch, comm.context.0), comm.origin);
            self.send_control(peer, label, origin.as_bytes(), Urgency::Normal);
        }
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
        self.strand_collectives(peer, |_| true);
        self.forfeit_locks(peer);
    }

    /// A collective cannot be cancelled, so there is no reason to wait for its caller's verdict.
    pub(super) fn strand_collectives(&mut self, peer: Peer, is_left: impl Fn(CommId) -> bool) {
        self.interrupt_all(Fault::Left(peer), |request| {
            is_left(request.comm)
                && matches!(request.owner, Owner::Run(_))
                && matches!(request.state, State::Posted { source, .. } if source == Some(peer))
        });
    }
}
