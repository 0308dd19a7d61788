//! Passive epochs: an origin asks the target's engine for its lock.
//!
//! To wait for one lock while holding that of a higher rank could deadlock. So a lock of all tries
//! them together, gives back those above the first that is denied, waits for that one, and goes on.

use zerocopy::IntoBytes;

use super::super::Engine;
use super::epochs::Epoch;
use super::frames::{Grant, Topic};
use super::lane::Permit;
use crate::rail::{Rail, Urgency};
use crate::window::{LockKind, WindowError, WindowId};
use crate::wire::Malformed;
use crate::{Peer, Rank};

/// How far a lock of all has come.
pub struct Sweep {
    /// Every rank below this one is locked, or lost.
    locked: Rank,
    /// The same for answers, and for questions.
    answered: Rank,
    asked: Rank,
}

impl<R: Rail> Engine<R> {
    pub(super) fn begin_lock(
        &mut self,
        id: WindowId,
        target: Rank,
        kind: LockKind,
        is_unchecked: bool,
    ) -> Result<(), WindowError> {
        let loss = self.loss_of(id, target);
        let window = &mut self.windows[id];
        let held = match window.epoch {
            _ if window.lanes[target as usize].permit != Permit::None => {
                return Err(WindowError::Epoch("an epoch is already open to the target"));
            }
            Epoch::Locks(held) => held,
            _ => window.check_closed().map(|()| 0)?,
        };
        loss.map_or(Ok(()), Err)?;
        window.enter(Epoch::Locks(held + 1));
        match kind {
            _ if is_unchecked => window.permit(target, Permit::Open),
            LockKind::Shared => self.ask_for_lock(id, target, Topic::LockShared),
            LockKind::Exclusive => self.ask_for_lock(id, target, Topic::LockExclusive),
        }
        Ok(())
    }

    /// Once the target has answered or died, gives the rank that orphaned its lock.
    pub(super) fn poll_lock(
        &mut self,
        id: WindowId,
        target: Rank,
    ) -> Option<Result<Option<Peer>, WindowError>> {
        if self.windows[id].lane(target).permit != Permit::Asked {
            return Some(Ok(self.take_warning(id, target)));
        }
        let fault = self.loss_of(id, target)?;
        self.give_back(id, target);
        Some(Err(fault.into()))
    }

    pub(super) fn begin_lock_all(
        &mut self,
        id: WindowId,
        is_unchecked: bool,
    ) -> Result<Sweep, WindowError> {
        let window = &mut self.windows[id];
        window.check_closed()?;
        window.enter(Epoch::All { is_open: false });
        let all = window.ranks();
        let done = if is_unchecked { all.end } else { 0 };
        (0..done).for_each(|target| window.permit(target, Permit::Open));
        Ok(Sweep { locked: done, answered: done, asked: done })
    }

    /// Once every living rank is locked, gives one that orphaned any of their locks.
    pub(super) fn poll_lock_all(
        &mut self,
        id: WindowId,
        sweep: &mut Sweep,
    ) -> Option<Option<Peer>> {
        let all = self.windows[id].ranks();
        while sweep.locked < all.end {
            if sweep.asked == sweep.locked {
                (sweep.asked..all.end).for_each(|it| self.ask_for_lock(id, it, Topic::TryShared));
                sweep.asked = all.end;
            }
            let window = &self.windows[id];
            let is = |rank, permit| {
                !window.lost.contains(rank) && window.lanes[rank as usize].permit == permit
            };
            sweep.answered = (sweep.answered..sweep.asked)
                .find(|&it| is(it, Permit::Asked))
                .unwrap_or(sweep.asked);
            if sweep.answered < sweep.asked {
                return None;
            }
            match (sweep.locked..sweep.asked).find(|&rank| is(rank, Permit::Denied)) {
                None => sweep.locked = sweep.asked,
                Some(denied) => {
                    (denied + 1..all.end).for_each(|target| self.give_back(id, target));
                    self.ask_for_lock(id, denied, Topic::LockShared);
                    *sweep = Sweep { locked: denied, answered: denied, asked: denied + 1 };
                }
            }
        }
        for target in self.windows[id].lost.clone().iter() {
            self.give_back(id, target);
        }
        self.windows[id].epoch = Epoch::All { is_open: true };
        Some(all.fold(None, |found, target| found.or(self.take_warning(id, target))))
    }

    fn ask_for_lock(&mut self, id: WindowId, target: Rank, topic: Topic) {
        self.windows[id].permit(target, Permit::Asked);
        self.tell(id, target, topic, &[], Urgency::Urgent);
    }

    fn take_warning(&mut self, id: WindowId, target: Rank) -> Option<Peer> {
        let window = &mut self.windows[id];
        window.lane(target).warning.take().map(|rank| window.members.peer(rank))
    }

    /// Takes a target out of a passive epoch. Its operations are complete.
    pub(super) fn give_back(&mut self, id: WindowId, target: Rank) {
        let window = &mut self.windows[id];
        if window.lane(target).permit == Permit::None {
            return;
        }
        window.permit(target, Permit::None);
        if let Epoch::Locks(held) = window.epoch {
            window.epoch = if held > 1 { Epoch::Locks(held - 1) } else { Epoch::None };
        }
        if std::mem::take(&mut window.lane(target).holds_lock) {
            self.tell(id, target, Topic::Unlock, &[], Urgency::Urgent);
        }
    }

    pub(super) fn on_lock(
        &mut self,
        id: WindowId,
        from: Rank,
        kind: LockKind,
        waits: bool,
    ) -> Result<(), Malformed> {
        // Another of its threads may still be asking, but its locks have been forfeited for good.
        let peer = self.windows[id].members.peer(from);
        if self.has_left(id.comm(), peer) || peer == self.config.me && self.leaving {
            return Ok(());
        }
        let locks = &mut self.windows[id].locks;
        if !waits && locks.is_taken(kind) {
            self.tell(id, from, Topic::Denied, &[], Urgency::Normal);
        } else if !locks.ask(from, kind) {
            return Err(Malformed);
        }
        self.grant_locks(id);
        Ok(())
    }

    pub(super) fn grant_locks(&mut self, id: WindowId) {
        while let Some((holder, kind)) = self.windows[id].locks.grant() {
            let orphaning = self.windows[id].locks.orphaning;
            let (orphaned_by, serial) = orphaning.map_or((0, 0), |it| (it.by, it.serial));
            let is_exclusive = (kind == LockKind::Exclusive).into();
            let grant = Grant { is_exclusive, orphaned_by, serial };
            self.tell(id, holder, Topic::Granted, grant.as_bytes(), Urgency::Normal);
        }
    }

    pub(super) fn on_lock_answer(
        &mut self,
        id: WindowId,
        from: Rank,
        grant: Option<Grant>,
    ) -> Result<(), Malformed> {
        let window = &mut self.windows[id];
        let is_sound = grant.is_none_or(|grant| window.ranks().contains(&grant.orphaned_by));
        let lane = window.lane(from);
        if lane.permit != Permit::Asked || !is_sound {
            return Err(Malformed);
        }
        if let Some(Grant { is_exclusive, orphaned_by, serial }) = grant {
            lane.holds_lock = true;
            // A reader cannot mend the data, so it is told only once.
            let is_news = std::mem::replace(&mut lane.warned, serial) != serial;
            if serial != 0 && (is_news || is_exclusive != 0) {
                lane.warning = Some(orphaned_by);
            }
        }
        window.permit(from, if grant.is_some() { Permit::Open } else { Permit::Denied });
        Ok(())
    }
}
