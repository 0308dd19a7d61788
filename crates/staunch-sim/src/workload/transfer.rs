//! Sends, receives and probes, each with its check.

use std::cell::Cell;

use staunch_core::{
    Engine, Fault, Outcome, Outlook, Piggyback, Rank, RequestId, SendMode, Tag, Value,
};

use super::Step;
use crate::buffer::Buffer;
use crate::check::{Message, Receipt};
use crate::coverage::Path;

pub struct Sending {
    pub message: Message,
    /// `None` if it went at once.
    pub request: Option<RequestId>,
    buffer: Buffer,
}

pub struct Receiving {
    pub request: RequestId,
    buffer: Buffer,
    /// The members whose deaths had been reported when it started.
    known_dead: Vec<Rank>,
}

impl Step<'_, '_> {
    /// Plans a message, with a length that is often at the edge between two protocols.
    pub fn draw_message(&self, from: Rank, to: Rank, tag: Tag) -> Message {
        let (dice, limits) = (&self.shared, self.world.scenario.network.limits);
        let len = match dice.below(6) {
            0 => (limits.eager + 1).saturating_sub(dice.below(3)),
            1 => limits.max_payload + 1 - dice.below(20),
            2 => dice.below(4 * limits.max_payload),
            _ => dice.skewed(100) as usize,
        };
        let mode = if dice.chance(0.2) { SendMode::Synchronous } else { SendMode::Standard };
        Message { name: dice.word(), from, to, tag, len, mode }
    }

    pub fn start_send(&self, message: Message) -> Sending {
        let (Message { to, tag, mode, .. }, id) = (message, self.comm.id);
        let buffer = self.process.lend_in_any_shape(&message.contents());
        let tries = mode == SendMode::Standard && self.world.dice.chance(0.5);
        let piggyback = self.comm.begin_send(&message);
        self.process.engine().set_piggyback(id, piggyback);
        let may_batch = self.world.dice.chance(0.5);
        let try_send = if may_batch { Engine::try_start_send } else { Engine::try_send };
        let is_sent = tries
            && match buffer.scattered_source() {
                Some(data) if may_batch => {
                    self.process.engine().try_start_send_scattered(id, to, tag, &data)
                }
                Some(data) => self.process.engine().try_send_scattered(id, to, tag, &data),
                None => try_send(&mut self.process.engine(), id, to, tag, buffer.source()),
            };
        let start = || {
            self.start_squeezed(|engine| match buffer.scattered_source() {
                Some(data) => engine.start_send_scattered(id, to, tag, data, mode),
                None => engine.start_send(id, to, tag, buffer.source(), mode),
            })
        };
        let request = (!is_sent).then(start);
        Sending { message, request, buffer }
    }

    /// Leaves the outcome for the caller to check.
    pub async fn await_send(&self, Sending { message, request, buffer }: Sending) -> Outcome {
        let what = format!("a send to rank {}", self.comm.peer(message.to));
        let outcome = match request {
            Some(request) => self.process.wait(request, what).await,
            None => self.process.block(what, || Some(Outcome::DONE), || ()).await,
        };
        let is_intact = self.process.take_back(buffer) == message.contents();
        assert!(is_intact, "{}: the buffer of {message:?} was written", self.comm);
        outcome
    }

    pub async fn finish_send(&self, sending: Sending) {
        let message = sending.message;
        self.comm.check_send(&message, self.await_send(sending).await);
    }

    /// A buffer's length for a message of `len` bytes: sometimes too short or too long.
    pub fn draw_capacity(&self, len: usize) -> usize {
        if self.world.dice.chance(0.8) { len } else { self.world.dice.below(2 * len + 2) }
    }

    pub fn start_receive(&self, from: Option<Rank>, tag: Option<Tag>, len: usize) -> Receiving {
        let buffer = self.process.lend_in_any_shape(&vec![0; len]);
        let known_dead = (0..self.comm.size()).filter(|&it| self.comm.knows_dead(it)).collect();
        let (comm, into) = (self.comm.id, buffer.sink());
        let request = self.start_squeezed(|engine| {
            if let Some(into) = buffer.scattered_sink() {
                let posted = engine.try_post_scattered(comm, from, tag, into.clone());
                return posted
                    .unwrap_or_else(|| engine.start_receive_scattered(comm, from, tag, into));
            }
            let posted = engine.try_post(comm, from, tag, into);
            posted.unwrap_or_else(|| engine.start_receive(comm, from, tag, into))
        });
        Receiving { request, buffer, known_dead }
    }

