//! Sets of ranks, as runs: a subtree, or everyone but a few, takes a few words at any size.

use std::fmt;
use std::ops::Range;

use zerocopy::IntoBytes;

use crate::Rank;
use crate::wire::{Malformed, Reader};

/// The ranks from `start` to just below `end`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Run {
    start: Rank,
    end: Rank,
}

/// A set of ranks or processes. Most are one run or none, which takes two words and no allocation to move or copy.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RankSet {
    /// The only run. It is the default if there are none, or several.
    only: Run,
    /// Two or more, in order, none empty, and no two touching.
    #[expect(clippy::box_collection, reason = "a bare vector would double the size")]
    several: Option<Box<Vec<Run>>>,
}

#[expect(missing_docs, reason = "these are the usual operations of a set")]
impl RankSet {
    #[inline]
    pub fn of(rank: Rank) -> Self {
        Self { only: Run { start: rank, end: rank + 1 }, several: None }
    }

    #[inline]
    fn runs(&self) -> &[Run] {
        match &self.several {
            Some(runs) => runs,
            None => &std::slice::from_ref(&self.only)[..usize::from(self.only.end != 0)],
        }
    }

    #[inline(never)]
    fn replace_runs(&mut self, old: Range<usize>, new: impl IntoIterator<Item = Run>) {
        let mut runs = self.several.take().unwrap_or_else(|| Box::new(self.runs().to_vec()));
        runs.splice(old, new);
        *self = match runs[..] {
            [] => Self::default(),
            [only] => Self { only, several: None },
            _ => Self { only: Run::default(), several: Some(runs) },
        };
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.only.end == 0 && self.several.is_none()
    }

    #[inline]
    pub fn contains(&self, rank: Rank) -> bool {
        let Some(runs) = &self.several else {
            return (self.only.start..self.only.end).contains(&rank);
        };
        let index = runs.partition_point(|run| run.end <= rank);
        runs.get(index).is_some_and(|run| run.start <= rank)
    }

    /// The lowest rank from `rank` on that is not in the set.
    pub fn first_missing_from(&self, rank: Rank) -> Rank {
        let index = self.runs().partition_point(|run| run.end <= rank);
        self.runs().get(index).filter(|run| run.start <= rank).map_or(rank, |run| run.end)
    }

    pub fn len(&self) -> u32 {
        self.runs().iter().map(|run| run.end - run.start).sum()
    }

    /// Whether every rank of `other` is in this set too.
    pub fn covers(&self, other: &Self) -> bool {
        other.runs().iter().all(|inner| {
            let index = self.runs().partition_point(|run| run.end < inner.end);
            self.runs().get(index).is_some_and(|run| run.start <= inner.start)
        })
    }

    pub fn insert(&mut self, rank: Rank) {
        self.insert_run(Run { start: rank, end: rank + 1 });
    }

    pub fn set(&mut self, rank: Rank, is_in: bool) {
        if is_in {
            self.insert(rank);
        } else if self.contains(rank) {
            let index = self.runs().partition_point(|run| run.end <= rank);
            let Run { start, end } = self.runs()[index];
            let parts = [Run { start, end: rank }, Run { start: rank + 1, end }];
            self.replace_runs(index..index + 1, parts.into_iter().filter(|it| it.start < it.end));
        }
    }

    #[inline]
    fn insert_run(&mut self, new: Run) {
        let joined = |first: Run, last: Run| Run {
            start: first.start.min(new.start),
            end: last.end.max(new.end),
        };
        match *self.runs() {
            [] => self.only = new,
            [only] if only.start <= new.end && new.start <= only.end => {
                self.only = joined(only, only);
            }
            ref runs => {
                let first = runs.partition_point(|run| run.end < new.start);
                let end = runs.partition_point(|run| run.start <= new.end);
                let run = if first == end { new } else { joined(runs[first], runs[end - 1]) };
                self.replace_runs(first..end, [run]);
            }
        }
    }

    #[inline]
    pub fn add_all(&mut self, other: &Self) {
        other.runs().iter().for_each(|&run| self.insert_run(run));
    }

    pub fn iter(&self) -> impl Iterator<Item = Rank> {
        self.runs().iter().flat_map(|run| run.start..run.end)
    }

    /// The ranks below `size` that are not in the set.
    pub fn missing(&self, size: u32) -> impl Iterator<Item = Rank> {
        let starts = [0].into_iter().chain(self.runs().iter().map(|run| run.end));
        let ends = self.runs().iter().map(|run| run.start).chain([size]);
        starts.zip(ends).flat_map(|(start, end)| start..end)
    }

    #[inline(always)]
    pub(crate) fn write(&self, bytes: &mut Vec<u8>) {
        bytes.extend_from_slice((self.runs().len() as u32).as_bytes());
        self.runs().iter().for_each(|run| bytes.extend_from_slice([run.start, run.end].as_bytes()));
    }

    /// Reads a set of ranks below `size`.
    #[inline(always)]
    pub(crate) fn read(reader: &mut Reader<'_>, size: u32) -> Result<Self, Malformed> {
        let mut set = Self::default();
        for _ in 0..reader.read::<u32>()? {
            let [start, end]: [Rank; 2] = reader.read()?;
            if start >= end || end > size || set.runs().last().is_some_and(|run| run.end >= start) {
                return Err(Malformed);
            }
            set.insert_run(Run { start, end });
        }
        Ok(set)
    }
}

/// As "0-3, 7".
impl fmt::Display for RankSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = self.runs().iter().map(|&Run { start, end }| match end - 1 {
            last if last == start => start.to_string(),
            last => format!("{start}-{last}"),
        });
        f.write_str(&words.collect::<Vec<_>>().join(", "))
    }
}

impl FromIterator<Rank> for RankSet {
    fn from_iter<I: IntoIterator<Item = Rank>>(ranks: I) -> Self {
        let mut set = Self::default();
        ranks.into_iter().for_each(|rank| set.insert(rank));
        set
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn behaves_as_a_set_and_survives_the_wire(
            left in prop::collection::vec(0..40_u32, 0..30),
            right in prop::collection::vec(0..40_u32, 0..30),
        ) {
            let mut set: RankSet = left.iter().copied().collect();
            set.add_all(&right.iter().copied().collect());
            let member = |rank: &Rank| left.contains(rank) || right.contains(rank);
            prop_assert!(set.iter().eq((0..40).filter(member)));
            prop_assert!(set.missing(40).eq((0..40).filter(|rank| !member(rank))));
            prop_assert!((0..40).all(|rank| set.contains(rank) == member(&rank)));
            for from in 0..=40 {
                prop_assert_eq!(Some(set.first_missing_from(from)), (from..).find(|it| !member(it)));
            }
            prop_assert_eq!(set.len() as usize, set.iter().count());
            let part: RankSet = right.iter().copied().collect();
            prop_assert!(set.covers(&part));
            let mut rest = set.clone();
            right.iter().for_each(|&rank| rest.set(rank, false));
            prop_assert_eq!(rest, set.iter().filter(|rank| !right.contains(rank)).collect());
            prop_assert_eq!(part.covers(&set), part == set);

            let mut bytes = Vec::new();
            set.write(&mut bytes);
            let read = |bytes: &[u8], size| RankSet::read(&mut Reader(bytes.into()), size);
            prop_assert_eq!(read(&bytes[..bytes.len() - 1], 40), Err(Malformed));
            if let Some(highest) = set.iter().last() {
                prop_assert_eq!(read(&bytes, highest), Err(Malformed));
            }
            prop_assert_eq!(read(&bytes, 40), Ok(set));
        }
    }
}
