//! New communicators from old ones.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::collective::{Job, Operation};
use super::stored::Scratch;
use super::{CommId, Engine, RequestId};
use crate::collective::{Collective, Reduction};
use crate::memory::{Sink, Source};
use crate::rail::Rail;
use crate::reduce::{Kernel, Operator, Scalar};
use crate::wire::{Context, Reader};
use crate::{Group, Outcome, Value};

/// What a collective is for, when the engine runs it for itself.
pub(super) struct Creation {
    split: Option<Choice>,
    /// The collective's operand and result, which `_memory` keeps alive.
    pub exchanged: Sink<'static>,
    _memory: Scratch,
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

impl Creation {
    /// Memory for `count` values, of which `own` is number `index`.
    fn new(split: Option<Choice>, own: &[u8], index: u32, count: u32) -> Self {
        let mut memory = Scratch::default();
        // SAFETY: the sink and the memory stay together, in a run that outlives its steps.
        let exchanged = unsafe { memory.lend(own.len() * count as usize) };
        exchanged.part(own.len() * index as usize, own.len()).fill_from(own.into());
        Self { split, exchanged, _memory: memory }
    }
}

impl<R: Rail> Engine<R> {
    /// Starts the collective that gives a new communicator of the same members.
    pub fn start_duplicate(&mut self, comm: CommId) -> RequestId {
        let creation = Creation::new(None, self.begin_creation().0.as_bytes(), 0, 1);
        let reduction = Reduction { count: 1, element: size_of::<u64>(), commutative: true };
        let highest = Kernel::new(Operator::Max, Scalar::U64).map(Operation::Kernel);
        self.create(comm, &Collective::Allreduce { reduction, in_place: true }, highest, creation)
    }

    /// Starts the collective that gives a communicator for each colour, ordered by key and then by
    /// old rank. A member with no colour gets none.
    pub fn start_split(&mut self, comm: CommId, colour: Option<u32>, key: i64) -> RequestId {
        let colour = colour.map_or(NO_COLOUR, u64::from);
        let choice = Choice { proposal: self.begin_creation().0, colour, key };
        let view = &self.comm(comm).view;
        let creation = Creation::new(Some(choice), choice.as_bytes(), view.me, view.size);
        let gather = Collective::Allgather { len: size_of::<Choice>(), in_place: true };
        self.create(comm, &gather, None, creation)
    }

    fn create(
        &mut self,
        comm: CommId,
        collective: &Collective,
        operation: Option<Operation>,
        creation: Creation,
    ) -> RequestId {
        let plan = self.plan(comm, collective).expect("the engine's own collectives are valid");
        let (input, output) = (Source::EMPTY, creation.exchanged);
        self.start_run(comm, Job { plan, input, output, operation, creation: Some(creation) })
    }

    /// Gives this process's proposal. Frames for unknown contexts are kept until `end_creation`.
    pub(super) fn begin_creation(&mut self) -> Context {
        self.creations += 1;
        self.next_serial += 1;
        Context::proposed(self.next_serial - 1, self.config.me)
    }

    /// Makes the communicator, if there is one.
    pub(super) fn end_creation(&mut self, made: Option<(Context, Group)>) -> Outcome {
        let comm = made.and_then(|(context, members)| self.add_comm(context, members));
        self.creations -= 1;
        self.unpark();
        comm.map_or(Value::Nothing, Value::Communicator).into()
    }

    /// Reads the result of a creation's collective.
    pub(super) fn created(&self, parent: CommId, creation: &Creation) -> Option<(Context, Group)> {
        let members = &self.comm(parent).members;
        let mut reader = Reader(creation.exchanged.as_source());
        let Some(own) = creation.split else {
            return Some((Context(reader.read().ok()?), members.clone()));
        };
        let mut alike: Vec<_> = std::iter::from_fn(|| reader.read::<Choice>().ok())
            .zip(members.peers())
            .filter(|(choice, _)| choice.colour == own.colour && own.colour != NO_COLOUR)
            .collect();
        alike.sort_by_key(|(choice, _)| choice.key);
        let context = Context(alike.iter().map(|(choice, _)| choice.proposal).max()?);
        Some((context, alike.into_iter().map(|(_, peer)| peer).collect()))
    }
}
