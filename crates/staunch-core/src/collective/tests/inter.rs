//! Collectives between two groups, with and without blanks and hosts.

use super::scene::Scene;
use super::*;
use crate::collective::inter::{Group, InterCollective, InterPlace, Root};
use crate::collective::schedule::Schedule;
use crate::collective::thresholds::{LARGE_BLOCK_BYTES, LARGE_VECTOR_BYTES};
use crate::collective::{Invalid, NeedsBlank};

/// A living rank's view. `rank`, `local` and `remote` count the living of both groups, and
/// `position` counts all of its own.
struct View<'a> {
    scene: &'a Scene,
    rank: usize,
    position: usize,
    local: Range<usize>,
    remote: Range<usize>,
    /// With the blanks.
    groups: [Range<usize>; 2],
}

impl<'a> View<'a> {
    fn all(scene: &'a Scene, boundary: usize) -> Vec<Self> {
        let below = |rank| scene.living.partition_point(|&other| other < rank);
        let view = |(rank, &member): (usize, &usize)| {
            let mut groups = [0..boundary, boundary..scene.size()];
            groups.rotate_left(usize::from(member >= boundary));
            let [local, remote] = groups.clone().map(|it| below(it.start)..below(it.end));
            Self { scene, rank, position: member - groups[0].start, local, remote, groups }
        };
        scene.living.iter().enumerate().map(view).collect()
    }

    fn remote_position(&self, rank: usize) -> usize {
        self.scene.living[rank] - self.groups[1].start
    }

    fn root(&self, root: usize) -> Root {
        match root {
            _ if root == self.rank => Root::This,
            _ if self.local.contains(&root) => Root::Local,
            _ => Root::Remote(self.remote_position(root) as u32),
        }
    }

    /// A length for each group, which differ.
    fn lengths(&self, scale: usize) -> (usize, usize) {
        if self.groups[0].start == 0 { (scale, 2 * scale) } else { (2 * scale, scale) }
    }

    fn layout(&self, len: impl Fn(usize) -> usize) -> Vec<Extent> {
        let remote = &self.groups[1];
        layout(remote.len(), self.rank, |at| self.scene.index(remote.start + at).map_or(7, &len))
    }

    /// `part` is given a position and a rank.
    fn each_remote(&self, part: impl Fn(usize, usize) -> Expected) -> Vec<Expected> {
        self.remote.clone().map(|rank| part(self.remote_position(rank), rank)).collect()
    }

    fn place(&self) -> InterPlace {
        InterPlace {
            group: if self.groups[0].start == 0 { Group::Lower } else { Group::Higher },
            rank: self.position as u32,
            local_size: self.groups[0].len() as u32,
            remote_size: self.groups[1].len() as u32,
            crowded: false,
        }
    }

    fn schedule(&self, collective: &InterCollective) -> Result<Schedule, NeedsBlank> {
        collective.schedule(self.place(), &self.scene.layout(self.groups[0].clone()))
    }
}

fn each_pair_of_groups(test: impl Fn(&[View])) {
    for (lower, higher) in [(1, 1), (1, 4), (2, 2), (3, 5), (6, 1), (7, 4), (2, 19)] {
        let size = lower + higher;
        for (turn, (hosts, quarters)) in [(1, 0), (1, 1), (1, 2), (2, 0), (3, 1)].iter().enumerate()
        {
            let scene = Scene::new((0..size).map(|rank| rank % hosts));
            let scene = scene.with_blanks(size + turn, *quarters);
            let views = View::all(&scene, lower);
            if !views[0].remote.is_empty() {
                println!("groups of {lower} and {higher}: {scene:?}");
                test(&views);
            }
        }
    }
}

/// `case` gives a rank's description and what its Output should then hold.
fn verify(
    views: &[View],
    shape: Reduction,
    case: impl Fn(&View) -> (InterCollective, Vec<Expected>),
) -> Outcome {
    let parts = views.iter().map(|view| {
        let collective = case(view).0;
        let schedule = view.scene.by_index(view.schedule(&collective).unwrap());
        (collective.check(view.place()).unwrap(), schedule)
    });
    let outcome = execute(parts, shape);
    views.iter().for_each(|view| outcome.expect(view.rank, case(view).1));
    outcome
}

