//! Broadcast. The root's bytes are only read.

use std::ops::Range;

use super::allgather::allgather;
use super::hierarchy::Levels;
use super::tree::Tree;
use crate::collective::blocks::Blocks;
use crate::collective::builder::Builder;
use crate::collective::schedule::Span;
use crate::collective::thresholds::LARGE_VECTOR_BYTES;

pub fn broadcast(builder: &mut Builder, root: usize, bytes: Span) {
    if let Some(levels) = Levels::of(builder, root) {
        return levels.broadcast(builder, bytes);
    }
    let tree = Tree::binomial(builder, root);
    if bytes.len < LARGE_VECTOR_BYTES || builder.size <= 2 {
        return descend(builder, &tree, |_| bytes);
    }
    // The root has every block already, so the others share the vector and complete it without it.
    let blocks = Blocks::sharing(bytes.len, 1, builder.size - 1);
    let block_of = |rank: usize| rank - usize::from(rank > root);
    descend(builder, &tree, |ranks| {
        bytes.part(blocks.bytes(block_of(ranks.start)..block_of(ranks.end)))
    });
    builder.without(root, |builder| {
        allgather(builder, bytes.part(blocks.block(builder.rank)), bytes, &blocks);
    });
}

/// Receives this subtree's share from the parent, and passes each child its own.
pub(super) fn descend(builder: &mut Builder, tree: &Tree, share: impl Fn(Range<usize>) -> Span) {
    if let Some(parent) = tree.parent {
        builder.receive(parent, share(tree.ranks.clone()));
        builder.wait();
    }
    tree.children.iter().for_each(|child| builder.send(child.start, share(child.clone())));
    builder.wait();
}
