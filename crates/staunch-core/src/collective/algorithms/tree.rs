//! A tree in which every subtree is a range of ranks, whichever rank is the root.
//!
//! The ranks are cut into parts, and each part that lacks the root is led by its first rank, which
//! is a child of the root; and so on within each part. Subtrees therefore own contiguous blocks,
//! and combine in rank order, with no rotation of the data.

use std::ops::Range;

use crate::collective::builder::Builder;
use crate::collective::thresholds::FLAT_RANKS;

/// One rank's view of the tree.
pub struct Tree {
    pub parent: Option<usize>,
    /// This rank and its descendants.
    pub ranks: Range<usize>,
    /// The children's subtrees, largest first. Each child is the first rank of its range.
    pub children: Vec<Range<usize>>,
}

impl Tree {
    /// Halves the ranks at each level. Taken smallest first, each child's subtree adjoins the ranks
    /// taken so far.
    pub fn binomial(builder: &Builder, root: usize) -> Self {
        Self::new(builder, root, 2)
    }

    /// As few levels as will do, under rank 0. Taken smallest first, the children ascend.
    pub fn wide(builder: &Builder) -> Self {
        let levels = builder.size.saturating_sub(1).checked_ilog(FLAT_RANKS).unwrap_or(0) + 1;
        let enough = |radix: &usize| radix.saturating_pow(levels) >= builder.size;
        Self::new(builder, 0, (2..FLAT_RANKS).find(enough).unwrap_or(FLAT_RANKS))
    }

    fn new(&Builder { rank, size, .. }: &Builder, root: usize, radix: usize) -> Self {
        let mut tree = Self { parent: None, ranks: 0..size, children: Vec::new() };
        let (mut ranks, mut leader) = (0..size, root);
        while ranks.len() > 1 {
            let (first, len, parts) = (ranks.start, ranks.len(), radix.min(ranks.len()));
            let upper_leader = leader;
            for index in (0..parts).rev() {
                let part = first + len * index / parts..first + len * (index + 1) / parts;
                if part.contains(&rank) {
                    if !part.contains(&upper_leader) {
                        leader = part.start;
                        if leader == rank {
                            (tree.parent, tree.ranks) = (Some(upper_leader), part.clone());
                        }
                    }
                    ranks = part;
                } else if upper_leader == rank {
                    tree.children.push(part);
                }
            }
        }
        tree
    }
}
