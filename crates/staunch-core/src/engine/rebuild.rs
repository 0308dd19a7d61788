//! The survivors' side of a rebuild, which fills a communicator's blanks.
//!
//! It is a series of agreements on the old communicator:
//!
//! 1. The first finds the blanks. After it every survivor is inside the call, so a spare that is
//!    held from then on never waits for a program.
//! 2. The lowest survivor claims a spare for each blank, and has the next agree on them. If it dies,
//!    or there are more blanks by then, this step is repeated.
//! 3. The last shows that every survivor has the verdict. Only then is a spare told, for a decision
//!    that one member has can still die with it.
//!
//! A spare is held by one rebuild at a time, and other claims wait their turn. Each rebuild claims
//! spares one by one from the lowest up, so no two wait for each other.

use super::agree::Purpose;
use super::creation::Heritage;
use super::{CommId, Engine, RequestId, Trace};
use crate::membership::{Ballot, RankSet};
use crate::rail::{Rail, Urgency};
use crate::wire::{Context, Malformed, RebuildKey, Recruitment, Welcome};
use crate::{Fault, Group, Outcome, Peer, Value};

/// How often one member asks for new processes in one rebuild. A program may die at each start.
const MOST_STARTS: u32 = 8;

/// The flag of a leader's ballot when there are too few replacements to be had.
const TOO_FEW: u64 = 0;

/// Where a rebuild may get replacements. The same on every member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Supply {
    /// Nowhere.
    Nothing,
    /// From the spares that the job started with.
    Spares,
    /// From those, and then from new processes.
    SparesAndNew,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Stage {
    /// A ballot on the blanks and their replacements is out.
    Choosing,
    /// This member leads, and waits for spares to answer.
    Claiming,
    /// It leads, and waits for its owner to start processes in the places of these.
    Starting(Vec<Peer>),
    /// It has the new members, or knows that there are none, and others may not.
    Confirming(Option<Group>),
    /// This process has entered finalize, and will never know the end.
    Abandoned,
}

pub(super) struct Rebuild {
    comm: CommId,
    key: RebuildKey,
    request: Option<RequestId>,
    supply: Supply,
    stage: Stage,
    /// This member's proposal for the new name, and then the highest that has been decided.
    name: u64,
    /// By rank.
    blanks: RankSet,
    /// Spares that have yet to answer this member's claim.
    claimed: RankSet,
    /// Spares that wait for this member to tell them the end.
    held: RankSet,
    /// The processes that this member had started, in order, each with the member that it is like.
    newcomers: Vec<(Peer, Peer)>,
    starts: u32,
}

/// What a rebuilt communicator keeps for a replacement that has yet to hear of it. It cannot be
/// forgotten sooner, for that takes the replacement's farewell.
pub(super) struct Intake {
    key: RebuildKey,
    former_members: Group,
}

impl<R: Rail> Engine<R> {
    /// Starts to agree on a communicator in which survivors keep their ranks, and each member that
    /// a shrink would leave out has a replacement. All get that, or all get `OutOfSpares`.
    ///
    /// `comm` is not an intercommunicator, and no agreement is started on it until this has ended.
    /// Meanwhile the caller serves [`Self::wanted_processes`].
    pub fn start_rebuild(&mut self, comm: CommId, supply: Supply) -> RequestId {
        if self.is_excluded {
            return self.stillborn(comm, Fault::Excluded);
        } else if self.rebuilds.iter().any(|it| it.comm == comm) {
            return self.stillborn(comm, Fault::Mismatched(self.config.me));
        }
        self.stir_muster();
        let (key, name) = ([self.name(comm), self.next_agreement(comm)], self.begin_creation());
        let (blanks, claimed, held, newcomers) = Default::default();
        let (request, stage, starts) = (None, Stage::Choosing, 0);
        let rebuild = Rebuild {
            comm,
            key,
            request,
            supply,
            stage,
            name,
            blanks,
            claimed,
            held,
            newcomers,
            starts,
        };
        self.rebuilds.push(rebuild);
        let ballot = Ballot { proposal: name, ..Ballot::of(self.comm(comm).view.me) };
        self.join(comm, ballot, Purpose::Rebuild)
    }

    /// The members in whose places the rebuild of `comm` wants new processes now. Its caller starts
    /// them as spares, and then calls [`Self::processes_started`].
    pub fn wanted_processes(&self, comm: CommId) -> Option<&[Peer]> {
        match &self.rebuilds.iter().find(|it| it.comm == comm)?.stage {
            Stage::Starting(places) => Some(places),
            _ => None,
        }
    }

