//! A launcher on a controlling terminal.

use std::fs::File;
use std::io::Write;
use std::os::unix::process::CommandExt;

use rustix::process::{ioctl_tiocsctty, setsid};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};

use crate::harness::{Running, job, shell, state, wait_until};

fn start_on_terminal(command: std::process::Command) -> (Running, File) {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let keyboard = openpt(flags).unwrap();
    unlockpt(&keyboard).unwrap();
    let terminal = ioctl_tiocgptpeer(&keyboard, flags).unwrap();
    let take_terminal = || {
        // SAFETY: the default action runs no code of ours. The tests themselves may be under `nohup`.
        unsafe { libc::signal(libc::SIGHUP, libc::SIG_DFL) };
        Ok(setsid().and_then(|_| ioctl_tiocsctty(rustix::stdio::stdin()))?)
    };
    // SAFETY: the closure only makes system calls.
    let running = Running::start_with(command, |command| unsafe {
        command.stdin(terminal).pre_exec(take_terminal)
    });
    (running, keyboard.into())
}

#[test]
fn typed_lines_and_end_of_file_reach_rank_zero() {
    let (mut running, mut keyboard) = start_on_terminal(job(2, "sed s/^/$PMI_RANK:/"));
    keyboard.write_all(b"one\ntwo\n\x04").unwrap();
    assert_eq!(running.finish().expect(0, &[]).out, "0:one\n0:two\n");
}

#[test]
fn the_interrupt_key_reaches_each_rank_once() {
    let (mut running, mut keyboard) = start_on_terminal(job(
        2,
        "trap 'echo got; exit' INT; mark ready$PMI_RANK; while :; do :; done",
    ));
    running.idle::<2>();
    keyboard.write_all(b"\x03").unwrap();
    assert_eq!(running.finish().out, "got\ngot\n");
}

#[test]
fn a_hangup_ends_the_job() {
    let (mut running, keyboard) = start_on_terminal(job(2, "idle"));
    running.idle::<2>();
    drop(keyboard);
    running.finish().expect(129, &[]);
}

#[test]
fn a_background_job_runs_on_and_leaves_the_keyboard_alone() {
    let line = r#". ./rank.sh; set -m
                  "$STAUNCH" run -n 1 sh -c '. ./rank.sh; mark ready0; read -r line; echo rank $line' &
                  mark launcher $!; read -r line; echo shell $line; fg >/dev/null"#;
    let (mut running, mut keyboard) = start_on_terminal(shell(line));
    running.idle::<1>();
    let launcher = running.marked("launcher");
    wait_until("the launcher waits", || state(launcher) == Some('S'));
    keyboard.write_all(b"first\nsecond\n").unwrap();
    assert_eq!(running.finish().expect(0, &[]).out, "shell first\nrank second\n");
}
