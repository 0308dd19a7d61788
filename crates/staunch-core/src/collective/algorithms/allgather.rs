//! Allgather, in logarithmic rounds that bring each block to each rank once.

use std::ops::Range;

use super::doubling;
use crate::collective::Extent;
use crate::collective::blocks::Blocks;
use crate::collective::builder::Builder;
use crate::collective::schedule::{Buffer, Span};
use crate::collective::thresholds::goes_directly;

/// Collects each rank's `own` block in every rank's `all`.
pub fn allgather(builder: &mut Builder, own: Span, all: Span, blocks: &Blocks) {
    let home = all.part(blocks.block(builder.rank));
    spread(builder, own, home, |run| blocks.wrapped(run).map(|bytes| all.part(bytes)));
}

/// Collects the blocks at `extents` of Output. Another rank's offsets may differ, so they decide
/// nothing about the messages.
pub fn to_extents(builder: &mut Builder, own: Span, extents: &[Extent]) {
    let (rank, size) = (builder.rank, builder.size);
    let place = |rank: usize| Span::at(Buffer::Output, extents[rank % size]);
    let blocks = Blocks::of_lengths(extents.iter().map(|extent| extent.len));
    if goes_directly(blocks.total(), size) {
        return spread(builder, own, place(rank), |run| run.map(place));
    }
    let mut filled = (0..size).filter(|&rank| extents[rank].len > 0);
    let offset = filled.clone().next().map_or(0, |first| extents[first].offset);
    if filled.all(|rank| extents[rank].offset == offset + blocks.start(rank)) {
        let all = Span { buffer: Buffer::Output, offset, len: blocks.total() };
        return allgather(builder, own, all, &blocks);
    }
    let packed = builder.scratch(blocks.total());
    allgather(builder, own, packed, &blocks);
    for rank in (0..size).filter(|&rank| place(rank) != own) {
        builder.copy(packed.part(blocks.block(rank)), place(rank));
    }
}

/// `messages` gives the spans in which a run of blocks travels.
fn spread<Messages: Iterator<Item = Span>>(
    builder: &mut Builder,
    own: Span,
    home: Span,
    messages: impl Fn(Range<usize>) -> Messages,
) {
    let mut rounds = doubling::rounds(builder);
    // The first round sends `own` from where it is, and so need not wait for the copy.
    if let Some(first) = rounds.next() {
        builder.send(first.to, own);
        messages(first.received).for_each(|into| builder.receive(first.from, into));
    }
    builder.copy(own, home);
    builder.wait();
    for round in rounds {
        messages(round.sent).for_each(|bytes| builder.send(round.to, bytes));
        messages(round.received).for_each(|into| builder.receive(round.from, into));
        builder.wait();
    }
}
