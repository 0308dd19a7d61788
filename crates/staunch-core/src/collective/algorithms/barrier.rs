//! Barrier.

use super::powers_of_two;
use super::tree::Tree;
use crate::collective::builder::Builder;

pub fn barrier(builder: &mut Builder) {
    if builder.crowded && builder.size > 2 {
        gather_and_release(builder);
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

fn gather_and_release(builder: &mut Builder) {
    let tree = Tree::wide(builder);
    tree.children.iter().for_each(|child| builder.hear(child.start));
    builder.wait();
    if let Some(parent) = tree.parent {
        builder.signal(parent);
        builder.hear(parent);
        builder.wait();
    }
    tree.children.iter().for_each(|child| builder.signal(child.start));
    builder.wait();
}
