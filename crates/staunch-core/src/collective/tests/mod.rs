//! Every algorithm against a naive model, with bounds on its rounds and bytes.

mod blanks;
mod descriptions;
mod executor;
mod hosts;
mod inter;
mod memory;
mod movement;
mod reductions;
mod scene;

use std::fmt::Debug;
use std::ops::Range;

use self::executor::{Expected, Outcome, execute};
use self::memory::mix;
use super::schedule::Place;
use super::{Collective, Extent, Layout, Reduction};

/// The shape for collectives that reduce nothing.
const BYTES: Reduction = Reduction { count: 0, element: 1, commutative: false };

fn sizes() -> impl Iterator<Item = usize> {
    (1..=33).chain([47, 64, 67])
}

/// Every root of every size. Up to 9 ranks each root takes every case; beyond, the roots share the
/// cases out, so that each root and each case is still seen at each size.
fn rooted<Case: Copy + Debug>(
    cases: impl Fn(usize) -> Vec<Case>,
    test: impl Fn(usize, usize, Case),
) {
    for size in sizes() {
        let cases = cases(size);
        let turns = if size <= 9 { size * cases.len() } else { size.max(cases.len()) };
        for turn in 0..turns {
            let case = if size <= 9 { turn / size } else { (turn + size) % cases.len() };
            let (root, case) = (turn % size, cases[case]);
            println!("{size} ranks, root {root}: {case:?}");
            test(size, root, case);
        }
    }
}

fn unrooted<Case: Copy + Debug>(cases: impl Fn(usize) -> Vec<Case>, test: impl Fn(usize, Case)) {
    for size in sizes() {
        for case in cases(size) {
            println!("{size} ranks: {case:?}");
            test(size, case);
        }
    }
}

/// Each case, out of place and in place.
fn both_ways<Case: Copy>(cases: impl IntoIterator<Item = Case>) -> Vec<(Case, bool)> {
    cases.into_iter().flat_map(|case| [(case, false), (case, true)]).collect()
}

fn run(size: usize, describe: impl Fn(usize) -> Collective) -> Outcome {
    run_with(size, false, BYTES, describe)
}

fn run_with(
    size: usize,
    crowded: bool,
    shape: Reduction,
    describe: impl Fn(usize) -> Collective,
) -> Outcome {
    let parts = (0..size).map(|rank| {
        let place = Place { rank: rank as u32, size: size as u32, crowded };
        let collective = describe(rank);
        (collective.check(place).unwrap(), collective.schedule(place, &Layout::default()).unwrap())
    });
    execute(parts, shape)
}

fn log2(size: usize) -> usize {
    size.next_power_of_two().ilog2() as usize
}

fn block(index: usize, len: usize) -> Extent {
    Extent { offset: index * len, len }
}

fn from(rank: usize, origin: usize, at: Extent) -> Expected {
    Expected { at, ranks: rank..rank + 1, origin }
}

fn combined(ranks: Range<usize>, origin: usize, len: usize) -> Expected {
    Expected { at: block(0, len), ranks, origin }
}

/// 0, 1, 2 or 3 times `scale`, as `key` decides.
fn uneven(key: usize, scale: usize) -> usize {
    (mix(key as u64 + 7) >> 62) as usize * scale
}

/// Blocks of the given lengths: packed in order if `seed` is a multiple of 3, else shuffled with
/// gaps. Empty ones get an absurd offset, which must not matter.
fn layout(size: usize, seed: usize, len: impl Fn(usize) -> usize) -> Vec<Extent> {
    let (mut order, packed) = (Vec::from_iter(0..size), seed.is_multiple_of(3));
    if !packed {
        order.sort_by_cached_key(|&rank| mix((seed * size + rank) as u64));
    }
    let (mut extents, mut offset) = (vec![Extent { offset: usize::MAX, len: 0 }; size], 5);
    for rank in order.into_iter().filter(|&rank| len(rank) > 0) {
        extents[rank] = Extent { offset, len: len(rank) };
        offset += len(rank) + if packed { 0 } else { rank % 3 };
    }
    extents
}
