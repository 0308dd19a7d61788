//! What a rank publishes: for each open network rail its kind, a 16-bit length and its address.

use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxHashMap;
use staunch_core::Peer;

use super::choice::Kind;
use crate::Directory;

#[derive(Clone, Debug, Default)]
pub(super) struct Card(pub Vec<u8>);

impl Card {
    pub fn add(&mut self, kind: Kind, address: &[u8]) {
        self.0.push(kind as u8);
        self.0.extend((address.len() as u16).to_le_bytes());
        self.0.extend(address);
    }

    pub fn address(&self, kind: Kind) -> Option<&[u8]> {
        let mut rest = &self.0[..];
        loop {
            let (&[tag, low, high], tail) = rest.split_first_chunk()?;
            let (address, tail) = tail.split_at_checked(u16::from_le_bytes([low, high]).into())?;
            if tag == kind as u8 {
                return Some(address);
            }
            rest = tail;
        }
    }
}

/// The cards of the peers in use, which the choice of a route and the rails share, so that the
/// launcher is asked once for each.
#[derive(Clone)]
pub(super) struct Cards(Arc<Mutex<Fetched>>);

struct Fetched {
    directory: Directory,
    cards: FxHashMap<Peer, Card>,
}

impl Cards {
    pub fn new(directory: Directory) -> Self {
        Self(Arc::new(Mutex::new(Fetched { directory, cards: FxHashMap::default() })))
    }

    /// Blank if the peer published none.
    pub fn of(&self, peer: Peer) -> Card {
        let Fetched { directory, cards } =
            &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        cards.entry(peer).or_insert_with(|| Card(directory(peer).unwrap_or_default())).clone()
    }

    pub fn forget(&self, peer: Peer) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).cards.remove(&peer);
    }

    /// Finds one rail's addresses.
    pub fn directory(&self, kind: Kind) -> Directory {
        let cards = self.clone();
        Box::new(move |peer| cards.of(peer).address(kind).map(Vec::from))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_gives_each_whole_address_and_no_other() {
        let mut card = Card::default();
        card.add(Kind::Shm, &[7; 300]);
        assert_eq!(card.address(Kind::Verbs), None);
        card.add(Kind::Verbs, b"port");
        assert_eq!(card.address(Kind::Shm), Some(&[7; 300][..]));
        assert_eq!(card.address(Kind::Verbs), Some(&b"port"[..]));
        while card.0.pop().is_some() {
            assert_eq!(card.address(Kind::Verbs), None);
        }
    }
}
