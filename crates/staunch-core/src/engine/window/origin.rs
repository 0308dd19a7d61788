//! The origin's side of an operation.
//!
//! ```text
//!  mapped memory                       (copy)
//!  a put or a get that the rail takes  (access)
//!  otherwise, and after one that       Piece, Piece, ... ──▶  ◀── Answer, where one asked
//!  failed
//! ```
//!
//! A piece asks if it fetches, if a call waits for it, or if much has gone unconfirmed. The load
//! that is unconfirmed is bounded, and with it the answers that a target may have to hold.

use zerocopy::IntoBytes;

use super::super::communicator::Gate;
use super::super::request::{Owner, State};
use super::super::{Engine, RequestId};
use super::epochs::Epoch;
use super::frames::{Answer, Piece, Topic, Verb};
use super::job::{Job, Stage};
use crate::memory::Source;
use crate::rail::{AccessId, Full, Rail, Urgency};
use crate::window::{Flavour, Transfer, WindowError, WindowId};
use crate::wire::{Malformed, Reader};
use crate::{Fault, Outcome, Peer, Rank, Way};

/// What a piece counts as, beyond its bytes.
const PIECE_LOAD: u64 = 128;

impl<R: Rail> Engine<R> {
    /// Whether an operation can start without the lane to `target` going beyond its bound. If not,
    /// progress will make room.
    pub fn has_room_for_transfer(&mut self, id: WindowId, target: Rank) -> bool {
        let most = (self.config.tuning.replay_bytes / size_of::<Job>()).max(2);
        let lane = self.windows[id].lane(target);
        let (has_room, older_half) = (lane.jobs.len() < most, lane.first + most as u64 / 2);
        if !has_room && lane.wanted <= lane.first {
            self.want(id, target, older_half);
        }
        has_room
    }

    /// Starts an operation, whose buffers are in use until a flush or the end of its epoch.
    pub fn transfer(&mut self, id: WindowId, transfer: Transfer) -> Result<(), WindowError> {
        let target = transfer.target;
        let job = self.admit_transfer(id, transfer).map_err(|error| self.explain_error(error))?;
        self.begin_job(id, target, job);
        Ok(())
    }

    /// As [`Self::transfer`], with a request that ends when the buffers are free. It has any fault.
    pub fn start_transfer(
        &mut self,
        id: WindowId,
        transfer: Transfer,
    ) -> Result<RequestId, WindowError> {
        self.room_for(1)?;
        let target = transfer.target;
        let mut job = match self.admit_transfer(id, transfer) {
            Err(WindowError::Fault(fault)) if fault != Fault::Exhausted => {
                return Ok(self.stillborn(id.comm(), fault));
            }
            other => other?,
        };
        let peer = self.windows[id].members.peer(target);
        let request = self.add_request(id.comm(), Owner::Caller, State::Transferring { peer });
        job.request = Some(request);
        self.begin_job(id, target, job);
        Ok(request)
    }

    fn admit_transfer(&mut self, id: WindowId, transfer: Transfer) -> Result<Job, WindowError> {
        let Transfer { target, displacement, footprint, action } = transfer;
        let window = &self.windows[id];
        if let Some(fault) = window.halt.or_else(|| self.loss_of(id, target)) {
            return Err(fault.into());
        }
        if !window.is_in_epoch(target) {
            return Err(WindowError::Epoch("no epoch is open to the target"));
        }
        let (mut job, len) = Job::new(footprint, action, window.kernels)?;
        let portal = &window.portal;
        let end =
            if portal.flavour() == Flavour::Dynamic { usize::MAX } else { portal.len(target) };
        let origin = displacement.saturating_mul(portal.unit(target) as u64);
        if !job.footprint.place(origin, len, end) && len > 0 {
            return Err(WindowError::Range);
        }
        if portal.memory(target).is_none() {
            let peer = window.members.peer(target);
            self.reserve_link(peer)?;
            if self.comm(id.comm()).gate == Gate::Wary {
                self.use_peer(id.comm(), peer, true)?;
            }
        }
        Ok(job)
    }

    fn begin_job(&mut self, id: WindowId, target: Rank, mut job: Job) {
        let (window, spare) = self.windows.with_spare(id);
        let is_first = window.lanes[target as usize].jobs.is_empty();
        let is_short = job.footprint.left() <= self.config.tuning.piece_bytes;
        if let Some(memory) = window.portal.memory(target)
            && is_short
            && job.footprint.left() > 0
            && job.suits(memory, is_first, target == window.me)
        {
            job.copy(memory, job.footprint.left(), window.is_shared || target != window.me, spare);
        }
        if job.footprint.left() == 0 {
            return job.request.into_iter().for_each(|request| self.finish(request, Outcome::DONE));
        }
        let lane = window.lane(target);
        lane.lent += usize::from(job.is_lent);
        lane.jobs.push_back(job);
        if is_first {
            window.busy.insert(target);
            window.review_door(target);
        }
        self.pump(id, target);
    }

