//! The steps that open an epoch, work in it and close it.

use staunch_core::Rank;
use staunch_core::window::{Flavour, LockKind, Synchronisation, WindowError};

use super::Holder;
use crate::check::has_gone;
use crate::coverage::Path;
use crate::dice::Dice;
use crate::reaper::Moment;

impl Holder<'_> {
    pub async fn use_fences(&self) {
        let everyone = self.everyone();
        if let Err(error) = self.synchronise(Synchronisation::Fence { is_last: false }).await {
            self.check_error(error, &everyone);
        }
        self.work_on_some(&everyone).await;
        let is_last = self.world.dice.chance(0.5);
        if self.close(Synchronisation::Fence { is_last }, &everyone).await {
            let blanks: Vec<_> = self.process.engine().blanks(self.id.comm()).collect();
            let is_member = |&rank: &Rank| !blanks.contains(&self.peer(rank));
            self.check_arrival(everyone.into_iter().filter(is_member));
        }
    }

    /// `shared` decides who accesses whom.
    pub async fn use_posts(&self, shared: &Dice) {
        let (mut origins, mut targets, density) =
            (Vec::new(), Vec::new(), shared.pick(&[0.2, 0.7]));
        for origin in self.everyone() {
            for target in self.everyone().into_iter().filter(|_| shared.chance(density)) {
                origins.extend((target == self.rank).then_some(origin));
                targets.extend((origin == self.rank).then_some(target));
            }
        }
        self.record().posts.insert((self.process.me, self.step.get()));
        for call in
            [Synchronisation::Post(origins.clone()), Synchronisation::Start(targets.clone())]
        {
            if let Err(error) = self.synchronise(call).await {
                return self.check_error(error, &[]);
            }
            self.process.dawdle().await;
        }
        for peer in targets.iter().map(|&target| self.peer(target)) {
            let has_posted = self.record().posts.contains(&(peer, self.step.get()));
            assert!(has_posted || has_gone(self.world, peer), "{self}: rank {peer} has not posted");
        }
        // One that has finalized instead is no part of the epoch.
        let is_open = |&it: &Rank| self.record().posts.contains(&(self.peer(it), self.step.get()));
        self.work_on_some(&Vec::from_iter(targets.iter().copied().filter(is_open))).await;
        self.close(Synchronisation::Complete, &targets).await;
        match self.synchronise(Synchronisation::Wait).await {
            Ok(_) => self.check_arrival(origins),
            Err(error) => self.check_error(error, &origins),
        }
    }

    pub async fn use_locks(&self) {
        let dice = &self.world.dice;
        for _ in 0..dice.below(4) {
            let anyone = dice.pick(&self.everyone());
            let target = dice.pick(&[0, anyone]);
            match dice.below(5) {
                0 => self.use_lock_all().await,
                1 => self.use_lock(target, LockKind::Shared).await,
                _ => self.use_lock(target, LockKind::Exclusive).await,
            }
            self.process.dawdle().await;
        }
    }

    /// Sometimes takes a lock, and begins to write, before this rank finalizes.
    pub async fn quit(&self) {
        if self.world.dice.chance(0.5) && self.lock(0, LockKind::Exclusive).await {
            self.part(0).writer = Some(self.process.me);
            self.part(0).warned.clear();
        }
    }

    async fn lock(&self, target: Rank, kind: LockKind) -> bool {
        let granted =
            self.synchronise(Synchronisation::Lock { target, kind, is_unchecked: false }).await;
        match granted {
            Ok(warning) => {
                self.part(target).check_grant(self.world, self.process.me, kind, warning)
            }
            Err(error) => self.check_error(error, &[target]),
        }
        granted.is_ok()
    }

    async fn use_lock(&self, target: Rank, kind: LockKind) {
        if !self.lock(target, kind).await {
            return;
        }
        self.read_record(target).await;
        if kind == LockKind::Exclusive {
            self.write_record(target).await;
        }
        for _ in 0..self.world.dice.below(3) {
            self.work_on(target).await;
            self.flush(Some(target)).await;
        }
        if self.portal.flavour() == Flavour::Dynamic && self.world.dice.chance(0.2) {
            self.overreach(target).await;
        }
        self.work_on_some(&[target]).await;
        self.part(target).begin_unlock(self.process.me);
        self.close(Synchronisation::Unlock(target), &[target]).await;
    }

    async fn use_lock_all(&self) {
        let (me, everyone) = (self.process.me, self.everyone());
        let warning = match self.synchronise(Synchronisation::LockAll { is_unchecked: false }).await
        {
            Ok(warning) => warning,
            Err(error) => return self.check_error(error, &[]),
        };
        let blanks: Vec<_> = self.process.engine().blanks(self.id.comm()).collect();
        for &target in &everyone {
            let peer = self.peer(target);
            if self.world.is_running(peer) && !blanks.contains(&peer) {
                self.part(target).check_grant(self.world, me, LockKind::Shared, warning);
            }
        }
        self.read_record(self.world.dice.pick(&everyone)).await;
        self.work_on_some(&everyone).await;
        self.flush(None).await;
        self.work_on_some(&everyone).await;
        everyone.iter().for_each(|&target| self.part(target).begin_unlock(me));
        self.close(Synchronisation::UnlockAll, &everyone).await;
    }

    /// The target finds a put to lie beyond what it has attached.
    async fn overreach(&self, target: Rank) {
        self.put_beyond(target).await;
        match self.synchronise(Synchronisation::Flush(Some(target))).await {
            Err(WindowError::Range) => self.world.cover(Path::RefusedPiece),
            Err(error) => self.check_error(error, &[target]),
            Ok(_) => panic!("{self}: a put beyond the window has succeeded"),
        }
    }

    async fn work_on_some(&self, targets: &[Rank]) {
        for &target in self.world.dice.shuffled(targets).into_iter().take(self.world.dice.below(4))
        {
            self.work_on(target).await;
        }
    }

    /// Says whether it succeeded.
    pub async fn flush(&self, target: Option<Rank>) -> bool {
        let targets = target.map_or_else(|| self.everyone(), |target| vec![target]);
        if self.world.dice.chance(0.3) {
            match self.synchronise(Synchronisation::FlushLocal(target)).await {
                Ok(_) => self.reclaim(&targets),
                Err(error) => self.check_error(error, &targets),
            }
        }
        self.process.stop_if_dead().await;
        if target.is_some_and(|target| self.portal.flush(target)) {
            return self.conclude(&targets, Ok(()));
        }
        self.conclude(&targets, self.synchronise(Synchronisation::Flush(target)).await.map(drop))
    }

    async fn close(&self, call: Synchronisation, targets: &[Rank]) -> bool {
        self.tempt(Moment::Agreement);
        self.record().closings.insert((self.process.me, self.step.get()));
        self.conclude(targets, self.synchronise(call).await.map(drop))
    }

    /// The origins have closed this step's epoch, so what they put in it is here.
    fn check_arrival(&self, origins: impl IntoIterator<Item = Rank>) {
        for origin in origins.into_iter().map(|origin| self.peer(origin)) {
            let has_closed = self.record().closings.contains(&(origin, self.step.get()));
            assert!(has_closed, "{self}: it has not waited for rank {origin}");
            let part = self.part(self.rank);
            if part.slots.get(&origin).is_some_and(|slot| slot.step == self.step.get()) {
                part.check_slot(origin);
            }
        }
    }
}
