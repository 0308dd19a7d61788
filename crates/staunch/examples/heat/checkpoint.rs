//! Checkpoints in memory: each rank keeps its own rows, and its buddy keeps a copy.

use staunch::{Communicator, Group};

use crate::Failure;
use crate::slab::{Slab, initial_temperatures, share};

const SAVE_TAG: u32 = 1;
const RESTORE_TAG: u32 = 2;

/// The rank that keeps a copy of `rank`'s rows.
fn buddy_of(rank: usize, ranks: usize) -> usize {
    (rank + 1) % ranks
}

/// The rank whose buddy is `rank`.
fn ward_of(rank: usize, ranks: usize) -> usize {
    (rank + ranks - 1) % ranks
}

/// This rank's part of the plate as it was after `step` steps.
pub struct Checkpoint {
    pub step: u64,
    size: usize,
    /// The ranks that made it, in the order of their shares.
    holders: Group,
    own_rows: Vec<f64>,
    ward_rows: Vec<f64>,
}

impl Checkpoint {
    /// The plate at step 0, which takes no messages.
    pub fn initial(world: &Communicator, size: usize) -> Self {
        let (rank, ranks) = (world.rank(), world.size());
        let [own_rows, ward_rows] = [rank, ward_of(rank, ranks)]
            .map(|owner| initial_temperatures(size, share(size, owner, ranks)));
        Self { step: 0, size, holders: world.group(), own_rows, ward_rows }
    }

    /// Copies `slab`, here and to the buddy. It is complete only if this succeeds on every rank.
    pub fn save(world: &Communicator, step: u64, slab: &Slab) -> staunch::Result<Self> {
        let (rank, ranks, size) = (world.rank(), world.size(), slab.size());
        let (buddy, ward) = (buddy_of(rank, ranks), ward_of(rank, ranks));
        let mut ward_rows = vec![0.0; share(size, ward, ranks).len()];
        world.send_receive(slab.rows(), buddy, &mut ward_rows, ward, SAVE_TAG)?;
        Ok(Self { step, size, holders: world.group(), own_rows: slab.rows().to_vec(), ward_rows })
    }

    /// Whether `world` has shrunk since this was saved.
    pub fn has_lost_a_holder(&self, world: &Communicator) -> bool {
        world.size() < self.holders.size()
    }

    /// Shares the saved plate out among the ranks of `world`.
    pub fn restore(&self, world: &Communicator) -> Result<Slab, Failure> {
        let (size, owners) = (self.size, self.holders.size());
        let copies: Vec<_> =
            (0..owners).map(|owner| self.find_copy(world, owner)).collect::<Result<_, _>>()?;
        let mut rows = vec![0.0; share(size, world.rank(), world.size()).len()];

        // Where an old share overlaps a new one, its keeper sends the overlap. Every rank goes
        // through them from the top of the plate down, so the pieces match, and arrive in order.
        staunch::scope(|scope| {
            let mut unfilled = &mut rows[..];
            for (owner, &(keeper, kept_rows)) in copies.iter().enumerate() {
                let old = share(size, owner, owners);
                for heir in 0..world.size() {
                    let new = share(size, heir, world.size());
                    let overlap = old.start.max(new.start)..old.end.min(new.end);
                    if overlap.is_empty() {
                        continue;
                    }
                    if world.rank() == heir {
                        let piece;
                        (piece, unfilled) = unfilled.split_at_mut(overlap.len());
                        world.start_receive(scope, piece, keeper, RESTORE_TAG)?;
                    }
                    if world.rank() == keeper {
                        let piece = &kept_rows[overlap.start - old.start..][..overlap.len()];
                        world.start_send(scope, piece, heir, RESTORE_TAG)?;
                    }
                }
            }
            Ok(())
        })?;
        Ok(Slab::new(size, &rows))
    }

    /// The rank of `world` that still has `owner`'s rows, and the rows if that is this rank.
    fn find_copy(&self, world: &Communicator, owner: usize) -> Result<(usize, &[f64]), Failure> {
        let [owner, buddy] = [owner, buddy_of(owner, self.holders.size())]
            .map(|rank| self.holders.job_rank(rank).expect("both are holders"));
        let survivors = world.group();
        match (survivors.rank_of(owner), survivors.rank_of(buddy)) {
            (Some(keeper), _) => Ok((keeper, &self.own_rows)),
            (None, Some(keeper)) => Ok((keeper, &self.ward_rows)),
            (None, None) => Err(Failure::Lost { owner, buddy }),
        }
    }
}
