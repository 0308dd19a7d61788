//! Uniform outcomes: a collective succeeds only once every living member has its part.
//!
//! A member that has its part votes, and one that cannot get it, or will never start it, declines.
//! So a rank that fails waits for no one, and no one waits for a rank that has gone on to a repair.
//! The votes are agreements apart from the program's: one poll for the collectives that are in
//! order, and one for each series. A failure aborts all later collectives, so it closes the poll.

use std::collections::{BTreeMap, BTreeSet};

use super::communicator::{Comm, SERIES};
use super::dispatch::Frame;
use super::recover::in_epoch;
use super::{CommId, Engine};
use crate::membership::{Agreements, Ballot, Effect, Message, View};
use crate::rail::{Rail, Urgency};
use crate::wire::{Context, Kind, Label, Malformed, Reader};
use crate::{Fault, Peer, Tag};

#[derive(Default)]
pub(super) struct Poll {
    agreements: Agreements,
    /// The numbers and slots of the runs that have not voted.
    queue: BTreeSet<(u64, usize)>,
    /// The slots of those that wait for a decision, by its number.
    voted: BTreeMap<u64, usize>,
    /// The voters of earlier decisions have been asked. A change of view asks them again by itself.
    queried_below: u64,
}

/// How far a run is with its vote.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Vote {
    /// Its outcome need not be uniform.
    Needless,
    Working,
    /// It has its part, and waits for earlier runs to vote.
    Ready,
    /// Only the decision of this number can end it now.
    Cast(u64),
    /// Every living member has its part, unless one of them found that the root is a blank.
    Carried(Option<Fault>),
}

/// The poll of a collective with this tag.
fn poll_of(tag: Tag) -> Tag {
    if tag >= SERIES { tag } else { 0 }
}

impl<R: Rail> Engine<R> {
    pub(super) fn enrol(&mut self, index: usize) {
        let run = &mut self.runs[index];
        run.vote = Vote::Working;
        let (comm, poll, number) = (run.comm, poll_of(run.tag), run.number);
        self.comm_mut(comm).polls.entry(poll).or_default().queue.insert((number, index));
    }

    /// A run has taken its last step.
    pub(super) fn offer_vote(&mut self, index: usize) {
        let run = &mut self.runs[index];
        run.vote = Vote::Ready;
        let (comm, poll) = (run.comm, poll_of(run.tag));
        self.review_poll(comm, poll);
    }

    /// A run that was enrolled has ended.
    pub(super) fn strike_off(&mut self, comm: CommId, tag: Tag, run: (u64, usize), vote: Vote) {
        if let Some(poll) = self.comm_mut(comm).polls.get_mut(&poll_of(tag)) {
            poll.queue.remove(&run);
            if let Vote::Cast(number) = vote {
                poll.voted.remove(&number);
            }
        }
        self.review_poll(comm, poll_of(tag));
    }

    /// For any change that may end this member's part in the polls.
    pub(super) fn review_polls(&mut self, comm: CommId) {
        for poll in Vec::from_iter(self.comm(comm).polls.keys().copied()) {
            self.review_poll(comm, poll);
        }
    }

    pub(super) fn repair_polls(&mut self, comm: CommId) {
        for poll in Vec::from_iter(self.comm(comm).polls.keys().copied()) {
            self.run_poll(comm, poll, |poll, view, effects| {
                poll.agreements.on_view_changed(view, effects);
            });
        }
    }

    /// A member that has left declines only when it is asked.
    pub(super) fn ask_after_voters(&mut self, index: usize) {
        let run = &self.runs[index];
        if matches!(run.vote, Vote::Cast(_)) {
            self.query_voters(run.comm, poll_of(run.tag), Urgency::Normal);
        }
    }

    fn query_voters(&mut self, comm: CommId, poll: Tag, urgency: Urgency) {
        self.run_poll(comm, poll, |poll, view, effects| {
            for (&number, _) in poll.voted.range(poll.queried_below..) {
                poll.agreements.query(view, number, urgency, effects);
            }
            poll.queried_below = poll.agreements.next_number();
        });
    }

