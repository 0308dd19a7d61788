//! What the engine knows of each communicator.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::agree::{Agreeing, Purpose};
use super::creation::Origin;
use super::forecast::Forecast;
use super::plan::Plan;
use super::policy::marks;
use super::rebuild::Intake;
use super::uniform::Poll;
use super::{Engine, MessageMode, Piggyback, Policy};
use crate::collective::Layout;
use crate::matching::Pattern;
use crate::membership::{Agreements, Ballot, Flood, RankSet, View};
use crate::rail::Rail;
use crate::wire::Context;
use crate::{Fault, Group, MAX_TAG, Membership, Peer, Rank, Tag};

/// A communicator, until it is freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CommId(u32);

impl CommId {
    /// The program's first communicator.
    pub const WORLD: Self = Self(0);
    /// This process alone.
    pub const SELF: Self = Self(1);
    /// This process's cohort, spares included. It is the engine's own, for finalize.
    pub(super) const JOB: Self = Self(2);

    #[inline]
    pub(super) fn index(self) -> usize {
        self.0 as usize
    }
}

/// All that the fast path must know of a communicator's state, in one byte.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Gate {
    Open,
    /// Sends carry a piggyback.
    Laden,
    /// Calls must look at the weather. Sends may carry a piggyback too.
    Wary,
    /// It is revoked or reset.
    Shut,
}

pub(super) struct Comm {
    /// Its name, which notices and agreements use in every epoch.
    pub context: Context,
    /// The contexts of this epoch.
    pub messages: Context,
    pub collectives: Context,
    /// That of the messages before, whose senders may still be waiting for the end of the recover.
    pub former_messages: Context,
    pub epoch: u64,
    /// Those whom sends and receives name.
    pub peers: Group,
    pub gate: Gate,
    pub revoked: bool,
    pub descendants_revoked: bool,
    /// The death that revoked it.
    pub revoked_for: Option<Peer>,
    pub is_reset: bool,
    /// A change to CONT is under way, and its result says whether deaths reset.
    pub is_reset_held: bool,
    pub policy: Policy,
    pub piggyback: Piggyback,
    pub forecast: Forecast,
    pub origin: Origin,
    pub intake: Option<Box<Intake>>,
    /// Deaths in the job from before its error range became global.
    pub earlier_deaths: RankSet,
    /// The nearest ancestor that has not been forgotten, and those that have this one as theirs.
    pub parent: Option<CommId>,
    pub children: BTreeSet<CommId>,
    /// The program's handle, requests and claimed messages. With none left it stays only to serve
    /// the other members, until they have all bid it farewell.
    pub uses: u32,
    /// Those of them that are not requests.
    pub holds: u32,
    /// Its collectives that are under way.
    pub runs: u32,

    pub local: Group,
    pub members: Membership,
    pub view: View,
    /// In the order in which their deaths were learnt.
    pub failed: Vec<Peer>,
    /// How many of `failed` the program has acknowledged.
    pub acknowledged: usize,
    /// The dead peers that the program has been told of.
    pub reported: RankSet,
    /// The peers that were asked whether they have left.
    pub watched: RankSet,
    /// The peers that have said that they lack it.
    pub absent: RankSet,

    pub collectives_started: u64,
    pub series_made: u64,
    /// The first aborted collective, and why.
    pub abort: Option<(u64, Fault)>,
    /// The members that all have agreed to be dead, by rank among `members`. Collectives go round
    /// them. Whoever changes it clears `plans`.
    pub blanks: RankSet,
    pub plans: Vec<Plan>,
    /// Worked out for the first plan, and again when the blanks have changed.
    pub layout: Option<Layout>,

    pub notice_flood: Flood,
    pub agreements: Agreements,
    pub agreeing: VecDeque<Agreeing>,
    /// Agreements that have started, and whose ballots must wait.
    pub deferred: VecDeque<(Ballot, Purpose)>,
    /// A recover or a change of policy has been joined, and is not decided.
    pub is_changing: bool,
    pub polls: BTreeMap<Tag, Poll>,
}

