//! The protocols that a communicator's living members run among themselves, as pure state.

mod agreement;
mod ballot;
mod flood;
mod rank_set;
mod tree;

pub use agreement::{Agreements, Effect, FAREWELL, Message, PARTING};
pub use ballot::Ballot;
pub use flood::Flood;
pub use rank_set::RankSet;

use crate::Rank;

/// Who goes on when the job has been split for the deadline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Partition {
    /// The side with a majority, if there is one.
    #[default]
    Majority,
    /// Every side.
    Both,
}

/// What one member knows of the others.
#[derive(Clone, Debug)]
pub struct View {
    pub me: Rank,
    pub size: u32,
    pub dead: RankSet,
    /// Members that are dead, or have said that they do not have the communicator.
    pub gone: RankSet,
}

impl View {
    pub fn new(me: Rank, size: u32) -> Self {
        Self { me, size, dead: RankSet::default(), gone: RankSet::default() }
    }

    /// The next living member round the ring.
    pub fn successor(&self) -> Option<Rank> {
        (self.me + 1..self.size).chain(0..self.me).find(|&rank| !self.dead.contains(rank))
    }

    pub fn mark_dead(&mut self, rank: Rank) {
        self.dead.insert(rank);
        self.gone.insert(rank);
    }
}
