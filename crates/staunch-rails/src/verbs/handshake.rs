//! Dial packets, and what each one means. No I/O.
//!
//! The exchange is the same at both ends, so two that dial at once need no tie-break. Each end
//! makes one queue pair, numbers that *attempt*, and repeats a hello until it is both *paired* (its
//! queue pair is connected to the other's) and *confirmed* (it knows that the other is paired too):
//!
//! ```text
//! A  -- hello(attempt a, paired with none) -->  B    B pairs
//! A  <-- hello(attempt b, paired with a) -----  B    A is confirmed, and pairs
//! A  -- hello(attempt a, paired with b) ----->  B    B is confirmed, by this or by A's first frame
//! ```
//!
//! A queue pair pairs once and attempts only rise. So a higher attempt proves that the other end
//! lost the connection, and a lower one is stale. That makes a recorded packet harmless too.

use staunch_core::Peer;
use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::address::Address;

/// Names this protocol and its version.
const MAGIC: [u8; 4] = *b"Stv2";

/// In place of an attempt: none. Real ones start at 1.
pub const NONE: u64 = 0;

#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Packet {
    magic: [u8; 4],
    job: U64,
    pub from: U32,
    to: U32,
    /// One of the constants below.
    pub kind: u8,
    /// The sender's attempt.
    pub attempt: U64,
    /// The receiver's attempt that the sender is paired with, or in a reset, refuses.
    pub paired_with: U64,
    pub offer: Offer,
    /// In a hello that is paired, the receiver's own offer, whose stamp shows that it is fresh.
    pub echo: Offer,
    /// So that the receiver can answer without asking the launcher.
    pub address: Address,
}

/// What one end brings to a connection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Offer {
    pub queue_pair: U32,
    /// The attempt's nonce. Frames to this end carry it, and its low bits number this end's first
    /// packet.
    pub stamp: U64,
    /// How often this end has withdrawn memory from the other. Keys from before are void.
    pub withdrawals: U64,
}

impl Packet {
    /// The sender is not confirmed, and wants an answer.
    pub const HELLO: u8 = 1;
    /// The sender is paired and confirmed, and wants none.
    pub const LAST_HELLO: u8 = 2;
    /// Both attempts that it names are over. It only saves time, and is never repeated.
    pub const RESET: u8 = 3;

    /// What all packets from `me` to `to` have in common.
    pub fn between(job: u64, me: Peer, to: Peer, address: Address) -> Self {
        let (job, from, to) = (job.into(), me.into(), to.into());
        Self { magic: MAGIC, job, from, to, address, ..Default::default() }
    }

    /// Whether this is a sound packet to `me` from a member of this job.
    pub fn is_for(&self, job: u64, me: Peer, size: u32) -> bool {
        let hello = matches!(self.kind, Self::HELLO | Self::LAST_HELLO) && self.attempt != NONE;
        (self.magic, self.job.get(), self.to.get()) == (MAGIC, job, me)
            && self.from.get() < size
            && (hello || self.kind == Self::RESET)
    }
}

/// What one end knows of the attempts between it and one peer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Attempts {
    /// Ours, while it has a queue pair.
    pub ours: u64,
    /// The peer's, once ours is bound to it.
    pub theirs: u64,
    our_last: u64,
    /// The peer's attempts up to this one are over.
    their_last_ended: u64,
}

/// What to do about a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Ignore,
    /// Our attempt is over: end it, and judge the packet again.
    Break,
    /// Tell the sender that its attempt is over.
    Refuse,
    /// Bind our attempt, or a new one, to the sender's.
    Accept {
        confirmed: bool,
    },
}

impl Attempts {
    pub fn begin(&mut self) {
        self.our_last += 1;
        self.ours = self.our_last;
    }

    pub fn end(&mut self) {
        self.their_last_ended = self.their_last_ended.max(self.theirs);
        (self.ours, self.theirs) = (NONE, NONE);
    }

