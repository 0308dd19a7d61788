//! Ordered sets of processes.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::{Peer, Rank};

/// An ordered set of processes. Look-ups both ways take constant time, and clones are cheap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    size: u32,
    first: Peer,
    /// Absent where the members are consecutive from `first`, as in the world.
    table: Option<Arc<Table>>,
}

#[derive(Debug, PartialEq, Eq)]
struct Table {
    peers: Vec<Peer>,
    ranks: FxHashMap<Peer, Rank>,
}

impl Group {
    /// `size` consecutive processes.
    pub fn consecutive(first: Peer, size: u32) -> Self {
        Self { size, first: if size == 0 { 0 } else { first }, table: None }
    }

    /// The number of members.
    #[inline]
    pub fn size(&self) -> u32 {
        self.size
    }

    /// The process of `rank`, which must be below the size.
    #[inline]
    pub fn peer(&self, rank: Rank) -> Peer {
        debug_assert!(rank < self.size);
        match &self.table {
            None => self.first + rank,
            Some(table) => table.peers[rank as usize],
        }
    }

    /// The rank of `peer`, if it is a member.
    #[inline]
    pub fn rank_of(&self, peer: Peer) -> Option<Rank> {
        match &self.table {
            None => peer.checked_sub(self.first).filter(|&rank| rank < self.size),
            Some(table) => table.ranks.get(&peer).copied(),
        }
    }

    /// Whether `peer` is a member.
    pub fn contains(&self, peer: Peer) -> bool {
        self.rank_of(peer).is_some()
    }

    /// The members, in rank order.
    pub fn peers(&self) -> impl ExactSizeIterator<Item = Peer> + Clone {
        (0..self.size).map(|rank| self.peer(rank))
    }

    /// The member with the highest number.
    pub(crate) fn highest(&self) -> Option<Peer> {
        match &self.table {
            None => self.size.checked_sub(1).map(|last| self.first + last),
            Some(table) => table.peers.iter().copied().max(),
        }
    }

    /// The members that `keep` accepts, in order.
    pub fn filter(&self, mut keep: impl FnMut(Peer) -> bool) -> Self {
        self.peers().filter(|&peer| keep(peer)).collect()
    }

    /// These members, then the rest of `other`.
    pub fn union(&self, other: &Self) -> Self {
        self.peers().chain(other.peers()).collect()
    }

    /// The members that are in `other` too.
    pub fn intersection(&self, other: &Self) -> Self {
        self.filter(|peer| other.contains(peer))
    }

    /// The members that are not in `other`.
    pub fn difference(&self, other: &Self) -> Self {
        self.filter(|peer| !other.contains(peer))
    }
}

/// A process that is repeated keeps its first place.
impl FromIterator<Peer> for Group {
    fn from_iter<I: IntoIterator<Item = Peer>>(members: I) -> Self {
        let mut table = Table { peers: Vec::new(), ranks: FxHashMap::default() };
        for peer in members {
            table.ranks.entry(peer).or_insert_with(|| {
                table.peers.push(peer);
                table.peers.len() as Rank - 1
            });
        }
        let size = table.peers.len() as u32;
        if table.peers.windows(2).all(|pair| pair[0] + 1 == pair[1]) {
            Self::consecutive(table.peers.first().copied().unwrap_or(0), size)
        } else {
            Self { size, first: 0, table: Some(Arc::new(table)) }
        }
    }
}

/// The members of a communicator, which in an intercommunicator fall into two groups.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Membership {
    /// Everyone, as collectives, notices and agreements number them.
    pub all: Group,
    /// `Rank::MAX` for one group. The compiler compares an `Option`'s value before its tag, and
    /// Valgrind then reports that to the program's author.
    first_higher: Rank,
}

impl From<Group> for Membership {
    fn from(all: Group) -> Self {
        Self { all, first_higher: Rank::MAX }
    }
}

impl Membership {
    /// Two groups, in the same order whichever is given first. `None` if they overlap.
    pub fn of_two(one: &Group, other: &Group) -> Option<Self> {
        let in_order = one.peers().next() < other.peers().next();
        let (lower, higher) = if in_order { (one, other) } else { (other, one) };
        let all = lower.union(higher);
        (all.size == lower.size + higher.size).then_some(Self { all, first_higher: lower.size })
    }

    /// In an intercommunicator, the first rank of the higher group.
    pub fn boundary(&self) -> Option<Rank> {
        (self.first_higher != Rank::MAX).then_some(self.first_higher)
    }

    /// Whether `rank` is in the higher group of an intercommunicator.
    pub fn is_higher(&self, rank: Rank) -> bool {
        rank >= self.first_higher
    }

    /// The members at `ranks`, which must list those of the lower group first.
    pub fn select(&self, ranks: &[Rank]) -> Self {
        let all = ranks.iter().map(|&rank| self.all.peer(rank)).collect();
        let lower = ranks.partition_point(|&rank| !self.is_higher(rank));
        Self { all, first_higher: self.boundary().map_or(Rank::MAX, |_| lower as Rank) }
    }

    /// The group that `rank` is in, and the one that its sends name.
    pub fn sides(&self, rank: Rank) -> (Group, Group) {
        let Some(boundary) = self.boundary() else { return (self.all.clone(), self.all.clone()) };
        let lower = self.all.peers().take(boundary as usize).collect();
        let higher = self.all.peers().skip(boundary as usize).collect();
        if rank < boundary { (lower, higher) } else { (higher, lower) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_members_make_equal_groups() {
        assert_eq!(Group::from_iter([3, 4, 5, 4]), Group::consecutive(3, 3));
        assert_eq!(Group::from_iter([]), Group::consecutive(7, 0));
        assert_ne!(Group::from_iter([4, 3]), Group::consecutive(3, 2));
    }

    #[test]
    fn set_operations_keep_the_first_order() {
        let (left, right) = (Group::from_iter([5, 1, 3]), Group::consecutive(1, 3));
        assert!(left.union(&right).peers().eq([5, 1, 3, 2]));
        assert!(left.intersection(&right).peers().eq([1, 3]));
        assert!(left.difference(&right).peers().eq([5]));
        assert_eq!((left.rank_of(3), left.rank_of(2), right.rank_of(0)), (Some(2), None, None));
    }
}
