//! The engine's lock: a plain store to release, and for the thread that made it, to take.
//!
//! A release wakes no one, which is what makes it cheap. A contender polls instead, and says that
//! it does so; whoever holds the lock for long checks for that, and gives way.
//!
//! There are two doors. Any thread may take the front one, with a compare-and-swap. The thread that
//! made the lock is its favourite, and after many turns in a row gets a key to the side door. It
//! marks that door as taken and then checks that it still has the key. Whoever comes by the front
//! takes the key away and then checks the mark, and pays for the fences of both, so one of them
//! sees the other. The favourite never changes, since a second could have its mark cleared by a
//! first that was turning back.

#[cfg_attr(all(loom, test), path = "model.rs")]
mod system;
#[cfg(test)]
#[cfg_attr(loom, path = "model_tests.rs")]
mod tests;

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub use self::system::allow_favour;
use self::system::{
    AtomicBool, AtomicU32, AtomicUsize, TURNS_FOR_FAVOUR, UnsafeCell, back_off, heavy_fence,
    light_fence, may_favour, this_thread,
};

const NO_ONE: usize = 0;

pub struct Lock<T> {
    front: AtomicBool,
    side: AtomicBool,
    /// The favourite, or no one. It changes only while the front door is taken.
    key: AtomicUsize,
    favourite: usize,
    contenders: AtomicU32,
    visit: UnsafeCell<Visit>,
    value: UnsafeCell<T>,
}

/// What only the holder uses.
#[derive(Default)]
struct Visit {
    is_by_side: bool,
    /// The favourite's turns by the front door, since any other thread's.
    turns: u32,
}

// SAFETY: the cells are reached only by the holder, and there is one at a time. That rests on
// each kernel thread's taking the lock in one piece: no user-level scheduler may preempt it.
unsafe impl<T: Send> Sync for Lock<T> {}

pub struct Guard<'a, T> {
    lock: &'a Lock<T>,
    /// Sharing a guard shares the value.
    value: PhantomData<&'a mut T>,
}

impl<T> Lock<T> {
    pub fn new(value: T) -> Self {
        Self {
            front: AtomicBool::new(false),
            side: AtomicBool::new(false),
            key: AtomicUsize::new(NO_ONE),
            favourite: this_thread(),
            contenders: AtomicU32::new(0),
            visit: UnsafeCell::new(Visit::default()),
            value: UnsafeCell::new(value),
        }
    }

    #[inline(always)]
    pub fn lock(&self) -> Guard<'_, T> {
        self.acquire();
        Guard { lock: self, value: PhantomData }
    }

    #[inline(always)]
    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        if self.try_acquire() { Some(Guard { lock: self, value: PhantomData }) } else { None }
    }

    #[inline(always)]
    fn acquire(&self) {
        if !self.try_acquire() {
            self.contend();
        }
    }

    #[inline(always)]
    fn try_acquire(&self) -> bool {
        self.try_side() || self.try_free_front()
    }

    #[inline(always)]
    fn try_side(&self) -> bool {
        let me = this_thread();
        // The mark may be this thread's own, on a guard that it has yet to drop.
        if self.key.load(Relaxed) != me || self.side.load(Acquire) {
            return false;
        }
        self.side.store(true, Relaxed);
        light_fence();
        // No other thread has had a turn since this one's last, if the key is still here.
        if self.key.load(Acquire) != me {
            std::hint::cold_path();
            self.side.store(false, Release);
            return false;
        }
        // SAFETY: this thread holds the lock.
        self.visit.with_mut(|visit| unsafe { (*visit).is_by_side = true });
        true
    }

    /// It leaves the key alone if the lock is seen to be held.
    #[inline(never)]
    fn try_free_front(&self) -> bool {
        !self.is_held() && self.try_front()
    }

    /// Its acquires pair with the stores in `release`.
    #[inline]
    fn try_front(&self) -> bool {
        if self.front.compare_exchange(false, true, Acquire, Relaxed).is_err() {
            return false;
        }
        if self.key.load(Relaxed) != NO_ONE {
            self.key.store(NO_ONE, Relaxed);
            heavy_fence();
        }
        if self.side.load(Acquire) {
            self.front.store(false, Release);
            return false;
        }
        // SAFETY: this thread holds the lock.
        self.visit.with_mut(|visit| self.count_turn(unsafe { &mut *visit }));
        true
    }

    #[inline(always)]
    fn count_turn(&self, visit: &mut Visit) {
        let me = this_thread();
        visit.is_by_side = false;
        visit.turns = if me == self.favourite { visit.turns.saturating_add(1) } else { 0 };
        if visit.turns >= TURNS_FOR_FAVOUR && self.contenders.load(Relaxed) == 0 && may_favour() {
            visit.turns = 0;
            // The key must not open the side door while this turn lasts, so the turn moves there.
            visit.is_by_side = true;
            self.side.store(true, Relaxed);
            self.key.store(me, Relaxed);
            self.front.store(false, Release);
        }
    }

    #[inline(always)]
    fn release(&self) {
        // SAFETY: the caller holds the lock.
        let is_by_side = self.visit.with_mut(|visit| unsafe { (*visit).is_by_side });
        if is_by_side { &self.side } else { &self.front }.store(false, Release);
    }

    fn is_held(&self) -> bool {
        self.front.load(Relaxed) || self.side.load(Relaxed)
    }

    #[cold]
    fn contend(&self) {
        self.contenders.fetch_add(1, Relaxed);
        let mut attempt = 0_u32;
        while !self.try_acquire() {
            back_off(attempt);
            attempt = attempt.saturating_add(1);
        }
        self.contenders.fetch_sub(1, Relaxed);
    }
}

impl<T> Guard<'_, T> {
    /// Releases the lock while `work` runs.
    pub fn unlocked<R>(&mut self, work: impl FnOnce() -> R) -> R {
        /// Takes the lock back even if `work` panics, because the guard will release it.
        struct Retake<'a, T>(&'a Lock<T>);
        impl<T> Drop for Retake<'_, T> {
            fn drop(&mut self) {
                self.0.acquire();
            }
        }
        self.lock.release();
        let _retake = Retake(self.lock);
        work()
    }

    /// Whether another thread is trying to take the lock.
    #[inline]
    pub fn is_wanted(&self) -> bool {
        self.lock.contenders.load(Relaxed) > 0
    }

    /// Lets a contender have a turn, unless it is slow to take it.
    pub fn give_way(&mut self) {
        let lock = self.lock;
        let is_untaken = || lock.contenders.load(Relaxed) > 0 && !lock.is_held();
        self.unlocked(|| (0..260).take_while(|_| is_untaken()).for_each(back_off));
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the lock is held whenever the guard can be borrowed.
        self.lock.value.with_mut(|value| unsafe { &*value })
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as in `deref`, and this borrow of the guard is the only one.
        self.lock.value.with_mut(|value| unsafe { &mut *value })
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.lock.release();
    }
}
