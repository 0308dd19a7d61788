//! Names another process without ever mistaking a later holder of its pid for it.

use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{ffi, fs};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{
    Pid, PidfdFlags, Signal, getpid, pidfd_open, pidfd_send_signal, test_kill_process,
};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime,
};

use super::stat::Stat;

/// How often a watcher that has no pidfd looks at a process which is not its child.
const LOOK_EVERY: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };

/// From asm-generic/fcntl.h.
const F_SETSIG: ffi::c_int = 10;

/// A handle on one process.
pub struct Process {
    pid: Pid,
    hold: Hold,
}

enum Hold {
    Pidfd(OwnedFd),
    /// Before Linux 5.3, or under a filter that refuses pidfds.
    Listed {
        start_ticks: u64,
        timer: Option<OwnedFd>,
    },
}

impl Process {
    /// Whichever has this id now, so check afterwards that it is the one meant. `None` if none has,
    /// or if there are neither pidfds nor a `/proc` to tell.
    pub fn open(pid: Pid) -> io::Result<Option<Self>> {
        // A refusal is for good, and a filter may log each one.
        static IS_REFUSED: AtomicBool = AtomicBool::new(false);
        if !IS_REFUSED.load(Relaxed) {
            match pidfd_open(pid, PidfdFlags::empty()) {
                Err(cause) if is_refusal(cause) => IS_REFUSED.store(true, Relaxed),
                opened => {
                    let pidfd = unless_gone(opened.map_err(io::Error::from))?;
                    return Ok(pidfd.map(|pidfd| Self { pid, hold: Hold::Pidfd(pidfd) }));
                }
            }
        }
        Self::listed(pid)
    }

    fn listed(pid: Pid) -> io::Result<Option<Self>> {
        let stat = unless_gone(Stat::read(pid))?.filter(|_| Stat::is_available());
        let hold = |stat: Stat| Hold::Listed { start_ticks: stat.start_ticks, timer: None };
        Ok(stat.map(|stat| Self { pid, hold: hold(stat) }))
    }

    /// Gives it a [`Self::descriptor`], unless SIGCHLD will tell the caller of its end.
    pub fn watched(mut self) -> io::Result<Self> {
        if let Hold::Listed { timer, .. } = &mut self.hold
            && !Stat::read(self.pid).is_ok_and(|stat| stat.parent == Some(getpid()))
        {
            let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
            let timer = timer.insert(timerfd_create(TimerfdClockId::Monotonic, flags)?);
            let period = Itimerspec { it_interval: LOOK_EVERY, it_value: LOOK_EVERY };
            timerfd_settime(timer, TimerfdTimerFlags::empty(), &period)?;
        }
        Ok(self)
    }

