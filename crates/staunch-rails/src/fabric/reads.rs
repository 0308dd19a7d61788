//! Large messages at their reader, and puts and gets at their origin. All are called reads here,
//! since a put differs only in the call that posts it.

use std::collections::VecDeque;
use std::ptr::null_mut;
use std::sync::Arc;
use std::time::Instant;

use rustc_hash::FxHashMap;
use staunch_core::Peer;
use staunch_core::memory::Sink;
use staunch_core::rail::{Access, Declined, ReadId, RemoteKey};
use staunch_libfabric_sys::fi_addr_t;

use super::Fabric;
use super::inbox::Ready;
use super::link::Link;
use super::provider::{Buffer, Completion, Pool, Refusal, Region};
use super::registering::Purpose;
use super::tuning::{
    BUFFER_BYTES, GRACE, PIECE_BYTES, PIECES_IN_FLIGHT, RETRY_PAUSES, SHORT_PIECES_IN_FLIGHT, pause,
};
use super::wire::is_older;
use crate::errand::Errand;

/// Names the read that a posted piece is of.
#[derive(Clone, Copy)]
pub struct Piece(Peer, Errand);

/// A read that has not ended.
struct Read {
    errand: Errand,
    local: Access,
    region: Option<Arc<Region>>,
    /// It stands in for short local memory that would have to be registered.
    bounce: Option<Buffer>,
    address: u64,
    key: u64,
    generation: u32,
    /// The bytes that the provider has been asked for.
    asked: usize,
    /// Pieces that the provider has not completed.
    pieces: usize,
    has_failed: bool,
}

impl Read {
    fn is_asked_for(&self) -> bool {
        self.asked == self.local.bytes().len()
    }

    /// Notes, as it ends without being whole, that bytes of a put may be on their way.
    fn note_loss(&self, link: Option<&mut Link>) {
        if let (Access::Put(_), 1.., Some(link)) = (self.local, self.asked, link)
            && self.generation == link.generation
        {
            link.lost_puts = u64::from(self.generation) + 1;
        }
    }
}

/// The reads from one peer, oldest first.
struct Queue {
    reads: VecDeque<Read>,
    pieces: usize,
    /// The last sign of progress.
    since: Instant,
}

/// A peer's endpoint for reads, as ours knows it.
#[derive(Clone, Copy)]
struct Door {
    generation: u32,
    address: fi_addr_t,
    /// A read through it has failed, after which a provider may never connect to it again.
    is_spoilt: bool,
}

#[derive(Default)]
pub struct Reads {
    queues: FxHashMap<Peer, Queue>,
    doors: FxHashMap<Peer, Door>,
    /// When to post again what the provider refused.
    retry_at: Option<Instant>,
    batch: Vec<Completion<Piece>>,
    pool: Pool,
}

impl Reads {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.queues.is_empty()
    }

    pub fn peers(&self) -> Vec<Peer> {
        self.queues.keys().copied().collect()
    }

    /// Whether the provider holds a piece that is read from this generation of the peer's.
    pub fn has_pieces(&self, peer: Peer, generation: u32) -> bool {
        let is_posted = |read: &Read| read.pieces > 0 && read.generation == generation;
        self.queues.get(&peer).is_some_and(|queue| queue.reads.iter().any(is_posted))
    }

    pub fn deregister(&mut self) {
        self.queues.values_mut().flat_map(|it| &mut it.reads).for_each(|read| read.region = None);
        self.pool.deregister();
    }
}

/// The same as `access`, but through a buffer that it fits.
fn stand_in(buffer: Buffer, access: Access) -> Access {
    let bytes = buffer.bytes.part(0, access.bytes().len());
    match access {
        Access::Put(from) => {
            bytes.fill_from(from);
            Access::Put(bytes.as_source())
        }
        Access::Get(_) => Access::Get(bytes),
    }
}

