//! The end of a communicator: freed here, kept for the others, and forgotten once all have freed it.

use super::{CommId, Engine};
use crate::Peer;
use crate::rail::Rail;
use crate::wire::Context;

impl<R: Rail> Engine<R> {
    /// Gives up the handle of a communicator that is not predefined. It involves no other member,
    /// and requests under way go on.
    pub fn free(&mut self, comm: CommId) {
        self.release_hold(comm);
    }

    pub(super) fn release_hold(&mut self, comm: CommId) {
        self.comm_mut(comm).holds -= 1;
        self.release_comm(comm);
    }

    #[inline(always)]
    pub(super) fn release_comm(&mut self, comm: CommId) {
        let uses = &mut self.comm_mut(comm).uses;
        *uses -= 1;
        if *uses == 0 && !self.leaving {
            self.retire(comm);
        }
    }

    #[cold]
    fn retire(&mut self, comm: CommId) {
        self.comm_mut(comm).plans = Vec::new();
        self.comm_mut(comm).layout = None;
        self.refuse_unexpected(comm);
        self.drop_notices(comm);
        self.review_polls(comm);
        self.on_retired(comm);
        self.bid_farewell(comm);
    }

    pub(super) fn refuse_unexpected(&mut self, comm: CommId) {
        for pattern in self.comm(comm).all_messages() {
            for (envelope, arrival) in self.unexpected.remove_all(pattern, |_, _| true) {
                self.refuse(envelope, &arrival);
            }
        }
    }

    /// Every living member has freed it.
    pub(super) fn forget_comm(&mut self, comm: CommId) {
        self.leave_family(comm);
        for name in self.comms.remove(comm.index()).names() {
            self.contexts.remove(&name);
        }
    }

    /// A member has forgotten the communicator or failed to create it, so go round it.
    pub(super) fn on_absent(&mut self, peer: Peer, context: Context) {
        let Some(&comm) = self.contexts.get(&context) else { return };
        let state = self.comm_mut(comm);
        if let Some(rank) = state.members.all.rank_of(peer) {
            state.view.gone.insert(rank);
            state.absent.insert(peer);
            let requests = self.requests_on(comm);
            self.strand_collectives(peer, requests);
            self.on_view_changed(comm);
        }
    }
}
