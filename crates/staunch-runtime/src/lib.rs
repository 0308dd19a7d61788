//! Runs the Staunch engine in a process: start-up, the lock, waiting and the keeper.
//!
//! The Rust API and the C library both stand on this crate. Programs use one of those; this
//! interface may change in any release.

pub mod settings;

mod departures;
mod edges;
mod gathering;
mod keeper;
mod lock;
mod start;
mod turn;
mod unwind;
mod wait;

use std::io::Write;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use staunch_core::Peer;
use staunch_pmi::Client;
pub use staunch_rails::Allocation;
use staunch_rails::{Driven, Host, Rails};

pub use gathering::Bridge;
use lock::Lock;
pub use start::{Options, StartError};
pub use turn::{Finalized, Recipient, Turn};
use turn::{Phase, State};
pub use wait::Moment;

/// The engine on real rails.
pub type Engine = staunch_core::Engine<Rails>;

/// What a death does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Level {
    /// It ends the whole job at once, with a message that names the rank and the cause.
    Fatal,
    /// It is an error of the calls that it touches, and the other ranks go on.
    Return,
}

/// A process's part in a job. It is started once, and lives as long as the process.
pub struct Runtime {
    state: Lock<State>,
    host: Arc<Host>,
    launcher: Option<Arc<Client>>,
    options: Options,
    me: Peer,
    size: u32,
    /// Tells the rank from a forked child, which must not speak for it.
    pid: u32,
    keeper: Mutex<Option<JoinHandle<()>>>,
}

impl Runtime {
    /// This process's number in the job.
    pub fn me(&self) -> Peer {
        self.me
    }

    /// The number of processes that the job started with.
    pub fn size(&self) -> u32 {
        self.size
    }

    /// Which of the launcher's programs this process runs, if the launcher says. It asks each time.
    pub fn app_number(&self) -> Option<u32> {
        self.launcher.as_ref()?.app_number().ok()?
    }

    /// How many processes the job has room for, if the launcher says. It asks each time.
    pub fn universe_size(&self) -> Option<u32> {
        self.launcher.as_ref()?.universe_size().ok()?
    }

    /// What a death does.
    pub fn level(&self) -> Level {
        self.options.level
    }

    /// Whether `peer` is on this host.
    pub fn is_local(&self, peer: Peer) -> bool {
        self.host.is_local(peer)
    }

    /// Waits until every living process has called it, and then leaves the job. Requests that are
    /// still under way then end with a fault.
    pub fn finalize(&'static self) -> Result<(), Finalized> {
        if std::process::id() != self.pid {
            return Err(Finalized);
        }
        let mut turn = self.enter()?;
        turn.state.phase = Phase::Leaving;
        let request = turn.start_finalize();
        turn.complete(request);
        turn.shut_down();
        turn.state.phase = Phase::Left;
        drop(turn);

        self.host.ring_own_keeper();
        if let Some(keeper) = self.keeper.lock().unwrap_or_else(PoisonError::into_inner).take() {
            _ = keeper.join();
        }
        if let Some(Err(cause)) = self.launcher.as_ref().map(|launcher| launcher.finalize()) {
            tracing::warn!(%cause, "the launcher did not hear that this rank finalized");
        }
        self.host.leave();
        self.state.lock().witnesses.record_left();
        Ok(())
    }

    /// Ends the whole job, with `code` as its exit status.
    pub fn abort(&self, code: i32) -> ! {
        _ = std::io::stdout().flush();
        self.end_job(code, |launcher| launcher.abort(code))
    }

    /// Stays alive until the launcher acts, so that no one takes this exit for another death.
    fn end_job(&self, code: i32, ask: impl FnOnce(&Client) -> Result<(), staunch_pmi::Error>) -> ! {
        if let Some(launcher) = self.launcher.as_deref().filter(|launcher| ask(launcher).is_ok()) {
            let mut hang_up = [PollFd::from_borrowed_fd(launcher.as_fd(), PollFlags::RDHUP)];
            let patience = Timespec { tv_sec: 5, tv_nsec: 0 };
            _ = rustix::io::retry_on_intr(|| poll(&mut hang_up, Some(&patience)));
        }
        exit_now(code)
    }

    /// Memory that rails move with no registration or system call of its own.
    pub fn allocate(&'static self, len: usize) -> Result<Allocation, staunch_rails::RailsError> {
        self.lock().rail_mut().allocate(len)
    }

    /// Frees memory from [`Self::allocate`].
    pub fn free(&'static self, allocation: Allocation) {
        self.lock().rail_mut().free(allocation);
    }

    /// The name of the rail that reaches `peer`.
    pub fn rail_name(&'static self, peer: Peer) -> &'static str {
        self.lock().rail().rail_name(peer)
    }

    /// Every counter of the engine and the open rails, by name.
    pub fn counters(&'static self) -> Vec<(&'static str, u64)> {
        let turn = self.lock();
        let (counters, census) = (turn.counters(), turn.census());
        let mut all = vec![
            ("engine.unexpected_messages", counters.unexpected_messages),
            ("engine.sends_without_credit", counters.sends_without_credit),
            ("engine.breaks", counters.breaks),
            ("engine.frames_replayed", counters.frames_replayed),
            ("engine.duplicates_dropped", counters.duplicates_dropped),
            ("engine.malformed_frames", counters.malformed_frames),
            ("engine.requests_held", census.requests as u64),
            ("engine.messages_held", census.unexpected as u64),
            ("engine.communicators_held", census.communicators as u64),
        ];
        turn.rail().counters(&mut |name, count| all.push((name, count)));
        all
    }
}

/// Exits without running the program's exit handlers, which may call this library. A code that is
/// not zero never becomes status 0.
pub fn exit_now(code: i32) -> ! {
    let status = if code != 0 && code as u8 == 0 { 1 } else { code };
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}