impl Fabric {
    pub(super) fn start_read(
        &mut self,
        peer: Peer,
        RemoteKey([address, len, key, name]): RemoteKey,
        into: Sink<'static>,
        id: ReadId,
    ) -> Result<(), Declined> {
        if !(1..=len).contains(&(into.len() as u64)) || address.checked_add(len).is_none() {
            return Err(Declined);
        }
        self.start_transfer(peer, Errand::Read(id), Access::Get(into), (address, key, name as u32))
    }

    pub(super) fn start_transfer(
        &mut self,
        peer: Peer,
        errand: Errand,
        local: Access,
        (address, key, generation): (u64, u64, u32),
    ) -> Result<(), Declined> {
        let link = self.links.get(peer).ok_or(Declined)?;
        if !link.is_up || is_older(generation, link.generation) {
            return Err(Declined);
        }
        if self.transfers.quarantined_until.is_some_and(|time| Instant::now() < time) {
            return Err(Declined);
        }
        let door = self.transfers.reads.doors.get(&peer);
        if door.is_some_and(|door| door.is_spoilt && door.generation == generation) {
            if self.transfers.is_busy() {
                return Err(Declined);
            }
            self.retire();
        }
        let mut region = None;
        if self.open_for_reads().ok_or(Declined)?.domain.registers_local_memory() {
            let bytes = local.bytes();
            let purpose = if let Access::Put(_) = local { Purpose::Put } else { Purpose::Sink };
            region = self.lasting_region(bytes);
            if region.is_none() && bytes.len() > BUFFER_BYTES {
                let found = self.transfers.windows.around(bytes);
                region = found.or_else(|| self.register_for_transfer(bytes, purpose));
                region.as_ref().ok_or(Declined)?;
            }
            self.transfers.endpoint.as_ref().ok_or(Declined)?;
        }
        let now = Instant::now();
        self.start_ticking(now);
        let new = || Queue { reads: VecDeque::new(), pieces: 0, since: now };
        let queue = self.transfers.reads.queues.entry(peer).or_insert_with(new);
        queue.reads.push_back(Read {
            errand,
            local,
            region,
            bounce: None,
            address,
            key,
            generation,
            asked: 0,
            pieces: 0,
            has_failed: false,
        });
        self.post_reads(peer);
        Ok(())
    }

    /// Posts as many pieces as the peer's share of the provider's queue allows.
    pub(super) fn post_reads(&mut self, peer: Peer) {
        match self.try_to_post(peer) {
            Ok(()) => {}
            Err(Refusal::Again) => {
                let (now, reads) = (Instant::now(), &mut self.transfers.reads);
                let since = reads.queues.get(&peer).map_or(now, |queue| queue.since);
                let time = now + pause(now - since, RETRY_PAUSES);
                self.alarm
                    .ring_by(*reads.retry_at.insert(reads.retry_at.unwrap_or(time).min(time)));
                self.counters.retries += 1;
            }
            Err(Refusal::Failed(error)) => self.on_failed_read(peer, error),
        }
    }

