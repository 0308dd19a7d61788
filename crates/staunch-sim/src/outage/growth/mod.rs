//! Runs on the same clock in which the job grows. Even seeds have deaths only. Odd ones also have
//! splits, cuts and stops, so that votes and admissions race.

mod launcher;
mod program;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use staunch_core::{Config, Engine, Fault, Hosts, Peer, Place, Register, Tuning};

use self::launcher::Birth;
use self::program::{Program, Role, Shared};
use super::Tally;
use super::cluster::{Cluster, DEADLINE, Life, Witnessing};
use super::rail::ClusterRail;
use super::witness::Enquirer;
use crate::Failure;
use crate::dice::Dice;

/// As many as a cluster has lanes for.
const MOST_PROCESSES: u32 = 32;

/// Runs the job that `seed` stands for.
pub fn run(seed: u64, tracing: bool) -> Result<Tally, Failure> {
    crate::catch(seed, "--growth ", || {
        let mut job = Job::draw(seed, tracing);
        let faults = job.cluster().dice.within(2..16);
        for _ in 0..faults {
            job.strike();
            let most = job.cluster().dice.pick(&[24, 60, 2 * DEADLINE]);
            let pause = job.cluster().dice.below(most as usize);
            (0..pause).for_each(|_| job.step());
        }
        job.finish()
    })
}

struct Process {
    program: Rc<Program>,
    work: Pin<Box<dyn Future<Output = Result<(), Fault>>>>,
    enquirer: Enquirer,
}

struct Job {
    shared: Rc<Shared>,
    /// Those that have been admitted.
    processes: BTreeMap<Peer, Process>,
    founders: u32,
    has_outages: bool,
    /// The chance that a process hears the launcher's ring in one of its turns.
    hearing: f64,
}

impl Job {
    fn draw(seed: u64, tracing: bool) -> Self {
        let dice = Dice::new(seed);
        let founders = dice.within(1..=7);
        let count = dice.within(1..=founders.min(4));
        let host = |peer| if peer < founders { peer % count } else { dice.within(0..count) };
        let hosts: Vec<_> = (0..MOST_PROCESSES).map(host).collect();
        let hearing = dice.pick(&[0.5, 0.1, 0.02]);
        let mut register = Register::new(founders, founders);
        (0..founders)
            .for_each(|peer| register.place(peer, Place { host: hosts[peer as usize], seat: 0 }));
        let cluster = Cluster {
            register: Some(register),
            ..Cluster::new(dice, hosts, Witnessing::Launcher, tracing)
        };
        cluster.trace(format_args!("{founders} founders, hosts {:?}", cluster.hosts));
        let (launcher, must_end, spawns, last_teams) = Default::default();
        let cluster = Rc::new(RefCell::new(cluster));
        let shared = Rc::new(Shared {
            cluster,
            launcher,
            full_size: founders,
            must_end,
            spawns,
            last_teams,
        });
        let mut job = Self {
            shared,
            processes: BTreeMap::new(),
            founders,
            has_outages: seed % 2 == 1,
            hearing,
        };
        (0..founders).for_each(|me| job.start(me, 0..founders, None));
        job
    }

