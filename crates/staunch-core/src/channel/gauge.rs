//! Tells when a path has become lastingly worse than it used to be, and when it is well again.
//!
//! A host that is busy delays its acknowledgements, which looks like a long round trip and a low
//! rate. So a stretch of traffic counts against a path only for what that cannot explain, while any
//! stretch may count in its favour.

use std::time::Duration;

use crate::rail::Health;

/// A rate is measured over this much sending, or else over the longer time.
const STRETCH: [Duration; 2] = [Duration::from_millis(80), Duration::from_millis(400)];
/// Packets over which the share of repeats is measured.
const PACKETS: u64 = 100;
/// Measurements that a path must have had before it has a history, and that the history spans.
const HISTORY: [u32; 2] = [3, 16];

/// Measurements that make a path degraded, and that make it well again.
const TO_DEGRADE: u32 = 5;
const TO_REPAIR: u32 = 3;
/// The time that they must span. A throttled path has every symptom, and the rate is to name it.
const LASTING: Duration = Duration::from_secs(1);
const LASTING_OTHERWISE: Duration = Duration::from_secs(2);

/// A path is bad when it is this many times worse than usual, and good within the second.
const WORSE: [f64; 2] = [5.0, 3.0];
/// What a round trip may rise by on top of that, in seconds. Linux delays an acknowledgement by 40 ms.
const ROUND_TRIP_SLACK: [f64; 2] = [0.06, 0.045];
/// The same for the share of packets that are repeats.
const REPEATS_SLACK: [f64; 2] = [0.02, 0.005];

/// The least that a queue adds to the round trip of a throttled path, in seconds.
const QUEUE: f64 = 0.01;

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

/// What one measurement says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Sign {
    Good,
    Unclear,
    Bad,
}

/// The history of one quantity, and the verdict on it.
#[derive(Debug, Default)]
struct Trend {
    usual: f64,
    samples: u32,
    is_degraded: bool,
    /// The weight of the measurements that disagree with the verdict, two for each, and their start.
    dissent: u32,
    since: Duration,
}

impl Trend {
    fn learn(&mut self, value: f64) {
        if !self.is_degraded {
            self.samples = HISTORY[1].min(self.samples + 1);
            self.usual += (value - self.usual) / f64::from(self.samples);
        }
    }

    fn has_history(&self) -> bool {
        self.samples >= HISTORY[0]
    }

    fn weigh(&mut self, sign: Sign, now: Duration, lasting: Duration) {
        if self.dissent == 0 {
            self.since = now;
        }
        self.dissent = match (sign, self.is_degraded) {
            (Sign::Bad, false) | (Sign::Good, true) => self.dissent + 2,
            (Sign::Unclear, false) => self.dissent.saturating_sub(1),
            (Sign::Unclear, true) => self.dissent,
            _ => 0,
        };
        let needed = if self.is_degraded { TO_REPAIR } else { TO_DEGRADE };
        if self.dissent >= 2 * needed && now - self.since >= lasting {
            (self.is_degraded, self.dissent) = (!self.is_degraded, 0);
        }
    }

    /// For a quantity of which less is better. `may_blame` is whether the path is the only suspect.
    fn take_cost(&mut self, cost: f64, slack: [f64; 2], may_blame: bool, now: Duration) {
        let exceeds = |level: usize| cost > WORSE[level] * self.usual + slack[level];
        let sign = match self.has_history() {
            true if exceeds(0) && may_blame => Sign::Bad,
            true if exceeds(1) => Sign::Unclear,
            _ => Sign::Good,
        };
        if sign == Sign::Good {
            self.learn(cost);
        }
        self.weigh(sign, now, if self.is_degraded { LASTING } else { LASTING_OTHERWISE });
    }
}

/// One path's history.
#[derive(Debug, Default)]
pub struct Gauge {
    /// The start of the stretch, and the counts then.
    start: Option<(Duration, Health)>,
    /// Packets, and repeats among them, since their share was last measured.
    tally: [u64; 2],
    /// In bytes a second, when it was last seen to be too low.
    low_rate: f64,
    /// In seconds. The usual one comes to include a short queue.
    least_round_trip: Option<f64>,
    rate: Trend,
    round_trip: Trend,
    repeats: Trend,
    symptom: Option<Symptom>,
}

impl Gauge {
    /// What is wrong with the path, if anything is: the first symptom, until all have gone. It is
    /// given samples several times a second while the path is in use.
    pub fn sample(&mut self, now: Duration, health: Health) -> Option<Symptom> {
        let (then, before) = *self.start.get_or_insert((now, health));
        let busy = health.busy.saturating_sub(before.busy);
        let is_new_connection = health.delivered < before.delivered;
        if !is_new_connection && busy < STRETCH[0] && now - then < STRETCH[1] {
            return self.symptom;
        }
        self.start = Some((now, health));
        // Silence is for the route to deal with.
        if health.delivered <= before.delivered {
            return self.symptom;
        }

        let rate =
            (health.delivered - before.delivered) as f64 / busy.max(STRETCH[0]).as_secs_f64();
        let round_trip = health.round_trip.as_secs_f64();
        // A sender that waits to repeat a packet seems to fill the path too, but makes no queue.
        let is_losing = health.repeats > before.repeats || self.repeats.dissent > 0;
        let unqueued = self.least_round_trip.get_or_insert(round_trip);
        *unqueued = unqueued.min(round_trip);
        let is_timing_out = is_losing && round_trip < WORSE[1] * *unqueued + QUEUE;
        self.take_rate(rate, health.is_saturated && busy >= STRETCH[0] && !is_timing_out, now);
        // A sender that fills the path makes a queue of its own.
        self.round_trip.take_cost(round_trip, ROUND_TRIP_SLACK, !health.is_saturated, now);
        self.tally[0] += health.packets.saturating_sub(before.packets);
        self.tally[1] += health.repeats.saturating_sub(before.repeats);
        if self.tally[0] >= PACKETS {
            let [packets, repeats] = std::mem::take(&mut self.tally);
            self.repeats.take_cost(repeats as f64 / packets as f64, REPEATS_SLACK, true, now);
        }

        let trends = [
            (Symptom::Rate, &self.rate),
            (Symptom::RoundTrip, &self.round_trip),
            (Symptom::Retransmissions, &self.repeats),
        ];
        let present = trends.iter().find(|(_, trend)| trend.is_degraded);
        self.symptom = present.map(|&(symptom, _)| self.symptom.unwrap_or(symptom));
        self.symptom
    }

    /// Unless the path `is_limit`, it could have carried more than `rate`.
    fn take_rate(&mut self, rate: f64, is_limit: bool, now: Duration) {
        let trend = &mut self.rate;
        let is_below = |level: usize| trend.has_history() && rate * WORSE[level] < trend.usual;
        let has_outgrown_fault = trend.is_degraded && !is_limit && rate > WORSE[1] * self.low_rate;
        let sign = match () {
            () if is_below(0) && is_limit => Sign::Bad,
            () if is_below(1) && !has_outgrown_fault => Sign::Unclear,
            () => Sign::Good,
        };
        match sign {
            Sign::Good if is_limit || rate * WORSE[1] >= trend.usual => trend.learn(rate),
            // Such rates vary, and the highest is the one to outgrow.
            Sign::Bad if trend.is_degraded || trend.dissent > 0 => {
                self.low_rate = self.low_rate.max(rate);
            }
            Sign::Bad => self.low_rate = rate,
            _ => {}
        }
        trend.weigh(sign, now, LASTING);
    }
}

#[cfg(test)]
mod tests;
