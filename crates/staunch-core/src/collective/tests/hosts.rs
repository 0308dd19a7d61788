//! Collectives across hosts: their results, and what crosses the network.

use super::scene::{Scene, Traffic};
use super::*;
use crate::collective::thresholds::*;

const ELEMENT: usize = 24;

/// Placements in blocks, cyclic, in cyclic pairs, uneven and at random, with and without blanks.
/// `test` is given the number of hosts.
fn each_scene(test: impl Fn(&Scene, usize)) {
    let mut seed = 0;
    for (size, hosts) in [(3, 2), (4, 2), (6, 3), (9, 2), (12, 4), (17, 5), (24, 7), (40, 2)] {
        let placements: [&dyn Fn(usize) -> usize; 5] = [
            &|rank| rank * hosts / size,
            &|rank| rank % hosts,
            &|rank| rank / 2 % hosts,
            &|rank| rank * rank * hosts / (size * size),
            &|rank| mix((size + rank) as u64) as usize % hosts,
        ];
        for (placement, has_blanks) in both_ways(placements) {
            seed += 1;
            let mut scene =
                Scene::new((0..size).map(placement)).with_blanks(seed, has_blanks.into());
            scene.crowded = seed % 7 == 0;
            if let Some(placement) = scene.layout(0..size).placement {
                println!("{scene:?}");
                test(&scene, placement.hosts.len());
            }
        }
    }
}

/// The traffic of each host, of which only one rank may use the network.
fn between_leaders(scene: &Scene, outcome: &Outcome) -> Vec<Traffic> {
    let traffic = scene.traffic(outcome, 0..scene.living.len());
    assert!(traffic.iter().all(|host| host.speakers.len() <= 1), "{traffic:?}");
    traffic
}

fn total(traffic: &[Traffic], cost: fn(&Traffic) -> usize) -> usize {
    traffic.iter().map(cost).sum()
}

/// The number of values that must meet across hosts.
fn operands(scene: &Scene, hosts: usize, shape: Reduction) -> usize {
    let stretches = scene.living.chunk_by(|&one, &next| scene.hosts[one] == scene.hosts[next]);
    if shape.commutative { hosts } else { stretches.count() }
}

fn shapes() -> impl Iterator<Item = Reduction> {
    let lengths = [0, 1, LARGE_ALLREDUCE_BYTES, 4 * LARGE_VECTOR_BYTES, 2 * LEADER_SEGMENT_BYTES];
    let sized = lengths.map(|len| (len.div_ceil(ELEMENT), ELEMENT));
    let cases = both_ways(sized.into_iter().chain([(2, 3 * LEADER_SEGMENT_BYTES), (9, 0)]));
    cases.into_iter().map(|((count, element), commutative)| Reduction {
        count,
        element,
        commutative,
    })
}

#[test]
fn barrier() {
    each_scene(|scene, hosts| {
        let outcome = scene.run(BYTES, |_| Collective::Barrier);
        assert!(outcome.ranks.iter().all(|rank| rank.heard_of == (1 << scene.living.len()) - 1));
        let messages = total(&between_leaders(scene, &outcome), |host| host.messages);
        assert_eq!(messages, if scene.crowded { 2 * (hosts - 1) } else { hosts * log2(hosts) });
    });
}

#[test]
fn a_broadcast_enters_each_host_once() {
    each_scene(|scene, hosts| {
        for (top, &root) in scene.living.iter().enumerate() {
            let len = [0, 9, LARGE_VECTOR_BYTES][top % 3];
            let outcome = scene.run(BYTES, |_| Collective::Broadcast { root: root as u32, len });
            (0..scene.living.len())
                .for_each(|it| outcome.expect(it, [from(top, 0, block(0, len))]));
            assert_eq!(outcome.ranks[top].received, 0);
            let traffic = between_leaders(scene, &outcome);
            if len < LARGE_VECTOR_BYTES {
                assert_eq!(total(&traffic, |host| host.bytes), (hosts - 1) * len);
            } else {
                assert!(traffic.iter().all(|host| host.bytes <= 2 * len));
            }
        }
    });
}

