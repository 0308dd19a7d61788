//! The buffers of the shared receive queue, from posted to reported and back.

use std::sync::Arc;

use staunch_core::memory::Source;

use super::adapter::{Device, Pool, SharedQueue};
use super::tuning::{BUFFER_BYTES, REPOST_BATCH};
use super::{VerbsError, frame};

pub struct Inbox {
    pub queue: Arc<SharedQueue>,
    pool: Pool,
    /// For each buffer, whether it was posted and has not completed.
    posted: Vec<bool>,
    /// Buffers that wait to be posted.
    spare: Vec<u32>,
    /// The buffer and length of the frame that was last reported.
    lent: Option<(u32, u32)>,
    /// The adapter will say when buffers run low.
    watched: bool,
    pub chains_posted: u64,
}

impl Inbox {
    pub fn new(device: &Arc<Device>, buffers: u32) -> Result<Self, VerbsError> {
        let count = buffers.min(device.limits.max_srq_wr as u32);
        let mut inbox = Self {
            pool: Pool::new(device, count, BUFFER_BYTES)?,
            queue: SharedQueue::new(device, count)?,
            posted: vec![false; count as usize],
            spare: (0..count).collect(),
            lent: None,
            watched: false,
            chains_posted: 0,
        };
        inbox.repost();
        Ok(inbox)
    }

    pub fn capacity(&self) -> u32 {
        self.posted.len() as u32
    }

    /// Notes that the adapter has given `buffer` back.
    #[inline]
    pub fn complete(&mut self, buffer: u32) {
        self.posted[buffer as usize] = false;
    }

    /// The frame in `buffer`, which stays put until [`Self::take_back`].
    #[inline]
    pub fn lend(&mut self, buffer: u32, len: u32) -> Source<'_> {
        self.lent = Some((buffer, len));
        self.pool.bytes(buffer).as_source().part(0, len as usize)
    }

    #[inline]
    pub fn take_back(&mut self) {
        match self.lent.take() {
            Some((buffer, len)) if frame::is_stamped(len as usize) => self.discard(buffer),
            Some((buffer, _)) => self.spare.push(buffer),
            None => {}
        }
        if self.spare.len() >= REPOST_BATCH {
            self.repost();
        }
    }

    /// Frees a buffer that may hold a stamp.
    #[inline]
    pub fn discard(&mut self, buffer: u32) {
        frame::set_stamp(self.pool.bytes(buffer), 0);
        self.spare.push(buffer);
    }

    /// Frees what a destroyed queue pair, whose completions have all been taken, left half filled.
    /// Says how many buffers that was.
    pub fn recover(&mut self, stamp: u64) -> u64 {
        let before = self.spare.len();
        for buffer in 0..self.capacity() {
            let bytes = self.pool.bytes(buffer).as_source();
            if self.posted[buffer as usize] && frame::has_stamp(bytes, stamp) {
                self.complete(buffer);
                self.discard(buffer);
            }
        }
        (self.spare.len() - before) as u64
    }

    #[inline(never)]
    pub fn repost(&mut self) {
        while let taken @ 1.. = self.queue.post(&self.pool, &self.spare) {
            self.chains_posted += 1;
            self.spare.drain(..taken).for_each(|buffer| self.posted[buffer as usize] = true);
        }
    }

    /// Has the keeper woken before ordinary frames take the last buffer and shut urgent ones out.
    pub fn watch(&mut self) {
        if !std::mem::replace(&mut self.watched, true)
            && let Err(error) = self.queue.warn_below(self.capacity() / 4)
        {
            tracing::debug!(%error, "a full receive queue will wait for the keeper's timer");
        }
    }

    /// The warning that [`Self::watch`] asked for has come.
    pub fn ran_low(&mut self) {
        self.watched = false;
    }
}
