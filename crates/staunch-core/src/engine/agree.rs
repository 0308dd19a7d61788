//! The program's agreements: what goes into an agreement, and what its decision means.

use zerocopy::IntoBytes;

use super::communicator::Comm;
use super::creation::Heritage;
use super::dispatch::Frame;
use super::policy::marks;
use super::request::{Owner, State};
use super::{CommId, Engine, Policy, RequestId, Trace};
use crate::membership::{Agreements, Ballot, Effect, FAREWELL, Message, View};
use crate::rail::{Rail, Urgency};
use crate::wire::{Context, Kind, Label, Malformed, Reader};
use crate::{Fault, Group, Outcome, Peer, Rank, Tag, Value};

/// A request that waits for a decision.
pub(super) struct Agreeing {
    number: u64,
    request: RequestId,
    purpose: Purpose,
}

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Flag,
    Shrink,
    Rebuild,
    Recover,
    Policy(Policy),
    Finalize,
}

/// Each group of an intercommunicator has its own half of a ballot's flag.
fn flag_shift(is_higher: bool) -> u32 {
    if is_higher { u32::BITS } else { 0 }
}

/// The fault of an agreement that lacks a member whose absence someone has not acknowledged.
fn absence(decision: &Ballot, members: &Group) -> Option<Fault> {
    let missing = || {
        let missing = decision.contributors.missing(members.size());
        missing.filter(|&rank| !decision.acknowledged.contains(rank))
    };
    let died = missing().find(|&rank| decision.dead.contains(rank));
    let died = died.map(|rank| Fault::ProcFailed(members.peer(rank)));
    died.or_else(|| missing().next().map(|rank| Fault::Left(members.peer(rank))))
}

impl<R: Rail> Engine<R> {
    /// Starts to agree on the AND of every survivor's `flag`. They all get the same flag and the
    /// same fault: a member died without contributing, and someone had not acknowledged it. In an
    /// intercommunicator each group gets the other's AND.
    pub fn start_agree(&mut self, comm: CommId, flag: u32) -> RequestId {
        let Comm { members, view, .. } = self.comm(comm);
        let flag = !(u64::from(!flag) << flag_shift(members.is_higher(view.me)));
        let ballot = Ballot { flag, ..self.ballot(comm) };
        self.join(comm, ballot, Purpose::Flag)
    }

    /// Starts to agree on a communicator of the survivors, in their old order. It does not fail.
    pub fn start_shrink(&mut self, comm: CommId) -> RequestId {
        let ballot = Ballot { proposal: self.begin_creation(), ..self.ballot(comm) };
        self.join(comm, ballot, Purpose::Shrink)
    }

    #[inline(always)]
    fn ballot(&self, comm: CommId) -> Ballot {
        let comm = self.comm(comm);
        let mut acknowledged = comm.blanks.clone();
        let peers = comm.failed[..comm.acknowledged].iter();
        peers.filter_map(|&it| comm.members.all.rank_of(it)).for_each(|it| acknowledged.insert(it));
        Ballot { acknowledged, ..Ballot::of(comm.view.me) }
    }

    pub(super) fn join(&mut self, comm: CommId, ballot: Ballot, purpose: Purpose) -> RequestId {
        let (number, state) = (self.next_agreement(comm), self.comm(comm));
        // A plain agreement is spared the queue, through which its ballot would be moved twice.
        let may_go_first = state.deferred.is_empty() && matches!(purpose, Purpose::Flag);
        let request = self.await_decision(comm, number, purpose);
        if may_go_first && !self.leaving {
            self.run_agreements(comm, |agreements, view, effects| {
                agreements.join(view, ballot, effects)
            });
        } else {
            self.comm_mut(comm).deferred.push_back((ballot, purpose));
            self.cast_ballots(comm);
        }
        self.settle_deaths();
        request
    }

    #[inline(always)]
    pub(super) fn next_agreement(&self, comm: CommId) -> u64 {
        self.comm(comm).agreements.next_number() + self.comm(comm).deferred.len() as u64
    }

    /// Has a request whose agreement was decided wait for one more. A handler may call it.
    pub(super) fn rejoin(
        &mut self,
        comm: CommId,
        request: RequestId,
        ballot: Ballot,
        purpose: Purpose,
    ) {
        let number = self.next_agreement(comm);
        self.request_mut(request).state = State::Agreeing { number };
        self.comm_mut(comm).agreeing.push_back(Agreeing { number, request, purpose });
        self.comm_mut(comm).deferred.push_back((ballot, purpose));
        self.cast_ballots(comm);
    }