    pub fn judge(&mut self, packet: &Packet) -> Verdict {
        let (attempt, paired_with) = (packet.attempt.get(), packet.paired_with.get());
        let names_ours = paired_with != NONE && paired_with == self.ours;
        if packet.kind == Packet::RESET {
            self.their_last_ended = self.their_last_ended.max(attempt);
            let ends_theirs = self.theirs != NONE && self.theirs <= attempt;
            return if names_ours || ends_theirs { Verdict::Break } else { Verdict::Ignore };
        }
        if attempt <= self.their_last_ended || attempt < self.theirs {
            Verdict::Refuse
        } else if self.theirs != NONE && self.theirs < attempt {
            Verdict::Break
        } else if paired_with != NONE && !names_ours {
            self.their_last_ended = attempt;
            Verdict::Refuse
        } else {
            Verdict::Accept { confirmed: names_ours }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One end, doing what the dialler does but with no adapter.
    #[derive(Default)]
    struct End {
        attempts: Attempts,
        paired: bool,
        confirmed: bool,
        sent: Vec<Packet>,
        /// For each of its attempts, the one that it paired with.
        pairings: Vec<(u64, u64)>,
    }

    impl End {
        fn up(&self) -> bool {
            self.paired && self.confirmed
        }

        fn send(&mut self, kind: u8, attempt: u64, paired_with: u64) {
            let (attempt, paired_with) = (attempt.into(), paired_with.into());
            self.sent.push(Packet { kind, attempt, paired_with, ..Default::default() });
        }

        fn hello(&mut self) {
            let kind = if self.up() { Packet::LAST_HELLO } else { Packet::HELLO };
            self.send(
                kind,
                self.attempts.ours,
                if self.paired { self.attempts.theirs } else { NONE },
            );
        }

        fn sever(&mut self) {
            self.send(Packet::RESET, self.attempts.ours, self.attempts.theirs);
            self.attempts.end();
            (self.paired, self.confirmed) = (false, false);
        }

        fn tick(&mut self) {
            if self.attempts.ours == NONE {
                self.attempts.begin();
            }
            if self.attempts.theirs != NONE && !self.paired {
                self.paired = true;
                self.pairings.push((self.attempts.ours, self.attempts.theirs));
                self.hello();
            } else if !self.up() {
                self.hello();
            }
        }

        fn take(&mut self, packet: Packet) {
            match self.attempts.judge(&packet) {
                Verdict::Ignore => {}
                Verdict::Break => {
                    self.sever();
                    self.take(packet);
                }
                Verdict::Refuse => self.send(Packet::RESET, NONE, packet.attempt.get()),
                Verdict::Accept { confirmed } => {
                    if self.attempts.ours == NONE {
                        self.attempts.begin();
                    }
                    self.attempts.theirs = packet.attempt.get();
                    self.confirmed |= confirmed;
                    if self.paired && packet.kind == Packet::HELLO {
                        self.hello();
                    }
                }
            }
        }
    }

    fn connected([a, b]: &[End; 2]) -> bool {
        a.up()
            && b.up()
            && (a.attempts.ours, a.attempts.theirs) == (b.attempts.theirs, b.attempts.ours)
    }

    fn calm_round(ends: &mut [End; 2]) {
        for side in 0..2 {
            ends[side].tick();
            for packet in std::mem::take(&mut ends[side].sent) {
                ends[1 - side].take(packet);
            }
        }
    }

    #[test]
    fn ends_agree_after_loss_repeats_reordering_and_breaks() {
        for seed in 0..3000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut ends = [End::default(), End::default()];
            let mut history = [Vec::new(), Vec::new()];
            for _ in 0..random.usize(..120) {
                let side = random.usize(..2);
                history[side].append(&mut ends[side].sent);
                let recent = &history[side][history[side].len().saturating_sub(6)..];
                match (random.u8(..20), random.choice(recent)) {
                    (0, _) => ends[side].sever(),
                    (8.., Some(&packet)) => ends[1 - side].take(packet),
                    _ => ends[side].tick(),
                }
                for side in (0..2).filter(|&side| ends[side].up()) {
                    let Attempts { ours, theirs, .. } = ends[side].attempts;
                    assert!(ends[1 - side].pairings.contains(&(theirs, ours)), "seed {seed}");
                }
            }
            (0..8).for_each(|_| calm_round(&mut ends));
            assert!(connected(&ends), "seed {seed}");

            let settled = ends[0].attempts.ours;
            for side in 0..2 {
                history[side].iter().for_each(|&packet| ends[1 - side].take(packet));
            }
            calm_round(&mut ends);
            assert!(connected(&ends), "seed {seed}");
            assert_eq!(ends[0].attempts.ours, settled, "an old packet broke it: seed {seed}");
        }
    }

    #[test]
    fn only_sound_packets_of_this_job_are_taken() {
        let blank = Packet::between(7, 1, 2, Address::default());
        let hello = Packet { kind: Packet::HELLO, attempt: 1.into(), ..blank };
        assert!(hello.is_for(7, 2, 3));
        assert!(!hello.is_for(8, 2, 3) && !hello.is_for(7, 0, 3) && !hello.is_for(7, 2, 1));
        assert!(!Packet { magic: *b"Stv1", ..hello }.is_for(7, 2, 3));
        assert!(!Packet { attempt: NONE.into(), ..hello }.is_for(7, 2, 3));
        assert!(!Packet { kind: 9, ..hello }.is_for(7, 2, 3));
    }
}
