//! The word that a rank's callers sleep on.
//!
//! A sleeper makes the word odd, looks for work once more, and sleeps while the word is unchanged.
//! A waker publishes its work and, if the word is odd, adds one. Either sees the other provided
//! that each has a fence between its store and its load.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use super::sync::{self, AtomicU32, fence};

const ARMED: u32 = 1;

/// See the module.
#[derive(Default)]
#[repr(transparent)]
pub(crate) struct SleepWord(AtomicU32);

impl SleepWord {
    /// Asks to be woken, and returns the value to sleep on.
    pub fn arm(&self) -> u32 {
        let armed = self.0.fetch_or(ARMED, SeqCst) | ARMED;
        fence(SeqCst);
        armed
    }

    /// Sleeps unless a wake has followed `arm`, and says whether the whole timeout passed.
    pub fn sleep(&self, armed: u32, timeout: Option<Duration>) -> bool {
        sync::wait(&self.0, armed, timeout)
    }

    /// Wakes every thread that has armed the word, and says whether one was asleep.
    #[inline]
    pub fn wake(&self) -> bool {
        let word = self.0.load(Relaxed);
        word & ARMED != 0 && self.disarm(word)
    }

    /// As `wake`, and also completes the wake of a process that died halfway through one.
    pub fn wake_regardless(&self) {
        if !self.wake() {
            sync::wake_all(&self.0);
        }
    }

    #[cold]
    #[inline(never)]
    fn disarm(&self, word: u32) -> bool {
        self.0.compare_exchange(word, word.wrapping_add(1), SeqCst, Relaxed).is_ok()
            && sync::wake_all(&self.0)
    }
}
