//! The levels of fault tolerance, and the answers to a program's questions about them.

use staunch_core::{CommId, MessageMode, Notify, Supply};

use crate::{Engine, Runtime};

/// What a death does. Each level has all that the one before it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// It ends the whole job at once, with a message that names the rank and the cause.
    Fatal,
    /// It is an error of the calls that it touches, and the other ranks go on.
    Return,
    /// A call that fails has left its buffers as they were.
    FailAtomic,
    /// There are events and piggybacking too.
    Interactive,
}

impl Level {
    /// The lowest that can give these notices. All but one of them are events.
    pub fn needed_for(notify: Notify) -> Self {
        match notify {
            _ if notify.is_empty() => Self::Fatal,
            Notify::PARTITION_ON_USE => Self::Return,
            _ => Self::Interactive,
        }
    }
}

/// Something that a job or a communicator may be able to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capability {
    /// Go on after a death.
    Survive,
    /// Leave the dead out of a new communicator.
    Shrink,
    /// Repair a communicator in place.
    Recover,
    /// Put new processes in the places of the dead.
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
    /// Move traffic to another path when one fails.
    Failover,
}

/// The errors that faults cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "they are the engine's faults of the same names")]
pub enum ErrorClass {
    ProcFailed,
    ProcAborted,
    ProcFailedPending,
    Revoked,
    Reset,
    Network,
    NetworkPending,
    Exhausted,
    OutOfSpares,
    Excluded,
}

/// What still works after an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

impl Runtime {
    /// Whether the job can do it.
    pub fn can(&self, capability: Capability) -> bool {
        use Capability::*;
        match capability {
            Survive | Shrink | Recover | Cont | Reset | Uniform | ScopedAbort => {
                self.level() >= Level::Return
            }
            FailAtomic => self.level() >= Level::FailAtomic,
            Events | Piggyback => self.level() >= Level::Interactive,
            Failover => true,
            Replace => self.supply != Supply::Nothing,
        }
    }

    /// Whether it holds for `comm`, with the settings that that has now.
    pub fn can_on(&self, engine: &Engine, comm: CommId, capability: Capability) -> bool {
        let policy = engine.policy(comm);
        self.can(capability)
            && match capability {
                Capability::FailAtomic => policy.staging,
                Capability::Piggyback => policy.piggyback,
                Capability::Cont => policy.mode == MessageMode::Cont,
                Capability::Reset => policy.mode == MessageMode::Reset,
                Capability::Uniform => policy.uniform != Default::default(),
                Capability::Replace => !engine.is_inter(comm) && self.has_replacement(engine),
                _ => true,
            }
    }

    /// Whether it holds for a window, which cannot be repaired and stages nothing.
    pub fn can_on_window(&self, capability: Capability) -> bool {
        use Capability::*;
        matches!(capability, Survive | Cont | Events | ScopedAbort | Failover)
            && self.can(capability)
    }

    /// What still works after an error of `class`, or `None` if this job can never give one.
    pub fn survival(&self, class: ErrorClass) -> Option<Survival> {
        let survives = self.can(Capability::Survive) && (self.size > 1 || self.can_spawn());
        match class {
            // Even at Fatal, a member that has finalized leaves a blank.
            ErrorClass::Exhausted | ErrorClass::OutOfSpares => Some(Survival::Everything),
            ErrorClass::Revoked => Some(Survival::AllButCommunicator),
            _ if !survives => None,
            ErrorClass::ProcFailed
            | ErrorClass::ProcAborted
            | ErrorClass::ProcFailedPending
            | ErrorClass::Network
            | ErrorClass::NetworkPending => Some(Survival::AllButPeer),
            ErrorClass::Reset => Some(Survival::AllButCommunicator),
            ErrorClass::Excluded => self.has_deadline.then_some(Survival::Nothing),
        }
    }
}
