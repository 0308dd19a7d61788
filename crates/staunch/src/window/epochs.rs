//! Opening and closing epochs.

use staunch_core::Peer;
use staunch_core::window::{LockKind, Synchronisation};

use super::Window;
use crate::{Element, Result};

/// A lock on a [`Window`] is held. It is given back by an unlock, not by dropping this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "an earlier holder may have left the data half written"]
#[non_exhaustive]
pub struct Grant {
    /// A rank that died or finalized while it held the lock, and may have left the data half
    /// written. Each rank is told once, and each exclusive holder until one of them has unlocked.
    pub orphaned_by: Option<usize>,
}

/// Epochs in which the target takes part.
impl<T: Element> Window<T> {
    /// Completes every member's operations, and opens an epoch to all. It is a collective, so once a
    /// member is dead it fails, having completed this rank's operations with the living.
    pub fn fence(&self) -> Result<()> {
        self.synchronise(Synchronisation::Fence { is_last: false }).map(drop)
    }

    /// Lets `origins` [`start`](Self::start) an epoch to this rank. A death is left to the wait.
    ///
    /// ```
    /// let job = staunch::init()?;
    /// let world = job.world();
    /// let (rank, size) = (world.rank(), world.size());
    /// let (left, right) = ((rank + size - 1) % size, (rank + 1) % size);
    /// let halo = world.allocate_window::<usize>(1)?;
    ///
    /// halo.post(&[left])?;
    /// halo.start(&[right])?;
    /// halo.put(&[rank], right, 0)?;
    /// halo.complete()?;
    /// halo.wait()?;
    /// assert_eq!(halo.into_vec()?, [left]);
    /// # Ok::<(), staunch::Error>(())
    /// ```
    pub fn post(&self, origins: &[usize]) -> Result<()> {
        self.synchronise(Synchronisation::Post(self.check_ranks(origins)?)).map(drop)
    }

    /// Opens an epoch to `targets`, once they have posted. A death is left to the complete.
    pub fn start(&self, targets: &[usize]) -> Result<()> {
        self.synchronise(Synchronisation::Start(self.check_ranks(targets)?)).map(drop)
    }

    /// Completes the operations since the start. The epoch ends even if a target is dead.
    pub fn complete(&self) -> Result<()> {
        self.synchronise(Synchronisation::Complete).map(drop)
    }

    /// Waits until each origin of the post has completed or died, and gives an error for the latter.
    pub fn wait(&self) -> Result<()> {
        self.synchronise(Synchronisation::Wait).map(drop)
    }

    /// As [`Self::wait`], but gives `false` where that would block.
    pub fn test(&self) -> Result<bool> {
        let ended = self.members.enter()?.test_window(self.id);
        ended.map_err(|error| self.members.window_error(error))
    }

    fn check_ranks(&self, ranks: &[usize]) -> Result<Vec<u32>> {
        ranks.iter().map(|&rank| self.members.check_rank(rank)).collect()
    }

    fn synchronise(&self, call: Synchronisation) -> Result<Option<Peer>> {
        let ended = self.members.enter()?.synchronise(self.id, call);
        ended.map_err(|error| self.members.window_error(error))
    }
}

/// Epochs in which the target need make no call. Each rank's elements have one lock, which is given
/// in the order of asking. It belongs to a process, not to a thread.
impl<T: Element> Window<T> {
    /// Waits until no other rank has the lock of `target`, takes it, and opens an epoch to that.
    ///
    /// ```
    /// let job = staunch::init()?;
    /// let accounts = job.world().create_window(vec![60_i64, 40])?;
    ///
    /// let grant = accounts.lock(0)?;
    /// let mut both = [0; 2];
    /// accounts.get(&mut both, 0, 0)?;
    /// if grant.orphaned_by.is_some() {
    ///     both[1] = 100 - both[0]; // It may have died between the two.
    /// }
    /// accounts.put(&[both[0] - 1, both[1] + 1], 0, 0)?;
    /// accounts.unlock(0)?;
    /// # Ok::<(), staunch::Error>(())
    /// ```
    pub fn lock(&self, target: usize) -> Result<Grant> {
        self.lock_one(target, LockKind::Exclusive)
    }

    /// As [`Self::lock`], but others may share it.
    pub fn lock_shared(&self, target: usize) -> Result<Grant> {
        self.lock_one(target, LockKind::Shared)
    }

    /// Shares the lock of every member that is not known to be dead.
    pub fn lock_all(&self) -> Result<Grant> {
        self.grant(Synchronisation::LockAll { is_unchecked: false })
    }

    /// Flushes, and gives the lock back. The epoch ends even if the target is dead.
    pub fn unlock(&self, target: usize) -> Result<()> {
        self.synchronise(Synchronisation::Unlock(self.members.check_rank(target)?)).map(drop)
    }

    /// Flushes all, and ends the epoch of [`Self::lock_all`] even if that fails.
    pub fn unlock_all(&self) -> Result<()> {
        self.synchronise(Synchronisation::UnlockAll).map(drop)
    }

    /// Waits until this rank's earlier operations on `target` have taken effect there.
    #[inline]
    pub fn flush(&self, target: usize) -> Result<()> {
        let target = self.members.check_rank(target)?;
        if self.portal.flush(target) {
            return Ok(());
        }
        self.synchronise(Synchronisation::Flush(Some(target))).map(drop)
    }

    /// Flushes every rank that is locked. If one of them has died, it does the rest and then fails.
    pub fn flush_all(&self) -> Result<()> {
        self.synchronise(Synchronisation::Flush(None)).map(drop)
    }

    fn lock_one(&self, target: usize, kind: LockKind) -> Result<Grant> {
        let target = self.members.check_rank(target)?;
        self.grant(Synchronisation::Lock { target, kind, is_unchecked: false })
    }

    fn grant(&self, call: Synchronisation) -> Result<Grant> {
        let rank = self.synchronise(call)?.and_then(|peer| self.members.members.rank_of(peer));
        Ok(Grant { orphaned_by: rank.map(|rank| rank as usize) })
    }
}
