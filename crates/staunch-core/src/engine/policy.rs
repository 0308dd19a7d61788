//! How a communicator treats faults, and the collective call that changes it.

use super::agree::Purpose;
use super::{CommId, Engine, RequestId};
use crate::membership::{Ballot, RankSet};
use crate::rail::Rail;
use crate::{Fault, Outcome, Peer};

/// What a member's death does to the messages among the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MessageMode {
    /// Nothing.
    #[default]
    Cont,
    /// It drops them all, and ends every operation with [`Fault::Reset`] until a recover.
    Reset,
}

/// The collectives that succeed on all survivors or on none, at the price of an agreement.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Uniform {
    /// None.
    #[default]
    Local,
    /// All, creations included.
    Coll,
    /// Those that make communicators.
    Create,
}

/// The deaths that revoke a communicator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ErrorRange {
    /// None.
    #[default]
    Operation,
    /// That of any member but a blank.
    Group,
    /// Those, and any in the job that a member learns of after it took on this range, but a
    /// [bystander](Engine::is_bystander)'s.
    Global,
}

/// A communicator's settings. A duplicate and a shrink inherit them; others start with the default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy {
    /// The same on all members.
    pub mode: MessageMode,
    /// The same on all members.
    pub uniform: Uniform,
    /// The same on all members.
    pub range: ErrorRange,
    /// Messages carry what [`Engine::set_piggyback`] gave. The same on all members.
    pub piggyback: bool,
    /// Where the engine is fail-atomic, failed calls leave their buffers alone. Each member's own.
    pub staging: bool,
}

impl Default for Policy {
    fn default() -> Self {
        let (mode, uniform, range) = Default::default();
        Self { mode, uniform, range, piggyback: false, staging: true }
    }
}

/// The bits of a ballot's marks.
pub(super) mod marks {
    pub const REVOKED: u32 = 1;
    pub const DESCENDANTS_REVOKED: u32 = 2;
    /// Each value of each shared setting has a bit from this one up.
    pub const FIRST_SETTING: u32 = 4;
}

impl Policy {
    /// Members that differ give a decision more marks than any of them has.
    pub(super) fn marks(self) -> u32 {
        let values =
            [self.mode as u32, self.uniform as u32, self.range as u32, self.piggyback.into()];
        (0..).zip(values).map(|(index, value)| marks::FIRST_SETTING << (4 * index + value)).sum()
    }

    /// The one that has these marks, with the default for what is each member's own.
    pub(super) fn from_marks(marks: u32) -> Option<Self> {
        let value =
            |index: u32| ((marks / marks::FIRST_SETTING) >> (4 * index)).trailing_zeros() as usize;
        Some(Self {
            mode: *[MessageMode::Cont, MessageMode::Reset].get(value(0))?,
            uniform: *[Uniform::Local, Uniform::Coll, Uniform::Create].get(value(1))?,
            range: *[ErrorRange::Operation, ErrorRange::Group, ErrorRange::Global].get(value(2))?,
            piggyback: *[false, true].get(value(3))?,
            ..Self::default()
        })
    }
}

impl<R: Rail> Engine<R> {
    /// The communicator's settings.
    #[inline]
    pub fn policy(&self, comm: CommId) -> Policy {
        self.comm(comm).policy
    }

    /// Sets [`Policy::staging`] for later calls. It involves no other member.
    pub fn set_staging(&mut self, comm: CommId, staging: bool) {
        self.comm_mut(comm).policy.staging = staging;
    }

    /// Starts the agreement that changes the policy on all members, or gives them all the same
    /// fault: `Mismatched` if they differ, and otherwise as a collective would fail. No collective
    /// or shrink is started on the communicator until it has ended.
    pub fn start_policy(&mut self, comm: CommId, policy: Policy) -> RequestId {
        self.join(comm, Ballot::of(self.comm(comm).view.me), Purpose::Policy(policy))
    }

    /// Gives the marks of this member's ballot.
    pub(super) fn propose_policy(&mut self, comm: CommId, policy: Policy) -> u32 {
        // Others may have the decision first, and would not expect a death to cost them messages.
        self.comm_mut(comm).is_reset_held = policy.mode == MessageMode::Cont;
        policy.marks()
    }

    pub(super) fn decide_policy(
        &mut self,
        comm: CommId,
        new: Policy,
        decision: &Ballot,
    ) -> Outcome {
        let state = self.comm(comm);
        let (all, blanks) = (&state.members.all, &state.blanks);
        let died = decision.dead.iter().find(|&rank| !blanks.contains(rank));
        let left = decision.contributors.missing(all.size()).find(|&rank| !blanks.contains(rank));
        let fault = if decision.marks & marks::REVOKED != 0 {
            Some(Fault::Revoked)
        } else if let Some(rank) = died {
            Some(state.in_its_mode(Fault::ProcFailed(all.peer(rank))))
        } else if let Some(rank) = left {
            Some(Fault::Left(all.peer(rank)))
        } else {
            (decision.marks != new.marks()).then_some(Fault::Mismatched(all.peer(0)))
        };
        self.comm_mut(comm).is_reset_held = false;
        let policy = if fault.is_none() { new } else { self.policy(comm) };
        self.adopt_policy(comm, policy);
        if fault == Some(Fault::Revoked) {
            self.revoke(comm);
        }
        fault.map_or(Outcome::DONE, Outcome::from)
    }

    /// Takes on a policy, and applies it to the deaths that are known already.
    pub(super) fn adopt_policy(&mut self, comm: CommId, policy: Policy) {
        if policy.range == ErrorRange::Global && self.policy(comm).range != ErrorRange::Global {
            let known =
                self.job.dead.iter().chain(self.reported_deaths.iter().map(|death| death.0));
            self.comm_mut(comm).earlier_deaths = RankSet::from_iter(known);
        }
        let state = self.comm_mut(comm);
        state.policy = policy;
        state.update_gate();
        let uncovered = state.failed.iter().copied().find(|&peer| !state.is_blank(peer));
        if let Some(victim) = uncovered {
            self.apply_policy(comm, victim);
        }
    }

    /// Revokes or resets each communicator whose policy says so.
    pub(super) fn apply_policies(&mut self, victim: Peer) {
        let reacts = |policy: Policy| {
            policy.mode == MessageMode::Reset || policy.range != ErrorRange::Operation
        };
        for comm in self.find_comms(|comm| reacts(comm.policy)) {
            self.apply_policy(comm, victim);
        }
    }

    fn apply_policy(&mut self, comm: CommId, victim: Peer) {
        let (leaving, is_bystander) = (self.leaving, self.is_bystander(victim));
        let state = self.comm_mut(comm);
        // Once all have entered finalize, exits look like deaths.
        if leaving || state.uses == 0 || state.revoked || state.is_blank(victim) {
            return;
        }
        let is_member = state.members.all.contains(victim);
        let revokes = match state.policy.range {
            ErrorRange::Operation => false,
            ErrorRange::Group => is_member,
            ErrorRange::Global => {
                is_member || !(is_bystander || state.earlier_deaths.contains(victim))
            }
        };
        if revokes {
            state.revoked_for = Some(victim);
            self.revoke(comm);
        } else if is_member && state.policy.mode == MessageMode::Reset && !state.is_reset_held {
            self.reset(comm, victim);
        }
    }
}
