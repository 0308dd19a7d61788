//! Which of a communicator's members take part in its collectives, and which of them share a host.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::Rank;
use crate::membership::RankSet;

/// What all members know about each other. Algorithms run among the living, who are numbered in
/// order by their *index*. On one host with no blanks it holds nothing.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    blanks: RankSet,
    /// By index. Absent where there are no blanks.
    pub(super) living: Option<Arc<[Rank]>>,
    /// Of all the living.
    pub(super) placement: Option<Arc<Placement>>,
    /// Of the living in this rank's group of an intercommunicator.
    pub(super) group_placement: Option<Arc<Placement>>,
}

/// A collective has no result, because the only rank that could give it is this blank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NeedsBlank(pub Rank);

impl Layout {
    /// `size` members on one host.
    pub(crate) fn new(size: u32, blanks: RankSet) -> Self {
        let living = (!blanks.is_empty()).then(|| blanks.missing(size).collect());
        Self { blanks, living, ..Self::default() }
    }

    /// The same `size` members, on the hosts that `host` labels. `group` is this rank's.
    pub(crate) fn on_hosts(
        self,
        size: u32,
        group: Range<Rank>,
        host: impl Fn(Rank) -> u32,
    ) -> Self {
        let place = |ranks| Placement::new(self.indices(ranks).map(|index| host(self.rank(index))));
        let group_placement = if group == (0..size) { None } else { place(group) };
        Self { placement: place(0..size), group_placement, ..self }
    }

    pub(crate) fn blanks(&self) -> &RankSet {
        &self.blanks
    }

    /// The index of a living rank.
    pub(super) fn index(&self, rank: Rank) -> Result<usize, NeedsBlank> {
        if self.blanks.contains(rank) { Err(NeedsBlank(rank)) } else { Ok(self.below(rank)) }
    }

    /// The indices of the living among `ranks`.
    pub(super) fn indices(&self, ranks: Range<Rank>) -> Range<usize> {
        self.below(ranks.start)..self.below(ranks.end)
    }

    pub(super) fn rank(&self, index: usize) -> Rank {
        self.living.as_ref().map_or(index as Rank, |living| living[index])
    }

    fn below(&self, rank: Rank) -> usize {
        let living = self.living.as_ref();
        living.map_or(rank as usize, |living| living.partition_point(|&other| other < rank))
    }
}

/// How a team lies on its hosts, which are numbered in the order of their first ranks.
#[derive(Debug)]
pub(super) struct Placement {
    /// Each host's ranks, ascending.
    pub hosts: Vec<Arc<[Rank]>>,
    /// The longest stretches of consecutive ranks that share a host, in order.
    pub stretches: Vec<Range<usize>>,
    /// The fewest ranks on any host.
    pub fewest: usize,
    /// The most ranks on any host.
    pub most: usize,
    host_of: Vec<u32>,
}

impl Placement {
    /// From each rank's label. `None` if all ranks share a host, or no two do.
    fn new(labels: impl Iterator<Item = u32>) -> Option<Arc<Self>> {
        let (mut numbers, mut hosts) = (FxHashMap::default(), Vec::<Vec<Rank>>::new());
        let (mut host_of, mut stretches) = (Vec::new(), Vec::<Range<usize>>::new());
        for (rank, label) in labels.enumerate() {
            let host = *numbers.entry(label).or_insert_with(|| {
                hosts.push(Vec::new());
                hosts.len() as u32 - 1
            });
            hosts[host as usize].push(rank as Rank);
            match stretches.last_mut() {
                Some(stretch) if host_of.last() == Some(&host) => stretch.end += 1,
                _ => stretches.push(rank..rank + 1),
            }
            host_of.push(host);
        }
        let counts = hosts.iter().map(Vec::len);
        let (fewest, most) = (counts.clone().min()?, counts.max()?);
        (hosts.len() > 1 && most > 1).then(|| {
            let hosts = hosts.into_iter().map(Arc::from).collect();
            Arc::new(Self { hosts, stretches, fewest, most, host_of })
        })
    }

    pub fn host_of(&self, rank: usize) -> usize {
        self.host_of[rank] as usize
    }

    /// Whether each host's ranks are consecutive.
    pub fn is_in_order(&self) -> bool {
        self.stretches.len() == self.hosts.len()
    }
}