/// Marks the tags of series. The bits below it hold a number.
pub(super) const SERIES: Tag = MAX_TAG / 2 + 1;

/// A collective's messages carry its number.
pub(super) fn collective_tag(number: u64) -> Tag {
    number as Tag % SERIES
}

/// Whether `tag` is that of collective `first`, of a later one, or of a series.
pub(super) fn is_at_or_after(tag: Tag, first: u64) -> bool {
    tag >= SERIES || tag.wrapping_sub(collective_tag(first)) % SERIES < SERIES / 2
}

impl Comm {
    pub fn update_gate(&mut self) {
        self.gate = if self.halt().is_some() {
            Gate::Shut
        } else if self.forecast.is_wary() {
            Gate::Wary
        } else if self.is_laden() {
            Gate::Laden
        } else {
            Gate::Open
        };
    }

    pub fn is_laden(&self) -> bool {
        self.policy.piggyback && !self.piggyback.as_bytes().is_empty()
    }

    /// Why only repair calls work.
    pub fn halt(&self) -> Option<Fault> {
        self.revoked.then_some(Fault::Revoked).or(self.is_reset.then_some(Fault::Reset))
    }

    /// Why collective `number` cannot succeed.
    #[inline]
    pub fn fault_at(&self, number: u64) -> Option<Fault> {
        let aborted = self.abort.filter(|&(first, _)| first <= number).map(|(_, fault)| fault);
        if self.gate == Gate::Shut { self.halt() } else { aborted }
    }

    /// In RESET a death is reported as the reset that it brings, whichever is learnt of first.
    pub fn in_its_mode(&self, fault: Fault) -> Fault {
        match (fault, self.policy.mode) {
            (Fault::ProcFailed(_), MessageMode::Reset) => Fault::Reset,
            _ => fault,
        }
    }

    /// What is revoked, for a ballot or a notice.
    pub fn marks(&self) -> u32 {
        let mark = |is_so, mark| if is_so { mark } else { 0 };
        mark(self.revoked, marks::REVOKED)
            | mark(self.descendants_revoked, marks::DESCENDANTS_REVOKED)
    }

    pub fn is_blank(&self, peer: Peer) -> bool {
        self.members.all.rank_of(peer).is_some_and(|rank| self.blanks.contains(rank))
    }

    /// Every context under which it is known, some of them more than once.
    pub fn names(&self) -> [Context; 4] {
        [self.context, self.messages, self.former_messages, self.collectives.base()]
    }

    /// Whether no receive may match this message, for a reason that its sender learns otherwise.
    pub fn is_void(&self, envelope: Pattern) -> bool {
        let (context, (peer, tag)) = (Context(envelope.context()), envelope.address());
        // A rank whose result of a recover died with it may have used the same new context.
        self.gate == Gate::Shut
            || if context.is_collective() {
                context != self.collectives || self.has_aborted_tag(tag) || self.is_blank(peer)
            } else {
                context.base() != self.messages
                    || context == self.messages && self.reported.contains(peer)
            }
    }

    fn has_aborted_tag(&self, tag: Tag) -> bool {
        self.abort.is_some_and(|(first, _)| is_at_or_after(tag, first))
    }

    /// Whether `peer` is no member, though it uses the context. A rank whose result of a shrink
    /// died with it had a communicator of the same name, and its last frames may still arrive.
    pub fn is_stranger(&self, peer: Peer) -> bool {
        !self.members.all.contains(peer)
    }

    pub fn has_notice(&self) -> bool {
        self.revoked || self.abort.is_some()
    }

    /// A dead peer that a wildcard might have been for.
    pub fn unacknowledged_sender(&self) -> Option<Peer> {
        let mut unacknowledged = self.failed[self.acknowledged..].iter().copied();
        unacknowledged.find(|&peer| self.peers.contains(peer) && !self.is_blank(peer))
    }

