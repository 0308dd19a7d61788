//! Makes a window, in rounds of an allgather of cards.
//!
//! The first round gives the lengths and the keys, and the last, whose outcome is uniform, shows
//! that every member has mapped what it needs. Shared memory is allocated in a round between them.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::super::creation::Heritage;
use super::super::{CommId, Engine, RequestId, Uniform};
use super::Window;
use super::epochs::Epoch;
use super::lane::Lane;
use super::target::{Guest, Region};
use crate::collective::Collective;
use crate::membership::RankSet;
use crate::memory::Sink;
use crate::rail::{Mapping, Opening, Rail, RemoteKey};
use crate::window::locks::Locks;
use crate::window::{Door, Flavour, Kernels, Memory, Portal, WindowError, WindowId};
use crate::{Group, Rank, Value};

/// What one member brings. That of a blank is all zeros.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Card {
    proposal: u64,
    len: u64,
    unit: u64,
    mapping_key: RemoteKey,
    access_key: RemoteKey,
    has_access_key: u16,
    flavour: u16,
    lacks_memory: u16,
    lacks_mapping: u16,
}

/// A window that is being made. It must be polled until that has ended.
#[must_use]
pub struct Founding {
    parent: CommId,
    flavour: Flavour,
    kernels: Kernels,
    own: Card,
    /// By rank. The round under way is filling them.
    cards: Vec<Card>,
    round: Option<RequestId>,
    rounds_left: u32,
    /// Each rank's memory, where it is mapped here, and what keeps it so.
    memory: Vec<Option<Sink<'static>>>,
    mappings: Vec<Mapping>,
    offer: Option<Box<dyn Any + Send + Sync>>,
    opening: Option<Opening>,
}

impl Founding {
    fn keep(&mut self, mapping: Mapping) -> Sink<'static> {
        // SAFETY: the mapping passes to the portal, and the views go only there and to its window.
        let bytes = unsafe { mapping.sink().detach() };
        self.mappings.push(mapping);
        bytes
    }

    /// What the last round has shown to be wrong, to every member alike.
    fn verdict(&self) -> Result<(), WindowError> {
        let mut members = self.cards.iter().filter(|card| card.proposal != 0);
        if members.clone().any(|card| card.flavour != self.own.flavour) {
            Err(WindowError::Flavour)
        } else if members.clone().any(|card| card.lacks_memory != 0) {
            Err(WindowError::Memory)
        } else if members.any(|card| card.lacks_mapping != 0) {
            Err(WindowError::Unshared)
        } else {
            Ok(())
        }
    }

    /// The member that allocates shared memory, and how much. Too much is left for it to find.
    fn shared_block(&self) -> (Rank, usize) {
        let first = self.cards.iter().position(|card| card.proposal != 0).unwrap_or(0);
        (
            first as Rank,
            self.cards.iter().fold(0, |sum, card| sum.saturating_add(card.len as usize)),
        )
    }

    fn divide(&mut self, block: Mapping) {
        let mut rest = self.keep(block);
        for (memory, card) in self.memory.iter_mut().zip(&self.cards) {
            *memory = Some(rest.part(0, card.len as usize));
            rest = rest.part(card.len as usize, usize::MAX);
        }
    }
}

