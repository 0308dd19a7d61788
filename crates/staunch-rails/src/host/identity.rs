//! Which process holds a slot.

use std::os::unix::fs::MetadataExt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicU64};
use std::{fs, io};

use rustix::process::{Pid, getpid};

use super::board::Slot;
use super::process::{Process, unless_gone};
use super::stat::Stat;

/// See the module. What `/proc` would not tell is zero.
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
        self.start_ticks.store(Stat::of("self").map_or(0, |stat| stat.start_ticks), Relaxed);
    }

    /// Its pid, if that means the same to `viewer`.
    pub fn pid_for(&self, viewer: &Self) -> Option<Pid> {
        let namespace = self.pid_namespace.load(Relaxed);
        let shared = namespace != 0 && namespace == viewer.pid_namespace.load(Relaxed);
        Pid::from_raw(self.pid.load(Relaxed).max(0)).filter(|_| shared)
    }
}

impl Slot {
    /// Its holder, or `None` if that has been reaped or `viewer` cannot name it.
    pub(super) fn holder(&self, viewer: &Self) -> io::Result<Option<Process>> {
        self.process.pid_for(&viewer.process).map_or(Ok(None), |pid| self.holder_at(pid))
    }

    /// The same for one who knows which id it had.
    pub(super) fn holder_at(&self, pid: Pid) -> io::Result<Option<Process>> {
        let Some(process) = Process::open(pid)? else { return Ok(None) };
        let started = self.process.start_ticks.load(Relaxed);
        // If the rank has the pid now, it had it a moment ago.
        let same = self.life.is_held()
            || unless_gone(Stat::read(pid))?.is_some_and(|stat| stat.start_ticks == started);
        Ok(same.then_some(process))
    }
}
