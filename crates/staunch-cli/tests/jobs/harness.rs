//! Starts the current test as the ranks of a job, in a directory of its own, under a time limit.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::str::FromStr;
use std::time::{Duration, Instant};
use std::{env, fmt, panic, process, thread};

use staunch::{Job, Level};
use tempfile::TempDir;

/// What a rank prints when it has got to the end of its program.
const PASSED: &str = "this rank has passed";
const IS_RANK: &str = "STAUNCH_TEST_IS_RANK";
const POLL: Duration = Duration::from_millis(5);

pub fn setting<T: FromStr>(name: &str) -> Option<T> {
    let text = env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} cannot be `{text}`")))
}

/// The rail under test.
pub fn rail() -> String {
    setting("STAUNCH_RAILS").unwrap_or("shm".into())
}

/// A size or a count, reduced for a slow machine.
pub fn scaled(full: usize) -> usize {
    let default = if env::var_os("RXE_GUEST").is_some() { 5 } else { 100 };
    (full * setting("STAUNCH_TEST_SCALE").unwrap_or(default)).div_ceil(100)
}

/// Runs `body` on every rank of a job of each size, in which no one may die.
pub fn run(sizes: &[usize], body: impl FnOnce(&Job)) {
    let program = Program::new(body);
    for &ranks in sizes {
        program.run(ranks).expect_survival(&[]);
    }
}

/// What the ranks do. A test makes one before all else: in a rank, that runs it and exits.
#[derive(Clone)]
pub struct Program {
    environment: Vec<(&'static str, String)>,
    /// What starts each rank.
    wrapper: Vec<String>,
}

impl Program {
    /// `body` runs between init and finalize.
    pub fn new(body: impl FnOnce(&Job)) -> Self {
        Self::at(Level::Return, body)
    }

    pub fn at(level: Level, body: impl FnOnce(&Job)) -> Self {
        Self::bare(|| {
            let job = checked(staunch::init_ft(level));
            body(&job);
            job.finalize().unwrap();
        })
    }

    /// `body` joins the job itself.
    pub fn bare(body: impl FnOnce()) -> Self {
        if env::var_os(IS_RANK).is_some() {
            // A failed check on any thread ends the rank. `resume_unwind` panics without this.
            panic::set_hook(Box::new(|panic| {
                eprintln!("rank {} {panic}", crate::rank::number());
                process::exit(101);
            }));
            body();
            println!("{PASSED}");
            process::exit(0);
        }
        let environment = vec![("STAUNCH_RAILS", rail()), (IS_RANK, "1".into())];
        Self { environment, wrapper: Vec::new() }
    }

    /// The same with an environment variable, which ranks can read with [`setting`].
    pub fn with(&self, name: &'static str, value: impl ToString) -> Self {
        let mut program = self.clone();
        program.environment.push((name, value.to_string()));
        program
    }

    /// The same with so many consecutive ranks on each host. Where shm is under test, tcp joins them.
    pub fn on_hosts_of(&self, ranks: usize) -> Self {
        let script = format!("STAUNCH_HOST=$((PMI_RANK / {ranks})) exec \"$0\" \"$@\"");
        let rails = if rail() == "shm" { "shm,tcp".into() } else { rail() };
        Self {
            wrapper: vec!["sh".into(), "-c".into(), script],
            ..self.with("STAUNCH_RAILS", rails)
        }
    }

    pub fn run(&self, ranks: usize) -> Outcome {
        self.start(ranks).finish()
    }

    pub fn start(&self, ranks: usize) -> Running {
        let directory = tempfile::tempdir().unwrap();
        let file = |name| File::create(directory.path().join(name)).unwrap();
        let test = thread::current().name().expect("a test's thread has its name").to_owned();
        let launcher = Command::new(env!("CARGO_BIN_EXE_staunch"))
            .args(["run", "-n", &ranks.to_string()])
            .args(&self.wrapper)
            .arg(env::current_exe().unwrap())
            .args([&test, "--exact", "--include-ignored", "--nocapture", "--quiet"])
            .envs(self.environment.clone())
            .current_dir(&directory)
            .stdin(Stdio::null())
            .stdout(file("out"))
            .stderr(file("err"))
            .spawn()
            .unwrap();
        let limit = Duration::from_secs(setting("STAUNCH_TEST_TIMEOUT").unwrap_or(120));
        let title = format!("{ranks} ranks with {:?}", self.environment);
        Running { launcher, directory, ranks, title, deadline: Instant::now() + limit }
    }
}

/// The job, once it is seen to use the rail under test.
pub fn checked(job: staunch::Result<Job>) -> Job {
    let job = job.unwrap();
    let world = job.world();
    for (_, peer) in world.group().job_ranks().enumerate().filter(|it| it.0 != world.rank()) {
        let used = job.rail_to(peer).unwrap();
        // A new process has no way to one that died before it began.
        if used == "none" && job.replaces().is_some() {
            continue;
        }
        assert!(rail().split(',').any(|listed| listed == used), "{used}");
    }
    job
}

pub struct Running {
    launcher: Child,
    directory: TempDir,
    ranks: usize,
    title: String,
    deadline: Instant,
}

impl Running {
    /// Waits for a rank to [`mark`](crate::rank::mark) this name, and gives its process id.
    pub fn marked(&mut self, name: &str) -> i32 {
        loop {
            let has_exited = self.has_exited();
            if let Some(pid) = marker(&self.directory.path().join(name)) {
                return pid;
            }
            assert!(!has_exited, "no rank marked `{name}`: {}", self.outcome());
            self.pause(POLL);
        }
    }

