//! Threads that the program never notices.

use std::ffi::{c_int, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::{Builder, JoinHandle};

const STACK_BYTES: usize = 128 << 10;

static RUNNING: AtomicUsize = AtomicUsize::new(0);

/// How many such threads are running. One that is starting or ending is not counted.
pub fn running() -> usize {
    RUNNING.load(SeqCst)
}

/// Starts a thread with a small stack, and every signal blocked from its first instruction.
pub fn spawn<T: Send + 'static>(
    name: &str,
    body: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    let builder = Builder::new().name(name.into()).stack_size(STACK_BYTES + thread_local_bytes());
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `sigfillset` fills `all` before it is read, and `before` is only written.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let thread = builder.spawn(|| {
        RUNNING.fetch_add(1, SeqCst);
        let value = body();
        RUNNING.fetch_sub(1, SeqCst);
        value
    });
    // SAFETY: the call above filled `before`.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
    thread
}

/// The thread-local data of the program and its libraries, which glibc takes out of each stack.
fn thread_local_bytes() -> usize {
    unsafe extern "C" fn add(
        object: *mut libc::dl_phdr_info,
        _: usize,
        total: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes a loaded object, and `total` is the variable below.
        unsafe {
            let segments = (0..(*object).dlpi_phnum).map(|at| *(*object).dlpi_phdr.add(at.into()));
            for segment in segments.filter(|segment| segment.p_type == libc::PT_TLS) {
                *total.cast::<usize>() += (segment.p_memsz + segment.p_align) as usize;
            }
        }
        0
    }
    let mut total = 0_usize;
    // SAFETY: `add` gets `total`, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut total).cast()) };
    total
}
