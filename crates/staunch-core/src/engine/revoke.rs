//! Revoke and collective abort: the two notices that one member spreads to all.

use zerocopy::IntoBytes;

use super::communicator::is_at_or_after;
use super::{CommId, Engine};
use crate::matching::Pattern;
use crate::memory::Source;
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
        state.notice_flood.renew();
        self.spread_notice(comm);
        self.fail_runs(comm, 0, Fault::Revoked);
        self.interrupt_all(Fault::Revoked, |request| request.comm == comm);
        for pattern in self.comm(comm).all_messages() {
            self.drop_unexpected(pattern, |_| true);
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
        let all = Pattern::new(state.context.collective().0, None, None);
        self.spread_notice(comm);
        self.fail_runs(comm, first, fault);
        self.drop_unexpected(all, |envelope| is_at_or_after(envelope.address().1, first));
    }

    fn fail_runs(&mut self, comm: CommId, first: u64, fault: Fault) {
        let runs = self.runs.iter().filter(|(_, run)| run.comm == comm && run.number >= first);
        for index in runs.map(|(index, _)| index).collect::<Vec<_>>() {
            self.fail_run(index, fault);
        }
    }

    pub(super) fn on_notice(&mut self, comm: CommId, body: Source<'_>) -> Result<(), Malformed> {
        let notice: NoticeBody = Reader(body).read()?;
        if let Some((first, fault)) = notice.abort()? {
            if let Fault::ProcFailed(peer) = fault {
                self.hear_of_death(peer)?;
            }
            self.abort_collectives(comm, first, fault);
        }
        if notice.revoked() {
            self.revoke(comm);
        }
        Ok(())
    }

    /// Tells the neighbours that have not been told.
    pub(super) fn spread_notice(&mut self, comm: CommId) {
        let state = self.comm_mut(comm);
        if state.has_notice() {
            for rank in state.notice_flood.next_targets(&state.view) {
                self.send_notice(comm, self.comm(comm).members.all.peer(rank));
            }
        }
    }

    pub(super) fn send_notice(&mut self, comm: CommId, peer: Peer) {
        let comm = self.comm(comm);
        let label = Label::new(Kind::Notice, comm.context.0);
        let body = NoticeBody::new(comm.revoked, comm.abort);
        self.send_control(peer, label, body.as_bytes(), Urgency::Urgent);
    }
}
