//! Finds what one rank can see to be wrong with a collective, and how much memory it touches.

use super::schedule::Place;
use super::{Collective, Extent, Reduction};
use crate::Rank;

/// How many bytes of the caller's buffers a rank's schedule may touch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lengths {
    /// Of Input.
    pub input: usize,
    /// Of Output.
    pub output: usize,
}

/// Why a collective cannot be run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message explains its fields")]
pub enum Invalid {
    #[error("root {root} is not among the {size} ranks")]
    Root { root: Rank, size: u32 },
    #[error("rank {rank} is not among the {size} ranks")]
    Rank { rank: Rank, size: u32 },
    #[error("a list has {len} entries, but needs one for each of {size} ranks")]
    ListLength { len: usize, size: u32 },
    #[error("the collective covers more bytes than a buffer can hold")]
    Overflow,
    #[error("the {name} buffer has {len} bytes, but the collective needs {needed}")]
    ShortBuffer { name: &'static str, needed: usize, len: usize },
    #[error("two blocks of the receive buffer overlap at byte {offset}")]
    Overlap { offset: usize },
    #[error("this rank sends itself {sent} bytes, but expects {expected}")]
    OwnLength { sent: usize, expected: usize },
    #[error("this rank sends itself {sent} blocks, but expects {expected}")]
    OwnBlocks { sent: usize, expected: usize },
}

impl Lengths {
    /// Checks that the caller's buffers are long enough.
    #[inline]
    pub fn fit(self, input: usize, output: usize) -> Result<(), Invalid> {
        let fit = |name, needed, len| {
            if needed <= len { Ok(()) } else { Err(Invalid::ShortBuffer { name, needed, len }) }
        };
        fit("send", self.input, input).and(fit("receive", self.output, output))
    }
}

impl Collective {
    /// Checks this rank's description, and gives the bytes that its schedule may touch.
    pub fn check(&self, place: Place) -> Result<Lengths, Invalid> {
        let Place { rank, size, .. } = place;
        member(rank, size)?;
        let is_root = |root| valid_root(root, size).map(|()| root == rank);
        let for_all = |len| product(len, size as usize);
        let own = |extents: &[Extent]| extents[rank as usize].len;
        Ok(match *self {
            Self::Barrier => lengths(0, 0, false),
            Self::Broadcast { root, len } => {
                valid_root(root, size)?;
                lengths(0, bounded(len)?, false)
            }
            Self::Reduce { root, reduction, in_place } => {
                let len = bytes(reduction)?;
                if is_root(root)? { lengths(len, len, in_place) } else { lengths(len, 0, false) }
            }
            Self::Allreduce { reduction, in_place } => {
                let len = bytes(reduction)?;
                lengths(len, len, in_place)
            }
            Self::Scan { reduction, inclusive, in_place } => {
                let len = bytes(reduction)?;
                lengths(len, if inclusive || rank > 0 { len } else { 0 }, in_place)
            }
            Self::ReduceScatter { reduction, in_place } => {
                let len = bytes(reduction)?;
                lengths(for_all(len)?, len, in_place)
            }
            Self::ReduceScatterv { ref counts, element, in_place, .. } => {
                let total = counted(counts, element, size)?;
                lengths(total, counts[rank as usize] * element, in_place)
            }
            Self::Gather { root, len, in_place } => match (is_root(root)?, for_all(len)?) {
                (true, total) => lengths(len, total, in_place),
                (false, _) => lengths(len, 0, false),
            },
            Self::Gatherv { root, len, ref extents, in_place } if is_root(root)? => {
                let end = written(listed(extents, size)?)?;
                let len = if in_place { 0 } else { same(len, own(extents))? };
                lengths(len, end, false)
            }
            Self::Gatherv { len, .. } => lengths(bounded(len)?, 0, false),
            Self::Scatter { root, len, in_place } => match (is_root(root)?, for_all(len)?) {
                (true, total) => lengths(total, if in_place { 0 } else { len }, false),
                (false, _) => lengths(0, len, false),
            },
            Self::Scatterv { root, len, ref extents, in_place } if is_root(root)? => {
                let end = read(listed(extents, size)?)?;
                lengths(end, if in_place { 0 } else { same(own(extents), len)? }, false)
            }
            Self::Scatterv { len, .. } => lengths(0, bounded(len)?, false),
            Self::Allgather { len, in_place } => lengths(len, for_all(len)?, in_place),
            Self::Allgatherv { ref extents, in_place } => {
                let end = written(listed(extents, size)?)?;
                lengths(own(extents), end, in_place)
            }
            Self::Alltoall { len, in_place } => lengths(for_all(len)?, for_all(len)?, in_place),
            Self::Alltoallv { ref receives, in_place: true, .. } => {
                lengths(0, written(listed(receives, size)?)?, false)
            }
            Self::Alltoallv { ref sends, ref receives, in_place: false } => {
                let input = read(listed(sends, size)?)?;
                let output = written(listed(receives, size)?)?;
                same(own(sends), own(receives))?;
                lengths(input, output, false)
            }
            Self::Neighbours { ref sends, ref receives } => neighbours(sends, receives, place)?,
        })
    }
}

fn neighbours(
    sends: &[(Rank, Extent)],
    receives: &[(Rank, Extent)],
    place: Place,
) -> Result<Lengths, Invalid> {
    sends.iter().chain(receives).try_for_each(|&(rank, _)| member(rank, place.size))?;
    let (to_self, from_self) = (of_rank(sends, place.rank), of_rank(receives, place.rank));
    let (sent, expected) = (to_self.clone().count(), from_self.clone().count());
    if sent != expected {
        return Err(Invalid::OwnBlocks { sent, expected });
    }
    for (send, receive) in to_self.zip(from_self) {
        same(send.len, receive.len)?;
    }
    let input = read(sends.iter().map(|&(_, extent)| extent))?;
    let output = written(receives.iter().map(|&(_, extent)| extent))?;
    Ok(Lengths { input, output })
}

/// The extents in a list of neighbours that belong to `rank`.
pub(super) fn of_rank(list: &[(Rank, Extent)], rank: Rank) -> impl Iterator<Item = Extent> + Clone {
    list.iter().filter(move |entry| entry.0 == rank).map(|entry| entry.1)
}

fn lengths(operand: usize, result: usize, in_place: bool) -> Lengths {
    if in_place {
        Lengths { input: 0, output: operand.max(result) }
    } else {
        Lengths { input: operand, output: result }
    }
}

pub(super) fn member(rank: Rank, size: u32) -> Result<(), Invalid> {
    if rank < size { Ok(()) } else { Err(Invalid::Rank { rank, size }) }
}

pub(super) fn valid_root(root: Rank, size: u32) -> Result<(), Invalid> {
    if root < size { Ok(()) } else { Err(Invalid::Root { root, size }) }
}

fn same(sent: usize, expected: usize) -> Result<usize, Invalid> {
    if sent == expected { Ok(sent) } else { Err(Invalid::OwnLength { sent, expected }) }
}

pub(super) fn bounded(len: usize) -> Result<usize, Invalid> {
    if isize::try_from(len).is_ok() { Ok(len) } else { Err(Invalid::Overflow) }
}

pub(super) fn product(count: usize, len: usize) -> Result<usize, Invalid> {
    bounded(count.saturating_mul(len))
}

pub(super) fn bytes(reduction: Reduction) -> Result<usize, Invalid> {
    product(reduction.count, reduction.element)
}

/// The bytes in all of the blocks of `counts` elements.
pub(super) fn counted(counts: &[usize], element: usize, size: u32) -> Result<usize, Invalid> {
    product(listed(counts, size)?.fold(0, usize::saturating_add), element)
}

/// The entries of a list that must have one for each rank.
pub(super) fn listed<T: Copy>(
    list: &[T],
    size: u32,
) -> Result<impl Iterator<Item = T> + Clone, Invalid> {
    if list.len() == size as usize {
        Ok(list.iter().copied())
    } else {
        Err(Invalid::ListLength { len: list.len(), size })
    }
}

/// Where the last of some extents ends.
pub(super) fn read(extents: impl Iterator<Item = Extent>) -> Result<usize, Invalid> {
    let filled = extents.filter(|extent| extent.len > 0);
    bounded(filled.map(|extent| extent.offset.saturating_add(extent.len)).max().unwrap_or(0))
}

/// As [`read`], for extents that must not overlap.
pub(super) fn written(extents: impl Iterator<Item = Extent> + Clone) -> Result<usize, Invalid> {
    let end = read(extents.clone())?;
    let filled = extents.filter(|extent| extent.len > 0);
    // The usual layout ascends, and needs no sorting.
    if !filled.clone().is_sorted_by(|this, next| this.offset + this.len <= next.offset) {
        let mut sorted: Vec<_> = filled.collect();
        sorted.sort_unstable_by_key(|extent| extent.offset);
        if let Some(pair) = sorted.windows(2).find(|w| w[0].offset + w[0].len > w[1].offset) {
            return Err(Invalid::Overlap { offset: pair[1].offset });
        }
    }
    Ok(end)
}
