//! What every rank has really done, which no engine can see.

use std::collections::{BTreeMap, BTreeSet};

use staunch_core::{CommId, ErrorRange, Peer, Piggyback};

use super::agreement::Agreement;
use super::team::Teams;
use crate::coverage::Path;
use crate::world::World;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Working,
    /// It has done its whole part, and freed everything.
    Finished,
    Finalizing,
}

/// One communicator, across its members.
#[derive(Default)]
pub(super) struct Record {
    /// Members that have had it, with the handles of those that still do.
    pub holders: BTreeMap<Peer, Option<CommId>>,
    /// Members whose creation of it failed.
    pub lacking: BTreeSet<Peer>,
    pub revoked: bool,
    pub parent: Option<u64>,
    pub family_revokers: BTreeSet<Peer>,
    /// Every error range that a member has asked for.
    pub ranges: Vec<ErrorRange>,
    pub changing_policy: BTreeSet<Peer>,
    /// The epochs that a member has begun to recover from.
    pub recovering: BTreeSet<u64>,
    /// The order in which each member had learnt of deaths, by the epoch that they led to.
    pub death_orders: BTreeMap<u64, Vec<Vec<Peer>>>,
    /// Whether each uniform collective succeeded, at each member.
    pub uniform: BTreeMap<u64, BTreeMap<Peer, bool>>,
    /// A series or a recover may have aborted collectives that the culprit had finished.
    pub aborts_early: bool,
    /// The first collective that each member abandoned.
    pub abandoned: BTreeMap<Peer, u64>,
    /// The collectives that each member has started, and those that succeeded there.
    pub started: BTreeMap<Peer, u64>,
    pub succeeded: BTreeSet<(Peer, u64)>,
    pub agreements: BTreeMap<u64, Agreement>,
}

/// How far one message has got.
#[derive(Default)]
pub(super) struct Progress {
    /// A receive that could match it has been started.
    pub awaited: bool,
    /// The epoch in which its send started, and what it was to carry.
    pub start: Option<(u64, Piggyback)>,
    pub sent: bool,
    pub received: bool,
}

#[derive(Default)]
pub struct Ledger {
    /// By the communicator's name, which is the same on all members.
    pub(super) records: BTreeMap<u64, Record>,
    pub(super) messages: BTreeMap<u64, Progress>,
    phases: BTreeMap<Peer, Phase>,
    /// Ranks that finalized before the end of the program.
    pub(super) quitters: BTreeSet<Peer>,
    pub(super) teams: Teams,
}

impl Ledger {
    pub fn phase(&self, peer: Peer) -> Phase {
        self.phases.get(&peer).copied().unwrap_or_default()
    }

    pub(super) fn has_entered_finalize(&self, peer: Peer) -> bool {
        self.phase(peer) == Phase::Finalizing
    }

    pub fn enter(&mut self, peer: Peer, phase: Phase) {
        if (self.phase(peer), phase) == (Phase::Working, Phase::Finalizing) {
            self.quitters.insert(peer);
        }
        self.phases.insert(peer, phase);
    }

    /// Notes that `peer` failed to create the communicator `name`.
    pub fn lack(&mut self, name: u64, peer: Peer) {
        self.records.entry(name).or_default().lacking.insert(peer);
    }

    pub fn uneven_creations(&self) -> u64 {
        let is_uneven = |it: &&Record| !it.lacking.is_empty() && !it.holders.is_empty();
        self.records.values().filter(is_uneven).count() as u64
    }

    pub fn cover_death(&self, world: &World, victim: Peer) {
        let mut agreements = self.records.values().flat_map(|record| record.agreements.values());
        if agreements.any(|agreement| agreement.is_open_at(victim)) {
            world.cover(Path::DeathInAgreement);
        }
        if self.phase(victim) == Phase::Finalizing {
            world.cover(Path::DeathInFinalize);
        }
    }
}
