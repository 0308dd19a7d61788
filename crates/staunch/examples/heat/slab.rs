//! One rank's rows of the plate, and the physics.

use std::ops::Range;

use staunch::{Communicator, Result};

const HALO_TAG: u32 = 0;
/// The diffusivity times the time step, over a cell's area. The scheme is stable up to 0.25.
const RATE: f64 = 0.2;

/// The cells that `rank` computes, as a range of the whole plate in row order: whole rows, shared
/// out evenly.
pub fn share(size: usize, rank: usize, ranks: usize) -> Range<usize> {
    let start = |rank| size * rank / ranks * size;
    start(rank)..start(rank + 1)
}

/// The temperatures of `cells` at step 0: a chequer of chequers, so that no two rows are alike.
pub fn initial_temperatures(size: usize, cells: Range<usize>) -> Vec<f64> {
    cells.map(|cell| ((cell / size) ^ (cell % size)) as f64 * 100.0 / size as f64).collect()
}

/// Some rows of the plate, between two halo rows that mirror the neighbouring ranks' edges.
///
/// Above and below the plate it is always 0 degrees, and its two sides keep their temperatures.
pub struct Slab {
    size: usize,
    cells: Vec<f64>,
    next: Vec<f64>,
}

impl Slab {
    /// `rows` are of a plate with `size` cells on a side.
    pub fn new(size: usize, rows: &[f64]) -> Self {
        let halo = vec![0.0; size];
        let cells = [&halo, rows, &halo].concat();
        Self { size, next: cells.clone(), cells }
    }

    /// The number of cells on a side of the plate.
    pub fn size(&self) -> usize {
        self.size
    }

    /// This rank's own rows.
    pub fn rows(&self) -> &[f64] {
        &self.cells[self.size..self.cells.len() - self.size]
    }

    /// Trades edge rows with the ranks above and below.
    pub fn exchange_halos(&mut self, world: &Communicator) -> Result<()> {
        let (rank, size) = (world.rank(), self.size);
        let (upper_halo, rest) = self.cells.split_at_mut(size);
        let (rows, lower_halo) = rest.split_at_mut(rest.len() - size);
        staunch::scope(|scope| {
            if rank > 0 {
                world.start_receive(scope, upper_halo, rank - 1, HALO_TAG)?;
                world.start_send(scope, &rows[..size], rank - 1, HALO_TAG)?;
            }
            if rank + 1 < world.size() {
                world.start_receive(scope, lower_halo, rank + 1, HALO_TAG)?;
                world.start_send(scope, &rows[rows.len() - size..], rank + 1, HALO_TAG)?;
            }
            Ok(())
        })
    }

    /// Takes one time step. A cell's arithmetic is the same whichever rank has it.
    pub fn diffuse(&mut self) {
        let size = self.size;
        for start in (size..self.cells.len() - size).step_by(size) {
            let [above, row, below] =
                [start - size, start, start + size].map(|start| &self.cells[start..][..size]);
            let next = &mut self.next[start..][..size];
            for x in 1..size - 1 {
                let around = above[x] + below[x] + row[x - 1] + row[x + 1];
                next[x] = row[x] + RATE * (around - 4.0 * row[x]);
            }
        }
        std::mem::swap(&mut self.cells, &mut self.next);
    }

    /// Gives rank 0 the whole plate.
    pub fn gather(&self, world: &Communicator) -> Result<Option<Vec<f64>>> {
        let (size, ranks, is_root) = (self.size, world.size(), world.rank() == 0);
        let shares: Vec<_> = (0..ranks).map(|rank| share(size, rank, ranks)).collect();
        let mut plate = vec![0.0; if is_root { size * size } else { 0 }];
        world.gather_varying(self.rows(), &mut plate, &shares, 0)?;
        Ok(is_root.then_some(plate))
    }
}
