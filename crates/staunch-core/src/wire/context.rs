//! The names of communicators on the wire.

use crate::Peer;

/// Keeps one communicator's messages apart from every other's.
///
/// ```text
///  63                       25 24               2 1    0
///  +--------------------------+------------------+------+
///  |          serial          |     proposer     | lane |
///  +--------------------------+------------------+------+
/// ```
///
/// Each member of a new communicator proposes a context that no process has proposed before, and
/// the highest wins. So creations need no lock or retry, however they overlap or fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Context(pub u64);

impl Context {
    pub const WORLD: Self = Self::proposed(0, 0);
    pub const SELF: Self = Self::proposed(1, 0);
    pub const JOB: Self = Self::proposed(2, 0);
    pub const MUSTER: Self = Self::proposed(3, 0);
    /// Between a cohort and its parents. The first cohort has none, so that name is free for `SELF`.
    pub const PARENTS: Self = Self::SELF;
    pub const FIRST_FREE_SERIAL: u64 = 4;
    pub const LAST_SERIAL: u64 = u64::MAX >> 25;

    pub fn serial_after(serial: u64) -> u64 {
        if serial == Self::LAST_SERIAL { Self::FIRST_FREE_SERIAL } else { serial + 1 }
    }

    pub const fn proposed(serial: u64, proposer: Peer) -> Self {
        Self(serial << 25 | (proposer as u64) << 2)
    }

    /// A predefined context, as the cohort that begins with `first` has it. No one proposes these.
    pub const fn of_cohort(self, first: Peer) -> Self {
        Self(self.0 | Self::proposed(0, first).0)
    }

    /// The context of the same communicator's collectives.
    #[inline]
    pub fn collective(self) -> Self {
        Self(self.0 | 1)
    }

    /// The context of the same communicator's creations that involve only some members.
    pub fn aside(self) -> Self {
        Self(self.0 | 2)
    }

    /// The context of the same communicator's point-to-point messages.
    #[inline]
    pub fn base(self) -> Self {
        Self(self.0 & !3)
    }

    #[inline]
    pub fn is_collective(self) -> bool {
        self.0 & 1 == 1
    }
}
