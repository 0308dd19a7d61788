//! The collectives that only move bytes.

use super::*;
use crate::collective::schedule::Step;
use crate::collective::thresholds::*;

const BLOCKS: [usize; 4] = [0, 3, LARGE_BLOCK_BYTES - 1, LARGE_BLOCK_BYTES];

#[test]
fn no_rank_leaves_a_barrier_before_all_have_entered() {
    for (size, crowded) in both_ways(sizes().chain([128, 1024, 1025])) {
        let outcome = run_with(size, crowded, BYTES, |_| Collective::Barrier);
        let all = u128::MAX >> 128usize.saturating_sub(size);
        assert!(outcome.ranks.iter().all(|rank| rank.heard_of == all), "{size} ranks");
        if crowded && size > 2 {
            let levels = (1..).find(|&levels| FLAT_RANKS.pow(levels) >= size).unwrap() as usize;
            assert_eq!(outcome.rounds, 2 * levels);
            assert!(outcome.most(|rank| rank.most_under_way) < levels * FLAT_RANKS);
        } else {
            assert_eq!(outcome.rounds, log2(size));
        }
    }
}

#[test]
fn broadcast() {
    let lengths = |_| vec![0, 1, LARGE_VECTOR_BYTES - 1, LARGE_VECTOR_BYTES, (5 << 30) + 1];
    rooted(lengths, |size, root, len| {
        let outcome = run(size, |_| Collective::Broadcast { root: root as u32, len });
        (0..size).for_each(|rank| outcome.expect(rank, [from(root, 0, block(0, len))]));
        assert_eq!((outcome.ranks[root].received, outcome.most(|rank| rank.copied)), (0, 0));
        if len < LARGE_VECTOR_BYTES {
            assert!(outcome.rounds <= log2(size));
        } else {
            assert!(outcome.rounds <= 2 * log2(size) && outcome.bytes() <= 2 * len);
            assert!(outcome.ranks[root].sent <= len);
        }
    });
}

/// For a gather or a scatter of equal blocks.
fn assert_tree_or_direct(outcome: &Outcome, size: usize, len: usize) {
    assert_eq!(outcome.bytes(), (size - 1) * len);
    if len < LARGE_BLOCK_BYTES {
        assert!(outcome.rounds <= log2(size));
    } else {
        assert_eq!(outcome.rounds, (size - 1).div_ceil(WINDOW));
        assert_eq!(outcome.most(|rank| rank.schedule.scratch_len), 0);
    }
}

/// In place, a rank's operand starts at its block of Output.
fn origin(in_place: bool, block: Extent) -> usize {
    if in_place { block.offset } else { 0 }
}

#[test]
fn gather_and_scatter() {
    rooted(
        |_| both_ways(BLOCKS),
        |size, root, (len, in_place)| {
            let outcome = run(size, |_| Collective::Gather { root: root as u32, len, in_place });
            let blocks = (0..size).map(|rank| (rank, block(rank, len)));
            outcome.expect(
                root,
                blocks.map(|(rank, at)| from(rank, origin(in_place && rank == root, at), at)),
            );
            assert!((0..size).all(|rank| rank == root || outcome.ranks[rank].lengths.output == 0));
            assert_tree_or_direct(&outcome, size, len);

            let outcome = run(size, |_| Collective::Scatter { root: root as u32, len, in_place });
            for rank in 0..size {
                let kept = if in_place && rank == root { 0 } else { len };
                assert_eq!(outcome.ranks[rank].lengths.output, kept);
                outcome.expect(rank, [from(root, rank * len, block(0, kept))]);
            }
            assert_tree_or_direct(&outcome, size, len);
        },
    );
}

#[test]
fn gatherv_and_scatterv() {
    rooted(
        |_| both_ways([0, 7]),
        |size, root, (scale, in_place)| {
            let list = layout(size, root, |rank| uneven(rank + size, scale));
            let known = |rank| if rank == root { list.clone() } else { Vec::new() };
            let len = |rank: usize| if in_place && rank == root { 0 } else { list[rank].len };
            let outcome = run(size, |rank| {
                let (root, len, extents) = (root as u32, len(rank), known(rank));
                Collective::Gatherv { root, len, extents, in_place }
            });
            let placed =
                |rank| from(rank, origin(in_place && rank == root, list[rank]), list[rank]);
            outcome.expect(root, (0..size).map(placed));
            assert!(outcome.most(|rank| rank.most_under_way) <= WINDOW);

            let outcome = run(size, |rank| {
                let (root, len, extents) = (root as u32, len(rank), known(rank));
                Collective::Scatterv { root, len, extents, in_place }
            });
            for (rank, extent) in list.iter().enumerate() {
                outcome.expect(rank, [from(root, extent.offset, block(0, len(rank)))]);
            }
        },
    );
}

#[test]
fn allgather() {
    unrooted(
        |_| both_ways([0, 3, 1 << 32]),
        |size, (len, in_place)| {
            let outcome = run(size, |_| Collective::Allgather { len, in_place });
            let placed = |rank| from(rank, origin(in_place, block(rank, len)), block(rank, len));
            (0..size).for_each(|rank| outcome.expect(rank, (0..size).map(placed)));
            assert!(outcome.rounds <= log2(size) && outcome.bytes() == (size - 1) * len);
            assert_eq!(outcome.most(|rank| rank.copied), if in_place { 0 } else { len });
            assert_eq!(outcome.most(|rank| rank.schedule.scratch_len), 0);
        },
    );
}