    pub fn start_receive_of(&self, message: &Message) -> Receiving {
        self.comm.expect(message);
        self.start_receive(Some(message.from), Some(message.tag), self.draw_capacity(message.len))
    }

    pub fn receipt(&self, receiving: Receiving, from: Rank, outcome: Outcome) -> Receipt {
        let after_report = receiving.known_dead.contains(&from);
        let bytes = self.process.take_back(receiving.buffer);
        Receipt { outcome, bytes, piggyback: self.process.piggyback.get(), after_report }
    }

    pub async fn await_receive(&self, receiving: Receiving, from: Rank) -> Receipt {
        let what = format!("a message from rank {}", self.comm.peer(from));
        let outcome = self.process.wait(receiving.request, what).await;
        self.receipt(receiving, from, outcome)
    }

    pub async fn finish_receive(&self, message: &Message, receiving: Receiving) {
        self.comm.check_receive(message, &self.await_receive(receiving, message.from).await);
    }

    /// Says whether `message` could be taken straight from the rail.
    pub async fn try_receive(&self, message: &Message, tag: Option<Tag>) -> bool {
        self.process.dawdle().await;
        let (from, after_report) = (Some(message.from), self.comm.knows_dead(message.from));
        let buffer = self.process.lend(&vec![0; self.draw_capacity(message.len)]);
        let (id, patience) = (self.comm.id, self.world.dice.below(3) as u32);
        let again = |polls| polls < patience;
        let status = self.process.engine().try_receive(id, from, tag, buffer.sink(), again);
        let bytes = self.process.take_back(buffer);
        if let Some(status) = status {
            self.world.cover(Path::DirectReceive);
            let (outcome, piggyback) = (Value::Message(status).into(), Piggyback::default());
            self.comm.check_receive(message, &Receipt { outcome, bytes, piggyback, after_report });
        }
        status.is_some()
    }

    /// Blocks until `look`, a probe or a claim, finds a message or a fault.
    pub async fn await_probe<T>(
        &self,
        from: Option<Rank>,
        look: impl Fn() -> Result<Option<T>, Fault>,
    ) -> Result<T, Fault> {
        let stranded = Cell::new(None);
        let stalled = || match self.process.engine().probe_outlook(self.comm.id, from) {
            Outlook::Stranded(fault) | Outlook::OnlySelf(fault) => stranded.set(Some(fault)),
            Outlook::Hopeful => {}
        };
        let poll = || look().transpose().or(stranded.get().map(Err));
        let what = format!("a probe of rank {:?}", from.map(|rank| self.comm.peer(rank)));
        self.process.block(what, poll, stalled).await
    }

    /// Takes `message` out of matching with a probe, and receives it later.
    pub async fn claim(&self, message: &Message, tag: Option<Tag>) {
        let (from, after_report) = (Some(message.from), self.comm.knows_dead(message.from));
        let buffer = self.process.lend(&vec![0; self.draw_capacity(message.len)]);
        let look = || self.process.engine().claim(self.comm.id, from, tag);
        let outcome = match self.await_probe(from, look).await {
            Ok((claimed, status)) => {
                assert_eq!(status, message.status(), "{}: claimed the wrong message", self.comm);
                self.comm
                    .check_piggyback(message, self.process.engine().claimed_piggyback(&claimed));
                self.process.dawdle().await;
                self.comm.expect(message);
                let request = self.process.engine().start_claimed(claimed, buffer.sink());
                self.process.wait(request, "a claimed message".into()).await
            }
            Err(fault) => fault.into(),
        };
        let (bytes, piggyback) = (self.process.take_back(buffer), self.process.piggyback.get());
        self.comm.check_receive(message, &Receipt { outcome, bytes, piggyback, after_report });
    }
}
