//! How a communicator treats faults.

use crate::level::require_interactive;
use crate::{Communicator, Result};

/// What a member's death does to the messages among the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MessageMode {
    /// Nothing. The dead rank's own unmatched messages are dropped once its death is reported.
    #[default]
    Cont,
    /// It drops every unmatched message, from anyone, and ends every operation with
    /// [`Error::Reset`](crate::Error::Reset) until [`Communicator::recover`].
    Reset,
}

translate!(MessageMode <=> staunch_core::MessageMode { Cont, Reset });

/// The collectives that succeed on all survivors or on none, at the price of an agreement each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Uniform {
    /// None of them.
    #[default]
    Local,
    /// Those that make communicators.
    Create,
    /// All of them.
    Coll,
}

translate!(Uniform <=> staunch_core::Uniform { Local, Create, Coll });

/// The deaths that revoke a communicator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorRange {
    /// None: a death fails only the operations that it touches.
    #[default]
    Operation,
    /// That of any member but a [blank](Communicator::blanks).
    Group,
    /// Those, and any other in the job that a member learns of after it took on this range.
    Global,
}

translate!(ErrorRange <=> staunch_core::ErrorRange { Operation, Group, Global });

/// The settings that all members of a communicator share. A duplicate and a shrink inherit them;
/// other communicators start with the default.
///
/// ```
/// use staunch::{MessageMode, Uniform};
///
/// let job = staunch::init()?;
/// let world = job.world();
/// world.set_policy(world.policy().with_mode(MessageMode::Reset).with_uniform(Uniform::Coll))?;
/// assert_eq!(world.duplicate()?.policy().mode, MessageMode::Reset);
/// # Ok::<(), staunch::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Policy {
    /// What a death does to messages.
    pub mode: MessageMode,
    /// Which collectives have one outcome.
    pub uniform: Uniform,
    /// Which deaths revoke.
    pub error_range: ErrorRange,
    /// Whether messages carry what [`Communicator::set_piggyback`] gave.
    pub piggyback: bool,
}

impl Policy {
    /// The same with another `mode`.
    #[must_use]
    pub fn with_mode(self, mode: MessageMode) -> Self {
        Self { mode, ..self }
    }

    /// The same with another `uniform`.
    #[must_use]
    pub fn with_uniform(self, uniform: Uniform) -> Self {
        Self { uniform, ..self }
    }

    /// The same with another `error_range`.
    #[must_use]
    pub fn with_error_range(self, error_range: ErrorRange) -> Self {
        Self { error_range, ..self }
    }

    /// The same with piggybacking on or off.
    #[must_use]
    pub fn with_piggyback(self, piggyback: bool) -> Self {
        Self { piggyback, ..self }
    }
}

impl Communicator {
    /// The settings that its members share.
    pub fn policy(&self) -> Policy {
        let staunch_core::Policy { mode, uniform, range, piggyback, staging: _ } =
            self.runtime.lock().policy(self.id);
        Policy {
            mode: MessageMode::from_inner(mode),
            uniform: Uniform::from_inner(uniform),
            error_range: ErrorRange::from_inner(range),
            piggyback,
        }
    }

    /// Changes the policy on all survivors, or gives them all the same error and changes nothing:
    /// [`Mismatched`](crate::Error::Mismatched) if they gave different ones, and otherwise as a
    /// collective fails. Every living member must call it, in one order with the agreements, and
    /// no thread may start a collective or a shrink on the communicator meanwhile.
    pub fn set_policy(&self, policy: Policy) -> Result<()> {
        if policy.piggyback {
            require_interactive(self.runtime, "piggybacking")?;
        }
        self.call(|engine| {
            let policy = staunch_core::Policy {
                mode: policy.mode.into_inner(),
                uniform: policy.uniform.into_inner(),
                range: policy.error_range.into_inner(),
                piggyback: policy.piggyback,
                ..engine.policy(self.id)
            };
            Ok(engine.start_policy(self.id, policy))
        })
    }

    /// Turning it off gives up the promise of [`Level::FailAtomic`](crate::Level::FailAtomic) for
    /// this process's later calls on the communicator, and saves their copy. It involves no other
    /// member, and a duplicate or a shrink inherits it. Lower levels never stage.
    pub fn set_staging(&self, staging: bool) {
        self.runtime.lock().set_staging(self.id, staging);
    }
}
