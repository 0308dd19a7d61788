//! New communicators from old ones.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::collective::Job;
use super::forecast::Forecast;
use super::request::Owner;
use super::send::Outbound;
use super::stored::Scratch;
use super::{CommId, Engine, Operation, Policy, RequestId, SendMode};
use crate::collective::{Collective, Invalid, Reduction};
use crate::matching::Pattern;
use crate::membership::RankSet;
use crate::memory::{Sink, Source};
use crate::rail::Rail;
use crate::reduce::{Kernel, Operator, Scalar};
use crate::wire::{Context, Reader};
use crate::{Membership, Outcome, Peer, Rank, Tag, Value};

/// What a collective is for, when the engine runs it for itself.
pub(super) struct Creation {
    split: Option<Choice>,
    pub heritage: Heritage,
    /// The collective's operand and result, which `_memory` keeps alive.
    pub exchanged: Sink<'static>,
    _memory: Scratch,
}

/// What a new communicator has from the old one, as that was when the creation started.
#[derive(Default)]
pub(super) struct Heritage {
    pub parent: Option<CommId>,
    pub origin: Origin,
    pub policy: Policy,
    pub forecast: Forecast,
    pub blanks: RankSet,
}

/// The context and number of the collective that made a communicator, or zeros. Unlike its name,
/// this is known to a member whose part in that collective failed.
pub(super) type Origin = [u64; 2];

impl Heritage {
    fn child_of(parent: CommId) -> Self {
        Self { parent: Some(parent), ..Self::default() }
    }
}

/// One member's part in a split.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Choice {
    proposal: u64,
    /// `NO_COLOUR` to be left out.
    colour: u64,
    key: i64,
}

const NO_COLOUR: u64 = u64::MAX;
/// The colour of a merge, which forgets the boundary between the groups.
const MERGED: u64 = u64::MAX - 1;

impl Creation {
    /// Whether the members of a duplicate that has ended gave different policies.
    pub fn is_discordant(&self) -> bool {
        let words = Reader(self.exchanged.as_source()).read::<[u64; 3]>();
        self.split.is_none() && words.is_ok_and(|[_, highest, lowest]| highest != !lowest)
    }

    /// Memory for `count` values, of which `own` is number `index`.
    fn new(split: Option<Choice>, own: &[u8], index: u32, count: u32) -> Self {
        let mut memory = Scratch::default();
        // SAFETY: the sink and the memory stay together, in a run that outlives its steps.
        let exchanged = unsafe { memory.lend(own.len() * count as usize) };
        exchanged.part(own.len() * index as usize, own.len()).fill_from(own.into());
        Self { split, heritage: Heritage::default(), exchanged, _memory: memory }
    }
}

/// The collective that leaves each of `count` words at the highest that any member has.
fn highest_of(count: usize) -> (Collective, Option<Operation>) {
    let reduction = Reduction { count, element: size_of::<u64>(), commutative: true };
    let highest = Kernel::new(Operator::Max, Scalar::U64).map(Operation::Kernel);
    (Collective::Allreduce { reduction, in_place: true }, highest)
}

impl<R: Rail> Engine<R> {
    /// Starts the collective that gives a new communicator of the same members, blanks and policy.
    pub fn start_duplicate(&mut self, comm: CommId) -> RequestId {
        self.duplicate(comm, None)
    }

    /// As [`Self::start_duplicate`], with another policy. All members call this one, and get
    /// `Mismatched` if their policies differ.
    pub fn start_duplicate_with(&mut self, comm: CommId, policy: Policy) -> RequestId {
        self.duplicate(comm, Some(policy))
    }

