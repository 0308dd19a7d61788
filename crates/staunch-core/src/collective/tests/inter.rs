//! Collectives between two groups.

use super::*;
use crate::collective::Invalid;
use crate::collective::inter::{Group, InterCollective, InterPlace, Root};
use crate::collective::thresholds::{LARGE_BLOCK_BYTES, LARGE_VECTOR_BYTES};

/// One rank's view. Ranks are numbered through both groups, and `index` within its own.
struct View {
    rank: usize,
    index: usize,
    local: Range<usize>,
    remote: Range<usize>,
}

impl View {
    fn root(&self, root: usize) -> Root {
        match root {
            _ if root == self.rank => Root::This,
            _ if self.local.contains(&root) => Root::Local,
            _ => Root::Remote((root - self.remote.start) as u32),
        }
    }

    /// A length for each group, which differ.
    fn lengths(&self, scale: usize) -> (usize, usize) {
        if self.local.start == 0 { (scale, 2 * scale) } else { (2 * scale, scale) }
    }

    fn layout(&self, len: impl Fn(usize) -> usize) -> Vec<Extent> {
        layout(self.remote.len(), self.rank, |index| len(self.remote.start + index))
    }

    fn each_remote(&self, part: impl Fn(usize, usize) -> Expected) -> Vec<Expected> {
        self.remote.clone().enumerate().map(|(index, rank)| part(index, rank)).collect()
    }
}

fn each_pair_of_groups(test: impl Fn(&[View])) {
    for (lower, higher) in [(1, 1), (1, 4), (2, 2), (3, 5), (6, 1), (7, 4), (2, 19)] {
        let view = |rank| {
            let (first, second) = (0..lower, lower..lower + higher);
            let (local, remote) = if rank < lower { (first, second) } else { (second, first) };
            View { rank, index: rank - local.start, local, remote }
        };
        println!("groups of {lower} and {higher}");
        test(&Vec::from_iter((0..lower + higher).map(view)));
    }
}

/// `case` gives a rank's description and what its Output should then hold.
fn verify(
    views: &[View],
    shape: Reduction,
    case: impl Fn(&View) -> (InterCollective, Vec<Expected>),
) -> Outcome {
    let parts = views.iter().map(|view| {
        let place = InterPlace {
            group: if view.local.start == 0 { Group::Lower } else { Group::Higher },
            rank: view.index as u32,
            local_size: view.local.len() as u32,
            remote_size: view.remote.len() as u32,
            crowded: false,
        };
        let collective = case(view).0;
        (collective.check(place).unwrap(), collective.schedule(place))
    });
    let outcome = execute(parts, shape);
    views.iter().for_each(|view| outcome.expect(view.rank, case(view).1));
    outcome
}

fn only_if(condition: bool, parts: Vec<Expected>) -> Vec<Expected> {
    if condition { parts } else { Vec::new() }
}

#[test]
fn rooted_forms() {
    each_pair_of_groups(|views| {
        let lengths = [0, 8, LARGE_BLOCK_BYTES, LARGE_VECTOR_BYTES];
        for (top, len) in (0..views.len()).flat_map(|top| lengths.map(|len| (top, len))) {
            let faces_root = |view: &View| view.remote.contains(&top);
            verify(views, BYTES, |view| {
                let result = only_if(faces_root(view), vec![from(top, 0, block(0, len))]);
                (InterCollective::Broadcast { root: view.root(top), len }, result)
            });
            let reduction = Reduction { count: len / 8, element: 8, commutative: top % 2 == 0 };
            verify(views, reduction, |view| {
                let result = only_if(view.rank == top, vec![combined(view.remote.clone(), 0, len)]);
                (InterCollective::Reduce { root: view.root(top), reduction }, result)
            });
            verify(views, BYTES, |view| {
                let all = view.each_remote(|index, rank| from(rank, 0, block(index, len)));
                let root = view.root(top);
                (InterCollective::Gather { root, len }, only_if(view.rank == top, all))
            });
            verify(views, BYTES, |view| {
                let own = vec![from(top, view.index * len, block(0, len))];
                let root = view.root(top);
                (InterCollective::Scatter { root, len }, only_if(faces_root(view), own))
            });
            let list = views[top].layout(|rank| uneven(rank, len));
            let vector_form = |view: &View| {
                let extents = if view.rank == top { list.clone() } else { Vec::new() };
                (view.root(top), uneven(view.rank, len), extents)
            };
            verify(views, BYTES, |view| {
                let (root, len, extents) = vector_form(view);
                let all = views[top].each_remote(|index, rank| from(rank, 0, list[index]));
                (InterCollective::Gatherv { root, len, extents }, only_if(view.rank == top, all))
            });
            verify(views, BYTES, |view| {
                let (root, len, extents) = vector_form(view);
                let own =
                    faces_root(view).then(|| from(top, list[view.index].offset, block(0, len)));
                (InterCollective::Scatterv { root, len, extents }, Vec::from_iter(own))
            });
        }
    });
}

