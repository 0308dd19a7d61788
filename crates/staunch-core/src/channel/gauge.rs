//! Tells when a path has become lastingly worse than it used to be, and when it is well again.

use std::time::Duration;

use crate::rail::Health;

/// Samples that a path must have had before it has a history.
const HISTORY: u32 = 3;
/// Samples in a row that change the verdict.
const LASTING: u32 = 4;
/// A path is degraded below the first share of its usual rate, and repaired above the second.
const SLOW: f64 = 0.25;
const WELL: f64 = 0.5;

/// How a degraded path shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symptom {
    /// It delivers more slowly.
    Rate,
    /// Its round trip is longer.
    RoundTrip,
    /// It repeats more of its packets.
    Retransmissions,
}

/// One path's history.
#[derive(Debug, Default)]
pub struct Gauge {
    last: Option<(Duration, Health)>,
    usual_rate: f64,
    samples: u32,
    /// Samples in a row that disagree with `symptom`.
    dissent: u32,
    symptom: Option<Symptom>,
}

impl Gauge {
    /// What is wrong with the path, if anything is. It is given samples several times a second
    /// while the path is in use.
    pub fn sample(&mut self, now: Duration, health: Health) -> Option<Symptom> {
        let Some((then, before)) = self.last.replace((now, health)) else { return self.symptom };
        let busy = health.busy.saturating_sub(before.busy);
        if health.delivered <= before.delivered || busy < (now - then) / 2 {
            return self.symptom;
        }
        let rate = (health.delivered - before.delivered) as f64 / busy.as_secs_f64();
        let share = if self.symptom.is_some() { WELL } else { SLOW };
        let is_slow = self.samples >= HISTORY && rate < share * self.usual_rate;
        if !is_slow && self.symptom.is_none() {
            self.samples += 1;
            self.usual_rate += (rate - self.usual_rate) / f64::from(self.samples.min(16));
        }
        self.dissent = if is_slow == self.symptom.is_some() { 0 } else { self.dissent + 1 };
        if self.dissent == LASTING {
            (self.dissent, self.symptom) = (0, is_slow.then_some(Symptom::Rate));
        }
        self.symptom
    }
}