    fn try_to_post(&mut self, peer: Peer) -> Result<(), Refusal> {
        let Reads { queues, doors, pool, .. } = &mut self.transfers.reads;
        let (Some(queue), Some(link), Some(endpoint)) =
            (queues.get_mut(&peer), self.links.get(peer), &mut self.transfers.endpoint)
        else {
            return Ok(());
        };
        let unasked = |read: &&mut Read| !read.has_failed && !read.is_asked_for();
        for read in queue.reads.iter_mut().filter(unasked) {
            // The door is on its way.
            let Some(name) = link.door.as_ref().filter(|_| read.generation == link.generation)
            else {
                return Ok(());
            };
            let door = match doors.get(&peer).filter(|door| door.generation == read.generation) {
                Some(&door) => door,
                None => {
                    let address =
                        endpoint.resolve(name).map_err(|_| Refusal::Failed(libc::EINVAL))?;
                    let door = Door { generation: read.generation, address, is_spoilt: false };
                    *doors.entry(peer).insert_entry(door).get()
                }
            };
            let is_short = read.local.bytes().len() <= BUFFER_BYTES;
            let most = if is_short { SHORT_PIECES_IN_FLIGHT } else { PIECES_IN_FLIGHT };
            while !read.is_asked_for() {
                if queue.pieces >= most.min(endpoint.free_slots()) {
                    return if queue.pieces > 0 { Ok(()) } else { Err(Refusal::Again) };
                }
                let piece =
                    read.local.part(read.asked, PIECE_BYTES.min(endpoint.domain.max_message));
                let mut local =
                    (piece, read.region.as_deref().map_or(null_mut(), Region::descriptor));
                let mut bounce = None;
                if read.region.is_none() && endpoint.domain.registers_local_memory() {
                    let buffer = pool.take(endpoint).map_err(|_| Refusal::Failed(libc::ENOMEM))?;
                    (local, bounce) = ((stand_in(buffer, piece), buffer.descriptor), Some(buffer));
                }
                let remote = (door.address, read.address + read.asked as u64, read.key);
                // SAFETY: a read ends only when it has no pieces, or the endpoint is closed. Its
                // buffer is given back only then.
                unsafe { endpoint.transfer(local, remote, Piece(peer, read.errand)) }
                    .inspect_err(|_| bounce.into_iter().for_each(|it| pool.give_back(it)))?;
                let len = piece.bytes().len();
                self.counters.inline_puts +=
                    u64::from(matches!(piece, Access::Put(_)) && endpoint.injects_put(len));
                read.bounce = bounce;
                read.asked += len;
                read.pieces += 1;
                queue.pieces += 1;
            }
        }
        Ok(())
    }

    /// Drives the endpoint for reads, which also serves peers'. Says whether anything completed.
    pub(super) fn harvest_reads(&mut self) -> bool {
        let (endpoint, batch) = (&mut self.transfers.endpoint, &mut self.transfers.reads.batch);
        if !endpoint.as_mut().is_some_and(|endpoint| endpoint.harvest(batch)) {
            return false;
        }
        let mut batch = std::mem::take(batch);
        self.counters.completions += batch.len() as u64;
        batch.drain(..).for_each(|completion| self.on_piece(completion));
        self.transfers.reads.batch = batch;
        true
    }

    fn on_piece(&mut self, Completion { tag: Piece(peer, errand), result }: Completion<Piece>) {
        let Reads { queues, doors, pool, .. } = &mut self.transfers.reads;
        let Some(queue) = queues.get_mut(&peer) else { return };
        let Some(index) = queue.reads.iter().position(|read| read.errand == errand) else { return };
        let read = &mut queue.reads[index];
        (queue.pieces, read.pieces, queue.since) =
            (queue.pieces - 1, read.pieces - 1, Instant::now());
        read.has_failed |= result.is_err();
        // One loss stands for all through a door, and a door that has closed serves nothing.
        let is_open = self.links.get(peer).is_some_and(|link| link.generation == read.generation);
        let door =
            doors.get_mut(&peer).filter(|door| is_open && door.generation == read.generation);
        let is_loss =
            result.is_err() && door.is_some_and(|it| !std::mem::replace(&mut it.is_spoilt, true));
        if read.pieces == 0 && (read.has_failed || read.is_asked_for()) {
            let whole = !read.has_failed;
            if let Some(buffer) = read.bounce {
                if let (true, Access::Get(into)) = (whole, read.local) {
                    into.fill_from(buffer.bytes.as_source());
                }
                pool.give_back(buffer);
            }
            match whole {
                true => self.counters.count_whole(errand, read.local),
                false => read.note_loss(self.links.get(peer)),
            }
            self.ready.push_back((peer, Ready::Ended { errand, whole }));
            self.remove_read(peer, index);
        }
        match result {
            Err(error) if is_loss => {
                self.count_loss(peer);
                self.on_failed_read(peer, error);
            }
            _ => self.post_reads(peer),
        }
    }

