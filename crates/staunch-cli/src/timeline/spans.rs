//! Pairs the beginning of each network fault with its end, as each rank saw them.

use std::collections::{BTreeMap, HashMap};

use staunch_runtime::timeline::What;

use super::read::Job;

/// A break this shortly before its peer is known to be dead is taken for a part of the death.
const DYING_US: u64 = 250_000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Trouble {
    /// It has no length.
    Break,
    Outage,
    /// With the way that was taken, in words.
    Detour(String),
    /// With its scope and symptom, in words.
    Degradation(String),
    Partition,
}

impl Trouble {
    pub fn noun(&self) -> &'static str {
        match self {
            Self::Break => "broken connection",
            Self::Outage => "outage",
            Self::Detour(_) => "detour",
            Self::Degradation(_) => "degradation",
            Self::Partition => "partition",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Repaired,
    /// Traffic took another detour.
    Moved,
    /// This rank died or was excluded.
    Lost(u32),
    /// It lasted as long as the rank, or the record.
    Never,
}

#[derive(Clone, Debug)]
pub struct Span {
    pub rank: u32,
    pub peer: u32,
    pub trouble: Trouble,
    pub start: u64,
    pub end: u64,
    pub ending: Ending,
}

#[derive(Default)]
struct Spans {
    all: Vec<Span>,
    /// By rank, as indices in `all`.
    open: BTreeMap<u32, Vec<usize>>,
}

impl Spans {
    fn close(&mut self, rank: u32, time: u64, ending: Ending, is_meant: impl Fn(&Span) -> bool) {
        self.open.entry(rank).or_default().retain(|&index| {
            let span = &mut self.all[index];
            let is_closed = is_meant(span);
            if is_closed {
                (span.end, span.ending) = (time, ending);
            }
            !is_closed
        });
    }
}

/// In order of their beginnings.
pub fn of(job: &Job) -> Vec<Span> {
    use Trouble::*;
    let (mut spans, gone) = (Spans::default(), departures(job));
    let last = job.lines.last().map_or(0, |line| line.time_us);
    for line in &job.lines {
        let (Some(rank), time) = (line.rank, line.time_us) else { continue };
        let mut close = |ending, peer: Option<u32>, is_meant: fn(&Trouble) -> bool| {
            let is_peer = |span: &Span| peer.is_none_or(|peer| peer == span.peer);
            spans.close(rank, time, ending, |span| is_peer(span) && is_meant(&span.trouble));
            None
        };
        let begun = match line.what {
            What::Broken { peer } => {
                gone.get(&peer).is_none_or(|&since| time < since).then_some((peer, Break))
            }
            What::Unreachable { peer } => Some((peer, Outage)),
            What::Partition { peer } => Some((peer, Partition)),
            What::Degradation { peer, ref symptom, ref scope } => {
                Some((peer, Degradation(format!("{scope}, {}", symptom.replace('_', " ")))))
            }
            What::Reroute { peer, path, ref rail, relay } => {
                let way = match (relay, path, rail) {
                    (Some(relay), ..) => Some(format!("through rank {relay}")),
                    (None, Some(0), _) => None,
                    (None, Some(path), Some(rail)) => Some(format!("by {rail} (path {path})")),
                    (None, Some(path), None) => Some(format!("by path {path}")),
                    (None, None, _) => Some("another way".into()),
                };
                let ending = if way.is_some() { Ending::Moved } else { Ending::Repaired };
                close(ending, Some(peer), |it| matches!(it, Detour(_)));
                way.map(|way| (peer, Detour(way)))
            }
            What::Reachable { peer } => close(Ending::Repaired, Some(peer), |it| *it == Outage),
            What::PartitionRepair { .. } => close(Ending::Repaired, None, |it| *it == Partition),
            What::DegradationRepair { peer } => {
                close(Ending::Repaired, Some(peer), |it| matches!(it, Degradation(_)))
            }
            What::Death { peer, .. } => {
                close(Ending::Lost(peer), Some(peer), |_| true);
                spans.close(peer, time, Ending::Lost(peer), |_| true);
                None
            }
            What::Exit { .. } | What::Excluded => close(Ending::Lost(rank), None, |_| true),
            What::Finalize => close(Ending::Never, None, |_| true),
            _ => None,
        };
        let Some((peer, trouble)) = begun else { continue };
        let (end, ending) = if trouble == Break {
            (time, Ending::Repaired)
        } else {
            spans.open.entry(rank).or_default().push(spans.all.len());
            (last, Ending::Never)
        };
        spans.all.push(Span { rank, peer, trouble, start: time, end, ending });
    }
    spans.all
}

/// The time from which each rank's connections broke because it was going.
fn departures(job: &Job) -> HashMap<u32, u64> {
    let (mut gone, mut last_seen) = (HashMap::new(), HashMap::new());
    for line in &job.lines {
        let (Some(rank), time) = (line.rank, line.time_us) else { continue };
        let victim = match line.what {
            What::Death { peer, .. } => peer,
            What::Exit { .. } => rank,
            _ => {
                last_seen.insert(rank, time);
                if matches!(line.what, What::Finalize | What::Abort { .. } | What::Fatal { .. }) {
                    gone.entry(rank).or_insert(time);
                }
                continue;
            }
        };
        let alive_at = last_seen.get(&victim).map_or(0, |time| time.saturating_add(1));
        gone.entry(victim).or_insert(time.saturating_sub(DYING_US).max(alive_at));
    }
    gone
}
