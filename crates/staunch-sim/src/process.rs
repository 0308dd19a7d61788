//! One rank: its engine, and the ways in which its program waits, as the runtime does.

use std::cell::{Cell, RefCell, RefMut};
use std::fmt::{Arguments, Debug};
use std::rc::Rc;
use std::task::Poll;

use staunch_core::memory::Sink;
use staunch_core::rail::Urgency;
use staunch_core::{Engine, Fault, Outcome, Outlook, Peer, Piggyback, RequestId};

use crate::agenda::{Due, Time};
use crate::buffer::{Arena, Buffer};
use crate::coverage::Path;
use crate::network::SimulatedRail;
use crate::world::World;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Activity {
    Running,
    /// In a call, after `progress` gave `false`.
    Asleep,
    /// Outside the library.
    Computing,
}

pub struct Process {
    pub world: Rc<World>,
    pub me: Peer,
    pub arena: RefCell<Arena>,
    /// For the report of a hang.
    pub step: RefCell<String>,
    pub awaited: RefCell<String>,
    /// It waits for the simulation to find that nothing more is due to happen.
    pub wants_quiet: Cell<bool>,
    /// What came with the request that was last taken.
    pub piggyback: Cell<Piggyback>,
    /// A byte of mapped memory that it is writing, and would still store to after its death.
    pub last_store: Cell<Option<Sink<'static>>>,
    engine: RefCell<Engine<SimulatedRail>>,
    activity: Cell<Activity>,
    next_turn: Cell<u64>,
    /// When the keeper's next timed turn is due.
    keeper_timer: Cell<Time>,
}

impl Process {
    pub fn new(world: Rc<World>, me: Peer) -> Self {
        let rail = SimulatedRail::new(Rc::clone(&world), me);
        let process = Self {
            engine: RefCell::new(Engine::new(world.scenario.config(me), rail)),
            world,
            me,
            arena: RefCell::default(),
            step: RefCell::default(),
            awaited: RefCell::default(),
            wants_quiet: Cell::new(false),
            piggyback: Cell::default(),
            last_store: Cell::default(),
            activity: Cell::new(Activity::Running),
            next_turn: Cell::new(0),
            keeper_timer: Cell::new(0),
        };
        process.resume_after(process.pace());
        process
    }