#[test]
fn allgatherv_with_another_layout_on_each_rank() {
    unrooted(
        |_| both_ways([0, 3, 4 * LARGE_BLOCK_BYTES]),
        |size, (scale, in_place)| {
            let len = |rank| uneven(rank + size, scale);
            let lists: Vec<_> = (0..size).map(|rank| layout(size, rank, len)).collect();
            let outcome =
                run(size, |rank| Collective::Allgatherv { extents: lists[rank].clone(), in_place });
            let total: usize = (0..size).map(len).sum();
            for (rank, list) in lists.iter().enumerate() {
                let placed = |peer| from(peer, origin(in_place, lists[peer][peer]), list[peer]);
                outcome.expect(rank, (0..size).map(placed));
                let process = &outcome.ranks[rank];
                assert_eq!(process.received, total - len(rank));
                let direct = total / size >= LARGE_BLOCK_BYTES;
                assert!(direct || process.messages <= 2 * log2(size));
                assert!(process.schedule.scratch_len == 0 || !(direct || rank % 3 == 0));
            }
            assert!(outcome.rounds <= log2(size));
        },
    );
}

#[test]
fn alltoall() {
    let huge = WINDOW_SCRATCH_BYTES / 2;
    let mut cases = both_ways([0, FORWARDED_BLOCK_BYTES, FORWARDED_BLOCK_BYTES + 1]);
    cases.push((huge, true));
    unrooted(
        |_| cases.clone(),
        |size, (len, in_place)| {
            let outcome = run(size, |_| Collective::Alltoall { len, in_place });
            for rank in 0..size {
                outcome
                    .expect(rank, (0..size).map(|peer| from(peer, rank * len, block(peer, len))));
            }
            assert!(outcome.most(|rank| rank.most_under_way) <= 2 * WINDOW);
            assert!(outcome.most(|rank| rank.schedule.scratch_len) <= WINDOW_SCRATCH_BYTES);
            if len <= FORWARDED_BLOCK_BYTES {
                assert!(outcome.rounds <= log2(size));
                assert!(outcome.bytes() <= size * len * log2(size) / 2);
            } else {
                assert_eq!(outcome.bytes(), (size - 1) * len);
                assert!(in_place || outcome.rounds == (size - 1).div_ceil(WINDOW));
            }
        },
    );
}

#[test]
fn alltoallv() {
    unrooted(
        |_| vec![(5, false), (WINDOW_SCRATCH_BYTES / 8, true)],
        |size, (scale, in_place)| {
            let len = |from, to| uneven(if in_place { from * to } else { from * size + to }, scale);
            let list = |rank, seed, sends| {
                layout(size, seed, |peer| if sends { len(rank, peer) } else { len(peer, rank) })
            };
            let receives: Vec<_> = (0..size).map(|rank| list(rank, rank, false)).collect();
            let sends: Vec<_> = (0..size).map(|rank| list(rank, rank + 1, true)).collect();
            let outcome = run(size, |rank| Collective::Alltoallv {
                sends: if in_place { Vec::new() } else { sends[rank].clone() },
                receives: receives[rank].clone(),
                in_place,
            });
            let origins = if in_place { &receives } else { &sends };
            for (rank, list) in receives.iter().enumerate() {
                let placed = |peer: usize| from(peer, origins[peer][rank].offset, list[peer]);
                outcome.expect(rank, (0..size).map(placed));
            }
            assert!(outcome.most(|rank| rank.most_under_way) <= 2 * WINDOW);
        },
    );
}

#[test]
fn neighbours_pair_up_in_list_order() {
    for size in sizes() {
        // In small rings these are repeated neighbours, and the rank itself.
        let hops = [1, 0, 2, 1, 3, 0];
        let sent = |index: usize| Extent { offset: 40 * index, len: [4, 9, 0, 30, 1, 2][index] };
        let at = |index: usize| Extent { offset: 500 - 50 * index, ..sent(index) };
        let behind = |rank: usize, index: usize| (rank + 3 * size - hops[index]) % size;
        let outcome = run(size, |rank| Collective::Neighbours {
            sends: (0..6)
                .map(|index| (((rank + hops[index]) % size) as u32, sent(index)))
                .collect(),
            receives: (0..6).map(|index| (behind(rank, index) as u32, at(index))).collect(),
        });
        for rank in 0..size {
            let placed = |index| from(behind(rank, index), sent(index).offset, at(index));
            outcome.expect(rank, (0..6).map(placed));
        }
        assert!(outcome.rounds <= 1);
    }
}

#[test]
fn small_sends_start_first_and_so_do_large_receives() {
    let first_step = |len| {
        let outcome = run(3, |_| Collective::Alltoall { len, in_place: false });
        outcome.ranks[0].schedule.steps[0]
    };
    assert!(matches!(first_step(RECEIVE_FIRST_BYTES - 1), Step::Send { .. }));
    assert!(matches!(first_step(RECEIVE_FIRST_BYTES), Step::Receive { .. }));
}
