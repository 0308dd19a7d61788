//! Scatter.

use std::ops::Range;

use super::broadcast::descend;
use super::tree::Tree;
use super::windowed;
use crate::collective::blocks::Blocks;
use crate::collective::builder::Builder;
use crate::collective::packed::Packed;
use crate::collective::schedule::Span;
use crate::collective::thresholds::goes_directly;

/// Fills each rank's `own` block from `all`, which only the root has.
pub fn scatter(builder: &mut Builder, root: usize, all: Span, own: Span, blocks: &Blocks) {
    from_places(builder, root, |rank| all.part(blocks.block(rank)), own, blocks);
}

/// As [`scatter`], where the root has a `place` for each block.
pub fn from_places(
    builder: &mut Builder,
    root: usize,
    place: impl Fn(usize) -> Span,
    own: Span,
    blocks: &Blocks,
) {
    if goes_directly(blocks.total(), builder.size) {
        return directly(builder, root, place, own);
    }
    let tree = Tree::binomial(builder, root);
    let subtree = blocks.bytes(tree.ranks.clone());
    let held = match tree.parent {
        None => Packed::new(builder, blocks, &place).pack(builder),
        Some(_) if tree.children.is_empty() => own,
        Some(_) => builder.scratch(subtree.len()),
    };
    let share = |ranks: Range<usize>| {
        let bytes = blocks.bytes(ranks);
        held.part(bytes.start - subtree.start..bytes.end - subtree.start)
    };
    descend(builder, &tree, share);
    let rank = builder.rank;
    builder.copy(if rank == root { place(root) } else { share(rank..rank + 1) }, own);
}

/// The root, which alone need know the `place` of each block, sends to each rank.
pub fn directly(builder: &mut Builder, root: usize, place: impl Fn(usize) -> Span, own: Span) {
    if builder.rank == root {
        windowed(builder, 1..builder.size, |builder, distance| {
            let to = builder.ahead(distance);
            builder.send(to, place(to));
        });
        builder.copy(place(root), own);
    } else {
        builder.receive(root, own);
    }
    builder.wait();
}
