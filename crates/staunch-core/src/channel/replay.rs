//! The frames that a peer has yet to acknowledge.

use std::collections::VecDeque;

use super::store::Store;
use crate::datatype::ScatteredSource;
use crate::memory::{Sink, Source};
use crate::rail::{Full, Header, Urgency};

/// Names the long message whose buffer a frame's payload is still in.
pub type Lender = u64;

/// Where in that buffer it is.
pub enum Loan {
    Bytes(Source<'static>),
    Scattered(Box<ScatteredSource>),
}

/// Where a frame's payload is.
enum Place {
    Store,
    /// Its bytes of the store have yet to be written.
    Uncopied(Source<'static>),
    Lent(Lender, Loan),
    /// A scattered loan that has been packed for a replay, which may have to wait for the rail.
    Packed(Lender, Box<[u8]>),
}

struct Kept {
    header: Header,
    urgency: Urgency,
    /// Where its copy starts in the store.
    start: usize,
    /// The length of its copy, or the weight of its loan.
    len: usize,
    place: Place,
}

pub struct Replay {
    window: usize,
    frames: VecDeque<Kept>,
    store: Store,
    /// What `frames` count against the window.
    load: usize,
    /// How many of the last frames must be sent again.
    unsent: usize,
    /// The load that has arrived since this end last asked for an acknowledgement to be sent.
    received: usize,
    /// How many times it has been rewound.
    pub rewinds: u32,
    /// Frames received, and frames acknowledged. The peer's count differs only by those under way.
    pub age: u64,
}

fn load(len: usize) -> usize {
    len + size_of::<Kept>()
}

impl Replay {
    pub fn new(window: usize) -> Self {
        Self {
            window,
            frames: VecDeque::new(),
            store: Store::default(),
            load: 0,
            unsent: 0,
            received: 0,
            rewinds: 0,
            age: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    pub fn unsent(&self) -> usize {
        self.unsent
    }

    /// Whether many windows of frames have passed since the peer's count was `age`.
    pub fn has_outlived(&self, age: u64) -> bool {
        self.age.saturating_sub(age) > self.window as u64
    }

    /// Whether a new frame may be sent.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.has_room_after(0, 0)
    }

    /// The same, once so many more frames with so many bytes have been kept.
    #[inline]
    pub fn has_room_after(&self, frames: usize, bytes: usize) -> bool {
        self.unsent == 0 && self.load + frames * load(0) + bytes < self.window
    }

    /// Where the next copies, of `len` bytes in all, would go. It lasts until this is changed in
    /// any other way than by keeping them.
    pub fn room(&mut self, len: usize) -> Sink<'static> {
        // SAFETY: the channel keeps to that limit, and keeping those bytes moves none.
        unsafe { self.store.room(len).detach() }
    }

    pub fn keep(&mut self, header: Header, payload: Source<'_>, urgency: Urgency) {
        self.push(header, payload.len(), urgency, Place::Store);
        let copy = self.store.grow(payload.len());
        if copy.as_source().as_ptr() != payload.as_ptr() {
            copy.fill_from(payload);
        }
    }

    /// As [`Self::keep`], but the payload is used until [`Self::make_late_copies`].
    pub fn keep_later(&mut self, header: Header, payload: Source<'static>) {
        self.push(header, payload.len(), Urgency::Normal, Place::Uncopied(payload));
        self.store.grow(payload.len());
    }

    /// Copies the last `count` such payloads, or as many as are left.
    pub fn make_late_copies(&mut self, count: usize) {
        let uncopied = self.frames.iter_mut().filter(|it| matches!(it.place, Place::Uncopied(_)));
        for frame in uncopied.rev().take(count) {
            if let Place::Uncopied(payload) = std::mem::replace(&mut frame.place, Place::Store) {
                self.store.get(frame.start, frame.len).fill_from(payload);
            }
        }
    }

    /// Keeps a frame without a copy, until it is acknowledged or [`Self::end_loans`] is called.
    pub fn borrow(&mut self, header: Header, weight: usize, lender: Lender, loan: Loan) {
        self.push(header, weight, Urgency::Normal, Place::Lent(lender, loan));
    }

    /// The lender's frames are empty from now on. They have arrived, or their message has failed.
    pub fn end_loans(&mut self, lender: Lender) {
        for frame in &mut self.frames {
            if matches!(frame.place, Place::Lent(it, _) | Place::Packed(it, _) if it == lender) {
                frame.place = Place::Lent(lender, Loan::Bytes(Source::EMPTY));
                // The peer may get it empty, and would then never count enough to acknowledge.
                self.load -= std::mem::take(&mut frame.len);
            }
        }
    }

    fn push(&mut self, header: Header, len: usize, urgency: Urgency, place: Place) {
        let start = self.store.end();
        self.frames.push_back(Kept { header, urgency, start, len, place });
        self.load += load(len);
    }

