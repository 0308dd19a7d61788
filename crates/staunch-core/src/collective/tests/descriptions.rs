//! Bad descriptions, and the lengths of good ones.

use super::*;
use crate::collective::{Invalid, Lengths};

fn check(collective: Collective) -> Result<(usize, usize), Invalid> {
    let lengths = collective.check(Place { rank: 1, size: 3, crowded: false });
    lengths.map(|Lengths { input, output }| (input, output))
}

fn extents<const N: usize>(list: [(usize, usize); N]) -> Vec<Extent> {
    list.map(|(offset, len)| Extent { offset, len }).to_vec()
}

#[test]
fn lengths_cover_only_what_this_rank_touches() {
    let reduction = Reduction { count: 5, element: 8, commutative: true };
    assert_eq!(check(Collective::Reduce { root: 1, reduction, in_place: true }), Ok((0, 40)));
    assert_eq!(check(Collective::Reduce { root: 0, reduction, in_place: true }), Ok((40, 0)));
    assert_eq!(check(Collective::ReduceScatter { reduction, in_place: false }), Ok((120, 40)));
    assert_eq!(check(Collective::ReduceScatter { reduction, in_place: true }), Ok((0, 120)));
    assert_eq!(check(Collective::Scatter { root: 1, len: 2, in_place: true }), Ok((6, 0)));
    let extents = extents([(20, 4), (0, 2), (900, 0)]);
    assert_eq!(check(Collective::Allgatherv { extents, in_place: false }), Ok((2, 24)));
}

#[test]
fn ranks_must_exist() {
    let error = check(Collective::Broadcast { root: 3, len: 0 }).unwrap_err();
    assert_eq!(error.to_string(), "root 3 is not among the 3 ranks");
    let gatherv = Collective::Gatherv { root: 3, len: 0, extents: vec![], in_place: false };
    assert_eq!(check(gatherv), Err(error));
    let neighbours = Collective::Neighbours { sends: vec![], receives: vec![(7, block(0, 0))] };
    assert_eq!(check(neighbours), Err(Invalid::Rank { rank: 7, size: 3 }));
    let nowhere = Place { rank: 0, size: 0, crowded: false };
    assert_eq!(Collective::Barrier.check(nowhere), Err(Invalid::Rank { rank: 0, size: 0 }));
}

#[test]
fn lists_must_fit_the_ranks_and_each_other() {
    let gatherv =
        |len, extents| check(Collective::Gatherv { root: 1, len, extents, in_place: false });
    assert_eq!(gatherv(1, extents([(0, 1)])), Err(Invalid::ListLength { len: 1, size: 3 }));
    assert_eq!(gatherv(1, extents([(9, 1), (0, 1), (5, 5)])), Err(Invalid::Overlap { offset: 9 }));
    let own = Invalid::OwnLength { sent: 2, expected: 1 };
    assert_eq!(gatherv(2, extents([(0, 1), (1, 1), (2, 1)])), Err(own));
    let (sends, receives) = (extents([(0, 2); 3]), extents([(0, 1), (1, 1), (2, 1)]));
    assert_eq!(check(Collective::Alltoallv { sends, receives, in_place: false }), Err(own));
    let to_self =
        |receives| check(Collective::Neighbours { sends: vec![(1, block(0, 2))], receives });
    assert_eq!(to_self(vec![(1, block(0, 1))]), Err(own));
    assert_eq!(to_self(vec![]), Err(Invalid::OwnBlocks { sent: 1, expected: 0 }));
}

#[test]
fn lengths_must_not_overflow() {
    let (len, in_place) = (usize::MAX / 4, false);
    let reduction = Reduction { count: len, element: 8, commutative: true };
    let counts = vec![usize::MAX, 1, 1];
    for collective in [
        Collective::Broadcast { root: 0, len: usize::MAX },
        Collective::Allreduce { reduction, in_place },
        Collective::ReduceScatterv { counts, element: 1, commutative: true, in_place },
        Collective::Gather { root: 0, len, in_place },
        Collective::Alltoall { len, in_place },
        Collective::Allgatherv { extents: extents([(usize::MAX, 1), (0, 1), (1, 1)]), in_place },
    ] {
        assert_eq!(check(collective), Err(Invalid::Overflow));
    }
}
