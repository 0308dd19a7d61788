//! Starting processes, and learning how they ended.

use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{fmt, io};

use rustix::event::{PollFd, PollFlags};
use rustix::process::{self, Pid, Resource, Rlimit, Signal, WaitOptions};
use rustix::thread::{CpuSet, sched_setaffinity};
use staunch_witness::{Process, Stat};

use super::{poll, signal, tree};

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(u8),
    Signal(i32),
    /// Its parent took its status before we could.
    Unknown,
}

impl Exit {
    pub fn from_wait_status(status: i32) -> Self {
        if libc::WIFSIGNALED(status) {
            Self::Signal(libc::WTERMSIG(status))
        } else {
            Self::Code(libc::WEXITSTATUS(status) as u8)
        }
    }

    /// The status that a shell would give, or 0 if it is unknown.
    pub fn status(self) -> u8 {
        match self {
            Self::Code(code) => code,
            Self::Signal(number) => 128 + number as u8,
            Self::Unknown => 0,
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Code(code) => write!(f, "exited with status {code}"),
            Self::Signal(number) => write!(f, "was killed by {}", signal::name(number)),
            Self::Unknown => write!(f, "ended with an unknown status"),
        }
    }
}

/// Collects one child that has ended, without waiting.
pub fn reap() -> Option<(Pid, Exit)> {
    let (pid, status) = process::wait(WaitOptions::NOHANG).ok()??;
    Some((pid, Exit::from_wait_status(status.as_raw())))
}

/// Forks, giving the child's id to the parent and `None` to the child. It refuses if there are other threads.
pub fn fork() -> io::Result<Option<Pid>> {
    if Stat::read(process::getpid())?.threads != 1 {
        return Err(io::Error::other("cannot fork a process that has threads"));
    }
    // SAFETY: this is the only thread, so the child inherits no lock that another holds.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        pid => Ok(Pid::from_raw(pid)),
    }
}

/// Leaves a process that holds `socket` open, and nothing else, until its other end is closed.
pub fn hold_open(socket: BorrowedFd) -> io::Result<()> {
    let entries = std::fs::read_dir("/proc/self/fd")?.flatten();
    let open: Vec<RawFd> = entries.filter_map(|it| it.file_name().to_str()?.parse().ok()).collect();
    if fork()?.is_some() {
        return Ok(());
    }
    for fd in open.into_iter().filter(|&fd| fd != socket.as_raw_fd()) {
        // SAFETY: this process exits below, and runs no owner of these descriptors again.
        unsafe { libc::close(fd) };
    }
    _ = poll(&mut [PollFd::new(&socket, PollFlags::RDHUP)], None);
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(0) }
}

/// What a child sets up for itself before it runs its program.
pub struct ChildSetup {
    /// Descriptors to pass on, and the numbers that they take, which the parent has reserved.
    pub passed: Vec<(OwnedFd, RawFd)>,
    pub descriptor_limit: Rlimit,
    pub cpus: Option<CpuSet>,
}

impl ChildSetup {
    /// Also makes the child start with no signal blocked, and die when the calling thread does.
    pub fn apply_to(self, command: &mut Command) {
        let parent = process::getpid();
        let set_up = move || {
            process::set_parent_process_death_signal(Some(Signal::KILL))?;
            if process::getppid() != Some(parent) {
                return Err(rustix::io::Errno::SRCH.into());
            }
            for (fd, number) in &self.passed {
                // SAFETY: only the child's table changes, and the child uses no descriptor of that number again.
                if unsafe { libc::dup2(fd.as_raw_fd(), *number) } == -1 {
                    return Err(io::Error::last_os_error());
                }
            }
            process::setrlimit(Resource::Nofile, self.descriptor_limit)?;
            if let Some(cpus) = &self.cpus {
                sched_setaffinity(None, cpus)?;
            }
            signal::set_mask(&[]);
            Ok(())
        };
        // SAFETY: the closure only makes system calls: it neither allocates nor locks.
        unsafe { command.pre_exec(set_up) };
    }
}

/// A descendant that need not be our child.
pub struct Watched {
    pub pid: Pid,
    process: Process,
}

impl Watched {
    /// Gives `None` if the process has gone, or does not descend from this one.
    pub fn descendant(pid: Pid) -> Option<Self> {
        let process = Process::open(pid).ok()??.watched().ok()?;
        tree::is_descendant(pid).then_some(Self { pid, process })
    }

    /// Readable when [`Self::exit`] is worth asking. With none, SIGCHLD tells of its end.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.process.descriptor()
    }

    pub fn signal(&self, signal: Signal) {
        self.process.signal(signal);
    }

    /// How the process ended, or `None` while it runs.
    pub fn exit(&self) -> Option<Exit> {
        let exit = || self.process.wait_status().map_or(Exit::Unknown, Exit::from_wait_status);
        self.process.has_exited().then(exit)
    }
}
