//! Whether a rank lives: a robust futex that the kernel releases, and how the rank went.

use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicUsize};

use libc::{FUTEX_TID_MASK, FUTEX_WAITERS};

use super::sync;

/// A slot's story. It leaves `Present` once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Vacant,
    Present,
    Finalized,
    /// It dropped its host without leaving. It counts as dead, but may finish exiting.
    Abandoned,
    Died,
}

/// See the module.
#[repr(C)]
pub(crate) struct Life {
    /// The thread id of the rank's sentinel, until that thread ends.
    futex: AtomicU32,
    state: AtomicU32,
    /// Everyone has been told of the departure.
    announced: AtomicU32,
}

/// The kernel's `robust_list_head`, followed by the list's only entry.
#[derive(Default)]
#[repr(C)]
pub(super) struct RobustList {
    first: AtomicUsize,
    entry_to_futex: AtomicUsize,
    pending: AtomicUsize,
    entry: AtomicUsize,
}

impl Life {
    /// Takes the futex until the calling thread ends. A forked child has no part in it.
    ///
    /// # Safety
    /// `self` and `list` stay in place until the thread has ended, and it uses no robust mutex.
    pub(super) unsafe fn hold(&self, list: &RobustList) -> io::Result<()> {
        let (head, entry) = (list.first.as_ptr() as usize, list.entry.as_ptr() as usize);
        list.first.store(entry, Relaxed);
        list.entry.store(head, Relaxed);
        list.entry_to_futex.store((self.futex.as_ptr() as usize).wrapping_sub(entry), Relaxed);
        // SAFETY: the list is well formed, and the caller keeps it and the futex in place.
        if unsafe { libc::syscall(libc::SYS_set_robust_list, head, entry - head) } != 0 {
            return Err(io::Error::last_os_error());
        }
        self.futex.store(rustix::thread::gettid().as_raw_pid() as u32, SeqCst);
        self.state.store(State::Present as u32, SeqCst);
        Ok(())
    }

    /// Whether the rank's sentinel lives, and so its pid and address space are still its own.
    pub fn is_held(&self) -> bool {
        self.futex.load(SeqCst) & FUTEX_TID_MASK != 0
    }

    /// Sleeps until the futex is released or `interrupt` is called, unless `stop` is true by then.
    /// The kernel wakes one sleeper, so only one thread may call this at a time.
    pub(super) fn await_release(&self, stop: impl Fn() -> bool) {
        let word = self.futex.fetch_or(FUTEX_WAITERS, SeqCst) | FUTEX_WAITERS;
        if word & FUTEX_TID_MASK != 0 && !stop() {
            sync::wait(&self.futex, word, None);
        }
    }

    /// Ends an `await_release`, even one that is just about to sleep.
    pub(super) fn interrupt(&self) {
        self.futex.fetch_and(!FUTEX_WAITERS, SeqCst);
        sync::wake_all(&self.futex);
    }

    pub(super) fn state(&self) -> State {
        use State::{Abandoned, Died, Finalized, Present, Vacant};
        let state = self.state.load(SeqCst);
        [Vacant, Present, Finalized, Abandoned].get(state as usize).copied().unwrap_or(Died)
    }

    pub fn has_departed(&self) -> bool {
        !matches!(self.state(), State::Vacant | State::Present)
    }

    /// Records how the rank went, unless that is known already.
    pub(super) fn depart(&self, how: State) {
        let _ = self.state.compare_exchange(State::Present as u32, how as u32, SeqCst, SeqCst);
    }

    pub(super) fn is_announced(&self) -> bool {
        self.announced.load(SeqCst) != 0
    }

    pub(super) fn set_announced(&self) {
        self.announced.store(1, SeqCst);
    }
}
