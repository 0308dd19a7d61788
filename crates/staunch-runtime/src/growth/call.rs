//! What a process asks of `staunch run` beyond PMI. Questions and answers are JSON, but for rosters.

use std::ffi::OsString;
use std::ops::Range;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use staunch_core::Peer;
use staunch_pmi::Client;

/// What some new processes are to run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Program {
    /// One process that is started just as this one was, which may be dead. It has the same
    /// `PMI_RANK` too, so a wrapper puts it in the same place.
    Like(Peer),
    /// Processes with the asker's environment, as the launcher gave it, and the asker's settings.
    Command(Command),
}

/// See [`Program::Command`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Command {
    /// How many.
    pub count: u32,
    /// Which of the request's programs they are told that it is.
    pub app_number: u32,
    /// Looked up in `PATH` if it has no slash.
    pub path: OsString,
    /// Those after its name.
    pub arguments: Vec<OsString>,
    /// Variables to add.
    pub environment: Vec<(OsString, OsString)>,
    /// An absolute path.
    pub directory: OsString,
}

/// Why processes were asked for, with what they need to know for it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Errand {
    /// They are a world of their own, joined to their parents.
    Child(Vec<u8>),
    /// They are in no world, and are to take the places of the dead.
    Replacement(Vec<u8>),
}

/// What a process that the job began without knows of its own start.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Birth {
    /// Its number.
    pub me: Peer,
    /// How many processes the job began with.
    pub founders: u32,
    /// Who asked for it.
    pub asker: Peer,
    /// All that were asked for with it.
    pub cohort: Range<Peer>,
    /// What for.
    pub errand: Errand,
}

/// A question to the launcher.
#[derive(Debug, Serialize, Deserialize)]
pub enum Call {
    /// Start these, and give them so long to start up. The answer is a `Result<Range<Peer>, String>`.
    Spawn(Vec<Program>, Errand, Option<Duration>),
    /// The answer is an `Option<Birth>`.
    Birth,
    /// As `Register::read`. The answer is the roster's bytes, or none.
    Roster(u32),
    /// As `Register::ratify`. The answer is a `bool`.
    Ratify(u32, Vec<Peer>),
    /// The asker's exit is to mean nothing.
    Withdraw,
}

impl Call {
    pub(crate) fn put(&self, launcher: &Client) -> Result<Vec<u8>, staunch_pmi::Error> {
        launcher.call(&serde_json::to_vec(self).expect("a call has no map"))
    }

    pub(crate) fn ask<T: DeserializeOwned>(
        &self,
        launcher: &Client,
    ) -> Result<T, staunch_pmi::Error> {
        let answer = serde_json::from_slice(&self.put(launcher)?);
        answer.map_err(|cause| staunch_pmi::Error::Protocol(cause.to_string()))
    }
}