    /// Readable when [`Self::has_exited`] is worth asking. Unless that is true, asking quiets it.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        match &self.hold {
            Hold::Pidfd(pidfd) => Some(pidfd.as_fd()),
            Hold::Listed { timer, .. } => timer.as_ref().map(AsFd::as_fd),
        }
    }

    /// The id that it had when it was opened.
    pub fn pid(&self) -> Pid {
        self.pid
    }

    /// Whether it has a pidfd.
    pub fn has_pidfd(&self) -> bool {
        matches!(self.hold, Hold::Pidfd(_))
    }

    /// False if it has gone, or is not ours to signal.
    pub fn signal(&self, signal: Signal) -> bool {
        if let Hold::Pidfd(pidfd) = &self.hold {
            match pidfd_send_signal(pidfd, signal) {
                Err(cause) if is_refusal(cause) => {}
                sent => return sent.is_ok(),
            }
        }
        self.signal_as_owner(signal).unwrap_or(false)
    }

    /// With `kill`, the id could pass to another process between the check and the signal. But the
    /// kernel keeps a file's owner as a process, not as a number, and signals it when data comes.
    fn signal_as_owner(&self, signal: Signal) -> io::Result<bool> {
        let (reader, mut writer) = io::pipe()?;
        let set = |command, value: ffi::c_int| {
            // SAFETY: the descriptor is open, and each of these commands takes an integer.
            match unsafe { libc::fcntl(reader.as_raw_fd(), command, value) } {
                -1 => Err(io::Error::last_os_error()),
                _ => Ok(()),
            }
        };
        set(libc::F_SETOWN, self.pid.as_raw_pid())?;
        set(F_SETSIG, signal.as_raw())?;
        test_kill_process(self.pid)?;
        if self.try_has_exited()? {
            return Ok(false);
        }
        set(libc::F_SETFL, libc::O_ASYNC)?;
        let sent = writer.write_all(&[0]);
        // Or closing the pipe would signal it again.
        set(libc::F_SETFL, 0)?;
        sent.map(|()| true)
    }

    /// Whether every thread has ended, and so released its memory and descriptors.
    pub fn has_exited(&self) -> bool {
        if let Hold::Listed { timer: Some(timer), .. } = &self.hold {
            _ = rustix::io::read(timer, &mut [0; 8]);
        }
        self.try_has_exited().unwrap_or(false)
    }

    fn try_has_exited(&self) -> io::Result<bool> {
        match &self.hold {
            Hold::Pidfd(pidfd) => {
                let mut pidfd = [PollFd::new(pidfd, PollFlags::IN)];
                Ok(retry_on_intr(|| poll(&mut pidfd, Some(&Timespec::default())))? == 1)
            }
            Hold::Listed { start_ticks, .. } => match unless_gone(Stat::read(self.pid))? {
                Some(stat) if stat.start_ticks != *start_ticks => Ok(true),
                Some(stat) => Ok(stat.wait_status.is_some() && stat.threads <= 1),
                // The mount option `hidepid` can hide one that lives.
                None if test_kill_process(self.pid).is_ok() => Err(Errno::ACCESS.into()),
                None => Ok(true),
            },
        }
    }

    /// How it ended, as `wait` would say. Once it has been reaped, only a pidfd of Linux 6.15 knows.
    pub fn wait_status(&self) -> Option<i32> {
        // In this order, a parent that reaps it in between cannot make both miss.
        let stat = Stat::read(self.pid).ok();
        match &self.hold {
            Hold::Pidfd(pidfd) => status_once_reaped(pidfd).or_else(|| stat?.wait_status),
            Hold::Listed { start_ticks, .. } => {
                stat.filter(|stat| stat.start_ticks == *start_ticks)?.wait_status
            }
        }
    }

    /// Whether a debugger is attached to any of its threads.
    pub(super) fn is_traced(&self) -> bool {
        let listed_as = match &self.hold {
            Hold::Pidfd(fd) => pid_field(format!("/proc/self/fdinfo/{}", fd.as_raw_fd()), "Pid:"),
            Hold::Listed { .. } => Some(self.pid),
        };
        let threads = listed_as.and_then(|pid| fs::read_dir(format!("/proc/{pid}/task")).ok());
        let mut threads = threads.into_iter().flatten().flatten();
        threads.any(|thread| pid_field(thread.path().join("status"), "TracerPid:").is_some())
    }
}

/// Whether the kernel lacks a call, or a filter refuses it.
fn is_refusal(cause: Errno) -> bool {
    matches!(cause, Errno::NOSYS | Errno::PERM | Errno::ACCESS | Errno::NODEV)
}

/// `None` in place of the errors which mean that an id names no process.
pub(super) fn unless_gone<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    result.map(Some).or_else(|cause| match Errno::from_io_error(&cause) {
        // The last is a pid that now names a thread.
        Some(Errno::SRCH | Errno::NOENT | Errno::INVAL) => Ok(None),
        _ => Err(cause),
    })
}

fn status_once_reaped(pidfd: &OwnedFd) -> Option<i32> {
    let wanted = u64::from(libc::PIDFD_INFO_EXIT);
    // SAFETY: the structure is plain integers, and is the one whose size the request encodes.
    unsafe {
        let mut info: libc::pidfd_info = std::mem::zeroed();
        info.mask = wanted;
        let result = libc::ioctl(pidfd.as_raw_fd(), libc::PIDFD_GET_INFO, &mut info);
        (result == 0 && info.mask & wanted != 0).then_some(info.exit_code)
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

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::{Child, Command, Stdio};

    use rustix::process::{WaitId, WaitIdOptions, waitid};

    use super::*;

    /// A child that runs until its input is closed.
    fn listed_child() -> (Child, Process) {
        let child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let process = Process::listed(Pid::from_child(&child)).unwrap().unwrap();
        (child, process)
    }

    #[test]
    fn without_a_pidfd_a_process_is_signalled_and_seen_to_end() {
        let (mut child, process) = listed_child();
        assert!(!process.has_exited() && process.signal(Signal::KILL));
        waitid(WaitId::Pid(process.pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT).unwrap();
        assert!(process.has_exited());
        assert_eq!(process.wait_status(), Some(libc::SIGKILL));
        assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGKILL));
        assert!(process.has_exited() && !process.signal(Signal::KILL));
    }

    #[test]
    fn a_later_holder_of_its_id_is_left_alone() {
        let (mut child, mut earlier) = listed_child();
        let Hold::Listed { start_ticks, .. } = &mut earlier.hold else { unreachable!() };
        *start_ticks -= 1;
        assert!(earlier.has_exited() && !earlier.signal(Signal::KILL));
        assert!(child.wait().unwrap().success());
    }
}