    /// Casts ballots in the order of their calls. Changes of the communicator go one at a time,
    /// because decisions need not come in order.
    pub(super) fn cast_ballots(&mut self, comm: CommId) {
        self.has_new_waits = true;
        while let Some(&(_, purpose)) = self.comm(comm).deferred.front() {
            let is_change = matches!(purpose, Purpose::Recover | Purpose::Policy(_));
            if self.leaving
                || is_change && self.comm(comm).is_changing
                || matches!(purpose, Purpose::Recover) && !self.leave_collectives(comm)
            {
                return;
            }
            let state = self.comm_mut(comm);
            let Some((mut ballot, _)) = state.deferred.pop_front() else { return };
            state.is_changing |= is_change;
            match purpose {
                Purpose::Recover => {
                    (ballot.marks, ballot.flag) = (state.marks(), !state.series_made)
                }
                Purpose::Policy(new) => {
                    ballot.marks = state.marks() | self.propose_policy(comm, new)
                }
                _ => {}
            }
            self.run_agreements(comm, |agreements, view, effects| {
                agreements.join(view, ballot, effects)
            });
        }
    }

    pub(super) fn await_decision(
        &mut self,
        comm: CommId,
        number: u64,
        purpose: Purpose,
    ) -> RequestId {
        if self.is_excluded {
            return self.add_request(comm, Owner::Caller, State::Done(Fault::Excluded.into()));
        }
        let request = self.add_request(comm, Owner::Caller, State::Agreeing { number });
        self.comm_mut(comm).agreeing.push_back(Agreeing { number, request, purpose });
        request
    }

    /// Ends a request without its decision. The agreement goes on for the others.
    pub(super) fn forsake_agreement(&mut self, request: RequestId) {
        if !self.is_done(request) {
            self.comm_mut(self.comm_of(request)).agreeing.retain(|it| it.request != request);
            self.finish(request, Fault::Revoked.into());
        }
    }

    pub(super) fn bid_farewell(&mut self, comm: CommId) {
        let marks = self.comm(comm).marks();
        self.run_agreements(comm, |agreements, view, effects| {
            agreements.bid_farewell(view, marks, effects)
        });
    }

    /// Lets `event` happen to the communicator's agreements, and does what they ask.
    pub(super) fn run_agreements(
        &mut self,
        comm: CommId,
        event: impl FnOnce(&mut Agreements, &View, &mut Vec<Effect>),
    ) {
        if self.is_excluded {
            return;
        }
        self.has_new_waits = true;
        let mut effects = std::mem::take(&mut self.effect_buffer);
        let state = self.comm_mut(comm);
        event(&mut state.agreements, &state.view, &mut effects);
        // Sends go first, because a decision may be the end of the communicator.
        for effect in &effects {
            if let Effect::Send { to, number, message, urgency } = effect {
                let state = self.comm(comm);
                let (peer, address) = (state.members.all.peer(*to), (state.context, 0));
                self.send_agreement_frame(peer, address, *number, message, *urgency);
            }
        }
        for effect in &effects {
            if let Effect::Decided { number, ballot } = effect {
                self.on_decided(comm, *number, ballot);
            }
        }
        effects.clear();
        self.effect_buffer = effects;
    }

    pub(super) fn send_agreement_frame(
        &mut self,
        peer: Peer,
        (context, tag): (Context, Tag),
        number: u64,
        message: &Message,
        urgency: Urgency,
    ) {
        let (kind, ballot) = match message {
            Message::Ballot(ballot) => (Kind::Ballot, Some(ballot)),
            Message::Decision(ballot) => (Kind::Decision, Some(ballot)),
            Message::Query => (Kind::Query, None),
            Message::Decline => (Kind::Decline, None),
        };
        let mut body = std::mem::take(&mut self.frame_buffer);
        body.clear();
        body.extend_from_slice(number.as_bytes());
        if let Some(ballot) = ballot {
            ballot.write(&mut body);
        }
        self.send_control(peer, Label { kind, tag, subject: context.0 }, &body, urgency);
        self.frame_buffer = body;
    }