    /// A break must follow, which tells the owner that its provider may still be sending.
    pub(super) fn count_loss(&mut self, peer: Peer) {
        if let Some(link) = self.links.get(peer) {
            link.losses.count = link.losses.count.get().wrapping_add(1).into();
            link.losses.generation = link.generation.into();
        }
    }

    fn remove_read(&mut self, peer: Peer, index: usize) {
        let queues = &mut self.transfers.reads.queues;
        if queues
            .get_mut(&peer)
            .is_some_and(|it| it.reads.remove(index).and(it.reads.front()).is_none())
        {
            queues.remove(&peer);
        }
    }

    #[cold]
    fn on_failed_read(&mut self, peer: Peer, error: i32) {
        tracing::debug!(peer, error, "a read failed");
        self.break_connection(peer);
        self.alarm.ring();
    }

    /// Fails the reads from a peer, or only those of generations `before` one. Those that the provider
    /// holds end when it lets go of them.
    pub(super) fn fail_reads(&mut self, peer: Peer, before: Option<u32>) {
        let Some(queue) = self.transfers.reads.queues.get_mut(&peer) else { return };
        queue.reads.retain_mut(|read| {
            if before.is_some_and(|newest| !is_older(read.generation, newest)) {
                return true;
            }
            read.has_failed = true;
            if read.pieces == 0 {
                read.note_loss(self.links.get(peer));
                self.ready.push_back((peer, Ready::Ended { errand: read.errand, whole: false }));
            }
            read.pieces > 0
        });
        if queue.reads.is_empty() {
            self.transfers.reads.queues.remove(&peer);
        }
    }

    /// Once the endpoint is closed.
    pub(super) fn end_all_reads(&mut self) {
        for (peer, queue) in std::mem::take(&mut self.transfers.reads).queues {
            for read in queue.reads {
                read.note_loss(self.links.get(peer));
                self.ready.push_back((peer, Ready::Ended { errand: read.errand, whole: false }));
            }
        }
    }

    pub(super) fn stop_transfer(&mut self, peer: Peer, errand: Errand) {
        // A read that has already ended needs no break.
        self.harvest_all();
        let reads = self.transfers.reads.queues.get(&peer).map(|queue| &queue.reads);
        match reads.and_then(|reads| reads.iter().enumerate().find(|(_, it)| it.errand == errand)) {
            Some((index, Read { pieces: 0, .. })) => self.remove_read(peer, index),
            Some(_) => self.retire(),
            None => {}
        }
        let is_its_end = |(from, ready): &(Peer, Ready)| {
            *from == peer && matches!(ready, Ready::Ended { errand: it, .. } if *it == errand)
        };
        if let Some(index) = self.ready.iter().position(is_its_end) {
            self.ready.remove(index);
        }
    }

    pub(super) fn retry_reads(&mut self, now: Instant) {
        let reads = &mut self.transfers.reads;
        if reads.retry_at.take_if(|time| *time <= now).is_some() {
            reads.peers().into_iter().for_each(|peer| self.post_reads(peer));
        } else if let Some(time) = reads.retry_at {
            self.alarm.ring_by(time);
        }
    }

    pub(super) fn check_on_reads(&mut self, now: Instant) {
        for peer in self.transfers.reads.peers() {
            let Some(queue) = self.transfers.reads.queues.get(&peer) else { continue };
            let has_failed = queue.reads.front().is_some_and(|read| read.has_failed);
            if now.saturating_duration_since(queue.since)
                > if has_failed { GRACE } else { self.timers.patience }
            {
                self.counters.deadlines_passed += 1;
                match queue.pieces {
                    0 => self.on_failed_read(peer, libc::ETIMEDOUT),
                    _ => self.retire(),
                }
            }
        }
    }
}
