//! The one descriptor that the keeper sleeps on: a timer, and the provider's descriptors while they
//! are wanted.

use std::cell::Cell;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::time::{Duration, Instant};

use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};

pub struct Alarm {
    set: OwnedFd,
    timer: OwnedFd,
    due: Cell<Option<Instant>>,
    heeded: Vec<RawFd>,
}

impl Alarm {
    pub fn new() -> io::Result<Self> {
        let set = epoll::create(CreateFlags::CLOEXEC)?;
        let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
        let timer = timerfd_create(TimerfdClockId::Monotonic, flags)?;
        epoll::add(&set, &timer, EventData::new_u64(0), EventFlags::IN)?;
        Ok(Self { set, timer, due: Cell::new(None), heeded: Vec::new() })
    }

    pub fn descriptor(&self) -> RawFd {
        self.set.as_raw_fd()
    }

    #[inline]
    pub fn due(&self) -> Option<Instant> {
        self.due.get()
    }

    /// Makes the descriptor readable at `time`, if not before.
    pub fn ring_by(&self, time: Instant) {
        if self.due().is_none_or(|due| time < due) {
            self.due.set(Some(time));
            // Zero would stop the timer.
            self.start(time.saturating_duration_since(Instant::now()).max(Duration::from_nanos(1)));
        }
    }

    pub fn ring(&self) {
        self.ring_by(Instant::now());
    }

    /// Forgets a time that has come. Whoever still needs a later one must ask again.
    pub fn quiet(&self, now: Instant) {
        if self.due().is_some_and(|due| due <= now) {
            self.due.set(None);
            self.start(Duration::ZERO);
        }
    }

    fn start(&self, wait: Duration) {
        let it_value = Timespec::try_from(wait).unwrap_or_default();
        let times = Itimerspec { it_interval: Timespec::default(), it_value };
        // It fails only for a bad descriptor or time.
        let _ = timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &times);
    }

    /// Passes on what `descriptor` shows, and says whether that can be done.
    pub fn heed(&mut self, descriptor: BorrowedFd<'_>) -> bool {
        self.heeded.contains(&descriptor.as_raw_fd())
            || epoll::add(&self.set, descriptor, EventData::new_u64(0), EventFlags::IN)
                .inspect(|()| self.heeded.push(descriptor.as_raw_fd()))
                .is_ok()
    }

    /// It must come before `descriptor` is closed.
    pub fn ignore(&mut self, descriptor: BorrowedFd<'_>) {
        if let Some(index) = self.heeded.iter().position(|&it| it == descriptor.as_raw_fd()) {
            self.heeded.swap_remove(index);
            // It fails only for a descriptor that is not in the set.
            let _ = epoll::delete(&self.set, descriptor);
        }
    }
}
