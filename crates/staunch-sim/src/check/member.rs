//! One rank's hold on a communicator, with what it has been told there.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::BTreeSet;
use std::fmt;

use staunch_core::{CommId, Fault, Peer, Policy, Rank};

use super::ledger::Record;
use crate::coverage::Path;
use crate::process::Process;

pub struct Member<'a> {
    pub process: &'a Process,
    pub id: CommId,
    /// The same on all members.
    pub name: u64,
    pub peers: Vec<Peer>,
    pub rank: Rank,
    /// A call has failed.
    pub troubled: Cell<bool>,
    pub acknowledged: RefCell<Vec<Peer>>,
    pub blanks: RefCell<Vec<Peer>>,
    pub(super) policy: Cell<Policy>,
    pub(super) epoch: Cell<u64>,
    failed: RefCell<Vec<Peer>>,
    /// The deaths that the program has been told of.
    pub(super) reported: RefCell<BTreeSet<Peer>>,
    /// Collectives from this number on must fail.
    pub(super) doomed_from: Cell<u64>,
    pub(super) agreements: Cell<u64>,
}

impl fmt::Display for Member<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Process { me, step, .. } = self.process;
        write!(out, "rank {me}, in {}, on {:?}", step.borrow(), self.peers)
    }
}

impl<'a> Member<'a> {
    pub fn new(process: &'a Process, id: CommId, name: u64) -> Self {
        let peers = process.engine().peers(id).peers().collect();
        let member = Self {
            process,
            id,
            name,
            peers,
            rank: process.engine().rank(id),
            troubled: Cell::new(false),
            acknowledged: RefCell::default(),
            blanks: RefCell::default(),
            policy: Cell::default(),
            epoch: Cell::new(0),
            failed: RefCell::default(),
            reported: RefCell::default(),
            doomed_from: Cell::new(u64::MAX),
            agreements: Cell::new(0),
        };
        assert_eq!(member.peer(member.rank), process.me, "{member}: it has another's rank");
        member.record().holders.insert(process.me, Some(id));
        member
    }

    pub fn size(&self) -> u32 {
        self.peers.len() as u32
    }

    pub fn peer(&self, rank: Rank) -> Peer {
        self.peers[rank as usize]
    }

    pub fn is_blank(&self, rank: Rank) -> bool {
        self.blanks.borrow().contains(&self.peer(rank))
    }

    pub fn free(&self) {
        if self.id != CommId::WORLD {
            self.record().holders.insert(self.process.me, None);
            self.process.engine().free(self.id);
        }
    }

    pub fn revoke(&self) {
        self.process.trace(format_args!("revokes {:?}", self.peers));
        self.process.world.cover(Path::Revoke);
        self.record().revoked = true;
        self.troubled.set(true);
        self.process.engine().revoke(self.id);
    }

    /// The list of the dead names only dead members, each once, and grows only at its end.
    pub fn failed(&self) -> Vec<Peer> {
        let now = self.process.engine().failed(self.id).to_vec();
        let before = self.failed.replace(now.clone());
        assert!(now.starts_with(&before), "{self}: the failed went from {before:?} to {now:?}");
        assert_eq!(BTreeSet::from_iter(&now).len(), now.len(), "{self}: the failed are {now:?}");
        let unlisted = self.reported.borrow().iter().copied().find(|it| !now.contains(it));
        assert_eq!(unlisted, None, "{self}: a death that was reported is not in {now:?}");
        now.iter().for_each(|&peer| self.check_death(peer));
        now
    }

    /// Acknowledges the first `count` deaths.
    pub fn acknowledge(&self, count: usize) {
        let failed = self.failed();
        let count = count.min(failed.len());
        let now = self.process.engine().acknowledge(self.id, count).to_vec();
        let expected = &failed[..count.max(self.acknowledged.borrow().len())];
        assert_eq!(now, expected, "{self}: the wrong deaths are acknowledged");
        self.acknowledged.replace(now);
    }

    /// A fault must have a real cause.
    pub fn check_fault(&self, fault: Fault) {
        self.troubled.set(true);
        let is_true = match fault {
            Fault::ProcFailed(peer) | Fault::ProcFailedPending(peer) => {
                return self.check_death(peer);
            }
            Fault::Revoked => self.may_be_revoked(),
            Fault::Reset => self.may_be_reset(),
            Fault::Left(peer) => self.is_excused(peer),
            Fault::Abandoned(peer) => self.record().abandoned.contains_key(&peer),
            Fault::Truncated | Fault::OutOfWindow | Fault::Mismatched(_) | Fault::Finalized => {
                false
            }
            Fault::ProcAborted(_) | Fault::Excluded | Fault::Exhausted => false,
            Fault::Network(_) | Fault::NetworkPending(_) | Fault::OutOfSpares => false,
        };
        assert!(is_true, "{self}: nothing has happened to cause {fault:?}");
    }

    fn check_death(&self, peer: Peer) {
        let is_true = self.peers.contains(&peer) && self.process.world.was_killed(peer);
        assert!(is_true, "{self}: rank {peer} is reported dead, and is no dead member");
        self.reported.borrow_mut().insert(peer);
    }

    /// Whether a member has finalized early, or may have failed to create the communicator.
    pub(super) fn is_excused(&self, peer: Peer) -> bool {
        let world = &self.process.world;
        let may_lack = self.id != CommId::WORLD && !world.scenario.is_calm();
        let has_quit = world.ledger.borrow().quitters.contains(&peer);
        has_quit || (may_lack && !self.record().holders.contains_key(&peer))
    }

    pub(super) fn record(&self) -> RefMut<'_, Record> {
        let ledger = self.process.world.ledger.borrow_mut();
        RefMut::map(ledger, |ledger| ledger.records.entry(self.name).or_default())
    }
}
