//! Chooses who dies and when, and who is told.

use std::cell::{Cell, RefCell};

use staunch_core::Peer;
use staunch_core::rail::Urgency;

use crate::agenda::Due;
use crate::coverage::Path;
use crate::scenario::Scenario;
use crate::world::World;

/// A point in a program at which deaths can be aimed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    Step,
    AfterCollective,
    Creation,
    Agreement,
    AfterAgreement,
    Shrink,
    Recover,
    Policy,
    Transfer,
    Revoke,
    Finalize,
}

impl Moment {
    pub const ALL: [Self; 11] = [
        Self::Step,
        Self::AfterCollective,
        Self::Creation,
        Self::Agreement,
        Self::AfterAgreement,
        Self::Shrink,
        Self::Recover,
        Self::Policy,
        Self::Transfer,
        Self::Revoke,
        Self::Finalize,
    ];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    /// It may yet be started.
    Unborn,
    Running,
    Killed,
    /// It finalized and exited, which others are told as they are of a death.
    Exited,
}

pub struct Reaper {
    lives: Vec<Cell<Life>>,
    /// How many more frames each doomed rank sends. So it can die inside a call of the engine.
    fuses: Vec<Cell<Option<u32>>>,
    deaths_left: Cell<u32>,
    /// Victims whose last threads have yet to stop.
    exiting: RefCell<Vec<Peer>>,
    /// For each rank that is gone, those that have been or will be told directly.
    witnesses: RefCell<Vec<Vec<Peer>>>,
}

impl Reaper {
    pub fn new(scenario: &Scenario) -> Self {
        let size = scenario.capacity() as usize;
        let life = |peer| if peer < scenario.size { Life::Running } else { Life::Unborn };
        Self {
            lives: (0..scenario.capacity()).map(life).map(Cell::new).collect(),
            fuses: vec![Cell::new(None); size],
            deaths_left: Cell::new(scenario.deaths.most),
            exiting: RefCell::default(),
            witnesses: RefCell::new(vec![Vec::new(); size]),
        }
    }
}

impl World {
    pub fn is_running(&self, peer: Peer) -> bool {
        self.reaper.lives[peer as usize].get() == Life::Running
    }

    pub fn was_killed(&self, peer: Peer) -> bool {
        self.reaper.lives[peer as usize].get() == Life::Killed
    }

    pub fn has_exited(&self, peer: Peer) -> bool {
        !self.is_running(peer) && !self.reaper.exiting.borrow().contains(&peer)
    }

    pub fn end_exit(&self, victim: Peer) {
        self.reaper.exiting.borrow_mut().retain(|&peer| peer != victim);
        self.running().for_each(|peer| self.wake(peer, Urgency::Urgent));
    }

    pub fn running(&self) -> impl Iterator<Item = Peer> {
        self.born().filter(|&peer| self.is_running(peer))
    }

    /// All that have ever been in the job.
    pub fn born(&self) -> impl Iterator<Item = Peer> {
        let is_born = |&peer: &Peer| self.reaper.lives[peer as usize].get() != Life::Unborn;
        (0..self.scenario.capacity()).filter(is_born)
    }

    pub fn begin_life(&self, peer: Peer) {
        self.reaper.lives[peer as usize].set(Life::Running);
    }

    /// `me` has reached `moment` on a communicator of `members`.
    pub fn tempt(&self, me: Peer, moment: Moment, members: &[Peer]) {
        let plan = &self.scenario.deaths;
        if !self.is_running(me) || !plan.aims.contains(&moment) {
            return;
        }
        let is_root = members.iter().find(|&&peer| self.is_running(peer)) == Some(&me);
        if moment == Moment::AfterAgreement && is_root && self.dice.chance(0.4) {
            // It goes on for a few frames, with a decision that may yet die with it.
            self.reaper.fuses[me as usize].set(Some(self.dice.within(0..8)));
        } else if self.dice.chance(plan.chance) {
            match moment {
                Moment::AfterCollective => self.kill(me),
                _ if self.dice.chance(0.3) => self.doom(me),
                _ => self.doom(self.choose_victim(members)),
            }
        }
    }

