//! What real jobs record, as the account and the Chrome trace show it.

use std::fs;
use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::process::Command;

use rustix::net::{AddressFamily, SocketType, connect_unspec, getpeername, sockopt};
use serde_json::Value;
use staunch::Level;
use tempfile::TempDir;

use crate::harness::{Program, checked};
use crate::rank::*;

struct Timeline(TempDir);

impl Timeline {
    fn of(program: &Program, name: &str) -> (Self, Program) {
        let directory = tempfile::tempdir().unwrap();
        let program = program.with("STAUNCH_TIMELINE", directory.path().join(name).display());
        (Self(directory), program)
    }

    fn files(&self) -> Vec<PathBuf> {
        fs::read_dir(&self.0).unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    fn show(&self) -> Shown {
        let chrome = tempfile::NamedTempFile::new().unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_staunch"));
        command.args(["timeline", "--chrome"]).arg(chrome.path()).args(self.files());
        let output = command.output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
        let trace: Value = serde_json::from_slice(&fs::read(chrome).unwrap()).unwrap();
        let events = trace["traceEvents"].as_array().unwrap().clone();
        let account = String::from_utf8(output.stdout).unwrap();
        println!("{account}");
        Shown { account, events }
    }
}

struct Shown {
    account: String,
    events: Vec<Value>,
}

impl Shown {
    /// Each is in the account once, in this order.
    #[track_caller]
    fn tells(&self, phrases: &[&str]) {
        let mut rest = self.account.as_str();
        for phrase in phrases {
            assert_eq!(self.account.matches(phrase).count(), 1, "{phrase}");
            rest = rest.split_once(phrase).unwrap_or_else(|| panic!("{phrase} is early")).1;
        }
    }

    /// The rank in the name of the row of each such event.
    fn rows_with(&self, name: &str) -> Vec<usize> {
        let row = |event: &Value| {
            let names = |it: &&Value| it["name"] == "thread_name" && it["tid"] == event["tid"];
            let name = self.events.iter().find(names).unwrap()["args"]["name"].as_str().unwrap();
            name.split(' ').nth(1).unwrap().parse().unwrap()
        };
        self.events.iter().filter(|event| event["name"] == name).map(row).collect()
    }
}

#[test]
fn a_kill_and_its_repairs_are_told_once_from_one_file_or_many() {
    let program = Program::new(|job| {
        let world = job.world();
        let doomed = world.duplicate().unwrap();
        meet_and_kill(&world, 2);
        await_death(&world, 2);
        // It is freed at once, which must not lose its lines.
        doomed.revoke();
        drop((doomed.shrink().unwrap(), doomed));
        world.recover().unwrap();
    });
    for (name, files) in [("all", 1), ("rank-%r", 4)] {
        let (timeline, program) = Timeline::of(&program, name);
        program.run(4).expect_survival(&[2]);
        assert_eq!(timeline.files().len(), files);
        let shown = timeline.show();
        shown.tells(&[
            "ranks 0-3 of 4 started on",
            ") was killed by SIGKILL (known by proof",
            "communicator 1 was revoked (ranks 0-1,3: first rank",
            "communicator 1 was shrunk to communicator 2 with 3 ranks",
            "the world was recovered into epoch 1 with 3 ranks",
            "ranks 0-1,3 finalized",
            "the job ended with status 0",
            "4 ranks started, 3 finalized; rank 2 lost; 1 revoke; 2 communicator repairs",
        ]);
        assert_eq!(shown.rows_with("start"), [0, 1, 2, 3]);
        assert_eq!(shown.rows_with("death"), [2]);
        for name in ["learnt of the death of rank 2", "revoke", "shrink", "recover", "finalize"] {
            assert_eq!(shown.rows_with(name), [0, 1, 3], "{name}");
        }
    }
}

#[test]
fn jobs_that_end_by_a_death_and_by_an_abort_share_a_file() {
    let program = Program::bare(|| {
        let job = checked(staunch::init_ft(Level::Fatal));
        if job.world().rank() == 1 {
            compute_until("0");
            crate::harness::setting("ABORT").map_or_else(|| die(), |code| job.abort(code))
        }
        mark("0");
        compute_for_ever();
    });
    let (timeline, program) = Timeline::of(&program, "all");
    program.run(2).expect(137, &["rank 1 was killed by SIGKILL"]);
    program.with("ABORT", 7).run(2).expect(7, &["rank 1 aborted the job with code 7"]);
    let shown = timeline.show();
    shown.tells(&[
        "was killed by SIGKILL",
        "the job ended with status 137",
        "2 ranks started, 0 finalized; rank 1 lost",
        "\n\nJob ",
        "rank 1 called abort with code 7",
        "the job ended with status 7",
        "2 ranks started, 0 finalized; none lost; 1 abort",
    ]);
    assert_eq!([shown.rows_with("death"), shown.rows_with("abort")], [[1], [1]]);
}

/// Has the kernel reset this process's own TCP connections.
fn reset_connections() {
    for entry in fs::read_dir("/proc/self/fd").unwrap().flatten() {
        let number = entry.file_name().to_str().unwrap().parse().unwrap();
        // SAFETY: if the keeper closes it meanwhile, the calls fail or reset its successor.
        let fd = unsafe { BorrowedFd::borrow_raw(number) };
        let is_ip =
            matches!(sockopt::socket_domain(fd), Ok(AddressFamily::INET | AddressFamily::INET6));
        if is_ip && sockopt::socket_type(fd) == Ok(SocketType::STREAM) && getpeername(fd).is_ok() {
            _ = connect_unspec(fd);
        }
    }
}

#[test]
fn a_hundred_resets_are_one_line() {
    let program = Program::bare(|| {
        let job = staunch::init().unwrap();
        let world = job.world();
        for _ in 0..100 {
            assert_works(&world);
            if world.rank() == 0 {
                reset_connections();
            }
        }
        assert_works(&world);
        job.finalize().unwrap();
    });
    let program = program.with("STAUNCH_RAILS", "tcp").with("STAUNCH_INTERFACE", "lo");
    let (timeline, program) = Timeline::of(&program, "all");
    program.run(2).expect_survival(&[]);
    let shown = timeline.show();
    shown.tells(&["rails tcp", "the connection between ranks 0 and 1 broke ", "none lost"]);
    assert!(shown.rows_with("broken connection to rank 1").len() >= 100);
    assert!(shown.account.lines().count() < 12);
}

#[test]
fn a_full_disk_is_one_warning_from_each_process_and_the_job_goes_on() {
    let program = Program::new(|job| assert_works(&job.world().shrink().unwrap()));
    let warning = "cannot write the timeline /dev/full: No space left on device (os error 28); \
        it may lack some lines";
    program.with("STAUNCH_TIMELINE", "/dev/full").run(2).expect(0, &[warning; 3]).expect_passed(2);
}
