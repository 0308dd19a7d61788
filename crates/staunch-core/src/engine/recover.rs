//! Reset, and repair in place.
//!
//! A recover agrees on a fresh context, as a creation does. Collectives always move to it, and in
//! RESET messages do too. So a frame of an old epoch can match nothing, and one of the new epoch
//! that comes early is parked like any frame for a communicator that is about to exist.

use std::borrow::Cow;

use super::agree::Purpose;
use super::policy::marks;
use super::{CommId, Engine, MessageMode, Notice, RequestId, Trace};
use crate::matching::Pattern;
use crate::membership::{Ballot, RankSet, View};
use crate::rail::Rail;
use crate::{Fault, Outcome, Peer};

/// The view among those that know the epoch. Blanks that are alive have left, and do not.
pub(super) fn in_epoch<'a>(view: &'a View, blanks: &RankSet) -> Cow<'a, View> {
    let mut view = Cow::Borrowed(view);
    if !blanks.is_empty() {
        view.to_mut().gone.add_all(blanks);
    }
    view
}

impl<R: Rail> Engine<R> {
    /// Starts to repair the communicator in place. All survivors get the same blanks, which are
    /// the members that a shrink would leave out, and a new epoch. Its only fault is `Revoked`,
    /// which all get if one knew of a revoke.
    ///
    /// It aborts the collectives that this member has not started, and waits for the others. The
    /// program starts none until it has ended.
    pub fn start_recover(&mut self, comm: CommId) -> RequestId {
        let ballot = Ballot::of(self.comm(comm).view.me);
        let ballot = Ballot { proposal: self.begin_creation(), ..ballot };
        self.join(comm, ballot, Purpose::Recover)
    }

    /// Whether a death has emptied the communicator, and no recover has followed.
    pub fn is_reset(&self, comm: CommId) -> bool {
        self.comm(comm).is_reset
    }

    /// The number of recovers that have ended here.
    pub fn epoch(&self, comm: CommId) -> u64 {
        self.comm(comm).epoch
    }

    /// The members that collectives go round, in order. An intercommunicator's are of both groups.
    pub fn blanks(&self, comm: CommId) -> impl Iterator<Item = Peer> {
        let comm = self.comm(comm);
        comm.blanks.iter().map(|rank| comm.members.all.peer(rank))
    }

    pub(super) fn reset(&mut self, comm: CommId, victim: Peer) {
        let state = self.comm_mut(comm);
        if std::mem::replace(&mut state.is_reset, true) {
            return;
        }
        state.update_gate();
        self.record_notice(Notice::Reset { comm, victim });
        self.fail_runs(comm, 0, Fault::Reset);
        // The abort tells of the death, so no member takes this one's silence for something else.
        self.abort_collectives(comm, 0, Fault::ProcFailed(victim));
        self.empty(comm, Fault::Reset);
    }

    /// Ends the communicator's sends and receives, and drops its messages.
    pub(super) fn empty(&mut self, comm: CommId, fault: Fault) {
        self.requests_on(comm).into_iter().for_each(|id| self.interrupt(id, fault.into()));
        for pattern in self.comm(comm).all_messages() {
            self.drop_unexpected(pattern, |_| true);
        }
    }

    /// Spares the others a wait in collectives that this member skips, and says whether its own
    /// have ended. So once a recover is decided, no member needs anything of the old epoch's.
    pub(super) fn leave_collectives(&mut self, comm: CommId) -> bool {
        let state = self.comm(comm);
        let victim = state.failed.iter().copied().find(|&peer| !state.is_blank(peer));
        let cause = victim.map_or(Fault::Reset, Fault::ProcFailed);
        self.abort_collectives(comm, state.collectives_started, cause);
        self.comm(comm).runs == 0
    }

    pub(super) fn open_epoch(&mut self, comm: CommId, decision: &Ballot) -> Outcome {
        let fresh = self.unused_context(decision.proposal);
        let renews_messages = self.policy(comm).mode == MessageMode::Reset;
        if renews_messages {
            self.empty(comm, Fault::Reset);
        }
        let old_collectives = Pattern::new(self.comm(comm).collectives.0, None, None);
        self.drop_unexpected(old_collectives, |_| true);

        let old_names = self.comm(comm).names();
        let state = self.comm_mut(comm);
        if renews_messages {
            state.former_messages = std::mem::replace(&mut state.messages, fresh);
        }
        state.collectives = fresh.collective();
        state.epoch += 1;
        state.blanks.add_all(&decision.dead);
        decision.contributors.missing(state.view.size).for_each(|rank| state.blanks.insert(rank));
        (state.is_reset, state.abort, state.collectives_started) = (false, None, 0);
        // The OR of every member's count, which is the same on all and no lower than any.
        state.series_made = !decision.flag & u64::from(u32::MAX);
        state.plans.clear();
        state.polls.clear();
        let (all, policy, names) = (state.members.all.clone(), state.policy, state.names());
        old_names.iter().for_each(|name| _ = self.contexts.remove(name));
        self.contexts.extend(names.map(|name| (name, comm)));
        self.parking.on_known(fresh);

        decision.dead.iter().for_each(|rank| self.report_death(comm, all.peer(rank)));
        let is_revoked = decision.marks & marks::REVOKED != 0;
        if is_revoked {
            self.revoke(comm);
        } else {
            let survivors = all.size() - self.blanks(comm).count() as u32;
            let (name, epoch) = (self.name(comm), self.epoch(comm));
            self.trace(Trace::Recovered { name, epoch, survivors });
        }
        // A death that the decision lacks belongs to the new epoch.
        self.adopt_policy(comm, policy);
        self.close_creation();
        if is_revoked { Fault::Revoked.into() } else { Outcome::DONE }
    }
}
