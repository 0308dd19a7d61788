//! What must hold of rebuilds, of their replacements and of the spares that are left.

use std::collections::{BTreeMap, BTreeSet};

use staunch_core::{CommId, ErrorRange, Fault, Outcome, Peer, Policy, Supply, Value};

use super::{Ledger, Phase};
use crate::coverage::Path;
use crate::process::Process;
use crate::world::World;

/// What a rebuild made, as one of its members has it.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Made {
    name: u64,
    peers: Vec<Peer>,
    policy: Policy,
}

/// Communicators go by their engines' names.
#[derive(Default)]
pub(super) struct Teams {
    /// The result of each communicator's rebuild at each member.
    results: BTreeMap<u64, BTreeMap<Peer, Option<Made>>>,
    /// The members that someone knew to be dead as it began to rebuild.
    known_dead: BTreeMap<u64, BTreeMap<Peer, Vec<Peer>>>,
    /// Each replacement's world and predecessor, by whoever knew of them first.
    places: BTreeMap<Peer, (Made, Peer)>,
    /// Members that have freed a communicator, or will never use it.
    discarded: BTreeSet<(u64, Peer)>,
    /// Spares that the job started with, and never took.
    unneeded: usize,
    /// The fewest blanks that a rebuild can have had, which found too few of those.
    least_shortage: Option<usize>,
    /// The replacements that have heard of their places, with their worlds.
    welcomed: BTreeMap<Peer, u64>,
    abandoners: BTreeSet<Peer>,
}

impl Ledger {
    /// `peer` enters finalize with a rebuild under way, and frees nothing.
    pub fn abandon_rebuild(&mut self, peer: Peer) {
        self.teams.abandoners.insert(peer);
        self.quitters.insert(peer);
    }

    /// How many communicators `process` has freed, and must keep because they are the worlds of
    /// living replacements. `None` if that cannot be known.
    pub(super) fn worlds_kept(&self, process: &Process) -> Option<usize> {
        let Teams { places, welcomed, abandoners, .. } = &self.teams;
        let own = welcomed.get(&process.me).copied();
        let has_world = own.is_some() || process.me < process.world.scenario.ranks();
        let living = welcomed.keys().filter(|&&peer| has_world && process.world.is_running(peer));
        let worlds = living.map(|peer| &places[peer].0);
        let kept = worlds.filter(|it| it.peers.contains(&process.me) && Some(it.name) != own);
        // Finalize lets go of a communicator that holds a new process, and then keeps its record.
        let may_grow = process.world.scenario.capacity() > process.world.scenario.size;
        (abandoners.is_empty() && (!may_grow || self.quitters.is_empty()))
            .then(|| BTreeSet::from_iter(kept.map(|it| it.name)).len())
    }

    /// Whether a communicator has no member left that could tell a replacement of it.
    fn is_orphaned(&self, world: &World, name: u64, peers: &[Peer]) -> bool {
        let Teams { welcomed, abandoners, .. } = &self.teams;
        let is_new =
            |peer| welcomed.get(peer).map_or(*peer >= world.scenario.ranks(), |&it| it == name);
        peers
            .iter()
            .all(|peer| !world.is_running(*peer) || abandoners.contains(peer) || is_new(peer))
    }

    fn check_shortage(&self) {
        let Teams { unneeded, least_shortage, .. } = self.teams;
        let is_true = least_shortage.is_none_or(|blanks| unneeded < blanks);
        assert!(is_true, "{least_shortage:?} blanks stayed empty, and {unneeded} spares unused");
    }
}

/// A spare is let go only if it has no place, and no rank that the job began with is at work.
pub fn unneeded(process: &Process) {
    let Process { world, me, .. } = process;
    let mut ledger = world.ledger.borrow_mut();
    if let Some((Made { name, peers, .. }, _)) = ledger.teams.places.get(me) {
        assert!(ledger.is_orphaned(world, *name, peers), "spare {me} never heard of its place");
    }
    if *me >= world.scenario.size {
        return world.cover(Path::UnneededNewcomer);
    }
    let is_rank =
        |peer: &Peer| *peer < world.scenario.ranks() || ledger.teams.welcomed.contains_key(peer);
    let ranks = || world.running().filter(is_rank).filter(|&peer| peer < world.scenario.size);
    let busy = ranks().find(|&peer| ledger.phase(peer) != Phase::Finalizing);
    assert_eq!(busy, None, "spare {me} left while a rank could need it");
    if process.engine().has_lost_every_rank() {
        assert_eq!(ranks().next(), None, "spare {me} took the job for lost");
        world.cover(Path::LostJob);
    }
    world.cover(Path::UnneededSpare);
    // A rebuild that loses every member uses up the spares that it holds.
    let is_out = |peer: &Peer| world.was_killed(*peer) || ledger.teams.abandoners.contains(peer);
    let is_intact = !ledger.teams.known_dead.values().any(|members| members.keys().all(is_out));
    ledger.teams.unneeded += usize::from(is_intact);
    ledger.check_shortage();
}

/// One member's hold on a communicator.
pub struct Team<'p> {
    process: &'p Process,
    pub id: CommId,
    pub name: u64,
    pub peers: Vec<Peer>,
}

impl<'p> Team<'p> {
    pub fn new(process: &'p Process, id: CommId) -> Self {
        let engine = process.engine();
        Self { process, id, name: engine.name(id), peers: engine.peers(id).peers().collect() }
    }

    pub fn of_replacement(process: &'p Process, predecessor: Peer) -> Self {
        let team = Self::new(process, CommId::WORLD);
        team.check_place(process.me, predecessor);
        process.world.ledger.borrow_mut().teams.welcomed.insert(process.me, team.name);
        let is_new = process.me >= process.world.scenario.size;
        process.world.cover(if is_new { Path::NewReplacement } else { Path::Replacement });
        team
    }