    /// Says whether the peer should be acknowledged, which is before its window fills.
    #[inline]
    pub fn count_received(&mut self, len: usize) -> bool {
        self.age += 1;
        self.received += load(len);
        let due = self.received >= self.window / 2;
        if due {
            self.received = 0;
        }
        due
    }

    /// Forgets all but the last `count` frames, and says whether there were more. A stale
    /// acknowledgement gives too high a count.
    pub fn keep_last(&mut self, count: usize) -> bool {
        let acknowledged = self.frames.len().saturating_sub(count);
        self.age += acknowledged as u64;
        self.load -= self.frames.drain(..acknowledged).map(|frame| load(frame.len)).sum::<usize>();
        self.unsent = self.unsent.min(self.frames.len());
        self.store.forget_before(self.frames.front().map_or(usize::MAX, |frame| frame.start));
        acknowledged > 0
    }

    pub fn rewind(&mut self) {
        self.unsent = self.frames.len();
        self.rewinds = self.rewinds.wrapping_add(1);
    }

    pub fn resend(
        &mut self,
        mut send: impl FnMut(Header, Source<'_>, Urgency) -> Result<(), Full>,
    ) -> Result<(), Full> {
        while self.unsent > 0 {
            let next = self.frames.len() - self.unsent;
            let frame = &mut self.frames[next];
            let payload = match &frame.place {
                Place::Store => self.store.get(frame.start, frame.len).as_source(),
                Place::Uncopied(bytes) | Place::Lent(_, Loan::Bytes(bytes)) => *bytes,
                Place::Packed(_, bytes) => bytes[..].into(),
                Place::Lent(lender, Loan::Scattered(array)) => {
                    let mut packed = Vec::new();
                    array.append_to(&mut packed);
                    frame.place = Place::Packed(*lender, packed.into());
                    continue;
                }
            };
            send(frame.header, payload, frame.urgency)?;
            self.unsent -= 1;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::datatype::{Encoding, Primitive, TypeMap};

    fn replayed(replay: &mut Replay) -> Vec<Vec<u8>> {
        let mut payloads = Vec::new();
        replay.rewind();
        let sent = replay.resend(|_, payload, _| {
            payloads.push(payload.to_vec());
            Ok(())
        });
        assert!(sent.is_ok());
        payloads
    }

    #[test]
    fn loans_that_have_ended_do_not_hold_the_window() {
        let (mut sender, mut receiver) = (Replay::new(4096), Replay::new(4096));
        while sender.has_room() {
            sender.borrow(Header::default(), 1000, 7, Loan::Bytes([1; 1000][..].into()));
        }
        sender.end_loans(7);
        let payloads = replayed(&mut sender);
        assert!(!payloads.iter().any(|payload| receiver.count_received(payload.len())));
        assert!(sender.has_room());
    }

    #[test]
    fn a_late_copy_lands_between_its_neighbours() {
        let (mut replay, header) = (Replay::new(4096), Header::default());
        let buffer = Sink::from(&mut Box::leak(Box::new([2, 3]))[..]);
        replay.keep_later(header, [0; 5][..].into());
        replay.keep(header, [1][..].into(), Urgency::Normal);
        replay.keep_last(1);
        replay.keep_later(header, buffer.as_source());
        replay.keep(header, [4][..].into(), Urgency::Normal);
        assert_eq!(replayed(&mut replay), [&[1][..], &[2, 3], &[4]]);
        replay.make_late_copies(2);
        buffer.fill_from([9, 9][..].into());
        assert_eq!(replayed(&mut replay), [&[1][..], &[2, 3], &[4]]);
    }

    #[test]
    fn a_payload_is_replayed_from_wherever_it_is() {
        let (mut replay, header) = (Replay::new(4096), Header::default());
        replay.room(9).fill_from([9; 9][..].into());
        replay.keep(header, [1, 2][..].into(), Urgency::Normal);
        let room = replay.room(2);
        room.fill_from([3, 4][..].into());
        replay.keep(header, room.as_source(), Urgency::Normal);

        let byte = Primitive { encoding: Encoding::Plain, parts: 1, native: 1, external: 1 };
        let map = TypeMap::primitive(byte, 1).repeated(3, 2).unwrap();
        // SAFETY: the bytes are static, and cover the map.
        let mut array = unsafe { ScatteredSource::new(&map, b"a-b-c".as_ptr(), 3) }.unwrap();
        array.pack_next((&mut [0; 3][..]).into());
        replay.borrow(header, 2, 7, Loan::Scattered(array.last(2).into()));
        for _ in 0..2 {
            assert_eq!(replayed(&mut replay), [[1, 2], [3, 4], *b"bc"]);
        }
        replay.end_loans(7);
        assert_eq!(replayed(&mut replay), [&[1, 2][..], &[3, 4], &[]]);
    }
}
