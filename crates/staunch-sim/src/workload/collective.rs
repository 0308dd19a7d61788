//! Collectives, one at a time or several at once.

use staunch_core::collective::Collective;
use staunch_core::{Engine, Outcome, RequestId, Series};

use super::Step;
use super::cases::Case;
use crate::buffer::Buffer;
use crate::check::Member;
use crate::coverage::Path;
use crate::dice::{Dice, mix};
use crate::reaper::Moment;

pub struct Running {
    case: Case,
    /// Or a name, in a series.
    number: u64,
    in_series: bool,
    /// Absent if it ended as it started.
    request: Option<RequestId>,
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
        self.tempt(Moment::Transfer);
        let abandon_chance = 0.1 / f64::from(self.comm.size());
        for running in self.world.dice.shuffled(all) {
            if let Some(request) = running.request
                && self.world.scenario.program.disrupts
                && self.world.dice.chance(abandon_chance)
            {
                self.comm.note_abandoned(running.number);
                self.process.engine().abandon(request);
            }
            self.finish_collective(self.comm, running).await;
        }
        self.tempt(Moment::AfterCollective);
    }

    /// Two persistent collectives, which members start in different orders, twice over.
    pub async fn series(&self) {
        let comm = self.comm;
        comm.begin_series();
        let both = [(); 2]
            .map(|()| (self.process.engine().new_series(comm.id).unwrap(), self.shared.word()));
        for round in 0..2 {
            self.tempt(Moment::Transfer);
            let start = |(series, seed)| self.start(comm, Some((series, mix(seed, round))), seed);
            for running in Vec::from_iter(self.world.dice.shuffled(both).into_iter().map(start)) {
                self.finish_collective(comm, running).await;
            }
        }
    }

    pub fn start_collective(&self, comm: &Member<'_>, seed: u64) -> Running {
        self.start(comm, None, seed)
    }

    fn start(&self, comm: &Member<'_>, series: Option<(Series, u64)>, seed: u64) -> Running {
        let blanks = (0..comm.size()).map(|rank| comm.is_blank(rank)).collect();
        let case = Case::draw(Dice::new(seed), comm.rank, blanks);
        let [input, output] = [&case.input, &case.output].map(|it| self.process.lend(&bytes(it)));
        let number = series.map_or_else(|| comm.begin_collective(), |(_, name)| name);
        self.process.trace(format_args!("collective {number} is {:?}", case.collective));
        let (call, buffers) = (&case.collective, (input.source(), output.sink()));
        let patience = self.world.dice.pick(&[None, Some(0), Some(8)]);
        let start = |engine: &mut Engine<_>| {
            let ((input, output), operation) = (buffers, case.operation.clone());
            let started = match (series, patience) {
                (Some((series, _)), _) => {
                    engine.start_series(series, call, input, output, operation).map(Some)
                }
                (None, Some(most)) => {
                    engine.try_collective(comm.id, call, buffers, operation, |polls| polls < most)
                }
                (None, None) => {
                    engine.start_collective(comm.id, call, input, output, operation).map(Some)
                }
            };
            started.expect("the program's collectives are valid")
        };
        self.squeeze(|engine| start(engine).expect("it needs room for a request"));
        let request = start(&mut self.process.engine());
        Running { case, number, in_series: series.is_some(), request, input, output }
    }

    pub async fn finish_collective(&self, comm: &Member<'_>, running: Running) {
        let Running { case, number, in_series, request, input, output } = running;
        let what = format!("collective {number}");
        let outcome = match request {
            Some(request) => self.process.wait(request, what).await,
            None => {
                self.world.cover(Path::DirectCollective);
                self.process.block(what, || Some(Outcome::DONE), || ()).await
            }
        };
        comm.check_uniformity(number, false, outcome.fault.is_none());
        match comm.check_blank_root(case.root(), outcome.fault) {
            true => {}
            false if in_series => comm.check_series(outcome.fault),
            false => comm.check_collective(number, outcome.fault),
        }
        let (input, output) = (self.process.take_back(input), self.process.take_back(output));
        let Case { collective, .. } = &case;
        assert!(input == bytes(&case.input), "{comm}: {collective:?} wrote to its input");
        comm.check_untouched(outcome.fault, output == bytes(&case.output));
        if outcome.fault.is_none() {
            let is_right = output.starts_with(&bytes(&case.expected));
            assert!(is_right, "{comm}: {collective:?} gave the wrong result");
            if *collective == Collective::Barrier && !in_series {
                comm.check_barrier(number);
            }
        }
    }
}
