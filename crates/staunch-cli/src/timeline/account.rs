//! The account that an operator reads.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, Write};
use std::time::{Duration, SystemTime};

use staunch_runtime::timeline::{Line, What};

use super::read::Job;
use super::spans::{Ending, Span, Trouble};
use super::story::{self, Happening, Spell, Subject};
use super::words::{count, duration, list, printable, ranks};

/// The last second of the year 9999, after which a date cannot be printed.
const LAST_DATE: Duration = Duration::from_secs(253_402_300_799);

pub fn write(out: &mut dyn Write, jobs: &[Job]) -> io::Result<()> {
    if jobs.is_empty() {
        writeln!(out, "Nothing was recorded.")?;
    }
    for (index, job) in jobs.iter().enumerate() {
        let date = SystemTime::UNIX_EPOCH + Duration::from_micros(job.origin()).min(LAST_DATE);
        let (gap, date) =
            (if index > 0 { "\n" } else { "" }, humantime::format_rfc3339_millis(date));
        writeln!(out, "{gap}{}, in seconds from {date}", printable(&job.name()))?;
        if BTreeSet::from_iter(job.hosts().into_values()).len() > 1 {
            writeln!(out, "Each time is by its own host's clock, and clocks of hosts may differ.")?;
        }
        let (story, mut teller) = (story::of(job), Teller::default());
        for happening in &story {
            let text = match happening {
                Happening::Moment(subject, lines) => teller.moment(*subject, lines),
                Happening::Network(spells) => network(spells),
            };
            let seconds = (happening.time() - job.origin()) as f64 / 1e6;
            writeln!(out, "{seconds:10.3}  {}", printable(&text))?;
        }
        writeln!(out, "{}", summary(job, &story))?;
    }
    Ok(())
}

#[derive(Default)]
struct Teller {
    /// Communicators are numbered as they come up, since their ids mean nothing to a reader.
    communicators: HashMap<u64, usize>,
    last_death: Option<u64>,
}

impl Teller {
    fn communicator(&mut self, id: u64) -> String {
        if id == 0 {
            return "the world".into();
        }
        let next = self.communicators.len() + 1;
        format!("communicator {}", self.communicators.entry(id).or_insert(next))
    }

    fn moment(&mut self, subject: Subject, lines: &[&Line]) -> String {
        let who = ranks(lines.iter().filter_map(|line| line.rank));
        if let Subject::Death(victim) = subject {
            self.last_death = Some(lines[0].time_us);
            return death(victim, lines);
        }
        match lines[0].what {
            What::Start { size, ref level, .. } => {
                let (mut hosts, mut all_rails) = (Vec::new(), Vec::new());
                for line in lines {
                    if let What::Start { host, rails, .. } = &line.what {
                        hosts.push(host.as_str());
                        all_rails.extend(rails.iter().map(String::as_str));
                    }
                }
                let rails = if all_rails.is_empty() { "none".into() } else { list(all_rails) };
                if let Subject::Start(Some(_)) = subject {
                    return format!(
                        "{who} joined the running job on {} (rails {rails})",
                        list(hosts)
                    );
                }
                format!("{who} of {size} started on {} (level {level}; rails {rails})", list(hosts))
            }
            What::Excluded => format!("{who} learnt of being excluded from the job"),
            What::Abort { code, communicator } => {
                let scope = communicator.map(|id| format!(" on {}", self.communicator(id)));
                format!("{who} called abort{} with code {code}", scope.unwrap_or_default())
            }
            What::Fatal { ref reason, peer } => match (reason.as_str(), peer) {
                ("death", Some(peer)) => format!("{who} ended the job, because rank {peer} died"),
                ("silence", Some(peer)) => {
                    format!("{who} ended the job, because rank {peer} was out of reach")
                }
                _ => format!("{who} ended the job: {}", reason.replace('_', " ")),
            },
            What::Revoke { communicator, peer } => {
                let cause = peer.map(|peer| format!(" by the death of rank {peer}"));
                let (name, cause) = (self.communicator(communicator), cause.unwrap_or_default());
                format!("{name} was revoked{cause} ({})", witnesses(lines))
            }
            What::Reset { communicator, peer } => {
                let name = self.communicator(communicator);
                format!("{name} was reset by the death of rank {peer} ({})", witnesses(lines))
            }
            What::Shrink { communicator, successor, survivors } => {
                let (old, new) = (self.communicator(communicator), self.communicator(successor));
                format!("{old} was shrunk to {new}{}", self.repair(survivors, "rank", lines))
            }
            What::Rebuild { communicator, successor, replaced } => {
                let (old, new) = (self.communicator(communicator), self.communicator(successor));
                format!("{old} was rebuilt as {new}{}", self.repair(replaced, "replacement", lines))
            }
            What::Recover { communicator, epoch, survivors } => {
                let name = self.communicator(communicator);
                format!(
                    "{name} was recovered into epoch {epoch}{}",
                    self.repair(survivors, "rank", lines)
                )
            }
            What::Dropped { .. } => {
                let dropped = lines.iter().fold(0_u64, |sum, line| match line.what {
                    What::Dropped { count } => sum.saturating_add(count),
                    _ => sum,
                });
                let dropped = count(dropped as usize, "line");
                format!("{who} dropped {dropped} from here on, because the file was too slow")
            }
            What::End { status, .. } => format!("the job ended with status {status}"),
            _ => format!("{who} finalized"),
        }
    }

    fn repair(&self, number: u32, noun: &str, lines: &[&Line]) -> String {
        let since = self.last_death.map(|death| duration(lines[0].time_us - death));
        let since = since.map(|time| format!(", {time} after the last death")).unwrap_or_default();
        format!(" with {}{since} ({})", count(number as usize, noun), witnesses(lines))
    }
}

