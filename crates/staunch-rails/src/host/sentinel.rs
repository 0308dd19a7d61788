//! The thread whose end is a rank's death, and which waits for the death of the next rank.
//!
//! Each sentinel passes a slot only once that slot's own sentinel has ended, so every futex has
//! one sleeper, and the ranks that a dead sentinel watched fall to the one before it. While the news
//! of a newcomer spreads a futex may have two, and whichever wakes announces the death.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread::{JoinHandle, Thread, park};
use std::time::Duration;
use std::{io, mem, process};

use staunch_core::Peer;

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
    /// Counts the changes of the local ranks. It is zero while they are still joining.
    edition: AtomicUsize,
    watching: AtomicUsize,
    stop: AtomicBool,
}

impl Sentinel {
    /// Returns once the thread holds the rank's futex.
    pub fn start(seat: Arc<Seat>) -> io::Result<Self> {
        let post = Arc::new(Post {
            seat,
            list: RobustList::default(),
            edition: AtomicUsize::new(0),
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

    /// Starts to watch the local ranks, as they are now.
    pub fn watch(&self) {
        let Post { seat, edition, watching, .. } = &*self.post;
        edition.fetch_add(1, SeqCst);
        if let Some(watched) = seat.board.try_slot(watching.load(SeqCst)) {
            watched.life.interrupt();
        }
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
        let Post { seat, stop, .. } = &*self.post;
        seat.announce(seat.own(), how, None);
        stop.store(true, SeqCst);
        // While news of a newcomer spreads, two sentinels can share a futex, and one can undo the
        // other's interrupt.
        while !running.is_finished() {
            self.watch();
            std::thread::sleep(Duration::from_micros(20));
        }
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
        let seat = &*self.seat;
        loop {
            let edition = self.edition.load(SeqCst);
            if self.stop.load(SeqCst) {
                return;
            }
            let is_outdated = || self.edition.load(SeqCst) != edition;
            let Some(local @ (_, index)) = self.next().filter(|_| edition > 0) else {
                park();
                continue;
            };
            let slot = seat.board.slot(index);
            self.watching.store(index, SeqCst);
            // Opened now, to keep it off the path from a death to its announcement.
            let process = seat.process(slot);
            while slot.life.is_held() && !is_outdated() {
                slot.life.await_release(is_outdated);
            }
            let locals = seat.locals();
            if locals.binary_search(&local).is_ok() {
                seat.inspect(slot, process);
            }
        }
    }

    /// The first rank after this one that has not been seen off.
    fn next(&self) -> Option<(Peer, usize)> {
        let (seat, locals) = (&*self.seat, self.seat.locals());
        let own = locals.iter().position(|&(_, index)| index == seat.index)?;
        let mut others = locals[own + 1..].iter().chain(&locals[..own]).copied();
        others.find(|&(_, index)| {
            let life = &seat.board.slot(index).life;
            life.is_held() || !life.is_announced()
        })
    }
}
