//! A fuzz target: a card is damaged, and each rail then reads its address from it.

use staunch_tamper::Input;

use super::card::Card;
use super::choice::Kind;
use crate::{fabric, tcp, verbs};

/// A rail's kind, an address of its own, and its reader of any other.
type Reader = (Kind, fn() -> Vec<u8>, fn(&[u8]));

const READERS: [Reader; 3] = [
    (Kind::Tcp, tcp::fuzz::address, tcp::fuzz::read_address),
    (Kind::Verbs, verbs::fuzz::address, verbs::fuzz::read_address),
    (Kind::Fabric, fabric::fuzz::address, fabric::fuzz::read_address),
];

pub fn card(input: &mut Input<'_>) {
    let mut card = Card::default();
    for (kind, address, _) in READERS {
        let mut address = address();
        input.tamper(&mut address);
        card.add(kind, &address);
        assert_eq!(card.address(kind), Some(&address[..]));
    }
    input.tamper(&mut card.0);
    for (kind, _, read) in READERS {
        card.address(kind).into_iter().for_each(read);
    }
}