    /// Casts the votes whose turn has come, and closes the poll if there will be no more.
    fn review_poll(&mut self, comm: CommId, key: Tag) {
        if self.is_excluded {
            return;
        }
        let next = |engine: &Self| Some(engine.comm(comm).polls.get(&key)?.queue.first()?.1);
        while let Some(index) = next(self).filter(|&index| self.runs[index].may_vote()) {
            let number = self.comm(comm).polls[&key].agreements.next_number();
            let run = &mut self.runs[index];
            run.vote = Vote::Cast(number);
            let proposal = match run.job.plan.fault {
                Some(Fault::ProcFailed(root)) => u64::from(root) + 1,
                _ => 0,
            };
            self.run_poll(comm, key, |poll, view, effects| {
                poll.queue.pop_first();
                poll.voted.insert(number, index);
                poll.agreements.join(view, Ballot { proposal, ..Ballot::of(view.me) }, effects);
            });
        }
        let state = self.comm(comm);
        let upcoming = if key >= SERIES { u64::MAX } else { state.collectives_started };
        let is_over = self.leaving || state.uses == 0 || state.fault_at(upcoming).is_some();
        if state.has_notice() {
            self.query_voters(comm, key, Urgency::Urgent);
        }
        if is_over && next(self).is_none() {
            self.run_poll(comm, key, |poll, _, effects| poll.agreements.close(effects));
        }
    }

    fn run_poll(
        &mut self,
        comm: CommId,
        key: Tag,
        event: impl FnOnce(&mut Poll, &View, &mut Vec<Effect>),
    ) {
        self.has_new_waits = true;
        let mut effects = Vec::new();
        let Comm { polls, view, blanks, collectives, .. } = self.comm_mut(comm);
        event(polls.entry(key).or_default(), &in_epoch(view, blanks), &mut effects);
        let address = (*collectives, key);
        for effect in effects {
            match effect {
                Effect::Send { to, number, message, urgency } => {
                    let peer = self.comm(comm).members.all.peer(to);
                    // So the cause of a failure travels with it, from decline to decision.
                    if self.comm(comm).has_notice() {
                        self.send_notice(comm, peer);
                    }
                    self.send_agreement_frame(peer, address, number, &message, urgency);
                }
                Effect::Decided { number, ballot } => self.on_verdict(comm, key, number, &ballot),
            }
        }
    }

    pub(super) fn on_poll_frame(&mut self, frame: Frame<'_>) -> Result<(), Malformed> {
        let Frame { peer, label: Label { kind, tag, subject }, payload } = frame;
        let Some(&comm) = self.contexts.get(&Context(subject).base()) else {
            if !self.park(frame) && matches!(kind, Kind::Ballot | Kind::Query) {
                let (address, number) = ((Context(subject), tag), Reader(payload).read()?);
                self.send_agreement_frame(
                    peer,
                    address,
                    number,
                    &Message::Decline,
                    Urgency::Normal,
                );
            }
            return Ok(());
        };
        let state = self.comm(comm);
        if state.collectives != Context(subject) || state.is_stranger(peer) {
            return Ok(());
        }
        if let Some((from, number, message)) = self.read_agreement_frame(comm, frame)? {
            self.run_poll(comm, poll_of(tag), |poll, view, effects| {
                poll.agreements.on_message(view, from, number, message, effects);
            });
            self.review_poll(comm, poll_of(tag));
        }
        Ok(())
    }

    fn on_verdict(&mut self, comm: CommId, key: Tag, number: u64, decision: &Ballot) {
        let poll = self.comm_mut(comm).polls.get_mut(&key);
        let Some(index) = poll.and_then(|poll| poll.voted.remove(&number)) else { return };
        let state = self.comm(comm);
        // A member that died before it voted has no outcome to differ in.
        let mut missing = decision.contributors.missing(state.view.size);
        let failed = missing.find(|&it| !decision.dead.contains(it) && !state.blanks.contains(it));
        let fault = failed.map(|rank| {
            let left = Fault::Left(state.members.all.peer(rank));
            state.fault_at(self.runs[index].number).unwrap_or(left)
        });
        let blank_root =
            decision.proposal.checked_sub(1).filter(|&it| it < self.config.size.into());
        let blank_root = blank_root.map(|it| Fault::ProcFailed(it as Peer));
        self.runs[index].vote = Vote::Carried(blank_root);
        self.runs[index].fault = self.runs[index].fault.or(fault);
        self.ready_runs.push_back(index);
    }
}
