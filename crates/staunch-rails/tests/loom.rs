//! Checks the real ring and sleep handshake under every interleaving that loom can tell apart.
//!
//! `RUSTFLAGS="--cfg loom" cargo test -p staunch-rails --test loom --target-dir target/loom`
#![cfg(loom)]
#![allow(dead_code)]

#[path = "../src/host/cover.rs"]
mod cover;
#[path = "../src/shm/ring/mod.rs"]
mod ring;
#[path = "../src/host/sleep.rs"]
mod sleep;

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use loom::sync::atomic::fence;
use loom::thread;
use staunch_core::memory::Sink;
use staunch_core::rail::{Header, Steps};

use self::cover::Cover;
use self::memory::Memory;
use self::ring::{Consumer, Notice, Producer};
use self::sleep::SleepWord;

/// A ring's memory as loom's words. Payloads are whole words.
mod memory {
    use std::rc::Rc;
    use std::sync::atomic::Ordering::Relaxed;

    use loom::cell::UnsafeCell;
    pub use loom::sync::atomic::{AtomicU64, fence};
    use staunch_core::memory::{Sink, Source};

    use super::ring::Control;

    /// Each word has a cell, through which loom sees a payload's write race with its read.
    type Word = (AtomicU64, UnsafeCell<()>);

    #[derive(Clone)]
    pub struct Memory(Rc<(Control, Vec<Word>)>);

    impl Memory {
        pub fn new(lines: usize) -> Self {
            Self(Rc::new((
                Control::default(),
                (0..lines * 8).map(|_| Default::default()).collect(),
            )))
        }

        pub fn capacity(&self) -> usize {
            self.0.1.len() * 8
        }

        pub(super) fn control(&self) -> &Control {
            &self.0.0
        }

        pub unsafe fn word(&self, at: usize) -> &AtomicU64 {
            &self.0.1[at / 8].0
        }

        pub unsafe fn write(&self, at: usize, bytes: Source<'_>) {
            for ((word, cell), value) in self.0.1[at / 8..].iter().zip(bytes.to_vec().chunks(8)) {
                cell.with_mut(|_| {
                    word.store(u64::from_ne_bytes(value.try_into().unwrap()), Relaxed)
                });
            }
        }

        /// Only the place: `load` reads it when the test chooses.
        pub unsafe fn view(&self, at: usize, len: usize) -> Source<'static> {
            // SAFETY: the view is never read through.
            unsafe { Source::from_raw(std::ptr::without_provenance(at), len) }
        }

        pub unsafe fn room(&self, at: usize, len: usize) -> Sink<'static> {
            // SAFETY: the view is never written through.
            unsafe { Sink::from_raw(std::ptr::without_provenance_mut(at), len) }
        }

        pub fn load(&self, view: Source<'_>) -> Vec<u8> {
            let words = self.0.1[view.as_ptr() as usize / 8..][..view.len() / 8].iter();
            words.flat_map(|(word, cell)| cell.with(|_| word.load(Relaxed).to_ne_bytes())).collect()
        }

        pub fn prefetch_to_read(&self, _: usize) {}

        pub fn prefetch_to_write(&self, _: usize) {}

        pub fn populate(&self) {}
    }
}

/// A futex. A lost wake-up shows as a deadlock.
mod sync {
    use std::sync::atomic::Ordering::Relaxed;
    use std::time::Duration;

    pub use loom::sync::atomic::fence;
    use loom::sync::{Condvar, Mutex, atomic};

    #[derive(Default)]
    pub struct AtomicU32(atomic::AtomicU32, Mutex<()>, Condvar);

    impl std::ops::Deref for AtomicU32 {
        type Target = atomic::AtomicU32;

        fn deref(&self) -> &Self::Target {
            &self.0
        }
    }

    pub fn wait(word: &AtomicU32, value: u32, _: Option<Duration>) -> bool {
        let queue = word.1.lock().unwrap();
        if word.load(Relaxed) == value {
            drop(word.2.wait(queue));
        }
        false
    }

    pub fn wake_all(word: &AtomicU32) -> bool {
        let _queue = word.1.lock().unwrap();
        word.2.notify_all();
        true
    }
}

fn model(preemptions: usize, body: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.max_branches = 10_000;
    builder.check(body);
}

fn sleep_until<T>(word: &SleepWord, mut attempt: impl FnMut() -> Option<T>) -> T {
    loop {
        let armed = word.arm();
        if let Some(done) = attempt() {
            return done;
        }
        word.sleep(armed, None);
    }
}

/// Every word resembles a commit word of the second lap.
fn payload(number: u64, len: usize) -> Vec<u8> {
    (2 << 32 | number).to_ne_bytes().repeat(len / 8)
}

