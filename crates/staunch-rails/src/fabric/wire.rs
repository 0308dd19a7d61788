//! The rail's messages. Numbers are little-endian, and each message starts with a prefix:
//!
//! ```text
//! | token: 64 | sender: 28, kind: 4 | number: 16 | taken: 16 |
//! ```
//!
//! A frame's number is its place in the connection. In other messages it counts the frames that have
//! arrived in order. `taken` counts those that the engine has had, and so makes room in the window.

use staunch_core::Peer;
use staunch_core::rail::Header;
use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::tuning::BUFFER_BYTES;
use crate::Proof;

/// Stands in a hello's token. It changes with any change to this file.
pub const VERSION: u64 = u64::from_le_bytes(*b"stnchfb2");
pub const MAX_PAYLOAD: usize = BUFFER_BYTES - size_of::<Prefix>() - size_of::<Header>();
const KIND_BITS: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The engine's header and payload follow.
    Frame,
    /// A [`Hello`] and its [`Proof`] follow.
    Hello,
    /// The newest generation that the sender knows of the receiver's endpoint for reads follows.
    Ack,
    /// Asks for an ack.
    Probe,
    /// The generation and the name of the sender's endpoint for reads follow. There is no name while
    /// none is open. It asks for an ack.
    Door,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Prefix {
    pub token: U64,
    sender_and_kind: U32,
    pub number: U16,
    pub taken: U16,
}

impl Prefix {
    #[inline]
    pub fn new(token: u64, sender: Peer, kind: Kind, number: u16, taken: u16) -> Self {
        let sender_and_kind = (sender << KIND_BITS | kind as u32).into();
        Self { token: token.into(), sender_and_kind, number: number.into(), taken: taken.into() }
    }

    #[inline]
    pub fn sender(&self) -> Peer {
        self.sender_and_kind.get() >> KIND_BITS
    }

    #[inline]
    pub fn kind(&self) -> Option<Kind> {
        let kinds = [Kind::Frame, Kind::Hello, Kind::Ack, Kind::Probe, Kind::Door];
        kinds.get(self.sender_and_kind.get() as usize % (1 << KIND_BITS)).copied()
    }
}

/// One end's half of a connection, which is never used for another.
#[derive(Clone, Copy, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Challenge {
    /// Random, and the same for all of a process's connections.
    pub nonce: [u8; 16],
    /// Counts this end's breaks with this peer.
    pub epoch: U32,
}

/// The times that a reader has lost hold of a read, which the owner's provider may still be serving.
/// Each comes with a new challenge, so the owner hears of it before any later frame.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Losses {
    pub count: U32,
    /// Of the owner's endpoint for reads, at the last of them.
    pub generation: U32,
}

/// The handshake's only message.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Hello {
    pub challenge: Challenge,
    /// The receiver's newest challenge that the sender has seen.
    pub echo: Challenge,
    /// Of the sender's endpoint for reads. Keys of earlier ones are void.
    pub generation: U32,
    pub losses: Losses,
    /// Not zero if the sender needs no answer.
    pub is_up: U32,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct SignedHello {
    pub hello: Hello,
    pub proof: Proof,
}

/// Whether generation `one` came before `other`. They wrap.
pub fn is_older(one: u32, other: u32) -> bool {
    (one.wrapping_sub(other) as i32) < 0
}
