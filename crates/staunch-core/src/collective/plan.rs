//! Finds a collective's operand and result in the caller's buffers, and hands them to its algorithm.
//!
//! Descriptions and buffers go by rank, and algorithms by index among the living. This is where one
//! becomes the other, so no algorithm knows of blanks.

use super::algorithms::reduce_scatter::reduce_scatter;
use super::algorithms::{
    allgather, allreduce, alltoall, barrier, broadcast, gather, reduce, scan, scatter,
};
use super::blocks::Blocks;
use super::builder::Builder;
use super::packed::Packed;
use super::schedule::Buffer::{Input, Output};
use super::schedule::{Place, Schedule, Span};
use super::{Collective, Extent, Layout, NeedsBlank, Reduction};
use crate::Rank;

impl Collective {
    /// This rank's steps.
    ///
    /// # Panics
    /// Perhaps, unless [`Self::check`] has passed and buffers of the lengths that it gave exist.
    pub fn schedule(&self, place: Place, layout: &Layout) -> Result<Schedule, NeedsBlank> {
        Builder::build(place, layout, |builder| self.plan(builder, place.size as usize, layout))
    }

    fn plan(&self, builder: &mut Builder, ranks: usize, layout: &Layout) -> Result<(), NeedsBlank> {
        let Builder { rank: own, size: living, .. } = *builder;
        let rank = |index: usize| layout.rank(index) as usize;
        let block =
            |buffer, len| move |index| Span::at(buffer, Extent { offset: rank(index) * len, len });
        match *self {
            Self::Barrier => barrier::barrier(builder),
            Self::Broadcast { root, len } => {
                broadcast::broadcast(builder, layout.index(root)?, output(len));
            }
            Self::Reduce { root, reduction, in_place } => {
                let root = layout.index(root)?;
                let (operand, result) = vectors(reduction, in_place && own == root);
                reduce::reduce(builder, root, operand, result, reduction);
            }
            Self::Allreduce { reduction, in_place } => {
                let (operand, result) = vectors(reduction, in_place);
                allreduce::allreduce(builder, operand, result, reduction);
            }
            Self::Scan { reduction, inclusive, in_place } => {
                let (operand, result) = vectors(reduction, in_place);
                scan::scan(builder, operand, result, reduction, inclusive);
            }
            Self::ReduceScatter { reduction, in_place } => {
                let blocks = Blocks::equal(reduction.count * reduction.element, ranks);
                reduce_blocks(builder, &blocks, rank, reduction.commutative, in_place);
            }
            Self::ReduceScatterv { ref counts, element, commutative, in_place } => {
                let blocks = Blocks::of_lengths(counts.iter().map(|count| count * element));
                reduce_blocks(builder, &blocks, rank, commutative, in_place);
            }
            Self::Gather { root, len, in_place } => {
                let (root, place) = (layout.index(root)?, block(Output, len));
                let given = if in_place && own == root { place(own) } else { input(len) };
                gather::to_places(builder, root, given, place, &Blocks::equal(len, living));
            }
            Self::Gatherv { root, len, ref extents, in_place } => {
                let (root, place) = (layout.index(root)?, in_output(extents, rank));
                let given = if in_place && own == root { place(own) } else { input(len) };
                gather::directly(builder, root, given, place);
            }
            Self::Scatter { root, len, in_place } => {
                let (root, place) = (layout.index(root)?, block(Input, len));
                let taken = if in_place && own == root { place(own) } else { output(len) };
                scatter::from_places(builder, root, place, taken, &Blocks::equal(len, living));
            }
            Self::Scatterv { root, len, ref extents, in_place } => {
                let (root, place) = (layout.index(root)?, in_input(extents, rank));
                let taken = if in_place && own == root { place(own) } else { output(len) };
                scatter::directly(builder, root, place, taken);
            }
            Self::Allgather { len, in_place } => {
                let place = block(Output, len);
                let given = if in_place { place(own) } else { input(len) };
                if living == ranks {
                    let blocks = Blocks::equal(len, ranks);
                    allgather::allgather(builder, given, output(blocks.total()), &blocks);
                } else {
                    allgather::to_places(builder, given, place);
                }
            }
            Self::Allgatherv { ref extents, in_place } => {
                let place = in_output(extents, rank);
                let given = if in_place { place(own) } else { input(place(own).len) };
                allgather::to_places(builder, given, place);
            }
            Self::Alltoall { len, in_place } => {
                let operand = if in_place { Output } else { Input };
                alltoall::alltoall(builder, block(operand, len), block(Output, len));
            }
            Self::Alltoallv { ref receives, in_place: true, .. } => {
                alltoall::swap(builder, in_output(receives, rank));
            }
            Self::Alltoallv { ref sends, ref receives, in_place: false } => {
                alltoall::pairwise(builder, in_input(sends, rank), in_output(receives, rank));
            }
            Self::Neighbours { ref sends, ref receives } => {
                let by_index =
                    |&(rank, at): &(Rank, _)| Some((layout.index(rank).ok()? as Rank, at));
                let [sends, receives] =
                    [sends, receives].map(|list| Vec::from_iter(list.iter().filter_map(by_index)));
                alltoall::neighbours(builder, &sends, &receives);
            }
        }
        Ok(())
    }
}

/// `blocks` has one for each rank, blank or not.
fn reduce_blocks(
    builder: &mut Builder,
    blocks: &Blocks,
    rank: impl Fn(usize) -> usize,
    commutative: bool,
    in_place: bool,
) {
    let operand = if in_place { output(blocks.total()) } else { input(blocks.total()) };
    let place = |index| operand.part(blocks.block(rank(index)));
    let result = output(place(builder.rank).len);
    if builder.size == blocks.count() {
        return reduce_scatter(builder, operand, result, blocks, commutative);
    }
    let kept = Blocks::of_lengths((0..builder.size).map(|index| place(index).len));
    let operand = Packed::in_scratch(builder, &kept, place).pack(builder);
    reduce_scatter(builder, operand, result, &kept, commutative);
}

/// The operand and the result of a reduction.
fn vectors(reduction: Reduction, in_place: bool) -> (Span, Span) {
    let len = reduction.count * reduction.element;
    (if in_place { output(len) } else { input(len) }, output(len))
}

pub(super) fn input(len: usize) -> Span {
    Span::front(Input, len)
}

pub(super) fn output(len: usize) -> Span {
    Span::front(Output, len)
}

/// The span of each index, where `extents` goes by `rank`.
pub(super) fn in_input(
    extents: &[Extent],
    rank: impl Fn(usize) -> usize,
) -> impl Fn(usize) -> Span {
    move |index| Span::at(Input, extents[rank(index)])
}

/// As [`in_input`].
pub(super) fn in_output(
    extents: &[Extent],
    rank: impl Fn(usize) -> usize,
) -> impl Fn(usize) -> Span {
    move |index| Span::at(Output, extents[rank(index)])
}
