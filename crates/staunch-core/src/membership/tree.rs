//! The agreement tree, which heals round missing members.
//!
//! A rank's natural parent clears its lowest nonzero digit, so a subtree is a run of ranks and
//! ancestors are lower. A member reports to its nearest present ancestor. With none, it reports to
//! the lowest present member, which is the root.

use crate::Rank;
use crate::tuning::TREE_RADIX;

#[derive(Clone, Copy)]
pub struct Tree<Gone> {
    pub size: u32,
    pub is_gone: Gone,
}

/// The value of the lowest nonzero digit's place, which is the size of a full subtree.
#[inline]
fn span(rank: Rank) -> u64 {
    match rank {
        0 => u64::MAX,
        _ => 1 << (rank.trailing_zeros() / TREE_RADIX.ilog2() * TREE_RADIX.ilog2()),
    }
}

#[inline]
fn natural_parent(rank: Rank) -> Option<Rank> {
    (rank > 0).then(|| rank & !(span(rank) * u64::from(TREE_RADIX) - 1) as Rank)
}

impl<Gone: Fn(Rank) -> bool + Copy> Tree<Gone> {
    /// `None` for the root.
    pub fn parent(self, rank: Rank) -> Option<Rank> {
        std::iter::successors(natural_parent(rank), |&ancestor| natural_parent(ancestor))
            .chain(0..rank)
            .find(|&candidate| !(self.is_gone)(candidate))
    }

    pub fn children(self, rank: Rank) -> impl Iterator<Item = Rank> {
        // The root looks beyond its own subtree, and so adopts the orphans.
        let reach = if self.parent(rank).is_none() { u64::MAX } else { span(rank) };
        let end = u64::from(rank).saturating_add(reach).min(self.size.into());
        let mut next = u64::from(rank) + 1;
        std::iter::from_fn(move || {
            let child = (next..end).map(|rank| rank as Rank).find(|&rank| !(self.is_gone)(rank))?;
            next = u64::from(child) + span(child);
            Some(child)
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn parents_and_children_agree(gone in prop::collection::vec(any::<bool>(), 1..100)) {
            let tree = Tree { size: gone.len() as u32, is_gone: |rank| gone[rank as usize] };
            let present = (0..tree.size).filter(|&rank| !gone[rank as usize]);
            for rank in present.clone() {
                let reporting = present.clone().filter(|&other| tree.parent(other) == Some(rank));
                prop_assert!(tree.children(rank).eq(reporting));
                prop_assert_eq!(tree.parent(rank).is_none(), present.clone().next() == Some(rank));
            }
        }
    }

    #[test]
    fn depth_and_degree_are_logarithmic() {
        let tree = Tree { size: TREE_RADIX.pow(6), is_gone: |_| false };
        for rank in 0..tree.size {
            assert!(std::iter::successors(tree.parent(rank), |&up| tree.parent(up)).count() <= 6);
            assert!(tree.children(rank).count() as u32 <= 6 * (TREE_RADIX - 1));
        }
    }
}
