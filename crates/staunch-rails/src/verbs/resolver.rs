//! Runs the two calls that can block on a peer, away from the engine's lock.
//!
//! On Ethernet the kernel looks up the peer's hardware address when an address handle is made or a
//! queue pair is connected, and waits a second for a host that does not answer.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};

use super::bell::Bell;
use super::tuning::{RESOLVERS, RETRYING_RESOLVERS};
use crate::spawn_quietly;

type Task = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Backlog {
    /// The latest is taken first, since a crowd before it may be waiting for a silent host.
    fresh: Vec<Task>,
    retries: VecDeque<Task>,
    threads: usize,
}

/// Threads that exist only while there are calls to make.
pub struct Resolver<T> {
    may_block: bool,
    bell: Arc<Bell>,
    backlog: Arc<Mutex<Backlog>>,
    sender: mpsc::Sender<T>,
    results: mpsc::Receiver<T>,
    awaited: usize,
}

impl<T: Send + 'static> Resolver<T> {
    /// Unless calls `may_block`, they are made on the spot.
    pub fn new(bell: Arc<Bell>, may_block: bool) -> Self {
        let (sender, results) = mpsc::channel();
        Self { may_block, bell, backlog: Arc::default(), sender, results, awaited: 0 }
    }

    /// Makes `call` and rings the bell. One that `is_repeat` waits behind all others, and never
    /// gets all the threads, so that dead hosts do not hold up the living.
    pub fn start(&mut self, is_repeat: bool, call: impl FnOnce() -> T + Send + 'static) {
        self.awaited += 1;
        let (sender, bell) = (self.sender.clone(), self.bell.clone());
        let task = move || {
            if sender.send(call()).is_ok() {
                bell.ring();
            }
        };
        if !self.may_block {
            return task();
        }
        let mut backlog = lock(&self.backlog);
        match is_repeat {
            true => backlog.retries.push_back(Box::new(task)),
            false => backlog.fresh.push(Box::new(task)),
        }
        if backlog.threads < if is_repeat { RETRYING_RESOLVERS } else { RESOLVERS } {
            backlog.threads += 1;
            drop(backlog);
            let shared = self.backlog.clone();
            if let Err(error) = spawn_quietly("staunch-dial", move || work(&shared)) {
                tracing::warn!(%error, "cannot start a thread, so a dial may block");
                work(&self.backlog);
            }
        }
    }

    #[inline]
    pub fn is_busy(&self) -> bool {
        self.awaited != 0
    }

    pub fn next_result(&mut self) -> Option<T> {
        self.results.try_recv().ok().inspect(|_| self.awaited -= 1)
    }
}

impl<T> Drop for Resolver<T> {
    fn drop(&mut self) {
        let mut backlog = lock(&self.backlog);
        backlog.fresh.clear();
        backlog.retries.clear();
    }
}

fn lock(backlog: &Mutex<Backlog>) -> MutexGuard<'_, Backlog> {
    backlog.lock().unwrap_or_else(PoisonError::into_inner)
}

fn work(shared: &Mutex<Backlog>) {
    loop {
        let mut backlog = lock(shared);
        let may_retry = backlog.threads <= RETRYING_RESOLVERS;
        let task =
            backlog.fresh.pop().or_else(|| may_retry.then(|| backlog.retries.pop_front())?);
        let Some(task) = task else {
            backlog.threads -= 1;
            return;
        };
        drop(backlog);
        task();
    }
}

#[cfg(test)]
mod tests {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};

    use super::*;

    fn await_result(resolver: &mut Resolver<u32>) -> u32 {
        loop {
            resolver.bell.quiet();
            if let Some(result) = resolver.next_result() {
                return result;
            }
            let mut bell = [PollFd::from_borrowed_fd(resolver.bell.descriptor(), PollFlags::IN)];
            assert_eq!(poll(&mut bell, Some(&Timespec { tv_sec: 60, tv_nsec: 0 })), Ok(1));
        }
    }

    #[test]
    fn a_blocked_call_holds_up_no_other() {
        let mut resolver = Resolver::new(Bell::new().unwrap(), true);
        let (release, released) = mpsc::channel();
        resolver.start(false, move || released.recv().unwrap());
        resolver.start(true, || 2);
        assert_eq!(await_result(&mut resolver), 2);
        assert!(resolver.is_busy());
        release.send(1).unwrap();
        assert_eq!(await_result(&mut resolver), 1);
        assert!(!resolver.is_busy());
    }

    #[test]
    fn calls_that_keep_failing_leave_threads_for_a_new_one() {
        let mut resolver = Resolver::new(Bell::new().unwrap(), true);
        let gate = Arc::new(Mutex::new(()));
        let shut = gate.lock().unwrap();
        for _ in 0..3 * RESOLVERS {
            let gate = gate.clone();
            resolver.start(true, move || gate.lock().map_or(0, |_| 1));
        }
        assert_eq!(lock(&resolver.backlog).threads, RETRYING_RESOLVERS);
        resolver.start(false, || 2);
        assert_eq!(await_result(&mut resolver), 2);
        drop(shut);
        (0..3 * RESOLVERS).for_each(|_| assert_eq!(await_result(&mut resolver), 1));
    }
}