    /// Sees to it that the jobs before `serial` will be known to be complete.
    pub(super) fn want(&mut self, id: WindowId, target: Rank, serial: u64) {
        let lane = self.windows[id].lane(target);
        lane.wanted = lane.wanted.max(serial);
        self.pump(id, target);
    }

    /// Does about a slice of the lane's work, and has a later turn do the rest. Says if it did any.
    fn pump(&mut self, id: WindowId, target: Rank) -> bool {
        let (peer, tuning) = (self.windows[id].members.peer(target), self.config.tuning);
        let mut work = 0;
        while let Some((serial, stage)) = self.windows[id].lane(target).next_work() {
            let lane = self.windows[id].lane(target);
            let is_spent = lane.sent - lane.confirmed >= tuning.replay_bytes as u64;
            let is_full = self.link(peer).is_none_or(|link| !link.backlog.is_empty());
            work += match stage {
                Stage::Sending if is_spent => break,
                _ if work >= tuning.slice_bytes || stage == Stage::Sending && is_full => {
                    self.stir(id, peer);
                    break;
                }
                Stage::Fresh => self.choose_way(id, target, serial),
                Stage::Copying => self.copy_piece(id, target, serial),
                _ => self.send_piece(id, target, serial),
            };
        }
        let window = &mut self.windows[id];
        let lane = window.lane(target);
        lane.retire();
        if lane.jobs.is_empty() {
            window.busy.set(target, false);
            window.review_door(target);
        } else if lane.asked < lane.sent && lane.first < lane.wanted && lane.cursor >= lane.wanted {
            lane.asked = lane.sent;
            let mut piece = Piece::new(Verb::Put);
            (piece.job, piece.load, piece.asks) = (u64::MAX, lane.sent, 1);
            self.tell(id, target, Topic::Piece, piece.as_bytes(), Urgency::Urgent);
        }
        work > 0
    }

    fn stir(&mut self, id: WindowId, peer: Peer) {
        if let Some(link) = self.link(peer).filter(|link| !link.lanes.contains(&id)) {
            link.lanes.push(id);
        }
        self.mark_busy(peer);
    }

    /// Gives a turn to the lanes to `peer` that have work left. `Full` asks for another.
    pub(in crate::engine) fn pump_lanes(
        &mut self,
        peer: Peer,
        progressed: &mut bool,
    ) -> Result<(), Full> {
        let Some(link) = self.links[peer as usize].as_mut().filter(|it| !it.lanes.is_empty())
        else {
            return Ok(());
        };
        for id in std::mem::take(&mut link.lanes) {
            if let Some(target) = self.windows.get(id).and_then(|it| it.members.rank_of(peer)) {
                *progressed |= self.pump(id, target);
            }
        }
        let link = self.links[peer as usize].as_ref();
        if link.is_some_and(|it| !it.lanes.is_empty() || !it.backlog.is_empty()) {
            Err(Full)
        } else {
            Ok(())
        }
    }

    fn choose_way(&mut self, id: WindowId, target: Rank, serial: u64) -> usize {
        let flight = AccessId(self.windows.flights.vacant_key() as u64);
        let window = &mut self.windows[id];
        let (peer, lane) = (window.members.peer(target), &mut window.lanes[target as usize]);
        lane.retire();
        let index = (serial - lane.first) as usize;
        let job = &lane.jobs[index];
        let link = self.links[peer as usize].as_mut().filter(|it| it.channel.way() == Way::BEST);
        let memory = window.portal.memory(target);
        let stage = if memory.is_some_and(|it| job.suits(it, index == 0, target == window.me)) {
            Stage::Copying
        } else if let Some(link) = link
            // SAFETY: a job that is flying is left alone until its event, or its cancellation.
            && let Some((offset, access)) = unsafe { job.as_access() }
            && let Some((key, offset)) = lane.key_for(offset, access.bytes().len())
            && self.rail.access(peer, key, offset, access, flight).is_ok()
        {
            link.accesses += 1;
            Stage::Flying(flight)
        } else {
            Stage::Sending
        };
        lane.jobs[index].stage = stage;
        if stage == Stage::Flying(flight) {
            self.windows.flights.insert((id, target, serial));
            self.counters.window_accesses += 1;
        }
        PIECE_LOAD as usize
    }

    fn copy_piece(&mut self, id: WindowId, target: Rank, serial: u64) -> usize {
        let (window, spare) = self.windows.with_spare(id);
        let is_shared = window.is_shared || target != window.me;
        let (job, memory) =
            (window.lanes[target as usize].job(serial), window.portal.memory(target));
        let (job, memory) = job.zip(memory).expect("it is copying");
        let len = job.copy(memory, self.config.tuning.piece_bytes, is_shared, spare);
        if job.footprint.left() == 0 {
            job.stage = Stage::Done;
            self.release_job(id, target, serial, None);
        }
        len
    }

