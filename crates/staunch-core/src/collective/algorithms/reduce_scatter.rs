//! Reduce-scatter, which is also the first half of a large reduce or allreduce.

use std::ops::Range;

use super::doubling;
use super::fold::{Fold, Side};
use super::reduce::up_tree;
use super::scatter::scatter;
use crate::collective::blocks::Blocks;
use crate::collective::builder::Builder;
use crate::collective::schedule::Span;
use crate::collective::thresholds::goes_directly;

/// Combines this rank's block of every operand in `result`, which may lie within `operand`.
pub fn reduce_scatter(
    builder: &mut Builder,
    operand: Span,
    result: Span,
    blocks: &Blocks,
    commutative: bool,
) {
    if builder.size == 1 {
        builder.copy(operand, result);
    } else if commutative || goes_directly(operand.len, builder.size) {
        large(builder, operand, None, result, blocks, commutative);
    } else {
        let all = builder.scratch(if builder.rank == 0 { operand.len } else { 0 });
        builder.phase(|builder| up_tree(builder, 0, operand, all, commutative));
        scatter(builder, 0, all, result, blocks);
    }
}

/// As [`reduce_scatter`], among two ranks or more, where no rank sends any block twice. `work` is
/// a whole vector that may be overwritten, and may be `operand`; `result` may lie anywhere in it.
pub(super) fn large(
    builder: &mut Builder,
    operand: Span,
    work: Option<Span>,
    result: Span,
    blocks: &Blocks,
    commutative: bool,
) {
    if commutative {
        halving(builder, operand, work, result, blocks);
    } else {
        in_rank_order(builder, operand, result, blocks);
    }
}

/// In each round a rank hands over half of the blocks that it still answers for.
fn halving(
    builder: &mut Builder,
    operand: Span,
    work: Option<Span>,
    result: Span,
    blocks: &Blocks,
) {
    let rounds: Vec<_> = doubling::rounds(builder).rev().collect();
    let last = rounds.len() - 1;
    // Scratch need hold only the blocks that the first round keeps, starting with the first.
    let kept = rounds[0].sent.clone();
    let (work, origin) = work.map(|work| (work, 0)).unwrap_or_else(|| {
        let len = blocks.wrapped(kept.clone()).map(|bytes| bytes.len()).sum();
        (builder.scratch(if last == 0 { 0 } else { len }), blocks.start(kept.start))
    });
    let partial = |bytes: Range<usize>| {
        let start = (bytes.start + operand.len - origin) % operand.len;
        work.part(start..start + bytes.len())
    };
    for (index, round) in rounds.into_iter().enumerate() {
        let source = |bytes| if index == 0 { operand.part(bytes) } else { partial(bytes) };
        // Among an odd number of ranks the first round misses one block, which the second then
        // sends straight from the operand.
        let missed = usize::from(index == 1 && builder.size % 2 == 1);
        let cut = |run: Range<usize>| {
            (blocks.wrapped(run.start..run.end - missed), blocks.wrapped(run.end - missed..run.end))
        };
        builder.phase(|builder| {
            let (combined, untouched) = cut(round.received);
            combined.for_each(|bytes| builder.send(round.from, source(bytes)));
            untouched.for_each(|bytes| builder.send(round.from, operand.part(bytes)));
            let (combined, untouched) = cut(round.sent);
            let mut arrivals = Vec::new();
            for bytes in combined.chain(untouched) {
                let mine = source(bytes.clone());
                let into = if index == last { result } else { partial(bytes) };
                let in_use = into.overlaps(operand) || (index > 0 && into.overlaps(work));
                let landing = if in_use { builder.scratch(into.len) } else { into };
                builder.receive(round.to, landing);
                arrivals.push((mine, landing, into));
            }
            builder.wait();
            for (mine, landing, into) in arrivals {
                if into == mine {
                    builder.reduce(landing, mine, into);
                } else if into.overlaps(mine) {
                    builder.reduce(mine, landing, landing);
                    builder.copy(landing, into);
                } else {
                    builder.reduce(mine, landing, into);
                }
            }
        });
    }
}

/// Each rank sends every block to its owner, one a round. They arrive from the next rank down to
/// rank 0 and then from the highest rank down, and each of those runs is combined as it comes.
fn in_rank_order(builder: &mut Builder, operand: Span, result: Span, blocks: &Blocks) {
    let Builder { rank, size, .. } = *builder;
    let own = operand.part(blocks.block(rank));
    let send = |builder: &mut Builder, distance| {
        let to = builder.ahead(distance);
        builder.send(to, operand.part(blocks.block(to)));
    };
    let in_use = result != own && result.overlaps(operand);
    let home = if in_use { builder.scratch(result.len) } else { result };
    let mut lower = Fold::new(own, home, false);
    for distance in 1..=rank {
        send(builder, distance);
        lower.take(builder, rank - distance, Side::Lower);
    }
    if rank + 1 < size {
        let highest = if lower.value == home || rank > 0 { builder.scratch(own.len) } else { home };
        send(builder, rank + 1);
        builder.receive(size - 1, highest);
        builder.wait();
        let mut higher = Fold::new(highest, highest, false);
        for distance in rank + 2..size {
            send(builder, distance);
            higher.take(builder, builder.behind(distance), Side::Lower);
        }
        lower.absorb(builder, higher.value, Side::Higher);
    }
    builder.copy(lower.value, result);
}