    fn cluster(&self) -> std::cell::RefMut<'_, Cluster> {
        self.shared.cluster.borrow_mut()
    }

    fn engine(&self, peer: Peer) -> std::cell::RefMut<'_, Engine<ClusterRail>> {
        self.processes[&peer].program.engine.borrow_mut()
    }

    fn start(&mut self, me: Peer, cohort: Range<Peer>, birth: Option<&Birth>) {
        let cluster = &self.shared.cluster;
        let hosts = Hosts::from_labels(cluster.borrow().hosts[..self.founders as usize].into());
        let config = Config {
            size: cohort.end,
            world: cohort.clone(),
            cohort,
            spread_deaths: !hosts.is_one(),
            hosts: if birth.is_some() { Hosts::ONE } else { hosts },
            deadline: Some(Duration::from_millis(DEADLINE)),
            tuning: Tuning { replay_bytes: 2048, ..Tuning::for_job(self.founders) },
            ..Config::new(me, self.founders)
        };
        let mut engine = Engine::new(config, ClusterRail::new(Rc::clone(cluster), me));
        let parents =
            birth.map(|birth| engine.meet_parents(&birth.note).expect("its parents exist"));
        let program =
            Rc::new(Program { engine: engine.into(), shared: Rc::clone(&self.shared), me });
        let work =
            Box::pin(Rc::clone(&program).run(birth.map_or(Role::Worker, |it| it.role), parents));
        let enquirer = Enquirer::new(Rc::clone(cluster), me);
        self.processes.insert(me, Process { program, work, enquirer });
    }

    fn active(&self) -> Vec<Peer> {
        self.processes.keys().copied().filter(|&peer| self.cluster().exists(peer)).collect()
    }

    fn strike(&mut self) {
        let (active, cluster) = (self.active(), &mut *self.shared.cluster.borrow_mut());
        let Some(&newest) = active.last() else { return };
        let [one, other] = [(); 2].map(|()| cluster.dice.pick(&active));
        let last_numbered = cluster.register.as_ref().map_or(0, |register| register.size() - 1);
        match cluster.dice.below(if self.has_outages { 10 } else { 4 }) {
            0..4 if active.len() > 1 => {
                let victim = cluster.dice.pick(&[one, one, newest, last_numbered]);
                cluster.set_life(victim, Life::Dead { abort: None });
            }
            0..4 => {}
            4..7 => {
                cluster.heal();
                cluster.split(&active);
            }
            7 => cluster.cut(one, other, 1),
            8 => cluster.set_life(one, Life::Stopped),
            _ => active.iter().for_each(|&peer| cluster.reset(one, peer, 0)),
        }
    }

    fn step(&mut self) {
        self.cluster().now += 1;
        let admitted = self.shared.launcher.borrow_mut().take_turn(&mut self.cluster());
        for birth in admitted {
            let now = self.cluster().now;
            for me in birth.cohort.clone() {
                self.cluster().pulses[me as usize] = now;
                if self.cluster().exists(me) {
                    self.start(me, birth.cohort.clone(), Some(&birth));
                }
            }
        }
        let active = self.active();
        let order = self.cluster().dice.shuffled(active);
        for peer in order {
            if self.cluster().life(peer) == Life::Running && self.cluster().dice.chance(0.9) {
                self.take_turn(peer);
            }
        }
    }

    /// Does what the keeper does, and then lets the program run.
    fn take_turn(&mut self, me: Peer) {
        let Shared { cluster, launcher, .. } = &*self.shared;
        let process = self.processes.get_mut(&me).expect("it has been admitted");
        let now = cluster.borrow().now;
        cluster.borrow_mut().pulses[me as usize] = now;
        let mut engine = process.program.engine.borrow_mut();
        for (peer, life) in process.enquirer.news() {
            let last_vote = cluster.borrow().last_votes[peer as usize];
            match life {
                // A board shows only those that the roster has named.
                _ if engine.is_gone(peer) => {}
                Life::Dead { abort } => engine.peer_died(peer, last_vote, abort),
                _ => engine.peer_finalized(peer, last_vote),
            }
        }
        // Frames from newcomers often come before the ring.
        if cluster.borrow().dice.chance(self.hearing) && launcher.borrow_mut().rung.remove(&me) {
            engine.read_roster();
        }
        engine.catch_up();
        engine.tick(Duration::from_millis(now), &mut process.enquirer);
        drop(engine);

        match process.work.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(Ok(())) => cluster.borrow_mut().set_life(me, Life::Finalized),
            Poll::Ready(Err(_)) => {
                assert!(self.has_outages, "rank {me} is excluded for no reason");
                cluster.borrow_mut().count("ranks excluded");
                cluster.borrow_mut().set_life(me, Life::Dead { abort: None });
            }
            Poll::Pending => {}
        }
    }

    /// Heals everything, and demands that every process comes to an end.
    fn finish(mut self) -> Tally {
        self.cluster().heal();
        self.active().into_iter().for_each(|peer| self.cluster().set_life(peer, Life::Running));
        self.shared.must_end.set(true);
        let has_ended = (0..20 * DEADLINE).any(|_| {
            self.step();
            self.active().is_empty()
        });
        assert!(has_ended, "ranks {:?} never end", self.active());
        self.check();
        self.cluster().tally.clone()
    }

    fn check(&self) {
        let has_finalized = |peer: Peer| self.cluster().life(peer) == Life::Finalized;
        for (spawn, parts) in self.shared.spawns.borrow().iter() {
            let survivors = Vec::from_iter(parts.iter().filter(|part| has_finalized(part.0)));
            assert!(
                survivors.windows(2).all(|two| two[0].1 == two[1].1),
                "spawn {spawn:x?} gave {parts:?}"
            );
        }
        let teams = self.shared.last_teams.borrow();
        let teams = Vec::from_iter(teams.iter().filter(|(peer, _)| has_finalized(**peer)));
        assert!(teams.windows(2).all(|two| two[0].1 == two[1].1), "two sides went on: {teams:?}");
        for &me in self.processes.keys() {
            let engine = self.engine(me);
            assert_eq!(engine.counters().malformed_frames, 0);
            *self.cluster().tally.entry("votes passed").or_default() +=
                engine.counters().votes_passed;
            for peer in engine.living() {
                assert_eq!(engine.host_of(peer), self.cluster().hosts[peer as usize]);
            }
            let wronged =
                self.processes.keys().find(|&&it| has_finalized(it) && engine.has_failed(it));
            assert!(self.has_outages || wronged.is_none(), "rank {me} takes {wronged:?} for dead");
        }
    }
}
