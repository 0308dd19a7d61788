//! The payloads of control frames.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::Malformed;
use crate::memory::Source;
use crate::{Fault, Peer, Piggyback};

/// Takes values from the front of a payload.
pub struct Reader<'a>(pub Source<'a>);

impl Reader<'_> {
    pub fn read<T: FromBytes>(&mut self) -> Result<T, Malformed> {
        let (value, rest) = self.0.split_value().ok_or(Malformed)?;
        self.0 = rest;
        Ok(value)
    }
}

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct OfferBody {
    /// The sender's name for the transfer.
    pub send: u64,
    pub len: u64,
}

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct PullBody {
    /// The receiver's name for the transfer.
    pub receive: u64,
    /// As much of the message as fits.
    pub len: u64,
}

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct PiggybackBody {
    /// The kind that the frame would have without it.
    pub kind: u8,
    pub len: u8,
    pub bytes: [u8; Piggyback::CAPACITY],
}

const NO_ONE: Peer = Peer::MAX;

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct NoticeBody {
    /// That of the abort. A revoke belongs to none.
    pub epoch: u64,
    first_aborted: u64,
    culprit: Peer,
    /// 0 where no collective is aborted.
    cause: u32,
    /// What is revoked, as a ballot marks it.
    pub marks: u32,
    revoked_for: Peer,
}

impl NoticeBody {
    pub fn new(
        me: Peer,
        marks: u32,
        revoked_for: Option<Peer>,
        epoch: u64,
        abort: Option<(u64, Fault)>,
    ) -> Self {
        let (first_aborted, (cause, culprit)) =
            abort.map_or((0, (0, 0)), |(first, fault)| (first, fault.to_wire(me)));
        let revoked_for = revoked_for.unwrap_or(NO_ONE);
        Self { epoch, first_aborted, culprit, cause, marks, revoked_for }
    }

    /// The death that caused the revoke, if one did.
    pub fn revoked_for(self) -> Option<Peer> {
        Some(self.revoked_for).filter(|&peer| peer != NO_ONE)
    }

    /// The first aborted collective, and why.
    pub fn abort(self, job_size: u32) -> Result<Option<(u64, Fault)>, Malformed> {
        if self.cause == 0 {
            return Ok(None);
        }
        // A revoke travels in the marks.
        let is_abort = |&fault: &Fault| fault != Fault::Revoked && self.culprit < job_size;
        let fault = Fault::from_wire(self.cause, self.culprit).filter(is_abort).ok_or(Malformed)?;
        Ok(Some((self.first_aborted, fault)))
    }
}
