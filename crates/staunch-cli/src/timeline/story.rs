//! Makes one happening of what several ranks saw, and one of a fault that keeps coming back.

use std::collections::{BTreeMap, HashMap};

use staunch_runtime::timeline::{Line, What};

use super::read::Job;
use super::spans::{self, Ending, Span, Trouble};

/// How much later, by its own clock, another rank may see the same fault.
const SLACK_US: u64 = 1_000_000;
/// A fault that comes back within this time is told with the last.
const LULL_US: u64 = 60_000_000;

/// Lines with the same subject tell of one happening.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    /// With the rank, if the job began without it.
    Start(Option<u32>),
    Finalize(Option<u32>),
    Death(u32),
    Exclusion,
    Abort(i32, Option<u64>),
    Fatal(Option<u32>),
    Revoke(u64),
    /// With the number of recovers before it.
    Reset(u64, u64),
    /// What a shrink or a rebuild made.
    Successor(u64),
    Recover(u64, u64),
    Dropped,
    End,
}

/// A fault of the network, as all who saw it did.
pub struct Spell {
    pub first: Span,
    /// Each rank that saw it, and the lowest peer that it named.
    pub peers: BTreeMap<u32, u32>,
    pub end: u64,
    pub ending: Ending,
}

impl Spell {
    pub fn length(&self) -> u64 {
        self.end - self.first.start
    }
}

/// Neither list is ever empty.
pub enum Happening<'a> {
    Moment(Subject, Vec<&'a Line>),
    /// One fault, each time that it came. If there are several, each passed.
    Network(Vec<Spell>),
}

impl Happening<'_> {
    pub fn time(&self) -> u64 {
        match self {
            Self::Moment(_, lines) => lines[0].time_us,
            Self::Network(spells) => spells[0].first.start,
        }
    }
}

/// In order of time.
pub fn of(job: &Job) -> Vec<Happening<'_>> {
    let moments = moments(job).into_iter();
    let mut story: Vec<_> = moments.map(|(it, lines)| Happening::Moment(it, lines)).collect();
    story.extend(runs(spells(spans::of(job))).into_iter().map(Happening::Network));
    story.sort_by_key(Happening::time);
    story
}

fn moments(job: &Job) -> Vec<(Subject, Vec<&Line>)> {
    let (mut moments, mut places, mut epochs) = (Vec::new(), HashMap::new(), HashMap::new());
    let mut newcomers = std::collections::HashSet::new();
    for line in &job.lines {
        let subject = match (&line.what, line.rank) {
            (What::End { .. }, _) => Subject::End,
            (_, None) => continue,
            (&What::Start { size, .. }, rank) => {
                let newcomer = rank.filter(|&rank| rank >= size);
                newcomers.extend(newcomer);
                Subject::Start(newcomer)
            }
            (What::Finalize, rank) => Subject::Finalize(rank.filter(|it| newcomers.contains(it))),
            (&What::Death { peer, .. }, _) | (What::Exit { .. }, Some(peer)) => {
                Subject::Death(peer)
            }
            (What::Excluded, _) => Subject::Exclusion,
            (&What::Abort { code, communicator }, _) => Subject::Abort(code, communicator),
            (&What::Fatal { peer, .. }, _) => Subject::Fatal(peer),
            (&What::Revoke { communicator, .. }, _) => Subject::Revoke(communicator),
            (&What::Reset { communicator, .. }, rank) => {
                Subject::Reset(communicator, *epochs.get(&(rank, communicator)).unwrap_or(&0))
            }
            (&What::Shrink { successor, .. } | &What::Rebuild { successor, .. }, _) => {
                Subject::Successor(successor)
            }
            (&What::Recover { communicator, epoch, .. }, rank) => {
                epochs.insert((rank, communicator), epoch);
                Subject::Recover(communicator, epoch)
            }
            (What::Dropped { .. }, _) => Subject::Dropped,
            _ => continue,
        };
        let place = *places.entry(subject).or_insert_with(|| {
            moments.push((subject, Vec::new()));
            moments.len() - 1
        });
        moments[place].1.push(line);
    }
    moments
}

/// The same for both ends of a way, and for every side of a partition.
fn identity(span: &Span) -> (Trouble, Option<[u32; 2]>) {
    let pair = [span.rank.min(span.peer), span.rank.max(span.peer)];
    (span.trouble.clone(), (span.trouble != Trouble::Partition).then_some(pair))
}

fn spells(spans: Vec<Span>) -> Vec<Spell> {
    let (mut spells, mut latest) = (Vec::<Spell>::new(), HashMap::<_, usize>::new());
    for span in spans {
        let is_part_of = |spell: &&mut Spell| match spell.peers.contains_key(&span.rank) {
            // A rank writes again when a partition grows.
            true => span.trouble == Trouble::Partition && span.start < spell.end,
            false => span.start <= spell.end.saturating_add(SLACK_US),
        };
        let same = latest.get(&identity(&span)).map(|&index| &mut spells[index]).filter(is_part_of);
        if let Some(spell) = same {
            let peer = spell.peers.entry(span.rank).or_insert(span.peer);
            *peer = span.peer.min(*peer);
            // A rank whose lines stop, as when its file is missing, knows less than one that saw the end.
            let rank = |ending, end| (ending != Ending::Never, end);
            if rank(span.ending, span.end) > rank(spell.ending, spell.end) {
                (spell.end, spell.ending) = (span.end, span.ending);
            }
        } else {
            latest.insert(identity(&span), spells.len());
            let (peers, end, ending) = ([(span.rank, span.peer)].into(), span.end, span.ending);
            spells.push(Spell { first: span, peers, end, ending });
        }
    }
    spells
}

fn runs(spells: Vec<Spell>) -> Vec<Vec<Spell>> {
    let (mut runs, mut latest) = (Vec::<Vec<Spell>>::new(), HashMap::<_, usize>::new());
    let passed = |spell: &Spell| matches!(spell.ending, Ending::Repaired | Ending::Moved);
    for spell in spells {
        let leads_to_it = |last: &Spell| {
            passed(last) && passed(&spell) && spell.first.start <= last.end.saturating_add(LULL_US)
        };
        let sides = (spell.first.trouble == Trouble::Partition).then(|| spell.peers.clone());
        let fault = (identity(&spell.first), sides);
        match latest.get(&fault).map(|&index| &mut runs[index]) {
            Some(run) if run.last().is_some_and(leads_to_it) => run.push(spell),
            _ => {
                latest.insert(fault, runs.len());
                runs.push(vec![spell]);
            }
        }
    }
    runs
}
