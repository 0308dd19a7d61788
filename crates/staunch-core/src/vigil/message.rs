//! What the caller of a roll and the other ranks say to each other.

use zerocopy::IntoBytes;

use crate::membership::RankSet;
use crate::wire::{Malformed, Reader};

#[derive(Clone, Debug, Default)]
pub struct Call {
    /// Those that the caller cannot reach, for others to try.
    pub silent: RankSet,
    /// Those of them that have been so for long enough to call it a partition.
    pub cut_off: RankSet,
    /// Those that it reaches.
    pub present: RankSet,
    /// Whom the caller has voted against, which asks for the same vote. Empty before it has voted.
    pub rejected: RankSet,
}

#[derive(Clone, Debug, Default)]
pub struct Reply {
    /// Those that have been silent to this rank for the deadline.
    pub accused: RankSet,
    /// Ranks of its host that sit in a debugger.
    pub held: RankSet,
    /// Whom its last vote was against.
    pub rejected: RankSet,
}

/// The sender has given up for good.
#[derive(Clone, Debug)]
pub struct Resignation {
    /// How many ranks its last vote was against.
    pub last_vote: u32,
    /// If it gave up for want of a majority, and the receiver was on its side: all the others.
    pub beyond_reach: RankSet,
}

#[derive(Clone, Debug)]
pub enum Message {
    Call(Call),
    Reply(Reply),
    Resignation(Resignation),
}

impl Message {
    pub fn to_bytes(&self) -> Vec<u8> {
        let (words, sets): (&[u32], &[_]) = match self {
            Self::Call(call) => {
                (&[0], &[&call.silent, &call.cut_off, &call.present, &call.rejected])
            }
            Self::Reply(reply) => (&[1], &[&reply.accused, &reply.held, &reply.rejected]),
            Self::Resignation(it) => (&[2, it.last_vote], &[&it.beyond_reach]),
        };
        let mut bytes = words.as_bytes().to_vec();
        sets.iter().for_each(|set| set.write(&mut bytes));
        bytes
    }

    pub fn read(reader: &mut Reader<'_>, size: u32) -> Result<Self, Malformed> {
        let set = |reader: &mut Reader<'_>| RankSet::read(reader, size);
        Ok(match reader.read::<u32>()? {
            0 => Self::Call(Call {
                silent: set(reader)?,
                cut_off: set(reader)?,
                present: set(reader)?,
                rejected: set(reader)?,
            }),
            1 => Self::Reply(Reply {
                accused: set(reader)?,
                held: set(reader)?,
                rejected: set(reader)?,
            }),
            2 => Self::Resignation(Resignation {
                last_vote: reader.read()?,
                beyond_reach: set(reader)?,
            }),
            _ => return Err(Malformed),
        })
    }
}
