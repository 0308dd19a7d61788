//! Both ends of the PMI-1 wire protocol, by which a launcher introduces a job's ranks to each other.
//!
//! The protocol is lines of `key=value` words on the socket named by `PMI_FD`, as Flux RFC 13 lays down.
//! A rank holds a [`Client`]; a launcher feeds the lines that it reads to a [`Server`].
//! A rank's wrapper can speak for it as a [`Deputy`].
//!
//! Two additions tell a launcher about faults. Both are plain PMI-1 to a launcher that does not know them:
//!
//! | Call | Line |
//! |---|---|
//! | [`Client::announce`] | `cmd=put kvsname=NAME key=staunch-on-death value=end-job` (or `continue`) |
//! | [`Client::report_death`] | `cmd=abort exitcode=1 staunch_dead_rank=RANK` |
//!
//! Only under `staunch run`, [`Client::call`] carries any bytes to the launcher and back, as lines of
//! `cmd=staunch_call more=BOOL data=HEX`.
//!
//! ```
//! # fn main() -> Result<(), staunch_pmi::Error> {
//! if let Some(pmi) = staunch_pmi::Client::from_env()? {
//!     pmi.put(&format!("address-{}", pmi.rank()), "10.0.0.1:4000")?;
//!     pmi.barrier()?;
//!     let first = pmi.get("address-0")?;
//!     pmi.finalize()?;
//! }
//! # Ok(())
//! # }
//! ```

mod client;
mod deputy;
mod environment;
mod error;
mod foreign;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod server;
mod socket;
mod wire;

pub use client::Client;
pub use deputy::Deputy;
pub use error::Error;
pub use server::{Action, Server};
pub use wire::{LineBuffer, MAX_CALL};

/// What a rank's death does to the rest of the job once start-up is complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnDeath {
    /// The launcher ends every rank at once.
    EndJob,
    /// The survivors run on.
    Continue,
}

impl OnDeath {
    const KEY: &str = "staunch-on-death";

    fn word(self) -> &'static str {
        match self {
            Self::EndJob => "end-job",
            Self::Continue => "continue",
        }
    }
}
