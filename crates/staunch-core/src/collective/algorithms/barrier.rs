//! Barrier.

use super::hierarchy::Levels;
use super::powers_of_two;
use super::tree::Tree;
use crate::collective::builder::Builder;

pub fn barrier(builder: &mut Builder) {
    if let Some(levels) = Levels::of(builder, 0) {
        levels.barrier(builder);
    } else if builder.crowded && builder.size > 2 {
        arrive(builder);
        release(builder);
    } else {
        disseminate(builder);
    }
}

fn disseminate(builder: &mut Builder) {
    for distance in powers_of_two(builder.size) {
        builder.signal(builder.ahead(distance));
        builder.hear(builder.behind(distance));
        builder.wait();
    }
}

/// Tells rank 0 that all have entered. It leaves its signal under way.
pub(super) fn arrive(builder: &mut Builder) {
    let tree = tree(builder);
    tree.children.iter().for_each(|child| builder.hear(child.start));
    builder.wait();
    tree.parent.into_iter().for_each(|parent| builder.signal(parent));
}

/// No rank leaves before rank 0 has entered.
pub(super) fn release(builder: &mut Builder) {
    let tree = tree(builder);
    tree.parent.into_iter().for_each(|parent| builder.hear(parent));
    builder.wait();
    tree.children.iter().for_each(|child| builder.signal(child.start));
    builder.wait();
}

fn tree(builder: &Builder) -> Tree {
    if builder.crowded { Tree::wide(builder) } else { Tree::binomial(builder, 0) }
}
