//! What a job's ranks on one host share, whatever rails they use: who is here, who has gone, and
//! the means to wake each other.

mod board;
mod cores;
mod cover;
mod doorbell;
mod error;
mod identity;
mod life;
mod meeting;
mod memfd;
mod newcomers;
mod process;
mod record;
mod seat;
mod sentinel;
mod sleep;
mod stat;
mod subject;
mod sync;
mod thread;

use std::os::fd::RawFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use staunch_core::Peer;

pub use self::board::MAX_SLOTS as MAX_LOCAL_RANKS;
pub(crate) use self::board::{Board, RINGS_OFFSET, Shared, Slot};
use self::doorbell::Doorbell;
pub use self::error::HostError;
use self::error::failed_to;
use self::life::State;
pub(crate) use self::memfd::Memfd;
pub use self::newcomers::Seating;
pub use self::process::Process;
pub use self::record::{Cause, Testimony};
use self::seat::Seat;
use self::sentinel::Sentinel;
pub use self::stat::Stat;
pub use self::subject::Subject;
pub use self::thread::{running as quiet_threads, spawn as spawn_quietly};

/// Far longer than a store can stay hidden in its core's buffer.
///
/// On an x86-64 host that is not crowded, a sender has no fence between committing a frame and
/// checking whether the receiver is looking. A receiver that stops looking pays instead: it says so,
/// and looks once more after this long. No memory model promises this, so other processors fence.
pub(crate) const SETTLE: Duration = Duration::from_micros(250);

/// How a rank on this host went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Departure {
    /// It was killed, exited, called `exec` or dropped its [`Host`] without leaving.
    Died,
    /// It called [`Host::leave`].
    Finalized,
}

/// The right to sleep until the next wake. Dropping it cancels the sleep.
#[derive(Debug)]
#[must_use]
pub struct Ticket {
    armed: u32,
    /// No sender can have missed the request to be woken.
    settled: bool,
}

/// A rank that is on the board while others may still be arriving.
pub struct Joining {
    server: Option<meeting::Server>,
    sentinel: Sentinel,
    seat: Arc<Seat>,
    me: Peer,
    job_size: u32,
    spares: u32,
}

impl Joining {
    /// The job's last so many processes sleep unless a rank has died, and so need no cores.
    pub fn with_spares(self, spares: u32) -> Self {
        Self { spares, ..self }
    }

    /// Fixes the set of local ranks. Call it once every rank of the job has returned from
    /// [`Host::join`].
    pub fn finish(self) -> Result<Host, HostError> {
        let Self { server, sentinel, seat, me, job_size, spares } = self;
        drop(server);
        let slots = seat.board.slots();
        let mut locals = Vec::with_capacity(slots.len());
        for (index, slot) in slots.iter().enumerate() {
            if slot.life.state() == State::Vacant {
                return Err(HostError::Incomplete);
            }
            match slot.peer.load(Relaxed) {
                rank if rank < job_size => locals.push((rank, index)),
                rank => return Err(HostError::NotInJob { rank, size: job_size }),
            }
        }
        let ranks = slots.iter().filter(|slot| slot.peer.load(Relaxed) + spares < job_size);
        let mut cores: Vec<_> = ranks.map(|slot| &slot.cores).collect();
        if cores.is_empty() {
            cores.extend(slots.iter().map(|slot| &slot.cores));
        }
        let crowded = cores::crowded(&cores);
        let charter = seat.board.charter();
        charter.founders.store(slots.len() as u32, Relaxed);
        charter.is_crowded.store(crowded.into(), Relaxed);
        charter.is_rationed.store(cores::rationed(&cores).into(), Relaxed);
        charter.is_only_host.store((slots.len() == job_size as usize).into(), Relaxed);
        let local_index = locals.iter().filter(|&&(peer, _)| peer < me).count() as u32;
        seat.change_locals(|known| *known = locals);
        sentinel.watch();
        Ok(Host::new(seat, sentinel, me, job_size, local_index))
    }
}

