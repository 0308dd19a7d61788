//! The collectives that combine operands.

use super::*;
use crate::collective::schedule::Step;
use crate::collective::thresholds::*;

/// Not a power of two, so that a careless cut splits one.
const ELEMENT: usize = 24;

/// The fewest elements that hold each of `lengths`, with and without commutativity.
fn shapes(lengths: &[usize]) -> Vec<(Reduction, bool)> {
    let shape = |len: usize, commutative| Reduction {
        count: len.div_ceil(ELEMENT),
        element: ELEMENT,
        commutative,
    };
    both_ways(lengths.iter().flat_map(|&len| [shape(len, true), shape(len, false)]))
}

/// Lengths on both sides of each threshold, several segments, and fewer elements than ranks.
fn vectors(size: usize, commutative_threshold: usize) -> Vec<(Reduction, bool)> {
    let linear = LARGE_VECTOR_BYTES.max(size * LARGE_BLOCK_BYTES);
    let mut cases = shapes(&[0, 1]);
    for (threshold, commutative) in [(commutative_threshold, true), (linear, false)] {
        let around = shapes(&[threshold - ELEMENT, threshold]);
        cases.extend(around.into_iter().filter(|case| case.0.commutative == commutative));
    }
    if size <= 7 {
        cases.extend(shapes(&[5 * size * SEGMENT_BLOCK_BYTES / 2]));
    }
    let (commutative, in_place) = (size % 2 == 1, size % 4 < 2);
    cases.push((Reduction { count: 2, element: 3 * SEGMENT_BLOCK_BYTES, commutative }, in_place));
    cases.push((Reduction { count: 9, element: 0, commutative }, in_place));
    cases
}

fn len(shape: Reduction) -> usize {
    shape.count * shape.element
}

fn is_large(shape: Reduction, size: usize, commutative_threshold: usize) -> bool {
    let len = len(shape);
    let linear = len >= LARGE_VECTOR_BYTES.max(size * LARGE_BLOCK_BYTES) && shape.count >= size;
    if shape.commutative { len >= commutative_threshold } else { linear }
}

/// For a reduce or an allreduce that goes by blocks.
fn assert_bandwidth_optimal(outcome: &Outcome, size: usize, shape: Reduction) {
    let segments = len(shape).div_ceil(size * SEGMENT_BLOCK_BYTES);
    let longest_block = (shape.count / size + segments + 1) * shape.element;
    assert!(outcome.bytes() <= 2 * (size - 1) * longest_block);
    let rounds = if shape.commutative { log2(size) } else { size - 1 };
    assert!(outcome.rounds <= (segments + 1) * (rounds + log2(size)));
    let scratch = (size + 1) * SEGMENT_BLOCK_BYTES.max(shape.element);
    assert!(outcome.most(|rank| rank.schedule.scratch_len) <= scratch);
}

#[test]
fn reduce() {
    rooted(
        |size| vectors(size, LARGE_VECTOR_BYTES),
        |size, root, (reduction, in_place)| {
            let collective = Collective::Reduce { root: root as u32, reduction, in_place };
            let outcome = run_with(size, false, reduction, |_| collective.clone());
            outcome.expect(root, [combined(0..size, 0, len(reduction))]);
            assert!((0..size).all(|rank| rank == root || outcome.ranks[rank].lengths.output == 0));
            if is_large(reduction, size, LARGE_VECTOR_BYTES) {
                assert_bandwidth_optimal(&outcome, size, reduction);
            } else {
                assert!(outcome.rounds <= log2(size));
            }
        },
    );
}

fn allreduce(size: usize, crowded: bool, reduction: Reduction, in_place: bool) -> Outcome {
    let outcome =
        run_with(size, crowded, reduction, |_| Collective::Allreduce { reduction, in_place });
    (0..size).for_each(|rank| outcome.expect(rank, [combined(0..size, 0, len(reduction))]));
    outcome.expect_same_bits(0..size);
    outcome
}

#[test]
fn allreduce_gives_every_rank_the_same_bits() {
    let threshold = |size| if size == 2 { LARGE_VECTOR_BYTES } else { LARGE_ALLREDUCE_BYTES };
    unrooted(
        |size| vectors(size, threshold(size)),
        |size, (shape, in_place)| {
            let outcome = allreduce(size, false, shape, in_place);
            if is_large(shape, size, threshold(size)) {
                assert_bandwidth_optimal(&outcome, size, shape);
            } else {
                assert!(outcome.rounds <= log2(size) + usize::from(!size.is_power_of_two()));
            }
            let copied = outcome.most(|rank| rank.copied);
            assert!(copied <= if shape.commutative && size > 1 { 0 } else { len(shape) });
        },
    );
}

