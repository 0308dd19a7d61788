//! Every collective among the living, with everyone's numbers and blocks kept.

use super::scene::Scene;
use super::*;
use crate::collective::NeedsBlank;
use crate::collective::thresholds::*;

/// One host in most, since hosts have tests of their own.
fn each_scene(test: impl Fn(&Scene, usize, bool)) {
    for size in (2..=12).chain([19, 26, 37]) {
        for turn in 0..if size <= 12 { 12 } else { 4 } {
            let hosts = (0..size).map(|rank| if turn % 4 == 3 { rank % 3 } else { 0 });
            let mut scene = Scene::new(hosts).with_blanks(size * 20 + turn, 1 + turn % 3);
            scene.crowded = turn % 5 == 4;
            let root = turn * 7 % scene.living.len();
            for in_place in [false, true] {
                println!("{scene:?}, root at {root}, in place: {in_place}");
                test(&scene, root, in_place);
            }
        }
    }
}

/// The index and the rank of each of the living.
fn living(scene: &Scene) -> impl Iterator<Item = (usize, usize)> {
    scene.living.iter().copied().enumerate()
}

#[test]
fn barrier_and_broadcast() {
    each_scene(|scene, top, large| {
        let all = (1 << scene.living.len()) - 1;
        let outcome = scene.run(BYTES, |_| Collective::Barrier);
        assert!(outcome.ranks.iter().all(|rank| rank.heard_of == all));
        let (root, len) = (scene.living[top] as u32, if large { LARGE_VECTOR_BYTES } else { 5 });
        let outcome = scene.run(BYTES, |_| Collective::Broadcast { root, len });
        living(scene).for_each(|(index, _)| outcome.expect(index, [from(top, 0, block(0, len))]));
    });
}

#[test]
fn a_blank_adds_nothing_to_a_reduction() {
    each_scene(|scene, top, in_place| {
        let (all, root) = (0..scene.living.len(), scene.living[top] as u32);
        for (count, commutative) in both_ways([1, LARGE_VECTOR_BYTES / 8]) {
            let (reduction, len) = (Reduction { count, element: 8, commutative }, 8 * count);
            let run = |collective: Collective| scene.run(reduction, |_| collective.clone());
            let outcome = run(Collective::Reduce { root, reduction, in_place });
            outcome.expect(top, [combined(all.clone(), 0, len)]);
            let outcome = run(Collective::Allreduce { reduction, in_place });
            all.clone().for_each(|index| outcome.expect(index, [combined(all.clone(), 0, len)]));
            outcome.expect_same_bits(all.clone());
            for inclusive in [false, true] {
                let outcome = run(Collective::Scan { reduction, inclusive, in_place });
                for index in all.clone() {
                    let end = index + usize::from(inclusive);
                    outcome.expect(index, (end > 0).then(|| combined(0..end, 0, len)));
                }
            }
            let outcome = run(Collective::ReduceScatter { reduction, in_place });
            for (index, rank) in living(scene) {
                outcome.expect(index, [combined(all.clone(), rank * len, len)]);
            }
            let counts: Vec<_> = (0..scene.size()).map(|rank| uneven(rank + top, count)).collect();
            let (element, counts) = (8, &counts);
            let outcome = run(Collective::ReduceScatterv {
                counts: counts.clone(),
                element,
                commutative,
                in_place,
            });
            for (index, rank) in living(scene) {
                let origin = 8 * counts[..rank].iter().sum::<usize>();
                outcome.expect(index, [combined(all.clone(), origin, 8 * counts[rank])]);
            }
        }
    });
}

