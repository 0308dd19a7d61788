//! Names another process without ever mistaking a later holder of its pid for it.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicU64};
use std::{fs, io};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, getpid, pidfd_open, pidfd_send_signal};

use super::board::Slot;

/// Which process holds a slot. What `/proc` would not tell is zero.
#[repr(C)]
pub(crate) struct Identity {
    pid: AtomicI32,
    pid_namespace: AtomicU64,
    start_ticks: AtomicU64,
}

impl Identity {
    /// Records the calling process.
    pub(super) fn publish(&self) {
        let namespace = fs::metadata("/proc/self/ns/pid").map_or(0, |link| link.ino());
        self.pid.store(getpid().as_raw_pid(), Relaxed);
        self.pid_namespace.store(namespace, Relaxed);
        self.start_ticks.store(start_ticks("self").unwrap_or(0), Relaxed);
    }

    /// Its pid, if that means the same to `viewer`.
    pub fn pid_for(&self, viewer: &Self) -> Option<Pid> {
        let namespace = self.pid_namespace.load(Relaxed);
        let shared = namespace != 0 && namespace == viewer.pid_namespace.load(Relaxed);
        Pid::from_raw(self.pid.load(Relaxed).max(0)).filter(|_| shared)
    }
}

/// When a process started. An `exec` does not change it.
fn start_ticks(process: &str) -> io::Result<u64> {
    let stat = fs::read(format!("/proc/{process}/stat"))?;
    // It is field 22, and field 2 is a name in brackets that may hold any bytes.
    let after_name = stat.rsplit(|&byte| byte == b')').next().unwrap_or_default();
    let ticks = String::from_utf8_lossy(after_name).split_whitespace().nth(19).map(str::parse);
    ticks.and_then(Result::ok).ok_or_else(|| Errno::SRCH.into())
}

/// A handle on one process.
pub(super) struct Process(OwnedFd);

impl Process {
    /// The holder of `slot`, or `None` if it has been reaped or `viewer` cannot name it.
    pub fn open(slot: &Slot, viewer: &Slot) -> io::Result<Option<Self>> {
        let Some(pid) = slot.process.pid_for(&viewer.process) else { return Ok(None) };
        let open = || {
            let pidfd = pidfd_open(pid, PidfdFlags::empty())?;
            // If the rank has the pid now, it had it a moment ago.
            let same = slot.life.is_held()
                || start_ticks(&pid.to_string())? == slot.process.start_ticks.load(Relaxed);
            Ok(same.then_some(Self(pidfd)))
        };
        open().or_else(|cause| match Errno::from_io_error(&cause) {
            // The last is a pid that now names a thread.
            Some(Errno::SRCH | Errno::NOENT | Errno::INVAL) => Ok(None),
            _ => Err(cause),
        })
    }

    pub fn kill(&self) {
        // It fails if the process has gone already.
        let _ = pidfd_send_signal(&self.0, Signal::KILL);
    }

    /// Whether every thread has ended, and so released its memory and descriptors.
    pub fn has_exited(&self) -> bool {
        let mut pidfd = [PollFd::new(&self.0, PollFlags::IN)];
        poll(&mut pidfd, Some(&Timespec::default())) == Ok(1)
    }

    /// Its id as `/proc` numbers it, until it is reaped.
    pub fn pid(&self) -> Option<Pid> {
        pid_field(format!("/proc/self/fdinfo/{}", self.0.as_raw_fd()), "Pid:")
    }

    /// Whether a debugger is attached to any of its threads.
    pub fn is_traced(&self) -> bool {
        let threads = self.pid().and_then(|pid| fs::read_dir(format!("/proc/{pid}/task")).ok());
        let mut threads = threads.into_iter().flatten().flatten();
        threads.any(|thread| pid_field(thread.path().join("status"), "TracerPid:").is_some())
    }
}

/// The process that a line of a file in `/proc` names, if it names one.
fn pid_field(file: impl AsRef<Path>, label: &str) -> Option<Pid> {
    let bytes = fs::read(file).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let number: i32 =
        text.lines().find_map(|line| line.strip_prefix(label))?.trim().parse().ok()?;
    Pid::from_raw(number.max(0))
}

impl From<OwnedFd> for Process {
    fn from(pidfd: OwnedFd) -> Self {
        Self(pidfd)
    }
}

impl AsFd for Process {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
