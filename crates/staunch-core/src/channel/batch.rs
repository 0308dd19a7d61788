//! Several eager messages in one call to the rail.

use super::{Channel, Lossy, Way};
use crate::datatype::ScatteredSource;
use crate::memory::Source;
use crate::rail::{BATCH_FRAMES, Full, Header, Rail, Urgency};
use crate::wire::Label;

/// The data of a message in a batch, by how it is kept for a replay.
#[derive(Clone, Copy)]
pub enum Cargo<'a> {
    Copied(Source<'static>),
    /// It must stay until [`Channel::make_late_copies`].
    Uncopied(Source<'static>),
    /// It is packed where it is kept, and sent from there.
    Scattered(&'a ScatteredSource),
}

impl Cargo<'_> {
    #[inline]
    fn len(self) -> usize {
        match self {
            Self::Copied(bytes) | Self::Uncopied(bytes) => bytes.len(),
            Self::Scattered(array) => array.left(),
        }
    }
}

impl Channel {
    /// Only a network's calls are dear enough, and only its best path takes batches.
    #[inline(always)]
    pub fn can_batch(&self) -> bool {
        self.lossy.as_ref().is_some_and(|lossy| lossy.carrier.route.way == Way::BEST)
    }

    /// Sends the first of `messages` that may go eagerly, up to the one that reaches `enough` bytes,
    /// and spends their credit. Gives how many went, and whether the rail had room for all that it
    /// was offered.
    pub fn send_batch(
        &mut self,
        rail: &mut impl Rail,
        messages: &[(Label, Cargo<'_>)],
        enough: usize,
    ) -> (usize, Result<(), Full>) {
        let Some(Lossy { replay, is_choked, .. }) = self.lossy.as_deref_mut() else {
            return (0, Ok(()));
        };
        // Each poll tries again while the rail is full, and must not pack a whole batch in vain.
        let enough = if *is_choked { 1 } else { enough };
        let (mut credit, mut offered, mut bytes) = (self.credit.clone(), 0, 0);
        for len in messages.iter().map(|(_, cargo)| cargo.len()) {
            if bytes >= enough
                || len > self.limits.eager
                || !credit.covers(len)
                || !replay.has_room_after(offered, bytes)
            {
                break;
            }
            credit.spend(len);
            (offered, bytes) = (offered + 1, bytes + len);
        }
        if offered == 0 {
            return (0, Ok(()));
        }

        let mut frames = [(Header::default(), Source::EMPTY); BATCH_FRAMES];
        let (mut room, mut sequence) = (replay.room(bytes), self.next_out);
        for (frame, &(label, cargo)) in frames.iter_mut().zip(&messages[..offered]) {
            let payload = match cargo {
                Cargo::Copied(bytes) | Cargo::Uncopied(bytes) => bytes,
                Cargo::Scattered(array) => array.pack_ahead(0, room),
            };
            *frame = (label.pack(sequence), payload);
            (room, sequence) = (room.part(payload.len(), usize::MAX), sequence.next());
        }
        let sent = rail.send_batch(self.peer, &frames[..offered]);
        for (&(header, payload), (_, cargo)) in frames[..sent].iter().zip(messages) {
            match cargo {
                Cargo::Uncopied(_) => replay.keep_later(header, payload),
                _ => replay.keep(header, payload, Urgency::Normal),
            }
            self.credit.spend(payload.len());
            self.next_out = self.next_out.next();
        }
        *is_choked = sent < offered;
        (sent, if *is_choked { Err(Full) } else { Ok(()) })
    }
}
