//! A vector cut into consecutive blocks, usually one for each rank.

use std::ops::Range;

use super::Reduction;
use super::thresholds::SEGMENT_BLOCK_BYTES;

pub(super) enum Blocks {
    /// The first `longer` blocks hold one element more than the `count` of the rest.
    Even { blocks: usize, count: usize, longer: usize, element: usize },
    /// Where each block starts, and then where the last one ends.
    Listed(Vec<usize>),
}

impl Blocks {
    /// `count` elements, shared as evenly as can be.
    pub fn sharing(count: usize, element: usize, blocks: usize) -> Self {
        Self::Even { blocks, count: count / blocks, longer: count % blocks, element }
    }

    /// Blocks of `len` bytes each.
    pub fn equal(len: usize, blocks: usize) -> Self {
        Self::sharing(blocks, len, blocks)
    }

    pub fn of_lengths(lengths: impl Iterator<Item = usize>) -> Self {
        let ends = lengths.scan(0, |end, len| {
            *end += len;
            Some(*end)
        });
        Self::Listed(std::iter::once(0).chain(ends).collect())
    }

    /// A long vector's segments: the bytes of each, and its blocks for `size` ranks.
    pub fn segments(shape: Reduction, size: usize) -> impl Iterator<Item = (Range<usize>, Self)> {
        let element = shape.element;
        Self::pieces(shape, size.saturating_mul((SEGMENT_BLOCK_BYTES / element).max(1) * element))
            .map(move |bytes| (bytes.clone(), Self::sharing(bytes.len() / element, element, size)))
    }

    /// The bytes of a vector, in pieces of whole elements that take about `len` at most.
    pub fn pieces(
        Reduction { count, element, .. }: Reduction,
        len: usize,
    ) -> impl Iterator<Item = Range<usize>> {
        let longest = (len / element.max(1)).max(1);
        let number = if element == 0 { 0 } else { count.div_ceil(longest) };
        let pieces = Self::sharing(count, element, number.max(1));
        (0..number).map(move |index| pieces.block(index))
    }

    /// The number of blocks.
    pub fn count(&self) -> usize {
        match self {
            Self::Even { blocks, .. } => *blocks,
            Self::Listed(starts) => starts.len() - 1,
        }
    }

    /// The bytes in all blocks.
    pub fn total(&self) -> usize {
        self.start(self.count())
    }

    pub fn start(&self, index: usize) -> usize {
        match *self {
            Self::Even { count, longer, element, .. } => {
                (index * count + index.min(longer)) * element
            }
            Self::Listed(ref starts) => starts[index],
        }
    }

    /// The bytes of one block.
    pub fn block(&self, index: usize) -> Range<usize> {
        self.bytes(index..index + 1)
    }

    /// The bytes of consecutive blocks.
    pub fn bytes(&self, indices: Range<usize>) -> Range<usize> {
        self.start(indices.start)..self.start(indices.end)
    }

    /// The bytes of blocks whose numbers may run past the last and on from the first.
    pub fn wrapped(&self, indices: Range<usize>) -> impl Iterator<Item = Range<usize>> + use<> {
        let count = self.count();
        let before = self.bytes(indices.start.min(count)..indices.end.min(count));
        let after = self.bytes(indices.start.max(count) - count..indices.end.max(count) - count);
        [before, after].into_iter().filter(|bytes| !bytes.is_empty())
    }
}
