//! Finds a collective's operand and result in the caller's buffers, and hands them to its algorithm.

use super::algorithms::reduce_scatter::reduce_scatter;
use super::algorithms::{
    allgather, allreduce, alltoall, barrier, broadcast, gather, reduce, scan, scatter,
};
use super::blocks::Blocks;
use super::builder::Builder;
use super::schedule::Buffer::{Input, Output};
use super::schedule::{Place, Schedule, Span};
use super::{Collective, Extent, Reduction};

impl Collective {
    /// This rank's steps.
    ///
    /// # Panics
    /// Perhaps, unless [`Self::check`] has passed and buffers of the lengths that it gave exist.
    pub fn schedule(&self, place: Place) -> Schedule {
        Builder::build(place, |builder| self.plan(builder))
    }

    fn plan(&self, builder: &mut Builder) {
        let Builder { rank, size, .. } = *builder;
        match *self {
            Self::Barrier => barrier::barrier(builder),
            Self::Broadcast { root, len } => {
                broadcast::broadcast(builder, root as usize, output(len));
            }
            Self::Reduce { root, reduction, in_place } => {
                let (operand, result) = vectors(reduction, in_place && rank == root as usize);
                reduce::reduce(builder, root as usize, operand, result, reduction);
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
                let blocks = Blocks::equal(reduction.count * reduction.element, size);
                reduce_blocks(builder, &blocks, reduction.commutative, in_place);
            }
            Self::ReduceScatterv { ref counts, element, commutative, in_place } => {
                let blocks = Blocks::of_lengths(counts.iter().map(|count| count * element));
                reduce_blocks(builder, &blocks, commutative, in_place);
            }
            Self::Gather { root, len, in_place } => {
                let (root, all, blocks) =
                    (root as usize, output(len * size), Blocks::equal(len, size));
                let own = if in_place && rank == root {
                    all.part(blocks.block(rank))
                } else {
                    input(len)
                };
                gather::gather(builder, root, own, all, &blocks);
            }
            Self::Gatherv { root, len, ref extents, in_place } => {
                let (root, place) = (root as usize, in_output(extents));
                let own = if in_place && rank == root { place(rank) } else { input(len) };
                gather::directly(builder, root, own, place);
            }
            Self::Scatter { root, len, in_place } => {
                let (root, all, blocks) =
                    (root as usize, input(len * size), Blocks::equal(len, size));
                let own = if in_place && rank == root {
                    all.part(blocks.block(rank))
                } else {
                    output(len)
                };
                scatter::scatter(builder, root, all, own, &blocks);
            }
            Self::Scatterv { root, len, ref extents, in_place } => {
                let (root, place) = (root as usize, in_input(extents));
                let own = if in_place && rank == root { place(rank) } else { output(len) };
                scatter::directly(builder, root, place, own);
            }
            Self::Allgather { len, in_place } => {
                let (all, blocks) = (output(len * size), Blocks::equal(len, size));
                let own = if in_place { all.part(blocks.block(rank)) } else { input(len) };
                allgather::allgather(builder, own, all, &blocks);
            }
            Self::Allgatherv { ref extents, in_place } => {
                let home = Span::at(Output, extents[rank]);
                allgather::to_extents(
                    builder,
                    if in_place { home } else { input(home.len) },
                    extents,
                );
            }
            Self::Alltoall { len, in_place } => {
                let result = output(len * size);
                alltoall::alltoall(
                    builder,
                    if in_place { result } else { input(result.len) },
                    result,
                );
            }
            Self::Alltoallv { ref receives, in_place: true, .. } => {
                alltoall::swap(builder, in_output(receives));
            }
            Self::Alltoallv { ref sends, ref receives, in_place: false } => {
                alltoall::pairwise(builder, in_input(sends), in_output(receives));
            }
            Self::Neighbours { ref sends, ref receives } => {
                alltoall::neighbours(builder, sends, receives);
            }
        }
    }
}

fn reduce_blocks(builder: &mut Builder, blocks: &Blocks, commutative: bool, in_place: bool) {
    let operand = if in_place { output(blocks.total()) } else { input(blocks.total()) };
    let result = output(blocks.block(builder.rank).len());
    reduce_scatter(builder, operand, result, blocks, commutative);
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

pub(super) fn in_input(extents: &[Extent]) -> impl Fn(usize) -> Span {
    |rank| Span::at(Input, extents[rank])
}

pub(super) fn in_output(extents: &[Extent]) -> impl Fn(usize) -> Span {
    |rank| Span::at(Output, extents[rank])
}
