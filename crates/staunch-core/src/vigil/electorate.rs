//! Who counts towards a majority.
//!
//! A vote names the ranks that are to go on, and passes when all of them have cast it and they are a
//! majority of the electorate. Each rank's votes name fewer and fewer ranks, so two votes that pass
//! and share a voter are nested. Two that share none would both have to be a majority of the last
//! vote that holds them both, or of an earlier one. So those that pass form one chain, whatever
//! each rank has heard of them, and only one side ever goes on.
//!
//! A dead rank may have helped another side to pass a vote before it died. So it leaves the count
//! only if its witness says that it had cast no vote since the last that is known to have passed.
//! For that to be the rule rather than the exception, every vote is carried through, even if all
//! that it was against have died meanwhile. Such a one needs no majority, as there is no other side.
//!
//! In a job that grows, the [`Register`](crate::Register) puts votes and admissions in order.

use zerocopy::IntoBytes;

use crate::membership::RankSet;
use crate::wire::{Malformed, Reader};
use crate::{Peer, Roster};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Electorate {
    job_size: u32,
    /// How many ranks the last vote that is known to have passed was against.
    agreed: u32,
    /// The ranks that no longer count. All are dead.
    struck: RankSet,
    /// Those that do not count because they have finalized, or have not been admitted.
    absent: RankSet,
}

impl Electorate {
    pub fn new(job_size: u32) -> Self {
        Self { job_size, agreed: 0, struck: RankSet::default(), absent: RankSet::default() }
    }

    /// Takes in what the register knows. It refuses a second side, so its dead need not count.
    pub fn follow(&mut self, roster: &Roster) {
        (self.job_size, self.agreed) = (roster.size, self.agreed.max(roster.last_vote));
        self.struck.add_all(&roster.dead);
    }

    pub fn set_absent(&mut self, peer: Peer, is_absent: bool) {
        self.absent.set(peer, is_absent);
    }

    /// Whether everyone but `rejected` is a majority, or is the half that has the lowest rank.
    pub fn is_majority_without(&self, rejected: &RankSet) -> bool {
        let counted = || self.struck.missing(self.job_size).filter(|&it| !self.absent.contains(it));
        let against = counted().filter(|&peer| rejected.contains(peer)).count();
        let has_lowest = counted().next().is_some_and(|peer| !rejected.contains(peer));
        2 * against < counted().count() + usize::from(has_lowest)
    }

    /// The vote for everyone but `rejected` has passed.
    pub fn pass(&mut self, rejected: &RankSet) {
        self.agreed = self.agreed.max(rejected.len());
        self.struck.add_all(rejected);
    }

    /// Whether a vote against `count` ranks is no later than one that is known to have passed.
    pub fn is_settled(&self, count: u32) -> bool {
        count <= self.agreed
    }

    /// There is proof that `peer` has stopped for good, and that its last vote was against `last_vote`
    /// ranks. Says whether that changes anything.
    pub fn strike(&mut self, peer: Peer, last_vote: Option<u32>) -> bool {
        let leaves =
            !self.struck.contains(peer) && last_vote.is_none_or(|count| self.is_settled(count));
        if leaves {
            self.struck.insert(peer);
        }
        leaves
    }

    /// Takes in what another rank knows, and says whether that was news.
    pub fn merge(&mut self, other: &Self) -> bool {
        let is_news = other.agreed > self.agreed || !self.struck.covers(&other.struck);
        self.agreed = self.agreed.max(other.agreed);
        self.struck.add_all(&other.struck);
        is_news
    }

    pub fn write(&self, bytes: &mut Vec<u8>) {
        bytes.extend(self.agreed.as_bytes());
        self.struck.write(bytes);
    }

    pub fn read(reader: &mut Reader<'_>, job_size: u32) -> Result<Self, Malformed> {
        let (agreed, struck) = (reader.read()?, RankSet::read(reader, job_size)?);
        Ok(Self { agreed, struck, ..Self::new(job_size) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set<const N: usize>(ranks: [Peer; N]) -> RankSet {
        ranks.into_iter().collect()
    }

    #[test]
    fn a_tie_goes_to_the_half_with_the_lowest_rank_that_counts() {
        let mut electorate = Electorate::new(5);
        assert!(electorate.is_majority_without(&set([0, 1])));
        assert!(!electorate.is_majority_without(&set([0, 3, 4])));
        electorate.strike(0, None);
        assert!(electorate.is_majority_without(&set([0, 3, 4])));
        assert!(!electorate.is_majority_without(&set([0, 1, 2])));
    }

    #[test]
    fn the_dead_still_count_if_they_may_have_voted_with_another_side() {
        // Ranks 0 to 2 voted the others out, and then two of them died.
        let (mut minority, mut majority) = (Electorate::new(5), Electorate::new(5));
        majority.pass(&set([3, 4]));
        for dead in [1, 2] {
            assert!(!minority.strike(dead, Some(2)));
            assert!(majority.strike(dead, Some(2)));
        }
        assert!(majority.is_majority_without(&set([1, 2, 3, 4])));
        assert!(!minority.is_majority_without(&set([0, 1, 2])));
    }
}
