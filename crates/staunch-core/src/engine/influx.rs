//! How much is being pulled from one peer, which says whether it could stay in the caches.

use super::Engine;
use crate::rail::Rail;
use crate::{Outcome, Peer, Value};

impl<R: Rail> Engine<R> {
    /// Says whether the caller waits for several requests, and so reads no message as it comes.
    #[inline]
    pub fn set_awaits_several(&mut self, awaits_several: bool) {
        self.awaits_several = awaits_several;
    }

    /// Counts `len` bytes of the message that ends in `outcome`. Says if they would leave the caches
    /// before the program read them.
    pub(super) fn settle_chunk(&mut self, peer: Peer, len: usize, outcome: Outcome) -> bool {
        let tuning = self.config.tuning;
        let is_huge = matches!(outcome.value, Value::Message(it) if tuning.is_huge(it.len));
        let is_read_late = is_huge || self.awaits_several;
        self.link(peer).is_some_and(|link| {
            link.influx.settle(len) >= tuning.cached_bytes
                && link.channel.limits.lossless
                && is_read_late
        })
    }
}

/// A burst lasts from a pull until nothing more is awaited.
#[derive(Default)]
pub(super) struct Influx {
    awaited: usize,
    /// The most that has been awaited at once in this burst, by more than one message.
    peak: usize,
}

impl Influx {
    pub fn expect(&mut self, len: usize) {
        let is_alone = self.awaited == 0;
        self.awaited = self.awaited.saturating_add(len);
        // A lone message is usually read at once, and then the caches help however long it is.
        if !is_alone {
            self.peak = self.peak.max(self.awaited);
        }
    }

    /// `len` bytes have come, or never will. Gives the peak of their burst.
    pub fn settle(&mut self, len: usize) -> usize {
        self.awaited = self.awaited.saturating_sub(len);
        if self.awaited == 0 { std::mem::take(&mut self.peak) } else { self.peak }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peak_lasts_until_nothing_is_awaited() {
        let mut influx = Influx::default();
        influx.expect(5);
        influx.expect(4);
        assert_eq!([influx.settle(8), influx.settle(1)], [9, 9]);
        influx.expect(2);
        assert_eq!(influx.settle(2), 0);
    }
}
