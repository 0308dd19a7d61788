//! Gather.

use std::ops::Range;

use super::tree::Tree;
use super::windowed;
use crate::collective::blocks::Blocks;
use crate::collective::builder::Builder;
use crate::collective::packed::Packed;
use crate::collective::schedule::Span;
use crate::collective::thresholds::goes_directly;

/// Collects each rank's `own` block in `all`, which only the root has.
pub fn gather(builder: &mut Builder, root: usize, own: Span, all: Span, blocks: &Blocks) {
    if goes_directly(blocks.total(), builder.size) {
        return directly(builder, root, own, |rank| all.part(blocks.block(rank)));
    }
    let tree = Tree::binomial(builder, root);
    let subtree = blocks.bytes(tree.ranks.clone());
    let held = match tree.parent {
        None => all,
        Some(_) if tree.children.is_empty() => own,
        Some(_) => builder.scratch(subtree.len()),
    };
    let share = |ranks: Range<usize>| {
        let bytes = blocks.bytes(ranks);
        held.part(bytes.start - subtree.start..bytes.end - subtree.start)
    };
    tree.children.iter().for_each(|child| builder.receive(child.start, share(child.clone())));
    builder.copy(own, share(builder.rank..builder.rank + 1));
    builder.wait();
    if let Some(parent) = tree.parent {
        builder.send(parent, held);
        builder.wait();
    }
}

/// As [`gather`], where the root has a `place` for each block.
pub fn to_places(
    builder: &mut Builder,
    root: usize,
    own: Span,
    place: impl Fn(usize) -> Span,
    blocks: &Blocks,
) {
    if goes_directly(blocks.total(), builder.size) {
        directly(builder, root, own, place);
    } else if builder.rank == root {
        let packed = Packed::new(builder, blocks, place);
        gather(builder, root, own, packed.all, blocks);
        packed.unpack(builder, own);
    } else {
        gather(builder, root, own, Span::NOTHING, blocks);
    }
}

/// Each rank sends to the root, which alone need know the `place` of each block.
pub fn directly(builder: &mut Builder, root: usize, own: Span, place: impl Fn(usize) -> Span) {
    if builder.rank == root {
        windowed(builder, 1..builder.size, |builder, distance| {
            let from = builder.ahead(distance);
            builder.receive(from, place(from));
        });
        builder.copy(own, place(root));
    } else {
        builder.send(root, own);
    }
    builder.wait();
}