    /// Makes a mark that the ranks can wait for.
    pub fn mark(&self, name: &str) {
        std::os::unix::fs::symlink("0", self.directory.path().join(name)).unwrap();
    }

    /// Waits until the ranks have added `bytes` to a file, or the job is over. It looks often.
    pub fn await_growth(&mut self, name: &str, bytes: u64) {
        let file = File::open(self.directory.path().join(name)).unwrap();
        let len = || file.metadata().unwrap().len();
        let wanted = len() + bytes;
        while len() < wanted && !self.has_exited() {
            self.pause(Duration::from_micros(50));
        }
    }

    pub fn launcher(&self) -> u32 {
        self.launcher.id()
    }

    /// For each turn of a test's own wait, which has so far `seen` this.
    pub fn assert_running(&mut self, seen: &str) {
        let is_running = !self.has_exited() && Instant::now() < self.deadline;
        assert!(is_running, "saw only:\n{seen}\n{}", self.outcome());
        thread::sleep(10 * POLL);
    }

    pub fn finish(mut self) -> Outcome {
        while !self.has_exited() {
            self.pause(POLL);
        }
        self.outcome()
    }

    fn has_exited(&mut self) -> bool {
        self.launcher.try_wait().unwrap().is_some()
    }

    fn pause(&mut self, time: Duration) {
        assert!(Instant::now() < self.deadline, "timed out: {}", self.outcome());
        thread::sleep(time);
    }

    fn outcome(&mut self) -> Outcome {
        let status = self.launcher.try_wait().unwrap().and_then(|status| status.code());
        let read = |name| fs::read_to_string(self.directory.path().join(name)).unwrap();
        let (out, err) = (read("out"), read("err"));
        Outcome { status, out, err, ranks: self.ranks, title: self.title.clone() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // The job dies with its launcher.
        _ = self.launcher.kill();
        _ = self.launcher.wait();
    }
}

/// The process that has made this mark, if one has.
pub fn marker(path: &Path) -> Option<i32> {
    fs::read_link(path).ok()?.to_str()?.parse().ok()
}

pub struct Outcome {
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
    ranks: usize,
    title: String,
}

impl Outcome {
    /// Checks that just `victims` were killed, and that every other rank passed.
    #[track_caller]
    pub fn expect_survival(&self, victims: &[usize]) -> &Self {
        let lines: Vec<_> =
            victims.iter().map(|rank| format!("rank {rank} was killed by SIGKILL")).collect();
        self.expect(0, &lines).expect_passed(self.ranks - victims.len())
    }

    /// Checks the status, and what the launcher [said](Self::said), in any order.
    #[track_caller]
    pub fn expect(&self, status: i32, lines: &[impl AsRef<str>]) -> &Self {
        let mut expected: Vec<_> = lines.iter().map(AsRef::as_ref).collect();
        expected.sort_unstable();
        let is_expected = self.said() == expected && self.status == Some(status);
        assert!(is_expected, "expected status {status} and {expected:?}: {self}");
        self
    }

    /// The launcher's own lines, sorted and less their process ids.
    pub fn said(&self) -> Vec<String> {
        let without_pid = |line: &str| match line.split_once(" (pid ") {
            Some((before, rest)) => format!("{before}{}", rest.split_once(')').unwrap().1),
            None => line.into(),
        };
        let said = self.err.lines().filter_map(|line| line.strip_prefix("staunch: "));
        let mut said: Vec<_> = said.map(without_pid).collect();
        said.sort_unstable();
        said
    }

    #[track_caller]
    pub fn expect_passed(&self, ranks: usize) -> &Self {
        assert_eq!(self.out.matches(PASSED).count(), ranks, "{self}");
        self
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}, status {:?}", self.title, self.status)?;
        let is_ours = |line: &&str| !line.is_empty() && *line != "running 1 test";
        let mut lines = self.out.lines().chain(self.err.lines()).filter(is_ours);
        lines.try_for_each(|line| writeln!(f, "    {line}"))
    }
}