    fn send_piece(&mut self, id: WindowId, target: Rank, serial: u64) -> usize {
        let (peer, bound) =
            (self.windows[id].members.peer(target), self.config.tuning.replay_bytes);
        let max_payload = self.link(peer).map_or(0, |link| link.channel.limits.max_payload);
        let most = max_payload.saturating_sub(size_of::<Answer>()).min(bound / 8);
        let mut frame = std::mem::take(&mut self.windows.frame);
        frame.clear();
        frame.resize(size_of::<Piece>(), 0);

        let (window, [spare, _]) = self.windows.with_spare(id);
        // In a fence's epoch the target is bound to call soon.
        let is_fenced = matches!(window.epoch, Epoch::Fence);
        let lane = window.lane(target);
        let job = &mut lane.jobs[(serial - lane.first) as usize];
        let (runs, len) = job.cut_piece(&mut frame, most, spare);
        let (is_last, fetches) = (job.footprint.left() == 0, job.verb.fetches());
        let load = frame.len() + if fetches { len } else { 0 };
        lane.sent += load as u64 + PIECE_LOAD;
        let asks = fetches
            || lane.sent - lane.asked >= bound as u64 / 4
            || is_last && serial + 1 == lane.wanted;
        if asks {
            lane.asked = lane.sent;
        }
        if is_last {
            job.stage = Stage::Sent(lane.sent);
        }
        let mut piece = Piece::new(job.verb);
        (piece.job, piece.load, piece.lost_puts) = (serial, lane.sent, lane.lost_puts);
        (piece.runs, piece.asks) = (runs, asks.into());
        frame[..size_of::<Piece>()].copy_from_slice(piece.as_bytes());

        let urgency = if is_fenced && !asks { Urgency::Normal } else { Urgency::Urgent };
        self.tell(id, target, Topic::Piece, &frame, urgency);
        self.windows.frame = frame;
        if is_last && !fetches {
            self.release_job(id, target, serial, None);
        }
        load
    }

    /// Gives a job's buffers back to its caller.
    pub(super) fn release_job(
        &mut self,
        id: WindowId,
        target: Rank,
        serial: u64,
        fault: Option<Fault>,
    ) {
        let lane = self.windows[id].lane(target);
        let job = &mut lane.jobs[(serial - lane.first) as usize];
        lane.lent -= usize::from(std::mem::take(&mut job.is_lent));
        job.room = None;
        if let Some(request) = job.request.take() {
            self.finish(request, fault.map_or(Outcome::DONE, Outcome::from));
        }
    }

    pub(super) fn on_piece_answer(
        &mut self,
        id: WindowId,
        from: Rank,
        payload: Source<'_>,
    ) -> Result<(), Malformed> {
        let mut reader = Reader(payload);
        let answer: Answer = reader.read()?;
        let window = &mut self.windows[id];
        let lane = &mut window.lanes[from as usize];
        if !(lane.confirmed..=lane.sent).contains(&answer.load) {
            return Err(Malformed);
        }
        lane.confirmed = answer.load;
        if answer.region_len > 0 {
            lane.keys.insert(answer.region as usize, (answer.region_len as usize, answer.key));
        }
        if answer.has_refused != 0 {
            window.refusers.insert(from);
        }
        let is_asking = |job: &&mut Job| matches!(job.stage, Stage::Sending | Stage::Sent(_));
        if let Some(job) = lane.job(answer.job).filter(is_asking)
            && let Some(room) = &mut job.room
        {
            job.is_refused |= answer.is_refused != 0;
            if !job.is_refused {
                room.fill_next(reader.0);
            }
            if job.stage == Stage::Sent(answer.load) {
                let fault = job.is_refused.then_some(Fault::OutOfWindow);
                if job.is_refused && job.request.is_none() {
                    window.refusers.insert(from);
                }
                self.release_job(id, from, answer.job, fault);
            }
        }
        self.pump(id, from);
        Ok(())
    }

    /// An access has ended. One that is not `whole` is done again in pieces.
    pub(in crate::engine) fn on_access(&mut self, flight: AccessId, whole: bool) {
        let Some((id, target, serial)) = self.windows.flights.try_remove(flight.0 as usize) else {
            return;
        };
        let peer = self.windows[id].members.peer(target);
        self.links[peer as usize].iter_mut().for_each(|link| link.accesses -= 1);
        let lane = self.windows[id].lane(target);
        lane.jobs[(serial - lane.first) as usize].stage =
            if whole { Stage::Done } else { Stage::Sending };
        if whole {
            self.release_job(id, target, serial, None);
        } else {
            self.counters.failed_accesses += 1;
            lane.lost_puts = self.rail.lost_puts(peer);
            lane.cursor = lane.cursor.min(serial);
            // The keys may be what was wrong, and the next answer brings a new one.
            lane.keys.clear();
        }
        self.pump(id, target);
    }
}
