//! The timeline: a job's faults, failovers and recoveries, as lines of JSON.
//!
//! Ranks and the launcher write it, and `staunch timeline` reads it. `docs/timeline.md` has the
//! format.

mod file;
mod format;
pub(crate) mod recorder;
mod writer;

pub use file::{FileError, Pattern, TimelineFile};
pub use format::{Line, VERSION, What};
pub use writer::Writer;