/// One rank's view of the ranks of its job on this host.
pub struct Host {
    departures: Shared<AtomicU32>,
    own: Shared<Slot>,
    /// The value of the sleep word that has stayed armed for [`SETTLE`].
    settled: AtomicU32,
    rings_taken: AtomicBool,
    me: Peer,
    local_index: u32,
    job_size: u32,
    crowded: bool,
    sentinel: Sentinel,
    seat: Arc<Seat>,
}

impl Host {
    fn new(seat: Arc<Seat>, sentinel: Sentinel, me: Peer, job_size: u32, local_index: u32) -> Self {
        Self {
            departures: seat.board.departures(),
            own: seat.board.share_slot(seat.index),
            settled: AtomicU32::new(0),
            rings_taken: AtomicBool::new(false),
            crowded: seat.board.charter().is_crowded.load(Relaxed) != 0,
            me,
            local_index,
            job_size,
            sentinel,
            seat,
        }
    }

    /// Meets the ranks in this network namespace that give the same `job`, a random number. From
    /// now on they notice this process's death.
    pub fn join(job: u64, me: Peer, job_size: u32) -> Result<Joining, HostError> {
        if me >= job_size {
            return Err(HostError::NotInJob { rank: me, size: job_size });
        }
        let doorbell = Doorbell::bind(job, me)?;
        let (file, server) = meeting::meet(job)?;
        let board = Board::open(file)?;
        board.charter().key.store(Self::key(job), Relaxed);
        let index = board.claim()?;
        let seat = Arc::new(Seat::take(board, index, doorbell, me)?);
        let sentinel = Sentinel::start(seat.clone()).map_err(failed_to("start the sentinel"))?;
        Ok(Joining { server, sentinel, seat, me, job_size, spares: 0 })
    }

    /// Whether `peer` is on this host, as this rank itself is.
    pub fn is_local(&self, peer: Peer) -> bool {
        self.slot_of(peer).is_some()
    }

    /// How many ranks started on this host.
    pub fn local_count(&self) -> u32 {
        self.board().charter().founders.load(Relaxed)
    }

    /// Whether the job started on no other host.
    pub fn is_only_host(&self) -> bool {
        self.board().charter().is_only_host.load(Relaxed) != 0
    }

    /// The local ranks, in order.
    pub fn local_ranks(&self) -> impl Iterator<Item = Peer> + use<> {
        self.locals().into_iter().map(|(peer, _)| peer)
    }

    /// How many of them had a lower rank than this one at the start. A newcomer has its slot's number.
    pub fn local_index(&self) -> u32 {
        self.local_index
    }

    /// Whether the local ranks outnumbered their cores when they joined. All get the same answer.
    #[inline]
    pub fn crowded(&self) -> bool {
        self.crowded
    }

    /// Whether a CPU quota is what crowds them. A yield then finds its core free, and is a spin.
    pub fn is_rationed(&self) -> bool {
        self.board().charter().is_rationed.load(Relaxed) != 0
    }

    /// How many local ranks have departed, until the job grows. When it changes, [`Self::departed`] has news.
    #[inline]
    pub fn departures(&self) -> u32 {
        self.departures.load(Acquire)
    }

    /// The other local ranks that have departed, in rank order. [`Self::testimony`] says more.
    pub fn departed(&self) -> impl Iterator<Item = (Peer, Departure)> {
        self.locals().into_iter().filter(|&(peer, _)| peer != self.me).filter_map(|(peer, slot)| {
            match self.board().slot(slot).life.state() {
                State::Vacant | State::Present => None,
                State::Finalized => Some((peer, Departure::Finalized)),
                State::Abandoned | State::Died => Some((peer, Departure::Died)),
            }
        })
    }

    /// Whether nothing is left of a local rank that could still use a rail: its process has wholly
    /// gone, or has dropped its host. It does not block.
    pub fn has_exited(&self, peer: Peer) -> bool {
        let Some(slot) = self.slot_of(peer).map(|slot| self.board().slot(slot)) else {
            return false;
        };
        !slot.life.is_held()
            && (slot.life.state() == State::Abandoned
                || slot
                    .holder(&self.own)
                    .is_ok_and(|process| process.is_none_or(|process| process.has_exited())))
    }

