//! Runs a launcher in a directory of its own, under a time limit.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

const STAUNCH: &str = env!("CARGO_BIN_EXE_staunch");
const TIME_LIMIT: Duration = Duration::from_secs(60);

pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < TIME_LIMIT, "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// A process's state letter, or `None` once it has been reaped.
pub fn state(pid: Pid) -> Option<char> {
    fs::read_to_string(format!("/proc/{pid}/stat")).ok()?.rsplit(") ").next()?.chars().next()
}

pub fn has_ended(pid: Pid) -> bool {
    matches!(state(pid), None | Some('Z'))
}

pub fn sorted(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines
}

/// The command for a job whose ranks run `script`.
pub fn job(ranks: u32, script: &str) -> Command {
    let mut command = Command::new(STAUNCH);
    command.args(["run", "-n", &ranks.to_string(), "sh", "-c", &format!(". ./rank.sh; {script}")]);
    command
}

/// A shell command line, in which `$STAUNCH` is the launcher.
pub fn shell(line: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", line]).env("STAUNCH", STAUNCH);
    command
}

pub fn run(ranks: u32, script: &str) -> Outcome {
    Running::start(job(ranks, script)).finish()
}

pub fn run_shell(line: &str) -> Outcome {
    Running::start(shell(line)).finish()
}

pub struct Running {
    pub child: Child,
    directory: TempDir,
}

impl Running {
    pub fn start(command: Command) -> Self {
        Self::start_with(command, |command| command.process_group(0))
    }

    /// `adjust` can replace the standard streams, which are `/dev/null` and the files `out` and `err`.
    pub fn start_with(
        mut command: Command,
        adjust: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Self {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join("rank.sh"), include_str!("rank.sh")).unwrap();
        let file = |name| File::create(directory.path().join(name)).unwrap();
        command
            .current_dir(&directory)
            .stdin(Stdio::null())
            .stdout(file("out"))
            .stderr(file("err"));
        Self { child: adjust(&mut command).spawn().unwrap(), directory }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn create(&self, name: &str) {
        File::create(self.path(name)).unwrap();
    }

    /// Waits for a script to `mark` this name, and gives the process id.
    pub fn marked(&self, name: &str) -> Pid {
        wait_until(&format!("{name} is marked"), || self.path(name).exists());
        Pid::from_raw(self.read(name).trim().parse().unwrap()).unwrap()
    }

    /// Waits until these ranks are `idle`, and gives their process ids.
    pub fn idle<const N: usize>(&self) -> [Pid; N] {
        std::array::from_fn(|rank| self.marked(&format!("ready{rank}")))
    }

    pub fn await_lines(&self, name: &str, count: usize) {
        wait_until(&format!("{name} has {count} lines"), || {
            self.read(name).lines().count() >= count
        });
    }

    pub fn finish(&mut self) -> Outcome {
        wait_until("the launcher exits", || self.child.try_wait().unwrap().is_some());
        let status = self.child.wait().unwrap().code().expect("the launcher was killed");
        Outcome { status, out: self.read("out"), err: self.read("err") }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            // The group holds the launcher even under a shell, and the job dies with the launcher.
            let _ = rustix::process::kill_process_group(self.pid(), Signal::KILL);
            let _ = self.child.wait();
        }
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl Outcome {
    /// Checks the status, and the launcher's own lines, less their prefix and process ids.
    #[track_caller]
    pub fn expect(&self, status: i32, messages: &[&str]) -> &Self {
        let without_pid = |line: &str| match line.split_once(" (pid ") {
            Some((before, rest)) => format!("{before}{}", rest.split_once(')').unwrap().1),
            None => line.into(),
        };
        let said: Vec<_> = self
            .err
            .lines()
            .filter_map(|line| line.strip_prefix("staunch: "))
            .map(without_pid)
            .collect();
        assert_eq!(said, messages, "{self:?}");
        assert_eq!(self.status, status, "{self:?}");
        self
    }
}