    pub(super) fn on_agreement_frame(
        &mut self,
        comm: CommId,
        frame: Frame<'_>,
    ) -> Result<(), Malformed> {
        if let Some((from, number, message)) = self.read_agreement_frame(comm, frame)? {
            if matches!(&message, Message::Decision(it) if self.is_left_out(comm, number, it)) {
                return Err(Malformed);
            }
            self.run_agreements(comm, |agreements, view, effects| {
                agreements.on_message(view, from, number, message, effects);
            });
        }
        Ok(())
    }

    /// Gives the sender, the agreement's number and the message, unless it is to be ignored.
    #[inline(always)]
    pub(super) fn read_agreement_frame(
        &mut self,
        comm: CommId,
        frame: Frame<'_>,
    ) -> Result<Option<(Rank, u64, Message)>, Malformed> {
        let members = self.comm(comm).members.all.clone();
        let from = members.rank_of(frame.peer).ok_or(Malformed)?;
        if self.job.dead.contains(frame.peer) {
            // It was parked, and its sender has died since.
            return Ok(None);
        }
        let mut reader = Reader(frame.payload);
        let number = reader.read()?;
        let message = match frame.label.kind {
            Kind::Ballot => Message::Ballot(Ballot::read(&mut reader, members.size())?),
            Kind::Decision => Message::Decision(Ballot::read(&mut reader, members.size())?),
            Kind::Query => Message::Query,
            _ => Message::Decline,
        };
        if let Message::Ballot(ballot) | Message::Decision(ballot) = &message
            && (!ballot.dead.is_empty() || ballot.recruits.is_some())
        {
            self.meet_recruits(ballot)?;
            ballot.dead.iter().try_for_each(|rank| self.hear_of_death(members.peer(rank)))?;
        }
        Ok(Some((from, number, message)))
    }

    /// Whether a repair that this process has joined was decided without it, though it is not dead.
    fn is_left_out(&self, comm: CommId, number: u64, decision: &Ballot) -> bool {
        let state = self.comm(comm);
        let is_repair = |it: &Agreeing| {
            it.number == number
                && matches!(it.purpose, Purpose::Shrink | Purpose::Rebuild | Purpose::Recover)
        };
        !decision.contributors.contains(state.view.me)
            && !self.is_excluded
            && state.agreeing.iter().any(is_repair)
    }

    fn on_decided(&mut self, comm: CommId, number: u64, decision: &Ballot) {
        let state = &mut self.comms[comm.index()];
        let Some(index) = state.agreeing.iter().position(|it| it.number == number) else {
            if number == FAREWELL && !self.on_farewell(comm) {
                // The farewell may have overtaken the notice.
                if decision.marks & marks::DESCENDANTS_REVOKED != 0 {
                    self.revoke_with_descendants(comm);
                }
                self.forget_comm(comm);
            } else {
                self.on_muster_decided(comm, decision);
            }
            return;
        };
        let Some(Agreeing { request, purpose, .. }) = state.agreeing.remove(index) else { return };
        let members = &state.members.all;
        let outcome = match purpose {
            Purpose::Finalize => {
                self.has_parted = true;
                Outcome::DONE
            }
            Purpose::Flag => {
                let is_whole = decision.contributors.len() == members.size();
                let fault = if is_whole { None } else { absence(decision, members) };
                let from_higher =
                    state.members.boundary().is_some_and(|first| state.view.me < first);
                let flag = (decision.flag >> flag_shift(from_higher)) as u32;
                Outcome { value: Value::Flag(flag), fault }
            }
            Purpose::Shrink => {
                let living = decision.contributors.iter().filter(|&it| !decision.dead.contains(it));
                let survivors = state.members.select(&living.collect::<Vec<_>>());
                let (policy, forecast) = (state.policy, state.forecast.inherited(&self.weather));
                let heritage = Heritage { policy, forecast, ..Heritage::default() };
                let (name, successor) = (self.name(comm), Context(decision.proposal).base().0);
                self.trace(Trace::Shrunk { name, successor, survivors: survivors.all.size() });
                self.end_creation_with(Some((decision.proposal, survivors)), heritage)
            }
            Purpose::Rebuild => return self.on_rebuild_decided(comm, request, decision),
            Purpose::Recover => self.open_epoch(comm, decision),
            Purpose::Policy(policy) => self.decide_policy(comm, policy, decision),
        };
        self.finish(request, outcome);
        if matches!(purpose, Purpose::Recover | Purpose::Policy(_)) {
            self.comm_mut(comm).is_changing = false;
            self.cast_ballots(comm);
        }
    }
}
