//! What all the ranks of one run share.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::Arguments;
use std::io::{self, Write};

use staunch_core::Peer;
use staunch_core::rail::Urgency;

use crate::agenda::{Agenda, Due, Time};
use crate::check::{Ledger, WindowRecord};
use crate::coverage::{Coverage, Path};
use crate::dice::Dice;
use crate::launcher::Launcher;
use crate::network::Network;
use crate::reaper::Reaper;
use crate::scenario::Scenario;

pub struct World {
    pub scenario: Scenario,
    pub dice: Dice,
    pub agenda: RefCell<Agenda>,
    pub network: RefCell<Network>,
    pub reaper: Reaper,
    pub launcher: Launcher,
    pub ledger: RefCell<Ledger>,
    /// By the name that each has on all its members.
    pub windows: RefCell<BTreeMap<u64, WindowRecord>>,
    pub coverage: RefCell<Coverage>,
    pub fingerprint: Cell<u64>,
    /// Ranks whose rails have news or room.
    pub wakes: RefCell<Vec<(Peer, Urgency)>>,
    tracing: bool,
}

impl World {
    pub fn new(seed: u64, draw: fn(&Dice) -> Scenario, tracing: bool) -> Self {
        let dice = Dice::new(seed);
        let scenario = draw(&dice);
        let world = Self {
            dice,
            agenda: RefCell::default(),
            network: RefCell::new(Network::new(&scenario)),
            reaper: Reaper::new(&scenario),
            launcher: Launcher::new(&scenario),
            ledger: RefCell::default(),
            windows: RefCell::default(),
            coverage: RefCell::default(),
            fingerprint: Cell::new(0),
            wakes: RefCell::default(),
            scenario,
            tracing,
        };
        world.trace(0, format_args!("{:?}", world.scenario));
        for _ in 0..world.scenario.deaths.scattered {
            let victim = 2 * world.dice.within(0..world.scenario.size / 2);
            world.schedule(10 * world.latency(), Due::Death { victim });
        }
        world
    }

    pub fn now(&self) -> Time {
        self.agenda.borrow().now()
    }

    pub fn schedule(&self, delay: Time, due: Due) {
        self.agenda.borrow_mut().add(delay, due);
    }

    /// The time that something takes to cross the network.
    pub fn latency(&self) -> Time {
        1 + self.dice.skewed(self.scenario.network.latency)
    }

    pub fn wake(&self, peer: Peer, urgency: Urgency) {
        self.wakes.borrow_mut().push((peer, urgency));
    }

    pub fn cover(&self, path: Path) {
        self.coverage.borrow_mut().add(path, 1);
    }

    pub fn trace(&self, peer: Peer, what: Arguments<'_>) {
        if self.tracing {
            // A reader that has seen enough and closed the pipe is no failure of the seed.
            _ = writeln!(io::stdout(), "{:>10} rank {peer:<2} {what}", self.now());
        }
    }
}
