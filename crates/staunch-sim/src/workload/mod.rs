//! The program that every rank runs: a seeded series of steps.
//!
//! Members draw each step from the same dice, and take every step whatever fails. So the program
//! is correct however ranks die, and any hang is the engine's. Choices that are a rank's own come
//! from the world's dice.

mod cancel;
mod cases;
mod collective;
mod creation;
mod epoch;
mod exchange;
mod policy;
pub mod rebuild;
mod repair;
mod transfer;
mod wildcard;
pub mod windows;

use std::rc::Rc;

use staunch_core::{CommId, Fault, Tag};

use crate::check::{self, Member, Phase};
use crate::dice::{Dice, mix};
use crate::process::Process;
use crate::reaper::{Life, Moment};
use crate::world::World;

/// How deep communicators made from communicators go.
const MOST_DEPTH: u32 = 2;
/// Each step has this many tags to itself.
const TAGS_PER_STEP: Tag = 4;

#[derive(Clone, Copy, Debug)]
enum Kind {
    Exchange,
    Wildcards,
    Cancel,
    Collectives,
    Create,
    Agree,
    Recover,
    RecoverInPlace,
    Revoke,
    Policy,
    Family,
    Series,
}

/// One step, as one member takes it.
struct Step<'a, 'p> {
    comm: &'a Member<'p>,
    process: &'p Process,
    world: &'p World,
    /// The same on all members, as long as they all draw alike.
    shared: Dice,
    first_tag: Tag,
    /// The number of the outermost step.
    outermost: u32,
    depth: u32,
}

pub async fn main(process: Rc<Process>) {
    let Process { world, me, .. } = &*process;
    let plan = &world.scenario.program;
    let mut comm = Member::new(&process, CommId::WORLD, plan.seed);
    let everyone = comm.peers.clone();
    for number in (0..plan.steps).take_while(|&number| !plan.has_quit(*me, number)) {
        comm = take_step(comm, number, number, 0).await;
    }
    comm.free();
    if !plan.has_quit(*me, plan.steps) {
        process.step.replace("the end".into());
        world.ledger.borrow_mut().enter(*me, Phase::Finished);
        if plan.audits {
            process.await_quiet().await;
        }
        if plan.seed % u64::from(2 * world.scenario.size) == u64::from(*me) {
            wait_for_no_one(&process).await;
        }
    }
    process.step.replace("finalize".into());
    world.ledger.borrow_mut().enter(*me, Phase::Finalizing);
    world.tempt(*me, Moment::Finalize, &everyone);
    finalize(&process).await;
}

/// How every program ends.
async fn finalize(process: &Process) {
    let request = process.engine().start_finalize();
    check::finalized(process, process.wait(request, "the others".into()).await);
    process.engine().shut_down();
    process.world.end_life(process.me, Life::Exited);
}

/// A wildcard receive must end once everyone else has died or entered finalize.
async fn wait_for_no_one(process: &Process) {
    let buffer = process.lend(&[]);
    let id = process.engine().start_receive(CommId::WORLD, None, Some(Tag::MAX / 2), buffer.sink());
    let outcome = loop {
        match process.wait_or_interruption(id, "a message that no one sends".into()).await {
            Ok(outcome) => break outcome,
            Err(_) => _ = process.engine().acknowledge(CommId::WORLD, usize::MAX),
        }
    };
    let is_alone = || {
        let mut others = process.world.running().filter(|&peer| peer != process.me);
        others.all(|peer| process.world.ledger.borrow().phase(peer) == Phase::Finalizing)
    };
    let is_right = match outcome.fault {
        Some(Fault::Left(_) | Fault::ProcFailed(_)) => is_alone(),
        fault => matches!(fault, Some(Fault::Revoked | Fault::Reset)),
    };
    assert!(is_right, "rank {} waited for no one, and got {outcome:?}", process.me);
}

/// Gives the communicator to go on with, which is a new one after a recovery.
async fn take_step(comm: Member<'_>, number: u32, outermost: u32, depth: u32) -> Member<'_> {
    let (process, world) = (comm.process, &*comm.process.world);
    let shared = Dice::new(mix(comm.name, number.into()));
    let first_tag = number * TAGS_PER_STEP;
    let step = Step { comm: &comm, process, world, shared, first_tag, outermost, depth };
    let kind = step.draw_kind(number);
    process.step.replace(format!("step {number} ({kind:?}) at depth {depth}"));
    process.trace(format_args!("{} on {:?}", process.step.borrow(), comm.peers));
    step.tempt(Moment::Step);
    process.dawdle().await;
    match kind {
        Kind::Exchange => step.exchange().await,
        Kind::Wildcards => step.wildcards().await,
        Kind::Cancel => step.cancel().await,
        Kind::Collectives => step.collectives().await,
        Kind::Create => step.create().await,
        Kind::Agree => step.agreements().await,
        Kind::Revoke => step.revoke().await,
        Kind::Policy => step.change_policy().await,
        Kind::Family => step.family().await,
        Kind::Series => step.series().await,
        Kind::RecoverInPlace => step.recover_in_place().await,
        Kind::Recover => {
            if let Some(shrunk) = step.recover().await {
                comm.free();
                return shrunk;
            }
        }
    }
    if comm.troubled.get() && world.dice.chance(world.scenario.program.revoke_chance) {
        step.tempt(Moment::Revoke);
        comm.revoke();
    }
    comm
}

impl Step<'_, '_> {
    fn draw_kind(&self, number: u32) -> Kind {
        let plan = &self.world.scenario.program;
        let is_first = number + self.depth == 0 && plan.policy_chance > 0.0;
        if is_first || self.shared.chance(plan.policy_chance) {
            return Kind::Policy;
        }
        if self.shared.chance(plan.repair_chance) {
            let in_place = self.shared.chance(plan.in_place_chance);
            let recover = if in_place { Kind::RecoverInPlace } else { Kind::Recover };
            return self.shared.pick(&[Kind::Agree, recover, recover]);
        }
        match self.shared.below(22) {
            0..4 => Kind::Exchange,
            4..7 => Kind::Wildcards,
            7..9 => Kind::Cancel,
            9..12 if self.depth < MOST_DEPTH => Kind::Create,
            12 if plan.disrupts => Kind::Revoke,
            13 if plan.disrupts => Kind::Family,
            14 => Kind::Series,
            _ => Kind::Collectives,
        }
    }

    fn tempt(&self, moment: Moment) {
        self.world.tempt(self.process.me, moment, &self.comm.peers);
    }
}
