//! Runs the Staunch engine in a process: start-up, the lock, waiting and the keeper.
//!
//! The Rust API and the C library both stand on this crate. Programs use one of those; this
//! interface may change in any release.

pub mod growth;
pub mod settings;
pub mod status;
pub mod survey;
pub mod timeline;

mod attendance;
mod code;
mod departures;
mod edges;
mod ending;
mod events;
mod gathering;
mod keeper;
mod level;
mod lock;
mod log;
mod spare;
mod start;
mod turn;
mod unwind;
mod vigil;
mod wait;
mod window;

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use staunch_core::{Peer, Supply};
use staunch_pmi::Client;
pub use staunch_rails::{Allocation, MAX_LOCAL_RANKS, did_you_mean};
use staunch_rails::{Driven, Host, Rails};

pub use ending::{KILL_CODE, exit_now};
pub use events::{Event, EventKind, Events};
pub use gathering::Bridge;
pub use level::{Capability, ErrorClass, Level, Survival};
use lock::Lock;
pub use start::{Options, RAISE_DESCRIPTOR_LIMIT, StartError};
use turn::State;
pub use turn::{Finalized, Recipient, Turn};
pub use wait::Moment;

/// The engine on real rails.
pub type Engine = staunch_core::Engine<Rails>;

/// A process's part in a job. It is started once, and lives as long as the process.
pub struct Runtime {
    state: Lock<State>,
    host: Arc<Host>,
    launcher: Option<Arc<Client>>,
    birth: Option<growth::Birth>,
    parents: Option<staunch_core::CommId>,
    options: Options,
    /// Only at [`Level::Interactive`].
    events: Option<Events>,
    has_deadline: bool,
    me: Peer,
    size: u32,
    /// The spares that the job started with.
    spares: Range<Peer>,
    supply: Supply,
    /// Tells the rank from a forked child, which must not speak for it.
    pid: u32,
    keeper: Mutex<Option<JoinHandle<()>>>,
    alarm: keeper::Alarm,
    desk: status::Desk,
}

impl Runtime {
    /// This process's number in the job.
    pub fn me(&self) -> Peer {
        self.me
    }

    /// The number of processes that the job started with, spares included.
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

    /// What has happened to the job, at [`Level::Interactive`].
    pub fn events(&self) -> Option<&Events> {
        self.events.as_ref()
    }

    /// Whether the whole job is on this host.
    pub fn is_on_one_host(&self) -> bool {
        self.host.is_only_host()
    }

    /// Whether `peer` is on this host. In a job that has grown, one that has ended may not be.
    pub fn is_local(&self, peer: Peer) -> bool {
        self.host.is_local(peer)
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
            ("engine.pings", counters.pings),
            ("engine.probes", counters.probes),
            ("engine.failovers", counters.failovers),
            ("engine.failbacks", counters.failbacks),
            ("engine.failed_reads", counters.failed_reads),
            ("engine.frames_relayed", counters.frames_relayed),
            ("engine.votes_passed", counters.votes_passed),
            ("engine.window_accesses", counters.window_accesses),
            ("engine.failed_accesses", counters.failed_accesses),
            ("engine.pieces_served", counters.pieces_served),
            ("engine.requests_held", census.requests as u64),
            ("engine.messages_held", census.unexpected as u64),
            ("engine.communicators_held", census.communicators as u64),
        ];
        turn.rail().counters(&mut |name, count| all.push((name, count)));
        all
    }
}
