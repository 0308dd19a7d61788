//! One match behind a queue of entries that do not fit. Its cost should not grow with their number.

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion};
use staunch_core::matching::{Pattern, Posted, Unexpected};

const DEPTHS: [u32; 4] = [0, 16, 1 << 10, 64 << 10];
const CONTEXT: u64 = 1;

fn envelope(number: u32) -> Pattern {
    Pattern::new(CONTEXT, Some(number), Some(number))
}

/// A receive of each class for `envelope(number)`.
fn receives(number: u32) -> [(&'static str, Pattern); 4] {
    [
        ("exact", envelope(number)),
        ("any-source", Pattern::new(CONTEXT, None, Some(number))),
        ("any-tag", Pattern::new(CONTEXT, Some(number), None)),
        ("any", Pattern::new(CONTEXT, None, None)),
    ]
}

/// The receive comes first, behind others of every class that can miss.
fn posted(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("posted");
    for depth in DEPTHS {
        for (class, pattern) in receives(depth) {
            let mut queue = Posted::default();
            for number in 0..depth {
                queue.push(receives(number)[number as usize % 3].1, number);
            }
            group.bench_function(BenchmarkId::new(class, depth), |bencher| {
                bencher.iter(|| {
                    queue.push(black_box(pattern), depth);
                    assert_eq!(queue.take(black_box(envelope(depth))), Some(depth));
                });
            });
        }
    }
}

/// The message comes first, behind others from another communicator.
fn unexpected(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("unexpected");
    for depth in DEPTHS {
        for (class, pattern) in receives(depth) {
            let mut queue = Unexpected::default();
            for number in 0..depth {
                queue.push(Pattern::new(CONTEXT + 1, Some(number), Some(number)), number);
            }
            group.bench_function(BenchmarkId::new(class, depth), |bencher| {
                bencher.iter(|| {
                    queue.push(black_box(envelope(depth)), depth);
                    let position = queue.find(black_box(pattern)).unwrap();
                    assert_eq!(queue.remove(position).1, depth);
                });
            });
        }
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    posted(&mut criterion);
    unexpected(&mut criterion);
    criterion.final_summary();
}
