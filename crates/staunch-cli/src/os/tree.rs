//! This process's descendants, as `/proc` shows them.

use std::collections::{HashMap, HashSet};
use std::time::Duration;
use std::{fs, io, thread};

use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, getpid};
use staunch_witness::{Process, Stat};

/// Makes this process the parent of any orphan among its descendants, so that none can leave the tree.
pub fn adopt_orphans() -> io::Result<()> {
    if !Stat::is_available() {
        return Err(io::Error::other("/proc is not mounted for this PID namespace"));
    }
    Ok(process::set_child_subreaper(Some(getpid()))?)
}

/// The process, its parent, and so on.
pub fn lineage(pid: Pid) -> impl Iterator<Item = Pid> {
    std::iter::successors(Some(pid), |&pid| Stat::read(pid).ok()?.parent)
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
        if signal_descendant(pid, start_time, signal) {
            reached.push(pid);
        }
    }
    reached
}

fn signal_descendant(pid: Pid, start_time: u64, signal: Signal) -> bool {
    // A child keeps its id until we reap it.
    if is_child(pid) {
        return process::kill_process(pid, signal).is_ok();
    }
    // The id may have been reused since the scan: pin the process first, then check that it is the same.
    Process::open(pid).ok().flatten().is_some_and(|process| {
        Stat::read(pid).is_ok_and(|stat| stat.start_ticks == start_time) && process.signal(signal)
    })
}

fn is_child(pid: Pid) -> bool {
    Stat::read(pid).is_ok_and(|stat| stat.parent == Some(getpid()))
}

/// Each process's children, with their start times.
fn families() -> HashMap<Pid, Vec<(Pid, u64)>> {
    let mut families = HashMap::<_, Vec<_>>::new();
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        if let Some(pid) =
            entry.file_name().to_str().and_then(|name| Pid::from_raw(name.parse().ok()?))
            && let Ok(Stat { parent: Some(parent), start_ticks, .. }) = Stat::read(pid)
        {
            families.entry(parent).or_default().push((pid, start_ticks));
        }
    }
    families
}
