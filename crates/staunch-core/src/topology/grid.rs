//! Cartesian grids, numbered so that the last coordinate changes fastest.

use crate::Rank;

/// One dimension of a grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    /// The number of ranks along it.
    pub len: u32,
    /// Whether its ends are joined.
    pub periodic: bool,
}

impl Axis {
    /// Where `coordinate` falls, unless that is beyond an end.
    fn place(self, coordinate: i64) -> Option<u32> {
        let wrapped = coordinate.rem_euclid(self.len.into());
        (self.periodic || wrapped == coordinate).then_some(wrapped as u32)
    }
}

/// A grid of at least one rank. With no axes it has exactly one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grid(Vec<Axis>);

impl Grid {
    /// `None` unless it has from 1 to `limit` ranks.
    pub fn new(axes: Vec<Axis>, limit: u32) -> Option<Self> {
        let size = axes.iter().try_fold(1_u32, |size, axis| size.checked_mul(axis.len))?;
        (1..=limit).contains(&size).then_some(Self(axes))
    }

    /// Its dimensions.
    pub fn axes(&self) -> &[Axis] {
        &self.0
    }

    /// The number of ranks.
    pub fn size(&self) -> u32 {
        self.span_from(0)
    }

    /// The coordinates of `rank`, which must be below the size.
    pub fn coordinates(&self, rank: Rank) -> impl Iterator<Item = u32> {
        self.0.iter().scan(self.size(), move |stride, axis| {
            *stride /= axis.len;
            Some(rank / *stride % axis.len)
        })
    }

    /// The rank at one coordinate for each axis, unless one is beyond an end.
    pub fn rank_at(&self, coordinates: impl IntoIterator<Item = i64>) -> Option<Rank> {
        let mut pairs = self.0.iter().zip(coordinates);
        pairs.try_fold(0, |rank, (axis, at)| Some(rank * axis.len + axis.place(at)?))
    }

    /// The rank `steps` along axis number `axis` from `rank`, unless that is beyond an end.
    pub fn shift(&self, rank: Rank, axis: usize, steps: i64) -> Option<Rank> {
        let stride = self.span_from(axis + 1);
        let from = rank / stride % self.0[axis].len;
        let to = self.0[axis].place(i64::from(from) + steps)?;
        Some(rank - from * stride + to * stride)
    }

    /// The grid of the axes that `keep` marks, and a number for the one of those that has `rank`.
    /// Ranks keep their order in it.
    pub fn slice(&self, rank: Rank, keep: &[bool]) -> (Self, u32) {
        let (mut kept, mut number) = (Vec::new(), 0);
        for ((&axis, coordinate), &is_kept) in self.0.iter().zip(self.coordinates(rank)).zip(keep) {
            if is_kept {
                kept.push(axis);
            } else {
                number = number * axis.len + coordinate;
            }
        }
        (Self(kept), number)
    }

    /// The number of ranks that the axes from `first` on span.
    fn span_from(&self, first: usize) -> u32 {
        self.0[first..].iter().map(|axis| axis.len).product()
    }
}
