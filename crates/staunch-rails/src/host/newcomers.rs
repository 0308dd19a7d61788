//! How a process comes to the board after the job has started, and how slots are used again.
//!
//! The launcher alone gives out slots then. It takes one back once its process has wholly gone and
//! every rank has [released](Host::release) it.

use std::fs;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use staunch_core::Peer;

use super::Host;
use super::board::Board;
use super::doorbell::Doorbell;
use super::error::{HostError, failed_to};
use super::memfd::Memfd;
use super::seat::Seat;
use super::sentinel::Sentinel;

/// The launcher's hold on a board. Its descriptor is the board's file.
pub struct Seating {
    board: Board,
    vacant: Vec<u32>,
}

impl Seating {
    /// Takes the file that [`Host::place`] gave.
    pub fn open(file: OwnedFd) -> Result<Self, HostError> {
        Ok(Self { board: Board::open(Memfd(file.into()))?, vacant: Vec::new() })
    }

    /// What [`Host::key`] gives on this host.
    pub fn key(&self) -> u64 {
        self.board.charter().key.load(Relaxed)
    }

    /// An empty slot, for [`Host::enter`].
    pub fn assign(&mut self) -> Result<u32, HostError> {
        self.board.charter().has_grown.store(1, SeqCst);
        let Some(slot) = self.vacant.pop() else { return Ok(self.board.claim()? as u32) };
        self.board.wipe(slot as usize).map_err(failed_to("clear a slot"))?;
        Ok(slot)
    }

    /// Takes back a slot that no process looks at any more.
    pub fn vacate(&mut self, slot: u32) {
        self.vacant.push(slot);
    }
}

impl AsFd for Seating {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.board.file.0.as_fd()
    }
}

impl Host {
    /// The same for all processes that would meet if they gave `job` to [`Self::join`].
    pub fn key(job: u64) -> u64 {
        // A kernel without network namespaces has no such file.
        job ^ fs::metadata("/proc/thread-self/ns/net").map_or(0, |file| file.ino())
    }

    /// Takes a slot that a [`Seating`] assigned. It knows no other rank until the first roster.
    pub fn enter(job: u64, me: Peer, file: OwnedFd, slot: u32) -> Result<Self, HostError> {
        let (board, doorbell) = (Board::open(Memfd(file.into()))?, Doorbell::bind(job, me)?);
        let seat = Arc::new(Seat::take(board, slot as usize, doorbell, me)?);
        let sentinel = Sentinel::start(seat.clone()).map_err(failed_to("start the sentinel"))?;
        Ok(Self::new(seat, sentinel, me, me + 1, slot))
    }

    /// Whether slots have been given out since the job started.
    pub(crate) fn has_grown(&self) -> bool {
        self.board().charter().has_grown.load(SeqCst) != 0
    }

    /// Counts more ranks as local, each with its slot.
    pub(crate) fn admit(&self, arrivals: &[(Peer, usize)]) {
        if !arrivals.is_empty() {
            self.seat.change_locals(|locals| locals.extend(arrivals));
            // One may have departed already.
            self.departures.fetch_add(1, SeqCst);
        }
        self.sentinel.watch();
    }

    /// Forgets a local rank, and never looks at its slot again.
    pub(crate) fn release(&self, peer: Peer) {
        self.seat.change_locals(|locals| locals.retain(|&(local, _)| local != peer));
    }
}
