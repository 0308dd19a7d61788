//! What the processes run. Workers reduce, and get back to full size by shrink, spawn and merge.
//! Now and then one spawns helpers of its own, which disconnect and finalize in their own time.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::task::Poll;

use staunch_core::collective::{Collective, Reduction};
use staunch_core::memory::{Sink, Source};
use staunch_core::reduce::{Kernel, Operator, Scalar};
use staunch_core::{
    CommId, Engine, Fault, Operation, Outcome, Peer, RequestId, SpawnFailure, SpawnStep, Spawning,
    Value,
};

use super::launcher::Launcher;
use crate::outage::cluster::{Cluster, DEADLINE};
use crate::outage::program::turns;
use crate::outage::rail::ClusterRail;

/// The flag of a stage's agreement.
const SUCCEEDED: u32 = 1;
const GO_ON: u32 = 2;

/// Turns after which a wait asks whether it can ever end.
const STALL: u32 = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Worker,
    Helper,
}

type Parts = Vec<(Peer, bool)>;

/// What all processes of a run share.
pub struct Shared {
    pub cluster: Rc<RefCell<Cluster>>,
    pub launcher: RefCell<Launcher>,
    pub full_size: u32,
    pub must_end: Cell<bool>,
    /// Whether each process's part in a spawn succeeded, by the parents' communicator and its count of spawns.
    pub spawns: RefCell<BTreeMap<(u64, u32), Parts>>,
    /// The members of the communicator with which each worker ended.
    pub last_teams: RefCell<BTreeMap<Peer, Vec<Peer>>>,
}

pub struct Program {
    pub engine: RefCell<Engine<ClusterRail>>,
    pub shared: Rc<Shared>,
    pub me: Peer,
}

impl Program {
    /// Ends well once it has finalized, and otherwise only for being excluded.
    pub async fn run(
        self: Rc<Self>,
        role: Role,
        parents: Option<(CommId, RequestId)>,
    ) -> Result<(), Fault> {
        let team = match parents {
            None => Some(self.shrink(CommId::WORLD).await?),
            Some((_, met)) if self.wait(met).await?.fault.is_some() => {
                self.count("children that were not wanted");
                None
            }
            Some((parents, _)) if role == Role::Worker => self.merge(parents, true).await?,
            Some((parents, _)) => {
                self.help(parents).await?;
                // It needs no one else, so it goes on asking for processes on either side of a split.
                while self.draw(3) == 0 && !self.shared.must_end.get() {
                    self.spawn_helpers().await?;
                    turns(self.draw(DEADLINE)).await;
                }
                None
            }
        };
        if let Some(team) = team {
            self.work(team).await?;
        }
        self.call(Engine::start_finalize).await?;
        let parting = self.engine.borrow_mut().start_parting();
        for _ in 0..32 {
            let is_done = self.engine.borrow().is_done(parting);
            turns((!is_done).into()).await;
        }
        Ok(())
    }

    async fn work(&self, mut team: CommId) -> Result<(), Fault> {
        let mut spawns = 0;
        loop {
            turns(self.draw(16)).await;
            if self.draw(24) == 0 && !self.shared.must_end.get() {
                self.spawn_helpers().await?;
            }
            let succeeded = self.reduce(team).await?;
            let members = self.members(team);
            let lacking = self.shared.full_size - members.len() as u32;
            let go_on = if self.shared.must_end.get() { 0 } else { GO_ON };
            let flag = u32::from(succeeded) | go_on;
            let next = match self.call(|engine| engine.start_agree(team, flag)).await? {
                Outcome { value: Value::Flag(flag), fault: None } if flag & SUCCEEDED != 0 => {
                    if flag & GO_ON == 0 {
                        self.shared.last_teams.borrow_mut().insert(self.me, members);
                        return Ok(());
                    }
                    if lacking == 0 {
                        continue;
                    }
                    spawns += 1;
                    let name = self.engine.borrow().name(team);
                    let children = self.spawn(team, lacking, Role::Worker).await?;
                    let part = (self.me, children.is_some());
                    self.shared.spawns.borrow_mut().entry((name, spawns)).or_default().push(part);
                    let Some(children) = children else { continue };
                    let Some(whole) = self.merge(children, false).await? else { continue };
                    self.count("returns to full size");
                    whole
                }
                _ => self.shrink(team).await?,
            };
            self.engine.borrow_mut().free(std::mem::replace(&mut team, next));
            spawns = 0;
        }
    }

    async fn spawn_helpers(&self) -> Result<(), Fault> {
        match self.spawn(CommId::SELF, 1 + self.draw(3), Role::Helper).await? {
            Some(helpers) => self.help(helpers).await,
            None => Ok(()),
        }
    }

    /// Both sides of a helpers' intercommunicator. Some leave the parting to finalize.
    async fn help(&self, inter: CommId) -> Result<(), Fault> {
        if let Some(all) = self.merge_keeping(inter, false).await? {
            self.reduce(all).await?;
            self.engine.borrow_mut().free(all);
        }
        let is_helper = self.engine.borrow().group(inter).peer(0) > self.members(inter)[0];
        if !is_helper || self.draw(4) > 0 {
            assert_eq!(self.call(|engine| engine.start_disconnect(inter)).await?, Outcome::DONE);
            self.count("disconnects");
        }
        turns(if is_helper { self.draw(3 * DEADLINE) } else { 0 }).await;
        Ok(())
    }

