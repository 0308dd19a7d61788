//! The loop that runs one seed.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Waker};

use staunch_core::Peer;
use staunch_core::rail::Urgency;

use crate::agenda::Due;
use crate::check::{self, Phase};
use crate::coverage::Path;
use crate::dice::Dice;
use crate::process::Process;
use crate::scenario::Scenario;
use crate::world::World;
use crate::{Report, workload};

/// Far more than any run needs, unless it goes round in circles.
const MOST_EVENTS: u64 = 30_000_000;

pub struct Simulation {
    world: Rc<World>,
    processes: BTreeMap<Peer, Rc<Process>>,
    programs: BTreeMap<Peer, Program>,
}

type Program = Pin<Box<dyn Future<Output = ()>>>;

fn program_of(process: &Rc<Process>) -> Program {
    match process.world.scenario {
        Scenario { rebuilds: Some(_), .. } => Box::pin(workload::rebuild::main(Rc::clone(process))),
        Scenario { windows: Some(_), .. } => Box::pin(workload::windows::main(Rc::clone(process))),
        _ => Box::pin(workload::main(Rc::clone(process))),
    }
}

impl Simulation {
    pub fn new(seed: u64, draw: fn(&Dice) -> Scenario, tracing: bool) -> Self {
        let world = Rc::new(World::new(seed, draw, tracing));
        let mut simulation = Self { world, processes: BTreeMap::new(), programs: BTreeMap::new() };
        (0..simulation.world.scenario.size).for_each(|me| simulation.start(me));
        simulation
    }

    fn start(&mut self, me: Peer) {
        let process = Rc::new(Process::new(Rc::clone(&self.world), me));
        self.programs.insert(me, program_of(&process));
        self.processes.insert(me, process);
    }

    pub fn run(mut self) -> Report {
        for _ in 0..MOST_EVENTS {
            let due = self.world.agenda.borrow_mut().advance();
            match due {
                Some(due) => self.happen(due),
                None if self.world.running().next().is_none() => return self.report(),
                None => self.on_quiet(),
            }
            for (peer, urgency) in self.world.wakes.borrow_mut().drain(..) {
                self.processes[&peer].wake(urgency);
            }
        }
        panic!("the job is busy for ever{}", self.describe_waits())
    }

    fn happen(&mut self, due: Due) {
        let world = &self.world;
        match due {
            Due::Turn { peer, serial } if self.processes[&peer].is_next_turn(serial) => {
                let program = self.programs.get_mut(&peer).expect("it has a turn").as_mut();
                _ = program.poll(&mut Context::from_waker(Waker::noop()));
            }
            Due::DeathNotice { peer, victim } if world.is_running(peer) => {
                world.trace(peer, format_args!("is told that rank {victim} is gone"));
                let mut engine = self.processes[&peer].engine();
                if world.was_killed(victim) || world.scenario.capacity() == world.scenario.size {
                    engine.peer_failed(victim);
                } else if engine.meet(victim) {
                    engine.peer_finalized(victim, None);
                }
                world.wake(peer, Urgency::Urgent);
            }
            Due::Ring { peer } if world.is_running(peer) => {
                self.processes[&peer].engine().read_roster();
                world.wake(peer, Urgency::Urgent);
            }
            Due::Turn { .. } | Due::DeathNotice { .. } | Due::Ring { .. } => {}
            Due::Reaping { peer } => world.reap(peer),
            Due::Admission { first, count } => {
                if world.judge_cohort(first..first + count) {
                    (first..first + count).for_each(|me| self.start(me));
                }
            }
            Due::Keeper { peer } => self.processes[&peer].run_keeper(),
            Due::Death { victim } => world.kill(victim),
            Due::Exit { victim } => {
                let last_store = self.processes[&victim].last_store.take();
                last_store.into_iter().for_each(|byte| byte.fill_from([0xee][..].into()));
                world.end_exit(victim);
            }
            Due::Network(happening) => world.network.borrow_mut().happen(world, happening),
        }
    }

    fn running(&self) -> impl Iterator<Item = &Process> {
        self.world.running().map(|peer| &*self.processes[&peer])
    }

    /// Nothing is due, so all news has spread. Unless a rank waited for that, the job hangs.
    fn on_quiet(&self) {
        let running: Vec<_> = self.running().collect();
        check::convergence(&self.world, &running);
        let is_working = |peer: Peer| self.world.ledger.borrow().phase(peer) == Phase::Working;
        let any_working = self.world.running().any(is_working);
        // Those that have done their work wait for the audit, which needs all to have done theirs.
        let released = running.iter().filter(|it| it.wants_quiet.get());
        let released: Vec<_> = released.filter(|it| is_working(it.me) || !any_working).collect();
        assert!(!released.is_empty(), "the job hangs{}", self.describe_waits());
        if !any_working {
            running.iter().for_each(|process| check::census(process));
        }
        for process in released {
            process.wants_quiet.set(false);
            self.world.wake(process.me, Urgency::Normal);
        }
    }

    fn describe_waits(&self) -> String {
        let describe = |Process { me, step, awaited, .. }: &Process| {
            format!("\n  rank {me}, in {}, waits for {}", step.borrow(), awaited.borrow())
        };
        let killed = self.world.born().filter(|&peer| self.world.was_killed(peer));
        let waits: String = self.running().map(describe).collect();
        format!("{waits}\n  killed: {:?}", Vec::from_iter(killed))
    }

    fn report(&self) -> Report {
        let mut coverage = self.world.coverage.take();
        coverage.add(Path::UnevenCreation, self.world.ledger.borrow().uneven_creations());
        for process in self.processes.values() {
            check::aftermath(process);
            let counters = process.engine().counters();
            coverage.add(Path::Break, counters.breaks);
            coverage.add(Path::Replay, counters.frames_replayed);
            coverage.add(Path::Duplicate, counters.duplicates_dropped);
            coverage.add(Path::DroppedStage, counters.stages_dropped);
            coverage.add(Path::ServedPiece, counters.pieces_served);
            coverage.add(Path::Fragment, counters.fragments_sent);
            coverage.add(Path::SendWithoutCredit, counters.sends_without_credit);
        }
        Report { fingerprint: self.world.fingerprint.get(), coverage }
    }
}
