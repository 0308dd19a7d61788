//! Turns a fuzzer's bytes into choices, and into damage to well-formed messages.
//!
//! Random bytes seldom get past a parser's first check. So each crate's `fuzz` module lets real code
//! write the messages, and has the input say how they are changed on their way.

/// What is left of a fuzzer's input. Past its end every choice is the first.
pub struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    /// Whether it has all been used.
    pub fn is_spent(&self) -> bool {
        self.0.is_empty()
    }

    /// The next byte.
    pub fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    /// The next `N` bytes.
    pub fn array<const N: usize>(&mut self) -> [u8; N] {
        std::array::from_fn(|_| self.byte())
    }

    /// Yes or no.
    pub fn flag(&mut self) -> bool {
        self.byte() % 2 == 1
    }

    /// A number below `end`, which is from 1 to 65,536.
    pub fn below(&mut self, end: usize) -> usize {
        let high = if end > 256 { self.byte() } else { 0 };
        usize::from(u16::from_le_bytes([self.byte(), high])) % end
    }

    /// One of `choices`, which are not empty.
    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// Up to 255 bytes.
    pub fn run(&mut self) -> &'a [u8] {
        let len = usize::from(self.byte()).min(self.0.len());
        self.0.split_off(..len).unwrap_or_default()
    }

    /// Any number, but most often one at an edge.
    pub fn number(&mut self) -> u64 {
        match self.below(4) {
            0 => self.below(8) as u64,
            1 => !(self.below(4) as u64),
            2 => (1_u64 << self.below(64)).wrapping_add(self.below(3) as u64).wrapping_sub(1),
            _ => u64::from_le_bytes(self.array()),
        }
    }

    /// Makes up to three changes.
    pub fn tamper(&mut self, bytes: &mut Vec<u8>) {
        for _ in 0..self.pick(&[0, 1, 1, 1, 2, 3]) {
            // Fields are mostly near the front, and data behind them.
            let reach = self.pick(&[32, 128, 1 << 16]).min(bytes.len() + 1);
            let at = self.below(reach);
            match self.below(8) {
                0 => bytes.truncate(at),
                1 => _ = bytes.splice(at..at, self.run().iter().copied()),
                2 => _ = bytes.drain(at..bytes.len().min(at + self.below(32))),
                3 => bytes.resize(bytes.len() + self.below(4096), self.byte()),
                4 => bytes.iter_mut().skip(at).take(1).for_each(|byte| *byte = self.byte()),
                _ => {
                    let width = self.pick(&[1, 4, 4, 8, 8]);
                    let start = if self.below(4) == 0 { at } else { at / width * width };
                    let number = self.number().to_le_bytes().into_iter().take(width);
                    bytes[start..].iter_mut().zip(number).for_each(|(old, new)| *old = new);
                }
            }
        }
    }
}

/// Gives a fuzz target the same random inputs each time, so that a test shows it has not rotted.
/// `STAUNCH_TEST_FUZZ_INPUTS` replaces `count`.
pub fn try_random_inputs(count: u64, target: fn(&[u8])) {
    let wanted = std::env::var("STAUNCH_TEST_FUZZ_INPUTS").map(|it| it.parse().expect("a number"));
    let fails = |&seed: &u64| {
        let mut dice = fastrand::Rng::with_seed(seed);
        let mut bytes = vec![0; dice.usize(..1024)];
        dice.fill(&mut bytes);
        std::panic::catch_unwind(|| target(&bytes)).is_err()
    };
    let failed = Vec::from_iter((0..wanted.unwrap_or(count)).filter(fails));
    assert!(failed.is_empty(), "the inputs of these seeds failed: {failed:?}");
}