fn assert_one_speaker_for_each_host_and_group(views: &[View], outcome: &Outcome) {
    for group in [&views[0].local, &views[0].remote] {
        let traffic = views[0].scene.traffic(outcome, group.clone());
        assert!(traffic.iter().all(|host| host.speakers.len() <= 1), "{traffic:?}");
    }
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
                let own = vec![from(top, view.position * len, block(0, len))];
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
                    faces_root(view).then(|| from(top, list[view.position].offset, block(0, len)));
                (InterCollective::Scatterv { root, len, extents }, Vec::from_iter(own))
            });
        }
    });
}

#[test]
fn reductions_give_each_group_the_result_of_the_other() {
    each_pair_of_groups(|views| {
        for (scale, commutative) in both_ways([0, 1, LARGE_VECTOR_BYTES]) {
            let count = scale * views[0].groups[0].len() * views[0].groups[1].len();
            let whole = Reduction { count, element: 8, commutative };
            let outcome = verify(views, whole, |view| {
                let result = combined(view.remote.clone(), 0, 8 * count);
                (InterCollective::Allreduce { reduction: whole }, vec![result])
            });
            assert_one_speaker_for_each_host_and_group(views, &outcome);
            outcome.expect_same_bits(views[0].local.clone());
            outcome.expect_same_bits(views[0].remote.clone());
            verify(views, whole, |view| {
                let count = count / view.groups[0].len();
                let result = combined(view.remote.clone(), 8 * count * view.position, 8 * count);
                (
                    InterCollective::ReduceScatter { reduction: Reduction { count, ..whole } },
                    vec![result],
                )
            });
            verify(views, whole, |view| {
                let start = |index: usize| count * index.pow(2) / view.groups[0].len().pow(2);
                let counts =
                    Vec::from_iter((0..view.groups[0].len()).map(|it| start(it + 1) - start(it)));
                let (origin, len) = (8 * start(view.position), 8 * counts[view.position]);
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
            let outcome = verify(views, BYTES, |view| {
                let (sent, received) = view.lengths(scale);
                let all = view.each_remote(|index, rank| from(rank, 0, block(index, received)));
                (InterCollective::Allgather { sent, received }, all)
            });
            assert_one_speaker_for_each_host_and_group(views, &outcome);
            verify(views, BYTES, |view| {
                let (sent, received) = view.lengths(scale);
                let origin = view.position * received;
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
                    from(rank, sends(&views[rank])[view.position].offset, receives[index])
                });
                (InterCollective::Alltoallv { sends: sends(view), receives }, all)
            });
        }
    });
}

#[test]
fn a_blank_root_fails_the_group_that_names_it() {
    let scene = Scene { living: vec![0, 1, 2, 4], ..Scene::new([0; 5]) };
    let views = View::all(&scene, 2);
    let gather = |root| InterCollective::Gather { root, len: 1 };
    assert_eq!(views[1].schedule(&gather(Root::Remote(1))), Err(NeedsBlank(3)));
    assert_eq!(views[2].schedule(&gather(Root::Local)), Ok(Schedule::default()));
}

#[test]
fn a_group_of_blanks_gives_no_reduction_and_no_blocks() {
    use InterCollective::*;
    let scene = Scene { living: vec![0, 2], ..Scene::new([0; 5]) };
    let views = View::all(&scene, 3);
    let (root, reduction) = (Root::This, Reduction { count: 2, element: 8, commutative: true });
    for collective in [
        Reduce { root, reduction },
        Allreduce { reduction },
        ReduceScatter { reduction },
        ReduceScatterv { counts: vec![2; 3], element: 8, commutative: true },
    ] {
        assert_eq!(views[1].schedule(&collective), Err(NeedsBlank(3)));
    }
    let (len, sent, received) = (4, 4, 4);
    for collective in [
        Broadcast { root, len },
        Gather { root, len },
        Scatter { root, len },
        Allgather { sent, received },
        Alltoall { sent, received },
    ] {
        assert_eq!(views[1].schedule(&collective), Ok(Schedule::default()));
    }
    let outcome = verify(&views, BYTES, |_| (Barrier, Vec::new()));
    assert!(outcome.ranks.iter().all(|rank| rank.heard_of == 0b11));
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
