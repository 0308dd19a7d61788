//! What a line holds. Every later release must read these: add kinds and optional fields, and
//! change none. Words are strings and not enums, so that a new one spoils no line.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use staunch_core::Peer;

/// Grows only if a line would mislead an earlier reader.
pub const VERSION: u32 = 1;

/// One thing that one process saw.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Line {
    /// Comes first, so that a reader can find a line's start after a torn one.
    pub version: u32,
    /// Microseconds since the Unix epoch, by the writer's clock.
    pub time_us: u64,
    /// The job's id, which a launcher does not know.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    /// The rank that wrote it, or of which the launcher speaks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<Peer>,
    /// What happened.
    #[serde(flatten)]
    pub what: What,
}

impl Line {
    /// A line about this moment.
    pub fn now(job: Option<String>, rank: Option<Peer>, what: What) -> Self {
        let time_us = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        Self { version: VERSION, time_us, job, rank, what }
    }
}

/// A line's kind, with the fields of that kind.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[expect(missing_docs, reason = "docs/timeline.md defines each")]
pub enum What {
    Start {
        size: u32,
        host: String,
        pid: u32,
        level: String,
        rails: Vec<String>,
        release: String,
    },
    Finalize,
    Abort {
        code: i32,
        #[serde(skip_serializing_if = "Option::is_none")]
        communicator: Option<u64>,
    },
    Fatal {
        reason: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        peer: Option<Peer>,
    },
    Death {
        peer: Peer,
        evidence: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        code: Option<i32>,
    },
    Excluded,
    Revoke {
        communicator: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        peer: Option<Peer>,
    },
    Reset {
        communicator: u64,
        peer: Peer,
    },
    Shrink {
        communicator: u64,
        successor: u64,
        survivors: u32,
    },
    Rebuild {
        communicator: u64,
        successor: u64,
        replaced: u32,
    },
    Recover {
        communicator: u64,
        epoch: u64,
        survivors: u32,
    },
    Broken {
        peer: Peer,
    },
    Reroute {
        peer: Peer,
        #[serde(skip_serializing_if = "Option::is_none")]
        path: Option<u32>,
        #[serde(skip_serializing_if = "Option::is_none")]
        rail: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        relay: Option<Peer>,
    },
    Unreachable {
        peer: Peer,
    },
    Reachable {
        peer: Peer,
    },
    LinkFailure {
        peer: Peer,
    },
    LinkRepair {
        peer: Peer,
    },
    Partition {
        peer: Peer,
    },
    PartitionRepair {
        peer: Peer,
    },
    Degradation {
        peer: Peer,
        symptom: String,
        scope: String,
    },
    DegradationRepair {
        peer: Peer,
    },
    Dropped {
        count: u64,
    },
    Exit {
        pid: u32,
        #[serde(skip_serializing_if = "Option::is_none")]
        status: Option<u8>,
        #[serde(skip_serializing_if = "Option::is_none")]
        signal: Option<i32>,
        message: String,
    },
    End {
        status: u8,
        #[serde(skip_serializing_if = "Option::is_none")]
        pid: Option<u32>,
    },
    /// A kind from a later release.
    #[serde(other)]
    Unknown,
}
