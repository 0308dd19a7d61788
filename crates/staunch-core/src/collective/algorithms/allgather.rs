//! Allgather, in logarithmic rounds that bring each block to each rank once.

use std::ops::Range;

use super::doubling;
use super::hierarchy::Levels;
use crate::collective::blocks::Blocks;
use crate::collective::builder::Builder;
use crate::collective::packed::Packed;
use crate::collective::schedule::Span;
use crate::collective::thresholds::goes_directly;

/// Collects each rank's `own` block in every rank's `all`.
pub fn allgather(builder: &mut Builder, own: Span, all: Span, blocks: &Blocks) {
    if let Some(levels) = Levels::of(builder, 0) {
        return levels.allgather(builder, own, |rank| all.part(blocks.block(rank)));
    }
    let home = all.part(blocks.block(builder.rank));
    spread(builder, own, home, |run| blocks.wrapped(run).map(|bytes| all.part(bytes)));
}

/// Collects each block at its `place`. Another rank's offsets may differ, so they decide nothing
/// about the messages.
pub fn to_places(builder: &mut Builder, own: Span, place: impl Fn(usize) -> Span) {
    if let Some(levels) = Levels::of(builder, 0) {
        return levels.allgather(builder, own, place);
    }
    let (rank, size) = (builder.rank, builder.size);
    let blocks = Blocks::of_lengths((0..size).map(|rank| place(rank).len));
    if goes_directly(blocks.total(), size) {
        return spread(builder, own, place(rank), |run| run.map(|rank| place(rank % size)));
    }
    let packed = Packed::new(builder, &blocks, place);
    allgather(builder, own, packed.all, &blocks);
    packed.unpack(builder, own);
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
