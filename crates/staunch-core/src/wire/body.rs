//! The payloads of control frames.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::Malformed;
use crate::memory::Source;
use crate::{Fault, Peer};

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
pub struct NoticeBody {
    first_aborted: u64,
    culprit: Peer,
    /// 0 where no collective is aborted.
    cause: u16,
    revoked: u16,
}

impl NoticeBody {
    pub fn new(revoked: bool, abort: Option<(u64, Fault)>) -> Self {
        let (first_aborted, cause, culprit) = match abort {
            Some((first, Fault::ProcFailed(peer))) => (first, 1, peer),
            Some((first, Fault::Left(peer))) => (first, 2, peer),
            Some((first, Fault::Abandoned(peer))) => (first, 3, peer),
            Some((first, Fault::Mismatched(peer))) => (first, 4, peer),
            _ => (0, 0, 0),
        };
        Self { first_aborted, culprit, cause, revoked: revoked.into() }
    }

    pub fn revoked(self) -> bool {
        self.revoked != 0
    }

    /// The first aborted collective, and why.
    pub fn abort(self) -> Result<Option<(u64, Fault)>, Malformed> {
        let fault = match self.cause {
            0 => return Ok(None),
            1 => Fault::ProcFailed,
            2 => Fault::Left,
            3 => Fault::Abandoned,
            4 => Fault::Mismatched,
            _ => return Err(Malformed),
        };
        Ok(Some((self.first_aborted, fault(self.culprit))))
    }
}
