//! The traffic that is timed. Both ranks run each pattern, and the times that count are the leader's.

use std::time::{Duration, Instant};

use staunch::Communicator;

use super::Result;

pub const LARGEST: usize = 4 << 20;
/// Every message in flight has its own place in a buffer of this size.
pub const BUFFER_BYTES: usize = 2 * LARGEST;
const WINDOW: usize = 64;
const ROUNDS: usize = 7;
/// Bounds the memory for the times of single round trips.
const MOST_SAMPLES: u64 = 1 << 20;

const DATA: u32 = 0;
const RECEIPT: u32 = 1;

/// Seconds for half a round trip.
pub struct Latency {
    pub median: f64,
    pub p99: f64,
}

pub struct Pair {
    pub communicator: Communicator,
    round: Duration,
}

impl Pair {
    /// Each figure will take about `time`.
    pub fn new(communicator: Communicator, time: Duration) -> Self {
        // Finding the count takes about two rounds more, and the tail one.
        Self { communicator, round: time / (ROUNDS as u32 + 3) }
    }

    pub fn leads(&self) -> bool {
        self.communicator.rank() == 0
    }

    pub fn ping_pong(&self, buffer: &mut [u8], bytes: usize) -> Result<Latency> {
        let (comm, other) = (&self.communicator, usize::from(self.leads()));
        let (outgoing, incoming) = buffer.split_at_mut(LARGEST);
        let (outgoing, incoming) = (&mut outgoing[..bytes], &mut incoming[..bytes]);
        let mut round_trip = |stamp| {
            mark(outgoing, stamp);
            if other == 1 {
                comm.send(outgoing, other, DATA)?;
            }
            comm.receive(incoming, other, DATA)?;
            if other == 0 {
                comm.send(outgoing, other, DATA)?;
            }
            check(incoming, stamp)
        };
        let (seconds, count) = self.time(&mut round_trip)?;

        // Reading the clock adds to each of these, so they give only the tail.
        let mut singles = Vec::new();
        for number in 0..count.min(MOST_SAMPLES) {
            let start = Instant::now();
            round_trip(number as u8)?;
            singles.push(start.elapsed().as_secs_f64());
        }
        Ok(Latency { median: seconds / 2.0, p99: percentile(singles, 99) / 2.0 })
    }

    /// Seconds for each message, when the leader sends them a window at a time.
    pub fn stream(&self, buffer: &mut [u8], bytes: usize) -> Result<f64> {
        let (comm, leads) = (&self.communicator, self.leads());
        let window = WINDOW.min(BUFFER_BYTES / bytes);
        let buffer = &mut buffer[..window * bytes];
        let (seconds, _) = self.time(|stamp| {
            staunch::scope(|scope| {
                for message in buffer.chunks_exact_mut(bytes) {
                    if leads {
                        mark(message, stamp);
                        comm.start_send(scope, message, 1, DATA)?;
                    } else {
                        comm.start_receive(scope, message, 0, DATA)?;
                    }
                }
                Ok(())
            })?;
            if leads {
                comm.receive::<u8>(&mut [], 1, RECEIPT)?;
                return Ok(());
            }
            comm.send::<u8>(&[], 0, RECEIPT)?;
            buffer.chunks_exact(bytes).try_for_each(|message| check(message, stamp))
        })?;
        Ok(seconds / window as f64)
    }

    /// Gives the seconds for a step in the median round, and the steps in a round.
    fn time(&self, mut step: impl FnMut(u8) -> Result<()>) -> Result<(f64, u64)> {
        let mut stamp = 0_u8;
        let mut round = |count| -> Result<Duration> {
            let start = Instant::now();
            for _ in 0..count {
                stamp = stamp.wrapping_add(1);
                step(stamp)?;
            }
            Ok(start.elapsed())
        };
        // The first step may connect, register memory or fault pages in.
        round(1)?;
        let mut count = 1_u64;
        loop {
            let mut is_long_enough = [u8::from(round(count)? >= self.round.mul_f64(0.7))];
            self.communicator.broadcast(&mut is_long_enough, 0)?;
            if is_long_enough == [1] {
                break;
            }
            count *= 2;
        }
        let rounds = (0..ROUNDS).map(|_| Ok(round(count)?.as_secs_f64() / count as f64));
        Ok((percentile(rounds.collect::<Result<_>>()?, 50), count))
    }
}

fn mark(message: &mut [u8], stamp: u8) {
    if let Some(last) = message.len().checked_sub(1) {
        (message[0], message[last]) = (stamp, stamp);
    }
}

fn check(message: &[u8], stamp: u8) -> Result<()> {
    if [message.first(), message.last()].into_iter().flatten().all(|&byte| byte == stamp) {
        return Ok(());
    }
    Err(format!("a message of {} bytes arrived with the wrong data", message.len()).into())
}

fn percentile(mut values: Vec<f64>, percent: usize) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() * percent / 100]
}