    async fn spawn(&self, comm: CommId, count: u32, role: Role) -> Result<Option<CommId>, Fault> {
        let root = self.members(comm).len() as u32 / 2;
        let (mut spawning, mut step) =
            Spawning::begin(&mut self.engine.borrow_mut(), comm, root, count);
        loop {
            step = match step {
                SpawnStep::Wait(request) => {
                    let outcome = self.wait(request).await?;
                    spawning.resume(&mut self.engine.borrow_mut(), outcome)
                }
                SpawnStep::Ask(note) => {
                    let Shared { launcher, cluster, .. } = &*self.shared;
                    let mut cohort = launcher.borrow_mut().enrol(
                        &mut cluster.borrow_mut(),
                        self.me,
                        count,
                        role,
                        note,
                    );
                    if let Ok(peers) = &cohort
                        && !self.admission(peers.start).await?
                    {
                        cohort = Err("one died".into());
                    }
                    spawning.answer(&mut self.engine.borrow_mut(), cohort)
                }
                SpawnStep::Done(Ok(inter)) => {
                    assert_eq!(self.members(inter).len() as u32, count);
                    return Ok(Some(inter));
                }
                SpawnStep::Done(Err(failure)) => {
                    let is_fault = matches!(failure, SpawnFailure::Fault(_));
                    self.count(if is_fault { "spawns that met a fault" } else { "spawns refused" });
                    return Ok(None);
                }
            }
        }
    }

    async fn admission(&self, first: Peer) -> Result<bool, Fault> {
        std::future::poll_fn(|_| match self.engine.borrow() {
            engine if engine.is_excluded() => Poll::Ready(Err(Fault::Excluded)),
            engine => engine.was_admitted(first).map(Ok).map_or(Poll::Pending, Poll::Ready),
        })
        .await
    }

    async fn merge(&self, inter: CommId, high: bool) -> Result<Option<CommId>, Fault> {
        let merged = self.merge_keeping(inter, high).await?;
        self.engine.borrow_mut().free(inter);
        Ok(merged)
    }

    /// It succeeds for all or for none.
    async fn merge_keeping(&self, inter: CommId, high: bool) -> Result<Option<CommId>, Fault> {
        let merged = match self.call(|engine| engine.start_merge(inter, high)).await?.value {
            Value::Communicator(merged) => Some(merged),
            _ => None,
        };
        // Each agreement gives a group the other's flag, so the second gives it its own too.
        let mut all_have_it = merged.is_some();
        for _ in 0..2 {
            let agreed = self.call(|engine| engine.start_agree(inter, all_have_it.into())).await?;
            all_have_it &= agreed == Value::Flag(1).into();
        }
        merged.filter(|_| !all_have_it).inspect(|&merged| self.engine.borrow_mut().free(merged));
        Ok(merged.filter(|_| all_have_it))
    }

    /// Says whether it succeeded.
    async fn reduce(&self, comm: CommId) -> Result<bool, Fault> {
        let (own, mut sum) = (1_u64 << self.me, [0; 8]);
        let own = own.to_ne_bytes();
        // SAFETY: the request ends before this returns. If it is dropped first, the process is dead,
        // and its engine never runs again.
        let (input, output) =
            unsafe { (Source::from(&own[..]).detach(), Sink::from(&mut sum[..]).detach()) };
        let reduction = Reduction { count: 1, element: 8, commutative: true };
        let all = Collective::Allreduce { reduction, in_place: false };
        let add = Kernel::new(Operator::Sum, Scalar::U64).map(Operation::Kernel);
        let outcome =
            self.call(|it| it.start_collective(comm, &all, input, output, add).unwrap()).await?;
        if outcome.fault.is_some() {
            self.engine.borrow_mut().revoke(comm);
        } else {
            let expected = self.members(comm).into_iter().map(|peer| 1 << peer).sum::<u64>();
            assert_eq!(u64::from_ne_bytes(sum), expected, "a sum is wrong");
        }
        Ok(outcome.fault.is_none())
    }

    async fn shrink(&self, comm: CommId) -> Result<CommId, Fault> {
        match self.call(|engine| engine.start_shrink(comm)).await? {
            Outcome { value: Value::Communicator(smaller), fault: None } => Ok(smaller),
            other => panic!("a shrink gave {other:?}"),
        }
    }

    fn members(&self, comm: CommId) -> Vec<Peer> {
        self.engine.borrow().peers(comm).peers().collect()
    }

    fn draw(&self, bound: u64) -> u32 {
        self.shared.cluster.borrow().dice.below(bound as usize) as u32
    }

    fn count(&self, what: &'static str) {
        self.shared.cluster.borrow_mut().count(what);
    }

    async fn call(
        &self,
        start: impl FnOnce(&mut Engine<ClusterRail>) -> RequestId,
    ) -> Result<Outcome, Fault> {
        let request = start(&mut self.engine.borrow_mut());
        self.wait(request).await
    }

    /// It fails only for being excluded.
    async fn wait(&self, request: RequestId) -> Result<Outcome, Fault> {
        let mut waited = 0;
        std::future::poll_fn(|_| {
            let mut engine = self.engine.borrow_mut();
            engine.catch_up();
            waited += 1;
            if waited >= STALL {
                engine.outlooks([request]);
            }
            match engine.take(request) {
                _ if engine.is_excluded() => Poll::Ready(Err(Fault::Excluded)),
                outcome => outcome.map(Ok).map_or(Poll::Pending, Poll::Ready),
            }
        })
        .await
    }
}
