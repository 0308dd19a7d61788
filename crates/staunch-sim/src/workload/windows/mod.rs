//! A program of one-sided calls: it makes a window, uses it in each kind of epoch, frees it, and
//! repairs its communicator. Members take every step whatever fails.

mod epochs;
mod operations;

use std::cell::{Cell, RefCell, RefMut};
use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use staunch_core::memory::Sink;
use staunch_core::window::{
    Flavour, Memory, Portal, Synchronisation, WindowError, WindowId, kernel_of,
};
use staunch_core::{CommId, Fault, Peer, Rank, Value};

use self::operations::{Layout, Pending};
use crate::buffer::Buffer;
use crate::check::{Part, Phase, WindowRecord, has_gone};
use crate::coverage::Path;
use crate::dice::{Dice, mix};
use crate::process::Process;
use crate::reaper::Moment;
use crate::world::World;

const STEPS_PER_WINDOW: u32 = 5;
/// Where a dynamic window's memory is attached.
const ATTACHED_AT: usize = 1 << 20;

/// One rank's hold on a window.
struct Holder<'p> {
    process: &'p Process,
    world: &'p World,
    id: WindowId,
    portal: Arc<Portal>,
    /// The same on all members.
    name: u64,
    peers: Vec<Peer>,
    rank: Rank,
    layout: Layout,
    step: Cell<u32>,
    /// Operations that no flush has completed, by target.
    pending: RefCell<BTreeMap<Rank, Vec<Pending>>>,
}

pub async fn main(process: Rc<Process>) {
    let Process { world, me, .. } = &*process;
    let plan = &world.scenario.program;
    let mut comm = CommId::WORLD;
    let mut rounds = 0..plan.steps.div_ceil(STEPS_PER_WINDOW);
    while let Some(round) = rounds.next()
        && use_window(&process, comm, round).await
    {
        comm = repair(&process, comm, mix(plan.seed, round.into()).is_multiple_of(2)).await;
    }
    if comm != CommId::WORLD {
        process.engine().free(comm);
    }
    process.step.replace("finalize".into());
    if plan.audits && plan.quitters.is_empty() {
        world.ledger.borrow_mut().enter(*me, Phase::Finished);
        process.await_quiet().await;
    }
    world.ledger.borrow_mut().enter(*me, Phase::Finalizing);
    super::finalize(&process).await;
}

/// Gives the communicator to go on with, which has blanks if the repair is `in_place`.
async fn repair(process: &Process, comm: CommId, in_place: bool) -> CommId {
    let start = if in_place {
        staunch_core::Engine::start_recover
    } else {
        staunch_core::Engine::start_shrink
    };
    let request = start(&mut process.engine(), comm);
    let Value::Communicator(shrunk) = process.wait(request, "a repair".into()).await.value else {
        return comm;
    };
    if comm != CommId::WORLD {
        process.engine().free(comm);
    }
    shrunk
}

/// Says whether this rank goes on, rather than finalize with the window as it is.
async fn use_window(process: &Process, comm: CommId, round: u32) -> bool {
    let (world, me) = (&*process.world, process.me);
    let plan = &world.scenario.program;
    // Ranks that die soon after a repair may have another communicator of the same number.
    let name = mix(mix(plan.seed, round.into()), process.engine().name(comm));
    let shared = Dice::new(name);
    process.step.replace(format!("the creation of window {round}"));
    let Some((holder, buffer)) = Holder::create(process, comm, name, &shared).await else {
        return true;
    };
    for step in (0..STEPS_PER_WINDOW).map(|step| round * STEPS_PER_WINDOW + step) {
        holder.step.set(step);
        process.step.replace(format!("step {step}"));
        if plan.has_quit(me, step) {
            holder.quit().await;
            return false;
        }
        holder.tempt(Moment::Step);
        process.dawdle().await;
        let dice = Dice::new(shared.word());
        match dice.below(10) {
            0..2 => holder.use_fences().await,
            2..4 => holder.use_posts(&dice).await,
            4 if plan.disrupts && dice.below(holder.peers.len()) == holder.rank as usize => {
                holder.revoke()
            }
            _ => holder.use_locks().await,
        }
        holder.attach_anew();
    }
    process.step.replace(format!("the end of window {round}"));
    holder.free(buffer).await;
    true
}

impl<'p> Holder<'p> {
    /// Gives the program's own memory too, unless the window has allocated that.
    async fn create(
        process: &'p Process,
        comm: CommId,
        name: u64,
        shared: &Dice,
    ) -> Option<(Self, Option<Buffer>)> {
        let (world, me) = (&*process.world, process.me);
        let peers: Vec<_> = process.engine().group(comm).peers().collect();
        let layout = Layout::draw(shared, peers.len());
        let (len, flavour) = (layout.len(), shared.below(6));
        let buffer = (flavour < 3).then(|| process.lend(&vec![0; len]));
        let memory = match (&buffer, flavour) {
            (Some(_), 0) => Memory::Dynamic,
            (Some(buffer), _) => Memory::Created(buffer.sink()),
            (None, 3) => Memory::Shared(len),
            (None, _) => Memory::Allocated(len),
        };
        world.tempt(me, Moment::Creation, &peers);
        let unit = world.dice.pick(&[1, 8]);
        let founding = RefCell::new(process.engine().start_window(comm, memory, unit, kernel_of));
        let made = process
            .poll_call("a window", |engine, is_stalled| {
                engine.poll_window(&mut founding.borrow_mut(), is_stalled)
            })
            .await;
        world.windows.borrow_mut().entry(name).or_default().check_creation(world, me, made.is_ok());
        let is_apart = |&peer: &Peer| world.scenario.hosts.of(peer) != world.scenario.hosts.of(me);
        let id = match made {
            Ok(id) => id,
            Err(error) => {
                let is_true = match error {
                    WindowError::Fault(Fault::ProcFailed(peer) | Fault::Left(peer)) => {
                        has_gone(world, peer)
                    }
                    WindowError::Unshared => {
                        peers.iter().any(|it| is_apart(it) || has_gone(world, *it))
                    }
                    _ => false,
                };
                assert!(is_true, "rank {me} made no window of {peers:?}, for {error:?}");
                buffer.into_iter().for_each(|buffer| _ = process.take_back(buffer));
                return None;
            }
        };
        let portal = Arc::clone(process.engine().portal(id));
        let rank = process.engine().rank(comm);
        let (step, pending) = Default::default();
        let holder = Self { process, world, id, portal, name, peers, rank, layout, step, pending };
        // SAFETY: the ledger keeps the portal along with this.
        let own = holder.portal.memory(rank).map(|memory| unsafe { memory.detach() });
        holder.part(rank).memory = buffer.as_ref().map(Buffer::sink).or(own);
        holder.part(rank).portal = Some(Arc::clone(&holder.portal));
        if holder.portal.flavour() == Flavour::Dynamic {
            holder.regions().into_iter().for_each(|region| holder.attach(region));
            let all_attached = process.engine().start_agree(comm, 0);
            process.wait(all_attached, "the others to attach".into()).await;
        }
        Some((holder, buffer))
    }