    fn duplicate(&mut self, comm: CommId, policy: Option<Policy>) -> RequestId {
        if let Err(fault) = self.room_for(1) {
            return self.stillborn(comm, fault);
        }
        // The highest marks are the lowest only if all are the same.
        let marks = policy.map_or(0, Policy::marks).into();
        let own = &[self.begin_creation(), marks, !marks][..if policy.is_some() { 3 } else { 1 }];
        let mut creation = Creation::new(None, own.as_bytes(), 0, 1);
        creation.heritage.blanks = self.comm(comm).blanks.clone();
        creation.heritage.forecast = self.comm(comm).forecast.inherited(&self.weather);
        creation.heritage.policy = policy.unwrap_or(self.policy(comm));
        let (allreduce, operation) = highest_of(own.len());
        self.create(comm, &allreduce, operation, creation)
    }

    /// Starts the collective that gives a communicator for each colour, ordered by key and then by
    /// old rank. A member with no colour gets none, nor, in an intercommunicator, does one whose
    /// colour the other group lacks.
    pub fn start_split(&mut self, comm: CommId, colour: Option<u32>, key: i64) -> RequestId {
        self.split(comm, colour.map_or(NO_COLOUR, u64::from), key)
    }

    /// Starts the collective that gives one communicator of an intercommunicator's two groups. If
    /// only one of them is `high`, it comes second.
    pub fn start_merge(&mut self, comm: CommId, high: bool) -> RequestId {
        self.split(comm, MERGED, high.into())
    }

    fn split(&mut self, comm: CommId, colour: u64, key: i64) -> RequestId {
        if let Err(fault) = self.room_for(1) {
            return self.stillborn(comm, fault);
        }
        let choice = Choice { proposal: self.begin_creation(), colour, key };
        let view = &self.comm(comm).view;
        let creation = Creation::new(Some(choice), choice.as_bytes(), view.me, view.size);
        let nobody = Choice { colour: NO_COLOUR, ..choice };
        for blank in self.comm(comm).blanks.iter() {
            let place =
                creation.exchanged.part(size_of::<Choice>() * blank as usize, size_of::<Choice>());
            place.fill_from(nobody.as_bytes().into());
        }
        let gather = Collective::Allgather { len: size_of::<Choice>(), in_place: true };
        self.create(comm, &gather, None, creation)
    }

    fn create(
        &mut self,
        comm: CommId,
        collective: &Collective,
        operation: Option<Operation>,
        mut creation: Creation,
    ) -> RequestId {
        creation.heritage.parent = Some(comm);
        creation.heritage.origin =
            [self.comm(comm).collectives.0, self.comm(comm).collectives_started];
        let (input, output) = (Source::EMPTY, creation.exchanged);
        let plan = self.plan_for(comm, collective, (input, output));
        let plan = plan.expect("the engine's own collectives are valid");
        self.launch(
            comm,
            None,
            Job { plan, input, output, operation, creation: Some(creation.into()), creates: true },
            0,
        )
    }

    /// Gives this process's proposal for a new communicator's name, of which the highest among its
    /// members wins. Frames for unknown names are kept until [`Self::end_creation`].
    pub fn begin_creation(&mut self) -> u64 {
        self.creations += 1;
        self.propose_context().0
    }

    /// Once the serials have wrapped, a name may have won before. This process was then a member,
    /// so it still knows the name unless all have finished with it.
    fn propose_context(&mut self) -> Context {
        loop {
            let context = Context::proposed(self.next_serial, self.config.me);
            self.next_serial = Context::serial_after(self.next_serial);
            if !self.contexts.contains_key(&context) {
                return context;
            }
        }
    }

    /// Makes the communicator, if there is one, as a descendant of `parent`. All its members must
    /// have begun.
    pub fn end_creation(&mut self, parent: CommId, made: Option<(u64, Membership)>) -> Outcome {
        self.end_creation_with(made, Heritage::child_of(parent))
    }

