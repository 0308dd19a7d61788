//! `staunch doctor`: what a job would find on this host, and what to do about what is wrong.

mod checks;

use std::io::{self, Write};
use std::process::ExitCode;

use serde::Serialize;

/// Of the JSON. It grows only if a change would mislead an earlier reader.
const VERSION: u32 = 1;

#[derive(clap::Args)]
pub struct Arguments {
    /// Print one JSON object instead
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Ok,
    /// Not here, and not needed.
    Absent,
    /// Jobs run, but slower or smaller than they could.
    Warning,
    /// Jobs would not start, or would not do as they were told.
    Problem,
}

#[derive(Serialize)]
struct Finding {
    topic: &'static str,
    name: String,
    verdict: Verdict,
    detail: String,
    fix: Option<&'static str>,
}

#[derive(Serialize)]
struct Report {
    version: u32,
    staunch: &'static str,
    host: String,
    findings: Vec<Finding>,
}

impl Arguments {
    pub fn run(self) -> ExitCode {
        let host = rustix::system::uname().nodename().to_string_lossy().into();
        let (staunch, findings) = (env!("CARGO_PKG_VERSION"), checks::all());
        let report = Report { version: VERSION, staunch, host, findings };
        let text = match self.json {
            true => serde_json::to_string(&report).expect("it has only strings and numbers") + "\n",
            false => report.table(),
        };
        // In one write, so that the reports of several hosts do not mix.
        let is_written = io::stdout().write_all(text.as_bytes()).is_ok();
        u8::from(!is_written || report.count(Verdict::Problem) > 0).into()
    }
}

impl Report {
    fn count(&self, verdict: Verdict) -> usize {
        self.findings.iter().filter(|finding| finding.verdict == verdict).count()
    }

    fn table(&self) -> String {
        let mut text = format!("Staunch {} on {}\n", self.staunch, self.host);
        let width = self.findings.iter().map(|it| it.name.len()).max().unwrap_or(0);
        for group in self.findings.chunk_by(|one, next| one.topic == next.topic) {
            text += &format!("\n{}\n", group[0].topic);
            for Finding { name, verdict, detail, fix, .. } in group {
                let verdict = match verdict {
                    Verdict::Ok => "ok",
                    Verdict::Absent => "absent",
                    Verdict::Warning => "WARNING",
                    Verdict::Problem => "PROBLEM",
                };
                text += &format!("  {verdict:7}  {name:width$}  {detail}\n");
                text.extend(fix.map(|fix| format!("  {:7}  {:width$}  fix: {fix}\n", "", "")));
            }
        }
        let (problems, warnings) = (self.count(Verdict::Problem), self.count(Verdict::Warning));
        text + &format!("\nproblems: {problems}, warnings: {warnings}\n")
    }
}
