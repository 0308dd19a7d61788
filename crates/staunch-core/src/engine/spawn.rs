//! The collective spawn, which joins a communicator's members to a new cohort.
//!
//! 1. A barrier shows that every parent keeps frames for communicators that it does not know.
//! 2. The root asks the launcher, and broadcasts the answer.
//! 3. Parents and children make the intercommunicator, and agree on it that all of them have it.
//!
//! A parent whose barrier or broadcast fails never has it, and is absent from the agreement, as the
//! dead are. So the call succeeds for every survivor or for none, and in that case the children leave.

use std::ops::Range;

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::creation::{Heritage, Origin};
use super::stored::Scratch;
use super::{CommId, Engine, RequestId};
use crate::collective::Collective;
use crate::memory::Sink;
use crate::rail::Rail;
use crate::wire::{Context, Reader};
use crate::{Fault, Group, Membership, Outcome, Peer, Rank, Value};

/// Why a spawn gave no communicator.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SpawnFailure {
    /// As in any collective, or a child died.
    Fault(Fault),
    /// What the root was told instead of being given processes.
    Refused(String),
}

/// What the owner of a [`Spawning`] must do next.
#[derive(Debug)]
pub enum SpawnStep {
    /// Wait for this request, and give its outcome to [`Spawning::resume`].
    Wait(RequestId),
    /// Have a cohort started, each of which is to give these bytes to [`Engine::meet_parents`]. Then
    /// call [`Spawning::answer`].
    Ask(Vec<u8>),
    /// Nothing. This is the intercommunicator.
    Done(Result<CommId, SpawnFailure>),
}

/// What the root broadcasts.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Answer {
    /// Zero for a refusal.
    first: Peer,
    count: u32,
    /// Padded with zeros.
    refusal: [u8; 400],
}

#[derive(Clone, Copy)]
enum Stage {
    Barrier,
    Broadcast,
    Agreement(CommId),
    /// A parent was absent. It has aborted the collectives, so one more says why.
    Inquest(Fault),
}

/// One parent's part in a spawn. It must be taken to its end.
pub struct Spawning {
    comm: CommId,
    root: Rank,
    origin: Origin,
    parents: Group,
    stage: Stage,
    count: u32,
    /// The broadcast's buffer, which `_memory` keeps alive.
    answer: Sink<'static>,
    _memory: Scratch,
}

impl Spawning {
    /// Begins on an intracommunicator, less its blanks. Only the root's `count` of children matters.
    pub fn begin<R: Rail>(
        engine: &mut Engine<R>,
        comm: CommId,
        root: Rank,
        count: u32,
    ) -> (Self, SpawnStep) {
        let state = engine.comm(comm);
        let mut memory = Scratch::default();
        let spawning = Self {
            comm,
            root,
            origin: [state.collectives.0, state.collectives_started],
            parents: state.local.filter(|peer| !state.is_blank(peer)),
            stage: Stage::Barrier,
            count: if state.rank() == root { count } else { 0 },
            // SAFETY: the sink and the memory stay together, and the owner waits for the broadcast.
            answer: unsafe { memory.lend(size_of::<Answer>()) },
            _memory: memory,
        };
        engine.begin_creation();
        let step = spawning.run(engine, &Collective::Barrier, Sink::EMPTY);
        (spawning, step)
    }

    /// How many children the root wanted, or 0 if that never came here.
    pub fn count(&self) -> u32 {
        self.count
    }

    /// Follows [`SpawnStep::Wait`].
    pub fn resume<R: Rail>(&mut self, engine: &mut Engine<R>, outcome: Outcome) -> SpawnStep {
        match (self.stage, outcome.fault) {
            (Stage::Barrier | Stage::Broadcast, Some(fault)) => {
                self.give_up(engine, SpawnFailure::Fault(fault))
            }
            (Stage::Barrier, None) if engine.rank(self.comm) == self.root => {
                let parents = Vec::from_iter(self.parents.peers());
                SpawnStep::Ask([self.origin.as_bytes(), parents.as_bytes()].concat())
            }
            (Stage::Barrier, None) => self.broadcast(engine),
            (Stage::Broadcast, None) => self.meet_children(engine),
            (Stage::Agreement(made), None) => SpawnStep::Done(Ok(made)),
            (Stage::Agreement(made), Some(fault)) => {
                engine.free(made);
                if matches!(fault, Fault::Left(peer) if self.parents.contains(peer)) {
                    self.stage = Stage::Inquest(fault);
                    return self.run(engine, &Collective::Barrier, Sink::EMPTY);
                }
                SpawnStep::Done(Err(SpawnFailure::Fault(fault)))
            }
            (Stage::Inquest(absence), cause) => {
                SpawnStep::Done(Err(SpawnFailure::Fault(cause.unwrap_or(absence))))
            }
        }
    }

