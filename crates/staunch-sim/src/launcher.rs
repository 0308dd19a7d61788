//! Starts new processes on request, and keeps the register, late and in its own time.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;

use staunch_core::{Ending, Peer, Place, Register, Roster};

use crate::agenda::Due;
use crate::coverage::Path;
use crate::scenario::Scenario;
use crate::world::World;

pub struct Launcher {
    register: RefCell<Register>,
    /// Who asked for each new process.
    askers: RefCell<BTreeMap<Peer, Peer>>,
}

impl Launcher {
    pub fn new(scenario: &Scenario) -> Self {
        let mut register = Register::new(scenario.size, scenario.size);
        (0..scenario.size).for_each(|peer| register.place(peer, place(scenario, peer)));
        Self { register: register.into(), askers: RefCell::default() }
    }

    pub fn roster(&self, peer: Peer) -> Option<Roster> {
        self.register.borrow_mut().read(peer, 0)
    }

    pub fn asker_of(&self, peer: Peer) -> Option<Peer> {
        self.askers.borrow().get(&peer).copied()
    }
}

fn place(scenario: &Scenario, peer: Peer) -> Place {
    Place { host: scenario.hosts.of(peer % scenario.size), seat: 0 }
}

impl World {
    /// `None` if there is no room for so many.
    pub fn spawn(&self, asker: Peer, count: u32) -> Option<Range<Peer>> {
        let mut register = self.launcher.register.borrow_mut();
        let has_room = register.size() + count <= self.scenario.capacity();
        let cohort = has_room.then(|| register.enrol(asker, count).ok()).flatten()?;
        self.trace(asker, format_args!("asks for {cohort:?}"));
        self.launcher.askers.borrow_mut().extend(cohort.clone().map(|peer| (peer, asker)));
        self.schedule(10 * self.latency(), Due::Admission { first: cohort.start, count });
        Some(cohort)
    }

    /// Says whether the cohort has started up, and is admitted.
    pub fn judge_cohort(&self, cohort: Range<Peer>) -> bool {
        let mut register = self.launcher.register.borrow_mut();
        let is_admitted = !register.is_orphan(cohort.start) && self.dice.chance(0.8);
        if is_admitted {
            cohort.clone().for_each(|peer| register.place(peer, place(&self.scenario, peer)));
            register.admit(cohort.start);
            cohort.for_each(|peer| self.begin_life(peer));
        } else {
            self.cover(Path::FailedStart);
            register.abandon(cohort.start);
        }
        self.ring(&mut register);
        is_admitted
    }

    /// The launcher learns that a process has ended.
    pub fn reap(&self, peer: Peer) {
        let mut register = self.launcher.register.borrow_mut();
        register.end(peer, if self.was_killed(peer) { Ending::Died(None) } else { Ending::Left });
        self.ring(&mut register);
    }

    fn ring(&self, register: &mut Register) {
        for peer in register.take_rings() {
            self.schedule(self.dice.skewed(self.scenario.deaths.notice_delay), Due::Ring { peer });
        }
    }
}
