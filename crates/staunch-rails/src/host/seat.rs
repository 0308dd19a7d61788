//! One rank's place at the board, and how it tells the others of a departure.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use rustix::process::Signal;
use staunch_core::Peer;

use super::board::{Board, Slot};
use super::doorbell::Doorbell;
use super::error::{HostError, failed_to};
use super::life::State;
use super::process::Process;

/// What a rank's callers, keeper and sentinel all use.
pub(super) struct Seat {
    pub board: Board,
    pub doorbell: Doorbell,
    pub index: usize,
    /// Each local rank and its slot, in rank order. A slot that is not here may be given to another
    /// process at any moment, so only those that are may be judged, and only under this lock.
    locals: RwLock<Vec<(Peer, usize)>>,
}

impl Seat {
    /// Describes the calling process in a slot that has been claimed for it.
    pub fn take(
        board: Board,
        index: usize,
        doorbell: Doorbell,
        me: Peer,
    ) -> Result<Self, HostError> {
        let slot = board.slots().get(index).ok_or(HostError::Incomplete)?;
        slot.peer.store(me, Relaxed);
        slot.process.publish();
        slot.cores.publish().map_err(failed_to("start a thread"))?;
        Ok(Self { board, doorbell, index, locals: vec![(me, index)].into() })
    }

    pub fn locals(&self) -> RwLockReadGuard<'_, Vec<(Peer, usize)>> {
        self.locals.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn change_locals(&self, change: impl FnOnce(&mut Vec<(Peer, usize)>)) {
        let mut locals = self.locals.write().unwrap_or_else(PoisonError::into_inner);
        change(&mut locals);
        locals.sort_unstable();
        locals.dedup();
    }

    pub fn own(&self) -> &Slot {
        self.board.slot(self.index)
    }

    /// The holder of `slot`, if it can be had.
    pub fn process(&self, slot: &Slot) -> Option<Process> {
        slot.holder(self.own()).ok().flatten()
    }

    /// Announces the rank in `slot` if its futex has been released and no one has yet done so.
    pub fn inspect(&self, slot: &Slot, process: Option<Process>) {
        let life = &slot.life;
        if life.state() != State::Vacant && !life.is_held() && !life.is_announced() {
            self.announce(slot, State::Died, process);
        }
    }

    /// Tells everyone that the rank in `slot` has gone. Every step can be repeated, and the last
    /// marks the job done, so whoever takes over from an announcer that died starts again.
    pub fn announce(&self, slot: &Slot, how: State, process: Option<Process>) {
        slot.life.depart(how);
        let how = slot.life.state();
        // An `exec` releases the futex too, and leaves the process running.
        let victim = (how == State::Died).then(|| process.or_else(|| self.process(slot))).flatten();
        victim.inspect(|victim| _ = victim.signal(Signal::KILL));

        let slots = self.board.slots();
        let departed = slots.iter().filter(|slot| slot.life.has_departed()).count();
        self.board.departures().fetch_max(departed as u32, SeqCst);
        if self.board.charter().has_grown.load(SeqCst) != 0 {
            self.board.departures().fetch_add(1, SeqCst);
        }
        fence(SeqCst);

        for slot in slots.iter().filter(|slot| slot.life.state() == State::Present) {
            let needs_keeper = how != State::Finalized && !slot.cover.leave_news();
            slot.sleep.wake_regardless();
            if needs_keeper {
                self.doorbell.ring_regardless(slot);
            }
        }
        slot.life.set_announced();
    }
}
