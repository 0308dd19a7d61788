//! Divides the provider's queue of sends among the peers.
//!
//! What is sent to a silent peer may keep its slot for ever. So a peer's share shrinks as the first
//! half of the queue fills, and the second half is kept for peers that have no send under way.
//!
//! An inject takes a slot too, but brings no completion. It counts until the peer has acknowledged
//! every frame, or a later send to that peer has completed.

use super::tuning::SHARE;

/// The slots that one peer may be holding.
#[derive(Default)]
pub struct Holding {
    /// Sends that the provider has not completed, of any connection.
    pub sends: usize,
    /// Injects that no send has followed.
    injects: usize,
    /// Both of those, and the injects that the sends have followed.
    slots: usize,
}

/// The slots that a send's completion frees.
#[derive(Clone, Copy)]
pub struct Claim(usize);

pub struct Shares {
    slots: usize,
    taken: usize,
}

impl Shares {
    pub fn new(slots: usize) -> Self {
        Self { slots, taken: 0 }
    }

    #[inline]
    fn is_within(&self, share: usize, holding: &Holding) -> bool {
        let half = self.slots / 2;
        holding.slots * half < share * half.saturating_sub(self.taken)
    }

    /// If not, a short frame goes as a send, whose completion makes room.
    #[inline]
    pub fn allows_inject(&self, holding: &Holding) -> bool {
        holding.injects < SHARE / 2 && self.is_within(SHARE, holding)
    }

    #[inline]
    pub fn allows_send(&self, share: usize, holding: &Holding) -> bool {
        self.is_within(share, holding) || (holding.sends == 0 && self.taken < self.slots)
    }

    #[inline]
    pub fn on_inject(&mut self, holding: &mut Holding) {
        holding.injects += 1;
        holding.slots += 1;
        self.taken += 1;
    }

    /// Counts a send, if `post` succeeds.
    #[inline]
    pub fn send<E>(
        &mut self,
        holding: &mut Holding,
        post: impl FnOnce(Claim) -> Result<(), E>,
    ) -> Result<(), E> {
        post(Claim(holding.injects + 1))?;
        holding.injects = 0;
        holding.sends += 1;
        holding.slots += 1;
        self.taken += 1;
        Ok(())
    }

    /// A peer that is closed has no holding.
    #[inline]
    pub fn on_completion(&mut self, holding: Option<&mut Holding>, Claim(slots): Claim) {
        self.taken -= slots;
        if let Some(holding) = holding {
            holding.sends -= 1;
            holding.slots -= slots;
        }
    }

    /// For injects that have arrived, or of which nothing more will be heard.
    #[inline]
    pub fn forget_injects(&mut self, holding: &mut Holding) {
        let injects = std::mem::take(&mut holding.injects);
        holding.slots -= injects;
        self.taken -= injects;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sends short frames to a peer until it is full.
    fn fill(shares: &mut Shares) -> (Holding, Vec<Claim>) {
        let (mut holding, mut claims) = (Holding::default(), Vec::new());
        loop {
            if shares.allows_inject(&holding) {
                shares.on_inject(&mut holding);
            } else if shares.allows_send(SHARE, &holding) {
                let post = |claim| {
                    claims.push(claim);
                    Ok::<_, ()>(())
                };
                shares.send(&mut holding, post).unwrap();
            } else {
                return (holding, claims);
            }
        }
    }

    #[test]
    fn silent_peers_leave_a_slot_until_they_are_half_as_many_as_the_slots() {
        for slots in [16, 128, 2048] {
            let mut shares = Shares::new(slots);
            let mut peers = Vec::from_iter((0..slots / 2).map(|_| fill(&mut shares)));
            assert!(peers.iter().all(|(it, _)| it.sends > 0 && it.slots <= SHARE));
            assert!(shares.taken <= slots);
            for (holding, claims) in &mut peers {
                claims.iter().for_each(|&claim| shares.on_completion(Some(holding), claim));
                shares.forget_injects(holding);
                assert_eq!((holding.sends, holding.slots), (0, 0));
            }
            assert_eq!(shares.taken, 0);
        }
    }
}
