//! Hears from the kernel, by a userfaultfd, of each range of watched memory that loses its pages.
//!
//! A call that unmaps, moves or discards such memory waits until its event has been read. So one
//! thread does nothing else, for as long as the process lives. It must never free memory, nor wait
//! for a thread that may. Memory is watched for writes to protected pages, and no page is ever
//! protected, so no fault comes here.

use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::{io, thread};

use memmap2::MmapMut;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::ioctl::{Opcode, opcode};
use zerocopy::IntoBytes;

use crate::spawn_quietly;

// From linux/userfaultfd.h, whose structures are all rows of 64-bit words.
const API: u64 = 0xAA;
const USER_MODE_ONLY: i32 = 1;
const UFFDIO_API: Opcode = opcode::read_write::<[u64; 3]>(0xAA, 0x3F);
const UFFDIO_REGISTER: Opcode = opcode::read_write::<[u64; 4]>(0xAA, 0x00);
const UFFDIO_WRITEPROTECT: Opcode = opcode::read_write::<[u64; 3]>(0xAA, 0x06);
const REGISTER_MODE_WP: u64 = 1 << 1;
const WRITEPROTECT_MODE_DONTWAKE: u64 = 1 << 1;
const FEATURE_EVENT_REMAP: u64 = 1 << 2;
const FEATURE_EVENT_REMOVE: u64 = 1 << 3;
const FEATURE_EVENT_UNMAP: u64 = 1 << 6;
/// Asked for only because it came with Linux 5.18. Earlier kernels may lose count of concurrent
/// events, or share pinned pages with a forked child.
const FEATURE_EXACT_ADDRESS: u64 = 1 << 11;
const EVENT_REMAP: u8 = 0x14;

/// Losses that are remembered. A reader that falls further behind must assume the worst.
const REMEMBERED: usize = 64;

/// With any of these, registered pages are missing in a forked child.
const FORK_SETTINGS: [&str; 4] =
    ["RDMAV_FORK_SAFE", "IBV_FORK_SAFE", "FI_FORK_UNSAFE", "FI_EFA_FORK_SAFE"];

static WATCH: OnceLock<Option<&'static Watch>> = OnceLock::new();
static FORKS: AtomicUsize = AtomicUsize::new(0);

extern "C" fn count_fork() {
    FORKS.fetch_add(1, Ordering::Relaxed);
}

/// The latest ranges that lost their pages.
#[derive(Clone)]
pub struct Losses {
    /// Of all that there have been.
    pub count: usize,
    latest: [Range<usize>; REMEMBERED],
}

impl Losses {
    /// Those after the first `seen`, or everything if some are forgotten.
    pub fn since(&self, seen: usize) -> impl Iterator<Item = Range<usize>> {
        let is_late = self.count - seen > REMEMBERED;
        let known = if is_late { 0..0 } else { seen..self.count };
        known.map(|at| self.latest[at % REMEMBERED].clone()).chain(is_late.then_some(0..usize::MAX))
    }
}

pub struct Watch {
    descriptor: OwnedFd,
    /// Locked from before an event is read until it is recorded.
    losses: Mutex<Losses>,
    /// Watched, so that there is always something to ask the kernel about.
    page: MmapMut,
    is_reading: AtomicBool,
}

