//! Communicators with blanks and hosts. Only the living run, so an outcome goes by their indices.

use super::*;
use crate::collective::schedule::{Schedule, Step};

#[derive(Clone, Debug)]
pub struct Scene {
    /// The label of each rank's host.
    pub hosts: Vec<u32>,
    /// The rank of each index.
    pub living: Vec<usize>,
    pub crowded: bool,
}

/// What one host sent to the others.
#[derive(Clone, Debug, Default)]
pub struct Traffic {
    pub messages: usize,
    pub bytes: usize,
    /// The ranks that sent to another host or received from one.
    pub speakers: Vec<usize>,
}

impl Scene {
    pub fn new(hosts: impl IntoIterator<Item = usize>) -> Self {
        let hosts: Vec<_> = hosts.into_iter().map(|host| mix(host as u64) as u32).collect();
        Self { living: (0..hosts.len()).collect(), hosts, crowded: false }
    }

    /// Blanks about `quarters` of the ranks, as `seed` decides, and never all.
    pub fn with_blanks(mut self, seed: usize, quarters: usize) -> Self {
        let spared = mix(seed as u64) as usize % self.size();
        self.living.retain(|&rank| rank == spared || uneven(seed * 1000 + rank, 1) >= quarters);
        self
    }

    pub fn size(&self) -> usize {
        self.hosts.len()
    }

    pub fn index(&self, rank: usize) -> Option<usize> {
        self.living.binary_search(&rank).ok()
    }

    pub fn place(&self, rank: usize) -> Place {
        Place { rank: rank as u32, size: self.size() as u32, crowded: self.crowded }
    }

    pub fn layout(&self, group: Range<usize>) -> Layout {
        let size = self.size() as u32;
        let blanks = (0..size).filter(|&rank| self.index(rank as usize).is_none()).collect();
        let group = group.start as u32..group.end as u32;
        Layout::new(size, blanks).on_hosts(size, group, |rank| self.hosts[rank as usize])
    }

    /// `describe` is given a rank.
    pub fn run(&self, shape: Reduction, describe: impl Fn(usize) -> Collective) -> Outcome {
        let layout = self.layout(0..self.size());
        let parts = self.living.iter().map(|&rank| {
            let (collective, place) = (describe(rank), self.place(rank));
            let schedule = collective.schedule(place, &layout).unwrap();
            (collective.check(place).unwrap(), self.by_index(schedule))
        });
        execute(parts, shape)
    }

    pub fn by_index(&self, mut schedule: Schedule) -> Schedule {
        for step in &mut schedule.steps {
            if let Step::Send { to: peer, .. } | Step::Receive { from: peer, .. } = step {
                *peer = self.index(*peer as usize).expect("a step names a blank") as u32;
            }
        }
        schedule
    }

    /// For each host that has one of the living at `indices`, its traffic among them.
    pub fn traffic(&self, outcome: &Outcome, indices: Range<usize>) -> Vec<Traffic> {
        let host = |index: usize| self.hosts[self.living[index]];
        let mut hosts = std::collections::BTreeMap::<u32, Traffic>::new();
        for index in indices.clone() {
            let traffic = hosts.entry(host(index)).or_default();
            for step in &outcome.ranks[index].schedule.steps {
                let (peer, sent) = match *step {
                    Step::Send { to, bytes } => (to as usize, Some(bytes.len)),
                    Step::Receive { from, .. } => (from as usize, None),
                    _ => continue,
                };
                if indices.contains(&peer) && host(peer) != host(index) {
                    traffic.messages += usize::from(sent.is_some());
                    traffic.bytes += sent.unwrap_or(0);
                    traffic.speakers.push(index);
                }
            }
            traffic.speakers.dedup();
        }
        hosts.into_values().collect()
    }
}
