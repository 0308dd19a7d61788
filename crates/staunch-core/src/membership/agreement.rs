//! Agreement among a communicator's survivors: ballots go up a tree, and the decision comes down.
//!
//! A member returns as soon as it has the decision, and keeps it to answer orphans. Survivors
//! cannot differ, for two reasons. A decision reaches a member only through its nearest living
//! ancestor, so an undecided member has no decided descendant; and nothing is accepted from a
//! member once it is known to be dead, so a ballot sent to a new parent cannot be overtaken by the
//! old parent's decision. A new root that hears from all its children therefore either is given
//! the earlier decision, or knows that no survivor has one.

use smallvec::SmallVec;

use super::numbered::Numbered;
use super::tree::Tree;
use super::{Ballot, RankSet, View};
use crate::Rank;
use crate::rail::Urgency;

/// The number of a communicator's last agreement, which a member joins when it has finished with
/// the communicator. Once that is decided, no one needs anything of anyone.
pub const FAREWELL: u64 = u64::MAX - 1;

/// The number of an agreement that follows the job's farewell, and shows that all have heard it.
pub const PARTING: u64 = u64::MAX;

#[derive(Clone, Debug)]
pub enum Message {
    Ballot(Ballot),
    Decision(Ballot),
    Query,
    Decline,
}

/// What the engine must do for the protocol.
#[derive(Debug)]
pub enum Effect {
    Send { to: Rank, number: u64, message: Message, urgency: Urgency },
    Decided { number: u64, ballot: Ballot },
}

/// One agreement that is not decided here yet.
#[derive(Debug, Default)]
struct Round {
    joined: bool,
    ballot: Option<Ballot>,
    /// Members that sent a ballot or a query, and are owed the decision.
    waiting: SmallVec<[Rank; 4]>,
    queried: RankSet,
    declined: RankSet,
    reported_to: Option<Rank>,
}

/// All the agreements of one communicator. Members number them alike, in the order of their calls.
#[derive(Debug, Default)]
pub struct Agreements {
    joined: u64,
    /// This member will join no more but the farewell.
    closed: bool,
    rounds: Numbered<Round>,
    decisions: Numbered<Ballot>,
}

impl Agreements {
    pub fn next_number(&self) -> u64 {
        self.joined
    }

    pub fn join(&mut self, view: &View, mut ballot: Ballot, effects: &mut Vec<Effect>) {
        let number = self.joined;
        self.joined += 1;
        ballot.settled_below = self.rounds.numbers().next().map_or(number, |open| open.min(number));
        self.contribute(view, number, ballot, effects);
    }

    /// Declines every agreement that this member has not joined, but the farewell.
    pub fn close(&mut self, effects: &mut Vec<Effect>) {
        self.closed = true;
        let unjoined = self.rounds.numbers().filter(|it| (self.joined..FAREWELL).contains(it));
        for number in unjoined.collect::<Vec<_>>() {
            let waiting = self.rounds.remove(number).into_iter().flat_map(|round| round.waiting);
            effects.extend(waiting.map(|to| send(to, number, Message::Decline)));
        }
    }

    pub fn bid_farewell(&mut self, view: &View, marks: u32, effects: &mut Vec<Effect>) {
        self.close(effects);
        self.contribute(view, FAREWELL, Ballot { marks, ..Ballot::of(view.me) }, effects);
        // A child whose creation of the communicator failed says so only when it is asked.
        self.query(view, FAREWELL, Urgency::Normal, effects);
    }

    pub fn part(&mut self, view: &View, effects: &mut Vec<Effect>) {
        self.contribute(view, PARTING, Ballot::of(view.me), effects);
    }

    pub fn on_message(
        &mut self,
        view: &View,
        from: Rank,
        number: u64,
        message: Message,
        effects: &mut Vec<Effect>,
    ) {
        let ballot = match message {
            Message::Ballot(ballot) => Some(ballot),
            Message::Query => None,
            Message::Decision(ballot) => return self.decide(number, ballot, from, effects),
            Message::Decline => {
                if let Some(round) = self.rounds.get_mut(number) {
                    round.declined.insert(from);
                    self.repair(view, number, effects);
                }
                return;
            }
        };
        if let Some(decision) = self.decisions.get(number) {
            effects.push(send(from, number, Message::Decision(decision.clone())));
        } else if self.closed && (self.joined..FAREWELL).contains(&number) {
            effects.push(send(from, number, Message::Decline));
        } else if number >= self.joined || self.rounds.get(number).is_some() {
            let round = self.rounds.get_or_insert_with(number, Round::default);
            if !round.waiting.contains(&from) {
                round.waiting.push(from);
            }
            if let Some(ballot) = ballot {
                round.merge(ballot);
                self.advance(view, number, Urgency::Normal, effects);
            }
        }
    }

