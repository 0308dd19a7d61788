use staunch_core::rail::Header;

use super::*;
use crate::host::Memfd;

/// Lap 0 is what the words that have never been written hold, and those that have been blanked.
#[test]
fn the_lap_wraps() {
    let (file, len) = (Memfd::create("ring").unwrap(), 4096);
    file.grow(len as u64).unwrap();
    let map = || Memory::map(&file, 0, len).unwrap();
    let (mut producer, mut consumer) = (Producer::new(map()), Consumer::new(map()));
    (producer.lap, consumer.lap) = (u32::MAX, u32::MAX.into());
    for number in 0..400 {
        let (header, payload) = (Header([number, !number]), vec![0; number as usize % 7 * 50]);
        while !producer.push(header, payload[..].into()) {
            assert!(producer.make_room(payload.len()));
        }
        if number % 3 == 0 {
            producer.expect(4096);
            while producer.blank_ahead() {}
        }
        // SAFETY: only the payload's length is used.
        let mut pop = || unsafe { consumer.pop(|_| {}) }.map(|(it, data)| (it.0, data.len()));
        assert_eq!((pop(), pop()), (Some((header.0, payload.len())), None));
    }
    assert!((2..100).contains(&producer.lap));
}

#[test]
fn a_front_that_overruns_its_payload_or_the_ring_is_not_shown() {
    let file = Memfd::create("ring").unwrap();
    file.grow(4096).unwrap();
    let map = || Memory::map(&file, 0, 4096).unwrap();
    let (producer, consumer) = (Producer::new(map()), Consumer::new(map()));
    for (len, done, shown) in [(200, 100, Some(100)), (99, 100, None), (9000, 4000, None)] {
        producer.show_front(Header::default(), len, done);
        assert_eq!(consumer.front().map(|(.., bytes)| bytes.len()), shown);
    }
}

#[test]
fn blanking_spares_every_frame_that_is_unread_or_in_hand() {
    let (file, len) = (Memfd::create("ring").unwrap(), 64 << 10);
    file.grow(len as u64).unwrap();
    let map = || Memory::map(&file, 0, len).unwrap();
    let (mut producer, mut consumer) = (Producer::new(map()), Consumer::new(map()));
    let payload = |number: u64| vec![number as u8 | 1; number as usize * 997 % 9000];
    let (mut sent, mut blanked) = (0, 0);
    for number in 0..2000 {
        // The ring goes from nearly empty to full and back.
        while sent <= number + number / 50 % 20 {
            let (header, bytes) = (Header([sent, 0]), payload(sent));
            if !(producer.make_room(bytes.len()) && producer.push(header, bytes[..].into())) {
                break;
            }
            sent += 1;
            // What is left of this outlasts later frames.
            if sent % 4 == 0 {
                producer.expect(len);
            }
        }
        // SAFETY: the payload is used before the consumer is dropped.
        let (header, in_hand) = unsafe { consumer.pop(|_| {}) }.unwrap();
        blanked += (0..number % 9).filter(|_| producer.blank_ahead()).count();
        assert_eq!((header.0[0], in_hand.to_vec()), (number, payload(number)));
    }
    assert!(blanked > 500);
}