    /// Gives the processes that were wanted, or none if they died in starting. `None` means that it
    /// is no use to try again.
    pub fn processes_started(&mut self, comm: CommId, started: Option<std::ops::Range<Peer>>) {
        let is_starting = |it: &Rebuild| it.comm == comm && matches!(it.stage, Stage::Starting(_));
        let Some(index) = self.rebuilds.iter().position(is_starting) else { return };
        let rebuild = &mut self.rebuilds[index];
        if let Stage::Starting(places) = std::mem::replace(&mut rebuild.stage, Stage::Claiming) {
            rebuild.newcomers.extend(started.clone().into_iter().flatten().zip(places));
        }
        rebuild.starts = if started.is_some() { rebuild.starts + 1 } else { MOST_STARTS };
        started.into_iter().flatten().for_each(|peer| self.claim_spare(index, peer));
        self.recruit(index);
        self.settle_deaths();
    }

    /// Whether a spare that the job started with is free, as far as is known here.
    pub fn has_spare(&self) -> bool {
        self.free_spares().next().is_some()
    }

    fn free_spares(&self) -> impl Iterator<Item = Peer> {
        let is_free = |&peer: &Peer| !self.taken_spares.contains(peer) && !self.is_gone(peer);
        self.config.spares.clone().filter(is_free)
    }

    pub(super) fn note_taken(&mut self, peers: impl IntoIterator<Item = Peer>) {
        for peer in peers.into_iter().filter(|peer| self.config.spares.contains(peer)) {
            self.taken_spares.insert(peer);
        }
    }

    /// Checks the processes that a ballot names.
    pub(super) fn meet_recruits(&mut self, ballot: &Ballot) -> Result<(), Malformed> {
        let mut recruits = ballot.recruits.iter().flat_map(|it| it.iter());
        recruits.all(|peer| self.meet(peer)).then_some(()).ok_or(Malformed)
    }

    pub(super) fn on_rebuild_decided(&mut self, comm: CommId, id: RequestId, decision: &Ballot) {
        let Some(index) = self.rebuilds.iter().position(|it| it.comm == comm) else { return };
        let members = self.comm(comm).members.all.clone();
        let rebuild = &mut self.rebuilds[index];
        rebuild.request = Some(id);
        match &mut rebuild.stage {
            Stage::Choosing => {}
            Stage::Confirming(made) => {
                let made = made.take();
                return self.end_rebuild(index, made);
            }
            _ => return,
        }
        rebuild.name = decision.proposal;
        rebuild.blanks.add_all(&decision.dead);
        decision.contributors.missing(members.size()).for_each(|it| rebuild.blanks.insert(it));
        if rebuild.blanks.is_empty() {
            return self.end_rebuild(index, Some(members));
        }
        let mut recruits = decision.recruits.iter().flat_map(|it| it.iter());
        let fill =
            |(rank, peer)| if rebuild.blanks.contains(rank) { recruits.next() } else { Some(peer) };
        let made: Option<Group> = (0..).zip(members.peers()).map(fill).collect();
        // A forged recruit may be a member already.
        let made = made.filter(|made| made.size() == members.size());
        if made.is_some() || decision.flag == TOO_FEW {
            self.vote_in_rebuild(index, Stage::Confirming(made), |_| ());
        } else if self.known_blanks(index).first_missing_from(0) == self.comm(comm).view.me {
            self.rebuilds[index].stage = Stage::Claiming;
            self.recruit(index);
        } else {
            self.vote_in_rebuild(index, Stage::Choosing, |_| ());
        }
    }

    /// Those that were decided, and those that the next decision will add.
    fn known_blanks(&self, index: usize) -> RankSet {
        let mut blanks = self.rebuilds[index].blanks.clone();
        blanks.add_all(&self.comm(self.rebuilds[index].comm).view.gone);
        blanks
    }

    fn vote_in_rebuild(&mut self, index: usize, stage: Stage, fill: impl FnOnce(&mut Ballot)) {
        self.rebuilds[index].stage = stage;
        let Rebuild { comm, request: Some(request), name, .. } = self.rebuilds[index] else {
            unreachable!("the first decision gave the request")
        };
        let mut ballot = Ballot { proposal: name, ..Ballot::of(self.comm(comm).view.me) };
        fill(&mut ballot);
        self.rejoin(comm, request, ballot, Purpose::Rebuild);
    }

    /// The leader's next step towards a replacement for each blank.
    fn recruit(&mut self, index: usize) {
        let (rebuild, blanks) = (&self.rebuilds[index], self.known_blanks(index));
        let is_alive = |&peer: &Peer| !self.is_gone(peer);
        if rebuild.stage != Stage::Claiming || rebuild.claimed.iter().any(|it| is_alive(&it)) {
            return;
        }
        let is_held = |peer: Peer| rebuild.held.contains(peer) && is_alive(&peer);
        let mut recruits: RankSet = self.config.spares.clone().filter(|&it| is_held(it)).collect();
        // Recruits fill the blanks in order, and new processes have the highest numbers. Each has
        // one member's program and cores, so it is of no use in another's place.
        let members = &self.comm(rebuild.comm).members.all;
        let mut places: Vec<Peer> =
            blanks.iter().skip(recruits.len() as usize).map(|it| members.peer(it)).collect();
        for &(peer, place) in &rebuild.newcomers {
            if is_held(peer) && places.first() == Some(&place) {
                places.remove(0);
                recruits.insert(peer);
            }
        }
        let spare = self.free_spares().find(|&peer| !recruits.contains(peer));
        if places.is_empty() {
            let recruits = Some(recruits.into());
            self.vote_in_rebuild(index, Stage::Choosing, |ballot| ballot.recruits = recruits);
        } else if let Some(spare) = spare.filter(|_| rebuild.supply != Supply::Nothing) {
            self.claim_spare(index, spare);
        } else if rebuild.supply == Supply::SparesAndNew && rebuild.starts < MOST_STARTS {
            self.rebuilds[index].stage = Stage::Starting(places);
        } else {
            self.vote_in_rebuild(index, Stage::Choosing, |ballot| ballot.flag = TOO_FEW);
        }
    }