    /// `me` has the last of some agreements that overlapped. If it is their root, a parent that
    /// dies now leaves orphans that lack more than one decision.
    pub fn tempt_after_overlap(&self, me: Peer, members: &[Peer]) {
        let is_root = members.iter().find(|&&peer| self.is_running(peer)) == Some(&me);
        if is_root && self.dice.chance(0.5) {
            let parents: Vec<_> = members.iter().copied().step_by(4).collect();
            self.kill(self.dice.pick(&parents));
        }
    }

    /// The lowest member is the root of most trees, and every fourth is a parent in agreements.
    fn choose_victim(&self, members: &[Peer]) -> Peer {
        let any = self.dice.below(members.len());
        let first = self.dice.pick(&[0, 0, any - any % 4, any]);
        members[first..].iter().copied().find(|&it| self.is_running(it)).unwrap_or(members[any])
    }

    fn doom(&self, victim: Peer) {
        if self.dice.chance(0.6) {
            self.reaper.fuses[victim as usize].set(Some(self.dice.skewed(24) as u32));
        } else {
            self.schedule(
                self.dice.skewed(4 * self.scenario.network.latency),
                Due::Death { victim },
            );
        }
    }

    /// `peer` has sent a frame.
    pub fn burn_fuse(&self, peer: Peer) {
        let fuse = &self.reaper.fuses[peer as usize];
        match fuse.take() {
            Some(0) => self.kill(peer),
            left => fuse.set(left.map(|frames| frames - 1)),
        }
    }

    /// Kills `victim`, unless the run has had all its deaths.
    pub fn kill(&self, victim: Peer) {
        if !self.is_running(victim) || self.reaper.deaths_left.get() == 0 {
            return;
        }
        self.reaper.deaths_left.update(|left| left - 1);
        self.cover(Path::Death);
        self.ledger.borrow().cover_death(self, victim);
        self.end_life(victim, Life::Killed);
        if self.scenario.windows.is_some() {
            self.reaper.exiting.borrow_mut().push(victim);
            self.schedule(self.dice.skewed(30) * self.latency(), Due::Exit { victim });
        }
        if self.dice.chance(self.scenario.deaths.cascade_chance) {
            self.doom(self.choose_victim(&Vec::from_iter(self.born())));
        }
    }

    pub fn end_life(&self, victim: Peer, life: Life) {
        self.trace(victim, format_args!("{life:?}"));
        self.reaper.lives[victim as usize].set(life);
        self.network.borrow_mut().on_death(self, victim);
        let size = self.scenario.size;
        let may_grow = self.scenario.capacity() > size;
        if may_grow {
            let delay = self.dice.skewed(self.scenario.deaths.notice_delay);
            self.schedule(delay, Due::Reaping { peer: victim });
        }
        // An exit is then told as what it is, which no engine passes on.
        let spreads = self.scenario.spread_deaths && !(may_grow && life == Life::Exited);
        let told_chance = if spreads { 1.0 / f64::from(size) } else { 1.0 };
        for peer in self.running().filter(|_| self.dice.chance(told_chance)) {
            self.tell(peer, victim);
        }
        // Each rank watches its successors up to the next living one. The engine needs that much:
        // news that is sent only to ranks that have died unnoticed goes nowhere.
        for watcher in self.running() {
            let later = self.born().filter(|&it| it > watcher);
            let successors = later.chain(self.born().filter(|&it| it < watcher));
            successors.take_while(|&it| !self.is_running(it)).for_each(|it| self.tell(watcher, it));
        }
    }

    fn tell(&self, peer: Peer, victim: Peer) {
        let witnesses = &mut self.reaper.witnesses.borrow_mut()[victim as usize];
        if !witnesses.contains(&peer) {
            witnesses.push(peer);
            let delay = self.dice.skewed(self.scenario.deaths.notice_delay);
            self.schedule(delay, Due::DeathNotice { peer, victim });
        }
    }
}