impl<R: Rail> Engine<R> {
    /// Starts the collective that makes a window of an intracommunicator's members, on all survivors
    /// or on none. A displacement to this process is in units of `unit` bytes.
    pub fn start_window(
        &mut self,
        parent: CommId,
        memory: Memory,
        unit: usize,
        kernels: Kernels,
    ) -> Founding {
        let (members, me) = (self.group(parent).clone(), self.rank(parent) as usize);
        let (flavour, len) = match memory {
            Memory::Created(bytes) => (Flavour::Created, bytes.len()),
            Memory::Allocated(len) => (Flavour::Allocated, len),
            Memory::Shared(len) => (Flavour::Shared, len),
            Memory::Dynamic => (Flavour::Dynamic, 0),
        };
        let (proposal, len, unit) = (self.begin_creation(), len as u64, unit as u64);
        let mut founding = Founding {
            parent,
            flavour,
            kernels,
            own: Card { proposal, len, unit, flavour: flavour as u16, ..Card::default() },
            cards: vec![Card::default(); members.size() as usize],
            round: None,
            rounds_left: if flavour == Flavour::Shared { 3 } else { 2 },
            memory: vec![None; members.size() as usize],
            mappings: Vec::new(),
            offer: None,
            opening: None,
        };
        founding.memory[me] = match memory {
            Memory::Created(bytes) => Some(bytes),
            Memory::Allocated(len) => self.allot(&mut founding, len).map(|it| founding.keep(it)),
            Memory::Shared(_) | Memory::Dynamic => None,
        };
        let own = founding.memory[me].filter(|bytes| !bytes.is_empty());
        founding.opening = own.and_then(|bytes| self.open_to(&members, bytes));
        if let Some(key) = founding.opening.and_then(|opening| self.rail.window_key(opening)) {
            (founding.own.access_key, founding.own.has_access_key) = (key, 1);
        }
        self.start_round(&mut founding);
        founding
    }

    /// Gives the window, or why there is none, once that is known. A caller that `is_stalled` has
    /// waited a while, so others are asked after.
    pub fn poll_window(
        &mut self,
        founding: &mut Founding,
        is_stalled: bool,
    ) -> Option<Result<WindowId, WindowError>> {
        if is_stalled {
            self.outlooks([]);
        }
        loop {
            let fault = self.take(founding.round?)?.fault;
            founding.round = None;
            if let Err(error) = fault.map_or_else(|| founding.verdict(), |fault| Err(fault.into()))
            {
                founding.opening.into_iter().for_each(|it| self.rail.close_window(it, false));
                self.close_creation();
                return Some(Err(error));
            }
            match (founding.flavour, founding.rounds_left) {
                (_, 0) => return Some(Ok(self.install(founding))),
                (Flavour::Allocated, _) => self.map_each(founding),
                (Flavour::Shared, left) => self.share(founding, left == 2),
                _ => {}
            }
            self.start_round(founding);
        }
    }

    /// Lets the rail reach `bytes`, if any of `members` could use that.
    pub(super) fn open_to(&mut self, members: &Group, bytes: Sink<'static>) -> Option<Opening> {
        let is_far = |peer| {
            peer != self.config.me && !self.has_failed(peer) && !self.rail.prefers_mapping(peer)
        };
        if members.peers().any(is_far) { self.rail.open_window(bytes) } else { None }
    }

    fn start_round(&mut self, founding: &mut Founding) {
        let parent = founding.parent;
        founding.rounds_left -= 1;
        founding.cards[self.rank(parent) as usize] = founding.own;
        // SAFETY: the cards are not touched until the round has ended.
        let cards = unsafe { Sink::from(founding.cards.as_mut_bytes()).detach() };
        let gather = Collective::Allgather { len: size_of::<Card>(), in_place: true };
        let policy = &mut self.comm_mut(parent).policy;
        let usual = policy.uniform;
        if founding.rounds_left == 0 {
            policy.uniform = Uniform::Create;
        }
        let round = self.start_creation_step(parent, &gather, cards, None);
        self.comm_mut(parent).policy.uniform = usual;
        founding.round = Some(round.expect("the engine's own collectives are valid"));
    }

    fn allot(&mut self, founding: &mut Founding, len: usize) -> Option<Mapping> {
        let allotment = self.rail.allocate_window(len).ok();
        founding.own.lacks_memory = allotment.is_none().into();
        let allotment = allotment?;
        (founding.own.mapping_key, founding.offer) = (allotment.key, Some(allotment.offer));
        Some(allotment.mapping)
    }