    /// Announces any death that has gone unnoticed because its observer is stopped, by a signal or
    /// a debugger. Sleeps that time out and the keeper's turns do this.
    pub fn audit(&self) {
        // Once this rank has left, no one waits for it before a slot is given to another.
        if !self.own.life.has_departed() {
            let locals = self.seat.locals();
            locals.iter().for_each(|&(_, slot)| self.seat.inspect(self.board().slot(slot), None));
        }
    }

    /// Marks this rank as finalized, so that its exit is no death, and wakes the others' callers.
    pub fn leave(&self) {
        self.sentinel.depart(State::Finalized);
    }

    /// Asks to be woken by frames, room and departures. Look for all three once more, then
    /// [`Self::sleep`].
    pub fn prepare_sleep(&self) -> Ticket {
        let armed = self.own.sleep.arm();
        Ticket { armed, settled: self.crowded || self.settled.load(Acquire) == armed }
    }

    /// Sleeps until a wake that follows the ticket, or the timeout if there is one. It may return
    /// early, and the first sleep after a wake does: look for work and take a new ticket.
    pub fn sleep(&self, ticket: Ticket, timeout: impl Into<Option<Duration>>) {
        let timeout = timeout.into();
        if ticket.settled || timeout.is_some_and(|timeout| timeout < SETTLE) {
            if self.own.sleep.sleep(ticket.armed, timeout) {
                self.audit();
            }
        } else if self.own.sleep.sleep(ticket.armed, Some(SETTLE)) {
            self.settled.store(ticket.armed, Release);
        }
    }

    /// Runs `pause`, a sleep or a yield, during which urgent frames and deaths do not ring the
    /// keeper. `true` means that some came, and the caller must take them in.
    #[inline]
    pub fn cover(&self, pause: impl FnOnce()) -> bool {
        self.own.cover.begin();
        pause();
        self.own.cover.end()
    }

    /// Wakes this rank's sleeping callers. It has no fence: make the news under a lock that they
    /// take after [`Self::prepare_sleep`].
    #[inline]
    pub fn wake_self(&self) {
        self.own.sleep.wake();
    }

    /// The descriptor that urgent frames, deaths and [`Self::ring_own_keeper`] make readable.
    pub fn doorbell(&self) -> RawFd {
        self.seat.doorbell.descriptor()
    }

    /// Makes [`Self::doorbell`] readable.
    pub fn ring_own_keeper(&self) {
        self.ring_keeper(&self.own);
    }

    /// Quiets [`Self::doorbell`]. Look for work afterwards.
    pub fn answer_doorbell(&self) {
        self.seat.doorbell.answer(&self.own);
    }

    pub(crate) fn ring_keeper(&self, slot: &Slot) {
        self.seat.doorbell.ring(slot);
    }

    /// Ends a rank that has corrupted shared memory, so that no one waits for it.
    pub(crate) fn condemn(&self, slot: &Slot) {
        tracing::error!(rank = slot.peer.load(Relaxed), "ending a rank whose ring is corrupt");
        self.seat.announce(slot, State::Died, None);
    }

    /// Whether this is a forked child's copy, whose drop must leave the rank's things alone.
    pub(crate) fn is_forked(&self) -> bool {
        self.sentinel.is_forked()
    }

    /// True once: a ring's two ends cannot start again.
    pub(crate) fn take_rings(&self) -> bool {
        !self.rings_taken.swap(true, Relaxed)
    }

    pub(crate) fn board(&self) -> &Board {
        &self.seat.board
    }

    pub(crate) fn job_size(&self) -> u32 {
        self.job_size
    }

    pub(crate) fn own_slot(&self) -> usize {
        self.seat.index
    }

    pub(crate) fn slot_of(&self, peer: Peer) -> Option<usize> {
        let locals = self.seat.locals();
        Some(locals[locals.binary_search_by_key(&peer, |&(peer, _)| peer).ok()?].1)
    }

    /// Each local rank and its slot.
    pub(crate) fn locals(&self) -> Vec<(Peer, usize)> {
        self.seat.locals().clone()
    }
}
