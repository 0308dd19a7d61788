//! What members contribute to an agreement.

use zerocopy::IntoBytes;

use super::RankSet;
use crate::wire::{Malformed, Reader};
use crate::{MAX_JOB_SIZE, Rank};

/// The contributions of some members. Merging one twice changes nothing, so resending is safe.
#[derive(Debug, PartialEq, Eq)]
pub struct Ballot {
    /// ANDed.
    pub flag: u64,
    /// The highest context proposed for a new communicator.
    pub proposal: u64,
    /// Every contributor knows the result of each agreement below this number.
    pub settled_below: u64,
    /// ORed.
    pub marks: u32,
    pub contributors: RankSet,
    /// Deaths that any contributor knew of.
    pub dead: RankSet,
    /// Deaths that every contributor had acknowledged.
    pub acknowledged: RankSet,
    /// The spares that any contributor holds for a rebuild, by their numbers in the job.
    pub recruits: Option<Box<RankSet>>,
}

/// Inlined, it builds the copy where it is needed.
impl Clone for Ballot {
    #[inline(always)]
    fn clone(&self) -> Self {
        let (dead, acknowledged) = (self.dead.clone(), self.acknowledged.clone());
        let (contributors, recruits) = (self.contributors.clone(), self.recruits.clone());
        Self { contributors, dead, acknowledged, recruits, ..*self }
    }
}

impl Ballot {
    #[inline]
    pub fn of(member: Rank) -> Self {
        Self {
            flag: u64::MAX,
            proposal: 0,
            settled_below: 0,
            marks: 0,
            contributors: RankSet::of(member),
            dead: RankSet::default(),
            acknowledged: RankSet::default(),
            recruits: None,
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.flag &= other.flag;
        self.proposal = self.proposal.max(other.proposal);
        self.settled_below = self.settled_below.min(other.settled_below);
        self.marks |= other.marks;
        self.contributors.add_all(&other.contributors);
        self.dead.add_all(&other.dead);
        if !other.acknowledged.covers(&self.acknowledged) {
            let by_both = self.acknowledged.iter().filter(|&it| other.acknowledged.contains(it));
            self.acknowledged = by_both.collect();
        }
        if let Some(recruits) = &other.recruits {
            self.recruits.get_or_insert_default().add_all(recruits);
        }
    }

    /// It must end its frame. Fields that are rarely set come last, and are left out if none is,
    /// so that the usual ballot crosses shared memory in one cache line.
    #[inline(always)]
    pub fn write(&self, bytes: &mut Vec<u8>) {
        bytes.extend_from_slice([self.flag, self.settled_below].as_bytes());
        self.contributors.write(bytes);
        if (self.proposal, self.marks) != (0, 0)
            || !self.dead.is_empty()
            || !self.acknowledged.is_empty()
            || self.recruits.is_some()
        {
            bytes.extend_from_slice(self.proposal.as_bytes());
            bytes.extend_from_slice(self.marks.as_bytes());
            self.dead.write(bytes);
            self.acknowledged.write(bytes);
            self.recruits.iter().for_each(|recruits| recruits.write(bytes));
        }
    }

    #[inline(always)]
    pub fn read(reader: &mut Reader<'_>, size: u32) -> Result<Self, Malformed> {
        let [flag, settled_below] = reader.read()?;
        let contributors = RankSet::read(reader, size)?;
        let mut ballot = Self { flag, settled_below, contributors, ..Self::of(0) };
        if !reader.0.is_empty() {
            (ballot.proposal, ballot.marks) = (reader.read()?, reader.read()?);
            ballot.dead = RankSet::read(reader, size)?;
            ballot.acknowledged = RankSet::read(reader, size)?;
            if !reader.0.is_empty() {
                ballot.recruits = Some(RankSet::read(reader, MAX_JOB_SIZE)?.into());
            }
        }
        Ok(ballot)
    }
}
