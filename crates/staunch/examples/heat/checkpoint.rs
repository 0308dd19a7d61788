//! Checkpoints in memory: each rank keeps its own rows, and its buddy keeps a copy.

use staunch::{Communicator, Job, Op};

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

/// This rank's part of the plate as it was after `step` steps. The default is a replacement's,
/// which has no part.
#[derive(Default)]
pub struct Checkpoint {
    pub step: u64,
    size: usize,
    /// The processes that made it, in the order of their shares.
    holders: Vec<usize>,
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
        Ok(Self {
            step: 0,
            size,
            holders: world.group().job_ranks().collect(),
            distance,
            own_rows,
            ward_rows,
        })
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
            holders: world.group().job_ranks().collect(),
            distance,
            own_rows: slab.rows().to_vec(),
            ward_rows,
        })
    }

    /// Tells the replacements in `world` when this was saved, and by whom. It is a collective.
    pub fn brief_replacements(&mut self, world: &Communicator) -> Result<(), Failure> {
        let Self { step, size, distance, ref holders, .. } = *self;
        let mut facts = [step as usize, size, distance, holders.len(), holders.is_empty().into()];
        world.allreduce_in_place(&mut facts, Op::max())?;
        let [step, size, distance, count, has_stranger] = facts;
        if count == 0 {
            return Err(Failure::Forgotten);
        } else if has_stranger == 1 {
            let mut holders = holders.clone();
            holders.resize(count, 0);
            world.allreduce_in_place(&mut holders, Op::max())?;
            (self.step, self.size, self.distance, self.holders) =
                (step as u64, size, distance, holders);
        }
        Ok(())
    }

    /// The processes that made this, and are not in `world`.
    pub fn lost_holders(&self, world: &Communicator) -> Vec<usize> {
        let members = world.group();
        self.holders.iter().copied().filter(|&holder| members.rank_of(holder).is_none()).collect()
    }

    /// Shares the saved plate out among the ranks of `world`.
    pub fn restore(&self, world: &Communicator) -> Result<Slab, Failure> {
        let (size, owners) = (self.size, self.holders.len());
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
        let [owner, buddy] =
            [owner, (owner + self.distance) % self.holders.len()].map(|rank| self.holders[rank]);
        let survivors = world.group();
        match (survivors.rank_of(owner), survivors.rank_of(buddy)) {
            (Some(keeper), _) => Ok((keeper, &self.own_rows)),
            (None, Some(keeper)) => Ok((keeper, &self.ward_rows)),
            (None, None) => Err(Failure::Lost { owner, buddy }),
        }
    }
}
