//! What the lock needs of the machine. The loom tests put a model in its place.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
pub use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::sync::atomic::{compiler_fence, fence};
use std::time::Duration;

use rustix::thread::{MembarrierCommand, membarrier};

/// Turns in a row that earn the key, so that threads which alternate seldom pay to take it away.
pub const TURNS_FOR_FAVOUR: u32 = 1024;

static HAS_HEAVY_FENCE: AtomicBool = AtomicBool::new(false);

/// Lets locks favour a thread, if the kernel allows. It takes milliseconds in a process that has
/// other threads, and no time in one that has none.
pub fn allow_favour() {
    HAS_HEAVY_FENCE.store(membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok(), Relaxed);
}

pub fn may_favour() -> bool {
    HAS_HEAVY_FENCE.load(Relaxed)
}

/// Acts as a full fence towards any [`heavy_fence`].
#[inline(always)]
pub fn light_fence() {
    compiler_fence(SeqCst);
}

/// Has every running thread of this process pass a full fence.
pub fn heavy_fence() {
    if membarrier(MembarrierCommand::PrivateExpedited).is_err() {
        // The kernel is out of memory, or a seccomp filter has come since. No store stays hidden in
        // its core's buffer for as long as this.
        HAS_HEAVY_FENCE.store(false, Relaxed);
        fence(SeqCst);
        std::thread::sleep(Duration::from_millis(20));
        fence(SeqCst);
    }
}

/// Not zero, and no other living thread's.
#[inline(always)]
pub fn this_thread() -> usize {
    cfg_select! {
        // A thread-local variable of a shared library would cost a call.
        target_arch = "x86_64" => {
            let pointer;
            // SAFETY: the ABI keeps the thread pointer in the first word that it points to.
            unsafe { std::arch::asm!("mov {}, fs:0", out(reg) pointer, options(nostack, readonly, preserves_flags)) };
            pointer
        }
        // SAFETY: it cannot fail.
        _ => unsafe { libc::pthread_self() as usize },
    }
}

/// The holder may be waiting for this very core, or be stopped.
pub fn back_off(attempt: u32) {
    match attempt {
        0..16 => std::hint::spin_loop(),
        16..256 => std::thread::yield_now(),
        _ => std::thread::sleep(Duration::from_micros(50)),
    }
}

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
