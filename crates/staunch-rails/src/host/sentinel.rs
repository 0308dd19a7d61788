//! The thread whose end is a rank's death, and which waits for the death of the next rank.
//!
//! Each sentinel passes a slot only once that slot's own sentinel has ended, so every futex has
//! one sleeper, and the ranks that a dead sentinel watched fall to the one before it.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread::{JoinHandle, Thread, park};
use std::{io, mem, process};

use super::life::{RobustList, State};
use super::seat::Seat;
use super::thread;

const NOBODY: usize = usize::MAX;

/// Dropping it without `depart` counts as the rank's death.
pub(super) struct Sentinel {
    post: Arc<Post>,
    thread: Thread,
    running: Mutex<Option<JoinHandle<()>>>,
    /// Tells the rank from a forked child, which has this value but not the thread.
    pid: u32,
}

struct Post {
    seat: Arc<Seat>,
    list: RobustList,
    /// The number of slots, or zero while ranks are still joining.
    count: AtomicUsize,
    watching: AtomicUsize,
    stop: AtomicBool,
}

impl Sentinel {
    /// Returns once the thread holds the rank's futex.
    pub fn start(seat: Arc<Seat>) -> io::Result<Self> {
        let post = Arc::new(Post {
            seat,
            list: RobustList::default(),
            count: AtomicUsize::new(0),
            watching: AtomicUsize::new(NOBODY),
            stop: AtomicBool::new(false),
        });
        let (report, held) = mpsc::sync_channel(1);
        let own = post.clone();
        let running = thread::spawn("staunch-sentinel", move || {
            // SAFETY: the `Sentinel` keeps `Post`, and with it the board, until it has joined this
            // thread, which takes no robust mutex.
            let _ = report.send(unsafe { own.seat.own().life.hold(&own.list) });
            own.run();
        })?;
        let thread = running.thread().clone();
        let sentinel = Self { post, thread, running: Some(running).into(), pid: process::id() };
        held.recv().map_err(io::Error::other)??;
        Ok(sentinel)
    }

    /// Starts to watch the other slots.
    pub fn watch(&self, count: usize) {
        self.post.count.store(count, SeqCst);
        self.thread.unpark();
    }

    pub fn is_forked(&self) -> bool {
        self.pid != process::id()
    }

    /// Announces this rank's own departure and ends the thread. Only the first call counts.
    pub fn depart(&self, how: State) {
        if self.is_forked() {
            return;
        }
        let mut running = self.running.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(running) = running.take() else { return };
        let Post { seat, watching, stop, .. } = &*self.post;
        seat.announce(seat.own(), how, None);
        stop.store(true, SeqCst);
        if let Some(watched) = seat.board.slots().get(watching.load(SeqCst)) {
            watched.life.interrupt();
        }
        self.thread.unpark();
        let _ = running.join();
    }
}

impl Drop for Sentinel {
    fn drop(&mut self) {
        self.depart(State::Abandoned);
        // Only a forked child still has the handle, and the thread is not its own to detach.
        mem::forget(self.running.get_mut().unwrap_or_else(PoisonError::into_inner).take());
    }
}

impl Post {
    fn run(&self) {
        let stop = || self.stop.load(SeqCst);
        while self.count.load(SeqCst) == 0 && !stop() {
            park();
        }
        let (seat, count) = (&*self.seat, self.count.load(SeqCst));
        for index in (seat.index + 1..count).chain(0..seat.index) {
            let slot = seat.board.slot(index);
            self.watching.store(index, SeqCst);
            // Opened now, to keep it off the path from a death to its announcement.
            let process = seat.process(slot);
            while slot.life.is_held() && !stop() {
                slot.life.await_release(stop);
            }
            if stop() {
                return;
            }
            seat.inspect(slot, process);
        }
        while !stop() {
            park();
        }
    }
}
