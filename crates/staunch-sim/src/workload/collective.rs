//! Collectives, one at a time or several at once.

use staunch_core::RequestId;
use staunch_core::collective::Collective;

use super::Step;
use super::cases::Case;
use crate::buffer::Buffer;
use crate::check::Member;
use crate::dice::Dice;
use crate::reaper::Moment;

pub struct Running {
    case: Case,
    number: u64,
    request: RequestId,
    input: Buffer,
    output: Buffer,
}

fn bytes(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_ne_bytes()).collect()
}

impl Step<'_, '_> {
    pub async fn collectives(&self) {
        let mut all = Vec::new();
        for _ in 0..self.shared.pick(&[1, 1, 2, 4]) {
            all.push(self.start_collective(self.comm, self.shared.word()));
            self.process.dawdle().await;
        }
        let abandon_chance = 0.1 / f64::from(self.comm.size());
        for running in self.world.dice.shuffled(all) {
            if self.world.scenario.program.disrupts && self.world.dice.chance(abandon_chance) {
                self.comm.note_abandoned(running.number);
                self.process.engine().abandon(running.request);
            }
            self.finish_collective(self.comm, running).await;
        }
        self.tempt(Moment::AfterCollective);
    }

    pub fn start_collective(&self, comm: &Member<'_>, seed: u64) -> Running {
        let case = Case::draw(Dice::new(seed), comm.rank, comm.size());
        let [input, output] = [&case.input, &case.output].map(|it| self.process.lend(&bytes(it)));
        let (number, operation) = (comm.begin_collective(), case.operation.clone());
        self.process.trace(format_args!("collective {number} is {:?}", case.collective));
        let request = (self.process.engine())
            .start_collective(comm.id, &case.collective, input.source(), output.sink(), operation)
            .expect("the program's collectives are valid");
        Running { case, number, request, input, output }
    }

    pub async fn finish_collective(&self, comm: &Member<'_>, running: Running) {
        let Running { case, number, request, input, output } = running;
        let outcome = self.process.wait(request, format!("collective {number}")).await;
        comm.check_collective(number, outcome.fault);
        let (input, output) = (self.process.take_back(input), self.process.take_back(output));
        let Case { collective, .. } = &case;
        assert!(input == bytes(&case.input), "{comm}: {collective:?} wrote to its input");
        if outcome.fault.is_none() {
            let is_right = output.starts_with(&bytes(&case.expected));
            assert!(is_right, "{comm}: {collective:?} gave the wrong result");
            if *collective == Collective::Barrier {
                comm.check_barrier(number);
            }
        }
    }
}
