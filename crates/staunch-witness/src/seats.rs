//! The launcher's hold on each host's board, and who has which slot.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use staunch_core::{Peer, Place};
use staunch_rails::Seating;

use crate::message::NoSeat;

#[derive(Default)]
pub(crate) struct Seats {
    /// By inode.
    boards: BTreeMap<u64, Seating>,
    /// Each process's board and slot.
    taken: BTreeMap<Peer, (u64, u32)>,
    /// The boards in the order of their lowest ranks, which is how ranks label hosts.
    hosts: Vec<u64>,
}

impl Seats {
    /// Notes where a rank that has registered sits.
    pub fn note(&mut self, peer: Peer, board: &OwnedFd, slot: u32) {
        let Ok(inode) = rustix::fs::fstat(board).map(|stat| stat.st_ino) else { return };
        if !self.boards.contains_key(&inode) {
            let seating = board.try_clone().ok().and_then(|file| Seating::open(file).ok());
            self.boards.extend(seating.map(|seating| (inode, seating)));
        }
        self.taken.insert(peer, (inode, slot));
    }

    /// Call it first for the founders, in order.
    pub fn place(&mut self, peer: Peer) -> Option<Place> {
        let &(board, seat) = self.taken.get(&peer)?;
        if !self.hosts.contains(&board) {
            self.hosts.push(board);
        }
        Some(Place { host: self.hosts.iter().position(|&it| it == board)? as u32, seat })
    }

    pub fn assign(&mut self, peer: Peer, key: u64) -> Result<(u32, BorrowedFd<'_>), NoSeat> {
        let found = self.boards.iter_mut().find(|(_, seating)| seating.key() == key);
        let (&board, seating) = found.ok_or(NoSeat::OtherHost)?;
        let slot = seating.assign().map_err(|_| NoSeat::Full)?;
        self.taken.insert(peer, (board, slot));
        Ok((slot, Seating::as_fd(seating)))
    }

    /// Lets go of the boards on which no one is noted any more, and labels the others afresh.
    pub fn forget_hosts(&mut self) {
        self.hosts.clear();
        self.boards.retain(|board, _| self.taken.values().any(|(taken, _)| taken == board));
    }

    pub fn vacate(&mut self, peer: Peer) {
        if let Some((board, slot)) = self.taken.remove(&peer) {
            self.boards.entry(board).and_modify(|seating| seating.vacate(slot));
        }
    }
}
