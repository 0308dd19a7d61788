//! The program of a job with spares: teams that work, lose members and rebuild, again and again.
//!
//! A replacement runs the same loop as those that it joins. Teams compete for the same spares, and
//! some rebuild two communicators at once.

use std::rc::Rc;

use staunch_core::collective::Collective;
use staunch_core::memory::Source;
use staunch_core::{
    CommId, ErrorRange, MessageMode, Outcome, Peer, Policy, RequestId, Role, Uniform, Value,
};

use crate::check::{self, Phase, Team};
use crate::coverage::Path;
use crate::dice::{Dice, mix};
use crate::process::Process;
use crate::reaper::Moment;
use crate::scenario::RebuildPlan;

/// The bit of a flag that says that its member wants another round.
const MORE: u32 = 1;

struct Program<'p> {
    process: &'p Process,
    plan: &'p RebuildPlan,
}

pub async fn main(process: Rc<Process>) {
    let Process { world, me, .. } = &*process;
    let plan = world.scenario.rebuilds.as_ref().expect("it is that kind of run");
    let program = Program { process: &process, plan };
    let is_original = process.engine().role() == Role::Original;
    let team = if is_original { Some(program.form_team().await) } else { program.stand_by().await };
    if let Some(team) = team
        && program.work(team).await
    {
        process.step.replace("the end".into());
        world.ledger.borrow_mut().enter(*me, Phase::Finished);
        if world.scenario.program.audits {
            process.await_quiet().await;
        }
    }
    process.step.replace("finalize".into());
    world.ledger.borrow_mut().enter(*me, Phase::Finalizing);
    world.tempt(*me, Moment::Finalize, &Vec::from_iter(world.running()));
    super::finalize(&process).await;
}

