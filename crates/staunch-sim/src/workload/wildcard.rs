//! A few ranks take messages from any source, and outlast their senders.

use std::collections::{BTreeMap, VecDeque};

use staunch_core::{Fault, Outcome, Rank, Status, Tag, Value};

use super::Step;
use super::transfer::Receiving;
use crate::check::Message;

/// The messages that may still come, by sender, in order.
type Awaited = BTreeMap<Rank, VecDeque<Message>>;

impl Step<'_, '_> {
    pub async fn wildcards(&self) {
        let (dice, comm) = (&self.shared, self.comm);
        let any_tag = dice.chance(0.3);
        let receivers = [(); 2].map(|()| dice.within(0..comm.size()));
        let (mut sends, mut awaited) = (Vec::new(), Awaited::new());
        for _ in 0..2 * comm.size() {
            let from = dice.within(0..comm.size());
            let message = self.draw_message(from, dice.pick(&receivers), self.first_tag);
            if from == comm.rank {
                sends.push(self.start_send(message));
            }
            let has_quit = self.world.scenario.program.has_quit(comm.peer(from), self.outermost);
            if message.to == comm.rank && !has_quit {
                comm.expect(&message);
                awaited.entry(from).or_default().push_back(message);
            }
        }
        self.process.dawdle().await;
        self.collect(awaited, (!any_tag).then_some(self.first_tag)).await;
        for sending in sends {
            self.finish_send(sending).await;
        }
        if any_tag {
            // Or a receive could take a message of the next step.
            self.agree(comm, true).await;
        }
    }

    async fn collect(&self, mut awaited: Awaited, tag: Option<Tag>) {
        let comm = self.comm;
        while self.prune(&mut awaited) {
            let mut probed = None;
            if self.world.dice.chance(0.3) {
                let look = || self.process.engine().probe(comm.id, None, tag);
                match self.await_probe(None, look).await {
                    Ok(status) => probed = Some(status),
                    Err(fault @ (Fault::Revoked | Fault::Reset)) => return comm.check_fault(fault),
                    Err(fault) => {
                        comm.check_interruption(fault);
                        comm.acknowledge(usize::MAX);
                        continue;
                    }
                }
            }
            let longest = awaited.values().flatten().map(|message| message.len).max();
            let receiving = self.start_receive(None, tag, longest.unwrap_or_default());
            let outcome = self.await_any(&receiving, &awaited, probed).await;
            let Value::Message(status) = outcome.value else {
                let bytes = self.receipt(receiving, comm.rank, outcome).bytes;
                comm.check_untouched(outcome.fault, bytes.iter().all(|&byte| byte == 0));
                outcome.fault.into_iter().for_each(|fault| comm.check_fault(fault));
                match outcome.fault {
                    Some(Fault::Revoked | Fault::Reset) => return,
                    _ => continue,
                }
            };
            assert!(probed.is_none_or(|it| it == status), "{comm}: {probed:?} became {status:?}");
            let message = awaited.get_mut(&status.source).and_then(VecDeque::pop_front);
            let message = message.unwrap_or_else(|| panic!("{comm}: no one sent {status:?}"));
            comm.check_receive(&message, &self.receipt(receiving, status.source, outcome));
        }
    }

    /// Forgets the senders that are done or reported dead, and says whether any is left.
    fn prune(&self, awaited: &mut Awaited) -> bool {
        let is_gone = |rank| self.comm.knows_dead(rank) || self.comm.is_blank(rank);
        awaited.retain(|&rank, messages| !messages.is_empty() && !is_gone(rank));
        !awaited.is_empty()
    }

    async fn await_any(
        &self,
        receiving: &Receiving,
        awaited: &Awaited,
        probed: Option<Status>,
    ) -> Outcome {
        let (comm, id) = (self.comm, receiving.request);
        loop {
            let fault = match self.process.wait_or_interruption(id, "any source".into()).await {
                Ok(outcome) => return outcome,
                Err(fault) => fault,
            };
            assert_eq!(probed, None, "{comm}: {fault:?} came before a message that was there");
            comm.check_interruption(fault);
            comm.acknowledge(self.world.dice.pick(&[1, usize::MAX]));
            match fault {
                // A blocking receive is withdrawn, and a nonblocking one stays posted.
                Fault::ProcFailedPending(peer) if self.world.dice.chance(0.5) => {
                    self.process.engine().give_up(id, Fault::ProcFailed(peer));
                }
                _ if awaited.keys().all(|&it| comm.knows_dead(it)) => {
                    self.process.engine().cancel(id)
                }
                _ => {}
            }
        }
    }
}
