//! The rail from a rank to itself.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use staunch_core::Peer;
use staunch_core::memory::{Sink, Source};
use staunch_core::rail::{Declined, Event, Full, Header, Limits, Rail, ReadId, RemoteKey, Urgency};

use crate::shm::SLICE_BYTES;

const MAX_PAYLOAD: usize = 16 << 10;
const MAX_FRAMES: usize = 256;

/// The rail from a rank to itself. It wakes no one: its owner does.
pub struct Loopback {
    me: Peer,
    frames: VecDeque<(Header, Vec<u8>)>,
    /// The payload last reported.
    current: Vec<u8>,
    /// Buffers to use again, so that a steady stream allocates nothing.
    spare: Vec<Vec<u8>>,
    exposed: FxHashMap<u64, Source<'static>>,
    exposures: u64,
    reads: VecDeque<Read>,
}

struct Read {
    id: ReadId,
    exposure: u64,
    into: Sink<'static>,
    done: usize,
}

impl Loopback {
    /// A rail that reaches only `me`.
    pub fn new(me: Peer) -> Self {
        Self {
            me,
            frames: VecDeque::new(),
            current: Vec::new(),
            spare: Vec::new(),
            exposed: FxHashMap::default(),
            exposures: 0,
            reads: VecDeque::new(),
        }
    }

    /// Whether `poll` has nothing to report and nothing to copy.
    pub fn is_idle(&self) -> bool {
        self.frames.is_empty() && !self.is_copying()
    }

    /// Whether a read is under way, which each `poll` advances even when it reports nothing.
    pub fn is_copying(&self) -> bool {
        !self.reads.is_empty()
    }

    fn advance_read(&mut self) -> Option<Event<'static>> {
        let mut read = self.reads.pop_front()?;
        let Some(from) = self.exposed.get(&read.exposure) else {
            return Some(Event::Read { id: read.id, whole: false });
        };
        read.into.part(read.done, SLICE_BYTES).fill_from(from.part(read.done, SLICE_BYTES));
        read.done += SLICE_BYTES;
        if read.done < read.into.len() {
            self.reads.push_back(read);
            return None;
        }
        Some(Event::Read { id: read.id, whole: true })
    }
}

// SAFETY: `current` changes only in `poll`, `drain` and `close`, and `send` copies. A read writes
// only within its sink while it is queued, and looks its source up afresh for each slice.
unsafe impl Rail for Loopback {
    fn limits(&self, _: Peer) -> Limits {
        Limits { max_payload: MAX_PAYLOAD, eager: MAX_PAYLOAD, lossless: true }
    }

    fn send(
        &mut self,
        _: Peer,
        header: Header,
        payload: Source<'_>,
        _: Urgency,
    ) -> Result<(), Full> {
        if self.frames.len() == MAX_FRAMES {
            return Err(Full);
        }
        let mut bytes = self.spare.pop().unwrap_or_default();
        bytes.clear();
        payload.append_to(&mut bytes);
        self.frames.push_back((header, bytes));
        Ok(())
    }

    fn poll(&mut self) -> Option<Event<'_>> {
        self.advance_read().or_else(|| self.drain(self.me))
    }

    fn drain(&mut self, _: Peer) -> Option<Event<'_>> {
        let (header, bytes) = self.frames.pop_front()?;
        self.spare.push(std::mem::replace(&mut self.current, bytes));
        Some(Event::Frame { peer: self.me, header, payload: self.current[..].into() })
    }

    fn close(&mut self, _: Peer) {
        *self = Self::new(self.me);
    }

    fn expose(&mut self, _: Peer, bytes: Source<'static>) -> Option<RemoteKey> {
        self.exposures += 1;
        self.exposed.insert(self.exposures, bytes);
        Some(RemoteKey([self.exposures, 0, 0, 0]))
    }

    fn release(&mut self, _: Peer, key: RemoteKey) {
        self.exposed.remove(&key.0[0]);
    }

    fn withdraw(&mut self, peer: Peer, key: RemoteKey) {
        self.release(peer, key);
    }

    fn read(
        &mut self,
        _: Peer,
        RemoteKey([exposure, ..]): RemoteKey,
        into: Sink<'static>,
        id: ReadId,
    ) -> Result<(), Declined> {
        self.exposed.get(&exposure).filter(|from| from.len() >= into.len()).ok_or(Declined)?;
        self.reads.push_back(Read { id, exposure, into, done: 0 });
        Ok(())
    }

    fn cancel_read(&mut self, _: Peer, id: ReadId) {
        self.reads.retain(|read| read.id != id);
    }
}
