//! Datagrams between ranks and guards, which only the job can make and which count once.
//!
//! ```text
//! | from: 4 | to: 4 | sequence: 8 | message: 16 | proof: 16 |
//! ```
//!
//! The proof covers the rest and the direction. Each job has its own secret, so no datagram means
//! anything to another.

use std::net::{SocketAddr, UdpSocket};

use rustc_hash::FxHashMap;
use staunch_core::Peer;
use staunch_rails::{Proof, Secret};
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::message::{Message, Packet};

const TO_GUARD: &str = "question to a guard, version 1";
const FROM_GUARD: &str = "answer from a guard, version 1";

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Body {
    from: U32,
    to: U32,
    sequence: U64,
    packet: Packet,
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct Datagram {
    body: Body,
    proof: Proof,
}

/// One party's end of the exchange. A guard goes by the number of its rank.
pub(crate) struct Seal {
    secret: Secret,
    me: Peer,
    outward: &'static str,
    inward: &'static str,
    sent: u64,
    /// The highest sequence number from each sender. Whatever is overtaken is sent again anyway.
    heard: FxHashMap<Peer, u64>,
}

impl Seal {
    pub fn for_rank(secret: Secret, me: Peer) -> Self {
        let heard = FxHashMap::default();
        Self { secret, me, outward: TO_GUARD, inward: FROM_GUARD, sent: 0, heard }
    }

    pub fn for_guard(secret: Secret, me: Peer) -> Self {
        Self { outward: FROM_GUARD, inward: TO_GUARD, ..Self::for_rank(secret, me) }
    }

    pub fn send(&mut self, socket: &UdpSocket, address: SocketAddr, to: Peer, message: Message) {
        // A datagram that cannot be sent is one more that is lost.
        _ = socket.send_to(self.close(to, message).as_bytes(), address);
    }

    /// The genuine messages among the next few datagrams, with their senders.
    pub fn receive(&mut self, socket: &UdpSocket) -> Vec<(Peer, SocketAddr, Message)> {
        // The extra byte shows up a datagram that is too long.
        let mut bytes = [0; size_of::<Datagram>() + 1];
        let mut messages = Vec::new();
        for _ in 0..crate::READS_PER_TURN {
            let Ok((len, address)) = socket.recv_from(&mut bytes) else { break };
            messages.extend(self.open(&bytes[..len]).map(|(from, it)| (from, address, it)));
        }
        messages
    }

    pub fn close(&mut self, to: Peer, message: Message) -> Datagram {
        self.sent += 1;
        let (from, sequence) = (self.me.into(), self.sent.into());
        let body = Body { from, to: to.into(), sequence, packet: message.pack() };
        Datagram { proof: self.secret.prove(self.outward, &[body.as_bytes()]), body }
    }

    pub fn open(&mut self, bytes: &[u8]) -> Option<(Peer, Message)> {
        let Datagram { body, proof } = Datagram::read_from_bytes(bytes).ok()?;
        if body.to != self.me || !self.secret.accepts(self.inward, &[body.as_bytes()], &proof) {
            return None;
        }
        let heard = self.heard.entry(body.from.get()).or_default();
        if body.sequence.get() <= *heard {
            return None;
        }
        *heard = body.sequence.get();
        Some((body.from.get(), body.packet.unpack()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::Question;

    #[test]
    fn a_datagram_counts_once_and_only_whole_and_where_it_was_sent() {
        let secret = Secret::random().unwrap();
        let message = Message::Question(1, Question::Kill { code: -7, by: 2 });
        let datagram = Seal::for_rank(secret.clone(), 0).close(1, message);
        let bytes = datagram.as_bytes();

        assert_eq!(Seal::for_guard(Secret::random().unwrap(), 1).open(bytes), None);
        assert_eq!(Seal::for_guard(secret.clone(), 2).open(bytes), None);
        assert_eq!(Seal::for_rank(secret.clone(), 1).open(bytes), None);

        let mut guard = Seal::for_guard(secret, 1);
        for at in 0..bytes.len() {
            let mut changed = bytes.to_vec();
            changed[at] ^= 1;
            assert_eq!(guard.open(&changed), None);
            assert_eq!(guard.open(&bytes[..at]), None);
        }
        assert_eq!(guard.open(&[bytes, &[0]].concat()), None);
        assert_eq!(guard.open(bytes), Some((0, message)));
        assert_eq!(guard.open(bytes), None);
    }
}
