//! One suite for every rail, which checks the promises of `Rail` and `Driven`.
//!
//! A rail joins with a module that implements [`Fixture`] and names the groups that apply to it:
//!
//! ```ignore
//! crate::conformance!(MyFixture: frames, reads, wakeups, breaks);
//! ```

mod breaks;
mod frames;
mod job;
mod reads;
#[cfg(any(feature = "fabric-tests", feature = "hw-tests"))]
mod reuse;
mod shm;
mod tcp;
mod wakeups;
#[cfg(any(feature = "fabric-tests", feature = "hw-tests"))]
mod windows;

#[cfg(feature = "fabric-tests")]
mod fabric;
#[cfg(feature = "hw-tests")]
mod verbs;

use staunch_rails::Driven;

/// Makes jobs of one kind of rail.
trait Fixture {
    type Rail: Driven;

    /// The rails of peers `0..count`, all in this process and able to reach each other.
    fn endpoints(count: u32) -> Vec<Self::Rail>;
}

/// Makes a `#[test]` of each check in the named groups.
macro_rules! conformance {
    ($fixture:ty: $($group:ident),+) => { $(crate::$group::tests!($fixture);)+ };
}
pub(crate) use conformance;

macro_rules! instantiate {
    ($fixture:ty, $group:ident: $($check:ident),+ $(,)?) => {
        mod $group {
            use super::*;
            $(#[test] fn $check() { crate::$group::$check::<$fixture>() })+
        }
    };
}
pub(crate) use instantiate;