    fn map(&mut self, founding: &Founding, owner: Rank, len: usize) -> Option<Mapping> {
        let peer = Some(self.group(founding.parent).peer(owner)).filter(|&it| !self.has_failed(it));
        let mapping = self.rail.map_window(peer?, founding.cards[owner as usize].mapping_key);
        mapping.filter(|mapping| mapping.sink().len() == len)
    }

    /// Memory that cannot be mapped is reached like any other.
    fn map_each(&mut self, founding: &mut Founding) {
        for (rank, peer) in (0..).zip(self.group(founding.parent).clone().peers()) {
            let len = founding.cards[rank as usize].len as usize;
            let is_near =
                peer != self.config.me && !self.has_failed(peer) && self.rail.prefers_mapping(peer);
            if let Some(mapping) =
                (is_near && len > 0).then(|| self.map(founding, rank, len)).flatten()
            {
                founding.memory[rank as usize] = Some(founding.keep(mapping));
            }
        }
    }

    /// One member allocates the block in its turn, and the others map it in theirs.
    fn share(&mut self, founding: &mut Founding, is_owners_turn: bool) {
        let (owner, len) = founding.shared_block();
        let block = match (self.rank(founding.parent) == owner, is_owners_turn) {
            (true, true) => self.allot(founding, len),
            (false, false) => {
                let block = self.map(founding, owner, len);
                founding.own.lacks_mapping = block.is_none().into();
                block
            }
            _ => None,
        };
        block.into_iter().for_each(|block| founding.divide(block));
    }

    fn install(&mut self, founding: &mut Founding) -> WindowId {
        let Founding { parent, flavour, kernels, opening, .. } = *founding;
        let (state, me) = (self.comm(parent), self.rank(parent));
        let (members, mut lost) = (state.local.clone(), state.blanks.clone());
        let heritage = Heritage {
            parent: Some(parent),
            forecast: state.forecast.inherited(&self.weather),
            blanks: lost.clone(),
            ..Heritage::default()
        };
        let name = founding.cards.iter().fold(0, |name, card| card.proposal.max(name));
        // Frames stay parked until the window is there too.
        self.creations += 1;
        let made = self.end_creation_with(Some((name, members.clone().into())), heritage);
        let Value::Communicator(comm) = made.value else {
            unreachable!("this process is a member")
        };
        lost.add_all(&self.comm(comm).view.dead);

        let door =
            |(card, &bytes): (&Card, _)| Door::new(bytes, card.len as usize, card.unit as usize);
        let doors = founding.cards.iter().zip(&founding.memory).map(door).collect();
        let lane = |card: &Card| {
            let key =
                (card.has_access_key != 0).then_some((0, (card.len as usize, card.access_key)));
            Lane { keys: BTreeMap::from_iter(key), ..Lane::default() }
        };
        let region = |bytes| (0, Region { bytes, opening, keyholders: RankSet::default() });
        let is_neighbour =
            |peer| peer != self.config.me && self.host_of(peer) == self.host_of(self.config.me);
        let window = Window {
            me,
            portal: Arc::new(Portal::new(flavour, doors, std::mem::take(&mut founding.mappings))),
            kernels,
            halt: self.comm(comm).halt().or(self.is_excluded.then_some(crate::Fault::Excluded)),
            lost,
            epoch: Epoch::None,
            lanes: founding.cards.iter().map(lane).collect(),
            busy: RankSet::default(),
            refusers: RankSet::default(),
            regions: BTreeMap::from_iter(founding.memory[me as usize].map(region)),
            is_shared: flavour == Flavour::Shared
                || flavour == Flavour::Allocated && members.peers().any(is_neighbour),
            guests: vec![Guest::default(); members.size() as usize],
            locks: Locks::default(),
            exposure: None,
            members,
        };
        founding.offer = None;
        if self.windows.all.len() <= comm.index() {
            self.windows.all.resize_with(comm.index() + 1, || None);
        }
        self.windows.all[comm.index()] = Some(Box::new(window));
        self.windows.count += 1;
        self.close_creation();
        WindowId(comm)
    }
}