    fn claim_spare(&mut self, index: usize, spare: Peer) {
        let Rebuild { comm, key, blanks, .. } = &self.rebuilds[index];
        let (members, key) = (&self.comm(*comm).members.all, *key);
        let survivors = blanks.missing(members.size()).map(|rank| members.peer(rank)).collect();
        self.rebuilds[index].claimed.insert(spare);
        // It may have been taken, and be computing.
        self.send_recruitment(spare, key, &Recruitment::Claim(survivors), Urgency::Urgent);
    }

    /// A spare waits for the end of the rebuild, which may have come.
    pub(super) fn on_held(&mut self, spare: Peer, key: RebuildKey) {
        match self.rebuilds.iter().position(|it| it.key == key) {
            Some(index) if self.rebuilds[index].stage == Stage::Abandoned => {
                self.send_recruitment(spare, key, &Recruitment::Pass, Urgency::Normal);
            }
            Some(index) if !self.comm(self.rebuilds[index].comm).is_stranger(spare) => {
                self.counters.malformed_frames += 1;
            }
            Some(index) => {
                self.rebuilds[index].claimed.set(spare, false);
                self.rebuilds[index].held.insert(spare);
                self.recruit(index);
            }
            None => self.tell_end(spare, key),
        }
    }

    pub(super) fn on_taken_spare(&mut self, spare: Peer, key: RebuildKey) {
        self.note_taken([spare]);
        if let Some(index) = self.rebuilds.iter().position(|it| it.key == key) {
            self.rebuilds[index].claimed.set(spare, false);
            self.recruit(index);
        }
    }

    /// A process has gone, whose answer a leader may be waiting for.
    pub(super) fn review_rebuilds(&mut self) {
        for key in Vec::from_iter(self.rebuilds.iter().map(|it| it.key)) {
            // One that has no other survivor ends at once.
            if let Some(index) = self.rebuilds.iter().position(|it| it.key == key) {
                self.recruit(index);
            }
        }
    }

    fn end_rebuild(&mut self, index: usize, made: Option<Group>) {
        let Rebuild { comm, key, request, name, blanks, held, .. } = self.rebuilds.remove(index);
        let state = self.comm(comm);
        let intake = Intake { key, former_members: state.members.all.clone() };
        let (policy, forecast) = (state.policy, state.forecast.inherited(&self.weather));
        let heritage = Heritage { policy, forecast, ..Heritage::default() };
        if let Some(members) = &made {
            self.note_taken(blanks.iter().map(|rank| members.peer(rank)));
            let (name, successor) = (self.name(comm), Context(name).base().0);
            self.trace(Trace::Rebuilt { name, successor, replaced: blanks.len() });
        }
        let outcome = match self.end_creation_with(made.map(|it| (name, it.into())), heritage) {
            outcome @ Outcome { value: Value::Communicator(rebuilt), .. } => {
                self.comm_mut(rebuilt).intake = Some(intake.into());
                outcome
            }
            _ => Fault::OutOfSpares.into(),
        };
        held.iter().for_each(|spare| self.tell_end(spare, key));
        request.into_iter().for_each(|request| self.finish(request, outcome));
    }

    fn tell_end(&mut self, spare: Peer, key: RebuildKey) {
        let welcome = self.comms.iter().find_map(|(_, comm)| {
            let intake = comm.intake.as_ref().filter(|intake| intake.key == key)?;
            Some(Recruitment::Welcome(Welcome {
                name: comm.context.0,
                // It changes only by an agreement that the replacement has joined.
                marks: comm.policy.marks(),
                predecessor: intake.former_members.peer(comm.members.all.rank_of(spare)?),
                members: comm.members.all.clone(),
                dead: self.job.dead.clone(),
            }))
        });
        let end = welcome.unwrap_or(Recruitment::Release);
        self.send_recruitment(spare, key, &end, Urgency::Normal);
    }

    /// Another thread has entered finalize.
    pub(super) fn abandon_rebuilds(&mut self) {
        for index in 0..self.rebuilds.len() {
            let rebuild = &mut self.rebuilds[index];
            rebuild.stage = Stage::Abandoned;
            let (key, held) = (rebuild.key, std::mem::take(&mut rebuild.held));
            held.iter().for_each(|spare| self.on_held(spare, key));
            self.close_creation();
        }
    }
}