impl Watch {
    /// The process's own, started on first use, if the kernel allows it.
    pub fn get() -> Option<&'static Self> {
        let explain = |error: &_| tracing::info!(%error, "registrations cannot be kept for reuse");
        *WATCH.get_or_init(|| Self::start().inspect_err(explain).ok())
    }

    pub fn forbid() {
        _ = WATCH.set(None);
    }

    /// How often the process has forked since the watch started.
    pub fn forks() -> usize {
        FORKS.load(Ordering::Relaxed)
    }

    fn start() -> io::Result<&'static Self> {
        if let Some(name) = FORK_SETTINGS.iter().find(|name| std::env::var_os(name).is_some()) {
            return Err(io::Error::other(format!("{name} is set")));
        }
        let flags = libc::O_CLOEXEC | libc::O_NONBLOCK | USER_MODE_ONLY;
        // SAFETY: the call takes no pointer, and gives a new descriptor.
        let descriptor = match unsafe { libc::syscall(libc::SYS_userfaultfd, flags) } {
            -1 => return Err(io::Error::last_os_error()),
            // SAFETY: as above.
            number => unsafe { OwnedFd::from_raw_fd(number as i32) },
        };
        let watch = Self {
            descriptor,
            losses: Mutex::new(Losses { count: 0, latest: [const { 0..0 }; _] }),
            page: MmapMut::map_anon(rustix::param::page_size())?,
            is_reading: AtomicBool::new(false),
        };
        let events = FEATURE_EVENT_REMAP | FEATURE_EVENT_REMOVE | FEATURE_EVENT_UNMAP;
        watch.control(UFFDIO_API, [API, events | FEATURE_EXACT_ADDRESS, 0])?;
        // SAFETY: the handler only counts.
        if let error @ 1.. = unsafe { libc::pthread_atfork(None, Some(count_fork), None) } {
            return Err(io::Error::from_raw_os_error(error));
        }
        let watch = &*Box::leak(Box::new(watch));
        let page = watch.page.as_ptr_range();
        watch.add(page.start.addr()..page.end.addr())?;
        spawn_quietly("staunch-pages", || watch.read_events())?;
        // A thread allocates and frees as it starts.
        while !watch.is_reading.load(Ordering::Acquire) {
            thread::yield_now();
        }
        Ok(watch)
    }

    /// Watches whole pages, until they are unmapped.
    pub fn add(&self, pages: Range<usize>) -> io::Result<()> {
        self.control(UFFDIO_REGISTER, [pages.start as u64, pages.len() as u64, REGISTER_MODE_WP, 0])
    }

    /// Whether [`Self::losses`] has all that happened before this call. An unmapping frees the
    /// address for other threads before it makes its event, and until that has been read the
    /// kernel refuses to change protections.
    pub fn is_current(&self) -> bool {
        let (start, len) = (self.page.as_ptr().addr() as u64, self.page.len() as u64);
        self.control(UFFDIO_WRITEPROTECT, [start, len, WRITEPROTECT_MODE_DONTWAKE]).is_ok()
    }

    /// A copy, if there have been more than `seen`.
    pub fn losses(&self, seen: usize) -> Option<Losses> {
        Some(self.lock()).filter(|losses| losses.count != seen).map(|losses| losses.clone())
    }

    fn lock(&self) -> MutexGuard<'_, Losses> {
        self.losses.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn control<const N: usize>(&self, request: Opcode, mut words: [u64; N]) -> io::Result<()> {
        assert_eq!(request, opcode::read_write::<[u64; N]>(0xAA, request as u8));
        // SAFETY: the kernel uses as many bytes as the request says, and changes no other memory.
        match unsafe { libc::ioctl(self.descriptor.as_raw_fd(), request as _, words.as_mut_ptr()) }
        {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// It returns only if the program closes the descriptor, which ends all watching.
    fn read_events(&self) {
        self.is_reading.store(true, Ordering::Release);
        loop {
            _ = poll(&mut [PollFd::new(&self.descriptor, PollFlags::IN)], None);
            let (mut losses, mut event) = (self.lock(), [0_u64; 4]);
            match rustix::io::read(&self.descriptor, event.as_mut_bytes()) {
                Ok(len) if len == size_of_val(&event) => {}
                Err(Errno::AGAIN | Errno::INTR) => continue,
                _ => return,
            }
            let [_, start, end, moved] = event.map(|word| word as usize);
            let end = if event.as_bytes()[0] == EVENT_REMAP { start + moved } else { end };
            let place = losses.count % REMEMBERED;
            losses.latest[place] = start..end;
            losses.count += 1;
        }
    }
}
