//! Where a panic must stop.

use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs `work`, and ends the process if it panics, which the other ranks take as a death.
///
/// Unwinding out of a wait would free buffers that a peer or an adapter still uses, and a rank
/// that lost its keeper would leave the others waiting.
#[inline(always)]
pub(crate) fn or_abort<T>(work: impl FnOnce() -> T) -> T {
    struct Abort;
    impl Drop for Abort {
        fn drop(&mut self) {
            std::process::abort();
        }
    }
    let abort = Abort;
    let value = work();
    std::mem::forget(abort);
    value
}

/// Runs the program's code, and says whether it returned.
pub(crate) fn contain(work: impl FnOnce()) -> bool {
    let Err(payload) = catch_unwind(AssertUnwindSafe(work)) else { return true };
    // The payload is the program's too, so dropping it may panic again.
    std::mem::forget(catch_unwind(AssertUnwindSafe(|| drop(payload))));
    false
}
