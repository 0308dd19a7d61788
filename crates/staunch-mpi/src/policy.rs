//! The info keys that say how a communicator treats faults.

use staunch_core::{ErrorRange, Fault, MessageMode, Outcome, Policy, Uniform};
use staunch_runtime::{Capability, Runtime};

use crate::abi::*;
use crate::error::{Error, Result, ensure};
use crate::info::{self, Info};
use crate::process;

/// A key, and its values.
struct Key<T: 'static>(&'static str, &'static [(&'static str, T)]);

const TRUTHS: &[(&str, bool)] = &[("false", false), ("true", true)];

const MODE: Key<MessageMode> =
    Key("mpix_message_mode", &[("cont", MessageMode::Cont), ("reset", MessageMode::Reset)]);
const UNIFORM: Key<Uniform> = Key(
    "mpi_error_uniform",
    &[("local", Uniform::Local), ("coll", Uniform::Coll), ("create", Uniform::Create)],
);
const RANGE: Key<ErrorRange> = Key(
    "mpi_error_range",
    &[
        ("operation", ErrorRange::Operation),
        ("group", ErrorRange::Group),
        ("global", ErrorRange::Global),
    ],
);
const PIGGYBACK: Key<bool> = Key("mpix_piggyback", TRUTHS);
const STAGING: Key<bool> = Key("mpix_staging", TRUTHS);

impl<T: Copy + PartialEq> Key<T> {
    fn read(&self, info: MPI_Info) -> Result<Option<T>> {
        let Self(key, values) = self;
        let Some(given) = info::hint(info, key)? else { return Ok(None) };
        let word = given.trim_ascii();
        let found = values.iter().find(|it| it.0.as_bytes().eq_ignore_ascii_case(word));
        ensure!(
            found.is_some(),
            MPI_ERR_INFO_VALUE,
            "{key} is `{}`, not one of: {}",
            String::from_utf8_lossy(word),
            Vec::from_iter(values.iter().map(|it| it.0)).join(", ")
        );
        Ok(found.map(|it| it.1))
    }

    fn write(&self, info: &mut Info, value: T) {
        self.1.iter().filter(|it| it.1 == value).for_each(|it| info.set(self.0, it.0));
    }
}

/// The keys that an info object has.
pub struct Changes {
    mode: Option<MessageMode>,
    uniform: Option<Uniform>,
    range: Option<ErrorRange>,
    piggyback: Option<bool>,
    staging: Option<bool>,
}

impl Changes {
    /// Like any hint, a key that the level cannot honour is left out. `None` means that they all
    /// are, so that the members have nothing to agree on.
    pub fn read(info: MPI_Info) -> Result<Option<Self>> {
        let runtime = process::running()?.runtime;
        let changes = Self {
            mode: MODE.read(info)?,
            uniform: UNIFORM.read(info)?,
            range: RANGE.read(info)?,
            piggyback: PIGGYBACK.read(info)?.filter(|_| runtime.can(Capability::Piggyback)),
            staging: STAGING.read(info)?,
        };
        Ok(runtime.can(Capability::Survive).then_some(changes))
    }

    pub fn applied_to(&self, old: Policy) -> Policy {
        Policy {
            mode: self.mode.unwrap_or(old.mode),
            uniform: self.uniform.unwrap_or(old.uniform),
            range: self.range.unwrap_or(old.range),
            piggyback: self.piggyback.unwrap_or(old.piggyback),
            staging: self.staging.unwrap_or(old.staging),
        }
    }
}

/// Adds each key, with the value that is in force.
pub fn describe(runtime: &Runtime, policy: Policy, info: &mut Info) {
    MODE.write(info, policy.mode);
    UNIFORM.write(info, policy.uniform);
    RANGE.write(info, policy.range);
    PIGGYBACK.write(info, policy.piggyback);
    STAGING.write(info, policy.staging && runtime.can(Capability::FailAtomic));
}

/// For the outcome of a call that sets a policy.
pub fn check_alike(outcome: Outcome) -> Result {
    match outcome.fault {
        Some(Fault::Mismatched(_)) => Err(Error::new(
            MPI_ERR_NOT_SAME,
            format_args!(
                "the members differ in {}, {}, {} or {}",
                MODE.0, UNIFORM.0, RANGE.0, PIGGYBACK.0
            ),
        )),
        _ => Ok(()),
    }
}