#[test]
fn a_blanks_block_is_neither_gathered_nor_scattered() {
    each_scene(|scene, top, in_place| {
        let (size, root) = (scene.size(), scene.living[top] as u32);
        for (len, varies) in both_ways([0, 3, LARGE_BLOCK_BYTES]) {
            let list = match varies {
                true => layout(size, top, |rank| uneven(rank + size, len)),
                false => (0..size).map(|rank| block(rank, len)).collect(),
            };
            let gathered = |stays: &dyn Fn(usize) -> bool| {
                let origin = |index, at: Extent| if stays(index) { at.offset } else { 0 };
                Vec::from_iter(
                    living(scene)
                        .map(|(index, rank)| from(index, origin(index, list[rank]), list[rank])),
                )
            };
            let outcome = scene.run(BYTES, |rank| match (varies, list[rank].len, list.clone()) {
                (true, len, extents) => Collective::Gatherv { root, len, extents, in_place },
                (false, len, _) => Collective::Gather { root, len, in_place },
            });
            outcome.expect(top, gathered(&|index| in_place && index == top));

            let outcome = scene.run(BYTES, |_| match varies {
                true => Collective::Allgatherv { extents: list.clone(), in_place },
                false => Collective::Allgather { len, in_place },
            });
            living(scene).for_each(|(index, _)| outcome.expect(index, gathered(&|_| in_place)));

            let outcome = scene.run(BYTES, |rank| match (varies, list[rank].len, list.clone()) {
                (true, len, extents) => Collective::Scatterv { root, len, extents, in_place },
                (false, len, _) => Collective::Scatter { root, len, in_place },
            });
            for (index, rank) in living(scene).filter(|&(index, _)| !in_place || index != top) {
                outcome.expect(index, [from(top, list[rank].offset, block(0, list[rank].len))]);
            }
        }
    });
}

#[test]
fn nothing_is_exchanged_with_a_blank() {
    each_scene(|scene, seed, in_place| {
        let size = scene.size();
        for len in [0, 3, FORWARDED_BLOCK_BYTES + 1] {
            let outcome = scene.run(BYTES, |_| Collective::Alltoall { len, in_place });
            for (index, rank) in living(scene) {
                let placed = |(index, peer)| from(index, rank * len, block(peer, len));
                outcome.expect(index, living(scene).map(placed));
            }
        }
        let list = |rank: usize| layout(size, seed + rank, |peer| uneven(rank * peer, 5));
        let outcome = scene.run(BYTES, |rank| Collective::Alltoallv {
            sends: list(rank),
            receives: list(rank),
            in_place,
        });
        for (index, rank) in living(scene) {
            let placed = |(index, peer)| from(index, list(peer)[rank].offset, list(rank)[peer]);
            outcome.expect(index, living(scene).map(placed));
        }

        let ring = |rank, hops: [usize; 3]| {
            Vec::from_iter((0..3).map(|at| (((rank + hops[at]) % size) as u32, block(at, 4))))
        };
        let receives = |rank| ring(rank, [size - 1, 0, 1]);
        let outcome = scene.run(BYTES, |rank| Collective::Neighbours {
            sends: ring(rank, [1, 0, size - 1]),
            receives: receives(rank),
        });
        for (index, rank) in living(scene) {
            let placed =
                |(peer, at): (u32, Extent)| Some(from(scene.index(peer as usize)?, at.offset, at));
            outcome.expect(index, receives(rank).into_iter().filter_map(placed));
        }
    });
}

#[test]
fn every_member_knows_that_the_root_is_a_blank() {
    let scene = Scene { living: vec![0, 1, 3], ..Scene::new([0; 4]) };
    let (root, len, in_place, reduction) = (2, 0, false, BYTES);
    for collective in [
        Collective::Broadcast { root, len },
        Collective::Reduce { root, reduction, in_place },
        Collective::Gather { root, len, in_place },
        Collective::Gatherv { root, len, extents: Vec::new(), in_place },
        Collective::Scatter { root, len, in_place },
        Collective::Scatterv { root, len, extents: Vec::new(), in_place },
    ] {
        for &rank in &scene.living {
            let schedule = collective.schedule(scene.place(rank), &scene.layout(0..4));
            assert_eq!(schedule, Err(NeedsBlank(root)));
        }
    }
}
