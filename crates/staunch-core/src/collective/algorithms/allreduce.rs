//! Allreduce. Each element is either computed by one rank and copied, or computed by all from the
//! same operands in the same order, so every rank gets the same bits.

use super::allgather::allgather;
use super::broadcast::descend;
use super::fold::{Fold, Side};
use super::hierarchy::Levels;
use super::tree::Tree;
use super::{powers_of_two, reduce_scatter};
use crate::collective::Reduction;
use crate::collective::blocks::Blocks;
use crate::collective::builder::Builder;
use crate::collective::schedule::Span;
use crate::collective::thresholds::{
    LARGE_ALLREDUCE_BYTES, LARGE_VECTOR_BYTES, bears_linear_rounds,
};

/// `operand` may be `result`.
pub fn allreduce(builder: &mut Builder, operand: Span, result: Span, shape: Reduction) {
    if let Some(levels) = Levels::of(builder, 0) {
        return levels.allreduce(builder, operand, result, shape);
    }
    let large = match builder.size {
        1 => false,
        size if !shape.commutative => bears_linear_rounds(operand.len, shape.count, size),
        // Between two ranks, splitting saves arithmetic but no bytes.
        2 => operand.len >= LARGE_VECTOR_BYTES,
        _ => operand.len >= LARGE_ALLREDUCE_BYTES,
    };
    if large {
        by_blocks(builder, operand, result, shape);
    } else if builder.crowded && builder.size > 2 && operand.len < LARGE_ALLREDUCE_BYTES {
        gather_and_release(builder, operand, result, shape.commutative);
    } else {
        recursive_doubling(builder, operand, result, shape.commutative);
    }
}

pub(super) fn by_blocks(builder: &mut Builder, operand: Span, result: Span, shape: Reduction) {
    for (bytes, blocks) in Blocks::segments(shape, builder.size) {
        let (operand, all) = (operand.part(bytes.clone()), result.part(bytes));
        let own = all.part(blocks.block(builder.rank));
        builder.phase(|builder| {
            reduce_scatter::large(builder, operand, Some(all), own, &blocks, shape.commutative);
        });
        allgather(builder, own, all, &blocks);
    }
}

/// The lowest ranks pair up until a power of two is left, and the odd one of each pair acts for
/// both. Pairs of neighbours keep the order of the ranks.
fn recursive_doubling(builder: &mut Builder, operand: Span, result: Span, commutative: bool) {
    let rank = builder.rank;
    let seats = 1 << builder.size.ilog2();
    let pairs = builder.size - seats;
    let paired = rank < 2 * pairs;
    if paired && rank.is_multiple_of(2) {
        builder.send(rank + 1, operand);
        if operand == result {
            builder.wait();
        }
        builder.receive(rank + 1, result);
        return builder.wait();
    }
    let mut fold = Fold::new(operand, result, commutative);
    if paired {
        fold.take(builder, rank - 1, Side::Lower);
    }
    let seat = if paired { rank / 2 } else { rank - pairs };
    for other in powers_of_two(seats).map(|bit| seat ^ bit) {
        let peer = if other < pairs { 2 * other + 1 } else { other + pairs };
        builder.send(peer, fold.value);
        fold.take(builder, peer, Side::of(peer, rank));
    }
    if paired {
        builder.send(rank - 1, fold.value);
    }
    fold.finish(builder);
    builder.wait();
}

/// All children report at once, so that a leader needs one turn on a core, not one for each.
fn gather_and_release(builder: &mut Builder, operand: Span, result: Span, commutative: bool) {
    let tree = Tree::wide(builder);
    let mut fold = Fold::new(operand, result, commutative);
    if let Some((highest, others)) = tree.children.split_first() {
        let above = if operand == result { builder.scratch(result.len) } else { result };
        let landings: Vec<_> = others.iter().map(|_| builder.scratch(result.len)).collect();
        builder.receive(highest.start, above);
        others.iter().zip(&landings).for_each(|(child, &into)| builder.receive(child.start, into));
        builder.wait();
        landings.into_iter().for_each(|landing| builder.reduce(landing, above, above));
        fold.absorb(builder, above, Side::Higher);
    }
    match tree.parent {
        Some(parent) => {
            builder.send(parent, fold.value);
            if fold.value == result {
                builder.wait();
            }
        }
        None => fold.finish(builder),
    }
    descend(builder, &tree, |_| result);
}
