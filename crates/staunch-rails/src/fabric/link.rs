//! What the rail knows of one peer.

use std::time::Instant;

use rustc_hash::FxHashMap;
use staunch_core::{Peer, RankSet};
use staunch_libfabric_sys::fi_addr_t;

use super::shares::Holding;
use super::tuning::WINDOW;
use super::wire::{Challenge, Losses};

/// The frames of one connection, counted from its start. The counts wrap.
#[derive(Default)]
pub struct Flow {
    pub sent: u16,
    /// Of those, the ones that the peer is known to hold, and to have passed to its engine.
    pub arrived_there: u16,
    pub taken_there: u16,
    pub arrived: u16,
    pub taken: u16,
    /// What the peer has been told of those two.
    pub told_arrived: u16,
    pub told_taken: u16,
    /// Frames that completed before an earlier one, by number.
    pub early: FxHashMap<u16, Box<[u8]>>,
}

impl Flow {
    #[inline]
    pub fn has_room(&self) -> bool {
        self.sent.wrapping_sub(self.taken_there) < WINDOW
    }

    /// Takes the peer's count of frames taken, and says whether it is news.
    #[inline]
    pub fn on_taken(&mut self, taken: u16) -> bool {
        self.on_arrived(taken);
        advance(&mut self.taken_there, taken, self.sent)
    }

    #[inline]
    pub fn on_arrived(&mut self, arrived: u16) -> bool {
        advance(&mut self.arrived_there, arrived, self.sent)
    }

    /// Whether a frame with this number is yet to come, and within the window.
    #[inline]
    pub fn expects(&self, number: u16) -> bool {
        let place = number.wrapping_sub(self.taken);
        (self.arrived.wrapping_sub(self.taken)..WINDOW).contains(&place)
    }
}

/// Moves `count` on to `to`, unless that is stale or beyond `limit`.
#[inline]
fn advance(count: &mut u16, to: u16, limit: u16) -> bool {
    let is_news = to.wrapping_sub(*count).wrapping_sub(1) < limit.wrapping_sub(*count);
    if is_news {
        *count = to;
    }
    is_news
}

/// The rail's own messages that wait to be sent.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Debts {
    pub hello: bool,
    pub door: bool,
    pub probe: bool,
    pub ack: bool,
}

#[derive(Default)]
pub struct Link {
    /// Absent if the peer has none that can be used.
    pub address: Option<fi_addr_t>,
    pub ours: Challenge,
    pub theirs: Option<Challenge>,
    /// Each message after the hellos carries its direction's token.
    pub token_out: u64,
    pub token_in: u64,
    pub is_up: bool,
    /// A send waits for the connection.
    pub is_wanted: bool,
    /// A break has yet to be reported.
    pub is_broken: bool,
    /// A send was refused, so a sleeper may wait for room.
    pub was_full: bool,
    pub flow: Flow,
    pub debts: Debts,
    pub holding: Holding,

    /// The rail awaits something from the peer, and has seen no progress since then.
    pub waiting_since: Option<Instant>,
    /// There has been progress since the last tick.
    pub has_advanced: bool,
    /// The peer has answered, and lacked a frame, since then.
    pub lacking_since: Option<Instant>,
    /// The provider has said "try again" since then.
    pub refused_since: Option<Instant>,
    pub retry_at: Option<Instant>,
    /// Frames do not ask the provider before the retry, since each try may start a connection.
    pub is_resting: bool,

    /// Exposures to the peer, on the present endpoint for reads.
    pub exposures: usize,
    /// The generation whose door the peer has been sent on this connection.
    pub told_generation: Option<u32>,
    /// The newest generation of the peer's endpoint for reads, and its name once known.
    pub generation: u32,
    pub door: Option<Vec<u8>>,
    /// Of this end's reads from the peer, and the count of the peer's from this end.
    pub losses: Losses,
    pub losses_there: u32,
    /// One more than the generation of the peer's to which a put was last lost, or 0.
    pub lost_puts: u64,
}

impl Link {
    #[inline]
    pub fn takes_frames(&self) -> bool {
        self.is_up & !self.is_broken & !self.debts.hello & !self.is_resting
    }
}

/// Links by peer, each made on first use.
pub struct Links {
    slots: Vec<Option<Box<Link>>>,
    closed: RankSet,
    /// The peers that have one.
    pub open: Vec<Peer>,
}

impl Links {
    pub fn new(size: u32) -> Self {
        let slots = (0..size).map(|_| None).collect();
        Self { slots, closed: RankSet::default(), open: Vec::new() }
    }

    pub fn grow(&mut self, size: u32) {
        self.slots.resize_with(self.slots.len().max(size as usize), || None);
    }

    #[inline]
    pub fn get(&mut self, peer: Peer) -> Option<&mut Link> {
        self.slots.get_mut(peer as usize)?.as_deref_mut()
    }

    pub fn all(&self) -> impl Iterator<Item = &Link> {
        self.open.iter().filter_map(|&peer| self.slots[peer as usize].as_deref())
    }

    pub fn is_unused(&self, peer: Peer) -> bool {
        matches!(self.slots.get(peer as usize), Some(None)) && !self.closed.contains(peer)
    }

    pub fn insert(&mut self, peer: Peer, link: Link) {
        self.slots[peer as usize] = Some(Box::new(link));
        self.open.push(peer);
    }

    pub fn close(&mut self, peer: Peer) {
        self.slots[peer as usize] = None;
        self.closed.insert(peer);
        self.open.retain(|&other| other != peer);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_wrap_and_ignore_what_is_stale_or_impossible() {
        let start = u16::MAX - 1;
        let mut flow =
            Flow { sent: 3, arrived_there: start, taken_there: start, ..Flow::default() };
        assert!(!flow.on_taken(start) && !flow.on_taken(4) && !flow.on_taken(start - 1));
        assert!(flow.on_arrived(2) && flow.on_taken(1) && !flow.on_taken(0));
        assert_eq!((flow.arrived_there, flow.taken_there), (2, 1));
    }

    #[test]
    fn only_new_frames_within_the_window_are_expected() {
        let flow = Flow { taken: u16::MAX, arrived: 1, ..Flow::default() };
        let expected: Vec<_> = (0..=u16::MAX).filter(|&number| flow.expects(number)).collect();
        assert_eq!(expected, Vec::from_iter(1..WINDOW - 1));
    }
}
