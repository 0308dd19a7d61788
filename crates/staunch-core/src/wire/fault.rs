//! A fault, as one process tells another of it.

use crate::{Fault, Peer};

impl Fault {
    /// A code that is never 0, and a process. A fault that means something only to its `teller`
    /// becomes what that is to the others.
    pub fn to_wire(self, teller: Peer) -> (u32, Peer) {
        match self {
            Self::ProcFailed(peer) | Self::ProcAborted(peer) | Self::ProcFailedPending(peer) => {
                (1, peer)
            }
            Self::Left(peer) => (2, peer),
            Self::Finalized | Self::Excluded => (2, teller),
            Self::Abandoned(peer) => (3, peer),
            Self::Exhausted | Self::OutOfSpares => (3, teller),
            Self::Mismatched(peer) => (4, peer),
            Self::Truncated | Self::OutOfWindow => (4, teller),
            Self::Reset => (5, teller),
            Self::Network(peer) | Self::NetworkPending(peer) => (6, peer),
            Self::Revoked => (7, teller),
        }
    }

    /// The fault that [`Self::to_wire`] told of. The caller checks that `peer` exists.
    pub fn from_wire(code: u32, peer: Peer) -> Option<Self> {
        Some(match code {
            1 => Self::ProcFailed(peer),
            2 => Self::Left(peer),
            3 => Self::Abandoned(peer),
            4 => Self::Mismatched(peer),
            5 => Self::Reset,
            6 => Self::Network(peer),
            7 => Self::Revoked,
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::{Malformed, NoticeBody};

    #[test]
    fn a_notice_keeps_the_cause_of_an_abort() {
        let told = |fault, size| NoticeBody::new(1, 0, None, 0, Some((9, fault))).abort(size);
        let named =
            [Fault::ProcFailed, Fault::Left, Fault::Abandoned, Fault::Mismatched, Fault::Network];
        for fault in named.map(|fault| fault(2)) {
            assert_eq!((told(fault, 3), told(fault, 2)), (Ok(Some((9, fault))), Err(Malformed)));
        }
        assert_eq!(told(Fault::Reset, 3), Ok(Some((9, Fault::Reset))));
        assert_eq!(told(Fault::Exhausted, 3), Ok(Some((9, Fault::Abandoned(1)))));
        assert_eq!(told(Fault::Revoked, 3), Err(Malformed));
        assert_eq!(NoticeBody::new(1, 0, None, 0, None).abort(3), Ok(None));
    }
}
