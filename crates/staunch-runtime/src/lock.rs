//! The engine's lock: one compare-and-swap to take, and a plain store to release.
//!
//! A release wakes no one, which is what makes it cheap. A contender polls instead, and says that
//! it does so; whoever holds the lock for long checks for that, and gives way.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use self::sync::{AtomicBool, AtomicU32, UnsafeCell, back_off};

#[cfg(not(all(loom, test)))]
mod sync {
    pub use std::sync::atomic::{AtomicBool, AtomicU32};

    /// The standard cell, with loom's interface.
    pub struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

    impl<T> UnsafeCell<T> {
        pub fn new(value: T) -> Self {
            Self(value.into())
        }

        #[inline(always)]
        pub fn with_mut<R>(&self, access: impl FnOnce(*mut T) -> R) -> R {
            access(self.0.get())
        }
    }

    /// The holder may be waiting for this very core, or be stopped.
    pub fn back_off(attempt: u32) {
        match attempt {
            0..16 => std::hint::spin_loop(),
            16..256 => std::thread::yield_now(),
            _ => std::thread::sleep(std::time::Duration::from_micros(50)),
        }
    }
}

#[cfg(all(loom, test))]
mod sync {
    pub use loom::cell::UnsafeCell;
    pub use loom::sync::atomic::{AtomicBool, AtomicU32};

    pub fn back_off(_: u32) {
        loom::thread::yield_now();
    }
}

pub struct Lock<T> {
    held: AtomicBool,
    contenders: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only through a guard, and there is one guard at a time.
unsafe impl<T: Send> Sync for Lock<T> {}

pub struct Guard<'a, T> {
    lock: &'a Lock<T>,
    /// Sharing a guard shares the value.
    value: PhantomData<&'a mut T>,
}

impl<T> Lock<T> {
    pub fn new(value: T) -> Self {
        let (held, contenders) = (AtomicBool::new(false), AtomicU32::new(0));
        Self { held, contenders, value: UnsafeCell::new(value) }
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

    /// Pairs with the store in `release`.
    #[inline(always)]
    fn try_acquire(&self) -> bool {
        self.held.compare_exchange(false, true, Acquire, Relaxed).is_ok()
    }

    #[inline(always)]
    fn release(&self) {
        self.held.store(false, Release);
    }

    #[cold]
    fn contend(&self) {
        self.contenders.fetch_add(1, Relaxed);
        let mut attempt = 0_u32;
        while self.held.load(Relaxed) || !self.try_acquire() {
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
        let is_untaken = || lock.contenders.load(Relaxed) > 0 && !lock.held.load(Relaxed);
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

#[cfg(all(loom, test))]
mod tests {
    use loom::sync::Arc;

    use super::Lock;

    /// Loom's cell fails the test on any access that the lock does not order.
    fn race(holder: fn(&Lock<u32>), total: u32) {
        loom::model(move || {
            let lock = Arc::new(Lock::new(0));
            let contender = loom::thread::spawn({
                let lock = lock.clone();
                move || *lock.lock() += 1
            });
            holder(&lock);
            contender.join().unwrap();
            let guard = lock.lock();
            assert_eq!((*guard, guard.is_wanted()), (total, false));
        });
    }

    #[test]
    fn holders_exclude_each_other_and_see_earlier_writes() {
        race(|lock| (0..2).for_each(|_| *lock.lock() += 1), 3);
    }

    #[test]
    fn a_holder_that_gives_way_gets_the_lock_back() {
        let holder = |lock: &Lock<u32>| {
            let mut guard = lock.lock();
            *guard += 1;
            guard.give_way();
            *guard += 1;
        };
        race(holder, 3);
    }
}
