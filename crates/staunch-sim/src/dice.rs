//! Seeded choices.

use std::cell::RefCell;
use std::ops::RangeBounds;

/// Folds `value` into a hash.
pub fn mix(hash: u64, value: u64) -> u64 {
    let mixed = (hash.rotate_left(23) ^ value).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mixed ^ mixed >> 29
}

/// A source of choices that can be shared. It draws alike on every architecture.
pub struct Dice(RefCell<fastrand::Rng>);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(RefCell::new(fastrand::Rng::with_seed(seed)))
    }

    pub fn word(&self) -> u64 {
        self.0.borrow_mut().u64(..)
    }

    pub fn within(&self, range: impl RangeBounds<u32>) -> u32 {
        self.0.borrow_mut().u32(range)
    }

    pub fn below(&self, bound: usize) -> usize {
        self.0.borrow_mut().u64(..bound as u64) as usize
    }

    /// A number up to `most`, of which small ones are far the likeliest.
    pub fn skewed(&self, most: u64) -> u64 {
        let most = most >> self.within(0..6);
        self.0.borrow_mut().u64(..=most)
    }

    pub fn chance(&self, probability: f64) -> bool {
        self.0.borrow_mut().f64() < probability
    }

    pub fn pick<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub fn shuffled<T>(&self, items: impl IntoIterator<Item = T>) -> Vec<T> {
        let mut items: Vec<_> = items.into_iter().collect();
        (1..items.len()).for_each(|index| items.swap(index, self.below(index + 1)));
        items
    }
}
