//! The lanes that lead to one rank. Every turn looks at them, so they are found by bit masks.

use std::collections::VecDeque;

use staunch_core::Peer;
use staunch_core::rail::{Header, Path};

const MOST_PATHS: u32 = 2;

/// Frames that a lane holds.
const ROOM: usize = 16;

pub struct Frame {
    /// When it can arrive.
    pub due: u64,
    pub header: Header,
    pub payload: Vec<u8>,
}

#[derive(Default)]
pub struct Lane {
    pub frames: VecDeque<Frame>,
    is_dialled: bool,
    is_broken: bool,
    /// The sender has yet to be told that it broke.
    pub is_unreported: bool,
}

pub struct Inbox {
    /// By sender, and then by path. Each mask has a bit for each.
    lanes: Vec<Lane>,
    occupied: u64,
    cut: u64,
}

fn index(from: Peer, path: Path) -> usize {
    assert!(u32::from(path) < MOST_PATHS);
    (from * MOST_PATHS + u32::from(path)) as usize
}

impl Inbox {
    pub fn new(size: u32) -> Self {
        assert!(size * MOST_PATHS <= u64::BITS);
        let lanes = (0..size * MOST_PATHS).map(|_| Lane::default()).collect();
        Self { lanes, occupied: 0, cut: 0 }
    }

    pub fn lane(&mut self, from: Peer, path: Path) -> &mut Lane {
        &mut self.lanes[index(from, path)]
    }

    pub fn is_cut(&self, from: Peer, path: Path) -> bool {
        self.cut >> index(from, path) & 1 == 1
    }

    pub fn cut(&mut self, from: Peer, path: Path) {
        self.cut |= 1 << index(from, path);
    }

    pub fn heal(&mut self) {
        self.cut = 0;
    }

    /// Breaks a connection, which loses the frames in it. Says whether there was one.
    pub fn reset(&mut self, from: Peer, path: Path) -> bool {
        let lane = self.lane(from, path);
        let is_up = lane.is_dialled && !lane.is_broken;
        if is_up {
            lane.frames.clear();
            (lane.is_broken, lane.is_unreported) = (true, true);
            self.occupied &= !(1 << index(from, path));
        }
        is_up
    }

    /// Whether a lane takes another frame. One that has broken is dialled again, unless it `is_cut`.
    pub fn has_room(&mut self, from: Peer, path: Path, is_cut: bool) -> bool {
        let lane = self.lane(from, path);
        lane.is_dialled = true;
        lane.is_broken &= is_cut || lane.is_unreported;
        !lane.is_broken && lane.frames.len() < ROOM
    }

    pub fn push(&mut self, from: Peer, path: Path, frame: Frame) {
        self.lane(from, path).frames.push_back(frame);
        self.occupied |= 1 << index(from, path);
    }

    /// A frame that has arrived by `now` from a `wanted` sender.
    pub fn pop(&mut self, now: u64, wanted: impl Fn(Peer) -> bool) -> Option<(Peer, Frame)> {
        let mut open = self.occupied & !self.cut;
        while open != 0 {
            let at = open.trailing_zeros();
            open &= open - 1;
            let (from, frames) = (at / MOST_PATHS, &mut self.lanes[at as usize].frames);
            if let Some(frame) = frames.pop_front_if(|frame| frame.due <= now && wanted(from)) {
                self.occupied &= !(u64::from(frames.is_empty()) << at);
                return Some((from, frame));
            }
        }
        None
    }
}
