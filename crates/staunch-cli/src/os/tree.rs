//! This process's descendants, as `/proc` shows them.

use std::collections::{HashMap, HashSet};
use std::time::Duration;
use std::{fs, io, thread};

use rustix::process::{self, Pid, PidfdFlags, Signal, WaitId, WaitIdOptions, getpid};

/// Some fields of `/proc/PID/stat`.
pub struct Stat {
    pub threads: u32,
    /// Known while the process is a zombie.
    pub wait_status: Option<i32>,
    pub is_stopped: bool,
    parent: Option<Pid>,
    start_time: u64,
}

impl Stat {
    pub fn read(pid: Pid) -> Option<Self> {
        let bytes = fs::read(format!("/proc/{pid}/stat")).ok()?;
        // The second field is a name in brackets, which may hold any byte.
        let after_name = str::from_utf8(bytes.rsplit(|&byte| byte == b')').next()?).ok()?;
        let fields: Vec<_> = after_name.split_ascii_whitespace().collect();
        // Numbered as in proc(5).
        let field = |number: usize| fields.get(number - 3).copied();
        Some(Self {
            threads: field(20)?.parse().ok()?,
            wait_status: field(52)
                .filter(|_| field(3) == Some("Z"))
                .and_then(|text| text.parse().ok()),
            is_stopped: matches!(field(3)?, "T" | "t"),
            parent: Pid::from_raw(field(4)?.parse().ok()?),
            start_time: field(22)?.parse().ok()?,
        })
    }
}

/// Makes this process the parent of any orphan among its descendants, so that none can leave the tree.
pub fn adopt_orphans() -> io::Result<()> {
    // Another namespace's `/proc` would give ids that mean other processes here.
    if !fs::read_link("/proc/self").is_ok_and(|pid| *pid == *getpid().to_string()) {
        return Err(io::Error::other("/proc is not mounted for this PID namespace"));
    }
    Ok(process::set_child_subreaper(Some(getpid()))?)
}

/// The process, its parent, and so on.
pub fn lineage(pid: Pid) -> impl Iterator<Item = Pid> {
    std::iter::successors(Some(pid), |&pid| Stat::read(pid)?.parent)
}

pub fn is_descendant(pid: Pid) -> bool {
    lineage(pid).skip(1).any(|ancestor| ancestor == getpid())
}

pub fn children() -> Vec<Pid> {
    if !has_children() {
        return Vec::new();
    }
    families().remove(&getpid()).into_iter().flatten().map(|(pid, _)| pid).collect()
}

/// Stops every descendant, even one that is forked meanwhile.
pub fn stop_descendants() {
    let mut stopped = HashSet::new();
    loop {
        let known = stopped.len();
        stopped.extend(signal_descendants(Signal::STOP, &[]));
        if stopped.len() == known {
            return;
        }
    }
}

pub fn continue_descendants() {
    signal_descendants(Signal::CONT, &[]);
}

/// Kills and reaps every descendant that may be signalled, except the `spared` children and their own.
pub fn kill_descendants(spared: &[Pid]) {
    loop {
        while super::process::reap().is_some() {}
        if !has_children() {
            return;
        }
        // What hangs below a child that we may not kill never becomes ours to reap.
        let is_child = |pid| Stat::read(pid).is_some_and(|stat| stat.parent == Some(getpid()));
        if !signal_descendants(Signal::KILL, spared).into_iter().any(is_child) {
            return;
        }
        thread::sleep(Duration::from_millis(1));
    }
}

fn has_children() -> bool {
    process::waitid(
        WaitId::All,
        WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT,
    )
    .is_ok()
}

/// Signals parents before their children, and lists the processes that it reached.
fn signal_descendants(signal: Signal, spared: &[Pid]) -> Vec<Pid> {
    let mut families = families();
    let mut pending = families.remove(&getpid()).unwrap_or_default();
    pending.retain(|(pid, _)| !spared.contains(pid));
    let mut reached = Vec::new();
    while let Some((pid, start_time)) = pending.pop() {
        pending.extend(families.remove(&pid).into_iter().flatten());
        // The id may have been reused since the scan: pin the process first, then check that it is the same.
        if let Ok(pidfd) = process::pidfd_open(pid, PidfdFlags::empty())
            && Stat::read(pid).is_some_and(|stat| stat.start_time == start_time)
            && process::pidfd_send_signal(&pidfd, signal).is_ok()
        {
            reached.push(pid);
        }
    }
    reached
}

/// Each process's children, with their start times.
fn families() -> HashMap<Pid, Vec<(Pid, u64)>> {
    let mut families = HashMap::<_, Vec<_>>::new();
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        if let Some(pid) =
            entry.file_name().to_str().and_then(|name| Pid::from_raw(name.parse().ok()?))
            && let Some(Stat { parent: Some(parent), start_time, .. }) = Stat::read(pid)
        {
            families.entry(parent).or_default().push((pid, start_time));
        }
    }
    families
}