    fn made(&self) -> Made {
        let policy = self.process.engine().policy(self.id);
        Made { name: self.name, peers: self.peers.clone(), policy }
    }

    /// A spare has one place for ever, even in the eyes of those that die.
    fn check_place(&self, spare: Peer, predecessor: Peer) {
        let (world, place) = (&self.process.world, (self.made(), predecessor));
        assert!(spare >= world.scenario.ranks(), "rank {spare} was taken for a spare");
        let mut ledger = world.ledger.borrow_mut();
        let known = ledger.teams.places.entry(spare).or_insert_with(|| place.clone());
        assert_eq!(*known, place, "rank {} differs on the place of {spare}", self.process.me);
    }

    /// Whether `peer` has any reason not to take part.
    fn is_out(&self, peer: Peer) -> bool {
        let world = &self.process.world;
        let ledger = world.ledger.borrow();
        !world.is_running(peer)
            || ledger.quitters.contains(&peer)
            || ledger.teams.discarded.contains(&(self.name, peer))
            || !ledger.teams.welcomed.contains_key(&peer)
                && ledger.is_orphaned(world, self.name, &self.peers)
    }

    pub fn revoke(&self) {
        self.process.engine().revoke(self.id);
    }

    /// Frees it, and spares the others any wait for this member.
    pub fn discard(self) {
        self.revoke();
        self.quit();
    }

    /// Frees it, on the way to finalize.
    pub fn quit(self) {
        let Process { world, me, .. } = self.process;
        world.ledger.borrow_mut().teams.discarded.insert((self.name, *me));
        if self.id != CommId::WORLD {
            self.process.engine().free(self.id);
        }
    }

    /// The death of a spare that has no place disturbs no one, whatever the error range.
    pub fn check_gather(&self, outcome: Outcome, gathered: &[u8]) {
        let Process { world, me, .. } = self.process;
        if outcome.fault.is_none() {
            let expected = Vec::from_iter(self.peers.iter().flat_map(|peer| peer.to_ne_bytes()));
            return assert_eq!(gathered, expected, "rank {me} gathered from strangers");
        }
        let is_global = self.process.engine().policy(self.id).range == ErrorRange::Global;
        let has_lost_rank = (0..world.scenario.ranks())
            .chain(world.ledger.borrow().teams.places.keys().copied())
            .any(|peer| world.was_killed(peer));
        let has_cause = self.peers.iter().any(|&it| self.is_out(it)) || is_global && has_lost_rank;
        assert!(has_cause, "rank {me} got {outcome:?} on {:?} for no reason", self.peers);
    }

    pub fn begin_rebuild(&self) {
        let Process { world, me, .. } = self.process;
        let dead = self.peers.iter().copied().filter(|&it| self.process.engine().has_failed(it));
        let mut ledger = world.ledger.borrow_mut();
        ledger.teams.known_dead.entry(self.name).or_default().insert(*me, dead.collect());
    }

    /// Gives the new team, if there is one.
    pub fn check_rebuild(&self, outcome: Outcome) -> Option<Self> {
        let Process { world, me, .. } = self.process;
        let rebuilt = match outcome {
            Outcome { value: Value::Communicator(id), fault: None } => {
                Some(Self::new(self.process, id))
            }
            Outcome { value: Value::Nothing, fault: Some(Fault::OutOfSpares) } => None,
            _ => panic!("rank {me} got {outcome:?} from a rebuild"),
        };
        match &rebuilt {
            Some(rebuilt) => self.check_members(rebuilt),
            None => self.check_refusal(),
        }
        let (mut ledger, made) = (world.ledger.borrow_mut(), rebuilt.as_ref().map(Self::made));
        let results = ledger.teams.results.entry(self.name).or_default();
        for (other, theirs) in results.iter().filter(|(other, _)| world.is_running(**other)) {
            assert_eq!(*theirs, made, "ranks {other} and {me} differ on a rebuild");
        }
        results.insert(*me, made);
        rebuilt
    }

    fn check_members(&self, rebuilt: &Self) {
        let Process { world, me, .. } = self.process;
        assert_eq!(rebuilt.peers.len(), self.peers.len(), "rank {me} got another size");
        assert_eq!(rebuilt.made().policy, self.made().policy, "rank {me} got another policy");
        for (&old, &new) in self.peers.iter().zip(&rebuilt.peers).filter(|(old, new)| old != new) {
            assert!(self.is_out(old), "rank {me} replaced rank {old}, which is at work");
            rebuilt.check_place(new, old);
            if !world.is_running(new) {
                world.cover(Path::DeadReplacement);
            }
        }
        let ledger = world.ledger.borrow();
        let survivors = ledger.teams.known_dead[&self.name].iter();
        let survivors =
            survivors.filter(|(it, _)| world.is_running(**it) && !ledger.quitters.contains(it));
        let kept = survivors.flat_map(|(_, dead)| dead).find(|it| rebuilt.peers.contains(it));
        assert_eq!(kept, None, "rank {me} kept a member that was known to be dead");
        world.cover(Path::Rebuild);
    }

    fn check_refusal(&self) {
        let Process { world, me, .. } = self.process;
        let blanks = self.peers.iter().filter(|&&peer| self.is_out(peer)).count();
        assert!(blanks > 0, "rank {me} was refused a rebuild that needed no one");
        world.cover(Path::OutOfSpares);
        if world.scenario.rebuilds.as_ref().is_some_and(|plan| plan.supply != Supply::Nothing) {
            let mut ledger = world.ledger.borrow_mut();
            let least = &mut ledger.teams.least_shortage;
            *least = Some(least.map_or(blanks, |least| least.min(blanks)));
            ledger.check_shortage();
        }
    }
}