fn death(victim: u32, lines: &[&Line]) -> String {
    let (mut told, mut learners, mut evidences, mut abort) = (None, Vec::new(), Vec::new(), None);
    for &line in lines {
        match &line.what {
            What::Exit { message, .. } => told = Some(message.clone()),
            What::Death { evidence, code, .. } => {
                learners.push(line);
                evidences.push(evidence.as_str());
                abort = abort.or(*code);
            }
            _ => {}
        }
    }
    let fate = told.unwrap_or_else(|| match abort {
        Some(code) => format!("rank {victim} was aborted with code {code}"),
        None if evidences.contains(&"proof") => format!("rank {victim} died"),
        None if evidences.contains(&"vote") => format!("rank {victim} was silent, and voted out"),
        None => format!("rank {victim} was lost"),
    });
    if learners.is_empty() {
        return fate;
    }
    format!("{fate} (known by {}; {})", list(evidences), witnesses(&learners))
}

/// Who saw it, and the first and the last to.
fn witnesses(lines: &[&Line]) -> String {
    let who = ranks(lines.iter().filter_map(|line| line.rank));
    let [first, .., last] = lines else { return who };
    let lag = duration(last.time_us - first.time_us);
    format!("{who}: first {}, last {} after {lag}", ranks(first.rank), ranks(last.rank))
}

fn network(spells: &[Spell]) -> String {
    let Span { rank, peer, ref trouble, start, .. } = spells[0].first;
    let pair = format!("ranks {} and {}", rank.min(peer), rank.max(peer));
    let what = match trouble {
        Trouble::Break => format!("the connection between {pair} broke"),
        Trouble::Outage => format!("{pair} had no way to each other"),
        Trouble::Detour(way) => format!("the link between {pair} failed, and traffic went {way}"),
        Trouble::Degradation(how) => format!("the way between {pair} was degraded ({how})"),
        Trouble::Partition => format!("a partition cut {}", sides(&spells[0])),
    };
    let last = &spells[spells.len() - 1];
    let often = format!("{} times in {}", spells.len(), duration(last.end - start));
    match (spells.len(), trouble) {
        (1, Trouble::Break) => what,
        (_, Trouble::Break) => format!("{what} {often}"),
        (1, _) => format!("{what} for {}, {}", duration(last.length()), ending(last.ending)),
        _ => format!("{what} {often}: {}", lengths(spells.iter())),
    }
}

/// Ranks that miss the same peer are told together, from rank 0's side on.
fn sides(partition: &Spell) -> String {
    let mut by_peer = BTreeMap::<u32, Vec<u32>>::new();
    partition.peers.iter().for_each(|(&rank, &peer)| by_peer.entry(peer).or_default().push(rank));
    let mut sides = Vec::from_iter(by_peer);
    sides.sort_by_key(|(_, side)| side[0]);
    let tell = |(peer, side)| format!("{} off from the side of rank {peer}", ranks(side));
    Vec::from_iter(sides.into_iter().map(tell)).join(" and ")
}

pub fn ending(ending: Ending) -> String {
    match ending {
        Ending::Repaired => "until it was repaired".into(),
        Ending::Moved => "until it took another way".into(),
        Ending::Lost(rank) => format!("until rank {rank} was lost"),
        Ending::Never => "with no repair".into(),
    }
}

fn lengths<'a>(spells: impl Iterator<Item = &'a Spell> + Clone) -> String {
    let lengths = spells.map(Spell::length);
    let (total, longest) = (lengths.clone().fold(0, u64::saturating_add), lengths.max());
    format!("{} in all, {} at most", duration(total), duration(longest.unwrap_or(0)))
}

fn summary(job: &Job, story: &[Happening]) -> String {
    let (mut dead, mut spells, mut finalized) = (BTreeSet::new(), Vec::new(), 0);
    let (mut aborts, mut revokes, mut repairs) = (0, 0, 0);
    for happening in story {
        match happening {
            Happening::Moment(Subject::Death(rank) | Subject::Fatal(Some(rank)), _) => {
                dead.insert(*rank);
            }
            Happening::Moment(Subject::Finalize(_), lines) => finalized += lines.len(),
            Happening::Moment(Subject::Abort(..), _) => aborts += 1,
            Happening::Moment(Subject::Revoke(_), _) => revokes += 1,
            Happening::Moment(Subject::Successor(_) | Subject::Recover(..), _) => repairs += 1,
            Happening::Moment(..) => {}
            Happening::Network(run) => spells.extend(run),
        }
    }
    let mut parts =
        vec![format!("{} started, {finalized} finalized", count(job.hosts().len(), "rank"))];
    parts.push(if dead.is_empty() { "none lost".into() } else { format!("{} lost", ranks(dead)) });
    let counts = [(aborts, "abort"), (revokes, "revoke"), (repairs, "communicator repair")];
    parts.extend(counts.into_iter().filter(|it| it.0 > 0).map(|(number, it)| count(number, it)));
    if spells.is_empty() {
        parts.push("no network faults".into());
    }
    spells.sort_by_key(|spell| &spell.first.trouble);
    for alike in spells.chunk_by(|one, next| one.first.trouble.noun() == next.first.trouble.noun())
    {
        let trouble = &alike[0].first.trouble;
        let number = count(alike.len(), trouble.noun());
        parts.push(match (alike, trouble) {
            (_, Trouble::Break) => number,
            ([only], _) => format!("{number} ({})", duration(only.length())),
            _ => format!("{number} ({})", lengths(alike.iter().copied())),
        });
    }
    let length = job.lines.last().map_or(0, |line| line.time_us - job.origin());
    format!("Summary of {}: {}.", duration(length), parts.join("; "))
}
