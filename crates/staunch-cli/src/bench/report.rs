//! Prints each row as it is measured, and keeps it for the JSON.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::patterns::Latency;

/// Rises only when a field goes or changes its meaning.
const JSON_VERSION: u32 = 1;
const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// One of the two ranks.
pub struct End {
    pub rank: usize,
    pub host: String,
}

pub struct Report {
    tables: Box<dyn Write>,
    rail: &'static str,
    ends: [End; 2],
    latency: Vec<Value>,
    bandwidth: Vec<Value>,
    message_rate: Vec<Value>,
}

impl Report {
    pub fn start(
        mut tables: Box<dyn Write>,
        rail: &'static str,
        ends: [End; 2],
    ) -> io::Result<Self> {
        let [from, to] = ends.each_ref().map(|end| format!("rank {} on {}", end.rank, end.host));
        writeln!(tables, "Staunch {RELEASE} over {rail}, from {from} to {to}")?;
        let (latency, bandwidth, message_rate) = Default::default();
        Ok(Self { tables, rail, ends, latency, bandwidth, message_rate })
    }

    pub fn latency(&mut self, bytes: usize, latency: Latency) -> io::Result<()> {
        if self.latency.is_empty() {
            self.heading("[1/3] Latency: half a round trip, in microseconds", ["median", "99%"])?;
        }
        let (median, p99) = (latency.median * 1e6, latency.p99 * 1e6);
        self.latency.push(json!({ "bytes": bytes, "median_us": median, "p99_us": p99 }));
        self.row(&bytes.to_string(), [&format!("{median:.3}"), &format!("{p99:.3}")])
    }

    /// Takes the seconds for each message, in ordinary memory and in Staunch's.
    pub fn bandwidth(
        &mut self,
        bytes: usize,
        ordinary: f64,
        allocated: Option<f64>,
    ) -> io::Result<()> {
        if self.bandwidth.is_empty() {
            self.heading("[2/3] Bandwidth: MB/s, by kind of memory", ["ordinary", "allocated"])?;
        }
        let speed = |seconds| bytes as f64 / seconds / 1e6;
        let (ordinary, allocated) = (speed(ordinary), allocated.map(speed));
        self.bandwidth
            .push(json!({ "bytes": bytes, "mb_per_s": ordinary, "allocated_mb_per_s": allocated }));
        let allocated = allocated.map_or("-".into(), |speed| format!("{speed:.1}"));
        self.row(&bytes.to_string(), [&format!("{ordinary:.1}"), &allocated])
    }

    pub fn message_rate(&mut self, bytes: usize, seconds: f64) -> io::Result<()> {
        if self.message_rate.is_empty() {
            self.heading("[3/3] Message rate", ["messages/s"])?;
        }
        let rate = seconds.recip();
        self.message_rate.push(json!({ "bytes": bytes, "messages_per_s": rate }));
        self.row(&bytes.to_string(), [&format!("{rate:.0}")])
    }

    pub fn into_json(self) -> Value {
        json!({
            "version": JSON_VERSION,
            "staunch": RELEASE,
            "rail": self.rail,
            "ranks": self.ends.map(|end| json!({ "rank": end.rank, "host": end.host })),
            "latency": self.latency,
            "bandwidth": self.bandwidth,
            "message_rate": self.message_rate,
        })
    }

    fn heading<const N: usize>(&mut self, title: &str, columns: [&str; N]) -> io::Result<()> {
        writeln!(self.tables, "\n{title}")?;
        self.row("bytes", columns)
    }

    fn row<const N: usize>(&mut self, first: &str, cells: [&str; N]) -> io::Result<()> {
        let cells = cells.map(|cell| format!("{cell:>14}")).concat();
        self.tables.write_all(format!("{first:>10}{cells}\n").as_bytes())
    }
}
