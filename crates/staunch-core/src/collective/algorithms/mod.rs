//! The algorithms. Each works on the spans that it is given, among the builder's current team, and
//! leaves nothing under way.

pub mod allgather;
pub mod allreduce;
pub mod alltoall;
pub mod barrier;
pub mod broadcast;
mod doubling;
mod fold;
pub mod gather;
pub mod hierarchy;
pub mod reduce;
pub mod reduce_scatter;
pub mod scan;
pub mod scatter;
mod stretches;
mod tree;

use super::builder::Builder;
use super::thresholds::WINDOW;

/// Runs `start` for each item, and waits whenever a window of them is under way.
pub fn windowed<T>(
    builder: &mut Builder,
    items: impl Iterator<Item = T>,
    mut start: impl FnMut(&mut Builder, T),
) {
    for (index, item) in items.enumerate() {
        if index > 0 && index % WINDOW == 0 {
            builder.wait();
        }
        start(builder, item);
    }
}

/// 1, 2, 4 and so on, below `limit`.
fn powers_of_two(limit: usize) -> impl Iterator<Item = usize> {
    (0..usize::BITS).map(|bit| 1 << bit).take_while(move |&power| power < limit)
}