#[test]
fn crowded_allreduce_gathers_and_releases() {
    unrooted(
        |_| shapes(&[0, LARGE_ALLREDUCE_BYTES - ELEMENT]),
        |size, (shape, in_place)| {
            let rounds = allreduce(size, true, shape, in_place).rounds;
            assert!(rounds <= if size <= FLAT_RANKS { 2 } else { 4 });
        },
    );
    let shape = Reduction { count: 1, element: 8, commutative: false };
    assert_eq!(allreduce(1100, true, shape, true).rounds, 6);
}

#[test]
fn the_smallest_allreduce_takes_four_steps() {
    for (crowded, in_place) in both_ways([false, true]) {
        let shape = Reduction { count: 1, element: 8, commutative: true };
        for rank in allreduce(2, crowded, shape, in_place).ranks {
            assert!(matches!(
                rank.schedule.steps[..],
                [Step::Send { .. }, Step::Receive { .. }, Step::Wait, Step::Reduce { .. }]
            ));
            assert_eq!(rank.schedule.scratch_len, if in_place { 8 } else { 0 });
        }
    }
}

fn scan(inclusive: bool) {
    let cases = |size: usize| {
        let mut cases = vectors(size, LARGE_VECTOR_BYTES.max(size * LARGE_BLOCK_BYTES));
        // A pipeline is long, and treats every rank but the ends alike.
        cases.retain(|case| size <= 12 || case.1 == (size % 2 == 1) || case.0.count <= 1);
        cases
    };
    unrooted(cases, |size, (reduction, in_place)| {
        let collective = Collective::Scan { reduction, inclusive, in_place };
        let (outcome, len) =
            (run_with(size, false, reduction, |_| collective.clone()), len(reduction));
        for rank in 0..size {
            let end = rank + usize::from(inclusive);
            outcome.expect(rank, (end > 0).then(|| combined(0..end, 0, len)));
        }
        if is_large(Reduction { commutative: false, ..reduction }, size, 0) {
            let segments = (len / SEGMENT_BLOCK_BYTES).max(2 * size);
            assert!(outcome.bytes() <= len && outcome.rounds <= segments + size - 2);
        } else {
            assert!(outcome.rounds <= log2(size) + usize::from(!inclusive));
        }
    });
}

#[test]
fn inclusive_scan() {
    scan(true);
}

#[test]
fn exclusive_scan() {
    scan(false);
}

#[test]
fn reduce_scatter() {
    let cases = |size| {
        let mut cases = shapes(&[0, LARGE_BLOCK_BYTES - ELEMENT, LARGE_BLOCK_BYTES]);
        cases.retain(|case| size <= 12 || !case.0.commutative || len(case.0) >= LARGE_BLOCK_BYTES);
        cases
    };
    unrooted(cases, |size, (reduction, in_place)| {
        let collective = Collective::ReduceScatter { reduction, in_place };
        let (outcome, len) =
            (run_with(size, false, reduction, |_| collective.clone()), len(reduction));
        (0..size).for_each(|rank| outcome.expect_part(rank, combined(0..size, rank * len, len)));
        let (rounds, optimal) = match (reduction.commutative, len >= LARGE_BLOCK_BYTES) {
            (true, _) => (log2(size), true),
            (false, true) => (size - 1, true),
            (false, false) => (2 * log2(size), false),
        };
        assert!(outcome.rounds <= rounds && (!optimal || outcome.bytes() == (size - 1) * len));
    });
}

#[test]
fn reduce_scatter_with_counts() {
    unrooted(
        |_| shapes(&[1, 4 * LARGE_BLOCK_BYTES]),
        |size, (shape, in_place)| {
            let counts: Vec<_> = (0..size).map(|rank| uneven(rank + size, shape.count)).collect();
            let Reduction { element, commutative, .. } = shape;
            let outcome = run_with(size, false, shape, |_| Collective::ReduceScatterv {
                counts: counts.clone(),
                element,
                commutative,
                in_place,
            });
            let mut origin = 0;
            for (rank, count) in counts.into_iter().enumerate() {
                outcome.expect_part(rank, combined(0..size, origin, count * element));
                origin += count * element;
            }
        },
    );
}
