//! The lock on one rank's part of a window, which is given in the order of asking.

use std::collections::VecDeque;

use super::LockKind;
use crate::Rank;
use crate::membership::RankSet;

/// A holder that never gave the lock back, and so may have left the data half written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Orphaning {
    pub by: Rank,
    /// Counts from 1, so that an origin can tell one that it has heard of.
    pub serial: u32,
}

#[derive(Default)]
pub struct Locks {
    holders: RankSet,
    is_exclusive: bool,
    queue: VecDeque<(Rank, LockKind)>,
    queued: RankSet,
    /// It lasts until an exclusive holder, who could mend the data, has been told and has unlocked.
    pub orphaning: Option<Orphaning>,
    orphanings: u32,
}

impl Locks {
    pub fn is_held_by(&self, rank: Rank) -> bool {
        self.holders.contains(rank)
    }

    /// Whether a rank that asked now would have to wait.
    pub fn is_taken(&self, kind: LockKind) -> bool {
        !(self.queue.is_empty() && self.admits(kind))
    }

    /// Says whether the rank was neither a holder nor in the queue, as it must not be.
    pub fn ask(&mut self, rank: Rank, kind: LockKind) -> bool {
        let is_new = !self.holders.contains(rank) && !self.queued.contains(rank);
        if is_new {
            self.queue.push_back((rank, kind));
            self.queued.insert(rank);
        }
        is_new
    }

    /// Makes the first in the queue a holder, if it can be one.
    pub fn grant(&mut self) -> Option<(Rank, LockKind)> {
        let (rank, kind) = *self.queue.front().filter(|&&(_, kind)| self.admits(kind))?;
        self.queue.pop_front();
        self.queued.set(rank, false);
        self.holders.insert(rank);
        self.is_exclusive = kind == LockKind::Exclusive;
        Some((rank, kind))
    }

    pub fn unlock(&mut self, rank: Rank) {
        if self.is_held_by(rank) && self.is_exclusive {
            self.orphaning = None;
        }
        self.holders.set(rank, false);
    }

    /// Takes the lock, or its place in the queue, from a rank that will do no more.
    pub fn forfeit(&mut self, rank: Rank) {
        self.queue.retain(|&(asker, _)| asker != rank);
        self.queued.set(rank, false);
        if self.is_held_by(rank) {
            self.holders.set(rank, false);
            self.orphanings += 1;
            self.orphaning = Some(Orphaning { by: rank, serial: self.orphanings });
        }
    }

    fn admits(&self, kind: LockKind) -> bool {
        self.holders.is_empty() || kind == LockKind::Shared && !self.is_exclusive
    }
}

#[cfg(test)]
mod tests {
    use super::LockKind::*;
    use super::*;

    fn granted(locks: &mut Locks) -> Vec<Rank> {
        std::iter::from_fn(|| locks.grant()).map(|(rank, _)| rank).collect()
    }

    #[test]
    fn readers_do_not_pass_a_writer_that_waits() {
        let mut locks = Locks::default();
        assert!(
            (0..).zip([Shared, Shared, Exclusive, Shared]).all(|(rank, it)| locks.ask(rank, it))
        );
        assert!(!locks.ask(2, Shared));
        assert_eq!(granted(&mut locks), [0, 1]);
        assert!(locks.is_taken(Shared));
        locks.unlock(0);
        assert_eq!(granted(&mut locks), []);
        locks.unlock(1);
        assert_eq!(granted(&mut locks), [2]);
        locks.unlock(2);
        assert_eq!(granted(&mut locks), [3]);
    }

    #[test]
    fn only_a_writer_that_unlocks_ends_the_warning() {
        let mut locks = Locks::default();
        assert!((0..).zip([Exclusive, Shared, Exclusive]).all(|(rank, it)| locks.ask(rank, it)));
        locks.grant();
        locks.forfeit(0);
        for (rank, warning) in [(1, Some(Orphaning { by: 0, serial: 1 })), (2, None)] {
            assert_eq!(granted(&mut locks), [rank]);
            locks.unlock(rank);
            assert_eq!(locks.orphaning, warning);
        }
    }
}
