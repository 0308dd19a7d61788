//! Keeps libfabric and its providers from changing what belongs to the program.

use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};
use std::sync::{Mutex, PoisonError};

/// Runs `call` with every signal blocked, which any thread that a provider starts then inherits.
pub fn with_signals_blocked<T>(call: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `sigfillset` fills `all` before it is read, and `before` is only written.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let result = call();
    // SAFETY: the call above filled `before`.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), null_mut()) };
    result
}

/// As [`with_signals_blocked`], and then puts back the signal handlers that were replaced. Calls
/// must not nest.
pub fn keeping_signal_handlers<T>(call: impl FnOnce() -> T) -> T {
    // A second thread would take the library's handlers for the program's.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    const STANDARD_SIGNALS: std::ops::Range<i32> = 1..32;
    let action = |signal| {
        // SAFETY: zeros are a valid action, and the call only writes it.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, null(), &mut action);
            action
        }
    };
    let _guard = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    with_signals_blocked(|| {
        let before: Vec<_> = STANDARD_SIGNALS.map(|signal| (signal, action(signal))).collect();
        let result = call();
        for (signal, old) in before {
            if action(signal).sa_sigaction != old.sa_sigaction {
                // SAFETY: it was this signal's action a moment ago.
                unsafe { libc::sigaction(signal, &old, null_mut()) };
            }
        }
        result
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn handlers_come_back_and_threads_start_deaf() {
        let is_blocked = || {
            let mut mask = MaybeUninit::uninit();
            // SAFETY: the first call fills `mask`.
            unsafe {
                libc::pthread_sigmask(libc::SIG_BLOCK, null(), mask.as_mut_ptr());
                libc::sigismember(mask.as_ptr(), libc::SIGUSR2) == 1
            }
        };
        // SAFETY: nothing sends this signal.
        let ignore = || unsafe { libc::signal(libc::SIGUSR2, libc::SIG_IGN) };
        let (before, thread) =
            keeping_signal_handlers(|| (ignore(), std::thread::spawn(is_blocked)));
        assert_eq!((before, ignore()), (libc::SIG_DFL, libc::SIG_DFL));
        assert!(thread.join().unwrap() && !is_blocked());
    }
}
