//! Reads files that may be damaged, and sorts their lines into jobs.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use serde_json::Value;
use staunch_runtime::timeline::{Line, VERSION, What};

use super::{Error, say};

/// Warnings for one file. The rest are only counted.
const MOST_WARNINGS: usize = 20;
/// Far longer than any line that Staunch writes.
const LONGEST_LINE: u64 = 1 << 20;
const LINE_START: &[u8] = br#"{"version":"#;

/// One job's lines, in order of time. There is at least one.
pub struct Job {
    /// `None` if only the launcher wrote.
    pub id: Option<String>,
    pub lines: Vec<Line>,
}

impl Job {
    pub fn origin(&self) -> u64 {
        self.lines[0].time_us
    }

    pub fn name(&self) -> String {
        self.id.as_ref().map_or("A job that no rank joined".into(), |id| format!("Job {id}"))
    }

    /// The host of each rank that started.
    pub fn hosts(&self) -> BTreeMap<u32, &str> {
        let hosts = self.lines.iter().filter_map(|line| match &line.what {
            What::Start { host, .. } => Some((line.rank?, host.as_str())),
            _ => None,
        });
        hosts.collect()
    }
}

pub fn jobs(files: &[PathBuf]) -> Result<Vec<Job>, Error> {
    let (mut lines, mut problems, mut seen) = (Vec::new(), 0, BTreeSet::new());
    for path in files.iter().filter(|path| seen.insert(path.canonicalize().unwrap_or(path.into())))
    {
        problems += read(path, &mut lines).map_err(|cause| Error::Read(path.clone(), cause))?;
    }
    if lines.is_empty() && problems > 0 {
        return Err(Error::NoTimeline);
    }
    lines.retain(|line| line.what != What::Unknown);
    lines.sort_by_key(|line| line.time_us);
    Ok(sort_into_jobs(lines))
}

/// Gives the number of lines that had a problem.
fn read(path: &Path, lines: &mut Vec<Line>) -> io::Result<usize> {
    let mut file = BufReader::new(File::open(path)?);
    let (mut bytes, mut problems, mut has_crlf) = (Vec::new(), 0, false);
    for number in 1_u64.. {
        bytes.clear();
        if file.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut bytes)? == 0 {
            break;
        }
        if bytes.len() as u64 == LONGEST_LINE && !bytes.ends_with(b"\n") {
            file.skip_until(b'\n')?;
        }
        let (line, mut problem) = match parse(&bytes) {
            Ok(line) => (Some(line), None),
            Err(problem) => match salvage(&bytes) {
                Some(line) => {
                    (Some(line), Some("begins with a torn line; the rest was read".into()))
                }
                None => (None, Some(problem + ", and was skipped")),
            },
        };
        if problem.is_none() && bytes.ends_with(b"\r\n") && !std::mem::replace(&mut has_crlf, true)
        {
            problem = Some("ends in CRLF; it and others like it were read".into());
        }
        lines.extend(line);
        if let Some(problem) = problem {
            problems += 1;
            if problems <= MOST_WARNINGS {
                say(format_args!("{}: line {number} {problem}", path.display()));
            }
        }
    }
    if let Some(more @ 1..) = problems.checked_sub(MOST_WARNINGS) {
        say(format_args!("{}: {more} more lines are damaged", path.display()));
    }
    Ok(problems)
}

fn parse(bytes: &[u8]) -> Result<Line, String> {
    let value: Value = serde_json::from_slice(bytes).map_err(|error| match () {
        () if bytes.trim_ascii().is_empty() => "is blank",
        () if error.is_eof() || bytes.starts_with(LINE_START) => "is torn",
        () => "is not JSON",
    })?;
    if let Some(version) = value["version"].as_u64().filter(|&it| it > VERSION.into()) {
        return Err(format!("has version {version}, which needs a later Staunch"));
    }
    serde_json::from_value(value).map_err(|error| format!("is not a timeline's ({error})"))
}

/// A torn line has no end, so the next append joins it.
fn salvage(bytes: &[u8]) -> Option<Line> {
    let start = bytes.windows(LINE_START.len()).rposition(|window| window == LINE_START)?;
    parse(&bytes[start..]).ok()
}

/// A launcher's line has no id. It goes with the job that started that process, or else with the
/// latest, unless that has ended.
fn sort_into_jobs(lines: Vec<Line>) -> Vec<Job> {
    let mut jobs: Vec<Job> = Vec::new();
    let (mut by_id, mut by_process, mut running) = (HashMap::new(), HashMap::new(), None);
    for line in lines {
        let process = match line.what {
            What::Start { pid, .. } | What::Exit { pid, .. } => line.rank.zip(Some(pid)),
            What::End { pid, .. } => Some(0).zip(pid),
            _ => None,
        };
        let known = match &line.job {
            Some(id) => by_id.get(id),
            None => process.and_then(|it| by_process.get(&it)).or(running.as_ref()),
        };
        let index = known.copied().unwrap_or(jobs.len());
        if index == jobs.len() {
            jobs.push(Job { id: line.job.clone(), lines: Vec::new() });
            by_id.extend(line.job.clone().map(|id| (id, index)));
            running = Some(index);
        }
        if let What::End { .. } = line.what {
            running.take_if(|running| *running == index);
            // A later job, as in a container, may have the same pids.
            by_process.retain(|_, job| *job != index);
        } else {
            by_process.extend(process.map(|it| (it, index)));
        }
        jobs[index].lines.push(line);
    }
    jobs
}