#[test]
fn reductions_give_each_group_the_result_of_the_other() {
    each_pair_of_groups(|views| {
        for (scale, commutative) in both_ways([0, 1, LARGE_VECTOR_BYTES]) {
            let count = scale * views[0].local.len() * views[0].remote.len();
            let whole = Reduction { count, element: 8, commutative };
            let outcome = verify(views, whole, |view| {
                let result = combined(view.remote.clone(), 0, 8 * count);
                (InterCollective::Allreduce { reduction: whole }, vec![result])
            });
            outcome.expect_same_bits(views[0].local.clone());
            outcome.expect_same_bits(views[0].remote.clone());
            verify(views, whole, |view| {
                let count = count / view.local.len();
                let result = combined(view.remote.clone(), 8 * count * view.index, 8 * count);
                (
                    InterCollective::ReduceScatter { reduction: Reduction { count, ..whole } },
                    vec![result],
                )
            });
            verify(views, whole, |view| {
                let start = |index: usize| count * index.pow(2) / view.local.len().pow(2);
                let counts =
                    Vec::from_iter((0..view.local.len()).map(|it| start(it + 1) - start(it)));
                let (origin, len) = (8 * start(view.index), 8 * counts[view.index]);
                let result = vec![combined(view.remote.clone(), origin, len)];
                (InterCollective::ReduceScatterv { counts, element: 8, commutative }, result)
            });
        }
    });
}

#[test]
fn exchanges() {
    each_pair_of_groups(|views| {
        let outcome = verify(views, BYTES, |_| (InterCollective::Barrier, Vec::new()));
        assert!(outcome.ranks.iter().all(|rank| rank.heard_of == (1 << views.len()) - 1));
        for scale in [0, 3, LARGE_VECTOR_BYTES] {
            verify(views, BYTES, |view| {
                let (sent, received) = view.lengths(scale);
                let all = view.each_remote(|index, rank| from(rank, 0, block(index, received)));
                (InterCollective::Allgather { sent, received }, all)
            });
            verify(views, BYTES, |view| {
                let (sent, received) = view.lengths(scale);
                let origin = view.index * received;
                let all =
                    view.each_remote(|index, rank| from(rank, origin, block(index, received)));
                (InterCollective::Alltoall { sent, received }, all)
            });
            verify(views, BYTES, |view| {
                let extents = view.layout(|rank| uneven(rank, scale));
                let all = view.each_remote(|index, rank| from(rank, 0, extents[index]));
                (InterCollective::Allgatherv { len: uneven(view.rank, scale), extents }, all)
            });
            let sends = |view: &View| view.layout(|to| uneven(view.rank * 50 + to, scale));
            verify(views, BYTES, |view| {
                let receives = view.layout(|from| uneven(from * 50 + view.rank, scale));
                let all = view.each_remote(|index, rank| {
                    from(rank, sends(&views[rank])[view.index].offset, receives[index])
                });
                (InterCollective::Alltoallv { sends: sends(view), receives }, all)
            });
        }
    });
}

#[test]
fn roots_and_lists_refer_to_the_remote_group() {
    let place =
        InterPlace { group: Group::Higher, rank: 4, local_size: 5, remote_size: 2, crowded: false };
    let broadcast = InterCollective::Broadcast { root: Root::Remote(2), len: 1 };
    assert_eq!(broadcast.check(place), Err(Invalid::Root { root: 2, size: 2 }));
    let allgatherv = InterCollective::Allgatherv { len: 0, extents: vec![block(0, 0); 5] };
    assert_eq!(allgatherv.check(place), Err(Invalid::ListLength { len: 5, size: 2 }));
}
