//! A job that grows: the engine follows the launcher's [`Register`](crate::Register).
//!
//! It reads its roster when its owner is rung, and whenever it meets a process that it does not know.
//! One that finalizes while others go on is then *gone* as the dead are, but has not failed.

use std::ops::Range;

use super::{CommId, Engine, RequestId};
use crate::membership::RankSet;
use crate::rail::Rail;
use crate::wire::{Kind, Label};
use crate::{Evidence, Fault, Group, Peer, Roster};

#[derive(Default)]
pub(super) struct Growth {
    pub admissions: u32,
    /// Numbers that have been given out, of which nothing more is known here.
    strangers: RankSet,
    /// Those of other cohorts that have finalized, or were never admitted.
    pub left: RankSet,
    /// Those that this process asked for, and were never admitted.
    stillborn: RankSet,
    /// The communicators whose farewells finalize still waits for.
    pub farewells: Vec<CommId>,
    pub disconnects: Vec<(CommId, RequestId)>,
}

impl<R: Rail> Engine<R> {
    /// How many processes the job began with.
    pub fn founders(&self) -> u32 {
        self.config.spares.end
    }

    /// One more than the highest number of a process that is known here.
    pub fn job_size(&self) -> u32 {
        self.config.size
    }

    /// The processes that started together with this one.
    pub fn cohort(&self) -> Range<Peer> {
        self.config.cohort.clone()
    }

    /// Whether `peer` is known to be dead or to have left the job, or is not known to be in it yet.
    pub fn is_gone(&self, peer: Peer) -> bool {
        peer >= self.config.size || self.job.gone.contains(peer)
    }

    /// All that are not gone, this process included.
    pub fn living(&self) -> impl Iterator<Item = Peer> {
        self.job.gone.missing(self.config.size)
    }

    /// Whether a process that this one asked for was admitted, once that is known.
    pub fn was_admitted(&self, peer: Peer) -> Option<bool> {
        (!self.is_stranger(peer)).then(|| !self.growth.stillborn.contains(peer))
    }

    /// Call it before using a number that another process gave. `false` means that the job has no
    /// such process, and never had.
    pub fn meet(&mut self, peer: Peer) -> bool {
        if self.is_stranger(peer) {
            self.follow_roster();
        }
        !self.is_stranger(peer)
    }

    /// For the owner, when the launcher says that there is news.
    pub fn read_roster(&mut self) {
        self.follow_roster();
        self.settle_deaths();
    }

    fn is_stranger(&self, peer: Peer) -> bool {
        peer >= self.config.size || self.growth.strangers.contains(peer)
    }

    pub(super) fn meet_all(&mut self, group: &Group) {
        let has_newcomer = group.highest().is_some_and(|highest| highest >= self.founders());
        if has_newcomer && group.peers().any(|peer| self.is_stranger(peer)) {
            self.follow_roster();
        }
    }

    pub(super) fn those_who_left(&self, group: &Group) -> impl Iterator<Item = Peer> {
        let most = if self.growth.left.is_empty() { 0 } else { usize::MAX };
        // One that is yet to be seen off will be so in this communicator too.
        let has_left = |&peer: &Peer| self.growth.left.contains(peer) && self.is_gone(peer);
        group.peers().take(most).filter(has_left)
    }

    /// The label of a frame that may name any process of the job.
    pub(super) fn job_label(&self, kind: Kind) -> Label {
        Label::new(kind, self.growth.admissions.into())
    }

    /// Comes before such a frame is read.
    pub(super) fn keep_up_with(&mut self, admissions: u64) {
        if admissions > self.growth.admissions.into() {
            self.follow_roster();
        }
    }

    /// A newcomer knows no one until its first roster.
    pub(super) fn arrive_late(&mut self) {
        let me = self.config.me;
        (0..self.config.size).filter(|&peer| peer != me).for_each(|it| self.estrange(it, true));
        self.follow_roster();
    }

    fn estrange(&mut self, peer: Peer, is_stranger: bool) {
        self.growth.strangers.set(peer, is_stranger);
        self.job.gone.set(peer, is_stranger);
        self.liveness.vigil.electorate.set_absent(peer, is_stranger);
    }

    /// It leaves deaths for `settle_deaths`, so a handler may call it.
    #[cold]
    fn follow_roster(&mut self) {
        let Some(roster) = self.rail.roster() else { return };
        let has_newcomers = self.growth.admissions != roster.admissions;
        self.growth.admissions = roster.admissions;
        self.growth.stillborn.add_all(&roster.stillborn);
        self.take_in_newcomers(&roster);
        self.take_in_the_ended(&roster);
        self.liveness.vigil.electorate.follow(&roster);
        self.liveness.vigil.is_stirred = true;
        if has_newcomers {
            // The floods have new neighbours.
            if self.tolls.is_spreading() {
                self.tolls.renew();
                self.spread_toll();
            }
            self.respread_reports();
        }
    }

    fn take_in_newcomers(&mut self, roster: &Roster) {
        let size = self.config.size.max(roster.size);
        (self.config.size..size).for_each(|peer| self.estrange(peer, true));
        (self.config.size, self.job.size) = (size, size);
        self.links.resize_with(size as usize, || None);
        roster.places.iter().for_each(|&(peer, _)| self.estrange(peer, false));
        let hosts = roster.places.iter().map(|&(peer, place)| (peer, place.host));
        for (peer, host) in hosts.chain(roster.former_hosts.iter().copied()) {
            self.config.hosts.place(peer, host);
        }
        self.liveness.vigil.hosts = self.config.hosts.clone();
    }

    /// A stranger ended before it could have had anything to do with this process.
    fn take_in_the_ended(&mut self, roster: &Roster) {
        roster.aborts.iter().for_each(|&(peer, code)| _ = self.sentences.add(peer, code, peer));
        for peer in roster.dead.iter() {
            if self.growth.strangers.contains(peer) {
                self.growth.strangers.set(peer, false);
                self.job.mark_dead(peer);
            } else {
                let is_voted_out = roster.dismissed.contains(peer);
                self.note_death(peer, if is_voted_out { Evidence::Vote } else { Evidence::Proof });
            }
        }
        for peer in roster.left.iter() {
            if self.growth.strangers.contains(peer) {
                self.growth.strangers.set(peer, false);
                self.growth.left.insert(peer);
            } else if !self.config.cohort.contains(&peer) {
                self.note_leaving(peer);
            }
        }
    }

    /// Leaves a process of another cohort that has finalized for `settle_deaths`.
    pub(super) fn note_leaving(&mut self, peer: Peer) {
        if !self.is_gone(peer) {
            self.growth.left.insert(peer);
            self.note_death(peer, Evidence::Proof);
        }
    }

    /// It has bid farewell to every communicator that it had, so in any that is left it is absent.
    #[cold]
    pub(super) fn see_off(&mut self, peer: Peer) {
        self.drain(peer);
        self.job.gone.insert(peer);
        self.liveness.vigil.electorate.set_absent(peer, true);
        self.unlink(peer);
        self.fail_lanes(peer);
        self.interrupt_all(Fault::Left(peer), |request| request.state.peer() == Some(peer));
        self.rail.close(peer);
        self.forfeit_locks(peer);
        for comm in self.find_comms(|comm| comm.members.all.contains(peer)) {
            if self.comm_exists(comm) {
                self.on_absent(peer, self.comm(comm).context);
            }
        }
        self.review_rebuilds();
        self.review_claims();
    }
}
