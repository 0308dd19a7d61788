//! Several eager messages in one call to the rail.

use super::{Channel, Lossy, Way};
use crate::memory::Source;
use crate::rail::{BATCH_FRAMES, Full, Header, Rail, Urgency};
use crate::wire::Label;

impl Channel {
    /// Only a network's calls are dear enough, and only its best path takes batches.
    #[inline(always)]
    pub fn can_batch(&self) -> bool {
        self.lossy.as_ref().is_some_and(|lossy| lossy.carrier.route.way == Way::BEST)
    }

    /// Sends the first of `messages` that may go eagerly, and spends their credit. Gives how many
    /// went, and whether the rail had room for all that it was offered.
    pub fn send_batch(
        &mut self,
        rail: &mut impl Rail,
        messages: &[(Label, Source<'_>)],
    ) -> (usize, Result<(), Full>) {
        let Some(Lossy { replay, .. }) = self.lossy.as_deref_mut() else { return (0, Ok(())) };
        let mut frames = [(Header::default(), Source::EMPTY); BATCH_FRAMES];
        let (mut credit, mut sequence) = (self.credit.clone(), self.next_out);
        let (mut offered, mut bytes) = (0, 0);
        for (frame, &(label, payload)) in frames.iter_mut().zip(messages) {
            let len = payload.len();
            if len > self.limits.eager
                || !credit.covers(len)
                || !replay.has_room_after(offered, bytes)
            {
                break;
            }
            credit.spend(len);
            *frame = (label.pack(sequence), payload);
            (sequence, offered, bytes) = (sequence.next(), offered + 1, bytes + len);
        }
        let sent = if offered == 0 { 0 } else { rail.send_batch(self.peer, &frames[..offered]) };
        for &(header, payload) in &frames[..sent] {
            replay.keep(header, payload, Urgency::Normal);
            self.credit.spend(payload.len());
            self.next_out = self.next_out.next();
        }
        (sent, if sent < offered { Err(Full) } else { Ok(()) })
    }
}
