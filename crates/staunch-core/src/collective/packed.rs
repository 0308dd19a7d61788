//! Blocks that lie anywhere, as one vector.

use super::blocks::Blocks;
use super::builder::Builder;
use super::schedule::Span;

/// The blocks at `place`, end to end: where they are if they lie so, and otherwise in scratch.
pub(super) struct Packed<'a, Place> {
    pub all: Span,
    blocks: &'a Blocks,
    place: Place,
}

impl<'a, Place: Fn(usize) -> Span> Packed<'a, Place> {
    pub fn new(builder: &mut Builder, blocks: &'a Blocks, place: Place) -> Self {
        let mut filled = (0..blocks.count()).filter(|&index| place(index).len > 0);
        let first = filled.next().map_or(Span::NOTHING, &place);
        if filled.all(|index| place(index).offset == first.offset + blocks.start(index)) {
            Self { all: Span { len: blocks.total(), ..first }, blocks, place }
        } else {
            Self::in_scratch(builder, blocks, place)
        }
    }

    pub fn in_scratch(builder: &mut Builder, blocks: &'a Blocks, place: Place) -> Self {
        Self { all: builder.scratch(blocks.total()), blocks, place }
    }

    /// Brings the blocks from their places, and gives the vector.
    pub fn pack(self, builder: &mut Builder) -> Span {
        for index in 0..self.blocks.count() {
            builder.copy((self.place)(index), self.all.part(self.blocks.block(index)));
        }
        self.all
    }

    /// Puts the blocks in their places, but for one that is `settled` there already.
    pub fn unpack(self, builder: &mut Builder, settled: Span) {
        for index in (0..self.blocks.count()).filter(|&index| (self.place)(index) != settled) {
            builder.copy(self.all.part(self.blocks.block(index)), (self.place)(index));
        }
    }
}
