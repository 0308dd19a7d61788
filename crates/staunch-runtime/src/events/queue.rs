//! Where events wait for the program.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crossbeam::queue::ArrayQueue;
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};

use super::{Event, EventKind};

/// Events that can wait to be read. Later ones are counted and dropped.
const CAPACITY: usize = 1024;

type Callback = Arc<dyn Fn(Event) + Send + Sync>;

/// A bounded lock-free queue, whose descriptor is readable while it is not empty.
pub struct Events {
    queue: ArrayQueue<Event>,
    dropped: AtomicU64,
    signal: OwnedFd,
    callback: Mutex<Option<Callback>>,
    /// Some thread is in the callback, which is neither shared nor entered twice.
    pub(super) is_calling: AtomicBool,
}

impl Events {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self {
            queue: ArrayQueue::new(CAPACITY),
            dropped: AtomicU64::new(0),
            signal: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
            callback: Mutex::new(None),
            is_calling: AtomicBool::new(false),
        })
    }

    /// Has each event given to `callback`, on a thread of the program that waits or tests, with no
    /// lock held. `None` leaves events in the queue again.
    pub fn set_callback(&self, callback: Option<Callback>) {
        let mut slot = self.callback.lock().unwrap_or_else(PoisonError::into_inner);
        let old = std::mem::replace(&mut *slot, callback);
        // Dropping it may run the program's code.
        drop(slot);
        drop(old);
    }

    /// Only one thread adds at a time, since it holds the engine's lock.
    pub(super) fn push(&self, event: Event) {
        // Once one is dropped all are, until that is reported, so the report marks the gap.
        if self.dropped.load(SeqCst) > 0 || self.queue.push(event).is_err() {
            self.dropped.fetch_add(1, SeqCst);
        }
        self.raise();
    }

    pub(super) fn pop(&self) -> Option<Event> {
        let overflow = || Some(self.dropped.swap(0, SeqCst)).filter(|&lost| lost > 0);
        let event = self.queue.pop().or_else(|| Some(Event::new(EventKind::Overflow(overflow()?))));
        if self.is_empty() {
            _ = rustix::io::read(&self.signal, &mut [0; 8]);
            // One that came just before the read would otherwise go unannounced.
            if !self.is_empty() {
                self.raise();
            }
        }
        event
    }

    /// As [`Self::pop`], but waits for an event until `timeout`, if there is one.
    pub(super) fn wait(&self, timeout: Option<Duration>) -> Option<Event> {
        let began = Instant::now();
        loop {
            let left = timeout.map(|timeout| timeout.saturating_sub(began.elapsed()));
            let event = self.pop();
            if event.is_some() || left == Some(Duration::ZERO) {
                return event;
            }
            let left = left.and_then(|left| Timespec::try_from(left).ok());
            _ = poll(&mut [PollFd::new(self, PollFlags::IN)], left.as_ref());
        }
    }

    fn raise(&self) {
        _ = rustix::io::write(&self.signal, &1_u64.to_ne_bytes());
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty() && self.dropped.load(SeqCst) == 0
    }

    /// Looks at the callback, if it has work and no thread is in it. A clone may be its last, so
    /// none is dropped under the engine's lock.
    pub(super) fn due_callback<T>(&self, look: impl FnOnce(&Callback) -> T) -> Option<T> {
        if self.is_empty() || self.is_calling.load(Relaxed) {
            return None;
        }
        self.callback.lock().unwrap_or_else(PoisonError::into_inner).as_ref().map(look)
    }
}

impl AsFd for Events {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.signal.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_readable(events: &Events) -> bool {
        poll(&mut [PollFd::new(events, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
    }

    #[test]
    fn overflow_is_reported_where_the_gap_is_and_the_descriptor_follows_the_queue() {
        let events = Events::new().unwrap();
        let push = |code| events.push(Event::new(EventKind::ProcAborted(code)));
        let pop = || events.pop().map(|event| event.kind);
        assert!(!is_readable(&events));
        (0..CAPACITY as i32 + 2).for_each(push);
        assert_eq!(pop(), Some(EventKind::ProcAborted(0)));
        push(-1);
        (1..CAPACITY as i32).for_each(|code| assert_eq!(pop(), Some(EventKind::ProcAborted(code))));
        assert!(is_readable(&events));
        assert_eq!((pop(), pop()), (Some(EventKind::Overflow(3)), None));
        assert!(!is_readable(&events));
        push(5);
        assert!(is_readable(&events));
        assert_eq!(pop(), Some(EventKind::ProcAborted(5)));
    }
}