    /// Follows [`SpawnStep::Ask`], with the cohort once it has been admitted, or why there is none.
    pub fn answer<R: Rail>(
        &mut self,
        engine: &mut Engine<R>,
        cohort: Result<Range<Peer>, String>,
    ) -> SpawnStep {
        let mut answer = Answer { count: self.count, ..Answer::new_zeroed() };
        match cohort {
            Ok(cohort) => (answer.first, answer.count) = (cohort.start, cohort.len() as u32),
            Err(refusal) => {
                let text = &refusal[..refusal.floor_char_boundary(answer.refusal.len())];
                answer.refusal[..text.len()].copy_from_slice(text.as_bytes());
            }
        }
        self.answer.fill_from(answer.as_bytes().into());
        self.broadcast(engine)
    }

    fn broadcast<R: Rail>(&mut self, engine: &mut Engine<R>) -> SpawnStep {
        self.stage = Stage::Broadcast;
        self.run(
            engine,
            &Collective::Broadcast { root: self.root, len: self.answer.len() },
            self.answer,
        )
    }

    fn run<R: Rail>(
        &self,
        engine: &mut Engine<R>,
        collective: &Collective,
        output: Sink<'static>,
    ) -> SpawnStep {
        let request = engine.start_creation_step(self.comm, collective, output, None);
        SpawnStep::Wait(request.expect("the engine's own collectives are valid"))
    }

    fn meet_children<R: Rail>(&mut self, engine: &mut Engine<R>) -> SpawnStep {
        let answer =
            Reader(self.answer.as_source()).read().unwrap_or_else(|_| Answer::new_zeroed());
        self.count = answer.count;
        if answer.first == 0 {
            let refusal = String::from_utf8_lossy(&answer.refusal).trim_end_matches('\0').into();
            return self.give_up(engine, SpawnFailure::Refused(refusal));
        }
        let heritage =
            Heritage { parent: Some(self.comm), origin: self.origin, ..Heritage::default() };
        let children = answer.first..answer.first.saturating_add(answer.count);
        let Some((made, request)) = engine.join_generations(&self.parents, children, heritage)
        else {
            let root = engine.group(self.comm).peer(self.root);
            return SpawnStep::Done(Err(SpawnFailure::Fault(Fault::Mismatched(root))));
        };
        self.stage = Stage::Agreement(made);
        SpawnStep::Wait(request)
    }

    fn give_up<R: Rail>(&self, engine: &mut Engine<R>, failure: SpawnFailure) -> SpawnStep {
        // Children can exist only after a fault.
        if matches!(failure, SpawnFailure::Fault(_)) {
            engine.record_failed_creation(self.origin);
        }
        engine.close_creation();
        SpawnStep::Done(Err(failure))
    }
}

impl<R: Rail> Engine<R> {
    /// A child's part, which comes before its first progress. Gives its intercommunicator with its
    /// parents, and a request. If that fails, or there is none, the child is not wanted.
    pub fn meet_parents(&mut self, note: &[u8]) -> Option<(CommId, RequestId)> {
        let mut reader = Reader(note.into());
        let heritage = Heritage { origin: reader.read().ok()?, ..Heritage::default() };
        let parents = std::iter::from_fn(|| reader.read::<Peer>().ok()).collect();
        self.begin_creation();
        self.join_generations(&parents, self.cohort(), heritage)
    }

    /// Ends a creation with the intercommunicator, and starts the agreement on it.
    fn join_generations(
        &mut self,
        parents: &Group,
        children: Range<Peer>,
        heritage: Heritage,
    ) -> Option<(CommId, RequestId)> {
        let name = Context::PARENTS.of_cohort(children.start).0;
        let exist = parents.peers().chain(children.clone()).all(|peer| self.meet(peer));
        let children = Group::consecutive(children.start, children.len() as u32);
        let members = exist.then(|| Membership::of_two(parents, &children)).flatten();
        match self.end_creation_with(members.map(|members| (name, members)), heritage).value {
            Value::Communicator(made) => Some((made, self.start_agree(made, u32::MAX))),
            _ => None,
        }
    }
}
