//! Reduce.

use super::fold::{Fold, Side};
use super::gather::gather;
use super::hierarchy::Levels;
use super::reduce_scatter;
use super::tree::Tree;
use crate::collective::Reduction;
use crate::collective::blocks::Blocks;
use crate::collective::builder::Builder;
use crate::collective::schedule::Span;
use crate::collective::thresholds::{LARGE_VECTOR_BYTES, bears_linear_rounds};

/// Combines each rank's `operand` in `result`, which only the root has, and may be its operand.
pub fn reduce(builder: &mut Builder, root: usize, operand: Span, result: Span, shape: Reduction) {
    if let Some(levels) = Levels::of(builder, root) {
        return levels.reduce(builder, operand, result, shape);
    }
    let large = if shape.commutative {
        operand.len >= LARGE_VECTOR_BYTES
    } else {
        bears_linear_rounds(operand.len, shape.count, builder.size)
    };
    if !large || builder.size == 1 {
        return up_tree(builder, root, operand, result, shape.commutative);
    }
    for (bytes, blocks) in Blocks::segments(shape, builder.size) {
        builder.phase(|builder| {
            let (operand, block) = (operand.part(bytes.clone()), blocks.block(builder.rank));
            let all = (builder.rank == root).then(|| result.part(bytes));
            let own = match all {
                Some(all) => all.part(block),
                None => builder.scratch(block.len()),
            };
            builder.phase(|builder| {
                reduce_scatter::large(builder, operand, all, own, &blocks, shape.commutative);
            });
            gather(builder, root, own, all.unwrap_or(Span::NOTHING), &blocks);
        });
    }
}

pub(super) fn up_tree(
    builder: &mut Builder,
    root: usize,
    operand: Span,
    result: Span,
    commutative: bool,
) {
    let tree = Tree::binomial(builder, root);
    let home = match tree.parent {
        None => result,
        Some(_) if tree.children.is_empty() => operand,
        Some(_) => builder.scratch(operand.len),
    };
    let mut fold = Fold::new(operand, home, commutative);
    for child in tree.children.iter().rev() {
        fold.take(builder, child.start, Side::of(child.start, builder.rank));
    }
    match tree.parent {
        Some(parent) => builder.send(parent, fold.value),
        None => fold.finish(builder),
    }
    builder.wait();
}
