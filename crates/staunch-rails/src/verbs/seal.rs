//! Proves that a dial packet comes from a member of the job. No I/O.
//!
//! ```text
//! | packet | proof: 16 |
//! ```
//!
//! The proof covers every byte of the packet, so no part of one can be moved to another job, rank,
//! attempt or queue pair. A whole one that is recorded and sent again is a late duplicate, which the
//! handshake must bear anyway.

use staunch_core::Peer;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::handshake::Packet;
use crate::{Proof, Secret};

const PURPOSE: &str = "verbs dial";

/// A whole datagram.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Sealed {
    packet: Packet,
    proof: Proof,
}

impl Sealed {
    pub fn new(packet: Packet, secret: &Secret) -> Self {
        Self { packet, proof: secret.prove(PURPOSE, &[packet.as_bytes()]) }
    }

    /// The packet, if a member of this job sent it to `me`.
    pub fn open(&self, secret: &Secret, job: u64, me: Peer, size: u32) -> Option<&Packet> {
        let is_proven = || secret.accepts(PURPOSE, &[self.packet.as_bytes()], &self.proof);
        (self.packet.is_for(job, me, size) && is_proven()).then_some(&self.packet)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hello() -> Packet {
        let mut hello = Packet::between(7, 1, 2, Default::default());
        (hello.kind, hello.attempt) = (Packet::HELLO, 1.into());
        hello
    }

    #[test]
    fn only_the_addressee_with_the_same_secret_opens_it() {
        let [secret, other] = [1, 2].map(|byte| Secret::from_bytes([byte; Secret::LEN]));
        let sealed = Sealed::new(hello(), &secret);
        assert!(sealed.open(&secret, 7, 2, 3).is_some());
        assert!(sealed.open(&other, 7, 2, 3).is_none());
        assert!(sealed.open(&secret, 8, 2, 3).is_none());
        assert!(sealed.open(&secret, 7, 1, 3).is_none(), "it came back to its sender");
    }

    #[test]
    fn no_bit_can_change() {
        let secret = Secret::from_bytes([1; Secret::LEN]);
        let sound = Sealed::new(hello(), &secret);
        for bit in 0..8 * size_of::<Sealed>() {
            let mut garbled = sound;
            garbled.as_mut_bytes()[bit / 8] ^= 1 << (bit % 8);
            assert!(garbled.open(&secret, 7, 2, u32::MAX).is_none(), "bit {bit}");
        }
    }

    #[test]
    fn another_version_is_refused_though_it_knows_the_secret() {
        let (secret, mut newer) = (Secret::from_bytes([1; Secret::LEN]), hello());
        newer.as_mut_bytes()[3] += 1;
        assert!(Sealed::new(newer, &secret).open(&secret, 7, 2, 3).is_none());
    }
}
