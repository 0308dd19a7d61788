//! Hearing of the network's faults, and getting past them.

use std::fmt;
use std::ops::{BitOr, BitOrAssign, Sub};

use staunch_core::Notify;

use crate::{Communicator, Error, Level, Result};

/// What one member wants to be told, on one communicator, of the network's faults among its
/// members. Join them with `|`. With none, faults are masked or waited out in silence.
///
/// An *early* notice is an [event](crate::Events) that arrives without any call. One *on use* comes
/// of a call that needs the peer. A *designated* one is early, and goes only to ranks that have
/// called [`Communicator::set_designated`], which need not be affected themselves.
///
/// ```
/// use staunch::{Level, Notices};
///
/// let job = staunch::init_ft(Level::Interactive)?;
/// let world = job.world();
/// world.set_notices(Notices::PARTITION_ON_USE | Notices::DEGRADED_DESIGNATED)?;
/// world.set_designated(world.rank() == 0);
/// assert!(world.duplicate()?.notices().contains(Notices::PARTITION_ON_USE));
/// # Ok::<(), staunch::Error>(())
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Notices(u32);

macro_rules! notices {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        impl Notices {
            $($(#[$doc])* pub const $name: Self = Self(Notify::$name.bits());)*
        }
    };
}

notices! {
    /// An event on every member when the members are split, on both sides.
    PARTITION_EARLY,
    /// [`Error::Network`] from a call that needs an unreachable member, and
    /// [`Error::NetworkPending`] from a request that is under way. It is the only notice that is
    /// no event.
    PARTITION_ON_USE,
    /// An event on every member when a partition heals.
    PARTITION_REPAIR_ALL,
    /// An event on designated members when a partition heals.
    PARTITION_REPAIR_DESIGNATED,
    /// An event at both ends of a link that fails.
    LINK_EARLY,
    /// An event from the first call in which one end of a failed link uses the other.
    LINK_ON_USE,
    /// An event from any member's first collective while a link between two members is down.
    LINK_COLLECTIVE,
    /// An event at both ends of a link that is repaired.
    LINK_REPAIR_ENDS,
    /// An event on designated members when a link is repaired.
    LINK_REPAIR_DESIGNATED,
    /// An event at both ends of a path that degrades.
    DEGRADED_EARLY,
    /// An event from the first call in which one end of a degraded path uses the other.
    DEGRADED_ON_USE,
    /// An event from any member's first collective while a member has a degraded path.
    DEGRADED_COLLECTIVE,
    /// An event on designated members when a path degrades.
    DEGRADED_DESIGNATED,
    /// An event at both ends of a path that is well again.
    DEGRADED_REPAIR_EARLY,
    /// An event from the first call in which one end uses the other after that.
    DEGRADED_REPAIR_ON_USE,
    /// An event on designated members when a path is well again.
    DEGRADED_REPAIR_DESIGNATED,
}

impl Notices {
    /// No notice of any fault or repair, which is the default.
    pub const NONE: Self = Self(0);

    /// Whether it has all of `other`.
    pub const fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    /// Whether it is [`Self::NONE`].
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// As `|`, for constants.
    #[must_use]
    pub const fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    fn into_inner(self) -> Notify {
        Notify::from_bits_retain(self.0)
    }
}

impl BitOr for Notices {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.union(other)
    }
}

impl BitOrAssign for Notices {
    fn bitor_assign(&mut self, other: Self) {
        *self = self.union(other);
    }
}

impl Sub for Notices {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl fmt::Debug for Notices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = Vec::from_iter(self.into_inner().iter_names().map(|(name, _)| name));
        if names.is_empty() { f.write_str("NONE") } else { f.write_str(&names.join(" | ")) }
    }
}

/// How another process stands, as far as this one knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PeerState {
    /// Nothing is known to be wrong that is not masked.
    Reachable,
    /// The path to it has become lastingly worse. Paths are measured at [`Level::Interactive`].
    Degraded,
    /// No way to it is known, and it may be alive.
    Unreachable,
    /// It has stopped for good, or been given up.
    Failed,
}

translate!(PeerState <= staunch_core::PeerState { Reachable, Degraded, Unreachable, Failed });

/// How a degraded path shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Symptom {
    /// It delivers more slowly.
    Rate,
    /// Its round trip is longer.
    RoundTrip,
    /// It repeats more of its packets.
    Retransmissions,
}

translate!(Symptom <= staunch_core::Symptom { Rate, RoundTrip, Retransmissions });

impl Communicator {
    /// Replaces this member's notices. It involves no other member, and a duplicate or a shrink
    /// inherits them. [`Notices::PARTITION_ON_USE`] needs [`Level::Return`], and the rest need
    /// [`Level::Interactive`].
    pub fn set_notices(&self, notices: Notices) -> Result<()> {
        let needed = Level::from_inner(staunch_runtime::Level::needed_for(notices.into_inner()));
        let level = Level::from_inner(self.runtime.level());
        if level < needed {
            return Err(Error::Unsupported(format!(
                "{notices:?} needs init_ft(Level::{needed:?}), and this job is at {level:?}"
            )));
        }
        let mut turn = self.enter()?;
        let (_, is_designated) = turn.notify(self.id);
        turn.set_notify(self.id, notices.into_inner(), is_designated);
        Ok(())
    }

    /// What [`Self::set_notices`] gave.
    pub fn notices(&self) -> Notices {
        Notices(self.runtime.lock().notify(self.id).0.bits())
    }

    /// Says whether this member is one of those that get the designated notices that they have
    /// asked for. It involves no other member, and a duplicate or a shrink inherits it.
    pub fn set_designated(&self, is_designated: bool) {
        let mut turn = self.runtime.lock();
        let (notify, _) = turn.notify(self.id);
        turn.set_notify(self.id, notify, is_designated);
    }

    /// What [`Self::set_designated`] gave. At first no member is.
    pub fn is_designated(&self) -> bool {
        self.runtime.lock().notify(self.id).1
    }

    /// Ends [`Error::Network`] for `rank` on this communicator. It does not wait: while there is no
    /// way to that rank it gives the same error, and once the rank has failed it says so.
    pub fn recover_channel(&self, rank: usize) -> Result<()> {
        let peer = self.members.peer(self.check_rank(rank)?);
        let mut turn = self.enter()?;
        turn.poll();
        turn.recover_channel(self.id, peer).map_err(|fault| self.error(fault))
    }

    /// The worst that this process knows of `rank`, whatever its notices are. It does not wait.
    pub fn peer_state(&self, rank: usize) -> Result<PeerState> {
        let peer = self.members.peer(self.check_rank(rank)?);
        let mut turn = self.enter()?;
        turn.poll();
        Ok(PeerState::from_inner(turn.peer_state(peer)))
    }
}
