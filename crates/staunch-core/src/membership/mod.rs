//! The protocols that a communicator's living members run among themselves, as pure state.

mod agreement;
mod ballot;
mod flood;
mod numbered;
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
    /// Members that are dead, or have said that they do not have the communicator. In the job's
    /// view, those that are dead, have finalized or have not been admitted.
    pub gone: RankSet,
}

impl View {
    pub fn new(me: Rank, size: u32) -> Self {
        Self { me, size, dead: RankSet::default(), gone: RankSet::default() }
    }

    /// The next living member round the ring.
    pub fn successor(&self) -> Option<Rank> {
        self.round_the_ring(1, &self.gone)
    }

    /// The first other member that is at least `distance` ahead, and is not `skipped`.
    fn round_the_ring(&self, distance: u32, skipped: &RankSet) -> Option<Rank> {
        let starts = [(self.me + distance) % self.size, 0].into_iter();
        let rank = starts.map(|it| skipped.first_missing_from(it)).find(|&it| it < self.size)?;
        ((rank + self.size - self.me) % self.size >= distance).then_some(rank)
    }

    pub fn mark_dead(&mut self, rank: Rank) {
        self.dead.insert(rank);
        self.gone.insert(rank);
    }
}
