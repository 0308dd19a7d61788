//! A client's timeout, in a process that is stopped for longer than it.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use staunch_pmi::Client;

const TIMEOUT: Duration = Duration::from_secs(2);

#[test]
fn time_spent_suspended_does_not_count() {
    if std::env::var_os("STAUNCH_TEST_AS_RANK").is_some() {
        let client = Client::from_env().unwrap().unwrap();
        client.set_timeout(Some(TIMEOUT));
        return client.barrier().unwrap();
    }
    let (ours, mut launcher) = UnixStream::pair().unwrap();
    launcher.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let replies =
        "cmd=response_to_init\ncmd=maxes keylen_max=64 vallen_max=64\ncmd=my_kvsname kvsname=k\n";
    launcher.write_all(replies.as_bytes()).unwrap();
    let mut rank = Command::new(std::env::current_exe().unwrap())
        .envs([
            ("STAUNCH_TEST_AS_RANK", "1"),
            ("PMI_FD", "0"),
            ("PMI_RANK", "0"),
            ("PMI_SIZE", "2"),
        ])
        .stdin(OwnedFd::from(ours))
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    assert!(BufReader::new(&launcher).lines().any(|line| line.unwrap() == "cmd=barrier_in"));

    for (signal, time) in [(Signal::STOP, TIMEOUT * 9 / 8), (Signal::CONT, TIMEOUT / 16)] {
        kill_process(Pid::from_child(&rank), signal).unwrap();
        sleep(time);
    }
    launcher.write_all(b"cmd=barrier_out\n").unwrap();
    assert!(rank.wait().unwrap().success());
}