    pub fn engine(&self) -> RefMut<'_, Engine<SimulatedRail>> {
        self.engine.borrow_mut()
    }

    pub fn trace(&self, what: Arguments<'_>) {
        self.world.trace(self.me, what);
    }

    pub fn lend(&self, contents: &[u8]) -> Buffer {
        self.arena.borrow_mut().lend(contents)
    }

    /// As [`Self::lend`], but sometimes scattered.
    pub fn lend_in_any_shape(&self, contents: &[u8]) -> Buffer {
        if self.world.dice.chance(0.7) {
            return self.lend(contents);
        }
        self.world.cover(Path::ScatteredBuffer);
        self.arena.borrow_mut().lend_scattered(contents)
    }

    /// The contents of a buffer whose request has ended.
    pub fn take_back(&self, buffer: Buffer) -> Vec<u8> {
        let in_reach = self.world.network.borrow().transfers.reach(self.me, buffer.addresses());
        assert!(!in_reach, "rank {} has a buffer back that the rail still uses", self.me);
        self.arena.borrow_mut().take_back(buffer)
    }

    pub fn is_next_turn(&self, serial: u64) -> bool {
        self.next_turn.get() == serial && self.world.is_running(self.me)
    }

    /// The rail has news or room.
    pub fn wake(&self, urgency: Urgency) {
        match self.activity.get() {
            Activity::Asleep => {
                self.activity.set(Activity::Running);
                self.resume_after(self.pace());
            }
            Activity::Computing if urgency == Urgency::Urgent => {
                self.world.schedule(self.pace(), Due::Keeper { peer: self.me });
            }
            _ => {}
        }
    }

    pub fn run_keeper(&self) {
        if self.activity.get() == Activity::Computing && self.world.is_running(self.me) {
            self.engine().catch_up();
            self.tend_windows();
            self.arm_keeper();
        }
    }

    /// What the keeper does for windows.
    fn tend_windows(&self) {
        let mut engine = self.engine();
        engine.free_abandoned_windows();
        for peer in engine.lingering_peers().to_vec() {
            if self.world.has_exited(peer) {
                self.world.cover(Path::LingeringHolder);
                engine.peer_is_gone(peer);
            }
        }
    }

    /// Never returns to a rank that has died.
    pub async fn stop_if_dead(&self) {
        if !self.world.is_running(self.me) {
            std::future::pending::<()>().await;
        }
    }

    /// Waits for a call that has no request. `poll` is told whether the wait has just stalled.
    pub async fn poll_call<T: Debug>(
        &self,
        what: &str,
        mut poll: impl FnMut(&mut Engine<SimulatedRail>, bool) -> Option<T>,
    ) -> T {
        let is_stalled = Cell::new(false);
        let poll = || poll(&mut self.engine(), is_stalled.take());
        let ending = self.block(what.into(), poll, || is_stalled.set(true)).await;
        self.trace(format_args!("{what}: {ending:?}"));
        ending
    }

    fn arm_keeper(&self) {
        let (now, period) = (self.world.now(), self.world.scenario.keeper_period);
        if self.keeper_timer.get() <= now {
            self.keeper_timer.set(now + period);
            self.world.schedule(period, Due::Keeper { peer: self.me });
        }
    }

    fn pace(&self) -> Time {
        self.world
            .dice
            .skewed(self.world.scenario.paces[(self.me % self.world.scenario.size) as usize])
    }

    fn resume_after(&self, delay: Time) {
        self.next_turn.update(|serial| serial + 1);
        self.world.schedule(delay, Due::Turn { peer: self.me, serial: self.next_turn.get() });
    }

    /// Gives up the processor until a wake-up or the timeout. Says whether it was the timeout.
    async fn suspend(&self, activity: Activity, timeout: Option<Time>) -> bool {
        self.activity.set(activity);
        timeout.into_iter().for_each(|delay| self.resume_after(delay));
        let mut resumed = false;
        let turn = |_: &mut std::task::Context<'_>| {
            if std::mem::replace(&mut resumed, true) { Poll::Ready(()) } else { Poll::Pending }
        };
        std::future::poll_fn(turn).await;
        self.activity.replace(Activity::Running) == activity
    }

    /// Sometimes lets time pass between two calls.
    pub async fn dawdle(&self) {
        let (dice, scenario) = (&self.world.dice, &self.world.scenario);
        if dice.chance(scenario.program.compute_chance) {
            self.arm_keeper();
            self.suspend(Activity::Computing, Some(dice.skewed(3 * scenario.keeper_period))).await;
        } else if dice.chance(0.3) {
            self.suspend(Activity::Running, Some(self.pace())).await;
            if dice.chance(0.5) {
                self.engine().catch_up();
            }
        }
    }

    /// Drives the engine until `poll` has an answer. After a long sleep it calls `stalled`.
    pub async fn block<T>(
        &self,
        awaited: String,
        mut poll: impl FnMut() -> Option<T>,
        mut stalled: impl FnMut(),
    ) -> T {
        self.awaited.replace(awaited);
        let mut timeout = Some(self.world.scenario.stall);
        loop {
            self.tend_windows();
            let answer = poll();
            self.stop_if_dead().await;
            if let Some(answer) = answer {
                return answer;
            }
            if self.reduce().await || self.engine().progress() {
                if self.world.dice.chance(0.3) {
                    self.engine().take_short_messages(3);
                }
                if self.world.dice.chance(0.5) {
                    self.suspend(Activity::Running, Some(self.pace())).await;
                }
            } else if self.suspend(Activity::Asleep, timeout.take()).await {
                assert!(!self.engine().progress(), "rank {} slept with work to do", self.me);
                stalled();
                continue;
            }
            timeout = Some(self.world.scenario.stall);
        }
    }

    /// Runs a step of a user's reduction, if one is ready, while the engine goes on without it.
    async fn reduce(&self) -> bool {
        let Some(reduction) = self.engine().next_user_reduction() else { return false };
        self.world.cover(Path::UserReduction);
        self.dawdle().await;
        reduction.apply();
        self.engine().end_user_reduction(reduction, true);
        true
    }

    /// Waits for a request, or for a death to interrupt a wildcard receive.
    pub async fn wait_or_interruption(
        &self,
        id: RequestId,
        what: String,
    ) -> Result<Outcome, Fault> {
        let poll = || {
            let interruption = self.engine().interruption(id);
            self.piggyback.set(self.engine().piggyback(id));
            self.engine().take(id).map(Ok).or(interruption.map(Err))
        };
        let stalled = || {
            let (_, outlook) = self.engine().outlooks([id])[0];
            if let Outlook::Stranded(fault) | Outlook::OnlySelf(fault) = outlook {
                self.world.cover(Path::Stranded);
                self.engine().give_up(id, fault);
            }
        };
        let ending = self.block(what, poll, stalled).await;
        self.trace(format_args!("{}: {ending:?}", self.awaited.borrow()));
        ending
    }

    pub async fn wait(&self, id: RequestId, what: String) -> Outcome {
        self.wait_or_interruption(id, what).await.expect("only a wildcard can be interrupted")
    }

    /// Answers the other ranks until the whole job has come to rest.
    pub async fn await_quiet(&self) {
        self.wants_quiet.set(true);
        self.block("quiet".into(), || (!self.wants_quiet.get()).then_some(()), || ()).await;
    }
}
