//! The lock, with real threads and the kernel's fence.

use std::hint::black_box;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use super::{Lock, NO_ONE, TURNS_FOR_FAVOUR, allow_favour, may_favour};

fn has_given_key(lock: &Lock<u64>) -> bool {
    lock.key.load(Relaxed) != NO_ONE
}

fn add_one(lock: &Lock<u64>) {
    let mut guard = lock.lock();
    *guard = black_box(*guard) + 1;
}

#[test]
fn only_the_thread_that_made_it_gets_the_key() {
    allow_favour();
    let lock = Lock::new(0);
    let take_turns = || (0..TURNS_FOR_FAVOUR).for_each(|_| add_one(&lock));
    for _ in 0..2 {
        thread::scope(|scope| _ = scope.spawn(take_turns));
        assert!(!has_given_key(&lock));
        take_turns();
        assert!(has_given_key(&lock));
    }
}

#[test]
fn no_turn_is_lost_when_the_key_is_taken_away() {
    const VISITS: u64 = 500;
    allow_favour();
    assert!(may_favour(), "the kernel refuses membarrier");
    let (lock, mut turns) = (Lock::new(0), 0);
    thread::scope(|scope| {
        let visitor = scope.spawn(|| {
            for _ in 0..VISITS {
                while !has_given_key(&lock) {
                    std::hint::spin_loop();
                }
                add_one(&lock);
            }
        });
        while !visitor.is_finished() {
            add_one(&lock);
            turns += 1;
        }
    });
    assert_eq!(*lock.lock(), turns + VISITS);
}
