//! The lock, in every interleaving with a few preemptions.

use loom::sync::Arc;

use super::Lock;

/// Where two threads both retry, each further preemption takes about ten times as long.
fn model(preemptions: usize, body: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.check(body);
}

/// Loom's cell fails the test on any access that the lock does not order.
fn race(holder: fn(&Lock<u32>), total: u32) {
    model(2, move || {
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
fn the_favourite_cannot_enter_twice() {
    let holder = |lock: &Lock<u32>| {
        drop(lock.lock());
        let mut guard = lock.lock();
        assert!(lock.try_lock().is_none());
        *guard += 1;
    };
    race(holder, 2);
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

/// The second of them finds the key gone, and so passes no fence of its own.
#[test]
fn two_threads_that_try_cannot_join_the_favourite() {
    model(3, || {
        let lock = Arc::new(Lock::new(0));
        drop(lock.lock());
        let attempt = |lock: Arc<Lock<u32>>| lock.try_lock().map(|mut it| *it += 1).is_some();
        let others =
            [lock.clone(), lock.clone()].map(|it| loom::thread::spawn(move || attempt(it)));
        let own = attempt(lock.clone());
        let others = others.map(|thread| u32::from(thread.join().unwrap()));
        assert_eq!(*lock.lock(), u32::from(own) + others[0] + others[1]);
    });
}
