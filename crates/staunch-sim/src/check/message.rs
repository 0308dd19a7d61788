//! Messages arrive whole, once and in order, and fail only for their own peer or a revoke.

use std::cell::RefMut;

use staunch_core::{Fault, MessageMode, Outcome, Piggyback, Rank, SendMode, Status, Tag, Value};

use super::Member;
use super::ledger::Progress;
use super::policy::EPOCH_SPAN;
use crate::coverage::Path;
use crate::dice::mix;

/// A message as both its ends plan it.
#[derive(Clone, Copy, Debug)]
pub struct Message {
    /// Unique in the run. The contents follow from it.
    pub name: u64,
    pub from: Rank,
    pub to: Rank,
    pub tag: Tag,
    pub len: usize,
    pub mode: SendMode,
}

impl Message {
    pub fn contents(&self) -> Vec<u8> {
        (0..).flat_map(|index| mix(self.name, index).to_le_bytes()).take(self.len).collect()
    }

    pub fn status(&self) -> Status {
        Status { source: self.from, tag: self.tag, len: self.len }
    }
}

/// A receive that has ended.
pub struct Receipt {
    pub outcome: Outcome,
    /// The buffer, which started as zeros.
    pub bytes: Vec<u8>,
    pub piggyback: Piggyback,
    /// The program knew of the sender's death before it started the receive.
    pub after_report: bool,
}

impl Member<'_> {
    fn progress(&self, message: &Message) -> RefMut<'_, Progress> {
        let ledger = self.process.world.ledger.borrow_mut();
        RefMut::map(ledger, |ledger| ledger.messages.entry(message.name).or_default())
    }

    fn is_lossless(&self) -> bool {
        self.process.world.scenario.network.limits.lossless
    }

    pub fn knows_dead(&self, rank: Rank) -> bool {
        self.reported.borrow().contains(&self.peer(rank))
    }

    /// Notes that a receive may match `message` from now on.
    pub fn expect(&self, message: &Message) {
        self.progress(message).awaited = true;
    }

    /// Notes that the send of `message` starts, and gives the piggyback to set for it.
    pub fn begin_send(&self, message: &Message) -> Piggyback {
        let bytes = (u128::from(message.name) << 64 | u128::from(!message.name)).to_le_bytes();
        let len = (message.name >> 20) as usize % (Piggyback::CAPACITY + 1);
        let piggyback = Piggyback::new(&bytes[..len]).expect("it fits");
        let carried = if self.policy().piggyback { piggyback } else { Piggyback::default() };
        self.progress(message).start = Some((self.epoch.get(), carried));
        let reached =
            self.record().started.get(&self.peer(message.to)).copied().unwrap_or_default();
        if reached / EPOCH_SPAN < self.epoch.get() && !self.is_blank(message.to) {
            self.process.world.cover(Path::EarlyMessage);
        }
        piggyback
    }

    /// `message` belongs to an old epoch, and this member never received it.
    pub fn note_stale(&self, message: &Message) {
        if self.progress(message).start.is_some() {
            self.process.world.cover(Path::StaleMessage);
        }
    }

    pub fn check_piggyback(&self, message: &Message, piggyback: Piggyback) {
        let sent = self.progress(message).start.map(|(_, sent)| sent);
        assert_eq!(Some(piggyback), sent, "{self}: {message:?} has the wrong piggyback");
        if piggyback != Piggyback::default() {
            self.process.world.cover(Path::Piggyback);
        }
    }

    /// A fail-atomic call that has failed has left its buffer as it was.
    pub fn check_untouched(&self, fault: Option<Fault>, is_untouched: bool) {
        if fault.is_some() && !is_untouched {
            assert!(
                !self.is_fail_atomic(),
                "{self}: a call wrote to its buffer, and met {fault:?}"
            );
            if fault != Some(Fault::Truncated) {
                self.process.world.cover(Path::TornBuffer);
            }
        }
    }

    pub fn check_send(&self, message: &Message, outcome: Outcome) {
        if let Some(fault) = outcome.fault {
            self.check_peer_fault(message.to, fault);
            let is_late = matches!(fault, Fault::ProcFailed(_)) && self.progress(message).received;
            assert!(
                !(is_late && self.is_lossless()),
                "{self}: {message:?} was received, yet failed"
            );
            return;
        }
        assert_eq!(outcome, Outcome::DONE, "{self}: {message:?}");
        let is_early = message.mode == SendMode::Synchronous && !self.progress(message).awaited;
        assert!(!is_early, "{self}: {message:?} ended before its receive began");
        self.progress(message).sent = true;
    }

    pub fn check_receive(&self, message: &Message, receipt: &Receipt) {
        let Receipt { outcome, bytes, piggyback, after_report } = receipt;
        self.check_untouched(outcome.fault, bytes.iter().all(|&byte| byte == 0));
        if let Some(fault) = outcome.fault.filter(|&fault| fault != Fault::Truncated) {
            self.check_peer_fault(message.from, fault);
            let is_lost = matches!(fault, Fault::ProcFailed(_)) && self.progress(message).sent;
            let is_owed = self.is_lossless() && !after_report;
            assert!(!(is_lost && is_owed), "{self}: a death overtook {message:?}");
            return;
        }
        assert!(!after_report, "{self}: {message:?} came after its sender's death was reported");
        let fault = (message.len > bytes.len()).then_some(Fault::Truncated);
        let value = Value::Message(message.status());
        assert_eq!(*outcome, Outcome { value, fault }, "{self}: expected {message:?}");
        let mut expected = message.contents();
        expected.resize(bytes.len(), 0);
        let is_withheld = fault.is_some() && self.is_fail_atomic();
        assert!(is_withheld || *bytes == expected, "{self}: {message:?} has the wrong bytes");
        self.check_piggyback(message, *piggyback);
        if self.progress(message).start.is_some_and(|(epoch, _)| epoch != self.epoch.get()) {
            let is_cont = self.policy().mode == MessageMode::Cont;
            assert!(is_cont, "{self}: {message:?} is of another epoch");
            self.process.world.cover(Path::MessageAcrossRecover);
        }
        self.progress(message).received = true;
        if fault.is_some() {
            self.process.world.cover(Path::Truncation);
        }
    }

    /// Traffic among the living is untouched by others' deaths.
    pub fn check_peer_fault(&self, rank: Rank, fault: Fault) {
        let peer = self.peer(rank);
        let possible = [Fault::ProcFailed(peer), Fault::Left(peer), Fault::Revoked];
        let is_reset = fault == Fault::Reset && self.policy().mode == MessageMode::Reset;
        assert!(
            is_reset || possible.contains(&fault),
            "{self}: traffic with rank {peer} met {fault:?}"
        );
        self.check_fault(fault);
    }

    /// Only a death that has not been acknowledged interrupts a wildcard.
    pub fn check_interruption(&self, fault: Fault) {
        self.process.world.cover(Path::InterruptedWildcard);
        self.check_fault(fault);
        if let Fault::ProcFailed(peer) | Fault::ProcFailedPending(peer) = fault {
            let is_old =
                [&self.acknowledged, &self.blanks].iter().any(|it| it.borrow().contains(&peer));
            assert!(!is_old, "{self}: the acknowledged death of {peer} interrupts a wildcard");
        }
    }
}
