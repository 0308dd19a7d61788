//! The steps in which a long payload is written, so that its receiver can copy it meanwhile.

use crate::memory::Sink;

/// How a payload is written.
#[derive(Clone, Copy, Debug)]
pub struct Steps {
    /// Its length.
    pub len: usize,
    /// About how much is worth showing to the peer at a time.
    pub step: usize,
    /// About how much of it is copied at a time, at most.
    pub run: usize,
}

/// Each step makes the sender wait for a cache line, which a shorter copy would not repay.
pub(crate) const SHORTEST_STEP: usize = 16 << 10;

impl Steps {
    /// The whole payload at once.
    pub fn one(len: usize) -> Self {
        Self { len, step: len, run: len }
    }

    /// The receiver starts sooner with more steps, so their number and their length both grow.
    pub(crate) fn copying(len: usize) -> Self {
        Self::even(len, (len / 8).clamp(SHORTEST_STEP, 2 * SHORTEST_STEP))
    }

    /// Packing is slower than copying, and so repays more steps.
    pub(crate) fn packing(len: usize) -> Self {
        Self::even(len, (len / 4).clamp(SHORTEST_STEP / 2, SHORTEST_STEP))
    }

    /// The payload, for a rail that has no memory to put it together in.
    pub fn assemble(self, mut fill: impl FnMut(usize, Sink<'_>)) -> Vec<u8> {
        let mut bytes = vec![0; self.len];
        fill(0, (&mut bytes[..]).into());
        bytes
    }

    /// Equal steps in whole lines, of about `most` bytes or fewer.
    #[inline]
    fn even(len: usize, most: usize) -> Self {
        if len <= most {
            return Self::one(len);
        }
        Self { step: len.div_ceil(len.div_ceil(most)).next_multiple_of(64), ..Self::one(len) }
    }
}

#[test]
fn steps_are_even_and_grow_with_the_length() {
    let steps = [16, 24, 64, 192, 256].map(|kib| Steps::copying(kib << 10).step >> 10);
    assert_eq!(steps, [16, 12, 16, 24, 32]);
    assert_eq!([0, 8192, 8200].map(|len| Steps::packing(len).step), [0, 8192, 4160]);
}
