//! Witnesses, with real processes. Rank 0 asks about rank 1, by each way that there is to ask.

#[path = "../run/harness.rs"]
#[expect(dead_code, reason = "the launcher's tests use the rest")]
mod harness;

mod guard;
mod rank;
mod start;
mod testimony;

use std::process::{Command, exit};
use std::{env, thread};

use harness::{Outcome, Running};

const IS_RANK: &str = "STAUNCH_TEST_IS_RANK";

/// Who judges rank 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Judge {
    Peer,
    Launcher,
    Guard,
}

/// Runs `body` and exits, if this process is a rank.
fn as_rank(body: impl FnOnce()) {
    if env::var_os(IS_RANK).is_some() {
        body();
        exit(0);
    }
}

/// A job of two ranks that run the current test, each through `script`, which gets it as `"$@"`.
fn job(script: &str) -> Command {
    job_of(2, script)
}

fn job_of(ranks: usize, script: &str) -> Command {
    let test = thread::current().name().expect("a test's thread has its name").to_owned();
    let mut command = Command::new(env!("CARGO_BIN_EXE_staunch"));
    command
        .args(["run", "-n", &ranks.to_string(), "sh", "-c", script, "sh"])
        .arg(env::current_exe().unwrap())
        .args([&test, "--exact", "--nocapture", "--quiet"])
        .envs([(IS_RANK, "1"), ("STAUNCH", env!("CARGO_BIN_EXE_staunch"))]);
    command
}

/// Hides the launcher's own witness, so that the guard does its work.
const GUARD: &str = r#"env -u STAUNCH_WITNESS "$STAUNCH" guard"#;

impl Judge {
    const ALL: [Self; 3] = [Self::Peer, Self::Launcher, Self::Guard];

    fn job(self) -> Command {
        let mut command = match self {
            Self::Guard => {
                job(&format!(r#"{GUARD} "$@" 2>guard-said$PMI_RANK; echo $? >status$PMI_RANK"#))
            }
            _ => job(r#"exec "$@""#),
        };
        command.envs((self != Self::Peer).then_some((rank::APART, "1")));
        command
    }

    /// Checks that rank 0 passed, and that rank 1's witness said just this of it.
    #[track_caller]
    fn expect(self, line: Option<&str>) {
        let mut running = Running::start(self.job());
        let mut outcome = running.finish();
        if self == Self::Guard {
            let err = running.read("guard-said0") + &running.read("guard-said1");
            assert_eq!(running.read("status0") + &running.read("status1"), "0\n0\n", "{err}");
            outcome = Outcome { err, ..outcome };
        }
        outcome.expect(0, line.as_slice());
    }
}
