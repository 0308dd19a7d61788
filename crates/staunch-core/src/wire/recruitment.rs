//! What the members of a rebuild and a spare say to each other.

use zerocopy::IntoBytes;

use super::{Malformed, Reader};
use crate::membership::RankSet;
use crate::{Group, MAX_JOB_SIZE, Peer};

/// Names a rebuild: its communicator's context, and the number of its first agreement.
pub type RebuildKey = [u64; 2];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Recruitment {
    /// To a spare: wait for the end of the rebuild that these processes are in.
    Claim(Group),
    /// From a spare: it waits, and wants to be told the end.
    Held,
    /// From a spare: it will never be free.
    Taken,
    /// To a spare: it has a place.
    Welcome(Welcome),
    /// To a spare: it has none.
    Release,
    /// To a spare: the sender has left the rebuild, so ask another.
    Pass,
}

/// All that a replacement needs to make its world.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Welcome {
    pub name: u64,
    /// The policy, as a ballot marks it.
    pub marks: u32,
    pub predecessor: Peer,
    pub members: Group,
    /// Deaths in the job that are older than the new communicator.
    pub dead: RankSet,
}

impl Recruitment {
    pub fn to_bytes(&self, key: RebuildKey) -> Vec<u8> {
        let mut bytes = key.as_bytes().to_vec();
        match self {
            Self::Claim(members) => {
                bytes.push(0);
                write_group(members, &mut bytes);
            }
            Self::Held => bytes.push(1),
            Self::Taken => bytes.push(2),
            Self::Welcome(Welcome { name, marks, predecessor, members, dead }) => {
                bytes.push(3);
                bytes.extend(name.as_bytes());
                bytes.extend([*marks, *predecessor].as_bytes());
                write_group(members, &mut bytes);
                dead.write(&mut bytes);
            }
            Self::Release => bytes.push(4),
            Self::Pass => bytes.push(5),
        }
        bytes
    }

    /// The processes that it names have yet to be checked against the job.
    pub fn read(reader: &mut Reader<'_>) -> Result<(RebuildKey, Self), Malformed> {
        let key = reader.read()?;
        let message = match reader.read::<u8>()? {
            0 => Self::Claim(read_group(reader)?),
            1 => Self::Held,
            2 => Self::Taken,
            3 => Self::Welcome(Welcome {
                name: reader.read()?,
                marks: reader.read()?,
                predecessor: reader.read()?,
                members: read_group(reader)?,
                dead: RankSet::read(reader, MAX_JOB_SIZE)?,
            }),
            4 => Self::Release,
            5 => Self::Pass,
            _ => return Err(Malformed),
        };
        Ok((key, message))
    }

    /// Every process that it names.
    pub fn peers(&self) -> impl Iterator<Item = Peer> {
        let (members, dead) = match self {
            Self::Claim(members) => (Some(members), None),
            Self::Welcome(it) => (Some(&it.members), Some(&it.dead)),
            Self::Held | Self::Taken | Self::Release | Self::Pass => (None, None),
        };
        members.into_iter().flat_map(Group::peers).chain(dead.into_iter().flat_map(RankSet::iter))
    }
}

fn write_group(group: &Group, bytes: &mut Vec<u8>) {
    bytes.extend(group.size().as_bytes());
    group.peers().for_each(|peer| bytes.extend(peer.as_bytes()));
}

fn read_group(reader: &mut Reader<'_>) -> Result<Group, Malformed> {
    let peer = |reader: &mut Reader<'_>| {
        reader.read().ok().filter(|&peer: &Peer| peer < MAX_JOB_SIZE).ok_or(Malformed)
    };
    (0..reader.read::<u32>()?).map(|_| peer(reader)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_survive_the_wire_and_cut_ones_are_malformed() {
        let members = Group::from_iter([0, 7, 2]);
        let dead = RankSet::of(1);
        let welcome = Welcome { name: 8, marks: 4, predecessor: 1, members: members.clone(), dead };
        use Recruitment::{Claim, Held, Pass, Release, Taken};
        for message in [Claim(members), Held, Taken, Recruitment::Welcome(welcome), Release, Pass] {
            let bytes = message.to_bytes([1, 2]);
            let read = |len| Recruitment::read(&mut Reader(bytes[..len].into()));
            assert!((0..bytes.len()).all(|len| read(len) == Err(Malformed)));
            assert_eq!(read(bytes.len()), Ok(([1, 2], message)));
        }
    }
}
