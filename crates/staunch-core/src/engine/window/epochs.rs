//! Which epoch is open, and those of post, start, complete and wait.

use super::super::Engine;
use super::Window;
use super::frames::Topic;
use super::lane::Permit;
use crate::rail::{Rail, Urgency};
use crate::window::{WindowError, WindowId};
use crate::{Fault, Rank};

/// An origin's epoch. One that is not `is_open` is being opened or closed by a call.
#[derive(Clone, Copy)]
pub enum Epoch {
    None,
    Fence,
    /// With the fault of a target that will never post.
    Started {
        is_open: bool,
        fault: Option<Fault>,
    },
    /// So many targets have a permit.
    Locks(u32),
    All {
        is_open: bool,
    },
}

/// A target's epoch, from its post to the end of its wait.
pub struct Exposure {
    pub awaited: Vec<Rank>,
    fault: Option<Fault>,
}

impl Epoch {
    pub fn is_passive(self) -> bool {
        matches!(self, Self::Locks(_) | Self::All { .. })
    }
}

impl Window {
    /// A fence's epoch needs no closing unless it is used, so another kind may follow it.
    pub(super) fn check_closed(&self) -> Result<(), WindowError> {
        match self.epoch {
            Epoch::None => Ok(()),
            Epoch::Fence if self.busy.is_empty() => Ok(()),
            Epoch::Fence => Err(WindowError::Epoch("operations since the last fence need another")),
            Epoch::Started { .. } => Err(WindowError::Epoch("the epoch of a start is open")),
            Epoch::Locks(_) | Epoch::All { .. } => Err(WindowError::Epoch("a lock is held")),
        }
    }

    pub(super) fn enter(&mut self, epoch: Epoch) {
        let is_fence = |epoch| matches!(epoch, Epoch::Fence);
        if is_fence(std::mem::replace(&mut self.epoch, epoch)) != is_fence(epoch) {
            self.review_doors();
        }
    }

    /// The targets that have a permit.
    pub(super) fn permitted(&self) -> Vec<Rank> {
        self.ranks().filter(|&rank| self.lanes[rank as usize].permit != Permit::None).collect()
    }
}

/// A rank that is named twice takes part once.
fn distinct(mut ranks: Vec<Rank>) -> Vec<Rank> {
    ranks.sort_unstable();
    ranks.dedup();
    ranks
}

impl<R: Rail> Engine<R> {
    pub(super) fn post_to(&mut self, id: WindowId, origins: Vec<Rank>) -> Result<(), WindowError> {
        if self.windows[id].exposure.is_some() {
            return Err(WindowError::Epoch("the epoch of a post is open"));
        }
        let awaited = distinct(origins);
        awaited.iter().for_each(|&origin| self.tell(id, origin, Topic::Post, &[], Urgency::Normal));
        self.windows[id].exposure = Some(Exposure { awaited, fault: None });
        Ok(())
    }

    pub(super) fn poll_wait(
        &mut self,
        id: WindowId,
        is_stalled: bool,
    ) -> Option<Result<(), WindowError>> {
        let Some(mut exposure) = self.windows[id].exposure.take() else {
            return Some(Err(WindowError::Epoch("there has been no post")));
        };
        while let Some(&origin) = exposure.awaited.last() {
            let completions = &mut self.windows[id].guests[origin as usize].completions;
            if *completions > 0 {
                *completions -= 1;
            } else if let Some(fault) = self.absence_of(id, origin, is_stalled) {
                exposure.fault.get_or_insert(fault);
            } else {
                self.windows[id].exposure = Some(exposure);
                return None;
            }
            exposure.awaited.pop();
        }
        Some(exposure.fault.map_or(Ok(()), |fault| Err(fault.into())))
    }

    /// Gives the targets whose posts are awaited.
    pub(super) fn begin_start(
        &mut self,
        id: WindowId,
        targets: Vec<Rank>,
    ) -> Result<Vec<Rank>, WindowError> {
        let window = &mut self.windows[id];
        window.check_closed()?;
        window.enter(Epoch::Started { is_open: false, fault: None });
        Ok(distinct(targets))
    }

    pub(super) fn poll_start(
        &mut self,
        id: WindowId,
        awaited: &mut Vec<Rank>,
        is_stalled: bool,
    ) -> Option<()> {
        while let Some(&target) = awaited.last() {
            let window = &mut self.windows[id];
            if window.lane(target).posts > 0 {
                window.lane(target).posts -= 1;
                window.permit(target, Permit::Open);
            } else {
                let fault = Some(self.absence_of(id, target, is_stalled)?);
                self.windows[id].epoch = Epoch::Started { is_open: false, fault };
            }
            awaited.pop();
        }
        if let Epoch::Started { is_open, .. } = &mut self.windows[id].epoch {
            *is_open = true;
        }
        Some(())
    }

    /// Why a member will never send what is awaited. A caller that is stalled has it asked.
    fn absence_of(&mut self, id: WindowId, rank: Rank, is_stalled: bool) -> Option<Fault> {
        let peer = self.windows[id].members.peer(rank);
        if is_stalled {
            self.watch(id.comm(), peer);
        }
        self.loss_of(id, rank)
            .or_else(|| self.has_left(id.comm(), peer).then_some(Fault::Left(peer)))
    }

    /// Takes targets out of the epoch, which ends with the last. Their operations are complete.
    pub(super) fn close_epoch(&mut self, id: WindowId, targets: &[Rank]) {
        let epoch = self.windows[id].epoch;
        for &target in targets {
            if epoch.is_passive() {
                self.give_back(id, target);
            } else {
                self.windows[id].permit(target, Permit::None);
                self.tell(id, target, Topic::Complete, &[], Urgency::Normal);
            }
        }
        if !matches!(epoch, Epoch::Locks(_)) {
            self.windows[id].enter(Epoch::None);
        }
    }
}