#[test]
fn reduce() {
    each_scene(|scene, hosts| {
        let size = scene.living.len();
        for (turn, reduction) in shapes().enumerate() {
            let (top, in_place) = ((turn + hosts) * 5 % size, (turn / 2 + size) % 2 == 0);
            let (root, len) = (scene.living[top] as u32, reduction.count * reduction.element);
            let outcome =
                scene.run(reduction, |_| Collective::Reduce { root, reduction, in_place });
            outcome.expect(top, [combined(0..size, 0, len)]);
            let (traffic, operands) =
                (between_leaders(scene, &outcome), operands(scene, hosts, reduction));
            if operands > hosts {
                assert!(total(&traffic, |host| host.bytes) <= operands * len);
            } else if len < LARGE_VECTOR_BYTES {
                assert_eq!(total(&traffic, |host| host.bytes), (hosts - 1) * len);
            } else if reduction.count > size {
                assert!(traffic.iter().all(|host| host.bytes <= 2 * len));
            }
            let scratch = outcome.most(|rank| rank.schedule.scratch_len);
            assert!(reduction.element > ELEMENT || scratch <= 6 * LEADER_SEGMENT_BYTES);
        }
    });
}

#[test]
fn allreduce() {
    each_scene(|scene, hosts| {
        let size = scene.living.len();
        for (reduction, in_place) in both_ways(shapes()) {
            let len = reduction.count * reduction.element;
            let outcome = scene.run(reduction, |_| Collective::Allreduce { reduction, in_place });
            (0..size).for_each(|index| outcome.expect(index, [combined(0..size, 0, len)]));
            outcome.expect_same_bits(0..size);
            let is_long = len >= LARGE_VECTOR_BYTES;
            let traffic = match is_long && reduction.commutative {
                true => scene.traffic(&outcome, 0..size),
                false => between_leaders(scene, &outcome),
            };
            let operands = operands(scene, hosts, reduction);
            if operands > hosts {
                assert!(total(&traffic, |host| host.bytes) <= (operands + 2 * hosts) * len);
            } else if is_long && reduction.count > size {
                assert!(traffic.iter().all(|host| host.bytes <= 2 * len), "{traffic:?}");
            } else if len < LARGE_ALLREDUCE_BYTES {
                assert!(total(&traffic, |host| host.messages) <= hosts * log2(hosts));
            }
        }
    });
}

#[test]
fn all_ranks_of_even_hosts_share_a_long_allreduce() {
    let scene = Scene::new((0..12).map(|rank| rank % 3));
    let reduction = Reduction { count: 3 << 16, element: 8, commutative: true };
    let outcome = scene.run(reduction, |_| Collective::Allreduce { reduction, in_place: false });
    for host in scene.traffic(&outcome, 0..12) {
        assert_eq!((host.speakers.len(), host.bytes), (4, 2 * 8 * reduction.count * 2 / 3));
    }
}

#[test]
fn each_block_of_an_allgather_enters_each_host_once() {
    each_scene(|scene, hosts| {
        for ((len, varies), in_place) in both_ways(both_ways([0, 3, LARGE_VECTOR_BYTES])) {
            let list = |rank| match varies {
                true => layout(scene.size(), rank, |peer| uneven(peer, len)),
                false => (0..scene.size()).map(|peer| block(peer, len)).collect(),
            };
            let lists: Vec<_> = (0..scene.size()).map(list).collect();
            let outcome = scene.run(BYTES, |rank| match varies {
                true => Collective::Allgatherv { extents: lists[rank].clone(), in_place },
                false => Collective::Allgather { len, in_place },
            });
            for (index, &rank) in scene.living.iter().enumerate() {
                let placed = |(index, &peer): (usize, &usize)| {
                    from(
                        index,
                        if in_place { lists[peer][peer].offset } else { 0 },
                        lists[rank][peer],
                    )
                };
                outcome.expect(index, scene.living.iter().enumerate().map(placed));
            }
            let traffic = between_leaders(scene, &outcome);
            let all: usize = scene.living.iter().map(|&rank| lists[0][rank].len).sum();
            assert_eq!(total(&traffic, |host| host.bytes), (hosts - 1) * all);
            assert!(traffic.iter().all(|host| host.messages <= 2 * log2(hosts)));
        }
    });
}

#[test]
fn hosts_in_blocks_need_no_copy_of_an_allgather() {
    let (scene, len) = (Scene::new((0..12).map(|rank| rank / 4)), LARGE_VECTOR_BYTES);
    let outcome = scene.run(BYTES, |_| Collective::Allgather { len, in_place: true });
    assert_eq!(outcome.most(|rank| rank.copied + rank.schedule.scratch_len), 0);
}

#[test]
fn there_are_no_levels_on_one_host_or_with_a_host_for_each_rank() {
    let alone = Scene { living: vec![0, 2, 4], ..Scene::new([0, 0, 1, 1, 2]) };
    for scene in [Scene::new([4; 5]), Scene::new(0..5), alone] {
        assert!(scene.layout(0..5).placement.is_none());
    }
}
