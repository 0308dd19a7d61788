//! Finds the ends of the chain of entries that share a key.
//!
//! It is an open-addressed table that holds no keys: an entry of the chain has its key, and entries
//! outlast the table. No chain is ever removed, so the table is small, and a probe is a few loads.

use super::Pattern;

pub const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, Debug)]
pub struct Ends {
    /// `NONE` once the chain has been used up.
    pub oldest: u32,
    /// `NONE` in a bucket that has no chain.
    pub newest: u32,
}

#[derive(Debug, Default)]
pub struct Chains {
    /// None, or a power of two of them, of which at most half are in use.
    buckets: Vec<Ends>,
    /// What leaves as many of a hash's top bits as name a bucket.
    shift: u32,
}

impl Chains {
    pub fn has_room_for(&self, chains: usize) -> bool {
        2 * chains <= self.buckets.len()
    }

    /// Forgets every chain, and makes room for at least so many.
    pub fn reset(&mut self, chains: usize) {
        let len = (2 * chains).next_power_of_two().max(16);
        self.buckets.clear();
        self.buckets.resize(len, Ends { oldest: NONE, newest: NONE });
        self.shift = u64::BITS - len.ilog2();
    }

    pub fn clear(&mut self) {
        self.buckets.clear();
    }

    /// The bucket that has `key`, or else the one in which it belongs. There must be room.
    #[inline(always)]
    pub fn bucket(&mut self, key: Pattern, key_of: impl Fn(u32) -> Pattern) -> &mut Ends {
        let mut at = (hash(key) >> self.shift) as usize;
        while self.buckets[at].newest != NONE && key_of(self.buckets[at].newest) != key {
            at = (at + 1) & (self.buckets.len() - 1);
        }
        &mut self.buckets[at]
    }
}

/// Each field has its own irrational step round the table, so consecutive values rarely collide.
#[inline(always)]
fn hash(key: Pattern) -> u64 {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    const ROOT_2: u64 = 0x6a09_e667_f3bc_c909;
    const ROOT_3: u64 = 0xbb67_ae85_84ca_a73b;
    let (source, tag) = key.address();
    let address =
        GOLDEN_RATIO.wrapping_mul(tag.into()).wrapping_add(ROOT_2.wrapping_mul(source.into()));
    address.wrapping_add(ROOT_3.wrapping_mul(key.context()))
}
