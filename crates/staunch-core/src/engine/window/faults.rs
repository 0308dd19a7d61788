//! What deaths, revokes and the end of the job do to windows, and the end of a window.

use super::super::{CommId, Engine};
use super::epochs::Epoch;
use super::job::Stage;
use crate::rail::Rail;
use crate::window::{Synchronisation, WindowId};
use crate::{Fault, Peer, Rank};

impl<R: Rail> Engine<R> {
    /// Frees a window without the other members, for whom it is revoked.
    pub fn close_window(&mut self, id: WindowId) {
        if self.windows[id].halt.is_none() {
            self.revoke(id.comm());
        }
        self.dismantle(id, false);
    }

    /// Frees a window in the background, and then drops `memory`, which runs none of the program's
    /// code. Other members' later fences fail. If it cannot be freed as it is, it is closed.
    pub fn abandon_window(&mut self, id: WindowId, memory: Box<dyn Send>) {
        // After a death a free would end these epochs too, as if their work were whole.
        if !matches!(self.windows[id].epoch, Epoch::None | Epoch::Fence) {
            return self.close_window(id);
        }
        let Ok(free) = self.start_synchronising(id, Synchronisation::Free) else {
            return self.close_window(id);
        };
        if self.windows[id].halt.is_none() {
            let next = self.comm(id.comm()).collectives_started;
            self.abort_collectives(id.comm(), next, Fault::Left(self.config.me));
        }
        self.windows.abandoned.push((free, memory));
        self.free_abandoned_windows();
    }

    /// Takes the next steps for windows that were abandoned. Call it now and then.
    pub fn free_abandoned_windows(&mut self) {
        let mut abandoned = std::mem::take(&mut self.windows.abandoned);
        abandoned.retain_mut(|(free, _)| self.poll_synchronising(free, false).is_none());
        self.windows.abandoned = abandoned;
    }

    /// Dead processes whose locks wait for [`Self::peer_is_gone`]. A process's threads outlive the
    /// news of its death by a moment, in which they can still store to memory that it has mapped.
    pub fn lingering_peers(&self) -> &[Peer] {
        &self.windows.lingering
    }

    /// No thread of a lingering process can store anything any more.
    pub fn peer_is_gone(&mut self, peer: Peer) {
        self.windows.lingering.retain(|&it| it != peer);
        self.forfeit_locks(peer);
    }

    /// Ends remote access. It `is_settled` if every member has completed its operations.
    pub(super) fn dismantle(&mut self, id: WindowId, is_settled: bool) {
        let is_settled = is_settled && self.windows[id].lost.is_empty();
        self.halt_window(id.comm(), Fault::Revoked);
        self.close_openings(id, is_settled);
        self.windows.all[id.comm().index()] = None;
        self.windows.count -= 1;
        self.free(id.comm());
    }

    fn close_openings(&mut self, id: WindowId, is_settled: bool) {
        for opening in self.windows[id].regions.values_mut().filter_map(|it| it.opening.take()) {
            self.rail.close_window(opening, is_settled);
        }
    }

    /// Ends every operation on the communicator's window, if it has one, now and later.
    pub(in crate::engine) fn halt_window(&mut self, comm: CommId, fault: Fault) {
        let id = WindowId(comm);
        if self.windows.get(id).is_some() {
            let window = &mut self.windows[id];
            window.halt.get_or_insert(fault);
            window.review_doors();
            window.busy.clone().iter().for_each(|target| self.fail_lane(id, target, fault));
        }
    }

    /// This process enters finalize, which costs it its locks. Operations that are under way in their
    /// epochs would then meet the next holder's, so their windows are revoked.
    pub(in crate::engine) fn leave_windows(&mut self) {
        for id in self.find_windows() {
            let window = &self.windows[id];
            if window.busy.iter().any(|target| window.lanes[target as usize].holds_lock) {
                self.revoke(id.comm());
            }
        }
        self.forfeit_locks(self.config.me);
    }

    /// This process has left the job, or been given up, so it may reuse any of its memory.
    pub(in crate::engine) fn halt_windows(&mut self, fault: Fault) {
        for id in self.find_windows() {
            self.halt_window(id.comm(), fault);
            self.close_openings(id, false);
        }
    }

    fn fail_lane(&mut self, id: WindowId, target: Rank, fault: Fault) {
        let window = &mut self.windows[id];
        let (peer, lane) = (window.members.peer(target), window.lane(target));
        for serial in lane.first..lane.end() {
            if let Some(Stage::Flying(flight)) =
                self.windows[id].lane(target).job(serial).map(|it| it.stage)
            {
                self.rail.cancel_access(peer, flight);
                self.windows.flights.remove(flight.0 as usize);
                self.links[peer as usize].iter_mut().for_each(|link| link.accesses -= 1);
            }
            self.release_job(id, target, serial, Some(fault));
        }
        let window = &mut self.windows[id];
        let lane = window.lane(target);
        (lane.first, lane.jobs) = (lane.end(), Default::default());
        window.busy.set(target, false);
        window.review_door(target);
    }

    /// Ends the operations that involve a dead process, before the rail gives that up.
    pub(in crate::engine) fn fail_lanes(&mut self, victim: Peer) {
        for id in self.find_windows() {
            if let Some(rank) = self.windows[id].members.rank_of(victim) {
                self.windows[id].lost.insert(rank);
                self.fail_lane(id, rank, Fault::ProcFailed(victim));
            }
        }
    }

    /// Hands on the locks of a dead process, whose puts the rail no longer lets in.
    pub(in crate::engine) fn release_locks(&mut self, victim: Peer) {
        let may_store = self.find_windows().into_iter().any(|id| {
            let window = &self.windows[id];
            let is_holder =
                window.members.rank_of(victim).is_some_and(|it| window.locks.is_held_by(it));
            is_holder && window.is_shared && self.host_of(victim) == self.host_of(self.config.me)
        });
        if may_store {
            self.windows.lingering.push(victim);
        } else {
            self.forfeit_locks(victim);
        }
    }

    /// Takes its locks from a process that has died, or has entered finalize without unlocking.
    pub(in crate::engine) fn forfeit_locks(&mut self, peer: Peer) {
        for id in self.find_windows() {
            let window = &mut self.windows[id];
            if let Some(rank) = window.members.rank_of(peer).filter(|_| window.halt.is_none()) {
                window.locks.forfeit(rank);
                self.grant_locks(id);
            }
        }
    }
}
