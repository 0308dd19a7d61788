//! What members contribute to an agreement.

use zerocopy::IntoBytes;

use super::RankSet;
use crate::Rank;
use crate::wire::{Malformed, Reader};

/// The contributions of some members. Merging one twice changes nothing, so resending is safe.
#[derive(Clone, Debug, PartialEq, Eq)]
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
}

impl Ballot {
    pub fn of(member: Rank) -> Self {
        Self {
            flag: u64::MAX,
            proposal: 0,
            settled_below: 0,
            marks: 0,
            contributors: RankSet::from_iter([member]),
            dead: RankSet::default(),
            acknowledged: RankSet::default(),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.flag &= other.flag;
        self.proposal = self.proposal.max(other.proposal);
        self.settled_below = self.settled_below.min(other.settled_below);
        self.marks |= other.marks;
        self.contributors.add_all(&other.contributors);
        self.dead.add_all(&other.dead);
        self.acknowledged =
            self.acknowledged.iter().filter(|&rank| other.acknowledged.contains(rank)).collect();
    }

    pub fn write(&self, bytes: &mut Vec<u8>) {
        bytes.extend([self.flag, self.proposal, self.settled_below].as_bytes());
        bytes.extend(self.marks.as_bytes());
        for set in [&self.contributors, &self.dead, &self.acknowledged] {
            set.write(bytes);
        }
    }

    pub fn read(reader: &mut Reader<'_>, size: u32) -> Result<Self, Malformed> {
        Ok(Self {
            flag: reader.read()?,
            proposal: reader.read()?,
            settled_below: reader.read()?,
            marks: reader.read()?,
            contributors: RankSet::read(reader, size)?,
            dead: RankSet::read(reader, size)?,
            acknowledged: RankSet::read(reader, size)?,
        })
    }
}
