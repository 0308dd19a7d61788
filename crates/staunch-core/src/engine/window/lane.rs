//! All that an origin keeps for one target of one window.

use std::collections::{BTreeMap, VecDeque};

use super::job::{Job, Stage};
use crate::Rank;
use crate::rail::RemoteKey;

/// How a target stands in the epoch of a lock or a start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Permit {
    #[default]
    None,
    /// Its lock or its post is awaited.
    Asked,
    /// Its lock was tried, and is taken.
    Denied,
    Open,
    /// A call is completing its operations, and will then close it.
    Closing,
}

#[derive(Default)]
pub struct Lane {
    pub permit: Permit,
    /// The target counts this process among its lock's holders.
    pub holds_lock: bool,
    /// A rank that orphaned that lock, until a call has told the program.
    pub warning: Option<Rank>,
    /// The serial of the last orphaning that a grant told of.
    pub warned: u32,
    /// The target's posts that no start has used.
    pub posts: u32,
    /// The length and key of each region that the rail can reach, by its first offset.
    pub keys: BTreeMap<usize, (usize, RemoteKey)>,
    /// Stands for the puts that the rail has failed.
    pub lost_puts: u64,

    /// From the oldest that is not complete, whose serial is `first`.
    pub jobs: VecDeque<Job>,
    pub first: u64,
    /// No job before this one has anything to send or copy.
    pub cursor: u64,
    /// A call waits for the jobs before this one.
    pub wanted: u64,
    /// The jobs that use their callers' buffers.
    pub lent: usize,

    /// All the load of the pieces that were sent, of those up to the last that asked for an answer,
    /// and of those up to the last that was answered.
    pub sent: u64,
    pub asked: u64,
    pub confirmed: u64,
}

impl Lane {
    /// The serial of the next job to start.
    pub fn end(&self) -> u64 {
        self.first + self.jobs.len() as u64
    }

    pub fn job(&mut self, serial: u64) -> Option<&mut Job> {
        self.jobs.get_mut(usize::try_from(serial.checked_sub(self.first)?).ok()?)
    }

    /// The oldest job that has something to send or copy, and its stage.
    pub fn next_work(&mut self) -> Option<(u64, Stage)> {
        self.cursor = self.cursor.max(self.first);
        loop {
            match self.job(self.cursor)?.stage {
                stage @ (Stage::Fresh | Stage::Copying | Stage::Sending) => {
                    return Some((self.cursor, stage));
                }
                _ => self.cursor += 1,
            }
        }
    }

    /// Forgets the oldest jobs, so far as they are complete.
    pub fn retire(&mut self) {
        let confirmed = self.confirmed;
        let is_complete = |job: &mut Job| match job.stage {
            Stage::Sent(load) => load <= confirmed && !job.is_lent,
            stage => stage == Stage::Done,
        };
        while self.jobs.pop_front_if(is_complete).is_some() {
            self.first += 1;
        }
    }

    /// The key of the region that holds these bytes, and their offset in it.
    pub fn key_for(&self, offset: usize, len: usize) -> Option<(RemoteKey, u64)> {
        let (start, &(region_len, key)) = self.keys.range(..=offset).next_back()?;
        (len <= region_len.checked_sub(offset - start)?).then_some((key, (offset - start) as u64))
    }
}