impl<'p> Program<'p> {
    /// No one dies until every team has its policy.
    async fn form_team(&self) -> Team<'p> {
        let (process, colour) = (self.process, self.process.me % self.plan.teams);
        let split = process.engine().start_split(CommId::WORLD, Some(colour), 0);
        let team = Team::new(process, made(process.wait(split, "the split".into()).await));
        let dice = self.shared_dice(&team);
        let policy = Policy {
            mode: dice.pick(&[MessageMode::Cont, MessageMode::Reset]),
            uniform: dice.pick(&[Uniform::Local, Uniform::Coll, Uniform::Create]),
            range: dice.pick(&[ErrorRange::Operation, ErrorRange::Group, ErrorRange::Global]),
            piggyback: dice.chance(0.5),
            ..Policy::default()
        };
        let change = process.engine().start_policy(team.id, policy);
        assert_eq!(process.wait(change, "the policy".into()).await, Outcome::DONE);
        process.await_quiet().await;
        team
    }

    async fn stand_by(&self) -> Option<Team<'p>> {
        let process @ Process { world, me, .. } = self.process;
        process.step.replace("start-up".into());
        world.ledger.borrow_mut().enter(*me, Phase::Finished);
        process.engine().stand_by(world.launcher.asker_of(*me));
        let role = || Some(process.engine().role()).filter(|&role| role != Role::Spare);
        let Role::Replacement(predecessor) = process.block("a place".into(), role, || ()).await
        else {
            check::unneeded(process);
            return None;
        };
        world.ledger.borrow_mut().enter(*me, Phase::Working);
        Some(Team::of_replacement(process, predecessor))
    }

    fn shared_dice(&self, team: &Team<'_>) -> Dice {
        Dice::new(mix(self.process.world.scenario.program.seed, team.name))
    }

    /// Says whether it has done its whole part.
    async fn work(&self, mut team: Team<'p>) -> bool {
        let process @ Process { world, me, .. } = self.process;
        for round in 0.. {
            process.step.replace(format!("round {round} on {:?}", team.peers));
            world.tempt(*me, Moment::Step, &team.peers);
            process.dawdle().await;
            if world.dice.chance(self.plan.quit_chance) {
                team.quit();
                return false;
            }
            if !self.gather(&team).await && world.dice.chance(world.scenario.program.revoke_chance)
            {
                team.revoke();
            }
            let agreement =
                process.engine().start_agree(team.id, u32::from(round < self.plan.rounds));
            let outcome = process.wait(agreement, "whether to go on".into()).await;
            if outcome.value != Value::Flag(MORE) {
                break;
            }
            let Some(next) = self.repair(&team).await else { return false };
            std::mem::replace(&mut team, next).discard();
        }
        team.discard();
        true
    }

    /// Says whether it succeeded.
    async fn gather(&self, team: &Team<'_>) -> bool {
        let (process, len) = (self.process, size_of::<Peer>());
        let own = |&peer: &Peer| if peer == process.me { peer } else { !0 }.to_ne_bytes();
        let all = process.lend(&Vec::from_iter(team.peers.iter().flat_map(own)));
        let gather = Collective::Allgather { len, in_place: true };
        let request =
            process.engine().start_collective(team.id, &gather, Source::EMPTY, all.sink(), None);
        let outcome = process.wait(request.expect("it is valid"), "a gather".into()).await;
        team.check_gather(outcome, &process.take_back(all));
        outcome.fault.is_none()
    }

    /// Gives the team to go on with, unless this process enters finalize half way.
    async fn repair(&self, team: &Team<'p>) -> Option<Team<'p>> {
        let process @ Process { world, me, .. } = self.process;
        let is_twofold = self.shared_dice(team).chance(self.plan.twofold_chance);
        let twin = if is_twofold { Some(self.shrink(team).await) } else { None };
        let all = world.dice.shuffled(twin.iter().chain([team]));
        self.tempt_spares();
        let requests = Vec::from_iter(all.iter().map(|team| {
            team.begin_rebuild();
            process.engine().start_rebuild(team.id, self.plan.supply)
        }));
        world.tempt(*me, Moment::Agreement, &team.peers);
        if world.dice.chance(self.plan.quit_chance) {
            process.dawdle().await;
            world.ledger.borrow_mut().abandon_rebuild(*me);
            world.cover(Path::AbandonedRebuild);
            return None;
        }
        let mut next = None;
        for (&old, outcome) in all.iter().zip(self.await_rebuilds(&requests).await) {
            match old.check_rebuild(outcome) {
                rebuilt if old.id == team.id => next = rebuilt,
                // Its replacements go on by themselves.
                rebuilt => rebuilt.into_iter().for_each(Team::discard),
            }
        }
        twin.into_iter().for_each(Team::discard);
        world.tempt(*me, Moment::AfterAgreement, &next.as_ref().unwrap_or(team).peers);
        Some(match next {
            Some(rebuilt) => rebuilt,
            None => self.shrink(team).await,
        })
    }

    /// The lowest spare, which is the next to be claimed, is the likeliest victim.
    fn tempt_spares(&self) {
        let Process { world, me, .. } = self.process;
        let is_waiting = |&peer: &Peer| world.ledger.borrow().phase(peer) == Phase::Finished;
        let spares = Vec::from_iter(world.running().filter(is_waiting));
        if !spares.is_empty() {
            world.tempt(*me, Moment::Shrink, &spares);
        }
    }

    async fn await_rebuilds(&self, requests: &[RequestId]) -> Vec<Outcome> {
        let process = self.process;
        loop {
            let news = || {
                let mut engine = process.engine();
                let mut comms = requests.iter().map(|&it| engine.comm_of(it));
                let want = comms.find_map(|it| Some((it, engine.wanted_processes(it)?.len())));
                if let Some(want) = want {
                    return Some(Err(want));
                }
                let are_done = requests.iter().all(|&it| engine.is_done(it));
                are_done.then(|| Ok(requests.iter().filter_map(|&it| engine.take(it)).collect()))
            };
            let stalled = || _ = process.engine().outlooks(requests.iter().copied());
            match process.block("a rebuild".into(), news, stalled).await {
                Ok(outcomes) => return outcomes,
                Err((comm, count)) => self.start_processes(comm, count as u32).await,
            }
        }
    }

    async fn start_processes(&self, comm: CommId, count: u32) {
        let process @ Process { world, me, .. } = self.process;
        let mut started = world.spawn(*me, count);
        if let Some(cohort) = started.clone() {
            world.tempt(*me, Moment::Creation, &[*me]);
            let verdict = || process.engine().was_admitted(cohort.start);
            if process.block("new processes".into(), verdict, || ()).await {
                world.tempt(*me, Moment::Creation, &Vec::from_iter(cohort));
            } else {
                started = Some(0..0);
            }
        }
        process.engine().processes_started(comm, started);
    }

    async fn shrink(&self, team: &Team<'_>) -> Team<'p> {
        let request = self.process.engine().start_shrink(team.id);
        Team::new(self.process, made(self.process.wait(request, "a shrink".into()).await))
    }
}

fn made(outcome: Outcome) -> CommId {
    match outcome {
        Outcome { value: Value::Communicator(id), fault: None } => id,
        _ => panic!("a creation that cannot fail gave {outcome:?}"),
    }
}
