//! Whether every rank on this host can have a core.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::thread;

const MASK_WORDS: usize = CpuSet::MAX_CPU / 64;

/// The processors that one rank may use.
#[derive(Default)]
#[repr(C)]
pub(super) struct Cores {
    mask: [AtomicU64; MASK_WORDS],
    /// Its cgroup's quota in whole cores, or zero for none.
    quota: AtomicU32,
}

impl Cores {
    /// Records what the calling thread may use.
    pub fn publish(&self) -> io::Result<()> {
        // This only fails with more processors than a set can name.
        let mask = sched_getaffinity(None).unwrap_or_else(|_| every_cpu());
        for cpu in (0..CpuSet::MAX_CPU).filter(|&cpu| mask.is_set(cpu)) {
            self.mask[cpu / 64].fetch_or(1 << (cpu % 64), Relaxed);
        }
        let quota = thread::spawn("staunch-quota", quota)?.join().ok().flatten();
        self.quota.store(quota.unwrap_or(0), Relaxed);
        Ok(())
    }
}

/// The standard library reports the lesser of quota and affinity, so this unbinds its thread first.
fn quota() -> Option<u32> {
    sched_setaffinity(None, &every_cpu()).ok()?;
    let usable = u32::try_from(std::thread::available_parallelism().ok()?.get()).ok()?;
    (usable < sched_getaffinity(None).ok()?.count()).then_some(usable)
}

fn every_cpu() -> CpuSet {
    let mut all = CpuSet::new();
    (0..CpuSet::MAX_CPU).for_each(|cpu| all.set(cpu));
    all
}

/// Whether the ranks outnumber the union of their masks, or the quota of any of them.
pub(super) fn crowded(ranks: &[&Cores]) -> bool {
    let (cores, quota) = cores_and_quota(ranks);
    ranks.len() > cores.min(quota)
}

/// Whether they would use up a quota while some of their cores are idle.
pub(super) fn rationed(ranks: &[&Cores]) -> bool {
    let (cores, quota) = cores_and_quota(ranks);
    quota < cores.min(ranks.len())
}

fn cores_and_quota(ranks: &[&Cores]) -> (usize, usize) {
    let union = |word: usize| ranks.iter().fold(0, |all, rank| all | rank.mask[word].load(Relaxed));
    let cores: u32 = (0..MASK_WORDS).map(|word| union(word).count_ones()).sum();
    let quotas = ranks.iter().map(|rank| rank.quota.load(Relaxed)).filter(|&quota| quota != 0);
    (cores as usize, quotas.min().map_or(usize::MAX, |quota| quota as usize))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rank(mask: u64, quota: u32) -> Cores {
        let cores = Cores::default();
        cores.mask[1].store(mask, Relaxed);
        cores.quota.store(quota, Relaxed);
        cores
    }

    #[test]
    fn counts_the_union_of_masks_and_the_quota() {
        assert!(!crowded(&[&rank(0b01, 0), &rank(0b10, 0)]));
        assert!(crowded(&[&rank(0b01, 0), &rank(0b01, 0)]));
        assert!(!crowded(&[&rank(0xff, 2), &rank(0xff, 2)]));
        assert!(crowded(&[&rank(0xff, 2), &rank(0xff, 2), &rank(0xff, 2)]));
    }

    #[test]
    fn a_quota_rations_only_if_it_is_the_tighter_bound() {
        assert!(rationed(&[&rank(0b01, 1), &rank(0b10, 1)]));
        assert!(!rationed(&[&rank(0b01, 1), &rank(0b01, 1)]));
        assert!(!rationed(&[&rank(0xff, 2), &rank(0xff, 2)]));
    }
}