    pub fn on_view_changed(&mut self, view: &View, effects: &mut Vec<Effect>) {
        for number in self.rounds.numbers().collect::<Vec<_>>() {
            self.repair(view, number, effects);
        }
    }

    /// Asks each child that has not reported, once. One that has returned already, or will never
    /// join, says nothing unless it is asked.
    pub fn query(&mut self, view: &View, number: u64, urgency: Urgency, effects: &mut Vec<Effect>) {
        let Some(round) = self.rounds.get_mut(number).filter(|round| round.joined) else { return };
        for to in round.silent_children(view).collect::<Vec<_>>() {
            if !round.queried.contains(to) {
                round.queried.insert(to);
                effects.push(Effect::Send { to, number, message: Message::Query, urgency });
            }
        }
    }

    /// The parent that has this member's ballot, or else the children that have yet to send theirs.
    pub fn awaited(&self, view: &View, number: u64) -> impl Iterator<Item = Rank> {
        let round = self.rounds.get(number).into_iter();
        round.flat_map(|round| round.silent_children(view).chain(round.reported_to))
    }

    #[inline(always)]
    fn contribute(&mut self, view: &View, number: u64, ballot: Ballot, effects: &mut Vec<Effect>) {
        let round = self.rounds.get_or_insert_with(number, Round::default);
        round.joined = true;
        round.merge(ballot);
        self.advance(view, number, Urgency::Normal, effects);
    }

    /// New neighbours in the tree may have returned and be computing, so this rings their keepers.
    fn repair(&mut self, view: &View, number: u64, effects: &mut Vec<Effect>) {
        self.query(view, number, Urgency::Urgent, effects);
        self.advance(view, number, Urgency::Urgent, effects);
    }

    /// Reports to the parent, or decides at the root, once every child has reported.
    fn advance(&mut self, view: &View, number: u64, urgency: Urgency, effects: &mut Vec<Effect>) {
        let Some(round) = self.rounds.get_mut(number).filter(|round| round.joined) else { return };
        let parent = round.tree(view).parent(view.me);
        let reported = parent.is_some() && parent == round.reported_to;
        if reported || round.silent_children(view).next().is_some() {
            return;
        }
        // A member may have to report again, but the root has done with the round.
        let ballot = if parent.is_some() { round.ballot.clone() } else { round.ballot.take() };
        let Some(mut ballot) = ballot else { return };
        ballot.dead.add_all(&view.dead);
        round.reported_to = parent;
        match parent {
            Some(to) => {
                effects.push(Effect::Send { to, number, message: Message::Ballot(ballot), urgency })
            }
            None => self.decide(number, ballot, view.me, effects),
        }
    }

    fn decide(&mut self, number: u64, ballot: Ballot, source: Rank, effects: &mut Vec<Effect>) {
        let Some(round) = self.rounds.get(number).filter(|round| round.joined) else { return };
        // The last to report tend to have the deepest subtrees.
        for &to in round.waiting.iter().rev().filter(|&&rank| rank != source) {
            effects.push(send(to, number, Message::Decision(ballot.clone())));
        }
        self.rounds.remove(number);
        self.decisions.remove_below(ballot.settled_below);
        self.decisions.get_or_insert_with(number, || ballot.clone());
        effects.push(Effect::Decided { number, ballot });
    }
}

impl Round {
    #[inline(always)]
    fn merge(&mut self, ballot: Ballot) {
        match &mut self.ballot {
            Some(merged) => merged.merge(&ballot),
            None => self.ballot = Some(ballot),
        }
    }

    fn tree(&self, view: &View) -> Tree<impl Fn(Rank) -> bool + Copy> {
        let is_gone = move |rank| view.gone.contains(rank) || self.declined.contains(rank);
        Tree { size: view.size, is_gone }
    }

    fn silent_children(&self, view: &View) -> impl Iterator<Item = Rank> {
        let counted =
            |rank| self.ballot.as_ref().is_some_and(|all| all.contributors.contains(rank));
        self.tree(view).children(view.me).filter(move |&child| !counted(child))
    }
}

fn send(to: Rank, number: u64, message: Message) -> Effect {
    Effect::Send { to, number, message, urgency: Urgency::Normal }
}
