//! The levels of fault tolerance, and what a program can ask about them.

use staunch_runtime as runtime;

use crate::{Communicator, Error, Job, Result};

/// What a death does. Each level has all that the one before it has, and they compare in that
/// order. Every rank of a job must choose the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Level {
    /// It ends the whole job at once, with a message that names the rank and the cause.
    Fatal,
    /// It is an error of the calls that it touches, and the other ranks go on.
    Return,
    /// A call or a request that fails has left its buffers as they were. That costs a copy of what
    /// cannot land in one piece, which [`Communicator::set_staging`] can decline.
    FailAtomic,
    /// There are [events](Job::events) and [piggybacking](Communicator::set_piggyback) too.
    Interactive,
}

translate!(Level <=> runtime::Level { Fatal, Return, FailAtomic, Interactive });

/// Something that a [job](Job::supports) or a [communicator](Communicator::supports) may be able
/// to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Capability {
    /// Go on after a death.
    Survive,
    /// Leave the dead out of a new communicator.
    Shrink,
    /// Repair a communicator in place.
    Recover,
    /// Put spares or new processes in the places of the dead, by a [rebuild](Communicator::rebuild).
    Replace,
    /// Leave a failed call's buffers as they were.
    FailAtomic,
    /// Report faults as events.
    Events,
    /// Attach bytes to each message.
    Piggyback,
    /// Keep the messages among the living through a death.
    Cont,
    /// Drop all messages at a death.
    Reset,
    /// Give all members the same outcome of a collective.
    Uniform,
    /// End some processes and not others.
    ScopedAbort,
    /// Move traffic to another path when one fails. Every level does.
    Failover,
}

translate!(Capability => runtime::Capability {
    Survive, Shrink, Recover, Replace, FailAtomic, Events, Piggyback, Cont, Reset, Uniform,
    ScopedAbort, Failover
});

/// The errors that come of what happens to a job, without their details.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorClass {
    /// [`Error::ProcFailed`].
    ProcFailed,
    /// [`Error::ProcAborted`].
    ProcAborted,
    /// [`Error::ProcFailedPending`].
    ProcFailedPending,
    /// [`Error::Revoked`].
    Revoked,
    /// [`Error::Reset`].
    Reset,
    /// [`Error::Network`].
    Network,
    /// [`Error::NetworkPending`].
    NetworkPending,
    /// [`Error::Exhausted`].
    Exhausted,
    /// [`Error::Excluded`].
    Excluded,
    /// [`Error::OutOfSpares`].
    OutOfSpares,
}

translate!(ErrorClass => runtime::ErrorClass {
    ProcFailed, ProcAborted, ProcFailedPending, Revoked, Reset, Network, NetworkPending, Exhausted, Excluded,
    OutOfSpares
});

/// What still works after an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Survival {
    /// Everything.
    Everything,
    /// Everything that does not need that process.
    AllButPeer,
    /// Everything but that communicator, whose repair calls work.
    AllButCommunicator,
    /// Nothing.
    Nothing,
}

translate!(Survival <= runtime::Survival { Everything, AllButPeer, AllButCommunicator, Nothing });

impl Job {
    /// The level that is provided, which is at least the one that was required.
    pub fn level(&self) -> Level {
        Level::from_inner(self.runtime.level())
    }

    /// Whether the job can do it.
    pub fn supports(&self, capability: Capability) -> bool {
        self.runtime.can(capability.into_inner())
    }

    /// What still works after an error of `class`, or `None` if this job cannot give one.
    ///
    /// ```
    /// use staunch::{ErrorClass, Level, Survival};
    ///
    /// let job = staunch::init_ft(Level::Fatal)?;
    /// assert_eq!(job.after(ErrorClass::ProcFailed), None);
    /// assert_eq!(job.after(ErrorClass::Exhausted), Some(Survival::Everything));
    /// # Ok::<(), staunch::Error>(())
    /// ```
    pub fn after(&self, class: ErrorClass) -> Option<Survival> {
        self.runtime.survival(class.into_inner()).map(Survival::from_inner)
    }
}

impl Communicator {
    /// Whether it holds for this communicator, with the [policy](Self::policy) and the
    /// [staging](Self::set_staging) that it has now.
    pub fn supports(&self, capability: Capability) -> bool {
        self.runtime.can_on(&self.runtime.lock(), self.id, capability.into_inner())
    }
}

/// Refuses a `feature` of the highest level at any other.
pub(crate) fn require_interactive(runtime: &runtime::Runtime, feature: &str) -> Result<()> {
    match Level::from_inner(runtime.level()) {
        level if level >= Level::Interactive => Ok(()),
        level => Err(Error::Unsupported(format!(
            "{feature} needs init_ft(Level::Interactive), and this job is at {level:?}"
        ))),
    }
}
