//! What frames mean.
//!
//! ```text
//!  0      1             4             8                           16
//!  +------+-------------+-------------+---------------------------+---------
//!  | kind |  sequence   |     tag     |          subject          | payload
//!  +------+-------------+-------------+---------------------------+---------
//! ```
//!
//! The subject is a [`Context`] or one end's name for a transfer, by the kind. Numbers are in the
//! machine's byte order: a job runs on one architecture.

mod body;
mod context;
mod fault;
mod recruitment;

pub use body::{NoticeBody, OfferBody, PiggybackBody, PullBody, Reader};
pub use context::Context;
pub use recruitment::{RebuildKey, Recruitment, Welcome};

use std::fmt;

use zerocopy::TryFromBytes;

use crate::Tag;
use crate::rail::Header;

/// A frame that no engine would have sent. It is counted and dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed;

#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes)]
#[repr(u8)]
pub enum Kind {
    /// Subject: a context. A whole message.
    Eager,
    /// Subject: a context. An [`OfferBody`]: the receiver pulls the data.
    Offer,
    /// As `Offer`, followed by a key with which the receiver may read the data.
    OfferExposed,
    /// As `Offer`, followed by the data: a short synchronous send.
    OfferInline,
    /// Subject: a context. A [`PiggybackBody`], then the payload of one of the kinds above.
    Piggybacked,
    /// Subject: a context. The [`OfferBody`] of an offer to take back if it is still unmatched.
    Retract,
    /// Subject: a context. A [`NoticeBody`]: the communicator's revoke and collective abort.
    Notice,
    /// Subject: a context. An agreement's number, then a subtree's ballot. This kind and the next
    /// three also serve uniform outcomes, with the collectives' context and a poll as the tag.
    Ballot,
    /// Subject: a context. An agreement's number, then its final ballot.
    Decision,
    /// Subject: a context. The number of an agreement whose ballot or decision is awaited.
    Query,
    /// Subject: a context. The number of an agreement that the sender will never join.
    Decline,
    /// Subject: a context that the sender does not have, and never will.
    Absent,
    /// Subject: a send. Tag: 1 after a read that failed. A [`PullBody`]: send the data in chunks.
    Pull,
    /// Subject: a receive. Tag: 1 if it weighs less against the window. The next bytes of its message.
    Chunk,
    /// Subject: a send, whose receiver has all that it wants.
    Taken,
    /// Subject: a send, which was taken back.
    Retracted,
    /// Subject: a send, which no receive will ever match.
    Refused,
    /// Subject: the admissions that the sender knows of, as for `Vigil` and `Report`. The processes that it knows to be dead, those that still count in a vote, and those
    /// that are to be killed.
    Toll,
    /// A roll call, its reply, or a resignation.
    Vigil,
    /// Subject: a context. Its origin. Opens the channel, so that `Leaving` or `Absent` comes back on it.
    Watch,
    /// A [`Recruitment`], between a spare and a member of a rebuild.
    Recruitment,
    /// The sender has entered finalize, and starts no more messages.
    Leaving,
    /// Subject: a context. Tag: one of the topics of a window.
    Window,
    /// The front of the next frame's payload, which is too long for the rail.
    Fragment,
    /// Subject: a process. Its channel's age and a whole frame, to pass on to it.
    Relay,
    /// Subject: a process. The same, from it.
    Relayed,
    /// The state of one rank's way to another.
    Report,
    /// As `Relay` with tag 0, and as `Relayed` with tag 1, for a probe of a way that is not in use.
    /// It has no sequence number, so a search leaves no one waiting for a rank that is silent.
    Scout,
    /// Asks for an `Ack`, which carries back any payload. Tag: 1 to raise the alarm. It has no sequence number.
    Ping,
    /// Tag: the next sequence number expected. Subject: all the credit ever returned. It has no
    /// sequence number itself, so it never waits for one of its own kind.
    Ack,
}

/// A frame's header, unpacked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label {
    pub kind: Kind,
    pub tag: Tag,
    pub subject: u64,
}

/// A frame's place in its channel, modulo 2²⁴.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sequence(u32);

impl Sequence {
    const MASK: u32 = (1 << 24) - 1;
    /// A channel starts near the end, so that every job, and every simulated one, sees it wrap.
    pub const FIRST: Self = Self(Self::MASK - 15);

    #[inline]
    pub fn new(number: u32) -> Self {
        Self(number & Self::MASK)
    }

    #[inline]
    pub fn number(self) -> u32 {
        self.0
    }

    #[inline]
    pub fn next(self) -> Self {
        Self::new(self.0 + 1)
    }

    pub fn since(self, earlier: Self) -> usize {
        (self.0.wrapping_sub(earlier.0) & Self::MASK) as usize
    }
}

impl Label {
    #[inline]
    pub fn new(kind: Kind, subject: u64) -> Self {
        Self { kind, tag: 0, subject }
    }

    #[inline]
    pub fn pack(self, sequence: Sequence) -> Header {
        let first = self.kind as u64 | u64::from(sequence.0) << 8 | u64::from(self.tag) << 32;
        Header([first, self.subject])
    }

    /// As [`Self::unpack`], only for a header of `kind` and `sequence`.
    #[inline(always)]
    pub fn unpack_if(
        Header([first, subject]): Header,
        kind: Kind,
        sequence: Sequence,
    ) -> Option<Self> {
        let tag = (first >> 32) as Tag;
        let is_it = first as u32 == kind as u32 | sequence.0 << 8 && tag <= crate::MAX_TAG;
        is_it.then_some(Self { kind, tag, subject })
    }

    #[inline]
    pub fn unpack(Header([first, subject]): Header) -> Result<(Self, Sequence), Malformed> {
        let kind = Kind::try_read_from_bytes(&[first as u8]).map_err(|_| Malformed)?;
        let tag = (first >> 32) as Tag;
        if tag > crate::MAX_TAG {
            return Err(Malformed);
        }
        Ok((Self { kind, tag, subject }, Sequence::new(first as u32 >> 8)))
    }
}

/// What the header means, for traces.
impl fmt::Display for Header {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Label::unpack(*self) {
            Ok((Label { kind, tag, subject }, Sequence(number))) => {
                write!(out, "{kind:?} #{number}, tag {tag}, subject {subject:#x}")
            }
            Err(Malformed) => write!(out, "malformed {:x?}", self.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_round_trip() {
        let label = Label { kind: Kind::Ack, tag: crate::MAX_TAG, subject: u64::MAX };
        let last = Sequence::new(u32::MAX);
        assert_eq!(Label::unpack(label.pack(last)), Ok((label, last)));
        assert_eq!((last.next(), last.next().next().since(last)), (Sequence::default(), 2));
    }

    #[test]
    fn unknown_kinds_and_wild_tags_are_malformed() {
        assert_eq!(Label::unpack(Header([Kind::Ack as u64 + 1, 0])), Err(Malformed));
        assert_eq!(Label::unpack(Header([u64::MAX << 32, 0])), Err(Malformed));
    }
}
