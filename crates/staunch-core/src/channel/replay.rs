//! The frames that a peer has yet to acknowledge.

use std::collections::VecDeque;

use crate::memory::Source;
use crate::rail::{Full, Header, Urgency};

#[derive(Clone, Copy, Debug)]
struct Kept {
    header: Header,
    urgency: Urgency,
    /// Where the payload starts, counted from the channel's first byte.
    start: usize,
    len: usize,
}

#[derive(Debug)]
pub struct Replay {
    window: usize,
    frames: VecDeque<Kept>,
    /// Payloads end to end, of which the first byte is number `bytes_start`.
    bytes: Vec<u8>,
    bytes_start: usize,
    /// What `frames` count against the window.
    load: usize,
    /// How many of the last frames must be sent again.
    unsent: usize,
    /// The load that has arrived since this end last asked for an acknowledgement to be sent.
    received: usize,
}

fn load(len: usize) -> usize {
    len + size_of::<Kept>()
}

impl Replay {
    pub fn new(window: usize) -> Self {
        Self {
            window,
            frames: VecDeque::new(),
            bytes: Vec::new(),
            bytes_start: 0,
            load: 0,
            unsent: 0,
            received: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    /// Whether a new frame may be sent.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.unsent == 0 && self.load < self.window
    }

    #[inline(never)]
    pub fn keep(&mut self, header: Header, payload: Source<'_>, urgency: Urgency) {
        let (start, len) = (self.bytes_start + self.bytes.len(), payload.len());
        self.frames.push_back(Kept { header, urgency, start, len });
        payload.append_to(&mut self.bytes);
        self.load += load(len);
    }

    /// Says whether the peer should be acknowledged, which is well before its window fills.
    #[inline]
    pub fn count_received(&mut self, len: usize) -> bool {
        self.received += load(len);
        let due = self.received >= self.window / 4;
        if due {
            self.received = 0;
        }
        due
    }

    /// Forgets all but the last `count` frames. A stale acknowledgement gives too high a count.
    pub fn keep_last(&mut self, count: usize) {
        let acknowledged = self.frames.len().saturating_sub(count);
        self.load -= self.frames.drain(..acknowledged).map(|frame| load(frame.len)).sum::<usize>();
        self.unsent = self.unsent.min(self.frames.len());
        let spent = self.frames.front().map_or(self.bytes.len(), |at| at.start - self.bytes_start);
        // Moving the rest only when it is the smaller part keeps the cost linear.
        if spent >= self.bytes.len() / 2 {
            self.bytes.drain(..spent);
            self.bytes_start += spent;
        }
    }

    pub fn rewind(&mut self) {
        self.unsent = self.frames.len();
    }

    pub fn resend(
        &mut self,
        mut send: impl FnMut(Header, Source<'_>, Urgency) -> Result<(), Full>,
    ) -> Result<(), Full> {
        while self.unsent > 0 {
            let frame = self.frames[self.frames.len() - self.unsent];
            let payload = &self.bytes[frame.start - self.bytes_start..][..frame.len];
            send(frame.header, payload.into(), frame.urgency)?;
            self.unsent -= 1;
        }
        Ok(())
    }
}
