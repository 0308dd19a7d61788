//! Collectives between the two groups of an intercommunicator.
//!
//! A description counts ranks within one group, as MPI does. The steps of its schedule count them
//! through both: the lower group first, then the higher.

mod plan;

use super::check::{bounded, bytes, counted, listed, member, product, read, valid_root, written};
use super::{Extent, Invalid, Lengths, Reduction};
use crate::Rank;

/// One of the two groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    /// The group whose ranks come first.
    Lower,
    /// The group whose ranks follow.
    Higher,
}

/// Where a rank stands in an intercommunicator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InterPlace {
    /// This rank's group.
    pub group: Group,
    /// This rank, within its group.
    pub rank: Rank,
    /// The number of ranks in this rank's group.
    pub local_size: u32,
    /// The number of ranks in the other group.
    pub remote_size: u32,
    /// As [`Place::crowded`](super::schedule::Place::crowded). The same in both groups.
    pub crowded: bool,
}

/// The root, as one rank names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// This rank: `MPI_ROOT`.
    This,
    /// Another rank of this group, so this one takes no part: `MPI_PROC_NULL`.
    Local,
    /// A rank of the other group.
    Remote(Rank),
}

/// As [`Collective`](super::Collective), but each group gets what the other gives. Lists of extents
/// have one for each remote rank. MPI defines no scan here, and nothing in place.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum InterCollective {
    /// No rank leaves before all of both groups have entered.
    Barrier,
    /// Copies `len` bytes from the root's Output to every Output of the other group.
    Broadcast { root: Root, len: usize },
    /// Combines the other group's operands in the root's Output.
    Reduce { root: Root, reduction: Reduction },
    /// Gives every rank the other group's operands, combined.
    Allreduce { reduction: Reduction },
    /// Shares out the other group's operands, combined. `reduction` describes one block of this
    /// group's; both groups' blocks must come to the same total.
    ReduceScatter { reduction: Reduction },
    /// As `ReduceScatter`, where rank `r` of this group gets `counts[r]` elements.
    ReduceScatterv { counts: Vec<usize>, element: usize, commutative: bool },
    /// Puts `len` bytes from each rank of the other group in the root's Output.
    Gather { root: Root, len: usize },
    /// As `Gather`. The root gives only `extents`, and the other group only `len`.
    Gatherv { root: Root, len: usize, extents: Vec<Extent> },
    /// Gives each rank of the other group its `len` bytes of the root's Input.
    Scatter { root: Root, len: usize },
    /// As `Scatter`. The root gives only `extents`, and the other group only `len`.
    Scatterv { root: Root, len: usize, extents: Vec<Extent> },
    /// Gives every remote rank the same `sent` bytes, and gets `received` bytes from each.
    Allgather { sent: usize, received: usize },
    /// Gives every remote rank the same `len` bytes, and puts theirs at `extents`.
    Allgatherv { len: usize, extents: Vec<Extent> },
    /// Gives each remote rank a block of `sent` bytes, and gets one of `received` bytes from each.
    Alltoall { sent: usize, received: usize },
    /// As `Alltoall`, from `sends` in Input to `receives` in Output.
    Alltoallv { sends: Vec<Extent>, receives: Vec<Extent> },
}

impl InterCollective {
    /// Checks this rank's description, and gives the bytes that its schedule may touch.
    pub fn check(&self, place: InterPlace) -> Result<Lengths, Invalid> {
        let InterPlace { rank, local_size: local, remote_size: remote, .. } = place;
        member(rank, local)?;
        member(0, remote)?;
        local.checked_add(remote).ok_or(Invalid::Overflow)?;
        if let Some(Root::Remote(root)) = self.root() {
            valid_root(root, remote)?;
        }
        let for_remote = |len| product(len, remote as usize);
        // A group's first rank may hold the blocks of all.
        let one_of_local = |len| product(len, local as usize).map(|_| len);
        let (input, output) = match *self {
            _ if self.root() == Some(Root::Local) => (0, 0),
            Self::Barrier => (0, 0),
            Self::Broadcast { len, .. } => (0, bounded(len)?),
            Self::Reduce { root: Root::This, reduction } => (0, bytes(reduction)?),
            Self::Reduce { reduction, .. } => (bytes(reduction)?, 0),
            Self::Allreduce { reduction } => (bytes(reduction)?, bytes(reduction)?),
            Self::ReduceScatter { reduction } => {
                (product(bytes(reduction)?, local as usize)?, bytes(reduction)?)
            }
            Self::ReduceScatterv { ref counts, element, .. } => {
                (counted(counts, element, local)?, counts[rank as usize] * element)
            }
            Self::Gather { root: Root::This, len } => (0, for_remote(len)?),
            Self::Gather { len, .. } => (one_of_local(len)?, 0),
            Self::Gatherv { root: Root::This, ref extents, .. } => {
                (0, written(listed(extents, remote)?)?)
            }
            Self::Gatherv { len, .. } => (bounded(len)?, 0),
            Self::Scatter { root: Root::This, len } => (for_remote(len)?, 0),
            Self::Scatter { len, .. } => (0, one_of_local(len)?),
            Self::Scatterv { root: Root::This, ref extents, .. } => {
                (read(listed(extents, remote)?)?, 0)
            }
            Self::Scatterv { len, .. } => (0, bounded(len)?),
            Self::Allgather { sent, received } => (one_of_local(sent)?, for_remote(received)?),
            Self::Allgatherv { len, ref extents } => {
                (bounded(len)?, written(listed(extents, remote)?)?)
            }
            Self::Alltoall { sent, received } => (for_remote(sent)?, for_remote(received)?),
            Self::Alltoallv { ref sends, ref receives } => {
                (read(listed(sends, remote)?)?, written(listed(receives, remote)?)?)
            }
        };
        Ok(Lengths { input, output })
    }

    fn root(&self) -> Option<Root> {
        match *self {
            Self::Broadcast { root, .. }
            | Self::Reduce { root, .. }
            | Self::Gather { root, .. }
            | Self::Gatherv { root, .. }
            | Self::Scatter { root, .. }
            | Self::Scatterv { root, .. } => Some(root),
            _ => None,
        }
    }
}
