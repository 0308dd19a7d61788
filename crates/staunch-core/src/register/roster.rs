//! What the register tells one process.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::membership::RankSet;
use crate::wire::{Malformed, Reader};
use crate::{MAX_JOB_SIZE, Peer};

/// Where a process runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Place {
    /// The label of its host.
    pub host: u32,
    /// Its number there, which a later process may be given once all have released this one.
    pub seat: u32,
}

/// The job as it is now. The lists and the sets of the ended hold what is new to the reader, which
/// the first time is everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Roster {
    /// One more than the highest number that has been given out.
    pub size: u32,
    /// How many cohorts have been admitted.
    pub admissions: u32,
    /// How many processes have ended. The reader gives it back once it holds nothing of theirs.
    pub ends: u32,
    /// How many processes the last vote that passed was against.
    pub last_vote: u32,
    /// The reader's host.
    pub host: u32,
    /// Those that have died, or have been voted out.
    pub dead: RankSet,
    /// Those of them that have been voted out, and may still run.
    pub dismissed: RankSet,
    /// Those that have finalized, or were never admitted.
    pub left: RankSet,
    /// Those that the reader asked for, and were never admitted.
    pub stillborn: RankSet,
    /// Those that have been admitted.
    pub places: Vec<(Peer, Place)>,
    /// The hosts, other than 0, of those that had ended before the reader began.
    pub former_hosts: Vec<(Peer, u32)>,
    /// The codes of the dead that were killed on request.
    pub aborts: Vec<(Peer, i32)>,
}

fn write_list<T: IntoBytes + Immutable>(list: &[(Peer, T)], bytes: &mut Vec<u8>) {
    bytes.extend((list.len() as u32).as_bytes());
    list.iter().for_each(|(peer, it)| bytes.extend([peer.as_bytes(), it.as_bytes()].concat()));
}

fn read_list<T: FromBytes + IntoBytes>(
    reader: &mut Reader<'_>,
    size: u32,
) -> Result<Vec<(Peer, T)>, Malformed> {
    let entry = |reader: &mut Reader<'_>| match reader.read()? {
        peer if peer < size => Ok((peer, reader.read()?)),
        _ => Err(Malformed),
    };
    (0..reader.read::<u32>()?).map(|_| entry(reader)).collect()
}

impl Roster {
    /// For [`Self::from_bytes`] on the same machine.
    pub fn to_bytes(&self) -> Vec<u8> {
        let counts = [self.size, self.admissions, self.ends, self.last_vote, self.host];
        let mut bytes = counts.as_bytes().to_vec();
        for set in [&self.dead, &self.dismissed, &self.left, &self.stillborn] {
            set.write(&mut bytes);
        }
        write_list(&self.places, &mut bytes);
        write_list(&self.former_hosts, &mut bytes);
        write_list(&self.aborts, &mut bytes);
        bytes
    }

    /// `None` unless it is whole, and names only processes below its size.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Self::read(&mut Reader(bytes.into())).ok().filter(|roster| roster.size <= MAX_JOB_SIZE)
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let [size, admissions, ends, last_vote, host] = reader.read()?;
        Ok(Self {
            size,
            admissions,
            ends,
            last_vote,
            host,
            dead: RankSet::read(reader, size)?,
            dismissed: RankSet::read(reader, size)?,
            left: RankSet::read(reader, size)?,
            stillborn: RankSet::read(reader, size)?,
            places: read_list(reader, size)?,
            former_hosts: read_list(reader, size)?,
            aborts: read_list(reader, size)?,
        })
    }
}
