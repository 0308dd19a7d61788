//! Signals as events on a descriptor, and their names.

use std::io;
use std::mem::{offset_of, zeroed};
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::{null, null_mut};

use rustix::process::Signal;

/// Receives signals in place of handlers. After a fork, each process reads its own from it.
pub struct SignalQueue(OwnedFd);

impl SignalQueue {
    /// Blocks `signals` in this thread and those it starts, and gives them their default action for children.
    pub fn new(signals: &[Signal]) -> io::Result<Self> {
        let set = set_mask(signals);
        for signal in signals {
            // SAFETY: the default action runs no code of ours.
            unsafe { libc::signal(signal.as_raw(), libc::SIG_DFL) };
        }
        // SAFETY: `set` is a valid signal set.
        match unsafe { libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) } {
            -1 => Err(io::Error::last_os_error()),
            // SAFETY: the descriptor is new, so nothing else owns it.
            fd => Ok(Self(unsafe { OwnedFd::from_raw_fd(fd) })),
        }
    }

    /// Takes a pending signal, without waiting.
    pub fn take(&self) -> Option<Signal> {
        let mut record = [0; size_of::<libc::signalfd_siginfo>()];
        rustix::io::read(&self.0, &mut record).ok()?;
        let number = record[offset_of!(libc::signalfd_siginfo, ssi_signo)..].first_chunk()?;
        Signal::from_named_raw(i32::from_ne_bytes(*number))
    }
}

impl AsFd for SignalQueue {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Blocks exactly these signals in this thread. It may be called between fork and exec.
pub fn set_mask(signals: &[Signal]) -> libc::sigset_t {
    // SAFETY: a signal set is plain integers, and every pointer is to that set or is allowed to be null.
    unsafe {
        let mut set = zeroed();
        libc::sigemptyset(&mut set);
        for signal in signals {
            libc::sigaddset(&mut set, signal.as_raw());
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &set, null_mut());
        set
    }
}

/// Whether this process ignores the signal.
pub fn is_ignored(signal: Signal) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and a null new action makes the call a query.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        libc::sigaction(signal.as_raw(), null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// `SIGKILL` for 9, and so on, for the signals that can end a process.
pub fn name(number: i32) -> String {
    macro_rules! names {
        ($($name:ident)*) => {
            match number {
                $(libc::$name => stringify!($name).into(),)*
                _ => format!("signal {number}"),
            }
        };
    }
    names!(
        SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV SIGUSR2
        SIGPIPE SIGALRM SIGTERM SIGXCPU SIGXFSZ SIGVTALRM SIGPROF SIGIO SIGPWR SIGSYS
    )
}
