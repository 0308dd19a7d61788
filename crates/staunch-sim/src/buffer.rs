//! Programs' buffers, which show any write that comes too late or lands too far.

use std::cell::Cell;
use std::ops::Range;

use staunch_core::datatype::{Encoding, Primitive, ScatteredSink, ScatteredSource, TypeMap};
use staunch_core::memory::{Sink, Source};

const GUARD_LEN: usize = 16;
const POISON: u8 = 0xdb;

/// Owns every buffer of one rank until the run is over, so that a stray access is harmless.
#[derive(Default)]
pub struct Arena {
    blocks: Vec<Block>,
}

struct Block {
    /// The buffer, with a guard at each end.
    bytes: Vec<Cell<u8>>,
    returned: bool,
}

/// A buffer that the engine may be using.
pub struct Buffer {
    index: usize,
    sink: Sink<'static>,
    /// Where it is scattered, the length of its data.
    scattered: Option<usize>,
}

/// Scattered data lies in blocks, each with a gap behind it.
const BLOCK: usize = 7;
const PITCH: usize = 10;

fn block_and_gap() -> TypeMap {
    let (native, external) = (BLOCK as u8, BLOCK as u8);
    let block = Primitive { encoding: Encoding::Plain, parts: 1, native, external };
    TypeMap::primitive(block, 1).resized(0, PITCH as isize).expect("it is small")
}

impl Buffer {
    pub fn sink(&self) -> Sink<'static> {
        self.sink
    }

    pub fn source(&self) -> Source<'static> {
        self.sink.as_source()
    }

    pub fn scattered_source(&self) -> Option<ScatteredSource> {
        // SAFETY: the sink covers the blocks, and lasts as `Arena::lend` says.
        unsafe { ScatteredSource::new(&block_and_gap(), self.sink.as_ptr(), self.scattered?) }
    }

    pub fn scattered_sink(&self) -> Option<ScatteredSink> {
        // SAFETY: as above.
        unsafe { ScatteredSink::new(&block_and_gap(), self.sink.as_ptr(), self.scattered?) }
    }

    pub fn addresses(&self) -> Range<usize> {
        self.sink.as_ptr().addr()..self.sink.as_ptr().addr() + self.sink.len()
    }
}

impl Arena {
    pub fn lend(&mut self, contents: &[u8]) -> Buffer {
        let bytes = vec![Cell::new(POISON); contents.len() + 2 * GUARD_LEN];
        // SAFETY: cells may be written through any pointer, and the arena keeps their allocation
        // until the simulation is dropped, after which no engine or network runs.
        let whole = unsafe { Sink::from_raw(bytes.as_ptr().cast_mut().cast(), bytes.len()) };
        let sink = whole.part(GUARD_LEN, contents.len());
        sink.fill_from(contents.into());
        self.blocks.push(Block { bytes, returned: false });
        Buffer { index: self.blocks.len() - 1, sink, scattered: None }
    }

    pub fn lend_scattered(&mut self, contents: &[u8]) -> Buffer {
        let mut spread = vec![POISON; contents.len().div_ceil(BLOCK) * PITCH];
        for (place, block) in spread.chunks_mut(PITCH).zip(contents.chunks(BLOCK)) {
            place[..block.len()].copy_from_slice(block);
        }
        Buffer { scattered: Some(contents.len()), ..self.lend(&spread) }
    }

    /// Gives what the buffer holds, and scribbles on it as a program that reused it would.
    pub fn take_back(&mut self, buffer: Buffer) -> Vec<u8> {
        let contents = buffer.source().to_vec();
        buffer.sink.fill_from(vec![POISON; contents.len()][..].into());
        self.blocks[buffer.index].returned = true;
        let Some(len) = buffer.scattered else { return contents };
        let mut data = Vec::with_capacity(len);
        for place in contents.chunks(PITCH) {
            let (block, gap) = place.split_at(BLOCK.min(len - data.len()));
            assert!(gap.iter().all(|&byte| byte == POISON), "a gap in a buffer was written");
            data.extend(block);
        }
        data
    }

    /// Whether every guard, and every buffer since its return, has been left alone.
    pub fn is_intact(&self) -> bool {
        let is_poison = |bytes: &[Cell<u8>]| bytes.iter().all(|byte| byte.get() == POISON);
        self.blocks.iter().all(|Block { bytes, returned }| {
            let (front, rest) = bytes.split_at(GUARD_LEN);
            let (buffer, back) = rest.split_at(rest.len() - GUARD_LEN);
            is_poison(front) && is_poison(back) && (!returned || is_poison(buffer))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notices_a_late_write() {
        let mut arena = Arena::default();
        let buffer = arena.lend(&[1, 2, 3]);
        let sink = buffer.sink();
        assert_eq!(arena.take_back(buffer), [1, 2, 3]);
        assert!(arena.is_intact());
        sink.fill_from([7][..].into());
        assert!(!arena.is_intact());
    }
}
