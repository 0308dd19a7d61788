//! Repair in place, with messages and a collective that lie across it.

use staunch_core::{MessageMode, Value};

use super::Step;
use crate::check::Message;
use crate::coverage::Path;
use crate::dice::mix;
use crate::reaper::Moment;

impl Step<'_, '_> {
    /// Each message that is sent before the recover has a twin that is sent after it, between the
    /// same ranks and with the same tag. In CONT both arrive, in order. In RESET a receive of the
    /// new epoch gets the second.
    pub async fn recover_in_place(&self) {
        let (comm, dice, me) = (self.comm, &self.world.dice, self.comm.rank);
        let draw = |_| {
            let [from, to] = [(); 2].map(|()| self.shared.within(0..comm.size()));
            [(); 2].map(|()| self.draw_message(from, to, self.first_tag))
        };
        let twins: Vec<_> = (0..=self.shared.within(0..2 * comm.size())).map(draw).collect();
        let incoming =
            |index: usize| twins.iter().map(move |it| it[index]).filter(|it| it.to == me);
        let send = |index: usize| {
            let outgoing = twins.iter().map(|it| it[index]).filter(|it| it.from == me);
            Vec::from_iter(outgoing.map(|message| self.start_send(message)))
        };
        let post = |message: Message| (message, self.start_receive_of(&message));

        let early = dice.below(incoming(0).count() + 1);
        let mut receives: Vec<_> = incoming(0).take(early).map(post).collect();
        let mut sends = send(0);
        self.process.dawdle().await;
        let is_reset = comm.policy().mode == MessageMode::Reset;
        let claimed = incoming(0).nth(early).filter(|_| is_reset).and_then(|message| {
            let found = self.process.engine().claim(comm.id, Some(message.from), Some(message.tag));
            found.inspect_err(|&fault| comm.check_fault(fault)).ok()?
        });

        // Members that skip a collective leave the others to it, and numbers that differ.
        let (seed, skip_chance) = (self.shared.word(), self.shared.pick(&[0.0, 0.0, 0.3, 1.0]));
        let mut running = None;
        if dice.chance(skip_chance) {
            comm.skip_collective();
        } else {
            running = Some(self.start_collective(comm, seed));
        }
        if let Some(running) = running.take_if(|_| dice.chance(0.5)) {
            self.finish_collective(comm, running).await;
        }

        self.tempt(Moment::Recover);
        let (number, was_revoked) =
            (comm.begin_recover(), self.process.engine().is_revoked(comm.id));
        let request = self.process.engine().start_recover(comm.id);
        // A death behind the victim's ballot is one that the decision may lack.
        if is_reset && dice.chance(0.3 / f64::from(comm.size())) {
            self.world.kill(self.process.me);
        }
        let overlapping = mix(seed, 1).is_multiple_of(5).then(|| self.start_agree(comm, true));
        if let Some(running) = running {
            self.finish_collective(comm, running).await;
        }
        let outcome = self.process.wait(request, format!("recover {number}")).await;
        if is_reset {
            // Nothing of the old epoch is left to wait for.
            for (message, receiving) in receives.drain(..) {
                assert!(self.process.engine().is_done(receiving.request), "{comm}: it outlasts");
                self.finish_receive(&message, receiving).await;
            }
            for sending in sends.drain(..) {
                self.finish_send(sending).await;
            }
        }
        comm.check_recover(number, outcome, was_revoked);
        self.tempt(Moment::AfterAgreement);

        if let Some((message, _)) = claimed {
            let request =
                self.process.engine().start_claimed(message, self.process.lend(&[]).sink());
            let outcome = self.process.wait(request, "a claimed message".into()).await;
            assert_eq!(outcome.value, Value::Nothing, "{comm}: a claim outlasted its epoch");
            self.world.cover(Path::StaleClaim);
        }
        sends.extend(send(1));
        self.process.dawdle().await;
        if is_reset {
            incoming(0).skip(early).for_each(|message| comm.note_stale(&message));
        } else {
            receives.extend(incoming(0).skip(early).map(post));
        }
        receives.extend(incoming(1).map(post));
        for (message, receiving) in dice.shuffled(receives) {
            self.finish_receive(&message, receiving).await;
        }
        for sending in sends {
            self.finish_send(sending).await;
        }
        if let Some(agreement) = overlapping {
            self.finish_agree(comm, agreement).await;
        }
    }
}
