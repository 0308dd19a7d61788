//! What `/proc` says of a process.

use std::{fs, io};

use rustix::io::Errno;
use rustix::process::{Pid, getpid};

/// Some fields of `/proc/PID/stat`.
#[derive(Debug)]
pub struct Stat {
    /// How many threads it has. The first counts until the process is reaped.
    pub threads: u32,
    /// Known once its first thread has ended.
    pub wait_status: Option<i32>,
    /// By a signal or a debugger.
    pub is_stopped: bool,
    /// `None` if that is outside the PID namespace.
    pub parent: Option<Pid>,
    /// When it started, which tells it from other holders of its id. An `exec` does not change it.
    pub start_ticks: u64,
}

impl Stat {
    /// That of the process which has this id now.
    pub fn read(pid: Pid) -> io::Result<Self> {
        Self::of(pid)
    }

    pub(super) fn of(process: impl std::fmt::Display) -> io::Result<Self> {
        Self::parse(&fs::read(format!("/proc/{process}/stat"))?).ok_or_else(|| Errno::SRCH.into())
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        // The second field is a name in brackets, which may hold any byte.
        let after_name = str::from_utf8(bytes.rsplit(|&byte| byte == b')').next()?).ok()?;
        let fields: Vec<_> = after_name.split_ascii_whitespace().collect();
        // Numbered as in proc(5).
        let field = |number: usize| fields.get(number - 3).copied();
        let has_ended = matches!(field(3)?, "Z" | "X");
        Some(Self {
            threads: field(20)?.parse().ok()?,
            wait_status: field(52).filter(|_| has_ended).and_then(|text| text.parse().ok()),
            is_stopped: matches!(field(3)?, "T" | "t"),
            parent: Pid::from_raw(field(4)?.parse().ok()?),
            start_ticks: field(22)?.parse().ok()?,
        })
    }

    /// Whether `/proc` is mounted for this PID namespace. Another's ids mean other processes here.
    pub fn is_available() -> bool {
        fs::read_link("/proc/self").is_ok_and(|pid| *pid == *getpid().to_string())
    }
}
