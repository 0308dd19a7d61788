//! Parts of multidimensional arrays.

use super::{Result, TypeMap, scaled};

/// The indices that are taken from one dimension: runs of `run`, one every `period`, from `start`
/// until `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Selection {
    size: usize,
    start: usize,
    end: usize,
    run: usize,
    period: usize,
}

/// How a dimension is shared among processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Distribution {
    /// The indices that are dealt to each process in turn.
    pub run: usize,
    /// The number of processes.
    pub processes: usize,
    /// This process, among those.
    pub coordinate: usize,
}

impl Selection {
    /// `len` indices from `start`, unless they do not all lie within `size`.
    pub fn range(size: usize, start: usize, len: usize) -> Option<Self> {
        let end = start.checked_add(len).filter(|&end| end <= size)?;
        Some(Self { size, start, end, run: len, period: size.max(1) })
    }

    /// One process's share of `size` indices.
    pub fn share(size: usize, Distribution { run, processes, coordinate }: Distribution) -> Self {
        let start = run.saturating_mul(coordinate).min(size);
        Self { size, start, end: size, run, period: run.saturating_mul(processes).max(1) }
    }
}

impl TypeMap {
    /// Part of an array of these, with the whole array's bounds. The dimension whose index varies
    /// fastest comes first.
    pub fn selected(&self, dimensions: &[Selection]) -> Result<Self> {
        dimensions.iter().try_fold(self.clone(), |row, &selection| row.select(selection))
    }

    fn select(&self, Selection { size, start, end, run, period }: Selection) -> Result<Self> {
        let bytes = |indices| scaled(super::total(indices, 1)? as i64, self.extent());
        let (periods, rest) = ((end - start) / period, (end - start) % period);
        let runs =
            || self.contiguous(run)?.repeated(periods, bytes(period)?)?.shifted(bytes(start)?);
        let last = self.contiguous(rest.min(run))?.shifted(bytes(end - rest)?);
        Self::joined((periods > 0).then(runs).into_iter().chain([last]))?.resized(0, bytes(size)?)
    }
}
