//! Proof of a rank's death from a process that outlives it.
//!
//! A witness is one more reader of the host's board. A rank hands it the board over a socket that the
//! witness left it, which also tells who the sender is. Other ranks then put questions to it:
//!
//! | The peer | Who judges it | Asked through |
//! |---|---|---|
//! | is on this host | this rank | the board |
//! | was started by `staunch run` | a [`JobWitness`] | the launcher's socket |
//! | runs under `staunch guard` | its [`RankWitness`] | authenticated UDP |
//!
//! All three use the judgement in [`staunch_rails::Subject`]. A rank holds [`Witnesses`].

mod case;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod guards;
mod job_witness;
mod link;
mod message;
mod rank_witness;
mod seal;
mod seats;
mod witnesses;

use std::io::{self, Write};
use std::time::{Duration, Instant};

pub use job_witness::JobWitness;
pub use link::{Bequest, Link};
pub use message::{NoSeat, Stage};
pub use rank_witness::RankWitness;
pub use staunch_rails::{Cause, Process, Stat, Testimony};
pub use witnesses::{Witnesses, WitnessesConfig};

/// A peer that floods a socket must not starve the rest of a loop.
const READS_PER_TURN: usize = 64;

/// A launcher that ends a job kills its processes one by one. Whoever sees a rank killed waits this
/// long before blaming it, and by then has been killed too if the launcher did it.
pub const SWEEP: Duration = Duration::from_millis(100);

/// Prints a line that is about to be followed by the end of the job.
///
/// It waits a moment for the launcher to take the line, which it would not do after an abort.
pub fn say_last(line: impl std::fmt::Display) {
    const PATIENCE: Duration = Duration::from_millis(200);
    _ = io::stderr().write_all(format!("staunch: {line}\n").as_bytes());
    let kind = rustix::fs::fstat(io::stderr()).map(|stat| stat.st_mode);
    let is_pipe = kind.is_ok_and(|mode| rustix::fs::FileType::from_raw_mode(mode).is_fifo());
    let began = Instant::now();
    while is_pipe
        && rustix::io::ioctl_fionread(io::stderr()).is_ok_and(|unread| unread > 0)
        && began.elapsed() < PATIENCE
    {
        std::thread::sleep(Duration::from_millis(1));
    }
}
