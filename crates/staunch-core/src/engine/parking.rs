//! Frames for a communicator, an epoch or a window that may be about to exist here.

use rustc_hash::FxHashMap;

use super::Engine;
use super::creation::Origin;
use super::dispatch::Frame;
use crate::Peer;
use crate::rail::Rail;
use crate::wire::{Context, Label};

struct Parked {
    /// Its place in the order of arrival.
    number: u64,
    peer: Peer,
    label: Label,
    payload: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Parking {
    frames: FxHashMap<Context, Vec<Parked>>,
    /// The contexts that are known by now. The end of one creation among many tries only theirs.
    due: Vec<Context>,
    is_all_due: bool,
    /// How many frames have ever been parked, or parked again.
    pub arrivals: u64,
}

impl Parking {
    pub fn len(&self) -> usize {
        self.frames.values().map(Vec::len).sum()
    }

    /// A communicator goes by `context` from now on.
    pub fn on_known(&mut self, context: Context) {
        self.due.extend(self.frames.contains_key(&context).then_some(context));
    }

    fn take(&mut self, is_last_creation: bool) -> Vec<Parked> {
        let due = self.due.drain(..);
        let mut taken: Vec<_> = if std::mem::take(&mut self.is_all_due) || is_last_creation {
            std::mem::take(&mut self.frames).into_values().flatten().collect()
        } else {
            due.filter_map(|context| self.frames.remove(&context)).flatten().collect()
        };
        taken.sort_unstable_by_key(|parked| parked.number);
        taken
    }
}

impl<R: Rail> Engine<R> {
    /// Keeps a frame whose context is unknown, if it can still become known. No one has a
    /// communicator before all its members have begun to create it.
    pub(super) fn park(&mut self, Frame { peer, label, payload }: Frame<'_>) -> bool {
        if self.creations == 0 {
            return false;
        }
        let (parking, context) = (&mut self.parking, Context(label.subject).base());
        parking.arrivals += 1;
        let parked = Parked { number: parking.arrivals, peer, label, payload: payload.to_vec() };
        parking.frames.entry(context).or_default().push(parked);
        if self.contexts.contains_key(&context) {
            // It waits for an epoch or a window, which any creation may bring.
            parking.on_known(context);
        }
        true
    }

    /// Comes before the end of a creation that may have succeeded elsewhere. A watch for it can
    /// then be answered, under whatever name it was parked.
    pub(super) fn record_failed_creation(&mut self, origin: Origin) {
        self.failed_creations.insert(origin);
        self.parking.is_all_due = true;
    }

    /// For the end of a creation.
    pub(super) fn unpark(&mut self) {
        for Parked { peer, label, payload, .. } in self.parking.take(self.creations == 0) {
            if self.dispatch(Frame { peer, label, payload: payload[..].into() }).is_err() {
                self.counters.malformed_frames += 1;
            }
        }
    }
}