    /// A dynamic window's memory, as two regions that touch.
    fn regions(&self) -> [(usize, Sink<'static>); 2] {
        let memory = self.part(self.rank).memory.expect("the window has not been freed");
        let cut = self.name as usize % (memory.len() / 8 - 1) * 8 + 8;
        [(ATTACHED_AT, memory.part(0, cut)), (ATTACHED_AT + cut, memory.part(cut, usize::MAX))]
    }

    fn attach(&self, (start, bytes): (usize, Sink<'static>)) {
        assert_eq!(self.process.engine().attach_at(self.id, bytes, start), Ok(()));
    }

    /// Sometimes outdates a region's key, under the accesses that are using it.
    fn attach_anew(&self) {
        if self.portal.flavour() == Flavour::Dynamic && self.world.dice.chance(0.3) {
            let region = self.world.dice.pick(&self.regions());
            assert_eq!(self.process.engine().detach(self.id, region.0), Ok(()));
            self.attach(region);
        }
    }

    fn revoke(&self) {
        self.tempt(Moment::Revoke);
        self.record().is_revoked = true;
        self.process.engine().revoke(self.id.comm());
    }

    async fn free(&self, buffer: Option<Buffer>) {
        self.tempt(Moment::Finalize);
        if buffer.is_none() && self.world.dice.chance(0.3) {
            self.world.cover(Path::AbandonedWindow);
            return self.process.engine().abandon_window(self.id, Box::new(()));
        }
        assert_eq!(self.synchronise(Synchronisation::Free).await, Ok(None), "{self}: free failed");
        if !self.record().is_revoked {
            let part = self.part(self.rank);
            for (word, counter) in part.counters.iter().enumerate() {
                let bytes = part.read(self.layout.counter(word)).expect("it is still here");
                counter.check(operations::word_of(&bytes), counter.completed);
            }
            let living = self.peers.iter().filter(|&&peer| self.world.is_running(peer));
            living.for_each(|&origin| part.check_slot(origin));
        }
        self.part(self.rank).memory = None;
        buffer.into_iter().for_each(|buffer| _ = self.process.take_back(buffer));
    }

    async fn synchronise(&self, call: Synchronisation) -> Result<Option<Peer>, WindowError> {
        self.process.stop_if_dead().await;
        let what = format!("{call:?}");
        let started = self.process.engine().start_synchronising(self.id, call);
        self.process.stop_if_dead().await;
        let call = RefCell::new(started?);
        self.process
            .poll_call(&what, |engine, is_stalled| {
                engine.poll_synchronising(&mut call.borrow_mut(), is_stalled)
            })
            .await
    }

    /// An error must have a real cause, which is a revoke or one of the ranks that are `involved`.
    fn check_error(&self, error: WindowError, involved: &[Rank]) {
        let is_involved = |peer| involved.iter().any(|&rank| self.peer(rank) == peer);
        let is_true = match error {
            WindowError::Fault(Fault::ProcFailed(peer)) => {
                self.world.was_killed(peer) && is_involved(peer)
            }
            WindowError::Fault(Fault::Left(peer)) => {
                has_gone(self.world, peer) && is_involved(peer)
            }
            WindowError::Fault(Fault::Revoked) => self.record().is_revoked,
            _ => false,
        };
        assert!(is_true, "{self}: nothing has happened to {involved:?} to cause {error:?}");
        self.world.cover(Path::WindowFault);
    }

    fn peer(&self, rank: Rank) -> Peer {
        self.peers[rank as usize]
    }

    fn everyone(&self) -> Vec<Rank> {
        (0..self.peers.len() as Rank).collect()
    }

    fn tempt(&self, moment: Moment) {
        self.world.tempt(self.process.me, moment, &self.peers);
    }

    fn record(&self) -> RefMut<'_, WindowRecord> {
        RefMut::map(self.world.windows.borrow_mut(), |all| all.entry(self.name).or_default())
    }

    fn part(&self, rank: Rank) -> RefMut<'_, Part> {
        RefMut::map(self.record(), |record| record.parts.entry(self.peer(rank)).or_default())
    }
}

impl fmt::Display for Holder<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Process { me, step, .. }, flavour) = (self.process, self.portal.flavour());
        write!(out, "rank {me}, in {}, on a {flavour:?} window of {:?}", step.borrow(), self.peers)
    }
}
