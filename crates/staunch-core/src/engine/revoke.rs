//! Revoke and collective abort: the two notices that one member spreads to all.

use zerocopy::IntoBytes;

use super::communicator::is_at_or_after;
use super::dispatch::Frame;
use super::policy::marks;
use super::recover::in_epoch;
use super::{CommId, Engine, Notice};
use crate::matching::Pattern;
use crate::rail::{Rail, Urgency};
use crate::wire::{Kind, Label, Malformed, NoticeBody, Reader};
use crate::{Fault, Peer};

impl<R: Rail> Engine<R> {
    /// Ends every operation on the communicator but agreements, now and later, for all members.
    pub fn revoke(&mut self, comm: CommId) {
        let state = self.comm_mut(comm);
        if std::mem::replace(&mut state.revoked, true) {
            return;
        }
        state.update_gate();
        state.notice_flood.renew();
        let victim = state.revoked_for;
        self.record_notice(Notice::Revoked { comm, victim });
        self.spread_notice(comm);
        self.fail_runs(comm, 0, Fault::Revoked);
        self.halt_window(comm, Fault::Revoked);
        self.empty(comm, Fault::Revoked);
        self.review_polls(comm);
    }

    /// Revokes the communicator, and on every member all that were made from it, or from those,
    /// freed or not. A shrink starts a new family, since it is the way out of a revoke.
    pub fn revoke_with_descendants(&mut self, comm: CommId) {
        let mut family = vec![comm];
        while let Some(comm) = family.pop() {
            let state = self.comm_mut(comm);
            if std::mem::replace(&mut state.descendants_revoked, true) {
                continue;
            }
            state.notice_flood.renew();
            self.revoke(comm);
            self.spread_notice(comm);
            family.extend(&self.comm(comm).children);
        }
    }

    pub(super) fn join_family(&mut self, comm: CommId, parent: CommId) {
        self.comm_mut(comm).parent = Some(parent);
        self.comm_mut(parent).children.insert(comm);
        if self.comm(parent).descendants_revoked {
            self.revoke_with_descendants(comm);
        }
    }

    /// Leaves the children of a communicator that is being forgotten to its parent.
    pub(super) fn leave_family(&mut self, comm: CommId) {
        let state = self.comm_mut(comm);
        let (parent, children) = (state.parent, std::mem::take(&mut state.children));
        children.iter().for_each(|&child| self.comm_mut(child).parent = parent);
        if let Some(parent) = parent {
            let siblings = &mut self.comm_mut(parent).children;
            siblings.remove(&comm);
            siblings.extend(children);
        }
    }

    /// Whether a revoke has reached this process.
    pub fn is_revoked(&self, comm: CommId) -> bool {
        self.comm(comm).revoked
    }

    /// Ends collective `first` and all later ones, for all members.
    pub(super) fn abort_collectives(&mut self, comm: CommId, first: u64, fault: Fault) {
        let state = self.comm_mut(comm);
        if state.revoked || state.abort.is_some_and(|(known, _)| known <= first) {
            return;
        }
        state.abort = Some((first, fault));
        state.notice_flood.renew();
        let all = Pattern::new(state.collectives.0, None, None);
        self.spread_notice(comm);
        self.fail_runs(comm, first, fault);
        self.drop_unexpected(all, |envelope| is_at_or_after(envelope.address().1, first));
        self.review_polls(comm);
    }

    pub(super) fn fail_runs(&mut self, comm: CommId, first: u64, fault: Fault) {
        for index in self.runs_on(comm) {
            if self.runs[index].number >= first {
                self.fail_run(index, fault);
            }
        }
    }

    pub(super) fn on_notice(&mut self, comm: CommId, frame: Frame<'_>) -> Result<(), Malformed> {
        let notice: NoticeBody = Reader(frame.payload).read()?;
        if let Some((first, fault)) = notice.abort(self.config.size)? {
            if let Fault::ProcFailed(peer) = fault {
                self.hear_of_death(peer)?;
            }
            let state = self.comm(comm);
            if notice.epoch > state.epoch {
                self.park(frame);
            } else if notice.epoch == state.epoch && !state.is_blank(frame.peer) {
                self.abort_collectives(comm, first, fault);
            }
        }
        if let Some(victim) = notice.revoked_for() {
            self.hear_of_death(victim)?;
            self.comm_mut(comm).revoked_for.get_or_insert(victim);
        }
        if notice.marks & marks::DESCENDANTS_REVOKED != 0 {
            self.revoke_with_descendants(comm);
        } else if notice.marks & marks::REVOKED != 0 {
            self.revoke(comm);
        }
        Ok(())
    }

    /// Tells the neighbours that have not been told.
    pub(super) fn spread_notice(&mut self, comm: CommId) {
        let state = self.comm_mut(comm);
        if state.has_notice() {
            let mut targets = state.notice_flood.next_targets(&state.view);
            if !state.blanks.is_empty() {
                // A blank that is alive passes on a revoke, but not an abort.
                let view = in_epoch(&state.view, &state.blanks);
                targets.extend(state.notice_flood.next_targets(&view));
            }
            for rank in targets {
                self.send_notice(comm, self.comm(comm).members.all.peer(rank));
            }
        }
    }

    pub(super) fn send_notice(&mut self, comm: CommId, peer: Peer) {
        let comm = self.comm(comm);
        let label = Label::new(Kind::Notice, comm.context.0);
        let body =
            NoticeBody::new(self.config.me, comm.marks(), comm.revoked_for, comm.epoch, comm.abort);
        self.send_control(peer, label, body.as_bytes(), Urgency::Urgent);
    }
}
