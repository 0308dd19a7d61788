//! Spares a rank's keeper a turn, while a caller that has given up its core is about to take one.
//!
//! Every step is a read-modify-write of one word. So news is either left before the caller's last
//! step, which then sees all that came before it, or finds no caller and goes to the keeper.

use std::sync::atomic::Ordering::SeqCst;

use super::sync::AtomicU32;

const NEWS: u32 = 1;
const CALLER: u32 = 2;

/// See the module.
#[derive(Default)]
#[repr(transparent)]
pub(crate) struct Cover(AtomicU32);

impl Cover {
    pub fn begin(&self) {
        self.0.fetch_add(CALLER, SeqCst);
    }

    /// Says whether news has been left, which is now this caller's to act on.
    pub fn end(&self) -> bool {
        let before =
            self.0.fetch_update(SeqCst, SeqCst, |word| Some(word.wrapping_sub(CALLER) & !NEWS));
        before.is_ok_and(|word| word & NEWS != 0)
    }

    /// Says whether a caller will act on it. That caller may still have to be woken.
    pub fn leave_news(&self) -> bool {
        self.0.fetch_update(SeqCst, SeqCst, |word| (word >= CALLER).then_some(word | NEWS)).is_ok()
    }
}
