//! Waiting for a process that has left, or lacks the communicator, and so will never do its part.

use zerocopy::IntoBytes;

use super::creation::Origin;
use super::link::Link;
use super::request::{Owner, State};
use super::{CommId, Engine, RequestId};
use crate::membership::FAREWELL;
use crate::rail::{Rail, Urgency};
use crate::wire::{Kind, Label};
use crate::{Fault, Peer, Rank};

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
        // A wait for a million messages may sleep before each, and must not search them every time.
        if !self.has_new_waits {
            return;
        }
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
        self.has_new_waits = false;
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

    /// A collective cannot be cancelled, so there is no reason to wait for its caller's verdict.
    pub(super) fn strand_collectives(&mut self, peer: Peer, among: Vec<RequestId>) {
        for id in among {
            let request = self.request(id);
            if matches!(request.owner, Owner::Run(_))
                && matches!(request.state, State::Posted { source, .. } if source == Some(peer))
            {
                self.interrupt(id, Fault::Left(peer).into());
            }
        }
    }
}
