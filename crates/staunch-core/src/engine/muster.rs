//! Finds out when the spares can go: once every other process has died or entered finalize.
//!
//! The processes that the job started with hold a series of agreements. Each joins the next whenever
//! it is at rest, as a free spare or in finalize. A spare that has joined one can still be taken, so
//! the series ends only with one that has all who were in the one before, none of whom has had a
//! part in a rebuild since.

use super::{CommId, Engine, Role};
use crate::Group;
use crate::membership::Ballot;
use crate::rail::Rail;
use crate::wire::Context;

/// The marks of a member that has had a part in a rebuild, and of a rank that has entered finalize.
const STIRRED: u32 = 1;
const FINISHED: u32 = 2;

pub(super) struct Muster {
    comm: CommId,
    has_joined: bool,
    is_stirred: bool,
    /// How many were in the last agreement.
    present: u32,
    /// The marks of the one that ended the series.
    verdict: Option<u32>,
}

impl<R: Rail> Engine<R> {
    pub(super) fn open_muster(&mut self) {
        let present = self.config.spares.end;
        if !self.config.spares.is_empty() {
            let comm = self.add_comm(Context::MUSTER, Group::consecutive(0, present).into());
            let (has_joined, is_stirred, verdict) = Default::default();
            self.muster =
                comm.map(|comm| Muster { comm, has_joined, is_stirred, present, verdict });
        }
    }

    /// Whether the spares were let go because every rank had died.
    pub fn has_lost_every_rank(&self) -> bool {
        self.muster.as_ref().and_then(|it| it.verdict).is_some_and(|marks| marks & FINISHED == 0)
    }

    pub(super) fn stir_muster(&mut self) {
        self.muster.iter_mut().for_each(|muster| muster.is_stirred = true);
    }

    /// Joins the next agreement, if this process is at rest.
    pub(super) fn answer_muster(&mut self) {
        let is_free = self.role == Role::Spare && self.claims.is_free();
        let Some(muster) = self.muster.as_mut().filter(|_| is_free || self.leaving) else { return };
        if muster.verdict.is_some() {
            if is_free {
                self.role = Role::Unneeded;
            }
        } else if !std::mem::replace(&mut muster.has_joined, true) {
            let stirred = if std::mem::take(&mut muster.is_stirred) { STIRRED } else { 0 };
            let (comm, marks) = (muster.comm, stirred | if is_free { 0 } else { FINISHED });
            self.run_agreements(comm, |agreements, view, effects| {
                agreements.join(view, Ballot { marks, ..Ballot::of(view.me) }, effects);
            });
        }
    }

    pub(super) fn on_muster_decided(&mut self, comm: CommId, decision: &Ballot) {
        let Some(muster) = self.muster.as_mut().filter(|it| it.comm == comm) else { return };
        let present = std::mem::replace(&mut muster.present, decision.contributors.len());
        let is_last = muster.present == present && decision.marks & STIRRED == 0;
        (muster.has_joined, muster.verdict) = (false, is_last.then_some(decision.marks));
        self.answer_muster();
    }
}
