//! Bursts of messages between named ranks.

use super::{Step, TAGS_PER_STEP};
use crate::check::Message;
use crate::reaper::Moment;

impl Step<'_, '_> {
    pub async fn exchange(&self) {
        let (dice, me) = (&self.world.dice, self.comm.rank);
        let messages = self.draw_bursts();
        let mut incoming: Vec<_> = messages.iter().filter(|it| it.to == me).collect();
        // Receives in the order of sending need no tag. Others keep that order only within a tag.
        let in_order = dice.chance(0.5);
        if !in_order {
            incoming.sort_by_key(|message| std::cmp::Reverse(message.tag));
        }
        let tag_for = |it: &Message| (!in_order || dice.chance(0.5)).then_some(it.tag);
        let post = |message: &Message| {
            self.comm.expect(message);
            let capacity = self.draw_capacity(message.len);
            (*message, self.start_receive(Some(message.from), tag_for(message), capacity))
        };

        let (early, late) = incoming.split_at(dice.below(incoming.len() + 1));
        let mut receives: Vec<_> = early.iter().map(|message| post(message)).collect();
        let mut sends = Vec::new();
        self.tempt(Moment::Transfer);
        for &message in messages.iter().filter(|message| message.from == me) {
            sends.push(self.start_send(message));
            self.process.dawdle().await;
        }
        for message in late {
            match dice.below(5) {
                0 => self.claim(message, tag_for(message)).await,
                1 => {
                    if self.probe(message).await {
                        receives.push(post(message));
                    }
                }
                _ if self.try_receive(message, tag_for(message)).await => {}
                _ => receives.push(post(message)),
            }
        }
        for (message, receiving) in dice.shuffled(receives) {
            self.finish_receive(&message, receiving).await;
        }
        for sending in dice.shuffled(sends) {
            self.finish_send(sending).await;
        }
    }

    /// Some bursts go from a rank to itself, and some are long enough to use up its credit.
    fn draw_bursts(&self) -> Vec<Message> {
        let (dice, size) = (&self.shared, self.comm.size());
        let mut messages = Vec::new();
        for _ in 0..dice.within(1..=2 * size) {
            let (from, to) = (dice.within(0..size), dice.within(0..size));
            for _ in 0..=dice.skewed(16) {
                let tag = self.first_tag + dice.within(0..TAGS_PER_STEP);
                messages.push(self.draw_message(from, to, tag));
            }
        }
        messages
    }

    /// Says whether the message is there to be received.
    async fn probe(&self, message: &Message) -> bool {
        let (comm, from) = (self.comm, Some(message.from));
        let look = || self.process.engine().probe(comm.id, from, Some(message.tag));
        let found = self.await_probe(from, look).await;
        match found {
            Ok(status) => {
                assert_eq!(status, message.status(), "{comm}: probed the wrong message");
                let found =
                    self.process.engine().probed_piggyback(comm.id, from, Some(message.tag));
                comm.check_piggyback(message, found);
            }
            Err(fault) => comm.check_peer_fault(message.from, fault),
        }
        found.is_ok()
    }
}