    pub(super) fn end_creation_with(
        &mut self,
        made: Option<(u64, Membership)>,
        Heritage { parent, origin, policy, forecast, blanks }: Heritage,
    ) -> Outcome {
        let comm = made.and_then(|(name, members)| {
            let context = self.unused_context(name);
            self.add_comm(context, members)
        });
        if let Some(comm) = comm {
            let state = self.comm_mut(comm);
            (state.origin, state.blanks, state.forecast) = (origin, blanks, forecast);
            parent.into_iter().for_each(|parent| self.join_family(comm, parent));
            self.adopt_policy(comm, policy);
        }
        self.close_creation();
        comm.map_or(Value::Nothing, Value::Communicator).into()
    }

    /// The context that has won. One that is in use was forged, and must not take over another's
    /// frames, so this process gets one that no other knows.
    pub(super) fn unused_context(&mut self, name: u64) -> Context {
        let context = Context(name).base();
        let is_forged = self.contexts.contains_key(&context);
        self.counters.malformed_frames += u64::from(is_forged);
        if is_forged { self.propose_context() } else { context }
    }

    /// The name that was agreed on is known by now, or never will be.
    pub(super) fn close_creation(&mut self) {
        self.creations -= 1;
        self.unpark();
    }

    /// Starts a send to any member, apart from the program's messages and the collectives.
    pub fn start_aside_send(
        &mut self,
        comm: CommId,
        peer: Peer,
        tag: Tag,
        data: Source<'static>,
    ) -> RequestId {
        let context = self.comm(comm).messages.aside();
        let message = Outbound { peer, tag, context, data, mode: SendMode::Standard, laden: false };
        self.unless_halted(comm, |engine| engine.submit(comm, Owner::Caller, message))
    }

    /// Starts the receive for [`Self::start_aside_send`].
    pub fn start_aside_receive(
        &mut self,
        comm: CommId,
        peer: Peer,
        tag: Tag,
        into: Sink<'static>,
    ) -> RequestId {
        let pattern = Pattern::new(self.comm(comm).messages.aside().0, Some(peer), Some(tag));
        self.unless_halted(comm, |engine| engine.post(comm, Owner::Caller, pattern, into))
    }

    /// Starts a collective in place, as a step of a creation. It is never refused.
    pub fn start_creation_step(
        &mut self,
        comm: CommId,
        collective: &Collective,
        output: Sink<'static>,
        operation: Option<Operation>,
    ) -> Result<RequestId, Invalid> {
        let buffers = (Source::EMPTY, output);
        let plan = self.plan_for(comm, collective, buffers)?;
        let job = Job { creates: true, ..Job::new(plan, buffers, operation) };
        Ok(self.launch(comm, None, job, 0))
    }

    /// Starts the step of a creation that replaces a `proposal` of [`Self::begin_creation`] with the
    /// highest among the members.
    pub fn start_highest_proposal(
        &mut self,
        comm: CommId,
        proposal: Sink<'static>,
    ) -> Result<RequestId, Invalid> {
        let (allreduce, operation) = highest_of(1);
        self.start_creation_step(comm, &allreduce, proposal, operation)
    }

    /// Reads the result of a creation's collective.
    pub(super) fn created(&self, parent: CommId, creation: &Creation) -> Option<(u64, Membership)> {
        let members = &self.comm(parent).members;
        let mut reader = Reader(creation.exchanged.as_source());
        let Some(own) = creation.split else { return Some((reader.read().ok()?, members.clone())) };
        let mut alike: Vec<(Choice, Rank)> = std::iter::from_fn(|| reader.read::<Choice>().ok())
            .zip(0..)
            .filter(|(choice, _)| choice.colour == own.colour && own.colour != NO_COLOUR)
            .collect();
        let name = alike.iter().map(|(choice, _)| choice.proposal).max()?;
        let members = if own.colour == MERGED { &members.all.clone().into() } else { members };
        alike.sort_by_key(|&(choice, rank)| (members.is_higher(rank), choice.key));
        let made = members.select(&alike.iter().map(|&(_, rank)| rank).collect::<Vec<_>>());
        let has_empty_side =
            made.boundary().is_some_and(|first| first == 0 || first == made.all.size());
        (!has_empty_side).then_some((name, made))
    }
}
