//! The export in Chrome's trace event format: a process for each job, and a thread for each rank.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use serde_json::{Value, json};
use staunch_runtime::timeline::What;

use super::account::ending;
use super::read::Job;
use super::spans::{self, Span, Trouble};

pub fn write(out: &mut dyn Write, jobs: &[Job]) -> io::Result<()> {
    let origin = jobs.first().map_or(0, Job::origin);
    let mut trace = Trace { events: Vec::new(), origin, last_id: 0 };
    jobs.iter().for_each(|job| trace.add_job(job));
    serde_json::to_writer(&mut *out, &json!({ "traceEvents": trace.events }))?;
    writeln!(out)
}

struct Trace {
    events: Vec<Value>,
    origin: u64,
    /// Viewers take these for a system's: no two alike, and none zero.
    last_id: u64,
}

#[derive(Default)]
struct Row {
    instants: Vec<(u64, String, Value)>,
    /// A viewer drops spans of one thread that overlap without nesting, so those get more threads.
    lanes: Vec<Vec<Span>>,
}

impl Trace {
    fn add_job(&mut self, job: &Job) {
        self.last_id += 1;
        let (pid, hosts) = (self.last_id, job.hosts());
        let name = json!({ "name": job.name() });
        self.events.push(json!({ "ph": "M", "name": "process_name", "pid": pid, "args": name }));
        for (rank, Row { instants, lanes }) in rows(job) {
            let host = hosts.get(&rank).map(|host| format!(" on {host}")).unwrap_or_default();
            let mut tid = self.add_thread(pid, format!("rank {rank}{host}"));
            self.events.extend(instants.into_iter().map(|(time, name, args)| {
                let ts = time - self.origin;
                json!({ "ph": "i", "s": "t", "name": name, "ts": ts, "pid": pid, "tid": tid, "args": args })
            }));
            for (index, lane) in lanes.iter().enumerate() {
                if index > 0 {
                    tid = self.add_thread(pid, format!("rank {rank}, continued"));
                }
                self.events.extend(lane.iter().map(|span| {
                    json!({
                        "ph": "X", "name": title(span), "pid": pid, "tid": tid,
                        "ts": span.start - self.origin, "dur": span.end - span.start,
                        "args": { "peer": span.peer, "lasted": ending(span.ending) },
                    })
                }));
            }
        }
    }

    fn add_thread(&mut self, pid: u64, name: String) -> u64 {
        self.last_id += 1;
        let tid = self.last_id;
        let facts = [
            ("thread_name", json!({ "name": name })),
            ("thread_sort_index", json!({ "sort_index": tid })),
        ];
        self.events.extend(facts.map(
            |(name, args)| json!({ "ph": "M", "name": name, "pid": pid, "tid": tid, "args": args }),
        ));
        tid
    }
}

fn rows(job: &Job) -> BTreeMap<u32, Row> {
    let (mut rows, mut dead) = (BTreeMap::<u32, Row>::new(), BTreeSet::new());
    for line in &job.lines {
        let Some(rank) = line.rank else { continue };
        let args = json!(line.what);
        let mut mark = |rank, name: String| {
            rows.entry(rank).or_default().instants.push((line.time_us, name, args.clone()));
        };
        let victim = match line.what {
            What::Death { peer, .. } | What::Fatal { peer: Some(peer), .. } => Some(peer),
            What::Exit { .. } => Some(rank),
            _ => None,
        };
        if let Some(victim) = victim.filter(|&victim| dead.insert(victim)) {
            mark(victim, "death".into());
        }
        match line.what {
            What::Death { peer, .. } => mark(rank, format!("learnt of the death of rank {peer}")),
            // Spans show these.
            What::Broken { .. }
            | What::Reroute { .. }
            | What::Unreachable { .. }
            | What::Reachable { .. }
            | What::Partition { .. }
            | What::PartitionRepair { .. }
            | What::Degradation { .. }
            | What::DegradationRepair { .. } => {}
            _ => mark(rank, args["kind"].as_str().unwrap_or_default().replace('_', " ")),
        }
    }
    for span in spans::of(job) {
        let Row { instants, lanes } = rows.entry(span.rank).or_default();
        let is_free = |lane: &Vec<Span>| lane.last().is_none_or(|last| last.end <= span.start);
        if span.trouble == Trouble::Break {
            instants.push((span.start, title(&span), json!({ "peer": span.peer })));
        } else if let Some(index) = lanes.iter().position(is_free) {
            lanes[index].push(span);
        } else {
            lanes.push(vec![span]);
        }
    }
    rows
}

fn title(Span { peer, trouble, .. }: &Span) -> String {
    let noun = trouble.noun();
    match trouble {
        Trouble::Break | Trouble::Outage => format!("{noun} to rank {peer}"),
        Trouble::Detour(way) => format!("{noun} to rank {peer} {way}"),
        Trouble::Degradation(how) => format!("{noun} to rank {peer} ({how})"),
        Trouble::Partition => format!("{noun} from rank {peer}"),
    }
}
