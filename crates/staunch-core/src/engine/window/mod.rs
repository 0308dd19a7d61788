//! One-sided windows. Each has a communicator of its own, which spreads its revoke and runs its
//! fences. An origin keeps a lane to each target; the target keeps the lock and applies what comes
//! in frames.

mod account;
mod creation;
mod epochs;
mod faults;
mod frames;
mod job;
mod lane;
mod locking;
mod origin;
mod synchronise;
mod target;

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use slab::Slab;

pub use self::creation::Founding;
use self::epochs::{Epoch, Exposure};
use self::lane::{Lane, Permit};
pub use self::synchronise::Synchronising;
use self::target::{Guest, Region};
use super::Engine;
use crate::membership::RankSet;
use crate::memory::Sink;
use crate::rail::Rail;
use crate::window::locks::Locks;
use crate::window::{Kernels, Passage, Portal, WindowId};
use crate::{Fault, Group, Peer, Rank};

pub(super) struct Window {
    members: Group,
    me: Rank,
    portal: Arc<Portal>,
    kernels: Kernels,
    /// Why nothing works any more.
    halt: Option<Fault>,
    /// The dead and the blanks.
    lost: RankSet,

    epoch: Epoch,
    /// By target.
    lanes: Vec<Lane>,
    /// The lanes that have jobs.
    busy: RankSet,
    /// The targets that have refused an operation since a call last said so.
    refusers: RankSet,

    /// This process's memory, by the offset that names its first byte.
    regions: BTreeMap<usize, Region>,
    /// Other processes may have mapped it.
    is_shared: bool,
    /// By origin.
    guests: Vec<Guest>,
    locks: Locks,
    exposure: Option<Exposure>,
}

#[derive(Default)]
pub(super) struct Windows {
    /// By communicator.
    all: Vec<Option<Box<Window>>>,
    /// How many there are, and how many frames have asked something of a passive target.
    count: usize,
    demands: u64,
    /// The job of each access that the rail has.
    flights: Slab<(WindowId, Rank, u64)>,
    /// Dead holders of locks on mapped memory, whose threads may still be storing to it.
    lingering: Vec<Peer>,
    /// Windows that are being freed with no caller to wait, and what keeps their memory.
    abandoned: Vec<(Synchronising, Box<dyn Send>)>,
    /// Where frames are put together, data is packed, and a piece's runs are listed.
    frame: Vec<u8>,
    spare: [Vec<u8>; 2],
    runs: Vec<Sink<'static>>,
}

impl Windows {
    fn get(&self, id: WindowId) -> Option<&Window> {
        self.all.get(id.comm().index())?.as_deref()
    }

    /// The window, apart from the buffers.
    fn with_spare(&mut self, id: WindowId) -> (&mut Window, &mut [Vec<u8>; 2]) {
        let window = self.all[id.comm().index()].as_deref_mut();
        (window.expect("a window is not used after it is freed"), &mut self.spare)
    }
}

impl Index<WindowId> for Windows {
    type Output = Window;

    fn index(&self, id: WindowId) -> &Window {
        self.get(id).expect("a window is not used after it is freed")
    }
}

impl IndexMut<WindowId> for Windows {
    fn index_mut(&mut self, id: WindowId) -> &mut Window {
        self.with_spare(id).0
    }
}

impl Window {
    fn lane(&mut self, target: Rank) -> &mut Lane {
        &mut self.lanes[target as usize]
    }

    fn ranks(&self) -> std::ops::Range<Rank> {
        0..self.members.size()
    }

    fn is_in_epoch(&self, target: Rank) -> bool {
        matches!(self.epoch, Epoch::Fence) || self.lanes[target as usize].permit == Permit::Open
    }

    /// Brings the portal up to date, after any change to what it depends on.
    fn review_door(&self, target: Rank) {
        let passage =
            if self.halt.is_some() || self.lost.contains(target) || !self.is_in_epoch(target) {
                Passage::Shut
            } else if self.epoch.is_passive()
                && !self.busy.contains(target)
                && !self.refusers.contains(target)
            {
                Passage::Clear
            } else {
                Passage::Open
            };
        self.portal.set(target, passage);
    }

    fn review_doors(&self) {
        self.ranks().for_each(|target| self.review_door(target));
    }

    fn permit(&mut self, target: Rank, permit: Permit) {
        self.lane(target).permit = permit;
        self.review_door(target);
    }
}

impl<R: Rail> Engine<R> {
    /// What the members gave, and the way to whatever of it is mapped here.
    pub fn portal(&self, window: WindowId) -> &Arc<Portal> {
        &self.windows[window].portal
    }

    /// Whether other ranks may ask things of this one as a window's target.
    #[inline]
    pub fn has_windows(&self) -> bool {
        self.windows.count > 0
    }

    /// Grows with each piece and each frame for a lock that another rank sends.
    pub fn window_demands(&self) -> u64 {
        self.windows.demands
    }

    fn find_windows(&self) -> Vec<WindowId> {
        if !self.has_windows() {
            return Vec::new();
        }
        let ids = self.find_comms(|_| true).into_iter().map(WindowId);
        ids.filter(|&id| self.windows.get(id).is_some()).collect()
    }

    /// The fault of a call that needs a member that is dead or a blank.
    fn loss_of(&self, id: WindowId, rank: Rank) -> Option<Fault> {
        let window = &self.windows[id];
        let peer = window.lost.contains(rank).then(|| window.members.peer(rank))?;
        Some(if self.has_failed(peer) { Fault::ProcFailed(peer) } else { Fault::Left(peer) })
    }
}