/// Both ends sleep when they can do nothing, with the sender's fence of a crowded host.
fn stream(lines: usize, lens: &'static [usize]) {
    model(2, move || {
        let memory = Memory::new(lines);
        let words = Arc::new([SleepWord::default(), SleepWord::default()]);
        let (mut producer, mut consumer) =
            (Producer::new(memory.clone()), Consumer::new(memory.clone()));
        let sender = thread::spawn({
            let words = words.clone();
            move || {
                for (number, &len) in (0..).zip(lens) {
                    let (header, bytes) = (Header([number, !number]), payload(number, len));
                    let mut send = || {
                        let bytes = bytes[..].into();
                        (producer.push(header, bytes)
                            || producer.make_room(len) && producer.push(header, bytes))
                        .then_some(())
                    };
                    send().unwrap_or_else(|| sleep_until(&words[0], send));
                    fence(SeqCst);
                    words[1].wake();
                    producer.expect(len);
                    producer.blank_ahead();
                }
            }
        });
        let tell = |notice| {
            assert_eq!(notice, Notice::Room);
            words[0].wake();
        };
        // SAFETY: the model's views point at nothing.
        let mut pop = || unsafe { consumer.pop(tell) };
        for (number, &len) in (0..).zip(lens) {
            let (header, view) = pop().unwrap_or_else(|| sleep_until(&words[1], &mut pop));
            assert_eq!(header, Header([number, !number]));
            assert_eq!(memory.load(view), payload(number, len));
        }
        assert!(pop().is_none());
        sender.join().unwrap();
    });
}

#[test]
fn small_frames_fill_the_ring_and_wrap() {
    stream(3, &[8, 8, 8, 8]);
}

#[test]
fn payload_of_an_earlier_lap_is_never_a_frame() {
    stream(5, &[48, 48, 8]);
}

/// With no fence anywhere near, only the commit word orders a frame's contents.
#[test]
fn a_frame_is_seen_whole_or_not_at_all() {
    model(3, || {
        let memory = Memory::new(5);
        let (mut producer, mut consumer) =
            (Producer::new(memory.clone()), Consumer::new(memory.clone()));
        let receiver = thread::spawn(move || {
            // SAFETY: the model's views point at nothing.
            if let Some((header, view)) = unsafe { consumer.pop(drop) } {
                assert_eq!((header, memory.load(view)), (Header([1, 2]), payload(3, 16)));
            }
        });
        assert!(producer.push(Header([1, 2]), payload(3, 16)[..].into()));
        receiver.join().unwrap();
    });
}

#[test]
fn a_front_holds_only_what_has_been_written() {
    model(3, || {
        let memory = Memory::new(6);
        let (mut producer, consumer) =
            (Producer::new(memory.clone()), Consumer::new(memory.clone()));
        let receiver = thread::spawn(move || {
            if let Some((header, len, view)) = consumer.front() {
                assert_eq!((header, len), (Header([1, 2]), 136));
                assert_eq!(consumer.memory.load(view), payload(3, view.len()));
            }
        });
        let fill = |_, room: Sink<'_>| {
            // SAFETY: in the model, a view's address is its place in the ring.
            unsafe { memory.write(room.as_ptr().addr(), payload(3, room.len())[..].into()) }
        };
        let steps = Steps { step: 64, ..Steps::one(136) };
        assert!(producer.push_in_steps(Header([1, 2]), steps, fill));
        receiver.join().unwrap();
    });
}

#[test]
fn news_that_spares_the_keeper_reaches_a_caller() {
    model(3, || {
        let shared = Arc::new((Cover::default(), loom::sync::atomic::AtomicBool::new(false)));
        let relaxed = std::sync::atomic::Ordering::Relaxed;
        let callers = [shared.clone(), shared.clone()].map(|shared| {
            thread::spawn(move || {
                shared.0.begin();
                shared.0.end() && shared.1.load(relaxed)
            })
        });
        shared.1.store(true, relaxed);
        let is_spared = shared.0.leave_news();
        let told = callers.map(|caller| caller.join().unwrap());
        assert_eq!(told.iter().filter(|&&it| it).count(), usize::from(is_spared));
    });
}

#[test]
fn a_wake_reaches_two_sleepers() {
    model(3, || {
        let shared = Arc::new((SleepWord::default(), loom::sync::atomic::AtomicBool::new(false)));
        let relaxed = std::sync::atomic::Ordering::Relaxed;
        let sleepers = [shared.clone(), shared.clone()].map(|shared| {
            thread::spawn(move || sleep_until(&shared.0, || shared.1.load(relaxed).then_some(())))
        });
        shared.1.store(true, relaxed);
        fence(SeqCst);
        shared.0.wake();
        sleepers.into_iter().for_each(|sleeper| sleeper.join().unwrap());
    });
}
