//! Ordered sets of processes.

use crate::{Error, Result};

/// An ordered set of the job's processes, from [`Communicator::group`](crate::Communicator::group).
///
/// ```
/// let job = staunch::init()?;
/// let world = job.world();
/// let leaders = world.group().include([0])?;
/// let among_leaders = world.create(&leaders)?;
/// assert_eq!(among_leaders.is_some(), world.rank() == 0);
/// # Ok::<(), staunch::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group(pub(crate) staunch_core::Group);

impl Group {
    /// The number of members.
    pub fn size(&self) -> usize {
        self.0.size() as usize
    }

    /// The members' ranks in the job, in the group's order.
    pub fn job_ranks(&self) -> impl ExactSizeIterator<Item = usize> {
        self.0.peers().map(|peer| peer as usize)
    }

    /// The job's number for `rank`, if the group has that many members.
    pub fn job_rank(&self, rank: usize) -> Option<usize> {
        (rank < self.size()).then(|| self.0.peer(rank as u32) as usize)
    }

    /// The group's number for a process of the job, if it is a member.
    pub fn rank_of(&self, job_rank: usize) -> Option<usize> {
        self.0.rank_of(job_rank.try_into().ok()?).map(|rank| rank as usize)
    }

    /// The members at `ranks`, in that order. No rank may be repeated.
    pub fn include(&self, ranks: impl IntoIterator<Item = usize>) -> Result<Self> {
        let peer = |rank| check_rank(rank, self.0.size()).map(|rank| self.0.peer(rank));
        let peers = ranks.into_iter().map(peer).collect::<Result<Vec<_>>>()?;
        let group = Self(peers.iter().copied().collect());
        if group.size() < peers.len() {
            return Err(Error::invalid("a rank is listed twice"));
        }
        Ok(group)
    }

    /// The members that are not at `ranks`. No rank may be repeated.
    pub fn exclude(&self, ranks: impl IntoIterator<Item = usize>) -> Result<Self> {
        Ok(self.difference(&self.include(ranks)?))
    }

    /// These members, then the rest of `other`.
    pub fn union(&self, other: &Self) -> Self {
        Self(self.0.union(&other.0))
    }

    /// The members that are in `other` too.
    pub fn intersection(&self, other: &Self) -> Self {
        Self(self.0.intersection(&other.0))
    }

    /// The members that are not in `other`.
    pub fn difference(&self, other: &Self) -> Self {
        Self(self.0.difference(&other.0))
    }
}

#[inline(always)]
pub(crate) fn check_rank(rank: usize, size: u32) -> Result<u32> {
    #[cold]
    fn out_of_range(rank: usize, size: u32) -> Error {
        Error::invalid(format_args!("rank {rank} is not among the {size} ranks"))
    }
    if rank < size as usize { Ok(rank as u32) } else { Err(out_of_range(rank, size)) }
}
