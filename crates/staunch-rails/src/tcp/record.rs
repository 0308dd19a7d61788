//! What a proven connection carries: records, each of which starts with a prefix.
//!
//! ```text
//!  kind (4)  len (4)  words (16)           then `len` bytes
//!  FRAME     payload  the engine's header  the payload
//!  REQUEST   start    exposure, end        nothing
//!  PIECE     data     0                    the next data of the oldest open request
//!  REFUSAL   0        0                    that request gets no more
//!  LEAD      data     exposure, more       its front, for a read that the frame before may start,
//!                                          and then `more` bytes in pieces, as for a request
//!  WASTE     0        exposure, 0          its lead found no read
//! ```

use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Prefix {
    kind: [u8; 4],
    len: U32,
    words: [U64; 2],
}

impl Prefix {
    pub const LEN: usize = size_of::<Self>();

    // Four bytes, so that a stream which has lost its place is soon found out.
    pub const FRAME: [u8; 4] = *b"frme";
    pub const REQUEST: [u8; 4] = *b"rqst";
    pub const PIECE: [u8; 4] = *b"piec";
    pub const REFUSAL: [u8; 4] = *b"rfsl";
    pub const LEAD: [u8; 4] = *b"lead";
    pub const WASTE: [u8; 4] = *b"wste";

    #[inline]
    pub fn new(kind: [u8; 4], len: usize, words: [u64; 2]) -> Self {
        Self { kind, len: (len as u32).into(), words: words.map(U64::new) }
    }

    #[inline]
    pub fn parts(self) -> ([u8; 4], usize, [u64; 2]) {
        (self.kind, self.len.get() as usize, self.words.map(U64::get))
    }
}
