//! The machine, as loom sees it.

use std::sync::atomic::Ordering::SeqCst;

pub use loom::cell::UnsafeCell;
use loom::sync::atomic::fence;
pub use loom::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

pub const TURNS_FOR_FAVOUR: u32 = 1;

pub fn allow_favour() {}

pub fn may_favour() -> bool {
    true
}

pub fn light_fence() {
    fence(SeqCst);
}

pub fn heavy_fence() {
    fence(SeqCst);
}

pub fn this_thread() -> usize {
    static NEXT: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(1);
    loom::thread_local!(static NAME: usize = NEXT.fetch_add(1, SeqCst));
    NAME.with(|name| *name)
}

pub fn back_off(_: u32) {
    loom::thread::yield_now();
}
