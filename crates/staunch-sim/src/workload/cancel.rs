//! Both ends cancel a message at once. It is then delivered once, or not at all, as its sender says.

use staunch_core::{SendMode, Value};

use super::Step;
use crate::check::Message;
use crate::coverage::Path;

impl Step<'_, '_> {
    pub async fn cancel(&self) {
        let (comm, size) = (self.comm, self.comm.size());
        let shift = self.shared.within(0..size);
        let ring = (0..size).map(|it| self.draw_message(it, (it + shift) % size, self.first_tag));
        let ring: Vec<_> = ring.collect();
        let outgoing = ring[comm.rank as usize];
        let incoming = ring[((comm.rank + size - shift) % size) as usize];

        let receiving = self.start_receive_of(&incoming);
        let sending = self.start_send(outgoing);
        for request in
            self.world.dice.shuffled(sending.request.into_iter().chain([receiving.request]))
        {
            self.process.dawdle().await;
            self.process.engine().cancel(request);
        }
        let receipt = self.await_receive(receiving, incoming.from).await;
        let is_outstanding = receipt.outcome.value == Value::Cancelled;
        if is_outstanding {
            assert!(receipt.bytes.iter().all(|&it| it == 0), "{comm}: a cancelled receive wrote");
        } else {
            comm.check_receive(&incoming, &receipt);
        }
        let outcome = self.await_send(sending).await;
        if outcome.value == Value::Cancelled {
            self.world.cover(Path::CancelledSend);
        } else {
            comm.check_send(&outgoing, outcome);
        }

        let telling = self.start_send(verdict(outgoing, outcome.value == Value::Cancelled));
        match self.hear_verdict(incoming).await {
            Some(true) => {
                let left =
                    self.process.engine().probe(comm.id, Some(incoming.from), Some(incoming.tag));
                left.err()
                    .into_iter()
                    .for_each(|fault| comm.check_peer_fault(incoming.from, fault));
                let came = matches!(receipt.outcome.value, Value::Message(_));
                assert!(!came && !matches!(left, Ok(Some(_))), "{comm}: a cancelled send arrived");
            }
            Some(false) if is_outstanding => {
                self.finish_receive(&incoming, self.start_receive_of(&incoming)).await;
            }
            _ => {}
        }
        self.finish_send(telling).await;
    }

    /// Whether the sender cancelled `message`, unless a fault keeps it from saying.
    async fn hear_verdict(&self, message: Message) -> Option<bool> {
        let receiving = self.start_receive(Some(message.from), Some(message.tag + 1), 1);
        let receipt = self.await_receive(receiving, message.from).await;
        let Value::Message(status) = receipt.outcome.value else {
            let fault = receipt.outcome.fault.expect("a receive gives a message or a fault");
            self.comm.check_peer_fault(message.from, fault);
            return None;
        };
        self.comm.check_receive(&verdict(message, status.len == 1), &receipt);
        Some(status.len == 1)
    }
}

/// The message whose length tells the receiver of `about` whether it was cancelled.
fn verdict(about: Message, cancelled: bool) -> Message {
    let (name, tag) = (!about.name, about.tag + 1);
    Message { name, tag, len: cancelled.into(), mode: SendMode::Standard, ..about }
}
