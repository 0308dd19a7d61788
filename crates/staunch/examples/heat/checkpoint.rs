//! Checkpoints in memory: each rank keeps its own rows, and its buddy keeps a copy.

use staunch::{Communicator, Group, Job};

use crate::Failure;
use crate::slab::{Slab, initial_temperatures, share};

const SAVE_TAG: u32 = 1;
const RESTORE_TAG: u32 = 2;

/// How far round the ring each rank's buddy is: the least distance that puts most of them on
/// another host, so that a whole host can be lost.
fn buddy_distance(job: &Job, world: &Communicator) -> staunch::Result<usize> {
    let hosts: Vec<_> =
        world.group().job_ranks().map(|rank| job.host_of(rank)).collect::<Result<_, _>>()?;
    let at_risk = |&distance: &usize| {
        hosts.iter().zip(hosts.iter().cycle().skip(distance)).filter(|(own, it)| own == it).count()
    };
    Ok((1..hosts.len()).min_by_key(at_risk).unwrap_or(0))
}

/// This rank's part of the plate as it was after `step` steps.
pub struct Checkpoint {
    pub step: u64,
    size: usize,
    /// The ranks that made it, in the order of their shares.
    holders: Group,
    /// From each to its buddy, and to each from its ward.
    distance: usize,
    own_rows: Vec<f64>,
    ward_rows: Vec<f64>,
}

impl Checkpoint {
    /// The plate at step 0, which takes no messages.
    pub fn initial(job: &Job, world: &Communicator, size: usize) -> staunch::Result<Self> {
        let (rank, ranks, distance) = (world.rank(), world.size(), buddy_distance(job, world)?);
        let [own_rows, ward_rows] = [rank, (rank + ranks - distance) % ranks]
            .map(|owner| initial_temperatures(size, share(size, owner, ranks)));
        Ok(Self { step: 0, size, holders: world.group(), distance, own_rows, ward_rows })
    }

    /// Copies `slab`, here and to the buddy. It is complete only if this succeeds on every rank.
    pub fn save(job: &Job, world: &Communicator, step: u64, slab: &Slab) -> staunch::Result<Self> {
        let (rank, ranks, size) = (world.rank(), world.size(), slab.size());
        let distance = buddy_distance(job, world)?;
        let (buddy, ward) = ((rank + distance) % ranks, (rank + ranks - distance) % ranks);
        let mut ward_rows = vec![0.0; share(size, ward, ranks).len()];
        world.send_receive(slab.rows(), buddy, &mut ward_rows, ward, SAVE_TAG)?;
        Ok(Self {
            step,
            size,
            holders: world.group(),
            distance,
            own_rows: slab.rows().to_vec(),
            ward_rows,
        })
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
        let [owner, buddy] = [owner, (owner + self.distance) % self.holders.size()]
            .map(|rank| self.holders.job_rank(rank).expect("both are holders"));
        let survivors = world.group();
        match (survivors.rank_of(owner), survivors.rank_of(buddy)) {
            (Some(keeper), _) => Ok((keeper, &self.own_rows)),
            (None, Some(keeper)) => Ok((keeper, &self.ward_rows)),
            (None, None) => Err(Failure::Lost { owner, buddy }),
        }
    }
}
