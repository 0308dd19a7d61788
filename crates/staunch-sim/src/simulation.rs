//! The loop that runs one seed.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Waker};

use staunch_core::Peer;
use staunch_core::rail::Urgency;

use crate::agenda::Due;
use crate::check::{self, Phase};
use crate::coverage::Path;
use crate::process::Process;
use crate::world::World;
use crate::{Report, workload};

/// Far more than any run needs, unless it goes round in circles.
const MOST_EVENTS: u64 = 30_000_000;

pub struct Simulation {
    world: Rc<World>,
    processes: Vec<Rc<Process>>,
    programs: Vec<Program>,
}

type Program = Pin<Box<dyn Future<Output = ()>>>;

fn program_of(process: &Rc<Process>) -> Program {
    match process.world.scenario.rebuilds {
        Some(_) => Box::pin(workload::rebuild::main(Rc::clone(process))),
        None => Box::pin(workload::main(Rc::clone(process))),
    }
}

impl Simulation {
    pub fn new(seed: u64, rebuilds: bool, tracing: bool) -> Self {
        let world = Rc::new(World::new(seed, rebuilds, tracing));
        let processes: Vec<_> = (0..world.scenario.size)
            .map(|me| Rc::new(Process::new(Rc::clone(&world), me)))
            .collect();
        Self { world, programs: processes.iter().map(program_of).collect(), processes }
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
                self.processes[peer as usize].wake(urgency);
            }
        }
        panic!("the job is busy for ever{}", self.describe_waits())
    }

    fn happen(&mut self, due: Due) {
        let world = &self.world;
        match due {
            Due::Turn { peer, serial } if self.processes[peer as usize].is_next_turn(serial) => {
                let program = self.programs[peer as usize].as_mut();
                _ = program.poll(&mut Context::from_waker(Waker::noop()));
            }
            Due::DeathNotice { peer, victim } if world.is_running(peer) => {
                world.trace(peer, format_args!("is told that rank {victim} is gone"));
                self.processes[peer as usize].engine().peer_failed(victim);
                world.wake(peer, Urgency::Urgent);
            }
            Due::Turn { .. } | Due::DeathNotice { .. } => {}
            Due::Keeper { peer } => self.processes[peer as usize].run_keeper(),
            Due::Death { victim } => world.kill(victim),
            Due::Network(happening) => world.network.borrow_mut().happen(world, happening),
        }
    }

    fn running(&self) -> impl Iterator<Item = &Process> {
        self.world.running().map(|peer| &*self.processes[peer as usize])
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
        let killed = (0..self.world.scenario.size).filter(|&peer| self.world.was_killed(peer));
        let waits: String = self.running().map(describe).collect();
        format!("{waits}\n  killed: {:?}", Vec::from_iter(killed))
    }

    fn report(&self) -> Report {
        let mut coverage = self.world.coverage.take();
        coverage.add(Path::UnevenCreation, self.world.ledger.borrow().uneven_creations());
        for process in &self.processes {
            check::aftermath(process);
            let counters = process.engine().counters();
            coverage.add(Path::Break, counters.breaks);
            coverage.add(Path::Replay, counters.frames_replayed);
            coverage.add(Path::Duplicate, counters.duplicates_dropped);
            coverage.add(Path::DroppedStage, counters.stages_dropped);
            coverage.add(Path::Fragment, counters.fragments_sent);
            coverage.add(Path::SendWithoutCredit, counters.sends_without_credit);
        }
        Report { fingerprint: self.world.fingerprint.get(), coverage }
    }
}
