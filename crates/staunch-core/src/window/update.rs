//! Atomic changes to a window's elements.
//!
//! One thread at a time runs the target's engine, so whatever that applies is atomic. An origin
//! that maps the memory may go round it only for *words*: aligned elements of 1, 2, 4 or 8 bytes.
//! Where there can be such origins, everyone changes words by compare-and-swap.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use zerocopy::{IntoBytes, TryFromBytes};

use crate::memory::{Sink, Source};
use crate::reduce::{Kernel, Operator, Scalar};

/// How an element changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Update {
    /// It is combined with the operand, by the kernel that the window's [`Kernels`] has for this.
    Combine(u32),
    /// It becomes the operand.
    Replace,
    /// It stays.
    Keep,
    /// It becomes the operand if its bytes are the first of these.
    SwapIf([u8; 16]),
}

/// Gives the kernel that a number stands for, alike in every process.
pub type Kernels = fn(u32) -> Option<Kernel>;

/// The number for [`kernel_of`].
pub fn code_of(operator: Operator, scalar: Scalar) -> u32 {
    (operator as u32) << 8 | scalar as u32
}

/// The [`Kernels`] that has the engine's own.
pub fn kernel_of(code: u32) -> Option<Kernel> {
    let [operator, scalar] = u16::try_from(code).ok()?.to_be_bytes();
    let operator = Operator::try_read_from_bytes(&[operator]).ok()?;
    Kernel::new(operator, Scalar::try_read_from_bytes(&[scalar]).ok()?)
}

/// An update that is ready to apply.
#[derive(Clone, Copy)]
pub struct Change {
    rule: Rule,
    element: usize,
}

#[derive(Clone, Copy)]
enum Rule {
    Combine(Kernel),
    Replace,
    Keep,
    SwapIf([u8; 16]),
}

/// Words whose new values are worked out together, so that a kernel's vectors serve.
const BATCH: usize = 32;

impl Change {
    /// `None` unless the update is defined on elements of this size.
    pub fn new(update: Update, element: usize, kernels: Kernels) -> Option<Self> {
        let rule = match update {
            Update::Combine(code) => {
                Rule::Combine(kernels(code).filter(|kernel| kernel.element() == element)?)
            }
            Update::Replace => Rule::Replace,
            Update::Keep => Rule::Keep,
            Update::SwapIf(expected) => {
                (element <= expected.len()).then_some(Rule::SwapIf(expected))?
            }
        };
        (1..=u8::MAX.into()).contains(&element).then_some(Self { rule, element })
    }

    /// Leaves elements of the same size as they are.
    pub fn keeping(self) -> Self {
        Self { rule: Rule::Keep, ..self }
    }

    pub fn element(self) -> usize {
        self.element
    }

    /// Whether the elements that start at `target` are words.
    pub fn has_words(self, target: Sink<'_>) -> bool {
        matches!(self.element, 1 | 2 | 4 | 8) && target.as_ptr().addr().is_multiple_of(self.element)
    }

    /// Changes the elements of `target`, and leaves in `old` as much of what they were as fits. If
    /// the memory `is_shared`, other processes may be changing its words.
    pub fn apply(self, target: Sink<'_>, operand: Source<'_>, old: Sink<'_>, is_shared: bool) {
        macro_rules! swap_each {
            ($atomic:ident $word:ident) => {{
                let (count, mut new) = (target.len() / self.element, [0 as $word; BATCH]);
                for first in (0..count).step_by(BATCH) {
                    let (len, at) = (BATCH.min(count - first), first * self.element);
                    // SAFETY: the word is aligned, and within the target. No reference covers it.
                    let word = |index| unsafe {
                        $atomic::from_ptr(target.as_ptr().cast::<$word>().add(first + index))
                    };
                    let mut seen = [0; BATCH];
                    (0..len).for_each(|index| seen[index] = word(index).load(SeqCst));
                    new[..len].copy_from_slice(&seen[..len]);
                    self.change(new[..len].as_mut_bytes().into(), operand.part(at, usize::MAX));
                    for (index, (seen, new)) in seen.iter_mut().zip(&mut new).take(len).enumerate()
                    {
                        // Where nothing changes, the load was the whole operation.
                        while new != seen
                            && let Err(now) =
                                word(index).compare_exchange(*seen, *new, SeqCst, SeqCst)
                        {
                            (*seen, *new) = (now, now);
                            let operand = operand.part(at + index * self.element, self.element);
                            self.change(new.as_mut_bytes().into(), operand);
                        }
                    }
                    old.part(at, usize::MAX).fill_from(seen[..len].as_bytes().into());
                }
            }};
        }
        match self.element {
            _ if !(is_shared && self.has_words(target)) => {
                old.fill_from(target.as_source());
                self.change(target, operand);
            }
            1 => swap_each!(AtomicU8 u8),
            2 => swap_each!(AtomicU16 u16),
            4 => swap_each!(AtomicU32 u32),
            _ => swap_each!(AtomicU64 u64),
        }
    }

    /// For elements that no one else can touch.
    fn change(self, elements: Sink<'_>, operand: Source<'_>) {
        match self.rule {
            Rule::Combine(kernel) => kernel.apply(operand, elements.as_source(), elements),
            Rule::Replace => elements.fill_from(operand),
            Rule::Keep => {}
            Rule::SwapIf(expected) => {
                for at in (0..elements.len()).step_by(self.element) {
                    let (element, mut found) = (elements.part(at, self.element), expected);
                    Sink::from(&mut found[..]).fill_from(element.as_source());
                    if found == expected {
                        element.fill_from(operand.part(at, self.element));
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_name_their_operators_and_scalars() {
        for code in 0..=u16::MAX {
            let [operator, scalar] = code.to_be_bytes().map(|byte| [byte]);
            if let Ok(operator) = Operator::try_read_from_bytes(&operator)
                && let Ok(scalar) = Scalar::try_read_from_bytes(&scalar)
            {
                assert_eq!(code_of(operator, scalar), code.into());
            } else {
                assert!(kernel_of(code.into()).is_none());
            }
        }
        assert_eq!(kernel_of(code_of(Operator::MaxLoc, Scalar::ShortInt)).unwrap().element(), 6);
        assert!(kernel_of(code_of(Operator::BitOr, Scalar::F32)).is_none());
        assert!(kernel_of(u32::MAX).is_none());
    }

    #[test]
    fn threads_that_share_words_lose_no_update() {
        const ROUNDS: u32 = 2000;
        let words: Vec<_> = (0..BATCH + 3).map(|_| AtomicU32::new(0)).collect();
        let sum = Update::Combine(code_of(Operator::Sum, Scalar::U32));
        let (change, ones) = (Change::new(sum, 4, kernel_of).unwrap(), vec![1_u32; words.len()]);
        let add = || {
            // SAFETY: the words outlive the threads, which reach them only atomically.
            let target =
                unsafe { Sink::from_raw(words.as_ptr().cast_mut().cast(), 4 * words.len()) };
            let fetch = |_| {
                let mut old = ones.clone();
                change.apply(target, ones.as_bytes().into(), old.as_mut_bytes().into(), true);
                old[BATCH + 1]
            };
            (0..ROUNDS).map(fetch).collect::<Vec<_>>()
        };
        let mut seen = std::thread::scope(|scope| {
            let other = scope.spawn(add);
            [add(), other.join().unwrap()].concat()
        });
        seen.sort_unstable();
        assert!(seen.into_iter().eq(0..2 * ROUNDS));
        assert!(words.iter().all(|word| word.load(SeqCst) == 2 * ROUNDS));
    }
}
