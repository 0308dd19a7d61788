//! Keys that were voided while a peer held them. A provider that chooses keys may hand out the same
//! door and key again, and a late read would then fetch other memory, and end whole.

use staunch_core::Peer;

use super::wire::is_older;

/// A hash of a door, and a key.
pub type Mark = (u64, u64);

/// Each mark with its holder, and the generation that it was of.
#[derive(Default)]
pub struct Voided(Vec<(Mark, Peer, u32)>);

impl Voided {
    pub fn insert(&mut self, mark: Mark, holder: Peer, generation: u32) {
        if !self.0.contains(&(mark, holder, generation)) {
            self.0.push((mark, holder, generation));
        }
    }

    /// For marks that are known to be new.
    pub fn extend(&mut self, mark: Mark, holders: &[Peer], generation: u32) {
        self.0.extend(holders.iter().map(|&holder| (mark, holder, generation)));
    }

    pub fn contains(&self, mark: Mark) -> bool {
        self.0.iter().any(|&(other, ..)| other == mark)
    }

    /// A peer that `knows` of a generation has failed its reads of earlier ones, and starts no more.
    /// The marks of one that never says so stay, since it may only be cut off.
    pub fn forget(&mut self, peer: Peer, knows: u32) {
        self.0.retain(|&(_, holder, generation)| holder != peer || !is_older(generation, knows));
    }
}