    /// Patterns that between them accept all its messages.
    pub fn all_messages(&self) -> [Pattern; 3] {
        let lanes = [self.messages, self.collectives, self.messages.aside()];
        lanes.map(|context| Pattern::new(context.0, None, None))
    }

    /// This process's rank in its own group.
    pub fn rank(&self) -> Rank {
        self.view.me - if self.members.is_higher(self.view.me) { self.peers.size() } else { 0 }
    }
}

impl<R: Rail> Engine<R> {
    /// The processes that sends and receives name, by rank.
    pub fn peers(&self, comm: CommId) -> &Group {
        &self.comm(comm).peers
    }

    /// The group that this process is in, which is the peers except in an intercommunicator.
    pub fn group(&self, comm: CommId) -> &Group {
        &self.comm(comm).local
    }

    /// A number that no other communicator of this process ever has.
    pub fn name(&self, comm: CommId) -> u64 {
        self.comm(comm).context.0
    }

    /// Whether it is an intercommunicator.
    pub fn is_inter(&self, comm: CommId) -> bool {
        self.comm(comm).members.boundary().is_some()
    }

    /// This process's rank in its group.
    pub fn rank(&self, comm: CommId) -> Rank {
        self.comm(comm).rank()
    }

    #[inline]
    pub(super) fn comm(&self, comm: CommId) -> &Comm {
        &self.comms[comm.0 as usize]
    }

    #[inline]
    pub(super) fn comm_mut(&mut self, comm: CommId) -> &mut Comm {
        &mut self.comms[comm.0 as usize]
    }

    pub(super) fn find_comms(&self, wanted: impl Fn(&Comm) -> bool) -> Vec<CommId> {
        self.comms.iter().filter(|(_, it)| wanted(it)).map(|(id, _)| CommId(id as u32)).collect()
    }

    pub(super) fn comm_exists(&self, comm: CommId) -> bool {
        self.comms.contains(comm.0 as usize)
    }

    /// `None` if this process is not a member.
    pub(super) fn add_comm(&mut self, context: Context, members: Membership) -> Option<CommId> {
        self.meet_all(&members.all);
        let all = &members.all;
        let mut view = View::new(all.rank_of(self.config.me)?, all.size());
        let failed: Vec<_> = self.job.dead.iter().filter(|&peer| all.contains(peer)).collect();
        failed.iter().filter_map(|&peer| all.rank_of(peer)).for_each(|it| view.mark_dead(it));
        let absent: RankSet = self.those_who_left(all).collect();
        absent.iter().filter_map(|peer| all.rank_of(peer)).for_each(|it| view.gone.insert(it));
        let (local, peers) = members.sides(view.me);
        let id = CommId(self.comms.insert(Comm {
            context,
            messages: context,
            collectives: context.collective(),
            former_messages: context,
            epoch: 0,
            peers,
            local,
            gate: Gate::Open,
            revoked: false,
            descendants_revoked: false,
            revoked_for: None,
            is_reset: false,
            is_reset_held: false,
            policy: Policy::default(),
            piggyback: Piggyback::default(),
            forecast: Forecast::default(),
            origin: Origin::default(),
            intake: None,
            earlier_deaths: RankSet::default(),
            parent: None,
            children: BTreeSet::new(),
            uses: 1,
            holds: 1,
            runs: 0,
            members,
            view,
            failed,
            acknowledged: 0,
            reported: RankSet::default(),
            watched: RankSet::default(),
            absent,
            collectives_started: 0,
            series_made: 0,
            abort: None,
            blanks: RankSet::default(),
            plans: Vec::new(),
            layout: None,
            notice_flood: Flood::default(),
            agreements: Agreements::default(),
            agreeing: VecDeque::new(),
            deferred: VecDeque::new(),
            is_changing: false,
            polls: BTreeMap::new(),
        }) as u32);
        self.contexts.insert(context, id);
        self.parking.on_known(context);
        Some(id)
    }
}
