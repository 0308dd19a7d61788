//! How a frame lies in a buffer.
//!
//! ```text
//! up to 256 bytes in all:   | header: 16 | payload |
//! longer:                   | header: 16 | stamp: 8 | payload |
//! ```
//!
//! A frame longer than the smallest MTU can be cut off between packets, and some providers never
//! complete the receive that it had begun to fill. The stamp names the connection, so that such a
//! buffer can be found once the connection has gone. An empty message is not a frame.

use staunch_core::memory::{Sink, Source};
use staunch_core::rail::Header;
use zerocopy::IntoBytes;

use super::tuning::BUFFER_BYTES;

pub const HEADER_BYTES: usize = size_of::<Header>();
const STAMP_BYTES: usize = size_of::<u64>();
const ONE_PACKET: usize = 256;

pub const MAX_PAYLOAD: usize = BUFFER_BYTES - HEADER_BYTES - STAMP_BYTES;

// An inline send has no stamp.
const _: () = assert!(super::tuning::INLINE_BYTES[0] as usize <= ONE_PACKET);

#[inline]
pub fn is_stamped(frame_bytes: usize) -> bool {
    frame_bytes > ONE_PACKET
}

/// Writes a frame, and returns its length.
#[inline]
pub fn write(buffer: Sink<'_>, header: Header, stamp: u64, payload: Source<'_>) -> usize {
    buffer.fill_from(header.as_bytes().into());
    let mut start = HEADER_BYTES;
    if is_stamped(start + payload.len()) {
        set_stamp(buffer, stamp);
        start += STAMP_BYTES;
    }
    buffer.part(start, usize::MAX).fill_from(payload);
    start + payload.len()
}

#[inline]
pub fn read(frame: Source<'_>) -> Option<(Header, Source<'_>)> {
    let (header, rest) = frame.split_value()?;
    Some((header, if is_stamped(frame.len()) { rest.part(STAMP_BYTES, usize::MAX) } else { rest }))
}

#[inline]
pub fn set_stamp(buffer: Sink<'_>, stamp: u64) {
    buffer.part(HEADER_BYTES, STAMP_BYTES).fill_from(stamp.to_le_bytes()[..].into());
}

pub fn has_stamp(buffer: Source<'_>, stamp: u64) -> bool {
    let found = buffer.part(HEADER_BYTES, STAMP_BYTES).split_value();
    found.is_some_and(|(found, _)| u64::from_le_bytes(found) == stamp)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_of_every_length_come_back_and_long_ones_are_stamped() {
        let payload: Vec<u8> = (0..MAX_PAYLOAD).map(|index| index as u8).collect();
        for len in (0..300).chain([MAX_PAYLOAD]) {
            let mut bytes = vec![0; BUFFER_BYTES];
            let written =
                write(bytes[..].as_mut().into(), Header([1, 2]), 77, payload[..len].into());
            let (header, found) = read(bytes[..written].into()).unwrap();
            assert_eq!((header, &found.to_vec()[..]), (Header([1, 2]), &payload[..len]));
            assert_eq!(has_stamp(bytes[..].into(), 77), written > ONE_PACKET);
        }
        assert!(read([0; HEADER_BYTES - 1][..].into()).is_none());
    }
}
