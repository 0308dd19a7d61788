//! Process topologies: which ranks are neighbours. Nothing here communicates.

mod balance;
mod grid;
#[cfg(test)]
mod tests;

pub use balance::balanced_factors;
pub use grid::{Axis, Grid};

use crate::Rank;

/// How a communicator's ranks are connected.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Topology {
    /// A Cartesian grid.
    Grid(Grid),
    /// Every rank's neighbours, by rank.
    Graph(Vec<Vec<Rank>>),
    /// A graph of which each rank knows only its own edges.
    Distributed(Edges),
}

/// One rank's edges in a directed graph. Any may be repeated.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Edges {
    /// Those that end here.
    pub incoming: Vec<Edge>,
    /// Those that start here.
    pub outgoing: Vec<Edge>,
    /// Whether the weights were given.
    pub weighted: bool,
}

/// An edge, as one of its ends sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    /// The other end.
    pub rank: Rank,
    /// The program's estimate of its traffic.
    pub weight: u32,
}

/// One rank's partners in a neighbourhood collective, one for each block of its buffers. `None`
/// lies beyond the edge of a grid.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Neighbours {
    /// Whom it receives from.
    pub sources: Vec<Option<Rank>>,
    /// Whom it sends to.
    pub destinations: Vec<Option<Rank>>,
    is_grid: bool,
}

impl Neighbours {
    /// Each block to receive and its source, in the order in which the receives must start.
    pub fn receives(&self) -> impl Iterator<Item = (usize, Rank)> {
        self.sources.iter().enumerate().filter_map(|(block, &rank)| Some((block, rank?)))
    }

    /// Each block to send and its destination, in the order in which the sends must start.
    ///
    /// On a ring of one or two ranks both neighbours are the same. What is sent up must still arrive
    /// from below, so a grid sends up first.
    pub fn sends(&self) -> impl Iterator<Item = (usize, Rank)> {
        let blocks = (0..self.destinations.len()).map(|turn| turn ^ usize::from(self.is_grid));
        blocks.filter_map(|block| Some((block, self.destinations[block]?)))
    }
}

impl Topology {
    /// The neighbours of `rank`, which in a distributed graph must be the one that holds it.
    pub fn neighbours(&self, rank: Rank) -> Neighbours {
        let both_ways = |ranks: Vec<_>| (ranks.clone(), ranks);
        let ends = |edges: &[Edge]| edges.iter().map(|edge| Some(edge.rank)).collect();
        let (sources, destinations) = match self {
            Self::Grid(grid) => {
                let pair = |axis| [-1, 1].map(|steps| grid.shift(rank, axis, steps));
                both_ways((0..grid.axes().len()).flat_map(pair).collect())
            }
            Self::Graph(all) => both_ways(all[rank as usize].iter().copied().map(Some).collect()),
            Self::Distributed(edges) => (ends(&edges.incoming), ends(&edges.outgoing)),
        };
        Neighbours { sources, destinations, is_grid: matches!(self, Self::Grid(_)) }
    }
}
